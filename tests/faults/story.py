"""What happened in one trial, and the first violation in it."""

import asyncio
import time
from collections import Counter

TWICE = "no effect twice"
LOST = "nothing acknowledged is lost"
STALE = "no stale commit"
HALF = "no half-published step"
STUCK = "each run finishes or says why it waits"

# Seconds without progress that count as stuck. It outlasts a worker's own wait for the ledger.
PATIENCE = 90


class Violation(Exception):
    def __init__(self, invariant, detail, about=None):
        super().__init__(f"{invariant}: {detail}")
        self.invariant = invariant
        # A name that picks the lines of the story that matter.
        self.about = about


def require(holds, invariant, detail, about=None):
    if not holds:
        raise Violation(invariant, detail, about)


async def within(seconds, condition):
    """Waits for a condition, and says whether it came."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(0.005)
    return True


async def until(what, condition):
    require(await within(PATIENCE, condition), STUCK, f"waited {PATIENCE} s in vain until {what}")


class Story:
    def __init__(self):
        self.began = time.monotonic()
        self.lines = []
        self.faults = Counter()
        self.failure = asyncio.get_running_loop().create_future()
        self.tasks = set()

    def tell(self, line):
        self.lines.append(f"{time.monotonic() - self.began:8.3f} {line}")

    def struck(self, fault, detail):
        self.faults[fault] += 1
        self.tell(f"FAULT {fault}: {detail}")

    def fail(self, error):
        if not self.failure.done():
            self.tell(f"FAILED {error}")
            self.failure.set_result(error)

    def meanwhile(self, coroutine):
        """Starts a task whose failure ends the trial."""

        def ended(task):
            self.tasks.discard(task)
            if not task.cancelled() and task.exception():
                self.fail(task.exception())

        task = asyncio.create_task(coroutine)
        self.tasks.add(task)
        task.add_done_callback(ended)
        return task

    def excerpt(self, about, most=60):
        """The lines that name `about`, each after the last fault before it."""
        chosen, fault = {}, None
        for number, line in enumerate(self.lines):
            if about is None or about in line:
                chosen |= {at: self.lines[at] for at in (fault, number) if at is not None}
            if " FAULT " in line:
                fault = number
        return list(chosen.values())[-most:]
