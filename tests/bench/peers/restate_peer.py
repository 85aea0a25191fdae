"""One Restate node with default settings. A step is `ctx.run` in a Node.js service."""

from contextlib import suppress
from dataclasses import asdict

from install import npm_version
from options import HOST
from peer import Job, Peer, RunFailed
from programs import NODE_MODULES, TOOLS, WORKERS, restate_server


class Restate(Peer):
    def version(self) -> str:
        return f"{npm_version('@restatedev/restate-server')} (sdk {npm_version('@restatedev/restate-sdk')})"

    def start(self) -> None:
        self.ingress, self.worker_port, admin = self.free_port(), self.free_port(), self.free_port()
        settings = {
            "RESTATE_DISABLE_TELEMETRY": "true",
            "RESTATE_LISTEN_MODE": "tcp",
            "RESTATE_BIND_IP": HOST,
            "RESTATE_BIND_PORT": str(self.free_port()),
            "RESTATE_ADVERTISED_HOST": HOST,
            "RESTATE_ADMIN__BIND_ADDRESS": f"{HOST}:{admin}",
            "RESTATE_ADMIN__DISABLE_WEB_UI": "true",
            "RESTATE_INGRESS__BIND_ADDRESS": f"{HOST}:{self.ingress}",
        }
        self.processes.spawn("engine", [restate_server(), "--no-logo"], settings, static=True)
        self.start_worker()
        self.post_when_ready(admin, "/deployments", {"uri": f"http://{HOST}:{self.worker_port}"})
        self.post_when_ready(self.ingress, "/bench/run", asdict(Job(steps=0)))

    def post_when_ready(self, port: int, path: str, body: object) -> None:
        while True:
            with suppress(ConnectionError, RunFailed):
                self.post(port, path, body)
                return
            self.processes.pause()

    def start_worker(self) -> None:
        command = [TOOLS / "bin" / "node", WORKERS / "restate_worker.cjs", self.worker_port]
        self.processes.spawn("worker", command, {"NODE_PATH": str(NODE_MODULES), "RESTATE_LOGGING": "WARN"})
        self.wait_for_port(self.worker_port)

    def execute(self, job: Job) -> int:
        return int(self.post(self.ingress, "/bench/run", asdict(job), {"idempotency-key": job.id}))
