"""Submitting, waiting and listing, and the shape of errors."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from support.api import refusal
from support.home import until
from support.plans import GO, NAP, WAITS, allow, output, plan, post


def submit(api, plan, key):
    return api.http.post("/v1/runs", json={"plan": plan}, headers={"Idempotency-Key": key})


def test_a_key_gives_one_run_however_it_is_sent(agent):
    first = submit(agent, NAP, "k")
    assert (first.status_code, first.headers["location"]) == (201, f"/v1/runs/{first.json()['id']}")
    for again in [submit(agent, NAP, "k"), submit(agent, NAP, '"k"'), agent.try_submit(NAP, key="k")]:
        assert (again.status_code, again.json()["id"]) == (200, first.json()["id"])
    assert refusal(submit(agent, WAITS, "k")) == (409, "key-conflict")
    assert agent.submit(NAP)["id"] != agent.submit(NAP)["id"]


def test_one_key_at_two_servers_at_once_makes_one_effect(home, upstream):
    home.policy(allow(upstream))
    token, paying = home.token("agent"), plan(post(f"{upstream.url}/pay"))
    apis = [home.serve().client(token) for _ in range(2)]
    with ThreadPoolExecutor(24) as pool:
        responses = list(pool.map(lambda api: submit(api, paying, "k"), apis * 12))
    assert sorted(response.status_code for response in responses) == [200] * 23 + [201]
    (run,) = apis[0].runs()
    assert {response.json()["id"] for response in responses} == {run["id"]}
    assert apis[1].wait(run)["status"] == "succeeded"
    assert upstream.bodies("/pay") == ["5"]


def test_a_refusal_under_a_used_key_names_its_run(agent, upstream, set_policy):
    set_policy(allow(upstream))
    run = agent.run(plan(post(upstream.url)), key="k")
    set_policy(allow(upstream, "deny"))
    assert run["id"] in submit(agent, plan(post(upstream.url)), "k").text


def test_a_signal_with_a_key_counts_once(agent):
    path = f"/v1/runs/{agent.submit(plan(GO, GO | {'id': 'second'}))['id']}/signal"
    sent = [agent.call("POST", path, json={"name": "go"}, headers={"Idempotency-Key": "k"}) for _ in "12"]
    assert [one["counts"] for one in sent] == [True, False]


def test_a_wait_ends_with_the_run_or_at_its_timeout(agent):
    run = agent.post("/v1/runs?wait=true&timeout=50ms", plan=WAITS)
    assert run["status"] in ("pending", "running", "waiting")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(agent.wait, run)
        agent.act(run, "signal", name="go", data={"n": 1})
        assert output(waiting.result()) == {"n": 1}


def test_a_plan_may_be_the_text_of_a_file(agent):
    text = 'inputs.n.type = "integer"\noutput = "${{ inputs.n + 1 }}"\n[[steps]]\nid = "a"\nsleep = "1ms"'
    assert agent.run(text, inputs={"n": 2})["output"] == 3


def test_pages_hold_each_run_once_while_others_come_and_go(acme):
    ids = [acme.agent.run(NAP)["id"] for _ in range(7)]
    seen, query = [], {}
    for size in [3, 3, 1]:
        page = acme.agent.get("/v1/runs", limit=3, **query)
        assert len(page["runs"]) == size
        seen += [run["id"] for run in page["runs"]]
        query = {"before": page["next"]}
        acme.agent.submit(NAP)
        acme.operator.call("DELETE", f"/v1/runs/{seen[-1]}")
    assert (seen, page["next"]) == (ids[::-1], None)


def test_a_list_can_keep_to_one_status(agent):
    agent.run(NAP)
    run = agent.submit(WAITS)
    assert [one["id"] for one in until(lambda: agent.runs(status="waiting"))] == [run["id"]]


@pytest.mark.parametrize(
    ("method", "path", "body", "expected"),
    [
        ("GET", "/v1/nothing", None, (404, "not-found")),
        ("PATCH", "/v1/runs", None, (405, "usage")),
        ("GET", "/v1/runs?limit=0", None, (400, "usage")),
        ("GET", "/v1/runs?colour=red", None, (400, "usage")),
        ("GET", "/v1/runs/%ff", None, (400, "usage")),
        ("GET", "/v1/modules/nothing", None, (404, "module-unknown")),
        ("POST", "/v1/runs", b"{", (400, "usage")),
        ("POST", "/v1/runs", b"[]", (400, "usage")),
        ("POST", "/v1/runs", b"\xff", (400, "usage")),
        pytest.param("POST", "/v1/runs", b"[" * 100_000, (400, "usage"), id="deep"),
        ("POST", "/v1/runs?key=a", b'{"plan": {}, "key": "b"}', (400, "usage")),
        ("POST", "/v1/runs", b'{"plan": {"stpes": []}}', (422, "plan-invalid")),
        ("POST", "/v1/runs", b'{"plan": {"steps": [{"id": "a", "module": "no"}]}}', (422, "module-unknown")),
    ],
)
def test_a_mistake_is_a_problem(server, method, path, body, expected):
    assert refusal(server.platform.http.request(method, path, content=body)) == expected


def test_nul_in_any_text_is_no_fault_of_the_server(acme):
    api, run = acme.operator, f"/v1/runs/{acme.agent.submit(WAITS)['id']}"
    responses = [
        api.try_submit(NAP, key="a\0"),
        api.try_submit(NAP, tags=["a\0"]),
        api.try_submit(NAP | {"name": "a\0"}),
        api.http.get("/v1/runs/a%00"),
        api.http.get("/v1/runs?before=a%00"),
        api.http.get(f"{run}/events?step=a%00"),
        api.http.post("/v1/uploads?name=a.%00"),
        api.http.post("/v1/compare", json={"plan": "a\0", "tags": ["a\0"], "by": "a\0"}),
        api.http.post(f"{run}/signal", json={"name": "go", "data": "a\0", "key": "a\0"}),
    ]
    assert [one.text for one in responses if one.is_server_error] == []
