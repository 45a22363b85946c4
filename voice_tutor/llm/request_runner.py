"""Runs LLM requests with quotas, one retry, context fallback, a tool-call loop and tracing."""

import asyncio
import time
from collections.abc import Callable
from typing import Any, Protocol

from voice_tutor.domain.config_sections import TOTAL_CALLS_FACTOR, LlmConfig
from voice_tutor.llm.client import Completion, LlmClient
from voice_tutor.llm.errors import LlmError
from voice_tutor.llm.prompts import Message, estimate_token_count
from voice_tutor.llm.redaction import redact_personal_data
from voice_tutor.llm.tools import TOOL_DEFINITIONS, ToolExecutor

MIN_RETRY_DELAY_S = 0.1
MAX_TOOL_CALLS_PER_ROUND = 4


class CallRepository(Protocol):
    """Stores the LLM call counts and traces of one learner."""

    def get_daily_call_count(self) -> int: ...

    def get_total_call_count(self) -> int: ...

    def increment_call_count(self) -> bool: ...

    def record_call(self, trace: dict[str, Any]) -> None: ...


class RequestRunner:
    """Sends requests within the learner's daily quota and tags their traces with `trace_labels`."""

    def __init__(
        self, client: LlmClient, config: LlmConfig, call_repository: CallRepository, trace_labels: dict[str, str]
    ) -> None:
        self.client = client
        self.config = config
        self._call_repository = call_repository
        self._trace_labels = trace_labels

    def check_quota(self) -> None:
        call_repository, config = self._call_repository, self.config
        total_limit = config.total_calls_per_day or TOTAL_CALLS_FACTOR * config.calls_per_day
        if (
            call_repository.get_daily_call_count() >= config.calls_per_day
            or call_repository.get_total_call_count() >= total_limit
        ):
            raise QuotaExceededError

    async def _send_request(
        self,
        messages: list[Message],
        schema: Message,
        tool_executor: ToolExecutor | None,
        on_complete: Callable[[Completion], None],
        on_text: Callable[[Completion], None],
    ) -> list[Message]:
        """Return the messages of a tool-call round, or pass the reply to `on_complete`."""
        self.check_quota()
        if not self._call_repository.increment_call_count():
            raise QuotaExceededError
        completion, start_s = Completion(), time.monotonic()
        tools, tool_calls, outcome = TOOL_DEFINITIONS if tool_executor else [], [], "was given up"
        try:
            await self.client.stream_completion(messages, schema, tools, completion, on_text, self.config.reply_tokens)
            if not completion.tool_calls:
                on_complete(completion)
            elif not tool_executor:
                raise LlmError("reply", "went on calling tools")
            for index, call in list(completion.tool_calls.items())[:MAX_TOOL_CALLS_PER_ROUND]:
                assert tool_executor
                result = await tool_executor.call_tool(call["name"], call["arguments"], self.config.tool_s)
                tool_calls.append(call | {"id": call["id"] or f"call_{index}", "result": redact_personal_data(result)})
            outcome = "ok"
        except LlmError as error:
            outcome = str(error)
            raise
        finally:
            is_unbilled = not (
                completion.text or completion.tool_calls or completion.has_reasoning or outcome == "was given up"
            )
            estimated_tokens = (
                estimate_token_count([messages, tools]),
                estimate_token_count([completion.text, tool_calls]),
            )
            input_tokens, output_tokens = completion.token_counts or ((0, 0) if is_unbilled else estimated_tokens)
            content_fields = {"messages": messages, "tool_calls": tool_calls, "reply": completion.text}
            self._call_repository.record_call(
                {
                    **self._trace_labels,
                    **redact_personal_data(content_fields | {"outcome": outcome}, self.client.api_key),
                    "model": self.client.model,
                    "seconds": round(time.monotonic() - start_s, 3),
                    "tokens_in": input_tokens,
                    "tokens_out": output_tokens,
                    "estimated": not (completion.token_counts or is_unbilled),
                }
            )
        return _build_tool_messages(tool_calls, completion.reasoning_fields.get("reasoning_content"))

    async def request_reply(
        self,
        contexts: list[list[Message]],
        schema: Message,
        tool_executor: ToolExecutor | None,
        on_complete: Callable[[Completion], None],
        can_retry: Callable[[float], bool],
        on_text: Callable[[Completion], None] = lambda _: None,
    ) -> None:
        """Request a reply, running tool calls, and pass the completion to `on_complete`.

        `contexts` is ordered longest first; a context overflow falls back to the next one.
        `can_retry(delay_s)` returns whether a retry after `delay_s` can still meet the deadline.
        """
        token_budget = self.config.context_tokens - estimate_token_count(TOOL_DEFINITIONS if tool_executor else "")
        contexts = [messages for messages in contexts if estimate_token_count(messages) <= token_budget] or contexts[
            -1:
        ]
        tool_messages: list[Message] = []
        round_count, has_retried = 0, False
        while True:
            if tool_executor and (round_count >= self.config.tool_rounds or tool_executor.has_repeated_call):
                tool_executor = None
            try:
                round_messages = await self._send_request(
                    contexts[0] + tool_messages, schema, tool_executor, on_complete, on_text
                )
            except LlmError as error:
                delay_s = max(error.retry_after_s, MIN_RETRY_DELAY_S)
                if error.category == "overflow" and (contexts[1:] or tool_executor):
                    contexts, tool_executor = contexts[1:] or contexts, tool_executor if contexts[2:] else None
                elif error.category == "transient" and not has_retried and can_retry(delay_s):
                    has_retried = True
                    await asyncio.sleep(delay_s)
                else:
                    raise
                continue
            if not round_messages:
                return
            tool_messages, round_count = tool_messages + round_messages, round_count + 1


class QuotaExceededError(Exception):
    """The learner's daily LLM call quota, or the total for all learners, is exhausted."""


def _build_tool_messages(tool_calls: list[dict[str, str]], reasoning_content: str | None) -> list[Message]:
    """DeepSeek rejects a tool round unless its `reasoning_content` is sent back."""
    requests = [
        {"id": call["id"], "type": "function", "function": {key: call[key] for key in ("name", "arguments")}}
        for call in tool_calls
    ]
    results = [{"role": "tool", "tool_call_id": call["id"], "content": call["result"]} for call in tool_calls]
    reasoning = {"reasoning_content": reasoning_content} if reasoning_content else {}
    return [{"role": "assistant", "content": "", "tool_calls": requests, **reasoning}, *results] if tool_calls else []
