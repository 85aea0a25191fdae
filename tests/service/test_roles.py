"""Every route, with every role."""

import re

import pytest
from support.api import refusal
from support.plans import NAP

ROLES = ["nobody", "viewer", "agent", "tenant's operator", "home's operator"]
VIEWER, AGENT, OPERATOR, HOME = ROLES[1:]
RUN = "/v1/runs/{run}"

# The lowest role that is let through, a request that is well-formed, and the status that it then gets.
# `{run}` is a run of the caller's that has ended, so 404 and 409 come only after the check of the role.
ROUTES = {
    "GET /v1/me": (VIEWER, None, 200),
    "POST /v1/validate": (VIEWER, {"plan": NAP}, 200),
    "POST /v1/runs": (AGENT, {"plan": NAP}, 201),
    "GET /v1/runs": (VIEWER, None, 200),
    f"GET {RUN}": (VIEWER, None, 200),
    f"DELETE {RUN}": (OPERATOR, None, 200),
    f"GET {RUN}/plan": (VIEWER, None, 200),
    f"GET {RUN}/events": (VIEWER, None, 200),
    f"GET {RUN}/progress": (VIEWER, None, 200),
    f"GET {RUN}/stream": (VIEWER, None, 200),
    f"GET {RUN}/files": (VIEWER, None, 200),
    f"GET {RUN}/files/{{path}}": (VIEWER, None, 200),
    f"GET {RUN}/approval": (VIEWER, None, 409),
    f"POST {RUN}/approve": (OPERATOR, {}, 409),
    f"POST {RUN}/reject": (OPERATOR, {}, 409),
    f"POST {RUN}/resolve": (OPERATOR, {"step": "nap", "outcome": "applied"}, 409),
    f"POST {RUN}/signal": (AGENT, {"name": "go"}, 409),
    f"POST {RUN}/skip": (OPERATOR, {"step": "nap"}, 409),
    f"POST {RUN}/retry": (AGENT, {}, 409),
    f"POST {RUN}/cancel": (OPERATOR, {}, 409),
    f"POST {RUN}/pause": (OPERATOR, {}, 409),
    f"POST {RUN}/resume": (OPERATOR, {}, 409),
    f"POST {RUN}/reported": (AGENT, {}, 200),
    "POST /v1/uploads": (AGENT, {}, 200),
    "POST /v1/resume-restored": (OPERATOR, {}, 200),
    "GET /v1/doctor": (HOME, None, 200),
    "GET /v1/inbox": (VIEWER, None, 200),
    "POST /v1/prune": (OPERATOR, {"older_than": "1day"}, 200),
    "POST /v1/compare": (VIEWER, {}, 200),
    "GET /v1/metrics": (VIEWER, None, 200),
    "PUT /v1/metrics/{name}": (HOME, {"higher_is_better": True}, 200),
    "DELETE /v1/metrics/{name}": (HOME, None, 404),
    "GET /v1/schedules": (VIEWER, None, 200),
    "PUT /v1/schedules/{name}": (OPERATOR, {"rule": {"every": "1day"}, "plan": NAP}, 200),
    "DELETE /v1/schedules/{name}": (OPERATOR, None, 404),
    "GET /v1/modules": (VIEWER, None, 200),
    "GET /v1/modules/{module}": (VIEWER, None, 200),
    "PUT /v1/modules/{module}": (HOME, {}, 422),
    "POST /v1/modules/{module}/revoke": (HOME, {"undo": True}, 200),
    "GET /v1/secrets": (AGENT, None, 200),
    "PUT /v1/secrets/{name}": (OPERATOR, {"value": "a long enough value"}, 200),
    "DELETE /v1/secrets/{name}": (OPERATOR, None, 404),
    "GET /v1/tools": (HOME, None, 200),
    "PUT /v1/tools/{name}": (HOME, {"command": []}, 422),
    "DELETE /v1/tools/{name}": (HOME, None, 404),
    "GET /v1/policy": (HOME, None, 200),
    "GET /v1/policy/text": (HOME, None, 200),
    "PUT /v1/policy/text": (HOME, {"text": ""}, 200),
    "POST /v1/halt": (HOME, {"module": "http"}, 200),
    "GET /v1/tokens": (HOME, None, 200),
    "POST /v1/tokens": (HOME, {"name": "made", "role": "viewer"}, 200),
    "DELETE /v1/tokens/{name}": (HOME, None, 404),
    "GET /v1/audit": (HOME, None, 200),
    "GET /v1/audit/verify": (HOME, None, 200),
    "GET /v1/schemas/{of}": (VIEWER, None, 200),
}


