"""Approvals and doubts through the API."""

from support.api import refusal
from support.plans import allow, output, plan, post, probe


def test_what_runs_is_what_was_shown_though_the_name_of_its_module_moves(home):
    shown = home.module("noop", "worker")
    operator = home.serve().api("operator")
    step = {"id": "work", "module": "worker", "input": "as it was", "approve": True}
    run = operator.run(plan(step), "awaiting-approval")
    assert shown in str(run["waiting_on"])
    home.module("typed", "worker")
    operator.act(run, "approve", id=run["waiting_on"][0]["id"])
    done = operator.wait(run)
    assert (done["steps"][0]["digest"], output(done)) == (shown, "as it was")


def test_an_answer_to_what_an_agent_has_since_edited_is_refused(acme, upstream):
    url = f"{upstream.url}/pay"
    run = acme.agent.run(plan(post(url)), "awaiting-approval")
    for edited in [post(url, grants={"http": [{"url": upstream.url}]}), post(url, "5000")]:
        shown = run["waiting_on"][0]["id"]
        run = acme.agent.act(run, "retry", plan=plan(edited))
        path = f"/v1/runs/{run['id']}/approve"
        assert refusal(acme.operator.http.post(path, json={"id": shown})) == (404, "not-found")
        assert refusal(acme.operator.http.post(path)) == (409, "ambiguous")
    acme.operator.act(run, "approve", id=run["waiting_on"][0]["id"])
    acme.agent.wait(run)
    assert upstream.bodies("/pay") == ["5000"]


def test_an_answer_reaches_only_its_own_gate_and_once(acme):
    steps = [probe(id=name, needs=[], approve=True) for name in ["left", "right"]]
    run = acme.agent.run(plan(*steps), "awaiting-approval")
    gates, path = {wait["step"]: wait["id"] for wait in run["waiting_on"]}, f"/v1/runs/{run['id']}/approve"
    assert refusal(acme.operator.http.post(path)) == (409, "ambiguous")
    acme.operator.post(path, id=gates["right"])
    assert refusal(acme.operator.http.post(path, json={"id": gates["right"]})) == (404, "not-found")
    assert [step["status"] for step in acme.agent.wait(run)["steps"]] == ["awaiting-approval", "succeeded"]


def test_an_operator_settles_a_doubt_under_the_name_of_its_token(server, acme, upstream, set_policy):
    set_policy(allow(upstream))
    upstream.statuses["/pay"] = [500]
    run = acme.agent.run(plan(post(f"{upstream.url}/pay")), "in-doubt")
    operator = server.api("operator", namespace=acme.name)
    operator.act(run, "resolve", step="pay", outcome="applied", response="paid")
    assert output(acme.agent.wait(run))["body"] == "paid"
    assert upstream.bodies("/pay") == ["5"]
    entries = server.platform.get("/v1/audit")["entries"]
    actors = {entry["action"]: entry["actor"] for entry in entries if entry["namespace"] == acme.name}
    assert (actors["submit"], actors["resolve"]) == (f"token:{acme.name}", operator.get("/v1/me")["actor"])
