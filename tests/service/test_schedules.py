"""Plans that run by the clock."""

import signal
from datetime import datetime, timedelta
from itertools import pairwise

import pytest
from support.api import refusal
from support.clock import Clock
from support.home import until
from support.plans import NAP, WAITS, allow, plan, post

TICK = {"inputs": {"scheduled_at": {"type": "string"}}}


class Scene:
    """A server under a clock that the test moves, and its schedule."""

    def __init__(self, home, start, work=NAP, **rule):
        self.clock, self.server = Clock(home, start), home.serve()
        self.api = self.server.api("operator", "--expires", "300days")
        self.api.put("/v1/schedules/job", rule=rule, plan=work | TICK)

    def schedule(self):
        return self.api.get("/v1/schedules")[0]

    def reach(self, moment):
        """Moves the clock, and waits until no tick is due."""
        self.clock.set(moment)
        until(lambda: datetime.fromisoformat(self.schedule()["next_at"]) > datetime.fromisoformat(moment))

    def ticks(self):
        return [tick[5:16] for tick in ticks(self.api)]

    def finish(self):
        run = self.api.runs()[0]
        self.api.act(run, "signal", name="go")
        self.api.wait(run)


def ticks(api):
    return [api.get(f"/v1/runs/{run['id']}")["inputs"]["scheduled_at"] for run in reversed(api.runs())]


def test_each_tick_starts_one_run_while_three_servers_are_killed_in_turn(home):
    servers, token = [home.serve() for _ in range(3)], home.token("operator")
    home.write("plan.json", NAP | TICK)
    rule = ["--overlap", "allow", "--catch-up", "100"]
    home.run("schedule", "add", "interval", "plan.json", "--every", "1s", *rule)
    home.run("schedule", "add", "cron", "plan.json", "--cron", "* * * * * *", *rule)
    for turn in range(1, 5):
        until(lambda turn=turn: len(home.json("list", "--limit", "1000")) >= 2 * turn - 1)
        servers.pop(0).stop(signal.SIGKILL)
        servers.append(home.serve())
    api = servers[0].client(token)
    for name in ["interval", "cron"]:
        home.run("schedule", "remove", name)
        runs = [api.wait(run) for run in reversed(api.runs())]
        mine = [run for run in runs if run["tags"] == [f"schedule:{name}"]]
        moments = [datetime.fromisoformat(run["inputs"]["scheduled_at"]) for run in mine]
        assert {later - earlier for earlier, later in pairwise(moments)} == {timedelta(seconds=1)}
        assert {run["status"] for run in mine} == {"succeeded"}


def test_skip_starts_no_run_beside_the_last(home):
    scene = Scene(home, "2030-01-01T00:30Z", WAITS, cron="0 * * * *")
    scene.reach("2030-01-01T01:00Z")
    scene.reach("2030-01-01T02:00Z")
    assert scene.schedule()["last_note"] == "its last run had not ended"
    scene.finish()
    scene.reach("2030-01-01T03:00Z")
    assert scene.ticks() == ["01-01T01:00", "01-01T03:00"]


def test_wait_starts_the_run_once_the_last_has_ended(home):
    scene = Scene(home, "2030-01-01T00:30Z", WAITS, cron="0 * * * *", overlap="wait")
    scene.reach("2030-01-01T01:00Z")
    # Once this one has ticked, the other has been looked at too.
    scene.api.put("/v1/schedules/witness", rule={"cron": "0 2 * * *"}, plan=NAP | TICK)
    scene.clock.set("2030-01-01T02:10Z")
    until(lambda: scene.api.get("/v1/schedules")[1]["last_run"])
    _, first = scene.api.runs()
    scene.api.act(first, "signal", name="go")
    scene.reach("2030-01-01T02:10Z")
    assert [run["tags"] for run in scene.api.runs()] == [
        ["schedule:job"],
        ["schedule:witness"],
        ["schedule:job"],
    ]
    assert scene.ticks()[-1] == "01-01T02:00"


