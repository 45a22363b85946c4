"""Retries failed socket accepts and times out incomplete HTTP requests."""

import asyncio
import socket
import sys
from typing import Any

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

REQUEST_TIMEOUT_S = 20
ACCEPT_RETRY_INTERVAL_S = 0.05


class TimeoutProtocol(H11Protocol):
    """Closes a connection whose request is incomplete after `REQUEST_TIMEOUT_S`.

    uvicorn's keep-alive timeout covers only the time from a response to the next request byte.
    """

    _timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._update_timer()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self._update_timer()

    def _is_awaiting_request(self) -> bool:
        is_upgraded = self.transport.get_protocol() is not self
        return not is_upgraded and self.conn.their_state in (h11.IDLE, h11.SEND_BODY)

    def _update_timer(self) -> None:
        """Start or cancel the timer. Further bytes of the same request do not restart it."""
        if not self._is_awaiting_request():
            if self._timer:
                self._timer.cancel()
            self._timer = None
        elif not self._timer:
            self._timer = self.loop.call_later(REQUEST_TIMEOUT_S, self.transport.close)


def retry_failed_accepts(proactor: Any) -> None:
    """A proactor loop closes its listening socket after one failed accept (CPython gh-93821)."""
    accept = proactor.accept

    async def accept_with_retry(listener: socket.socket) -> Any:
        while True:
            try:
                return await accept(listener)
            except OSError:
                if listener.fileno() == -1:
                    raise
            await asyncio.sleep(ACCEPT_RETRY_INTERVAL_S)

    proactor.accept = lambda listener: asyncio.ensure_future(accept_with_retry(listener))


def create_event_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":  # the Windows selector loop is limited to 512 sockets
        retry_failed_accepts(proactor := asyncio.IocpProactor())
        return asyncio.ProactorEventLoop(proactor)
    return asyncio.new_event_loop()
