"""Schemathesis finds no server error, and no answer that breaks the OpenAPI document."""

import json
import os
import subprocess
import sys
from pathlib import Path

from support.plans import NAP, plan

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
# STEPWELL_FUZZ_SEED and STEPWELL_FUZZ_EXAMPLES make a longer search.
SEED, EXAMPLES = os.environ.get("STEPWELL_FUZZ_SEED", "1"), os.environ.get("STEPWELL_FUZZ_EXAMPLES", "8")
WIDENING = "^/v1/(policy|modules|metrics)"


def fuzz(server, api, known, *selection):
    """Returns the requests that were answered with success."""
    options = f"--checks {CHECKS} --seed {SEED} --max-examples {EXAMPLES} --phases examples,coverage,fuzzing"
    options += " --generation-database none --suppress-health-check all --no-shrink --request-timeout 90"
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"]
    command += [*options.split(), "--header", f"Authorization: Bearer {api.token}", *selection]
    hooks = Path(__file__).parent / "support/fuzz_hooks.py"
    env = {
        "SCHEMATHESIS_HOOKS": str(hooks),
        "STEPWELL_KNOWN": json.dumps(known),
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    before = len(server.log())
    result = subprocess.run(command, cwd=server.home.folder, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    requests = [line for line in server.log()[before:] if line["message"] == "request"]
    assert [line for line in requests if line["status"] >= 500] == []
    assert server.client().get("/healthz") == {"status": "ok"}
    return {f"{line['method']} {line['path']}" for line in requests if line["status"] < 300}


def test_the_routes_that_cannot_widen_what_runs(home):
    """Only `noop` may run, which reaches nothing. The token can change no module, tool or policy."""
    home.module("noop")
    home.policy('allow.modules = ["noop"]')
    server = home.serve()
    api = server.api("operator", "--action", "approve,resolve,cancel,secrets,schedules,resume,lift,tokens")
    echo = {"id": "a", "module": "noop", "input": "text"}
    with_file = plan(echo, inputs={"data": {"type": "file"}})
    runs = [
        api.run(with_file, inputs={"data": api.upload(b"text")}),
        api.run(plan(echo | {"stdout": "json"}), "failed"),
        *(api.run(plan(echo | {"approve": True}), "awaiting-approval") for _ in range(3)),
    ]
    known = {"run": [run["id"] for run in runs], "step": ["a"], "path": ["data.txt"]}
    known["rule"] = [{"every": "1day"}, {"cron": "0 0 1 1 *"}, {"cron": "61"}]
    answered = fuzz(server, api, known, "--exclude-path-regex", f"{WIDENING}|^/v1/prune")
    assert "POST /v1/runs" in answered
    assert answered & {f"GET /v1/runs/{run}" for run in known["run"]}


def test_the_routes_that_can_widen_or_delete(home):
    """None of these starts a run."""
    server = home.serve()
    api = server.api("operator", "--action", "policy,modules,prune,delete")
    known = {"module": ["http", "agent"], "run": [api.run(NAP)["id"]]}
    selection = ["--include-path-regex", f"{WIDENING}|^/v1/prune", "--include-operation-id", "DeleteRun"]
    assert "GET /v1/policy" in fuzz(server, api, known, *selection)
