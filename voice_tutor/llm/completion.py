"""Accumulates the chunks of a streamed chat completion."""

import re
from dataclasses import dataclass, field
from typing import Any, cast

from voice_tutor.llm.errors import LlmError

MAX_REPLY_CHARACTERS = 50_000  # for a server that ignores `max_tokens`
INLINE_REASONING_PATTERN = re.compile(r"\s*<think(?:ing)?>\s*[^<\s]")  # an empty block means that thinking is off


@dataclass
class Completion:
    text: str = ""
    tool_calls: dict[int, dict[str, str]] = field(default_factory=dict)  # id, name, arguments
    finish_reason: str = ""
    token_counts: tuple[int, int] | None = None  # (input, output), if reported
    reasoning_fields: dict[str, str] = field(default_factory=dict)  # by the server's field name
    has_reasoning_tokens: bool = False  # OpenAI reports only their count
    chunk_count: int = 0

    @property
    def has_visible_reasoning(self) -> bool:
        return any(map(str.strip, self.reasoning_fields.values())) or bool(INLINE_REASONING_PATTERN.match(self.text))

    @property
    def has_reasoning(self) -> bool:
        return self.has_reasoning_tokens or self.has_visible_reasoning

    def add_chunk(self, chunk: Any) -> None:
        """Merge `chunk`. `openai` does not validate responses, so any field may be missing."""
        self.chunk_count += 1
        usage = chunk.get("usage") or {}
        counts = [usage.get(f"{token_type}_tokens") for token_type in ("prompt", "completion")]
        if all(isinstance(count, int) and 0 <= count < 10**9 for count in counts):
            self.token_counts = cast(tuple[int, int], tuple(counts))
        self.has_reasoning_tokens |= bool((usage.get("completion_tokens_details") or {}).get("reasoning_tokens"))
        for choice in (chunk.get("choices") or [])[:1]:
            delta = choice.get("delta") or choice.get("message") or {}
            self.text += _replace_surrogates(delta.get("content") or "")
            for name in "reasoning", "reasoning_content":
                if isinstance(reasoning := delta.get(name), str) and reasoning:
                    self.reasoning_fields[name] = self.reasoning_fields.get(name, "") + _replace_surrogates(reasoning)
            self.finish_reason = choice.get("finish_reason") or self.finish_reason
            for index, call in enumerate(delta.get("tool_calls") or []):
                empty_call = dict.fromkeys(("id", "name", "arguments"), "")
                merged_call = self.tool_calls.setdefault(call.get("index", index), empty_call)
                merged_call["id"] = call.get("id") or merged_call["id"]
                for key in "name", "arguments":
                    merged_call[key] += (call.get("function") or {}).get(key) or ""
        if len(self.text) + len(str(self.tool_calls)) + sum(map(len, self.reasoning_fields.values())) > (
            MAX_REPLY_CHARACTERS
        ):
            raise LlmError("reply", "wrote far too much")


def _replace_surrogates(text: str) -> str:
    return text.encode(errors="replace").decode()
