"""Schedules the request that makes a server load its model.

Ollama aborts a load when the client disconnects, so a request with a turn's deadline never loads a cold model.
"""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from voice_tutor.llm.errors import LlmError

IDLE_S = 240  # Ollama unloads a model after 300 s without a request
DEAD_CONNECTION_TIMEOUT_S = 1800  # far above any load time


class WarmUp:
    """Runs `send_request` on its own thread, as a typed lesson has no running event loop between turns."""

    def __init__(self, send_request: Callable[[], Awaitable[None]]) -> None:
        self._send_request = send_request
        self._thread: threading.Thread | None = None
        self._responded_at = -float("inf")
        self._has_unused_warm_up = False

    @property
    def is_running(self) -> bool:
        return bool(self._thread and self._thread.is_alive())

    def record_response(self) -> None:
        """Record that a lesson's request got a response, so the model is loaded."""
        self._responded_at, self._has_unused_warm_up = time.monotonic(), False

    def start_if_idle(self) -> None:
        if time.monotonic() - self._responded_at > IDLE_S:
            self._start_thread()

    def start_after_timeout(self) -> None:
        """A server that still times out after a warm-up is slow, and gets no other until it has been idle."""
        if self._has_unused_warm_up:
            self.start_if_idle()
        else:
            self._start_thread()

    def _start_thread(self) -> None:
        if not self.is_running:
            self._thread = threading.Thread(target=self._run_request, name="llm-warm-up", daemon=True)
            self._thread.start()

    def _run_request(self) -> None:
        # The next turn reports an `LlmError`. `RuntimeError` is raised during interpreter shutdown.
        with suppress(LlmError, TimeoutError, RuntimeError):
            asyncio.run(asyncio.wait_for(self._send_request(), DEAD_CONNECTION_TIMEOUT_S))
            self._responded_at, self._has_unused_warm_up = time.monotonic(), True