@pytest.fixture(scope="module")
def server(open_home):
    with open_home() as home:
        server = home.serve()
        tenants = [server.api(role, namespace="acme") for role in ["viewer", "agent", "operator"]]
        server.callers = dict(zip(ROLES, [server.client(), *tenants, server.api("operator")], strict=True))
        yield server


def ended_run(api):
    return api.run(NAP | {"inputs": {"data": {"type": "file"}}}, inputs={"data": api.upload(b"text")})["id"]


def send(api, route, run, **options):
    method, path = route.split()
    name = f"{method}_name"
    path = path.format(run=run, path="data.txt", name=name, module="http", of="plan")
    return api.http.request(method, path, json=ROUTES[route][1], **options)


def test_the_table_has_every_route_of_the_document(server):
    paths = server.client().get("/openapi.json")["paths"]
    assert {f"{method.upper()} {path}" for path in paths for method in paths[path]} == set(ROUTES)


@pytest.mark.parametrize("route", ROUTES)
def test_a_route_lets_through_its_role_and_those_above(server, route):
    lowest, _, status = ROUTES[route]
    for role, api in server.callers.items():
        owner = server.callers[HOME if role == HOME else AGENT]
        response = send(api, route, ended_run(owner) if RUN in route else None)
        if ROLES.index(role) >= ROLES.index(lowest):
            assert response.status_code == status, f"{role}: {response.text}"
        else:
            expected = (401, "unauthenticated") if role == "nobody" else (403, "token-refused")
            assert refusal(response) == expected, role


def test_no_route_finds_a_run_of_another_namespace(server):
    run = ended_run(server.callers[AGENT])
    for api in [server.api("operator", namespace="rival"), server.callers[HOME]]:
        for route in filter(lambda route: RUN in route, ROUTES):
            theirs, unknown = send(api, route, run), send(api, route, "f" * 16)
            assert refusal(theirs) == (404, "not-found"), route
            assert theirs.text.replace(run, "f" * 16) == unknown.text


def test_no_route_lets_a_token_name_another_namespace(server):
    run = ended_run(server.callers[AGENT])
    for api in [server.api("operator", namespace="rival"), server.callers[HOME]]:
        for route in ROUTES:
            response = send(api, route, run, headers={"Stepwell-Namespace": "acme"})
            assert refusal(response) == (403, "token-refused"), route


def test_an_operator_with_named_actions_has_no_others(server):
    janitor = server.api("operator", "--action", "prune")
    run = ended_run(janitor)
    for route, (lowest, *_) in ROUTES.items():
        # Stopping something destroys nothing, and needs no action.
        if lowest in (OPERATOR, HOME) and not re.search("^GET|prune|pause|halt", route):
            assert refusal(send(janitor, route, run)) == (403, "token-refused"), route
    assert refusal(janitor.http.post("/v1/halt", json={"lift": True})) == (403, "token-refused")
    janitor.post("/v1/prune", older_than="1day")


def test_the_routes_outside_the_document(server):
    def statuses(method, path, **options):
        return [api.http.request(method, path, **options).status_code for api in server.callers.values()]

    assert statuses("GET", "/healthz") == statuses("GET", "/openapi.json") == [200] * 5
    assert statuses("GET", "/metrics") == [401, 403, 403, 403, 200]
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    accept = {"Accept": "application/json, text/event-stream"}
    assert statuses("POST", "/mcp", json=ping, headers=accept) == [401, 200, 200, 200, 200]


def test_an_agent_cannot_forget_or_move_a_journal(server):
    agent = server.callers[AGENT]
    for edit in [{"abandon": ["nap"]}, {"map": [["nap", "doze"]]}]:
        response = agent.http.post(f"/v1/runs/{ended_run(agent)}/retry", json={"plan": NAP, **edit})
        assert refusal(response) == (403, "token-refused")
