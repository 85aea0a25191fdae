"""The memory of a set of processes."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def memory_mib(pids: Iterable[int], when: str) -> dict[str, float]:
    """The main figure is PSS: a sum of RSS counts PostgreSQL's shared pages again for each backend."""
    kib = {"Pss": 0, "Rss": 0}
    for pid in pids:
        with suppress(OSError):
            if Path(f"/proc/{pid}/comm").read_text() == "strace\n":
                continue
            for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines():
                name, _, amount = line.partition(":")
                if name in kib:
                    kib[name] += int(amount.split()[0])
    return {f"{when}_mib": kib["Pss"] / 1024, f"{when}_rss_mib": kib["Rss"] / 1024}
