"""What the workloads need of a peer. Every listener is on loopback."""

import http.client
import json
import socket
import threading
import uuid
from abc import ABC, abstractmethod
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from options import HOST
from processes import Processes


@dataclass(frozen=True)
class Job:
    """One run of sequential steps, which POST to `url` if there is one. Its result is the steps done."""

    steps: int = 1
    url: str = ""
    id: str = field(default_factory=lambda: uuid.uuid4().hex)


class RunFailed(Exception):
    """The peer answered with an error."""


class Peer(ABC):
    """An engine, and a process named `worker` that runs the steps."""

    def __init__(self, processes: Processes) -> None:
        self.processes = processes
        self._ports: set[int] = set()
        self._thread = threading.local()

    @abstractmethod
    def version(self) -> str: ...

    @abstractmethod
    def start(self) -> None:
        """Returns once a job can be submitted."""

    @abstractmethod
    def start_worker(self) -> None: ...

    @abstractmethod
    def execute(self, job: Job) -> int:
        """Submits the job and waits for its result. Thread-safe."""

    def result_after_restart(self, job: Job, submitted: Future[int]) -> int:
        return submitted.result()

    def free_port(self) -> int:
        while True:
            with socket.create_server((HOST, 0)) as probe:
                port: int = probe.getsockname()[1]
            if port not in self._ports:
                self._ports.add(port)
                return port

    def wait_for_port(self, port: int) -> None:
        while True:
            with suppress(ConnectionError), socket.create_connection((HOST, port)):
                return
            self.processes.pause()

    def post(self, port: int, path: str, body: object, headers: Mapping[str, str] | None = None) -> Any:
        """JSON over one kept-alive connection for each thread and port."""
        connections = vars(self._thread).setdefault("connections", {})
        connection = connections.pop(port, None) or http.client.HTTPConnection(HOST, port)
        all_headers = {"content-type": "application/json", "accept": "application/json", **(headers or {})}
        connection.request("POST", path, json.dumps(body).encode(), all_headers)
        response = connection.getresponse()
        text = response.read().decode()
        connections[port] = connection
        if response.status >= 300:
            raise RunFailed(f"{response.status} {text}")
        return json.loads(text)
