"""Holds at most one background asyncio task."""

import asyncio
from collections.abc import Coroutine
from typing import Any


class LatestTask:
    def __init__(self) -> None:
        self.task: asyncio.Task[None] | None = None
        self._error: BaseException | None = None  # of a task that failed and was then cancelled or replaced

    def __bool__(self) -> bool:
        return self.task is not None

    def start_task(self, coroutine: Coroutine[Any, Any, None]) -> None:
        """Cancel the current task and run `coroutine` in its place."""
        self.cancel()
        self.task = asyncio.create_task(coroutine)

    def cancel(self) -> None:
        if self.task and not self.task.cancel() and not self.task.cancelled():
            self._error = self._error or self.task.exception()
        self.task = None

    def reap_if_done(self) -> None:
        """Clear `task` if it has finished, and re-raise the exception of any task that has failed."""
        if self.task and self.task.done():
            self.cancel()
        if error := self._error:
            self._error = None
            raise error

    async def wait_for_task(self) -> None:
        if self.task:
            await asyncio.wait([self.task])
