"""Files that go into a run and come out of it."""

import random

from support.api import refusal
from support.plans import NAP, READS_INPUT, output, plan, probe, read


def test_an_upload_is_an_input_and_comes_back_byte_for_byte(agent):
    content = random.Random(1).randbytes(3 << 20)
    inputs = {"data": agent.upload(iter([content[:9], content[9:]]), "../../page.html")}
    run = agent.run(NAP | {"inputs": {"data": {"type": "file"}}}, inputs=inputs)
    assert agent.get(f"/v1/runs/{run['id']}/files") == {"entries": ["data.html"]}
    response = agent.http.get(f"/v1/runs/{run['id']}/files/data.html")
    assert response.content == content
    assert response.headers["content-type"] == "application/octet-stream"
    assert response.headers["content-disposition"] == "attachment"


def test_a_key_goes_by_the_bytes_of_an_upload(agent):
    first, second = (agent.run(READS_INPUT, key="k", inputs={"data": agent.upload(b"same")}) for _ in "12")
    assert (output(first), second["id"]) == ([{"ok": "same"}], first["id"])
    other = agent.try_submit(READS_INPUT, key="k", inputs={"data": agent.upload(b"other")})
    assert refusal(other) == (409, "key-conflict")


def test_no_token_names_a_file_of_the_server(server, tmp_path):
    file = tmp_path / "key.pem"
    file.write_text("private")
    by_default = READS_INPUT | {"inputs": {"data": {"type": "file", "default": str(file)}}}
    for response in [
        server.platform.try_submit(READS_INPUT, inputs={"data": str(file)}),
        server.platform.try_submit(READS_INPUT, typed_inputs=[["data", str(file)]]),
        server.platform.try_submit(by_default),
        server.platform.try_submit(read(server.home.path, "config.toml")),
        server.platform.http.put("/v1/schedules/a", json={"rule": {"every": "1s"}, "plan": by_default}),
    ]:
        assert refusal(response)[0] == 422


def test_no_download_leaves_the_workspace(server, agent):
    writes = [{"op": "mkdir", "path": "/work/a b"}, {"op": "write", "path": "/work/a b/é", "text": "mine"}]
    run = agent.run(plan(probe(*writes, grants={"workspace": True})))
    files, config = f"/v1/runs/{run['id']}/files", server.home.path / "config.toml"
    assert agent.http.get(f"{files}/a b/é").text == "mine"
    if not server.home.on_postgres:
        (server.home.path / "workspaces" / run["id"] / "link").symlink_to(config)
    for path in ["..%2f..%2fconfig.toml", "%2e%2e", str(config), "link", "a%00"]:
        assert refusal(agent.http.get(f"{files}/{path}")) == (404, "not-found"), path
