"""A server on loopback that records what steps and webhooks send."""

import threading
from collections import defaultdict, namedtuple
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .api import PATIENCE

Request = namedtuple("Request", "headers body")


class Upstream(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.got = defaultdict(list)
        # For each path, the statuses of its next answers. After those it is 200.
        self.statuses = defaultdict(list)
        # A request to /hold gets its answer once this is set.
        self.release = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def bodies(self, path):
        return [request.body.decode() for request in self.got[path]]

    def close(self):
        self.release.set()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        statuses = self.server.statuses[self.path]
        status = statuses.pop(0) if statuses else 200
        self.server.got[self.path].append(Request(self.headers, body))
        if self.path == "/hold":
            self.server.release.wait(PATIENCE)
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("content-length", "0")
            self.send_header("connection", "close")
            self.end_headers()

    def log_message(self, *_):
        pass
