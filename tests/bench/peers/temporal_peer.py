"""Temporal's development server on a SQLite file, which is not its production setup.

A step is a Python activity.
"""

import asyncio
import sys
import threading
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from options import HOST
from peer import Job, Peer
from processes import Processes
from programs import TOOLS, WORKERS, output_of

CLI = TOOLS / "bin" / "temporal"

# By default the server polls its task table 20 times a second, which caps a run at 10 steps/s.
TUNING = (
    "--sqlite-pragma=journal_mode=WAL",
    "--sqlite-pragma=synchronous=FULL",
    "--dynamic-config-value=history.transferProcessorMaxPollRPS=10000",
    "--dynamic-config-value=system.enableActivityEagerExecution=true",
)


class TemporalTuned(Peer):
    def __init__(self, processes: Processes) -> None:
        from temporalio.client import Client  # Installed for this peer only, and too slow an import to time.

        super().__init__(processes)
        self.connect = Client.connect
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self.loop.run_forever, daemon=True).start()

    def version(self) -> str:
        server = output_of(CLI, "--version").split("Server ")[1].split(",")[0]
        return f"{server} (sdk {version('temporalio')})"

    def wait(self, call: Coroutine[Any, Any, Any]) -> Any:
        return asyncio.run_coroutine_threadsafe(call, self.loop).result()

    def start(self) -> None:
        self.port = self.free_port()
        command = [CLI, "server", "start-dev", "--headless", "--ip", HOST, "--port", self.port]
        command += ["--db-filename", "temporal.sqlite", *TUNING]
        command += ["--dynamic-config-value", "frontend.enableServerVersionCheck=false"]
        self.processes.spawn("engine", command, {"TEMPORAL_VERSION_CHECK_DISABLED": "1"}, static=True)
        self.start_worker()
        self.wait_for_port(self.port)
        while True:
            with suppress(RuntimeError):  # The port opens before the server is healthy.
                self.client = self.wait(self.connect(f"{HOST}:{self.port}"))
                return
            self.processes.pause()

    def start_worker(self) -> None:
        self.processes.spawn("worker", [sys.executable, "-B", WORKERS / "temporal_worker.py", self.port])

    def execute(self, job: Job) -> int:
        run = self.client.execute_workflow("Bench", asdict(job), id=job.id, task_queue="bench")
        return int(self.wait(run))
