"""No namespace sees or uses what is another's. test_roles.py tries each route with another's run."""

import pytest
from support.api import refusal
from support.home import until
from support.plans import ASKS, NAP, READS_INPUT, allow, grant, output, plan, post, probe, read

DENIED = (403, "denied")


@pytest.fixture
def folders(tmp_path, acme, rival, set_policy):
    """A folder for each tenant, which holds its name in the file `who`."""
    root = tmp_path.resolve() / "tenants"
    for tenant in [acme, rival]:
        (root / tenant.name / "private").mkdir(parents=True)
        (root / tenant.name / "who").write_text(tenant.name)
    set_policy(f'allow.dirs = [{{ path = "{root}/{{namespace}}", write = true }}]')
    return root


def test_lists_hold_only_the_namespaces_own(acme, rival):
    run = acme.agent.run(ASKS, "awaiting-approval")
    acme.operator.put("/v1/schedules/daily", rule={"every": "1day"}, plan=NAP)
    assert [one["id"] for one in acme.agent.get("/v1/inbox")["runs"]] == [run["id"]]
    assert rival.agent.runs() == rival.agent.runs(status="awaiting-approval") == []
    assert rival.agent.get("/v1/inbox", all_namespaces=True)["runs"] == []
    assert rival.agent.get("/v1/schedules") == rival.agent.post("/v1/compare") == []
    assert refusal(rival.agent.http.post("/v1/compare", json={"runs": [run["id"]]})) == (404, "not-found")
    assert refusal(rival.operator.http.delete("/v1/schedules/daily")) == (404, "not-found")
    assert refusal(rival.agent.http.get("/v1/runs", params={"before": run["id"]})) == (400, "usage")


def test_keys_of_runs_and_steps_are_each_tenants_own(acme, rival, upstream, set_policy):
    set_policy(allow(upstream))
    paying = plan(post(f"{upstream.url}/pay", key="order-1"))
    ours, theirs = (tenant.agent.run(paying, key="refund-1") for tenant in [acme, rival])
    assert ours["id"] != theirs["id"]
    acme.agent.run(paying, key="refund-2")
    assert upstream.bodies("/pay") == ["5", "5"]


def test_a_secret_is_its_tenants_own(server, acme, rival, upstream, set_policy):
    url = f"{upstream.url}/pay"
    set_policy(f'allow.http = [{{ url = "{url}", methods = ["POST"], secrets = ["KEY"] }}]')
    step = post(url, grants={"http": [grant(url, secrets=["KEY"])]})
    step["input"]["auth"] = {"bearer": "KEY"}
    acme.operator.put("/v1/secrets/KEY", value="the-key-of-acme")
    assert rival.agent.get("/v1/secrets") == []
    early = rival.agent.try_submit(plan(step), key="k")
    if server.home.on_postgres:
        # Another machine may have the secret, so the run waits for one that does.
        assert early.json()["status"] == "pending"
    else:
        assert refusal(early) == (422, "secret-missing")
    assert "the-key-of" not in str(acme.agent.run(plan(step)))
    rival.operator.put("/v1/secrets/KEY", value="the-key-of-rival")
    rival.agent.run(plan(step), key="k")
    sent = [request.headers["authorization"] for request in upstream.got["/pay"]]
    assert sent == ["Bearer the-key-of-acme", "Bearer the-key-of-rival"]


def test_an_upload_is_its_tenants_own(acme, rival):
    inputs = {"data": acme.agent.upload(b"confidential")}
    assert refusal(rival.agent.try_submit(READS_INPUT, inputs=inputs)) == (422, "input-invalid")


def test_a_tenant_reaches_its_own_folder_and_no_other(acme, rival, folders):
    assert output(acme.agent.run(read(folders / acme.name, "who"))) == [{"ok": acme.name}]
    (folders / acme.name / "link").symlink_to(folders / rival.name)
    for path in [rival.name, f"{rival.name}/private", "newcomer", f"{acme.name}/link", ""]:
        assert refusal(acme.agent.try_submit(read(folders / path, "who"))) == DENIED, path
    assert refusal(acme.agent.try_submit(read(folders.parent, "who"))) == DENIED
    assert rival.name not in str(output(acme.agent.run(read(folders / acme.name, "link/who"))))


def test_a_refusal_does_not_tell_which_folders_another_has(acme, rival, folders):
    paths = [folders / rival.name / name / ".." for name in ["private", "missing"]]
    there, missing = (refusal(acme.agent.try_submit(read(path, "who"))) for path in paths)
    assert there == missing


def test_the_placeholder_holds_in_deny_too(acme, folders, set_policy):
    set_policy(
        f'allow.dirs = [{{ path = "{folders}/{{namespace}}" }}]\n'
        f'deny.dirs = [{{ path = "{folders}/{{namespace}}/private" }}]'
    )
    assert refusal(acme.agent.try_submit(read(folders / acme.name / "private", "who"))) == DENIED


def test_a_folder_in_a_tenants_own_policy_is_barred_to_others(acme, rival, tmp_path, set_policy):
    set_policy(f'namespaces.{acme.name}.allow.dirs = [{{ path = "{tmp_path}" }}]')
    acme.agent.run(read(tmp_path, "any"))
    assert refusal(rival.agent.try_submit(read(tmp_path, "any"))) == DENIED


