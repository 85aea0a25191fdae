"""A real server with a home of its own, and a loopback service for its steps to call."""

import json
import os
import subprocess
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote

PATIENCE = 60


class Shop(ThreadingHTTPServer):
    """Records each POST. It hangs up on the first to each path under /lost, and holds /open/slow back."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), ShopHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.posts = []
        self.released = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def bodies(self, path):
        return [body for posted, body in self.posts if posted == path]


class ShopHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/open/slow":
            self.server.released.wait(PATIENCE)
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"ok")

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        is_lost = self.path.startswith("/lost") and not self.server.bodies(self.path)
        self.server.posts.append((self.path, body))
        if not is_lost:
            self.do_GET()

    def log_message(self, *_):
        pass


class Site:
    def __init__(self, home, policy):
        self.home = home
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("STEPWELL_")}
        self.env["STEPWELL_HOME"] = str(home)
        self.token = self.cli("token", "add", "ops", "--role", "operator", "--all-namespaces")
        (home / "policy.toml").write_text(policy)
        command = [os.environ["STEPWELL_BINARY"], "serve", "--listen", "127.0.0.1:0", "--quiet"]
        self.process = subprocess.Popen(command, env=self.env, stdout=subprocess.PIPE, text=True)
        self.url = self.process.stdout.readline().split()[-1].rstrip("/")

    def close(self):
        self.process.kill()
        self.process.communicate()

    def cli(self, *args):
        command = [os.environ["STEPWELL_BINARY"], *args]
        return subprocess.run(
            command, env=self.env, stdout=subprocess.PIPE, text=True, check=True
        ).stdout.strip()

    def add_guest(self, guest, name=None):
        self.cli(
            "module", "add", Path(os.environ["STEPWELL_GUESTS"]) / f"{guest}.wasm", "--name", name or guest
        )

    def call(self, path, body=None, namespace="default", method=None):
        headers = {"Authorization": f"Bearer {self.token}", "Stepwell-Namespace": quote(namespace)}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"{self.url}/v1/{path}", data, headers, method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return json.load(response)


class Tenant:
    """One namespace, so that tests share a server and nothing else."""

    def __init__(self, site, name):
        self.site, self.name = site, name

    def call(self, path, body=None, method=None):
        return self.site.call(path, body, self.name, method)

    def token(self, role):
        return self.site.cli("--namespace", self.name, "token", "add", f"{self.name}-{role}", "--role", role)

    def submit(self, *steps, until, name="plan", inputs=None, tags=()):
        kinds = {
            key: {"type": "integer" if isinstance(value, int) else "string"}
            for key, value in (inputs or {}).items()
        }
        plan = {"name": name, "inputs": kinds, "steps": steps}
        run = self.call("runs", {"plan": plan, "inputs": inputs or {}, "tags": tags})
        return self.reaches(run["id"], until)

    def reaches(self, run, status):
        deadline = time.monotonic() + PATIENCE
        while (view := self.call(f"runs/{run}"))["status"] != status:
            assert time.monotonic() < deadline, view
            time.sleep(0.03)
        return view


def probe(step, *ops, **fields):
    return {"id": step, "module": "probe", "input": ops, "retry": {"attempts": 1}, **fields}


def post(step, url, body="", approve=False, **fields):
    grants = {"http": [{"url": url, "methods": ["POST"], "approve": approve}]}
    return probe(step, {"op": "http", "method": "POST", "url": url, "body": body}, grants=grants, **fields)


def log(text):
    return {"op": "log", "text": text}
