"""A TCP proxy in front of PostgreSQL, which can hold or drop a connection on either side of a COMMIT."""

import asyncio
import re

from .points import AFTER_COMMIT, BEFORE_COMMIT, Point

# From the client: the name under which COMMIT is prepared.
PREPARED = re.compile(rb"P\0\0\0.(\w+)\0COMMIT\0", re.DOTALL)
# From the server: a statement has committed, or has changed rows.
COMMITTED = b"C\0\0\0\x0bCOMMIT\0"
WROTE = re.compile(rb"C\0\0\0.(INSERT 0|UPDATE|DELETE) [1-9]", re.DOTALL)


def last_words(transport, data):
    if not transport.is_closing():
        transport.write(data)
        transport.close()


class End(asyncio.Protocol):
    """One of a session's two connections. What it receives goes to the other, in order."""

    def __init__(self, session):
        self.session, self.transport = session, None

    def connection_made(self, transport):
        self.transport = transport
        if self is self.session.client:
            self.session.dialling = asyncio.create_task(self.session.dial())

    def data_received(self, data):
        self.session.carry(self, data)

    def connection_lost(self, _):
        self.session.close()


class Session:
    def __init__(self, proxy, machine):
        self.proxy, self.machine = proxy, machine
        self.client, self.server = End(self), End(self)
        # What the client sends before the server has been reached.
        self.greeting = b""
        self.has_written = False
        # How the client asks for a commit: in a simple query, or by binding the prepared statement.
        self.commit = b"Q\0\0\0\x0bCOMMIT\0"

    async def dial(self):
        try:
            await asyncio.get_running_loop().create_unix_connection(lambda: self.server, self.proxy.socket)
        except OSError:
            return self.close()
        self.proxy.sessions.append(self)
        self.server.transport.write(self.greeting)
        if self.client.transport.is_closing():
            self.close()

    def is_at_commit(self, source, data):
        """Only a transaction that has written counts."""
        if source is self.server:
            wrote, ended = self.has_written or bool(WROTE.search(data)), COMMITTED in data
            self.has_written = wrote and not ended
            return wrote and ended
        if prepared := PREPARED.search(data):
            self.commit = b"\0" + prepared[1] + b"\0"
            return False
        return self.has_written and self.commit in data

    def carry(self, source, data):
        target = self.server if source is self.client else self.client
        if not target.transport:
            self.greeting += data
            return
        if not self.is_at_commit(source, data):
            return target.transport.write(data)

        def proceed():
            if not target.transport.is_closing():
                target.transport.write(data)
                source.transport.resume_reading()

        def drop(deliver_after=None):
            if deliver_after is None:
                return self.close()
            # The server's end lives on by itself, and nobody reads its answer.
            self.server.transport.pause_reading()
            self.server, orphan = End(self), self.server.transport
            self.close()
            asyncio.get_running_loop().call_later(deliver_after, last_words, orphan, data)

        source.transport.pause_reading()
        kind = BEFORE_COMMIT if source is self.client else AFTER_COMMIT
        self.proxy.points.offer(Point(kind, f"from {self.machine}", proceed, drop, machine=self.machine))

    def close(self):
        if self in self.proxy.sessions:
            self.proxy.sessions.remove(self)
        for end in self.client, self.server:
            if end.transport:
                end.transport.close()


class Proxy:
    def __init__(self, socket, points):
        self.socket, self.points = str(socket), points
        self.servers, self.sessions = [], []

    async def serve(self, listener, machine):
        """Returns its address."""
        loop = asyncio.get_running_loop()
        self.servers.append(await loop.create_server(lambda: Session(self, machine).client, sock=listener))
        return "{}:{}".format(*listener.getsockname())

    def close(self):
        for closable in [*self.servers, *self.sessions]:
            closable.close()