def test_a_tenants_operator_approves_nothing_of_the_servers_machine(server, acme, upstream, tmp_path):
    own_operator = server.api("operator", namespace=acme.name)
    (tmp_path / "tool").write_text("#!/bin/sh\n")
    (tmp_path / "tool").chmod(0o700)
    server.platform.put("/v1/tools/idle", command=[str(tmp_path / "tool")])
    for grants in [
        {"dirs": [{"path": str(tmp_path), "at": "/in"}]},
        {"tools": ["idle"]},
        {"http": [grant(upstream.url)]},
        {"http": [grant("https://inside.test/", private=True)]},
    ]:
        # The step does nothing with its grant, and neither does its `undo`.
        for step in [probe(grants=grants), probe(undo={"module": "probe", "input": [], "grants": grants})]:
            run = acme.agent.run(plan(step), "awaiting-approval")
            response = own_operator.http.post(f"/v1/runs/{run['id']}/approve")
            assert refusal(response) == (403, "token-refused"), step
            acme.operator.act(run, "approve")
    public = plan(probe(grants={"http": [grant("https://api.pay.test/")]}))
    own_operator.act(acme.agent.run(public, "awaiting-approval"), "approve")


def test_a_tenants_policy_replaces_the_homes_allow_unless_it_inherits(acme, rival, upstream, set_policy):
    paying = plan(post(f"{upstream.url}/pay"))

    def unattended():
        checks = [tenant.agent.post("/v1/validate", plan=paying) for tenant in [acme, rival]]
        return [not check["needs_approval"] for check in checks]

    set_policy(allow(upstream, f"namespaces.{acme.name}.allow"))
    assert unattended() == [True, False]
    set_policy(allow(upstream) + f"[namespaces.{acme.name}]")
    assert unattended() == [False, True]
    set_policy(allow(upstream) + f"[namespaces.{acme.name}]\ninherit = true")
    assert unattended() == [True, True]


def test_the_homes_deny_and_limits_hold_over_a_tenants_policy(acme, rival, upstream, set_policy):
    paying, own = plan(post(f"{upstream.url}/pay", limits={"time": "2m"})), f"namespaces.{acme.name}"
    set_policy(allow(upstream, "deny") + allow(upstream, f"{own}.allow"))
    assert refusal(acme.agent.try_submit(paying)) == DENIED
    set_policy(f'limits.time = "1m"\n{own}.limits.time = "1h"')
    assert refusal(acme.agent.try_submit(paying)) == DENIED
    set_policy(allow(upstream) + allow(upstream, f"{own}.deny"))
    assert refusal(acme.agent.try_submit(paying)) == DENIED
    rival.agent.run(paying)


@pytest.mark.parametrize("in_default", [False, True])
def test_remembering_holds_for_one_namespace(server, acme, rival, upstream, in_default):
    operator, paying = server.platform if in_default else acme.operator, plan(post(f"{upstream.url}/pay"))
    run = operator.run(paying, "awaiting-approval")
    operator.act(run, "approve", remember=True)
    operator.wait(run)
    operator.run(paying)
    rival.agent.run(paying, "awaiting-approval")


def test_remembering_a_shared_folder_takes_it_from_nobody(acme, rival, tmp_path, set_policy):
    set_policy(f'allow.dirs = [{{ path = "{tmp_path}" }}]')
    run = acme.agent.run(read(tmp_path, "any", write=True), "awaiting-approval")
    acme.operator.act(run, "approve", remember=True)
    rival.agent.run(read(tmp_path, "any"))


def test_a_tenants_operator_cannot_remember(server, acme):
    public = plan(probe(grants={"http": [grant("https://api.pay.test/")]}))
    run = acme.agent.run(public, "awaiting-approval")
    own_operator = server.api("operator", namespace=acme.name)
    response = own_operator.http.post(f"/v1/runs/{run['id']}/approve", json={"remember": True})
    assert refusal(response) == (403, "token-refused")
    assert server.platform.get("/v1/policy/text")["text"] == ""


def test_remembering_in_default_spares_tenants_that_have_no_token_of_their_own(home, upstream):
    server, paying = home.serve(), plan(post(f"{upstream.url}/pay"))
    platform = server.api("operator", "--all-namespaces")
    platform.act(platform.run(paying, "awaiting-approval"), "approve", remember=True)
    server.client(platform.token, headers={"Stepwell-Namespace": "acme"}).run(paying, "awaiting-approval")


def test_a_tenant_does_not_wait_behind_all_of_anothers_backlog(new_home, upstream):
    home = new_home("concurrency = 1")
    home.policy(allow(upstream))
    server = home.serve()
    acme, rival = (server.api("agent", namespace=name) for name in ["acme", "rival"])
    acme.submit(plan(post(f"{upstream.url}/hold")))
    until(lambda: upstream.got["/hold"])
    for _ in range(20):
        acme.submit(plan(post(f"{upstream.url}/pay", "acme")))
    run = rival.submit(plan(post(f"{upstream.url}/pay", "rival")))
    # It is a backlog once a step has been due for a while.
    rival.get(f"/v1/runs/{run['id']}", wait=True, timeout="1500ms")
    upstream.release.set()
    rival.wait(run)
    assert upstream.bodies("/pay").index("rival") < 10
