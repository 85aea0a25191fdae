"""Fits `urllib3` and `requests` to a step, if they were imported. Both bring connections of their own."""

import sys
from typing import Any

from . import web


def _connect(connection: Any) -> None:
    web.connect(connection)
    connection.is_verified = True


def adapt() -> None:
    if connections := sys.modules.get("urllib3.connection"):
        connections.HTTPConnection.connect = connections.HTTPSConnection.connect = _connect
        connections.HTTPConnection.is_connected = property(lambda connection: connection.sock is not None)
    if adapters := sys.modules.get("requests.adapters"):
        # It looks for a file of authorities. The host has its own.
        adapters.HTTPAdapter.cert_verify = lambda *_: None
