"""Chooses the trials, performs a few at a time, and adds up what struck."""

import argparse
import itertools
import os
import secrets
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import FIRST_COMPLETED, ProcessPoolExecutor, wait
from functools import partial
from pathlib import Path

from . import kit, sabotage
from .catalogue import FAULTS
from .storm import silences, storm
from .story import LOST, STALE, TWICE
from .sweeps import KILL, KILL_IN_COMMIT, POWER, POWER_ONCE_ACTED, sweep
from .trial import Trial, perform
from .zombies import zombies

DATABASES = ["sqlite", "postgres"]
TARGET_FAULTS, TARGET_EFFECTS = 10_000, 100_000
AT_ONCE = min(len(os.sched_getaffinity(0)) + 1, 8)


def fixed_trials(database, long):
    # After PostgreSQL has started again, a dead worker's steps are not taken over for some seconds.
    slow = database == "postgres"

    def power_sweep(name, **blows):
        return Trial(name, database, partial(sweep, **blows), mostly_waits=slow)

    yield Trial("storm", database, partial(storm, effects=200))
    yield Trial("kills", database, partial(sweep, first=KILL))
    yield power_sweep("power-losses", first=POWER, stride=4 if slow and not long else 1)
    if long or not slow:
        yield power_sweep("recoveries", first=KILL_IN_COMMIT, then=POWER_ONCE_ACTED)
    if long:
        yield power_sweep("kills-then-power-losses", first=KILL, then=POWER, depth=6)
    if long and database == "postgres":
        yield Trial("silences", database, silences, mostly_waits=True)
    yield Trial("zombies", database, zombies)
    yield Trial("without-fence", database, sabotage.without_fence, must_break=(STALE, LOST))
    yield Trial("without-sync", database, sabotage.without_sync, must_break=(TWICE,))


def long_storm(database, number):
    # An effect costs about four times as much on PostgreSQL, so these take about as long.
    effects = {"sqlite": 7000, "postgres": 1300}[database]
    # One fault can hide another, as a kill hides a worker that hangs. So most storms leave some out.
    return Trial(
        f"storm-{number}", database, partial(storm, effects=effects, share=[1, 0.8, 0.6][number % 3])
    )


def choose(arguments, totals):
    databases = [arguments.database] if arguments.database else DATABASES
    fixed = itertools.zip_longest(*(fixed_trials(one, arguments.long) for one in databases))
    fixed = filter(None, itertools.chain(*fixed))
    storms = (long_storm(one, number) for number in itertools.count(1) for one in databases)
    if arguments.only:
        known = itertools.chain(fixed, itertools.islice(storms, 2000))
        yield from (trial for trial in known if arguments.only in (trial.name, str(trial)))
        return
    yield from fixed
    if arguments.long:
        yield from itertools.takewhile(lambda _: not (totals.failed or totals.reach_target()), storms)


class Totals:
    def __init__(self):
        self.faults = {database: Counter() for database in DATABASES}
        self.effects = Counter()
        self.passed = self.failed = 0

    def add(self, outcome):
        self.passed += outcome.passed
        self.failed += not outcome.passed
        if not outcome.trial.must_break:
            self.faults[outcome.trial.database] += outcome.faults
            self.effects[outcome.trial.database] += outcome.effects

    def reach_target(self):
        faults = sum(counts.total() for counts in self.faults.values())
        return faults >= TARGET_FAULTS and self.effects.total() >= TARGET_EFFECTS

    def table(self):
        rows = [(fault.name, [self.faults[one][fault.name] for one in DATABASES]) for fault in FAULTS]
        rows.append(("All faults", [self.faults[one].total() for one in DATABASES]))
        rows.append(("Effects", [self.effects[one] for one in DATABASES]))
        yield f"{'':32}" + "".join(f"{title:>10}" for title in [*DATABASES, "both"])
        for name, counts in rows:
            yield f"{name:32}" + "".join(f"{count:10,}" for count in [*counts, sum(counts)])


def announce(outcome, arguments):
    trial = outcome.trial
    counts = f"{outcome.faults.total():,} faults, {outcome.effects:,} effects, {outcome.seconds:.1f} s"
    print(f"{'ok' if outcome.passed else 'FAILED':6} {trial!s:34} {counts}")
    if outcome.report:
        print("       " + outcome.report.replace("\n", "\n       "))
    if not outcome.passed:
        print(
            f"       Again: scripts/faults --seed {arguments.seed} --only {trial}{' --long' * arguments.long}"
        )
    sys.stdout.flush()


def perform_all(shared, arguments, totals):
    trials, going = choose(arguments, totals), {}
    with ProcessPoolExecutor(AT_ONCE + 4, max_tasks_per_child=1) as pool:
        while True:
            while sum(not one.mostly_waits for one in going.values()) < AT_ONCE and (
                trial := next(trials, None)
            ):
                going[pool.submit(perform, trial, shared, arguments.seed)] = trial
            if not going:
                return
            for future in wait(going, return_when=FIRST_COMPLETED).done:
                del going[future]
                totals.add(future.result())
                announce(future.result(), arguments)


def parse():
    parser = argparse.ArgumentParser(prog="scripts/faults", description="See docs/faults.md.")
    parser.add_argument("--binary", type=Path, metavar="FILE", help="test this, and build none")
    parser.add_argument("--guests", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--database", choices=DATABASES, help="default: both")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), metavar="N")
    parser.add_argument("--long", action="store_true", help="go on to 10,000 faults and 100,000 effects")
    parser.add_argument("--only", metavar="TRIAL", help="such as `kills` or `sqlite-storm-3`")
    return parser.parse_args()


def main():
    arguments, totals, began = parse(), Totals(), time.monotonic()
    print(f"Seed {arguments.seed}", flush=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    root = Path(tempfile.mkdtemp(prefix="stepwell-faults-")).resolve()
    try:
        shared = kit.prepare(
            root, arguments.binary, arguments.guests.resolve(), arguments.database != "sqlite"
        )
        perform_all(shared, arguments, totals)
    except KeyboardInterrupt:
        return 130
    finally:
        if not totals.failed:
            shutil.rmtree(root)
    if not totals.passed + totals.failed:
        raise SystemExit(f"error: there is no trial `{arguments.only}`\nhint: some need `--long`")
    print("", *totals.table(), f"\nSeed {arguments.seed}, {time.monotonic() - began:.0f} s", sep="\n")
    print(f"{totals.passed} passed, {totals.failed} failed")
    return 1 if totals.failed else 0


if __name__ == "__main__":
    sys.exit(main())
