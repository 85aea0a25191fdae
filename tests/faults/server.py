"""A small HTTP server that can be drained, and can leave a request unanswered in any way."""

import asyncio
import contextlib
import socket
import struct


def response(body, status=200):
    return f"HTTP/1.1 {status} -\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode()


def listen(host="127.0.0.1", port=0):
    listener = socket.create_server((host, port), backlog=socket.SOMAXCONN)
    # Its connections inherit this. Without it, each pipelined answer waits for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class Connection:
    def __init__(self, server, line):
        self.server, self.line, self.unread = server, line, b""
        line.setblocking(False)
        server.connections.add(self)
        asyncio.get_running_loop().add_reader(line, self.read)

    def read(self):
        try:
            data = self.line.recv(1 << 16)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            return self.close()
        self.unread += data
        head, whole, body = self.unread.partition(b"\r\n\r\n")
        if whole:
            first, *fields = head.decode().split("\r\n")
            headers = {name.lower(): value for name, _, value in (field.partition(": ") for field in fields)}
            if len(body) >= int(headers.get("content-length", 0)):
                self.unread = b""
                self.server.handle(self, first.split()[1], headers, body.decode())

    def send(self, data):
        with contextlib.suppress(OSError):
            self.line.send(data)

    def close(self, last_words=None):
        """Without last words, the connection is reset."""
        if self in self.server.connections:
            self.server.connections.remove(self)
            asyncio.get_running_loop().remove_reader(self.line)
            if last_words is None:
                self.line.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            else:
                self.send(last_words)
            self.line.close()


class Server:
    def __init__(self, handle):
        self.handle, self.listeners, self.connections = handle, [], set()
        self.port = self.serve(listen())

    def serve(self, listener):
        listener.setblocking(False)
        self.listeners.append(listener)
        asyncio.get_running_loop().add_reader(listener, self.accept, listener)
        return listener.getsockname()[1]

    def accept(self, listener):
        with contextlib.suppress(BlockingIOError):
            while True:
                Connection(self, listener.accept()[0])

    def drain(self):
        """Takes in every request that has been sent, even by a process that has died since."""
        for listener in self.listeners:
            self.accept(listener)
        for connection in list(self.connections):
            connection.read()
