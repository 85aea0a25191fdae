"""One run at a time, with a blow at each of its boundaries in turn."""

import asyncio
import itertools

from . import points as at
from .catalogue import BOUNDARY_KILL, POWER_LOSS
from .crew import LONG_LEASE
from .plans import Run, Step
from .story import until


def changes_what_a_kill_leaves(point):
    """A sync does not, except that one of the ledger stands for its commit."""
    is_sync = point.kind in (at.BEFORE_SYNC, at.AFTER_SYNC)
    return (
        point.machine != "database" and point.kind != at.TICKET and (not is_sync or "ledger" in point.subject)
    )


def changes_what_is_durable(point):
    return point.machine != "database" and point.kind in (at.AFTER_SYNC, at.AFTER_COMMIT, at.ANSWER)


def is_unsynced_commit(point):
    return point.kind == at.AFTER_COMMIT or (point.kind == at.BEFORE_SYNC and "ledger" in point.subject)


def has_acted(point):
    return point.kind == at.ANSWER or (point.kind == at.AFTER_SYNC and point.subject == "data/left")


async def strike_nth(world, nth, wanted, blow, over):
    """Deals a blow at the `nth` point that a worker reaches. Says whether it got there before `over`."""
    passed = itertools.count()

    def is_nth(point):
        by_worker = point.pid is None or any(worker.pid == point.pid for worker in world.crew.workers)
        return by_worker and wanted(point) and next(passed) == nth

    caught = world.points.trap(is_nth)
    await asyncio.wait([caught, over], return_when=asyncio.FIRST_COMPLETED)
    if caught.cancel():
        return False
    await blow(world, caught.result())
    return True


async def kill(world, point):
    for worker in world.crew.workers:
        worker.kill()
    world.story.struck(BOUNDARY_KILL, point)
    let_go(point)


async def cut_power(world, point):
    world.story.struck(POWER_LOSS, point)
    world.story.tell(await world.lose_power())
    let_go(point)


def let_go(point):
    """Of a point whose process is dead. A system call needs no answer."""
    if point.pid is None:
        point.fail()


KILL, POWER = (changes_what_a_kill_leaves, kill), (changes_what_is_durable, cut_power)
# Together, these show whether a recovery acts on a commit that was written and never synced.
KILL_IN_COMMIT, POWER_ONCE_ACTED = (is_unsynced_commit, kill), (has_acted, cut_power)


async def sweep(world, first, then=None, depth=1, stride=1):
    """Runs one plan again and again, with a blow at its first boundary, its second, and so on to its last.

    `then` is a second blow, at one of the first `depth` boundaries of the recovery, or else at its end.
    """
    world.crew.keep(world.homes[0], LONG_LEASE)
    for nth in itertools.count(world.random.randrange(stride), stride):
        name = f"r{nth:04}"
        steps = [Step(f"{name}.s0", 1, pair=0, workspace=True), Step(f"{name}.s1", 1, "keyed")]
        await until("a worker is ready", lambda: world.crew.working)
        finished = world.story.meanwhile(world.person.see_through(Run(name, steps)))
        reached = await strike_nth(world, nth, *first, finished)
        if reached and then and not await strike_nth(world, world.random.randrange(depth), *then, finished):
            world.story.struck(POWER_LOSS, f"once {name} is shown as succeeded")
            world.story.tell(await world.lose_power())
        await finished
        if not reached:
            return
