"""Usage: temporal_worker.py SERVER_PORT"""

import asyncio
import sys
from contextlib import suppress
from datetime import timedelta

from temporalio import activity, workflow

with workflow.unsafe.imports_passed_through():
    from effect import Job, perform
    from temporalio.client import Client
    from temporalio.worker import Worker

# Temporal demands a timeout and has no default. A killed step is retried only after it.
STEP_TIMEOUT = timedelta(seconds=10)


@activity.defn
async def step(job: Job) -> int:
    return await asyncio.to_thread(perform, job) if job["url"] else 1


@workflow.defn
class Bench:
    @workflow.run
    async def run(self, job: Job) -> int:
        done = 0
        for _ in range(job["steps"]):
            done += await workflow.execute_activity(step, job, start_to_close_timeout=STEP_TIMEOUT)
        return done


async def connect() -> Client:
    for _ in range(3000):
        with suppress(RuntimeError):  # The server may still be starting.
            return await Client.connect(f"127.0.0.1:{sys.argv[1]}")
        await asyncio.sleep(0.01)
    raise TimeoutError("the server did not start")


async def main() -> None:
    await Worker(await connect(), task_queue="bench", workflows=[Bench], activities=[step]).run()


if __name__ == "__main__":
    asyncio.run(main())
