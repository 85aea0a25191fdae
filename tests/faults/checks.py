"""Holding what Stepwell reports against the oracle and the real directory."""

import re

from .plans import PAIRS, pair_of_files
from .story import HALF, LOST, STALE, TWICE, require

TICKET = re.compile(r"[\w.]+#\d+")


def tickets_in(path):
    return TICKET.findall(path.read_text())


def owner(ticket):
    return ticket.partition("#")[0]


def replies(output):
    """The bodies of the responses that a step got, in order."""
    results = [one for result in output for one in (result if isinstance(result, list) else [result])]
    return [result["body"] for result in results if result and "body" in result]


def written_tickets(step, output):
    """The tickets that the committed attempt appended, one for each path."""
    return [body for body in replies(output) if owner(body) == step.name][step.asks_first : -1]


def check_published(data, step):
    """Holds whenever a later step is running."""
    for file in step.files:
        found = step.name in map(owner, tickets_in(data / file))
        require(found, HALF, f"the step after {step.name} started before {file} had its line", step.name)


def check_run(world, run, shown):
    """Holds once a run has succeeded."""
    after, log = "nothing", []
    for step, view in zip(run.steps, shown, strict=True):
        require(view["status"] == "succeeded", LOST, f"{step.name} is {view['status']}", step.name)
        check_history(step, view.get("history", []))
        check_effects(world.oracle, step, view["output"], "nothing" if step.shared else after)
        tickets = written_tickets(step, view["output"])
        for file, ticket in zip(step.files, tickets, strict=False):
            check_lines(file, [ticket], [t for t in tickets_in(world.data / file) if owner(t) == step.name])
        log += tickets[-1:] * step.workspace
        after = view["output"][-1]["body"]
        if step.shared:
            first = world.shared_results.setdefault(step.name, after)
            require(first == after, STALE, f"the key {step.name} gave {first}, and then {after}", step.name)
    if log:
        check_lines("the workspace", log, TICKET.findall(shown[-1]["output"][-2].get("ok", "")))


def check_history(step, history):
    """No attempt ends twice, and only the last one commits."""
    fences = [attempt["fence"] for attempt in history]
    committed = [attempt for attempt in history[:-1] if attempt["status"] == "succeeded"]
    endings = [(attempt["fence"], attempt["status"]) for attempt in history]
    in_order = fences == sorted(set(fences)) and not committed
    require(in_order, STALE, f"the attempts of {step.name} ended as {endings}", step.name)


def check_effects(oracle, step, output, after):
    answers, previous = replies(output), ""
    for name in step.effect_names:
        effect = oracle.effect(name)
        require(effect.receipt, LOST, f"{name} was never applied, yet its step succeeded", step.name)
        require(
            effect.receipt in answers, LOST, f"{step.name} got {answers}, not {effect.receipt}", step.name
        )
        require(previous in effect.body, LOST, f"{name} did not follow from {previous}", step.name)
        basis = effect.headers["after"]
        require(basis == after, STALE, f"{name} rests on {basis}, but {after} was committed", step.name[:5])
        previous = "" if step.concurrent else effect.receipt


def check_lines(where, committed, found):
    detail, about = f"{where} has {found}, and {committed} was committed", committed[0][:5]
    require(len(found) <= len(committed), TWICE, detail, about)
    require(len(found) == len(committed), HALF, detail, about)
    require(found == committed, STALE, detail, about)


def check_directory(data):
    """Holds once every run has succeeded."""
    expected = {file for pair in range(PAIRS) for file in pair_of_files(pair)}
    found = {str(path.relative_to(data)) for side in ("left", "right") for path in (data / side).iterdir()}
    require(found == expected, HALF, f"the directory differs by {sorted(found ^ expected)}")
    for pair in range(PAIRS):
        left, right = ([*map(owner, tickets_in(data / file))] for file in pair_of_files(pair))
        require(left == right, HALF, f"the files of pair {pair} differ: {left} and {right}")
