"""`http.client`, and so `urllib.request`, over `wasi:http`. The host connects, and does the TLS."""

import http.client
import io
import sys
from contextlib import closing
from typing import Any
from urllib.error import URLError

from stepwell import StepError
from stepwell._wire import Exchange

from . import tls


class _Socket:
    """Collects the bytes of a request, and makes the request when its response is asked for."""

    def __init__(self, origin: str, timeout: float | None) -> None:
        self._origin = origin
        self._timeout = timeout
        self._sent = io.BytesIO()

    def sendall(self, data: bytes) -> None:
        self._sent.write(data)

    def settimeout(self, timeout: float | None) -> None:
        self._timeout = timeout

    def close(self) -> None:
        self._sent = io.BytesIO()

    def makefile(self, _mode: str) -> io.BytesIO:
        sent, self._sent = self._sent, io.BytesIO()
        sent.seek(0)
        method, target, _ = sent.readline().decode("latin-1").split(" ")
        headers = http.client.parse_headers(sent)
        body = _unchunk(sent) if headers.get("transfer-encoding") == "chunked" else sent.read()
        try:
            with closing(
                Exchange(method, self._origin + target, headers.items(), body, self._timeout)
            ) as exchange:
                status, fields, content = exchange.answer()
        except StepError as error:
            raise TimeoutError(error.message) if error.code == "http-timeout" else URLError(error) from None
        if all(name != "content-length" for name, _ in fields):
            fields.append(("content-length", str(len(content))))
        lines = [f"HTTP/1.1 {status} {http.client.responses.get(status, '')}"]
        lines += [f"{name}: {value}" for name, value in fields if name != "transfer-encoding"]
        return io.BytesIO("\r\n".join([*lines, "", ""]).encode("latin-1") + content)


def _unchunk(stream: io.BytesIO) -> bytes:
    chunks = []
    while size := int(stream.readline(), 16):
        chunks.append(stream.read(size))
        stream.readline()
    return b"".join(chunks)


def connect(connection: http.client.HTTPConnection) -> None:
    scheme = "https" if connection.default_port == http.client.HTTPS_PORT else "http"
    host = f"[{connection.host}]" if ":" in connection.host else connection.host.encode("idna").decode()
    port = "" if connection.port == connection.default_port else f":{connection.port}"
    timeout = connection.timeout if isinstance(connection.timeout, int | float) else None
    connection.sock = _Socket(f"{scheme}://{host}{port}", timeout)


class HTTPSConnection(http.client.HTTPConnection):
    default_port = http.client.HTTPS_PORT

    def __init__(self, host: str, port: int | None = None, *, context: object = None, **options: Any) -> None:
        super().__init__(host, port, **options)


def install() -> None:
    """Must run before `urllib.request` is imported, which looks for https once."""
    http.client.HTTPConnection.connect = connect  # type: ignore[assignment]
    vars(http.client).update(HTTPSConnection=HTTPSConnection, _create_https_context=tls.SSLContext)
    sys.modules["ssl"] = tls
