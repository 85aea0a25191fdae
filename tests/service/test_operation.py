"""Draining, health, metrics and logs."""

import signal
from concurrent.futures import ThreadPoolExecutor

from support.api import PATIENCE
from support.home import until
from support.plans import ASKS, NAP, allow, plan, post


def paying(home, upstream):
    home.policy(allow(upstream))
    return plan(post(f"{upstream.url}/hold"), post(f"{upstream.url}/next", id="next"))


def test_sigterm_sees_an_effect_through_and_the_next_server_goes_on(home, upstream):
    work, server = paying(home, upstream), home.serve()
    api = server.api("agent")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(api.post, "/v1/runs?wait=true", plan=work)
        until(lambda: upstream.got["/hold"])
        server.process.terminate()
        run = waiting.result()
    assert run["status"] == "running"
    assert server.process.poll() is None
    upstream.release.set()
    assert server.process.wait(PATIENCE) == 0
    assert home.json("show", run["id"])["waiting_on"] == []
    assert upstream.bodies("/next") == []
    assert home.serve().client(api.token).wait(run)["status"] == "succeeded"
    assert upstream.bodies("/hold") == upstream.bodies("/next") == ["5"]


def test_sigkill_leaves_an_effect_in_doubt_and_does_not_repeat_it(home, upstream):
    work, server = paying(home, upstream), home.serve()
    api = server.api("agent")
    run = api.submit(work)
    until(lambda: upstream.got["/hold"])
    server.stop(signal.SIGKILL)
    assert home.serve().client(api.token).wait(run)["status"] == "in-doubt"
    assert upstream.bodies("/hold") == ["5"]


def test_health_and_metrics(home):
    server = home.serve()
    assert server.client().get("/healthz") == {"status": "ok"}
    agent = server.api("agent", namespace="acme")
    agent.run(NAP)
    run = agent.run(ASKS, "awaiting-approval")
    agent.wait(run)
    text = server.api("viewer").http.get("/metrics").text
    assert {
        'stepwell_http_requests_total{route="/v1/runs",status="201"} 2',
        'stepwell_http_requests_total{route="/v1/runs/{run}",status="200"} 1',
        'stepwell_runs_open{status="awaiting-approval"} 1',
        "stepwell_runs_submitted_total 2",
        "stepwell_workers 1",
        "# EOF",
    } <= set(text.splitlines())
    assert "acme" not in text and run["id"] not in text


def test_logs_are_json_and_hold_no_token_secret_or_input(home):
    server = home.serve()
    api = server.api("operator")
    made = api.post("/v1/tokens", name="made", role="agent")["token"]
    api.put("/v1/secrets/KEY", value="a-hidden-value")
    api.run(NAP | {"inputs": {"a": {"type": "string"}}}, inputs={"a": "a-hidden-input"})
    server.client("a-hidden-guess").http.get("/v1/me", params={"token": api.token})
    actor = api.get("/v1/me")["actor"]
    assert server.stop() == 0
    requests = [line for line in server.log() if line["message"] == "request"]
    assert {"method": "POST", "path": "/v1/runs", "status": 201, "actor": actor}.items() <= requests[
        2
    ].items()
    assert not any(text in server.log_file.read_text() for text in [api.token, made, "a-hidden"])
