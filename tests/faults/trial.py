"""One scenario, on one database, in a world of its own."""

import asyncio
import resource
import shutil
import signal
import time
import traceback
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from .story import Story, Violation
from .world import World


@dataclass
class Trial:
    name: str
    database: str
    scenario: Callable
    # Of a sabotage: the invariants of which one must be found broken.
    must_break: tuple = ()
    # It needs little of a processor, so others can run beside it.
    mostly_waits: bool = False

    def __str__(self):
        return f"{self.database}-{self.name}"


@dataclass
class Outcome:
    trial: Trial
    passed: bool
    report: str
    faults: Counter
    effects: int
    seconds: float


def perform(trial, kit, seed):
    # The disk keeps a descriptor of every file that it has seen.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 1 << 16), most))
    root = kit.root / str(trial)
    root.mkdir()
    root.chmod(0o711)
    story, effects, error = asyncio.run(live(trial, kit, root, f"{seed} {trial}"))

    caught = isinstance(error, Violation) and error.invariant in trial.must_break
    passed = caught if trial.must_break else error is None
    if passed:
        shutil.rmtree(root)
        report = f"caught: {error}" if caught else ""
    else:
        (root / "story").write_text("\n".join(story.lines) + "\n")
        report = "\n".join([explain(error), *story.excerpt(getattr(error, "about", None))])
        report += f"\nThe whole story, the ledger and the files are in {root}"
    return Outcome(trial, passed, report, story.faults, effects, time.monotonic() - story.began)


async def live(trial, kit, root, seed):
    story = Story()
    asyncio.get_running_loop().set_exception_handler(
        lambda _, context: story.fail(context.get("exception") or RuntimeError(context["message"]))
    )
    for number in signal.SIGINT, signal.SIGTERM:
        asyncio.get_running_loop().add_signal_handler(number, story.fail, InterruptedError("it was stopped"))
    world = World(kit, root, story, seed)

    async def act():
        await world.open(trial.database)
        await trial.scenario(world)
        story.tell(f"the last loss of power: {await world.lose_power()}")
        await world.person.review(world.person.runs)

    try:
        await asyncio.wait([story.meanwhile(act()), story.failure], return_when=asyncio.FIRST_COMPLETED)
        error = story.failure.result() if story.failure.done() else None
    finally:
        for task in story.tasks:
            task.cancel()
        await world.close()
    return story, world.oracle.applied, error


def explain(error):
    if error is None:
        return "The sabotage went unnoticed."
    if isinstance(error, Violation):
        return f"VIOLATION of {error}"
    return "The suite itself failed:\n" + "".join(traceback.format_exception(error))
