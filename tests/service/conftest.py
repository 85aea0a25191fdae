"""STEPWELL_BINARY names the binary, and STEPWELL_GUESTS the folder that has probe.wasm, typed.wasm and
noop.wasm. If STEPWELL_TEST_DATABASE is the URL of a PostgreSQL server, each home gets a database there."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest

sys.dont_write_bytecode = True
os.environ.setdefault("HYPOTHESIS_STORAGE_DIRECTORY", str(Path(tempfile.gettempdir(), "stepwell-hypothesis")))
pytest.register_assert_rewrite("support")

from support.home import Home  # noqa: E402
from support.upstream import Upstream  # noqa: E402

DATABASE = os.environ.get("STEPWELL_TEST_DATABASE")


def psql(statement):
    subprocess.run(["psql", "-Xq", "-v", "ON_ERROR_STOP=1", "-d", DATABASE, "-c", statement], check=True)


@pytest.fixture(scope="session")
def open_home(tmp_path_factory):
    """Every home is made here. Each starts with the native code of earlier ones, which saves compiling."""
    compiled = tmp_path_factory.mktemp("compiled")

    @contextmanager
    def open_home(config=""):
        with ExitStack() as stack:
            if DATABASE:
                name = f"stepwell_{os.urandom(8).hex()}"
                psql(f"CREATE DATABASE {name}")
                stack.callback(psql, f"DROP DATABASE {name} WITH (FORCE)")
                url = urlsplit(DATABASE)
                query = f"?{url.query}" if url.query else ""
                config = f'database = "{url.scheme}://{url.netloc}/{name}{query}"\n{config}'
            home = Home(tmp_path_factory.mktemp("scene").resolve(), config)
            stack.callback(home.close)
            shutil.copytree(compiled, home.path / "compiled")
            yield home
        if (home.path / "compiled").exists():
            shutil.copytree(home.path / "compiled", compiled, dirs_exist_ok=True)

    return open_home


@pytest.fixture
def new_home(open_home):
    with ExitStack() as stack:
        yield lambda config="": stack.enter_context(open_home(config))


@pytest.fixture
def home(new_home):
    return new_home()


@pytest.fixture(scope="session")
def shared(open_home):
    with open_home() as home:
        home.module("probe")
        server = home.serve()
        server.platform = server.api("operator", "--all-namespaces")
        yield server


@pytest.fixture
def server(shared):
    """A server that has `probe`, and an empty policy. Tests share it, and keep to namespaces of their own."""
    shared.platform.put("/v1/policy/text", text="")
    return shared


class Tenant:
    """A new namespace, with an agent. Its operator is the platform, which names the namespace."""

    def __init__(self, server):
        self.name = f"t{os.urandom(4).hex()}"
        self.operator = server.client(server.platform.token, headers={"Stepwell-Namespace": self.name})
        self.agent = server.client(self.operator.post("/v1/tokens", name=self.name, role="agent")["token"])


@pytest.fixture
def acme(server):
    return Tenant(server)


@pytest.fixture
def rival(server):
    return Tenant(server)


@pytest.fixture
def agent(acme):
    return acme.agent


@pytest.fixture
def set_policy(server):
    return lambda text: server.platform.put("/v1/policy/text", text=text)


@pytest.fixture
def upstream():
    upstream = Upstream()
    yield upstream
    upstream.close()
