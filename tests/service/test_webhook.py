"""Telling people that a run needs them."""

import base64
import hmac
import json

import pytest
from support.clock import Clock
from support.home import until
from support.plans import ASKS, NAP, WAITS, allow, plan, post

KEY = b"a key of thirty-two bytes, or so"


@pytest.fixture
def home(new_home, upstream):
    secret = f"whsec_{base64.b64encode(KEY).decode()}"
    return new_home(
        f'[server.webhook]\nurl = "{upstream.url}/hook"\nsecret = "{secret}"\nconsole = "https://steps.test"'
    )


def told(upstream):
    return [json.loads(body)["run"]["id"] for body in upstream.bodies("/hook")]


def test_a_message_is_signed_and_holds_no_input(home, upstream):
    api = home.serve().api("agent", namespace="acme")
    api.run(NAP)
    api.submit(WAITS)
    run = api.submit(plan(post(f"{upstream.url}/pay", "confidential")))
    ((headers, body),) = until(lambda: upstream.got["/hook"])
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    signature = base64.b64encode(hmac.digest(KEY, signed, "sha256")).decode()
    assert headers["webhook-signature"] == f"v1,{signature}"
    message = json.loads(body)
    assert message["type"] == "run.needs-person"
    assert message["url"] == f"https://steps.test/#/runs/{run['id']}?namespace=acme"
    assert message["waiting_on"][0]["id"] == run["waiting_on"][0]["id"]
    assert b"confidential" not in body


def test_a_doubt_is_told(home, upstream):
    home.policy(allow(upstream))
    upstream.statuses["/pay"] = [500]
    home.serve().api("agent").submit(plan(post(f"{upstream.url}/pay")))
    (body,) = until(lambda: upstream.bodies("/hook"))
    assert json.loads(body)["run"]["status"] == "in-doubt"


def test_a_refused_message_comes_again_under_its_id_after_a_restart(home, upstream):
    clock, server = Clock(home), home.serve()
    upstream.statuses["/hook"] = [503]
    server.api("agent").submit(ASKS)
    until(lambda: upstream.got["/hook"])
    server.stop()
    clock.advance(20)
    home.serve()
    until(lambda: len(upstream.got["/hook"]) == 2)
    first, second = upstream.got["/hook"]
    assert (first.headers["webhook-id"], first.body) == (second.headers["webhook-id"], second.body)


def test_two_servers_tell_of_each_run_once(home, upstream):
    token = home.token("agent")
    apis = [home.serve().client(token) for _ in range(2)]
    runs = [api.submit(ASKS)["id"] for api in apis * 10]
    until(lambda: set(told(upstream)) == set(runs))
    runs.append(apis[0].submit(ASKS)["id"])
    until(lambda: runs[-1] in told(upstream))
    assert sorted(told(upstream)) == sorted(runs)
