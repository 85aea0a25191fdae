"""MCP, with its official client."""

import asyncio
import json
import shutil
from contextlib import asynccontextmanager

import httpx2
import jsonschema
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from support.api import PATIENCE
from support.home import BINARY
from support.plans import ASKS, GO, NAP, READS_INPUT, allow, grant, log, plan, post, probe
from support.upstream import Upstream

FIXED = {"list_modules", "plan_schema", "validate_plan", "run_plan", "show_run", "list_runs", "run_logs"}
FIXED |= {"signal_run", "retry_run"}
TEXT = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
EITHER = {"oneOf": [{"$ref": "#/$defs/text"}, {"type": "integer"}], "$defs": {"text": TEXT}}

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
def upstream():
    upstream = Upstream()
    yield upstream
    upstream.close()


@pytest.fixture(scope="module")
def home(open_home, upstream):
    with open_home() as home:
        home.module("probe", manifest={"grants": {"http": [grant(f"{upstream.url}/")]}})
        home.module("noop", "echo", {"description": "Says it back.", "input": TEXT})
        home.module("noop", "either", {"input": EITHER})
        home.module("noop", "plain")
        yield home


def over_stdio(env, *flags, **options):
    server = StdioServerParameters(command=BINARY, args=[*flags, "mcp"], env=env)
    return Client(server, read_timeout_seconds=PATIENCE, cache=None, **options)


@asynccontextmanager
async def over_http(url, token, **options):
    headers = {"Authorization": f"Bearer {token}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=PATIENCE, trust_env=False) as http,
        Client(streamable_http_client(f"{url}/mcp", http_client=http), cache=None, **options) as client,
    ):
        yield client


@pytest.fixture(params=["stdio", "http", "stdio to a server"])
def connect(request, home, upstream):
    """A server gets an operator's token, which must give no more than an agent's."""
    home.policy(allow(upstream))
    upstream.got.clear()
    namespace = f"n{len(home.processes)}"
    if request.param == "stdio":
        yield lambda **options: over_stdio(home.env, "--namespace", namespace, **options)
        return
    server, token = home.serve(), home.token("operator", namespace=namespace)
    env = {"STEPWELL_SERVER": server.url, "STEPWELL_TOKEN": token, "HOME": str(home.folder)}
    if request.param == "http":
        yield lambda **options: over_http(server.url, token, **options)
    else:
        yield lambda **options: over_stdio(env, **options)
    server.stop()


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result
    assert json.loads(result.content[0].text) == result.structured_content
    return result.structured_content


