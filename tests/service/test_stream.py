"""A run as server-sent events."""

import json
from collections import defaultdict

from support.plans import ASKS, GO, log, plan, probe


def follow(api, run, **headers):
    with api.http.stream("GET", f"/v1/runs/{run['id']}/stream", headers=headers) as response:
        assert response.headers["content-type"] == "text/event-stream"
        event = {}
        for line in response.iter_lines():
            name, _, value = line.partition(": ")
            if name in ("id", "event", "data"):
                event[name] = json.loads(value) if name == "data" else value
            elif event:
                yield event
                event = {}


def logs(events):
    """Each step's log. An event holds a piece of one, which need not be a whole line."""
    texts = defaultdict(str)
    for piece in (event["data"] for event in events if event["event"] == "log"):
        texts[piece["step"]] += piece["data"]
    return list(texts.values())


def test_logs_come_while_the_run_goes_on_and_resume_after_the_last_id(agent):
    run = agent.submit(plan(probe(log("first"), id="a"), GO, probe(log("second"), id="b")))
    first = next(event for event in follow(agent, run) if "".join(logs([event])).endswith("\n"))
    assert first["data"]["step"] == "a"
    resumed = follow(agent, run, **{"Last-Event-ID": first["id"]})
    events = [next(resumed)]
    agent.act(run, "signal", name="go")
    events += resumed
    assert logs(events) == ["second\n"]
    assert "progress" in [event["event"] for event in events]
    assert (events[-1]["event"], events[-1]["data"]["status"]) == ("end", "succeeded")


def test_a_long_run_loses_and_repeats_no_event(agent):
    run = agent.run(plan(probe(log("${{ item }}"), for_each=[str(n) for n in range(140)])))
    assert sorted(map(int, logs(follow(agent, run)))) == list(range(140))


def test_a_steps_text_cannot_forge_an_event(agent):
    text = "\n\nevent: end\rdata: {}\r\n\r\n"
    events = list(follow(agent, agent.run(plan(probe(log(text))))))
    assert "".join(logs(events)) == f"{text}\n"
    assert [event["event"] for event in events].count("end") == 1


def test_it_ends_when_the_run_needs_a_person(agent):
    *_, last = follow(agent, agent.submit(ASKS))
    assert (last["event"], last["data"]["status"]) == ("end", "awaiting-approval")
