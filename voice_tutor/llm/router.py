"""Selects among the configured LLM clients and makes requests outside dialogue turns."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from pydantic_core import from_json

from voice_tutor.domain.config_sections import LlmConfig
from voice_tutor.llm import response_parser
from voice_tutor.llm.client import Completion, LlmClient
from voice_tutor.llm.errors import LlmError
from voice_tutor.llm.prompts import Message, PromptTemplates
from voice_tutor.llm.request_runner import QuotaExceededError, RequestRunner


@dataclass(frozen=True)
class LlmRouter:
    chat_client: LlmClient
    strong_client: LlmClient | None
    prompts: PromptTemplates
    config: LlmConfig

    @property
    def clients(self) -> list[LlmClient]:
        return [client for client in (self.chat_client, self.strong_client) if client]

    def start_warm_up(self) -> None:
        """Have the server load the chat model, unless the quota allows no call or the circuit breaker is open."""
        if self.config.calls_per_day and not self.chat_client.circuit_breaker.is_open:
            self.chat_client.start_warm_up()

    def select_client(self, prefer_strong: bool) -> LlmClient | None:
        """Return the preferred client whose circuit breaker is not open, or None."""
        candidates = [self.strong_client] * prefer_strong + [self.chat_client]
        return next((client for client in candidates if client and not client.circuit_breaker.is_open), None)


async def request_completion(
    client: LlmClient, messages: list[Message], schema: Message, max_tokens: int | None = None
) -> str:
    """Return the text of one completion, with no quota check and no trace."""
    completion = Completion()
    await client.stream_completion(messages, schema, [], completion, max_tokens=max_tokens)
    return response_parser.strip_reasoning(completion.text)


async def request_summary_advice(runner: RequestRunner, messages: list[Message]) -> str:
    """Return the LLM's end-of-scene advice, or "" on failure or if it is too long."""
    advice_values: list[object] = []

    def on_complete(completion: Completion) -> None:
        with suppress(ValueError, KeyError):
            advice_values.append(
                from_json(response_parser.extract_json(response_parser.strip_reasoning(completion.text)))["advice"]
            )

    def can_retry(delay_s: float) -> bool:
        return delay_s < runner.config.summary_s / 2

    try:
        async with asyncio.timeout(runner.config.summary_s):
            await runner.request_reply([messages], response_parser.SUMMARY_SCHEMA, None, on_complete, can_retry)
    except LlmError as error:
        runner.client.circuit_breaker.record_failure(error, runner.client.description)
    except TimeoutError, QuotaExceededError:
        pass
    text = (
        response_parser.normalize_typography(advice_values[0])
        if advice_values and isinstance(advice_values[0], str)
        else ""
    )
    return text if len(text.split()) <= response_parser.MAX_REPLY_WORDS else ""
