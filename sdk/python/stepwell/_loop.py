"""An asyncio event loop that waits in `wasi:io/poll`. The standard one needs sockets."""

import asyncio
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from wit_world.imports import monotonic_clock, poll

from ._wire import Exchange, nanoseconds


class _Selector:
    def __init__(self) -> None:
        self.waiting: dict[asyncio.Future[None], Exchange] = {}

    def select(self, timeout: float | None) -> list[asyncio.Future[None]]:
        futures = [future for future in self.waiting if not future.done()]
        if not futures and timeout == 0:
            return []
        if not futures and timeout is None:
            raise RuntimeError("every task waits for something that can never happen")
        with ExitStack() as held:
            pollables = [held.enter_context(self.waiting[future].subscribe()) for future in futures]
            if timeout is not None:
                pollables.append(held.enter_context(monotonic_clock.subscribe_duration(nanoseconds(timeout))))
            return [futures[position] for position in poll.poll(pollables) if position < len(futures)]


class Loop(asyncio.BaseEventLoop):
    def __init__(self) -> None:
        super().__init__()
        self._selector = _Selector()

    async def answered(self, exchange: Exchange) -> None:
        future = self.create_future()
        self._selector.waiting[future] = exchange
        try:
            await future
        finally:
            del self._selector.waiting[future]

    def run_in_executor(self, executor: Any, func: Callable[..., Any], *args: Any) -> asyncio.Future[Any]:  # type: ignore[override]
        """There are no threads, so the function runs at once."""
        future = self.create_future()
        try:
            future.set_result(func(*args))
        except Exception as error:
            future.set_exception(error)
        return future

    def _process_events(self, ready: list[asyncio.Future[None]]) -> None:
        for future in ready:
            future.set_result(None)

    def _write_to_self(self) -> None:
        """No other thread exists that could need to wake the loop."""
