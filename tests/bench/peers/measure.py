"""Takes one measurement, stops what it started, and prints the figures."""

import json
import signal
import sys
import tempfile
from argparse import Namespace
from pathlib import Path

from dbos_peer import Dbos, DbosPostgres
from disk import Disk
from options import PEERS_DIR, parse
from processes import Processes
from restate_peer import Restate
from temporal_peer import TemporalTuned
from workloads import WORKLOADS

TIME_LIMIT_S = 300
PEERS = {"restate": Restate, "dbos": Dbos, "dbos-postgres": DbosPostgres, "temporal-tuned": TemporalTuned}


def measure(options: Namespace, data: Path) -> dict[str, object]:
    disk = Disk(data, options.sync_ms, trace_all=options.workload.endswith("syncs"))
    processes = Processes(data, disk)
    peer = PEERS[options.peer](processes)
    try:
        figures = WORKLOADS[options.workload](peer, options)
    except BaseException:
        for log in data.glob("*.log"):
            print(f"--- {log.name}\n{log.read_text(errors='replace')[-2000:]}", file=sys.stderr)
        raise
    finally:
        signal.alarm(0)
        processes.stop()

    line: dict[str, object] = {name: round(value, 2) for name, value in figures.items()}
    if options.sync_ms:
        delayed = disk.delayed()
        if delayed < figures.get("steps", 1):
            print(f"run: the delay reached only {delayed} syncs, so there are no figures", file=sys.stderr)
            line = dict.fromkeys(line)
        line |= {"sync_ms": options.sync_ms, "delayed_syncs": delayed}
    return {"peer": options.peer, "version": peer.version(), "workload": options.workload, **line}


def main() -> None:
    options = parse()
    for number in (signal.SIGALRM, signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, lambda got, _: sys.exit(f"run: stopped by {signal.Signals(got).name}"))
    signal.alarm(TIME_LIMIT_S)
    with tempfile.TemporaryDirectory(prefix="data-", dir=PEERS_DIR) as data:
        print(json.dumps(measure(options, Path(data)), separators=(",", ":")))


if __name__ == "__main__":
    main()
