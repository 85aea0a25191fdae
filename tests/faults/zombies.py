"""Workers that wake up after they have lost their leases."""

import itertools
import os

from . import points as at
from .catalogue import FREEZE
from .crew import LONG_LEASE, SHORT_LEASE
from .plans import Run, Step
from .story import until, within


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
        await world.person.attend()
        heir.retire()
        await heir_ends

        caught.result().proceed()
        zombie.thaw()
        world.story.tell(f"worker {zombie.pid} thaws in {name}")
        # While it does this run, it has time to go on with the one that it has lost.
        await world.person.see_through(
            Run(f"z{number:04}", [Step(f"z{number:04}.s0", 1), Step(f"z{number:04}.s1", 1)])
        )
        zombie.retire()
        await zombie_ends
        await world.person.review([run])


async def freeze_outside_transaction(world, worker, run):
    """Inside one, it would keep the others from the ledger, and nobody could take over."""
    for seconds in itertools.count(2, 2):
        worker.freeze()
        # Every thread has stopped once this returns.
        os.waitid(os.P_PID, worker.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        # Submitting a run again changes nothing, but needs the ledger to itself.
        writer = await world.crew.start(world.desk, *world.person.submission(run))
        if await within(seconds, lambda writer=writer: not writer.alive):
            return
        worker.thaw()
        await writer.wait()
