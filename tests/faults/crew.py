"""Stepwell's processes: workers that are started again whenever they end, and single commands."""

import asyncio
import contextlib
import signal
from dataclasses import dataclass
from pathlib import Path

from .processes import Process, text_of
from .shim import Machine
from .story import STUCK, require

HOST_FAULT = 4
SHORT_LEASE, LONG_LEASE = "500ms", "1h"


@dataclass
class Home:
    path: Path
    machine: Machine
    # The command that runs another in the home's network namespace.
    prefix: tuple = ()


class Crew:
    def __init__(self, world):
        self.world = world
        self.processes = {}
        self.hired = []
        self.all_excused = False
        self.powered = asyncio.Event()
        self.powered.set()

    @property
    def workers(self):
        return [worker for worker in self.hired if worker.alive]

    @property
    def working(self):
        """The workers that have got as far as taking steps, and that no signal has struck."""
        return [one for one in self.workers if is_ready(one) and not (one.frozen or one.killed)]

    async def start(self, home, *words):
        while not self.powered.is_set():
            await self.powered.wait()
        environment = {"STEPWELL_HOME": str(home.path), **home.machine.environment}
        command = [self.world.binary, *words]
        if home.prefix:
            settings = [f"{name}={value}" for name, value in environment.items()]
            command, environment = [*home.prefix, "env", *settings, *command], None
        process = Process(command, environment, cwd=self.world.root)
        self.processes[process.pid] = process
        process.gone.add_done_callback(lambda _: self.processes.pop(process.pid, None))
        return process

    async def hire(self, home, lease):
        worker = await self.start(home, "work", "--lease", lease)
        self.hired.append(worker)
        self.world.story.tell(f"worker {worker.pid} starts in {home.path.name}")
        return worker

    async def see_off(self, worker):
        """Waits for a worker's end, which needs a reason."""
        code, log = await worker.wait(), text_of(worker.err).strip()
        self.hired.remove(worker)
        said = f"worker {worker.pid} ends with {code}" + (f": {log}" if code > 0 else "")
        self.world.story.tell(said)
        stopped = worker.retiring and code in (0, 130, -signal.SIGTERM)
        # One that is starting waits only briefly for a database that is away.
        excused = worker.excused or self.all_excused or (self.world.cluster and not is_ready(worker))
        require(worker.killed or stopped or (excused and code == HOST_FAULT), STUCK, said)

    @contextlib.contextmanager
    def excusing_all(self):
        """While the database's disk fails, any worker may get an error from it and give up."""
        self.all_excused = True
        yield
        self.all_excused = False
        for worker in self.hired:
            worker.excused = True

    def keep(self, home, lease):
        async def keep():
            while True:
                await self.see_off(await self.hire(home, lease))

        return self.world.story.meanwhile(keep())

    def retire(self, worker):
        # A worker that has just thawed is left to do its worst first.
        if not worker.frozen:
            worker.retire()

    def cut_power(self):
        """Kills every process, and starts none until `powered` is set. Returns what to wait for."""
        self.powered.clear()
        for process in self.processes.values():
            process.kill()
        return [process.wait() for process in self.processes.values()]


def is_ready(worker):
    return "Working on" in text_of(worker.err)
