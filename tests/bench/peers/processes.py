"""Starts and stops a peer's programs."""

import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from disk import Disk


def living() -> dict[int, int]:
    """The parent of each process that is not a zombie."""
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, parent = stat.read_text().rpartition(")")[2].split()[:2]
            if state != "Z":
                parents[int(stat.parent.name)] = int(parent)
    return parents


class Processes:
    """Each program has a process group of its own, and keeps its files and its log in `data`."""

    def __init__(self, data: Path, disk: Disk) -> None:
        self.data = data
        self.disk = disk
        self.running: dict[str, subprocess.Popen[bytes]] = {}

    def spawn(
        self,
        name: str,
        command: Sequence[object],
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        static: bool = False,
    ) -> None:
        # A bare environment: the caller's settings, keys and proxies stay out.
        bare = {"PATH": os.environ["PATH"], "HOME": str(self.data)}
        with open(self.data / f"{name}.log", "ab") as log:
            self.running[name] = subprocess.Popen(
                [*self.disk.launcher(name, static), *map(str, command)],
                cwd=self.data,
                env={**bare, **self.disk.environment(static), **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                user=user,
            )

    def finish(self, name: str) -> None:
        status = self.running[name].wait()
        del self.running[name]
        if status:
            raise RuntimeError(f"{name} exited with status {status}")

    def kill(self, name: str, how: signal.Signals = signal.SIGKILL) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.running[name].pid, how)
        self.running.pop(name).wait()

    def pause(self) -> None:
        """Waits between two readiness checks; fails if a process has died."""
        for name, process in self.running.items():
            if process.poll() is not None:
                raise RuntimeError(f"{name} exited with status {process.returncode}")
        time.sleep(0.005)

    def pids(self) -> list[int]:
        """The programs and all their descendants."""
        parents = living()
        pids = [process.pid for process in self.running.values()]
        for pid in pids:
            pids += [child for child, parent in parents.items() if parent == pid]
        return pids

    def stop(self) -> None:
        pids = set(self.pids())
        # The data is thrown away, so only PostgreSQL, whose backends leave the process group, may clean up.
        for name in reversed(list(self.running)):
            self.kill(name, signal.SIGQUIT if name == "postgres" else signal.SIGKILL)
        # A program under strace is not our child, and can outlast strace by a moment.
        deadline = time.monotonic() + 10
        while pids & living().keys() and time.monotonic() < deadline:
            time.sleep(0.01)
