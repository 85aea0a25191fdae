"""The moments at which a process waits for the suite, and a fault can be placed exactly."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

BEFORE_SYNC, AFTER_SYNC = "before a sync", "after a sync"
RENAME, MKDIR, UNLINK, WRITE = "before a rename", "before a mkdir", "before an unlink", "before a write"
BEFORE_COMMIT, AFTER_COMMIT = "before a COMMIT", "after a COMMIT"
REQUEST, ANSWER, TICKET = "at the request", "before the answer", "before the ticket"


@dataclass
class Point:
    kind: str
    subject: str
    proceed: Callable[[], None]
    # Fails a system call with an errno, or ends a connection.
    fail: Callable[..., None]
    pid: int | None = None
    machine: str | None = None

    def __str__(self):
        return f"{self.kind}: {self.subject}"


class Points:
    def __init__(self):
        self.traps = []
        # Each is shown every point, and says whether it has dealt with it.
        self.rules = []

    def offer(self, point):
        if any(rule(point) for rule in self.rules):
            return
        for wanted, caught in self.traps:
            if not caught.done() and wanted(point):
                caught.set_result(point)
                return
        point.proceed()

    def trap(self, wanted):
        """A future of the next point that is wanted, which is held until its catcher lets it go."""
        caught = asyncio.get_running_loop().create_future()
        self.traps.append((wanted, caught))
        caught.add_done_callback(lambda _: self.traps.remove((wanted, caught)))
        return caught

    async def catch(self, wanted, seconds=1):
        """The next point that is wanted, if one comes soon."""
        caught = self.trap(wanted)
        await asyncio.wait([caught], timeout=seconds)
        return None if caught.cancel() else caught.result()
