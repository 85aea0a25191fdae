"""Each bound refuses with 413 or 429, and the server goes on."""

import json
import select
import socket
from contextlib import ExitStack, contextmanager
from http.client import HTTPResponse

import pytest
from support.api import PATIENCE, refusal
from support.home import until
from support.plans import ASKS, NAP, WAITS

BUSY = (429, "busy")
MIB = 1 << 20


@contextmanager
def begun(server, api, line, length=0, body=b""):
    """A connection on which a request has begun. Nothing is read from it."""
    with socket.create_connection(server.address, PATIENCE) as connection:
        head = f"{line} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {api.token}\r\n"
        head += "Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n"
        connection.sendall(f"{head}Content-Length: {length}\r\n\r\n".encode() + body)
        yield connection


def status(connection):
    with HTTPResponse(connection) as response:
        response.begin()
        return response.status


@pytest.mark.parametrize(
    ("line", "limit"),
    [("POST /v1/runs", 32), ("POST /mcp", 32), ("POST /v1/uploads", 1024), ("PUT /v1/modules/big", 1024)],
)
def test_a_body_that_is_too_large_is_refused_before_it_is_sent(server, line, limit):
    with begun(server, server.platform, line, limit * MIB + 1) as connection:
        assert status(connection) == 413


def test_a_body_of_unknown_length_is_counted(agent):
    response = agent.http.post("/v1/runs", content=iter([b" " * MIB] * 32 + [b" "]))
    assert refusal(response) == (413, "too-large")


def test_a_namespace_holds_only_its_share_of_bodies(server, acme, rival):
    def validate(tenant):
        return tenant.agent.http.post("/v1/validate", json={"plan": NAP}).status_code

    with ExitStack() as stack:
        for _ in range(3):
            stack.enter_context(begun(server, acme.agent, "POST /v1/runs", 32 * MIB, b" " * (32 * MIB - 1)))
        until(lambda: validate(acme) == 429)
        assert validate(rival) == 200
    until(lambda: validate(acme) == 200)


def test_a_namespace_has_only_so_many_uploads_at_once(server, acme, rival):
    with ExitStack() as stack:
        uploads = [stack.enter_context(begun(server, acme.agent, "POST /v1/uploads", 1)) for _ in range(9)]
        (refused,), _, _ = select.select(uploads, [], [], PATIENCE)
        assert status(refused) == 429
        rival.agent.upload(b"x")


@pytest.mark.parametrize("held", ["stream", "files/data.txt"])
def test_a_namespace_has_only_so_many_requests_at_once(new_home, held):
    server = new_home("server.max_requests = 3").serve()
    acme, rival = (server.api("agent", namespace=name) for name in ["acme", "rival"])
    # The file is larger than the buffers of a connection.
    inputs = {"data": acme.upload(bytes(24 * MIB))}
    run = acme.submit(WAITS | {"inputs": {"data": {"type": "file"}}}, inputs=inputs)
    with ExitStack() as stack:
        for _ in range(3):
            assert status(stack.enter_context(begun(server, acme, f"GET /v1/runs/{run['id']}/{held}"))) == 200
        response = acme.http.get("/v1/me")
        assert response.status_code == 429
        assert (refusal(response), response.headers["retry-after"]) == (BUSY, "1")
        rival.get("/v1/me")
    until(lambda: acme.http.get("/v1/me").is_success)


def test_connections_past_the_bound_are_told_so(new_home):
    server = new_home("server.max_connections = 4").serve()
    api = server.client()
    with ExitStack() as stack:
        for _ in range(4):
            assert status(stack.enter_context(begun(server, api, "GET /healthz"))) == 200
        assert refusal(api.http.get("/healthz")) == BUSY
    until(lambda: api.http.get("/healthz").is_success)


@pytest.mark.parametrize(("stays", "state"), [(ASKS, "awaiting-approval"), (WAITS, "waiting")])
def test_a_full_queue_refuses_new_runs_but_not_a_known_key(new_home, stays, state):
    server = new_home("server.max_queued = 3").serve()
    acme, rival = (server.api("operator", namespace=name) for name in ["acme", "rival"])
    runs = [acme.submit(stays, key=key) for key in "abc"]
    until(lambda: len(acme.runs(status=state)) == 3)
    assert acme.try_submit(stays).status_code == 429
    assert acme.submit(stays, key="a")["id"] == runs[0]["id"]
    assert len(acme.runs()) == 3
    rival.submit(stays)
    acme.act(runs[0], "cancel")
    until(lambda: acme.try_submit(stays).is_success)


def test_a_client_that_hangs_up_gives_its_place_back(new_home):
    server = new_home("server.max_requests = 2").serve()
    api = server.api("agent")
    run = api.submit(WAITS)["id"]
    show = {"name": "show_run", "arguments": {"run": run, "wait_seconds": 3600}}
    call = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": show}).encode()
    for line, body in [(f"GET /v1/runs/{run}?wait=true", b""), ("POST /mcp", call)]:
        with ExitStack() as stack:
            waits = [stack.enter_context(begun(server, api, line, len(body), body)) for _ in range(3)]
            assert status(select.select(waits, [], [], PATIENCE)[0][0]) == 429
        until(lambda: api.http.get("/v1/me").is_success)


def test_a_body_of_very_many_small_values_is_too_large(agent):
    response = agent.http.post("/v1/validate", json={"plan": [0] * 1_300_000})
    assert refusal(response) == (413, "too-large")


def test_one_upload_cannot_be_copied_without_bound(agent):
    inputs = dict.fromkeys((f"f{n}" for n in range(513)), agent.upload(bytes(8 * MIB)))
    response = agent.try_submit(NAP | {"inputs": {name: {"type": "file"} for name in inputs}}, inputs=inputs)
    assert refusal(response) == (422, "input-invalid")
    assert "together" in response.text
