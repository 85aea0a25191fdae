"""The faults of PostgreSQL and its connections. Each returns what it did, or nothing if it did not strike."""

import asyncio
import errno
import signal

from . import points as at
from .faults import fill, is_stepwell
from .story import within

COMMITS = (at.BEFORE_COMMIT, at.AFTER_COMMIT)


def dropping_commit(kind):
    async def drop(world):
        if point := await world.points.catch(lambda point: point.kind == kind):
            point.fail()
            return str(point)

    return drop


async def deliver_commit_late(world):
    """The worker hears that the connection is gone, and only then does the server get its COMMIT."""
    if point := await world.points.catch(lambda point: point.kind == at.BEFORE_COMMIT):
        seconds = world.random.choice([0, 0.01, 0.1])
        point.fail(deliver_after=seconds)
        return f"after {seconds} s {point.subject}"


async def drop_session(world):
    await asyncio.sleep(world.random.random() / 50)
    if world.proxy.sessions:
        session = world.random.choice(world.proxy.sessions)
        session.close()
        return f"from {session.machine}"


async def restart_postgres(world):
    how = world.random.choice([signal.SIGINT, signal.SIGQUIT])
    async with world.outage:
        world.story.tell("PostgreSQL is told to stop")
        await world.cluster.stop(how)
        await world.cluster.start()
    return f"after {how.name}"


async def postgres_loses_power(world):
    async with world.outage:
        world.story.tell("PostgreSQL loses power")
        await asyncio.gather(*world.cluster.kill())
        lost = world.disk.lose_logs(world.random)
        await world.cluster.start()
    return f"{lost} of its files go back"


def failing_postgres(fault):
    """PostgreSQL ends itself over most faults of its disk, and is started again in any case."""

    async def fail(world):
        async with world.outage:
            world.story.tell("PostgreSQL's disk is about to fail")
            with world.crew.excusing_all():
                if detail := await fault(world):
                    await within(1, lambda: not world.cluster.server.alive)
                    await world.cluster.stop(signal.SIGQUIT)
                    await world.cluster.start()
        return detail

    return fail


async def fill_postgres_disk(world):
    return await fill(world, world.cluster.machine)


async def fail_postgres_sync(world):
    if point := await world.points.catch(
        lambda point: point.kind == at.BEFORE_SYNC and not is_stepwell(point)
    ):
        point.fail(errno.EIO)
        return str(point)


def partitioning(lengths):
    async def partition(world):
        # Half of them begin while the far worker is in a transaction, and holds the ledger.
        kind = world.random.choice(COMMITS)
        if point := await world.points.catch(lambda point: point.kind == kind and point.machine == "far"):
            seconds = world.random.choice(lengths)
            world.link.cut()
            world.story.tell(f"the far namespace is cut off {point}")
            await asyncio.sleep(seconds)
            world.link.mend()
            point.proceed()
            return f"mended after {seconds} s"

    return partition
