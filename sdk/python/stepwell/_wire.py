"""One request and its answer, over `wasi:http`."""

from collections.abc import Iterable
from urllib.parse import quote, urlsplit

from componentize_py_types import Err, Ok
from wit_world.imports import outgoing_handler, streams
from wit_world.imports import wasi_http_types as wasi
from wit_world.imports.poll import Pollable

from ._errors import StepError

Headers = list[tuple[str, str]]

_SCHEMES: dict[str, wasi.Scheme] = {"http": wasi.Scheme_Http(), "https": wasi.Scheme_Https()}
_URL_PUNCTUATION = "%/?:@!$&'()*+,;=[]"
# The most that `blocking-write-and-flush` takes.
_WRITE_SIZE = 4096
_READ_SIZE = 1 << 20


def nanoseconds(seconds: float) -> int:
    return int(min(max(seconds, 0) * 1e9, 2**63))


class Exchange:
    """A request that has been handed to the host."""

    def __init__(
        self, method: str, url: str, headers: Iterable[tuple[str, str]], body: bytes, timeout: float | None
    ) -> None:
        self._label = f"{method} {url}"
        request = self._head(method, url, headers)
        outgoing = request.body()
        try:
            self._future = outgoing_handler.handle(request, _options(timeout))
            # The stream is a child of the body, and must be dropped before the body is finished.
            with outgoing.write() as stream:
                for start in range(0, len(body), _WRITE_SIZE):
                    stream.blocking_write_and_flush(body[start : start + _WRITE_SIZE])
            wasi.OutgoingBody.finish(outgoing, None)
        except Err as error:
            raise self._invalid(_name(error.value)) from None

    def subscribe(self) -> Pollable:
        return self._future.subscribe()

    def close(self) -> None:
        self._future.__exit__(None, None, None)

    def answer(self) -> tuple[int, Headers, bytes]:
        """Waits for the whole response."""
        with self.subscribe() as ready:
            ready.block()
        taken = self._future.get()
        assert isinstance(taken, Ok), "the answer is ready, and is taken once"
        if isinstance(taken.value, Err):
            raise self._refusal(taken.value.value)
        with taken.value.value as response:
            with response.headers() as fields:
                headers = [(name, value.decode("latin-1")) for name, value in fields.entries()]
            with response.consume() as body, body.stream() as stream:
                return response.status(), headers, self._read(stream)

    def _head(self, method: str, url: str, headers: Iterable[tuple[str, str]]) -> wasi.OutgoingRequest:
        parts = urlsplit(url)
        if parts.scheme not in _SCHEMES:
            raise self._invalid("the URL must begin with http:// or https://")
        fields = wasi.Fields()
        for name, value in headers:
            try:
                fields.append(name, value.encode("latin-1"))
            except Err as error:
                # The host writes the headers that belong to the connection, such as `Host`.
                if not isinstance(error.value, wasi.HeaderError_Forbidden):
                    raise self._invalid(f"the header `{name}` is malformed") from None
        target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        request = wasi.OutgoingRequest(fields)
        try:
            request.set_method(wasi.Method_Other(method))
            request.set_scheme(_SCHEMES[parts.scheme])
            request.set_authority(parts.netloc)
            request.set_path_with_query(quote(target, safe=_URL_PUNCTUATION))
        except Err:
            raise self._invalid("the method or the URL is malformed") from None
        return request

    def _read(self, stream: streams.InputStream) -> bytes:
        chunks = []
        try:
            while True:
                chunks.append(stream.blocking_read(_READ_SIZE))
        except Err as error:
            if not isinstance(error.value, streams.StreamError_Closed):
                raise StepError.retryable("http-failed", f"{self._label}: the body broke off") from None
        return b"".join(chunks)

    def _invalid(self, cause: str) -> StepError:
        return StepError.permanent("http-invalid", f"{self._label}: {cause}")

    def _refusal(self, code: wasi.ErrorCode) -> StepError:
        if isinstance(code, wasi.ErrorCode_HttpRequestDenied):
            return StepError.permanent("http-denied", f"{self._label}: not granted")
        late = isinstance(code, wasi.ErrorCode_ConnectionTimeout | wasi.ErrorCode_ConnectionReadTimeout)
        return StepError.retryable("http-timeout" if late else "http-failed", f"{self._label}: {_name(code)}")


def _name(case: object) -> str:
    return type(case).__name__.partition("_")[2]


def _options(timeout: float | None) -> wasi.RequestOptions | None:
    if timeout is None:
        return None
    options = wasi.RequestOptions()
    options.set_connect_timeout(nanoseconds(timeout))
    options.set_first_byte_timeout(nanoseconds(timeout))
    options.set_between_bytes_timeout(nanoseconds(timeout))
    return options
