"""Slows and counts the fsync and fdatasync calls of a peer's programs."""

import subprocess
from pathlib import Path

from programs import require

SYNCS = "fsync,fdatasync"
# Even with --seccomp-bpf, strace stops a new thread at every system call until the thread makes a traced
# one. So we also trace calls that threads make as they start, and seldom afterwards.
THREAD_START = "set_robust_list,sigaltstack,prctl"


class Disk:
    def __init__(self, data: Path, sync_ms: int | None, trace_all: bool) -> None:
        self.data = data
        self.sync_ms = sync_ms
        self.trace_all = trace_all
        self.shim = data / "slow_sync.so"
        self.count_file = data / "syncs.count"
        if sync_ms:
            source = Path(__file__).with_name("slow_sync.c")
            cc = require("cc", f"compile {source.name}")
            subprocess.run([cc, "-O2", "-shared", "-fPIC", source, "-o", self.shim], check=True)

    def environment(self, static: bool) -> dict[str, str]:
        if static or not self.sync_ms:
            return {}
        return {
            "LD_PRELOAD": str(self.shim),
            "SLOW_SYNC_MS": str(self.sync_ms),
            "SYNC_COUNT_FILE": str(self.count_file),
        }

    def launcher(self, name: str, static: bool) -> list[str]:
        """What goes before a command. The shim cannot reach a static program, so strace delays that."""
        inject = static and self.sync_ms
        if not inject and not self.trace_all:
            return []
        strace = [require("strace", "count or slow syncs"), "-f", "-ttt", "--seccomp-bpf"]
        strace += ["-o", f"{name}.strace", "-e", f"trace={SYNCS},{THREAD_START}", "-e", "signal=none"]
        if inject:
            strace += ["-e", f"inject={SYNCS}:delay_exit={self.sync_ms * 1000}"]
        return strace

    def trace(self) -> list[str]:
        return [line for trace in self.data.glob("*.strace") for line in trace.read_text().splitlines()]

    def syncs_between(self, began: float, ended: float) -> int:
        return sum(began <= float(line.split()[1]) <= ended for line in self.trace() if "sync(" in line)

    def delayed(self) -> int:
        """How many syncs have been slowed so far, by either means."""
        by_shim = self.count_file.stat().st_size if self.count_file.exists() else 0
        return by_shim + sum("(DELAYED)" in line for line in self.trace())
