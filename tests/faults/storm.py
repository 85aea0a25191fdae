"""Many runs at once, under faults that strike at random."""

import asyncio
import itertools

from .catalogue import FAULTS, SILENCES
from .crew import SHORT_LEASE
from .person import RUNS_IN_FLIGHT
from .plans import random_run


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


async def silences(world):
    """A trial is pickled, and a fault cannot be, so this is no `partial`."""
    await storm(world, 200, catalogue=SILENCES)
