"""The work that the faults strike: chains of `probe` steps, each of which reads the one before."""

from dataclasses import dataclass
from random import Random

PAIRS = 4


@dataclass
class Step:
    # Unique in a trial, except that the steps which share a key have one name.
    name: str
    effects: int = 0
    resend: str = "never"
    concurrent: bool = False
    # It appends to both files of this pair in the real directory.
    pair: int | None = None
    # It appends to the workspace's log.
    workspace: bool = False
    shared: bool = False
    # It asks for a ticket before it does anything else.
    asks_first: bool = False

    @property
    def effect_names(self):
        return [f"{self.name}-{number}" for number in range(self.effects)]

    @property
    def files(self):
        return [] if self.pair is None else pair_of_files(self.pair)


@dataclass
class Run:
    name: str
    steps: list[Step]
    time_limit: str = "10m"
    id: str | None = None
    # What `show` said of its steps when it first said that the run had succeeded.
    result: list | None = None


def pair_of_files(pair):
    return [f"left/{pair}", f"right/{pair}"]


def random_run(name, number, random):
    steps = []
    for position in range(random.randint(4, 12)):
        step = random_effects(f"{name}.s{position}", random)
        kind = random.random()
        if kind < 0.08:
            step.pair = random.randrange(PAIRS)
        elif kind < 0.14:
            step.workspace = True
        elif kind < 0.25:
            step.effects = 0
        steps.append(step)
    if number % 8 < 3:
        # Three runs that start together meet at the same key.
        key = f"k{number // 8:04}.s"
        steps.insert(random.randrange(2), random_effects(key, Random(key), shared=True))
    return Run(name, steps, time_limit="2s")


def random_effects(name, random, shared=False):
    resend = random.choice(["never", "keyed", "keyed"])
    return Step(name, random.randint(1, 12), resend, concurrent=random.random() < 0.3, shared=shared)


def operations(step, url, reads_log):
    """The probe's script, which always ends with a ticket."""
    ticket = {"op": "http", "method": "GET", "url": f"{url}/ticket/{step.name}", "must": True}
    paths = [f"/data/{file}" for file in step.files] + ["/work/log"] * step.workspace
    script = [ticket] * step.asks_first
    # This reserves the file before the first effect.
    script += [{"op": "append", "path": path, "text": "- "} for path in paths[:1]]
    for number, name in enumerate(step.effect_names):
        # No two executions would spell a body alike, and each holds the answer to the one before.
        body = "{random} {time}" + (" {last}" if number and not step.concurrent else "")
        request = {"method": "POST", "url": f"{url}/{step.resend}/{name}", "body": body, "must": True}
        script.append(
            {"op": "start" if step.concurrent else "http", "headers": {"after": "{$AFTER}"}, **request}
        )
    script += [{"op": "wait"}] * step.concurrent
    for path in paths:
        script += [ticket, {"op": "append", "path": path, "text": "{last}\n"}]
    script += [{"op": "read", "path": "/work/log"}] * reads_log
    return [*script, ticket]


def plan(run, url, data):
    steps, after = [], "nothing"
    for position, step in enumerate(run.steps):
        reads_log = step is run.steps[-1] and any(other.workspace for other in run.steps)
        script = operations(step, url, reads_log)
        grants = {
            "http": [{"url": f"{url}/", "methods": ["GET", "POST"], "resend": step.resend}],
            "dirs": [{"path": str(data), "at": "/data", "write": True}] if step.files else [],
            "workspace": step.workspace or reads_log,
        }
        steps.append(
            {
                "id": f"s{position}",
                "module": "probe",
                "input": script,
                "stdout": "json",
                "env": {"AFTER": "nothing" if step.shared else after},
                "grants": grants,
                "retry": {"attempts": 1000, "backoff": "5ms", "max_backoff": "20ms"},
                "limits": {"time": run.time_limit},
                **({"key": step.name} if step.shared else {}),
            }
        )
        after = f"${{{{ steps.s{position}.output[{len(script) - 1}].body }}}}"
    return {"name": run.name, "steps": steps}


def policy(url, data):
    grant = f'{{ url = "{url}/", methods = ["GET", "POST"], resend = "keyed" }}'
    return f'[allow]\nhttp = [{grant}]\ndirs = [{{ path = "{data}", write = true }}]\n'
