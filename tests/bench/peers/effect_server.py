"""The loopback server that steps POST to."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer

from options import HOST

REPLY = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok"


class EffectServer(ThreadingTCPServer):
    """Counts each POST on arrival, stalls, then replies."""

    daemon_threads = True

    def __init__(self, stall_s: float) -> None:
        super().__init__((HOST, 0), Handler)
        self.url = f"http://{HOST}:{self.server_address[1]}/effect"
        self.stall_s = stall_s
        self.posts = 0
        self.connections = 0
        self.lock = threading.Lock()
        self.first_post = threading.Event()


class Handler(StreamRequestHandler):
    """Only as much HTTP as the workers speak, so that the server's time is small beside a step's."""

    server: EffectServer
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with self.server.lock:
            self.server.connections += 1
        with suppress(ConnectionError):  # The worker may be killed at any time.
            while self.read_post():
                with self.server.lock:
                    self.server.posts += 1
                self.server.first_post.set()
                if self.server.stall_s:
                    time.sleep(self.server.stall_s)
                self.wfile.write(REPLY)

    def read_post(self) -> bool:
        if not self.rfile.readline().startswith(b"POST "):
            return False
        length = 0
        while header := self.rfile.readline().strip():
            name, _, value = header.partition(b":")
            if name.lower() == b"content-length":
                length = int(value)
        return len(self.rfile.read(length)) == length


@contextmanager
def serving(stall_s: float = 0) -> Iterator[EffectServer]:
    with EffectServer(stall_s) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
