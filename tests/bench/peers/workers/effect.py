"""The body of a step, shared by the Python workers."""

from functools import cache
from http.client import HTTPConnection
from typing import Any
from urllib.parse import urlsplit

Job = dict[str, Any]


@cache
def connect(url: str) -> tuple[HTTPConnection, str]:
    """Kept alive, with the TCP_NODELAY that `http.client` sets. No workload has two POSTs in flight."""
    parts = urlsplit(url)
    return HTTPConnection(parts.netloc, timeout=30), parts._replace(scheme="", netloc="").geturl()


def perform(job: Job) -> int:
    if job["url"]:
        connection, path = connect(job["url"])
        connection.request("POST", path, b"effect")
        reply = connection.getresponse()
        reply.read()
        if reply.status >= 300:
            raise RuntimeError(f"the server answered {reply.status}")
    return 1
