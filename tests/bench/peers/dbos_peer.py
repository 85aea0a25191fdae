"""DBOS is a library, so the worker is also the engine. A step is a `@DBOS.step` in Python."""

import os
import shutil
import subprocess
import sys
import uuid
from concurrent.futures import Future
from dataclasses import asdict
from importlib.metadata import version

from options import HOST, PEERS_DIR
from peer import Job, Peer
from programs import WORKERS, output_of, postgres_program


class Dbos(Peer):
    """On its default SQLite."""

    def version(self) -> str:
        return version("dbos")

    def start_database(self) -> str:
        return "sqlite:///dbos.sqlite"

    def start(self) -> None:
        self.database_url = self.start_database()
        self.start_worker()

    def start_worker(self) -> None:
        self.port = self.free_port()
        command = [sys.executable, "-B", WORKERS / "dbos_worker.py", self.port, self.database_url]
        self.processes.spawn("worker", command)
        self.wait_for_port(self.port)

    def execute(self, job: Job) -> int:
        return int(self.post(self.port, "/run", asdict(job)))

    def result_after_restart(self, job: Job, submitted: Future[int]) -> int:
        return int(self.post(self.port, "/attach", asdict(job)))


class DbosPostgres(Dbos):
    """On a new PostgreSQL cluster with default settings."""

    def version(self) -> str:
        postgres = output_of(postgres_program("postgres"), "--version").split()[2]
        return f"{super().version()} (PostgreSQL {postgres})"

    def owner(self) -> str | None:
        """PostgreSQL refuses to run as root, so root gives the data to `nobody`."""
        if os.geteuid() != 0:
            return None
        shutil.chown(self.processes.data, "nobody")
        if subprocess.run(["test", "-w", self.processes.data], user="nobody", check=False).returncode:
            sys.exit(f"run: PostgreSQL runs as `nobody`, who cannot reach {PEERS_DIR}; set PEERS_DIR")
        return "nobody"

    def start_database(self) -> str:
        user, port, password = self.owner(), self.free_port(), uuid.uuid4().hex
        (self.processes.data / "password").write_text(password)
        login = ["-U", "bench", "-A", "scram-sha-256", "--pwfile", "password"]
        initdb = [postgres_program("initdb"), "-D", "pg", "-E", "UTF8", *login]
        self.processes.spawn("initdb", initdb, user=user)
        self.processes.finish("initdb")
        server = [postgres_program("postgres"), "-D", "pg", "-h", HOST, "-p", port, "-k", ""]
        self.processes.spawn("postgres", server, user=user)
        ready = [postgres_program("pg_isready"), "-q", "-h", HOST, "-p", str(port)]
        while subprocess.run(ready, check=False).returncode:
            self.processes.pause()
        return f"postgresql://bench:{password}@{HOST}:{port}/dbos"
