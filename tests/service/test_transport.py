"""Which hosts and sites are answered, and HTTPS."""

import ssl

import httpx
import pytest
import trustme
from support.api import refusal
from support.home import Shell
from support.plans import NAP


def test_only_known_hosts_are_answered(new_home):
    api = new_home('server.hosts = ["steps.test"]').serve().api("agent")
    for host in ["localhost:1", "127.0.0.1", "[::1]:7070", "STEPS.test"]:
        api.call("GET", "/v1/me", headers={"Host": host})
    for host in ["rebound.test", "localhost.rebound.test", "127.0.0.1.rebound.test", "a.steps.test"]:
        for path in ["/v1/me", "/healthz", "/mcp", "/"]:
            assert refusal(api.http.get(path, headers={"Host": host})) == (403, "forbidden")


def test_no_page_of_another_site_is_answered(server, agent):
    for origin in ["https://other.test", "null", "http://127.0.0.1:1"]:
        response = agent.http.post("/v1/runs", json={"plan": NAP}, headers={"Origin": origin})
        assert refusal(response) == (403, "forbidden")
        assert "access-control-allow-origin" not in response.headers
    assert agent.runs() == []
    agent.call("POST", "/v1/runs", json={"plan": NAP}, headers={"Origin": server.url})


def test_no_answer_is_cached_sniffed_or_framed(agent):
    for path in ["/v1/me", "/v1/nothing"]:
        headers = agent.http.get(path).headers
        assert (headers["cache-control"], headers["x-content-type-options"]) == ("no-store", "nosniff")
        assert "frame-ancestors 'none'" in headers["content-security-policy"]


def test_https(new_home, tmp_path):
    home = new_home('[server]\ncertificate = "chain.pem"\nprivate_key = "key.pem"')
    authority, trust = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trust)
    certificate = authority.issue_cert("127.0.0.1")
    certificate.cert_chain_pems[0].write_to_path(home.path / "chain.pem")
    certificate.private_key_pem.write_to_path(home.path / "key.pem")
    server, token = home.serve(), home.token("agent")
    assert server.url.startswith("https://")
    with pytest.raises(httpx.TransportError):
        server.client().http.get(server.url.replace("https", "http"))
    server.client(token, verify=trust).run(NAP)

    shell = Shell(tmp_path, STEPWELL_SERVER=server.url, STEPWELL_TOKEN=token, STEPWELL_HOME=str(tmp_path))
    assert shell.json("list", exits=4)["error"]["code"] == "unreachable"
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    (tmp_path / "config.toml").write_text('ca_roots = ["authority.pem"]')
    assert len(shell.json("list")) == 1


def test_half_of_a_certificate_does_not_fall_back_to_plain_text(new_home):
    home = new_home('server.certificate = "chain.pem"')
    assert home.json("serve", "--listen", "127.0.0.1:0", exits=2)["error"]["code"] == "config-invalid"
