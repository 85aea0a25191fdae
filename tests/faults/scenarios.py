"""What a trial does in its world. Each scenario ends with every run succeeded and checked."""

import asyncio
import itertools
import os

from . import points as at
from .faults import BOUNDARY_KILL, FAULTS, FREEZE, POWER_LOSS
from .person import RUNS_IN_FLIGHT
from .plans import Run, Step, random_run
from .story import until, within

SHORT_LEASE, LONG_LEASE = "500ms", "1h"


async def storm(world, effects, share=1, catalogue=FAULTS):
    """Many runs under a `share` of the faults, until there are enough effects and each fault has struck."""
    random, story, person = world.random, world.story, world.person
    faults = [fault for fault in catalogue if getattr(world, fault.needs) and random.random() < share]
    raging = True

    async def inflict(fault):
        due = random.uniform(0, min(fault.gap, effects))
        while raging:
            if world.oracle.applied >= due and (detail := await fault.strike(world)):
                story.struck(fault.name, detail)
                due = max(due + random.expovariate(1 / fault.gap), world.oracle.applied - fault.gap)
            else:
                await asyncio.sleep(0.03)

    async def feed():
        nonlocal raging
        strikes = [story.meanwhile(inflict(fault)) for fault in faults]
        for number in itertools.count():
            if world.oracle.applied >= effects and all(story.faults[fault.name] for fault in faults):
                break
            while len(person.unfinished) >= RUNS_IN_FLIGHT:
                await asyncio.sleep(0.01)
            await person.submit(random_run(f"r{number:04}", number, world.plan_random))
        raging = False
        await asyncio.gather(*strikes)
        story.tell("the storm is over")

    for home in itertools.islice(itertools.cycle(world.homes), 3):
        world.crew.keep(home, SHORT_LEASE)
    await person.attend(story.meanwhile(feed()).done, every=0.1)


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
        finished = world.story.meanwhile(finish(world, Run(name, steps)))
        reached = await strike_nth(world, nth, *first, finished)
        if reached and then and not await strike_nth(world, world.random.randrange(depth), *then, finished):
            world.story.struck(POWER_LOSS, f"once {name} is shown as succeeded")
            world.story.tell(await world.lose_power())
        await finished
        if not reached:
            return


async def finish(world, run):
    await world.person.submit(run)
    await world.person.attend(lambda: True, every=0.02)


async def zombies(world):
    """A worker is frozen in a step, and wakes once another has finished the run."""
    kinds = [{}, {"pair": 0}, {"workspace": True}, {"effects": 1}, {"effects": 1, "resend": "keyed"}]
    for number, kind in enumerate(kinds):
        name = f"r{number:04}"
        # The first has only a result to commit. The others also have a step to follow.
        run = Run(name, [Step(f"{name}.s0", asks_first=True, **kind), *[Step(f"{name}.s1", 1)] * bool(kind)])
        caught = world.points.trap(lambda point: point.kind == at.TICKET)
        await world.person.submit(run)
        zombie = await world.crew.hire(world.homes[-1], SHORT_LEASE)
        zombie_ends = world.story.meanwhile(world.crew.see_off(zombie))
        await until("the step has started", caught.done)
        await freeze_outside_transaction(world, zombie, run)
        world.story.struck(FREEZE, f"worker {zombie.pid} {caught.result()}")

        heir = await world.crew.hire(world.homes[0], LONG_LEASE)
        heir_ends = world.story.meanwhile(world.crew.see_off(heir))
        await world.person.attend(lambda: True, every=0.02)
        heir.retire()
        await heir_ends

        caught.result().proceed()
        zombie.thaw()
        world.story.tell(f"worker {zombie.pid} thaws in {name}")
        # While it does this run, it has time to go on with the one that it has lost.
        await finish(world, Run(f"z{number:04}", [Step(f"z{number:04}.s0", 1), Step(f"z{number:04}.s1", 1)]))
        zombie.retire()
        await zombie_ends
        await world.person.review([run])


async def freeze_outside_transaction(world, worker, run):
    """Inside one, it would keep the others from the ledger, and nobody could take over."""
    while True:
        worker.freeze()
        # Every thread has stopped once this returns.
        os.waitid(os.P_PID, worker.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        # Submitting a run again changes nothing, but needs the ledger to itself.
        writer = await world.crew.start(world.desk, *world.person.submission(run))
        if await within(2, lambda writer=writer: not writer.alive):
            return
        worker.thaw()
        await writer.wait()
