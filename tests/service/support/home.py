"""A home, and the real binary's processes on it."""

import json
import os
import select
import signal
import subprocess
import time
from pathlib import Path

from .api import PATIENCE, Api

BINARY = str(Path(os.environ["STEPWELL_BINARY"]).resolve())
GUESTS = Path(os.environ["STEPWELL_GUESTS"]).resolve()


def until(look):
    """Returns the first true value of `look`."""
    deadline = time.monotonic() + PATIENCE
    while not (found := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.03)
    return found


class Shell:
    """The command line, in a folder and with an environment of its own."""

    def __init__(self, folder, **env):
        self.folder = folder
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder), **env}
        self.processes = []

    def spawn(self, *args, env=None, stderr=subprocess.PIPE):
        process = subprocess.Popen(
            [BINARY, *map(str, args)],
            cwd=self.folder,
            env=self.env | (env or {}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
        )
        self.processes.append(process)
        return process

    def run(self, *args, exits=0, stdin=""):
        process = self.spawn(*args)
        stdout, stderr = process.communicate(stdin, timeout=PATIENCE)
        assert process.returncode == exits, f"{args}\n{stdout}\n{stderr}"
        return stdout

    def json(self, *args, **options):
        return json.loads(self.run("--json", *args, **options))

    def write(self, name, plan):
        (self.folder / name).write_text(json.dumps(plan))
        return name

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()


class Home(Shell):
    def __init__(self, folder, config):
        self.path = folder / "home"
        self.path.mkdir(mode=0o700)
        (self.path / "config.toml").write_text(config)
        self.on_postgres = config.startswith("database")
        self.servers = []
        super().__init__(folder, STEPWELL_HOME=str(self.path))

    def policy(self, text):
        (self.folder / "next-policy.toml").write_text(text)
        self.run("policy", "accept", "next-policy.toml")

    def module(self, guest, name=None, manifest=None):
        """Registers a guest, with a manifest of the test's choosing."""
        wasm = (GUESTS / f"{guest}.wasm").read_bytes()
        if manifest is not None:
            section = b"\x11stepwell-manifest" + json.dumps(manifest).encode()
            wasm += b"\0" + leb128(len(section)) + section
        (self.folder / "module.wasm").write_bytes(wasm)
        return self.run("module", "add", "module.wasm", "--name", name or guest, "--yes").strip()

    def token(self, role, *flags, namespace="default"):
        name = f"{role}-{os.urandom(4).hex()}"
        return self.run("--namespace", namespace, "token", "add", name, "--role", role, *flags).strip()

    def serve(self, env=None):
        self.servers.append(Server(self, env))
        return self.servers[-1]

    def close(self):
        for server in self.servers:
            for api in server.clients:
                api.http.close()
        super().close()


class Server:
    def __init__(self, home, env):
        self.home, self.clients = home, []
        self.log_file = home.folder / f"server-{len(home.servers)}.log"
        with self.log_file.open("w") as log:
            self.process = home.spawn("serve", "--listen", "127.0.0.1:0", env=env, stderr=log)
        assert select.select([self.process.stdout], [], [], PATIENCE)[0], "the server did not start"
        self.url = self.process.stdout.readline().strip()
        assert self.url, self.log_file.read_text()
        self.address = ("127.0.0.1", int(self.url.rpartition(":")[2]))

    def client(self, token=None, **options):
        self.clients.append(Api(self.url, token, **options))
        return self.clients[-1]

    def api(self, role, *flags, namespace="default"):
        """A client that has a new token."""
        return self.client(self.home.token(role, *flags, namespace=namespace))

    def log(self):
        """The whole lines so far."""
        return [json.loads(line) for line in self.log_file.read_text().split("\n")[:-1]]

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(PATIENCE)


def leb128(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + leb128(number >> 7)