async def error(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error, result
    return result.structured_content["error"]


async def tools(client):
    return {tool.name: tool for tool in (await client.list_tools()).tools}


async def test_a_plan_is_checked_run_signalled_and_read(connect):
    talks = plan(GO, probe(log("${{ steps.gate.output }}")))
    async with connect() as client:
        assert ["echo"] in [module["names"] for module in (await call(client, "list_modules"))["modules"]]
        jsonschema.validate(talks, await call(client, "plan_schema"))
        assert (await call(client, "validate_plan", plan=talks))["needs_approval"] == []
        run = await call(client, "run_plan", plan=talks, wait_seconds=0)
        assert "signal_run" in run["next"]
        await call(client, "signal_run", run=run["id"], name="go", data="hello")
        assert (await call(client, "show_run", run=run["id"], wait_seconds=PATIENCE))["status"] == "succeeded"
        pieces = (await call(client, "run_logs", run=run["id"]))["log"]
        assert "".join(piece["text"] for piece in pieces) == "hello\n"
        assert [one["id"] for one in (await call(client, "list_runs"))["runs"]] == [run["id"]]


async def test_a_module_is_a_tool_only_while_the_policy_allows_its_requests(connect, home, upstream):
    pay = [{"op": "http", "method": "POST", "url": f"{upstream.url}/pay", "body": "5"}]
    async with connect() as client:
        assert set(await tools(client)) == FIXED | {"probe", "echo", "either"}
        calls = [call(client, "probe", input=pay, idempotency_key="k") for _ in range(3)]
        assert len({run["id"] for run in await asyncio.gather(*calls)}) == 1
        home.policy('deny.modules = ["echo"]')
        assert set(await tools(client)) == FIXED | {"either"}
        assert (await error(client, "probe", input=pay))["code"] == "not-found"
    assert upstream.bodies("/pay") == ["5"]


async def test_every_root_is_a_plain_object(connect):
    async with connect(mode="legacy") as client:
        listed = await tools(client)
        assert (await call(client, "either", input=7))["output"] == "7"
    for tool in listed.values():
        jsonschema.Draft202012Validator.check_schema(tool.input_schema)
        assert tool.description and tool.input_schema["type"] == "object"
        assert not {"oneOf", "anyOf", "allOf", "not", "enum", "$ref"} & set(tool.input_schema)
    either = jsonschema.Draft202012Validator(listed["either"].input_schema)
    assert [either.is_valid({"input": one}) for one in [{"text": "a"}, 7, {"text": 7}]] == [True, True, False]


async def test_an_expression_in_arguments_stays_data(connect):
    async with connect() as client:
        for text in ["${{ 1 + 1 }}", "a ${{ inputs.call }} ${{"]:
            assert json.loads((await call(client, "echo", text=text))["output"]) == {"text": text}


async def test_an_error_says_what_to_do_with_tools(connect):
    async with connect() as client:
        await call(client, "run_plan", plan=NAP, key="k")
        for tool, arguments, fault, remedy in [
            ("run_plan", {}, "`plan`", "schema"),
            ("run_plan", {"plan": plan({"id": "a", "modlue": "echo"})}, "modlue", "`module`"),
            ("run_plan", {"plan": plan({"id": "a", "module": "nothing"})}, "nothing", "list_modules"),
            ("run_plan", {"plan": READS_INPUT}, "data", "input"),
            ("run_plan", {"plan": ASKS, "key": "k"}, "`k`", "new key"),
            ("show_run", {"run": "ffff"}, "ffff", "list_runs"),
            ("echo", {"text": 7}, "text", "schema"),
            ("either", {"text": "a"}, "`input`", "schema"),
        ]:
            told = await error(client, tool, **arguments)
            assert fault in told["message"] and remedy in told["hint"], told
            assert "`stepwell " not in told["hint"] and "--" not in told["hint"], told


async def test_nothing_approves_resolves_or_reads_a_file(connect, home, upstream):
    upstream.statuses["/doubt"] = [500]
    async with connect() as client:
        for waits, status in [(ASKS, "awaiting-approval"), (plan(post(f"{upstream.url}/doubt")), "in-doubt")]:
            run = await call(client, "run_plan", plan=waits)
            assert run["status"] == status and "person" in run["next"]
            for tool in ["approve", "approve_run", "resolve"]:
                assert (await error(client, tool, run=run["id"]))["code"] == "not-found"
            await client.call_tool("retry_run", {"run": run["id"]})
            await client.call_tool("retry_run", {"run": run["id"], "plan": waits, "abandon": ["pay"]})
            await client.call_tool("signal_run", {"run": run["id"], "name": "approve"})
            assert (await call(client, "show_run", run=run["id"]))["status"] == status
        inputs = {"data": str(home.path / "config.toml")}
        assert (await error(client, "run_plan", plan=READS_INPUT, inputs=inputs))["code"] == "input-invalid"
    assert upstream.bodies("/doubt") == ["5"]


async def test_the_handshake_compiles_nothing(connect, home, tmp_path):
    compiled = home.path / "compiled"
    shutil.move(compiled, tmp_path / "kept")
    compiled.mkdir()
    try:
        async with connect() as client:
            assert "echo" in await tools(client)
            await call(client, "list_modules")
            assert list(compiled.iterdir()) == []
            await call(client, "echo", text="a")
            assert len(list(compiled.iterdir())) == 1
    finally:
        shutil.copytree(tmp_path / "kept", compiled, dirs_exist_ok=True)


async def test_a_large_output_is_cut(server, agent):
    floods = plan(probe({"op": "flood-stdout", "bytes": 900_000}, stdout="text"))
    async with over_http(server.url, agent.token) as client:
        run = await call(client, "run_plan", plan=floods)
    assert run["status"] == "succeeded" and len(json.dumps(run)) < 100_000


async def test_a_token_keeps_its_role_and_its_namespace(server, acme, rival):
    run = acme.agent.run(NAP)
    async with over_http(server.url, rival.agent.token) as client:
        assert (await error(client, "show_run", run=run["id"]))["code"] == "not-found"
    async with over_http(server.url, server.home.token("viewer", namespace=acme.name)) as client:
        await call(client, "show_run", run=run["id"])
        assert (await error(client, "run_plan", plan=NAP))["code"] == "token-refused"
