"""The faults of workers, disks and requests. Each returns what it did, or nothing if it did not strike."""

import asyncio
import errno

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
