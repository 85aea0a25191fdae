"""A TCP proxy in front of PostgreSQL, which can hold or drop a connection on either side of a COMMIT."""

import asyncio
import re

from .points import AFTER_COMMIT, BEFORE_COMMIT, Point

COMMIT = b"COMMIT"
# The server's word that a statement has changed rows.
WROTE = re.compile(rb"C\0\0\0.(INSERT 0|UPDATE|DELETE) [1-9]", re.DOTALL)


class End(asyncio.Protocol):
    """One of a session's two connections. What it receives goes to the other, in order."""

    def __init__(self, session):
        self.session, self.transport = session, None

    def connection_made(self, transport):
        self.transport = transport
        if self is self.session.client:
            transport.pause_reading()
            self.session.dialling = asyncio.create_task(self.session.dial())

    def data_received(self, data):
        self.session.carry(self, data)

    def connection_lost(self, _):
        self.session.close()


class Session:
    def __init__(self, proxy, machine):
        self.proxy, self.machine = proxy, machine
        self.client, self.server = End(self), End(self)
        self.has_written = False

    async def dial(self):
        try:
            await asyncio.get_running_loop().create_unix_connection(lambda: self.server, self.proxy.socket)
        except OSError:
            return self.close()
        self.proxy.sessions.append(self)
        self.client.transport.resume_reading()

    def carry(self, source, data):
        target = self.server if source is self.client else self.client
        self.has_written |= source is self.server and bool(WROTE.search(data))
        if not (self.machine and self.has_written and COMMIT in data):
            return target.transport.write(data)

        def proceed():
            if not target.transport.is_closing():
                target.transport.write(data)
                source.transport.resume_reading()

        self.has_written = source is self.client
        source.transport.pause_reading()
        kind = BEFORE_COMMIT if source is self.client else AFTER_COMMIT
        self.proxy.points.offer(
            Point(kind, f"from {self.machine}", proceed, self.close, machine=self.machine)
        )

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
        """Returns its address. Without a machine, no fault is placed on its connections."""
        loop = asyncio.get_running_loop()
        self.servers.append(await loop.create_server(lambda: Session(self, machine).client, sock=listener))
        return "{}:{}".format(*listener.getsockname())

    def close(self):
        for closable in [*self.servers, *self.sessions]:
            closable.close()
