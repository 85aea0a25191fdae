"""The operator, who submits runs, notes what Stepwell acknowledges, and answers doubts from the oracle."""

import asyncio
import json
import time
from functools import partial
from itertools import pairwise

from . import checks, plans
from .processes import text_of
from .story import LOST, PATIENCE, STUCK, Violation, require, within

RUNS_IN_FLIGHT = 12
ACTIVE = {"pending", "running", "waiting"}
# A failing disk may stop a run with one of these, and a person may then retry it.
DISK_ERRORS = {"publish-failed", "disk-full"}


class Person:
    def __init__(self, world):
        self.world, self.story, self.oracle = world, world.story, world.oracle
        self.runs = []
        # The sendings whose `resolve` was acknowledged.
        self.resolved = set()
        # For a sending under a shared key, the workers that were there when its doubt was first seen.
        self.witnesses = {}
        self.seconds_to_list = 0

    @property
    def unfinished(self):
        return [run for run in self.runs if run.result is None]

    async def attempt(self, *words):
        """A command's result, or nothing if a fault cut it short or the run has moved on."""
        process = await self.world.crew.start(self.world.desk, "--json", *words)
        code = await process.wait()
        if code == 0:
            return json.loads(text_of(process.out))
        said = f"`{' '.join(map(str, words))}` exits {code}: {text_of(process.out)}{text_of(process.err)}"
        self.story.tell(said.strip())
        moved_on = code == 2 and words[0] in ("resolve", "retry")
        require(words[0] != "show" or code != 2, LOST, said)
        require(process.killed or code == 4 or moved_on, STUCK, said)
        return None

    async def insist(self, *words):
        deadline = time.monotonic() + PATIENCE
        while (result := await self.attempt(*words)) is None:
            require(time.monotonic() < deadline, STUCK, f"`{words[0]}` has failed for {PATIENCE} s")
            await asyncio.sleep(0.02)
        return result

    def submission(self, run):
        """The words of a command that can be repeated."""
        path = self.world.root / "plans" / f"{run.name}.json"
        path.write_text(json.dumps(plans.plan(run, self.oracle.url, self.world.data)))
        return "submit", path, "--key", run.name

    async def submit(self, run):
        for step, follower in pairwise(run.steps):
            if step.files and not follower.shared:
                self.oracle.preconditions[follower.name] = partial(
                    checks.check_published, self.world.data, step
                )
        run.id = (await self.insist(*self.submission(run)))["id"]
        self.story.tell(f"{run.name} is submitted as {run.id}")
        self.runs.append(run)

    async def see_through(self, run):
        await self.submit(run)
        await self.attend()

    async def attend(self, is_over=lambda: True, every=0.02):
        """Looks after the runs, until all have succeeded and no more are to come."""
        progress, since = None, None
        while not (is_over() and not self.unfinished):
            # A look costs a process, so it waits for a reason, and longer where the machine is slow.
            await within(max(0.3, min(10 * self.seconds_to_list, 2)), self.may_have_news)
            await asyncio.sleep(every)
            await self.look(self.unfinished)
            if progress != (now := (self.oracle.applied, len(self.unfinished))):
                progress, since = now, time.monotonic()
            elif time.monotonic() - since > PATIENCE and self.unfinished:
                run = self.unfinished[0]
                raise Violation(STUCK, f"{run.name} stands still: {await self.show(run)}", run.name)

    def may_have_news(self):
        last_steps = [run.steps[-1].name for run in self.unfinished]
        return not last_steps or not self.oracle.ticketed.isdisjoint(last_steps)

    async def look(self, runs):
        if not runs:
            return
        # As far back as the oldest of them, with room for those that are submitted meanwhile.
        most = len(self.runs) - self.runs.index(runs[0]) + RUNS_IN_FLIGHT
        began = time.monotonic()
        statuses = {run["id"]: run["status"] for run in await self.insist("list", "--limit", most)}
        self.seconds_to_list = time.monotonic() - began
        for run in runs:
            status = statuses.get(run.id)
            require(status, LOST, f"{run.name} was submitted, and is gone", run.name)
            if status not in ACTIVE:
                await self.look_at(run, status)

    async def show(self, run):
        return await self.insist("show", run.id)

    async def look_at(self, run, listed):
        view = await self.show(run)
        status, error = view["status"], view["error"] or {}
        kept = listed != "succeeded" or status == listed
        require(kept, LOST, f"{run.name} had succeeded, and is {status}", run.name)
        doubts = [wait for wait in view["waiting_on"] if wait["kind"] == "effect"]
        if status == "succeeded":
            self.story.tell(f"{run.name} is shown as succeeded")
            checks.check_run(self.world, run, view["steps"])
            run.result = view["steps"]
        elif status == "in-doubt" and doubts:
            for doubt in doubts:
                await self.resolve(run, view, doubt)
        elif status not in ACTIVE:
            disk_failed = self.world.disk_has_failed and error.get("code") in DISK_ERRORS
            explained = disk_failed or error.get("code") == "file-conflict"
            require(explained, STUCK, f"{run.name} is {status} for no good reason: {error}", run.name)
            self.story.tell(f"{run.name} is {status}, and is retried: {error}")
            await self.attempt("retry", run.id, "--no-wait")

    async def resolve(self, run, view, doubt):
        position = int(doubt["step"].removeprefix("s"))
        step, shown = run.steps[position], view["steps"][position]
        name = doubt["summary"].rpartition("/")[2]
        sending = (name, next(one["sends"] for one in shown["effects"] if one["id"] == doubt["id"]))
        require(sending not in self.resolved, LOST, f"{name} was resolved, and is in doubt again", name)

        effect = self.oracle.effect(name)
        # A late copy of a keyed effect does no harm.
        senders = self.possible_senders(step, shown) if step.resend == "never" else []
        self.oracle.server.drain()
        if effect.receipt:
            answer = self.world.root / "answer"
            answer.write_text(effect.receipt)
            verdict = ["--applied", "--response", answer]
        elif effect.held:
            return
        elif effect.expected and senders:
            for sender in senders:
                self.world.crew.retire(sender)
            return
        else:
            effect.expected, verdict = True, ["--not-applied"]
        self.story.tell(f"{run.name} is in doubt over {name}, which is resolved as {verdict[0]}")
        if await self.attempt("resolve", run.id, doubt["step"], "--id", doubt["id"], *verdict):
            self.resolved.add(sending)

    def possible_senders(self, step, shown):
        """The live workers that may have recorded an intent of this step, and may yet act on it."""
        pids = {attempt["worker_pid"] for attempt in shown.get("history", [])}
        if step.shared:
            # Another run may have sent it, and its attempts are not shown here.
            key = (step.name, *((one["id"], one["sends"]) for one in shown["effects"]))
            pids = self.witnesses.setdefault(key, {worker.pid for worker in self.world.crew.workers})
        return [worker for worker in self.world.crew.workers if worker.pid in pids]

    async def review(self, runs):
        """Checks that all which was reported still stands."""
        for run in runs:
            view = await self.show(run)
            status, steps = view["status"], view["steps"]
            require(status == "succeeded", LOST, f"{run.name} had succeeded, and is {status}", run.name)
            checks.check_run(self.world, run, steps)
            for step, was, now in zip(run.steps, run.result, steps, strict=True):
                require(was == now, LOST, f"{step.name} was shown as {was}, and is {now}", run.name)
        checks.check_directory(self.world.data)
