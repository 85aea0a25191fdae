"""Making, keeping and ending tokens."""

from concurrent.futures import ThreadPoolExecutor

from support.api import refusal
from support.clock import Clock
from support.plans import WAITS


def test_a_wrong_token_is_told_how_to_authenticate(server):
    for header in ["Bearer stepwell_00", "Basic YTpi", "Bearer"]:
        response = server.client().http.get("/v1/me", headers={"Authorization": header})
        assert refusal(response) == (401, "unauthenticated")
        assert response.headers["www-authenticate"] == "Bearer"


def test_revoking_ends_a_token_and_its_stream(acme):
    run = acme.agent.submit(WAITS)
    with acme.agent.http.stream("GET", f"/v1/runs/{run['id']}/stream") as stream:
        acme.operator.call("DELETE", f"/v1/tokens/{acme.name}")
        assert refusal(acme.agent.http.get("/v1/me")) == (401, "unauthenticated")
        last = stream.read().decode().split("\n\n")[-2]
    assert last.startswith("event: error") and "unauthenticated" in last


def test_a_wait_gives_a_revoked_token_nothing(acme):
    run = acme.agent.submit(WAITS)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(acme.agent.http.get, f"/v1/runs/{run['id']}?wait=true")
        acme.operator.get(f"/v1/runs/{run['id']}", wait=True, timeout="300ms")
        acme.operator.call("DELETE", f"/v1/tokens/{acme.name}")
        acme.operator.get(f"/v1/runs/{run['id']}", wait=True, timeout="1200ms")
        acme.operator.act(run, "signal", name="go", data="news")
        assert refusal(waiting.result()) == (401, "unauthenticated")


def test_a_token_expires(home):
    clock = Clock(home)
    api = home.serve().api("agent", "--expires", "1h")
    assert api.get("/v1/me")["role"] == "agent"
    clock.advance(3601)
    assert refusal(api.http.get("/v1/me")) == (401, "unauthenticated")


def test_no_token_makes_or_ends_a_powerful_one(server):
    for fields in [{"role": "operator"}, {"role": "viewer", "all_namespaces": True}]:
        response = server.platform.http.post("/v1/tokens", json={"name": "more", **fields})
        assert refusal(response) == (403, "token-refused")
    own = server.platform.get("/v1/me")["actor"].removeprefix("token:")
    assert refusal(server.platform.http.delete(f"/v1/tokens/{own}")) == (403, "token-refused")


def test_neither_the_home_nor_a_list_holds_a_tokens_text(server, agent):
    text = agent.token.removeprefix("stepwell_")
    for path in ["/v1/tokens", "/v1/policy", "/v1/audit"]:
        assert text not in str(server.platform.get(path))
    files = [path for path in server.home.path.iterdir() if path.is_file()]
    assert not any(text.encode() in file.read_bytes() for file in files)
