"""An HTTP client that neither retries nor follows redirects.

Whether a request may be sent again is the host's decision, made from the step's grants. A request raises
`http-invalid` or `http-denied` (both permanent), or `http-failed` or `http-timeout` (both retryable).
"""

import asyncio
import json
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Self, TypedDict, Unpack, cast
from urllib.parse import urlencode

from ._errors import StepError
from ._loop import Loop
from ._values import to_json
from ._wire import Exchange

_EXCERPT = 512


class Options(TypedDict, total=False):
    """What a request may have besides its method and URL."""

    headers: Mapping[str, str]
    params: Mapping[str, object]
    body: bytes | str
    json: object
    timeout: float


@dataclass(frozen=True)
class Response:
    """A whole response. The names of its headers are in lower case."""

    status: int
    headers: Mapping[str, str]
    body: bytes

    def success(self) -> Self:
        """Raises an error such as `http-404` unless the status is 2xx. 408, 429 and 5xx are retryable."""
        if 200 <= self.status < 300:
            return self
        message = f"the server answered {self.status}: {self.body[:_EXCERPT].decode(errors='replace')}"
        raise StepError(f"http-{self.status}", message, retry=self.status in (408, 429) or self.status >= 500)

    @property
    def text(self) -> str:
        """The body as UTF-8, or the permanent error `response-invalid`."""
        try:
            return self.body.decode()
        except UnicodeDecodeError as cause:
            raise StepError.permanent("response-invalid", cause) from None

    def json(self) -> Any:
        """The body as JSON, or the permanent error `response-invalid`."""
        try:
            return json.loads(self.text)
        except ValueError as cause:
            raise StepError.permanent("response-invalid", cause) from None


def request(method: str, url: str, **options: Unpack[Options]) -> Response:
    """Sends a request and reads the whole response, whatever its status."""
    with closing(_start(method, url, options)) as exchange:
        return _response(exchange)


def get(url: str, **options: Unpack[Options]) -> Response:
    return request("GET", url, **options)


def post(url: str, **options: Unpack[Options]) -> Response:
    return request("POST", url, **options)


async def fetch(method: str, url: str, **options: Unpack[Options]) -> Response:
    """As `request`. Those that `asyncio.gather` awaits are in flight together."""
    with closing(_start(method, url, options)) as exchange:
        await cast(Loop, asyncio.get_running_loop()).answered(exchange)
        return _response(exchange)


def _start(method: str, url: str, options: Options) -> Exchange:
    if unknown := sorted(options.keys() - Options.__optional_keys__):
        known = ", ".join(sorted(Options.__optional_keys__))
        raise StepError.permanent("http-invalid", f"a request has no option `{unknown[0]}`; it has {known}")
    headers = {name.lower(): str(value) for name, value in options.get("headers", {}).items()}
    body = options.get("body", b"")
    if "json" in options:
        headers.setdefault("content-type", "application/json")
        body = to_json(options["json"])
    if params := options.get("params"):
        url += ("&" if "?" in url else "?") + urlencode(params, doseq=True)
    data = body.encode() if isinstance(body, str) else bytes(body)
    return Exchange(method.upper(), url, headers.items(), data, options.get("timeout"))


def _response(exchange: Exchange) -> Response:
    status, fields, body = exchange.answer()
    headers: dict[str, str] = {}
    for name, value in fields:
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return Response(status, headers, body)