def test_allow_starts_a_run_beside_the_last(home):
    scene = Scene(home, "2030-01-01T00:30Z", WAITS, cron="0 * * * *", overlap="allow")
    scene.reach("2030-01-01T01:00Z")
    scene.reach("2030-01-01T02:00Z")
    assert scene.ticks() == ["01-01T01:00", "01-01T02:00"]


def test_a_tick_starts_no_run_in_a_full_queue(new_home):
    scene = Scene(
        new_home("server.max_queued = 1"), "2030-01-01T00:30Z", WAITS, cron="0 * * * *", overlap="allow"
    )
    scene.reach("2030-01-01T01:00Z")
    scene.reach("2030-01-01T02:00Z")
    assert scene.ticks() == ["01-01T01:00"]
    assert "have not ended" in scene.schedule()["last_note"]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({}, ["02-01T00:30"]),
        ({"catch_up": 0}, []),
        ({"catch_up": 3, "overlap": "wait"}, ["02-01T00:10", "02-01T00:20", "02-01T00:30"]),
    ],
)
def test_a_missed_month_has_a_bounded_catch_up(home, rule, expected):
    scene = Scene(home, "2030-01-01T00:01Z", cron="*/10 * * * *", **rule)
    scene.server.stop()
    scene.clock.set("2030-02-01T00:32Z")
    scene.api = home.serve().client(scene.api.token)
    scene.reach("2030-02-01T00:32Z")
    assert scene.ticks() == expected


@pytest.mark.parametrize(
    ("day", "cron", "expected"),
    [
        ("03-31", "30 2 * * *", ["01:00"]),
        ("10-27", "30 2 * * *", ["00:30"]),
        ("10-27", "30 * * * *", ["00:30", "01:30", "02:30"]),
    ],
)
def test_a_change_of_daylight_saving_loses_and_repeats_no_tick(home, day, cron, expected):
    scene = Scene(home, f"2030-{day}T00:00Z", cron=cron, time_zone="Europe/Berlin", overlap="allow")
    for moment in ["00:31", "01:01", "01:31", "02:31"]:
        scene.reach(f"2030-{day}T{moment}Z")
    assert scene.ticks() == [f"{day}T{tick}" for tick in expected]


def test_a_clock_that_goes_back_repeats_no_tick(home):
    scene = Scene(home, "2030-01-01T00:30Z", cron="0 * * * *", overlap="allow")
    for moment in ["01:00", "00:30", "01:00", "02:00"]:
        scene.reach(f"2030-01-01T{moment}Z")
    assert scene.ticks() == ["01-01T01:00", "01-01T02:00"]


def test_each_tick_is_checked_against_the_policy_of_its_namespace(acme, upstream, set_policy):
    def schedule():
        return acme.agent.get("/v1/schedules")[0]

    acme.operator.put("/v1/schedules/job", rule={"every": "1s"}, plan=plan(post(upstream.url)))
    (run,) = until(acme.agent.runs)
    assert run["status"] == "awaiting-approval"
    set_policy(allow(upstream, f"namespaces.{acme.name}.deny"))
    until(lambda: "denies" in (schedule()["last_note"] or ""))
    acme.operator.call("DELETE", "/v1/schedules/job")
    assert not upstream.got


@pytest.mark.parametrize(
    "rule",
    [
        {},
        {"cron": "61 * * * *"},
        {"cron": "0 0 30 2 *"},
        {"cron": "* * * * *", "time_zone": "../Nowhere"},
        {"cron": "* * * * *", "every": "1h"},
        {"every": "1ms"},
        {"every": "1h", "catch_up": 101, "overlap": "allow"},
    ],
)
def test_a_wrong_rule_is_refused(server, rule):
    response = server.platform.http.put("/v1/schedules/job", json={"rule": rule, "plan": NAP})
    assert refusal(response) == (422, "schedule-invalid")
