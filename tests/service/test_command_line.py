"""The command line through a server, from a folder that has no home."""

import signal

import pytest
from support.api import PATIENCE
from support.home import GUESTS, Shell, until
from support.plans import ASKS, GO, NAP, READS_INPUT, allow, log, output, plan, post, probe


@pytest.fixture
def shell(server, agent, tmp_path):
    shell = Shell(tmp_path, STEPWELL_SERVER=server.url, STEPWELL_TOKEN=agent.token)
    yield shell
    shell.close()
    assert not (tmp_path / ".local").exists(), "a home was made"


def test_run_exits_as_it_does_in_a_home(shell):
    assert shell.json("run", shell.write("nap.json", NAP))["status"] == "succeeded"
    failing = plan(probe({"op": "exit"}, retry={"attempts": 1}))
    assert shell.json("run", shell.write("fails.json", failing), exits=1)["status"] == "failed"
    error = shell.json("run", shell.write("wrong.json", {"stpes": []}), exits=2)["error"]
    assert error["code"] == "plan-invalid" and error["message"].startswith("wrong.json:1:")
    assert len(shell.json("list")) == 2


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_the_same_command_after_an_interruption_repeats_nothing(shell, agent, upstream, set_policy, how):
    set_policy(allow(upstream))
    file = shell.write("pay.json", plan(post(f"{upstream.url}/hold")))
    first = shell.spawn("run", file)
    until(lambda: upstream.got["/hold"])
    first.send_signal(how)
    assert first.wait(PATIENCE) != 0
    upstream.release.set()
    (run,) = agent.runs()
    assert agent.wait(run)["status"] == "succeeded"
    assert shell.json("run", file)["id"] == run["id"]
    assert upstream.bodies("/hold") == ["5"]
    assert shell.json("run", file)["id"] != run["id"], "a success that was reported is over"


def test_a_file_goes_in_and_comes_out(shell):
    (shell.folder / "notes.txt").write_text("from the caller's machine")
    run = shell.json("run", shell.write("reads.json", READS_INPUT), "--input", "data=notes.txt")
    assert output(run) == [{"ok": "from the caller's machine"}]
    assert shell.run("get", run["id"], ".") == "data.txt\n"
    assert shell.run("get", run["id"][:8], "/work/data.txt") == "from the caller's machine"
    missing = shell.json("run", "reads.json", "--input", "data=missing.txt", exits=2)
    assert missing["error"]["code"] == "input-invalid"


def test_logs_follow_a_run(shell):
    talks = plan(probe(log("first"), id="a"), GO, probe(log("second"), id="b"))
    run = shell.run("submit", shell.write("talks.json", talks)).strip()
    following = shell.spawn("logs", "-f", run)
    assert following.stdout.readline() == "a | first\n"
    shell.run("signal", run, "go")
    assert following.communicate(timeout=PATIENCE)[0] == "b | second\n"


def test_only_an_operators_token_approves(server, shell, acme):
    run = shell.json("run", shell.write("asks.json", plan(probe(approve=True))), exits=3)["id"]
    assert shell.json("approve", run, exits=2)["error"]["code"] == "token-refused"
    (shell.folder / "token").write_text(f"{server.platform.token}\n")
    shell.run("--token-file", "token", "--namespace", acme.name, "approve", run)
    assert shell.json("run", "asks.json")["id"] == run


def test_only_an_operators_token_adds_a_module(server, shell):
    add = ["module", "add", GUESTS / "noop.wasm", "--name", "sent"]
    assert shell.json(*add, exits=2)["error"]["code"] == "token-refused"
    (shell.folder / "token").write_text(server.platform.token)
    assert shell.run("--token-file", "token", *add).startswith("sha256:")
    echoes = shell.write("echoes.json", plan({"id": "a", "module": "sent", "input": "hello"}))
    assert output(shell.json("run", echoes)) == "hello"


@pytest.mark.parametrize(
    "line",
    [
        "work",
        "serve --listen 127.0.0.1:0",
        "pin status",
        "check state.json",
        "backup a",
        "restore a",
        "migrate a",
    ],
)
def test_a_command_that_needs_a_home_is_refused(shell, line):
    shell.write("state.json", {})
    error = shell.json(*line.split(), exits=2)["error"]
    assert error["code"] == "usage" and "not through a server" in error["message"]


def test_without_a_token_nothing_falls_back_to_a_home(shell):
    del shell.env["STEPWELL_TOKEN"]
    assert shell.json("run", shell.write("asks.json", ASKS), exits=2)["error"]["code"] == "unauthenticated"


def test_a_run_in_the_queue_is_not_replaced_by_another_of_its_name(new_home, upstream):
    home = new_home("concurrency = 1")
    home.policy(allow(upstream))
    server = home.serve()
    api = server.api("agent")
    api.submit(plan(post(f"{upstream.url}/hold"), name="ahead"))
    until(lambda: upstream.got["/hold"])
    commands = []
    for body in "ab":
        file = home.write(f"{body}.json", plan(post(f"{upstream.url}/pay", body)))
        commands.append(home.spawn("--server", server.url, "run", file, env={"STEPWELL_TOKEN": api.token}))
        until(lambda: len(api.runs()) > len(commands))
    upstream.release.set()
    assert [command.wait(PATIENCE) for command in commands] == [0, 0]
