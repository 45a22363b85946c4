"""Streams and incrementally parses the LLM reply for one turn, under a single deadline."""

import asyncio
import logging
from collections.abc import Callable

from voice_tutor.llm.client import Completion
from voice_tutor.llm.errors import LlmError
from voice_tutor.llm.prompts import Message
from voice_tutor.llm.request_runner import QuotaExceededError, RequestRunner
from voice_tutor.llm.response_parser import ParsedReply, ReplyFormat
from voice_tutor.llm.tools import ToolExecutor

MIN_RETRY_BUDGET_S = 0.5


class ReplyStream:
    """Receives `reply` in a background task, so that the caller can act on partial results."""

    def __init__(self, reply_format: ReplyFormat) -> None:
        self._format = reply_format
        self.reply, self.is_done, self.has_failed = ParsedReply(), False, False
        self._update_event = asyncio.Event()
        self._deadline: asyncio.Timeout | None = None
        self._task: asyncio.Task[None] | None = None

    def load_cached_reply(self, text: str) -> None:
        self.reply, self.is_done = self._format.parse_complete(text, "stop"), True

    def start_request(
        self, runner: RequestRunner, contexts: list[list[Message]], tool_executor: ToolExecutor | None, timeout_s: float
    ) -> None:
        self._task = asyncio.create_task(self._stream_reply(runner, contexts, tool_executor, timeout_s))
        self._task.add_done_callback(self._handle_task_done)

    def reschedule_deadline(self, timeout_s: float) -> None:
        """Move the deadline to `timeout_s` from now, e.g. while earlier sentences are playing."""
        if self._task and self._deadline and not (self._task.done() or self._deadline.expired()):
            self._deadline.reschedule(asyncio.get_running_loop().time() + timeout_s)

    async def wait_until(self, predicate: Callable[[ParsedReply], object]) -> None:
        while not (self.is_done or predicate(self.reply)):
            self._update_event.clear()
            await self._update_event.wait()

    def cancel_request(self) -> None:
        if self._task:
            self._task.cancel()

    def _handle_task_done(self, task: asyncio.Task[None]) -> None:
        """Wake the waiters, even if `task` was cancelled before it started. An exception fails the reply."""
        if not task.cancelled() and (error := task.exception()):
            self.has_failed = True
            logging.error("The LLM request raised an unexpected exception.", exc_info=error)
        self.is_done = True
        self._update_event.set()

    async def _stream_reply(
        self, runner: RequestRunner, contexts: list[list[Message]], tool_executor: ToolExecutor | None, timeout_s: float
    ) -> None:
        clock, client = asyncio.get_running_loop().time, runner.client
        deadline = clock() + timeout_s

        def on_text(completion: Completion) -> None:
            reply = self._format.parse_partial(completion.text)
            if (reply.llm_analysis or reply.talk) and reply != self.reply:
                self.reply = reply
                self._update_event.set()

        def on_complete(completion: Completion) -> None:
            self.reply = self._format.parse_complete(completion.text, completion.finish_reason)

        def can_retry(delay_s: float) -> bool:
            if self.reply.sentences:  # they may already have been played
                return False
            self.reply = ParsedReply()
            return clock() + delay_s + MIN_RETRY_BUDGET_S < deadline

        try:
            # Check first, so that a learner over quota cannot take the circuit breaker's probe.
            runner.check_quota()
            client.circuit_breaker.record_attempt()
            async with asyncio.timeout_at(deadline) as self._deadline:
                await runner.request_reply(
                    contexts, self._format.schema, tool_executor, on_complete, can_retry, on_text
                )
            client.circuit_breaker.record_success()
        except QuotaExceededError:
            pass  # not a server failure
        except TimeoutError:
            if not (self.reply.sentences or self.reply.talk):
                client.circuit_breaker.record_failure(LlmError("timeout", "is too slow"), client.description)
        except LlmError as error:
            self.has_failed = True
            client.circuit_breaker.record_failure(error, client.description)
