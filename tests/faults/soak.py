"""One worker runs a million steps, and its memory, its descriptors and the WAL must stay flat."""

import argparse
import asyncio
import json
import os
import signal
import statistics
import sys
import tempfile
import time
from pathlib import Path

from . import plans
from .processes import Process, text_of
from .server import Server, response
from .story import PATIENCE

STEPS_IN_RUN, RUNS_IN_FLIGHT, EFFECT_EVERY, PLANS = 500, 16, 50, 8
MIB = 1 << 20
# How far a measure may rise: by a factor, and then by an amount. The pool's idle connections come and go.
SLACK = {"memory": (1.1, 4 * MIB), "descriptors": (1.25, 16), "WAL": (1.25, 4 * MIB)}


def plan(variant, url, data):
    """A chain that is mostly empty steps, with a POST now and then, and two steps that write files."""
    steps = [{"id": f"s{position}", "module": "noop"} for position in range(STEPS_IN_RUN)]
    post = {"op": "http", "method": "POST", "url": f"{url}/effect", "body": "{random}", "must": True}
    for step in steps[::EFFECT_EVERY]:
        step |= {"module": "probe", "input": [post], "grants": {"http": [{"url": url, "methods": ["POST"]}]}}
    directory = {"dirs": [{"path": str(data), "at": "/data", "write": True}]}
    for step, path, grants in (
        (steps[1], f"/data/{variant}", directory),
        (steps[2], "/work/a", {"workspace": True}),
    ):
        step |= {"module": "probe", "input": [{"op": "write", "path": path}], "grants": grants}
    return {"inputs": {"number": {"type": "integer"}}, "steps": steps}


class Soak:
    def __init__(self, binary, root):
        self.binary, self.root, self.home = binary, root, root / "home"
        self.effects = 0
        self.samples = {measure: [] for measure in SLACK}
        self.url = f"http://127.0.0.1:{Server(self.handle).port}"

    def handle(self, connection, *_):
        self.effects += 1
        connection.send(response("done"))

    def start(self, *words):
        return Process([self.binary, "--json", *words], {"STEPWELL_HOME": str(self.home)})

    async def command(self, *words):
        process = self.start(*words)
        if await process.wait():
            raise SystemExit(f"`{words[0]}` failed: {text_of(process.out)}{text_of(process.err)}")
        return json.loads(text_of(process.out))

    async def prepare(self, guests):
        for name in "noop", "probe":
            await self.command("module", "add", guests / f"{name}.wasm", "--name", name)
        data = self.root / "data"
        data.mkdir()
        (self.home / "policy.toml").write_text(plans.policy(self.url, data))
        for variant in range(PLANS):
            (self.root / f"{variant}.json").write_text(json.dumps(plan(variant, self.url, data)))

    def sample(self, worker):
        resident = int(Path(f"/proc/{worker.pid}/statm").read_text().split()[1])
        self.samples["memory"].append(resident * os.sysconf("SC_PAGESIZE"))
        self.samples["descriptors"].append(len(os.listdir(f"/proc/{worker.pid}/fd")))
        self.samples["WAL"].append((self.home / "ledger.sqlite-wal").stat().st_size)

    async def wait_for(self, worker, what, condition):
        deadline = time.monotonic() + PATIENCE
        while not await condition():
            if not worker.alive or time.monotonic() > deadline:
                raise SystemExit(f"waited in vain until {what}; the worker says: {text_of(worker.err)}")
            await asyncio.sleep(0.01)

    async def work(self, runs):
        each = STEPS_IN_RUN // EFFECT_EVERY

        async def has_room():
            return self.effects > max(number - RUNS_IN_FLIGHT, -1) * each

        async def is_done():
            return len(await self.command("list", "--status", "succeeded", "--limit", runs)) == runs

        worker = self.start("work", "--quiet")
        try:
            for number in range(runs):
                await self.wait_for(worker, f"there is room for run {number}", has_room)
                await self.command(
                    "submit", self.root / f"{number % PLANS}.json", "--input", f"number={number}"
                )
                if self.effects:
                    self.sample(worker)
            await self.wait_for(worker, "every run has succeeded", is_done)
        finally:
            worker.kill()
            await worker.wait()
        if self.effects != runs * each:
            raise SystemExit(f"the server received {self.effects} effects, and not {runs * each}")


def judge(samples):
    """Prints the median of each fifth of the soak. The first is warm-up, and the second is the baseline."""
    print(f"{'':12}" + "".join(f"{f'to {20 * fifth}%':>10}" for fifth in range(1, 6)) + f"{'peak':>10}")
    grown = []
    for measure, values in samples.items():
        fifths = [
            statistics.median(values[len(values) * n // 5 : len(values) * (n + 1) // 5]) for n in range(5)
        ]
        factor, amount = SLACK[measure]
        grown += [measure] * (max(fifths[2:]) > fifths[1] * factor + amount)
        show = "{:.0f}".format if measure == "descriptors" else lambda size: f"{size / MIB:.1f} MiB"
        print(f"{measure:12}" + "".join(f"{show(value):>10}" for value in [*fifths, max(values)]))
    return grown


async def soak(arguments, root):
    soak, runs, began = Soak(arguments.binary, root), -(-arguments.steps // STEPS_IN_RUN), time.monotonic()
    await soak.prepare(arguments.guests)
    await soak.work(runs)
    seconds = time.monotonic() - began
    print(f"{runs * STEPS_IN_RUN:,} steps and {soak.effects:,} effects in {runs:,} runs, {seconds:.0f} s")
    return judge(soak.samples)


def main():
    parser = argparse.ArgumentParser(prog="scripts/soak", description="See docs/faults.md.")
    parser.add_argument("--binary", type=Path, metavar="FILE", help="test this, and build none")
    parser.add_argument("--guests", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--steps", type=int, default=1_000_000, metavar="N", help="default: 1,000,000")
    arguments = parser.parse_args()
    if arguments.steps < (least := 2 * RUNS_IN_FLIGHT * STEPS_IN_RUN):
        parser.error(f"fewer than {least} steps show no trend")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="stepwell-soak-") as root:
        grown = asyncio.run(soak(arguments, Path(root).resolve()))
    print(f"FAILED: growth of {' and '.join(grown)}" if grown else "Flat.")
    return 1 if grown else 0


if __name__ == "__main__":
    sys.exit(main())
