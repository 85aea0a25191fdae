"""The faults of a storm. Each returns what it did, or nothing if it found nothing to strike."""

import asyncio
import errno
import signal
from collections.abc import Callable
from dataclasses import dataclass

from . import points as at
from .server import response
from .story import within

# Seconds. The longer ones outlast a storm's lease.
PAUSES = [0.02, 0.1, 0.9, 1.3]
JUMPS = [2, 90, 3600, 30 * 3600, 400 * 86400]
FILE_CALLS = (at.BEFORE_SYNC, at.AFTER_SYNC, at.RENAME, at.MKDIR, at.UNLINK)


async def working(world):
    """A worker, at no particular point of its work."""
    await asyncio.sleep(world.random.random() / 50)
    workers = world.crew.working
    return world.random.choice(workers) if workers and world.person.unfinished else None


async def worker_at(world, kinds, chance):
    """A worker, and the system call at which it is held."""
    pids = {worker.pid for worker in world.crew.working}
    point = await world.points.catch(
        lambda point: point.pid in pids and point.kind in kinds and world.random.random() < chance
    )
    worker = point and world.crew.processes.get(point.pid)
    return (worker, point) if worker and not (worker.frozen or worker.killed) else (None, point)


async def kill(world):
    if worker := await working(world):
        worker.kill()
        return f"worker {worker.pid}"


async def kill_at_boundary(world):
    worker, point = await worker_at(world, FILE_CALLS, 0.1)
    if worker:
        worker.kill()
    if point:
        point.fail(errno.EIO) if worker else point.proceed()
    return worker and f"worker {worker.pid} {point}"


async def pause(world, worker):
    seconds = world.random.choice(PAUSES)
    world.story.tell(f"worker {worker.pid} is frozen")
    await asyncio.sleep(seconds)
    worker.thaw()
    return f"worker {worker.pid} thaws after {seconds} s"


async def freeze(world):
    if worker := await working(world):
        worker.freeze()
        return await pause(world, worker)


async def freeze_publisher(world):
    worker, point = await worker_at(world, [at.RENAME], 0.25)
    if worker:
        worker.freeze()
    if point:
        point.proceed()
    return worker and f"{await pause(world, worker)} {point}"


def dropping(*kinds):
    async def drop(world):
        if point := await world.points.catch(lambda point: point.kind in kinds):
            endings = {"reset": None, "closed": b"", "cut short": response("whole")[:-2]}
            how = world.random.choice([*endings, "answered 503"])
            busy = response("", 503).replace(b"\r\n", b"\r\nconnection: close\r\n", 1)
            point.fail(endings.get(how, busy))
            return f"{how} {point}"

    return drop


def stalling(kinds, lengths):
    async def stall(world):
        if point := await world.points.catch(lambda point: point.kind in kinds):
            seconds = world.random.choice(lengths)
            asyncio.get_running_loop().call_later(seconds, point.proceed)
            return f"for {seconds} s {point}"

    return stall


def jumping(*machines):
    async def jump(world):
        machine = world.machines[world.random.choice([name for name in machines if name in world.machines])]
        offsets = {0, *JUMPS, *(-jump for jump in JUMPS)} - {machine.dials.clock_offset}
        offset = machine.dials.clock_offset = world.random.choice(sorted(offsets))
        if await within(1, lambda: machine.dials.offset_last_read == offset):
            return f"the {machine.name} clock is {offset:+} s off"

    return jump


def refuse(world, point, error):
    """Fails a system call of Stepwell's. The process may give up over that."""
    world.disk_has_failed = True
    if process := world.crew.processes.get(point.pid):
        process.excused = True
    point.fail(error)
    return f"process {point.pid} {point}"


async def fail_sync(world):
    if point := await world.points.catch(lambda point: point.kind == at.BEFORE_SYNC and is_stepwell(point)):
        return refuse(world, point, errno.EIO)


def is_stepwell(point):
    return point.machine != "database"


async def fill(world, machine):
    """Fails every call that needs space, from the first one for a moment. Returns those that it failed."""
    refused = []

    def needs_space(point):
        if point.machine == machine.name and point.kind in (at.WRITE, at.MKDIR):
            refused.append(refuse(world, point, errno.ENOSPC))
            return True

    machine.dials.disk_is_full = True
    world.points.rules.append(needs_space)
    if await within(1, lambda: refused):
        await asyncio.sleep(world.random.choice([0, 0.01, 0.1]))
    world.points.rules.remove(needs_space)
    machine.dials.disk_is_full = False
    return refused and f"{len(refused)} calls fail, the first of {refused[0]}"


async def fill_disk(world):
    return await fill(world, world.random.choice(world.homes).machine)


async def lose_power(world):
    await asyncio.sleep(world.random.random() / 50)
    return world.person.unfinished and await world.lose_power()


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


@dataclass
class Fault:
    name: str
    # The mean number of effects between two of them.
    gap: int
    strike: Callable
    # The part of the world without which it cannot strike.
    needs: str = "oracle"


BOUNDARY_KILL, FREEZE, POWER_LOSS = "kill at a durable boundary", "SIGSTOP", "power loss"
COMMITS = (at.BEFORE_COMMIT, at.AFTER_COMMIT)
FAULTS = [
    Fault("SIGKILL", 150, kill),
    Fault(BOUNDARY_KILL, 200, kill_at_boundary),
    Fault(FREEZE, 200, freeze),
    Fault("SIGSTOP in a publication", 400, freeze_publisher),
    Fault("request dropped", 40, dropping(at.REQUEST)),
    Fault("answer dropped", 30, dropping(at.ANSWER, at.TICKET)),
    # The longest outlasts a step's time limit.
    Fault("request or answer stalled", 30, stalling((at.REQUEST, at.ANSWER), [0.05, 0.05, 0.2, 0.7, 2.5])),
    Fault("clock jump", 40, jumping("near", "far")),
    Fault("full disk", 400, fill_disk),
    Fault("failed sync", 300, fail_sync),
    Fault(POWER_LOSS, 600, lose_power),
    Fault("database connection dropped", 200, drop_session, "proxy"),
    Fault("dropped before COMMIT", 100, dropping_commit(at.BEFORE_COMMIT), "proxy"),
    Fault("dropped after COMMIT", 100, dropping_commit(at.AFTER_COMMIT), "proxy"),
    Fault("dropped, and COMMIT comes late", 150, deliver_commit_late, "proxy"),
    Fault("stalled at COMMIT", 400, stalling(COMMITS, [0.02, 0.02, 0.1, 0.9]), "proxy"),
    Fault("PostgreSQL restart", 1500, restart_postgres, "cluster"),
    Fault("PostgreSQL power loss", 1000, postgres_loses_power, "cluster"),
    Fault("PostgreSQL clock jump", 300, jumping("database"), "cluster"),
    Fault("PostgreSQL full disk", 3000, failing_postgres(lambda w: fill(w, w.cluster.machine)), "cluster"),
    Fault("PostgreSQL failed sync", 3000, failing_postgres(fail_postgres_sync), "cluster"),
    Fault("partition", 1000, partitioning([0.2, 1.2, 2]), "link"),
]
# These outlast the server's patience with a transaction, and a worker's with the server.
SILENCES = [
    Fault("stalled at COMMIT", 10**6, stalling([at.BEFORE_COMMIT], [12]), "proxy"),
    Fault("partition", 10**6, partitioning([25]), "link"),
]
