"""Child processes, and the signals that the suite sends them."""

import asyncio
import contextlib
import os
import signal
import subprocess
import tempfile


def exit_of(pidfd):
    """A future that is done once the process has ended. It closes the descriptor."""
    loop = asyncio.get_running_loop()
    gone = loop.create_future()

    def ended():
        loop.remove_reader(pidfd)
        os.close(pidfd)
        if not gone.done():
            gone.set_result(None)

    loop.add_reader(pidfd, ended)
    return gone


def text_of(file):
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0).decode(errors="replace")


class Process:
    def __init__(self, command, environment, **options):
        self.out, self.err = (tempfile.TemporaryFile() for _ in range(2))  # noqa: SIM115
        self.child = subprocess.Popen(
            [str(word) for word in command],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=self.out,
            stderr=self.err,
            **options,
        )
        self.pid = self.child.pid
        self.gone = exit_of(os.pidfd_open(self.pid))
        self.killed = self.frozen = self.retiring = False
        # A fault has struck it that it may give up over.
        self.excused = False

    @property
    def alive(self):
        return self.child.poll() is None

    def signal(self, number):
        self.child.send_signal(number)

    def kill(self):
        self.killed = True
        self.signal(signal.SIGKILL)

    def freeze(self):
        self.frozen = True
        self.signal(signal.SIGSTOP)

    def thaw(self):
        self.frozen = False
        self.signal(signal.SIGCONT)

    def retire(self):
        """Asks once for a clean stop. A second SIGTERM would cut it short."""
        if not self.retiring:
            self.retiring = True
            self.signal(signal.SIGTERM)

    async def wait(self):
        await asyncio.shield(self.gone)
        return self.child.wait()

    def kill_with_children(self):
        """Returns a future for each child's end."""
        ends = []
        self.signal(signal.SIGSTOP)
        if self.alive:
            # Once it has stopped, it forks and reaps no more.
            os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            for pid in children_of(self.pid):
                pidfd = os.pidfd_open(pid)
                with contextlib.suppress(ProcessLookupError):
                    signal.pidfd_send_signal(pidfd, signal.SIGKILL)
                ends.append(exit_of(pidfd))
        self.kill()
        return ends


def children_of(parent):
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/stat", "rb") as stat:
            if int(stat.read().rpartition(b")")[2].split()[1]) == parent:
                yield int(pid)
