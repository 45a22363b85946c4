"""Builds requests from the optional fields that a server accepts, and learns those from its responses."""

import re
from collections.abc import Callable
from contextlib import suppress

from pydantic_core import from_json

from voice_tutor.llm import response_parser
from voice_tutor.llm.errors import LlmError
from voice_tutor.llm.prompts import Message
from voice_tutor.llm.thinking import RequestFields, ThinkingSwitch

# For each optional request field, the error message pattern of a server that rejects it.
UNSUPPORTED_FIELD_PATTERNS = {
    "max_tokens": r"max_tokens",
    "stream_options": r"stream_options|include_usage",
    "json_schema": r"json.?schema|response.?format|grammar|structured output",
    "json_object": r"json.?object|response.?format|grammar|json mode",
}
FAILED_TOOL_CALL_PATTERN = re.compile(r"tool.call.id|tool_use_failed|failed to (call|parse)|error parsing")
# llama.cpp reports a missing --jinja with status 500.
NO_TOOL_SUPPORT_PATTERN = re.compile(r"--jinja|(not support|unsupported)\W+(\w+\W+)?tool|tool.{0,20} not supported")
# Elsewhere, as in vLLM, `response_format` may constrain decoding so that no tool call can be generated.
FORMAT_WITH_TOOLS_DOMAINS = ".openai.com", ".openai.azure.com"
MAX_MALFORMED_REPLIES = 2
NO_TOOLS_HINT = (
    "It answers from the facts in its prompt. Tools need a model that has them, with thinking off:"
    " start llama.cpp with --jinja, and vLLM with --enable-auto-tool-choice and --tool-call-parser."
)
FORMAT_HINT = "It is now held to a schema, with which some servers call no tools. A larger model avoids that."


class Dialect:
    def __init__(self, host: str, extra_body: RequestFields, on_limitation: Callable[[LlmError], None]) -> None:
        """`on_limitation` is called when tools become unavailable."""
        self.thinking_switch = ThinkingSwitch(host, extra_body)
        self._extra_body, self._on_limitation = extra_body, on_limitation
        self._unsupported_fields: set[str] = set()
        self._sends_format_with_tools = host.endswith(FORMAT_WITH_TOOLS_DOMAINS)
        self._requires_reasoning_content = False
        self._malformed_reply_count = 0

    @property
    def accepts_tools(self) -> bool:
        return "tools" not in self._unsupported_fields

    def build_request(
        self,
        messages: list[Message],
        schema: Message,
        tools: list[Message],
        max_tokens: int,
        thinking_fields: RequestFields,
    ) -> RequestFields:
        """Return the keyword arguments of `chat.completions.create`."""
        if self._requires_reasoning_content:
            messages = [
                {"reasoning_content": ""} | message if message["role"] == "assistant" else message
                for message in messages
            ]
        token_limit_field = "max_completion_tokens" if "max_tokens" in self._unsupported_fields else "max_tokens"
        request: RequestFields = {"messages": messages, token_limit_field: max_tokens}
        if tools and self.accepts_tools:
            request["tools"] = tools
        if "tools" not in request or self._sends_format_with_tools:
            if "json_schema" not in self._unsupported_fields:
                named_schema = {"name": "reply", "strict": True, "schema": schema}
                request["response_format"] = {"type": "json_schema", "json_schema": named_schema}
            elif "json_object" not in self._unsupported_fields:
                request["response_format"] = {"type": "json_object"}
        if "stream_options" not in self._unsupported_fields:
            request["stream_options"] = {"include_usage": True}
        return request | {"extra_body": thinking_fields | self._extra_body}

    def handle_rejection(
        self, request: RequestFields, thinking_fields: RequestFields, status: int, message: str
    ) -> bool:
        """Adapt to the lower-case error `message` for `request`. Return False if it names no field of `request`."""
        if status not in (400, 404, 422, 500, 501):
            return False
        if "reasoning_content" in message and "passed back" in message:
            self._requires_reasoning_content = True
            return any(item["role"] == "assistant" and "reasoning_content" not in item for item in request["messages"])
        is_tool_rejection = "tools" in request and _is_tool_rejection(status, message)
        # If tools conflict with the lowest effort that the model accepts, speed is preferred to tools.
        keeps_effort = is_tool_rejection and thinking_fields.get("reasoning_effort") in ("minimal", "low")
        if status < 500 and not keeps_effort and self.thinking_switch.handle_rejection(thinking_fields, message):
            return True
        if is_tool_rejection:
            self._unsupported_fields.add("tools")
            self._on_limitation(LlmError("reply", "refuses tools", NO_TOOLS_HINT))
            return True
        sent_names = {*request, request.get("response_format", {}).get("type")}
        for name, pattern in UNSUPPORTED_FIELD_PATTERNS.items():
            if name in sent_names and re.search(pattern, message):
                self._unsupported_fields.add(name)
                return True
        return False

    def check_reply_format(self, request: RequestFields, schema: Message, text: str) -> None:
        """Send `response_format` with tools once too many replies without it lack the keys of `schema`."""
        if "tools" not in request or self._sends_format_with_tools:
            return
        with suppress(ValueError):
            reply = from_json(response_parser.extract_json(response_parser.strip_reasoning(text)))
            if reply.keys() >= set(schema.get("required", ())):
                self._malformed_reply_count = max(self._malformed_reply_count - 1, 0)
                return
        self._malformed_reply_count += 1
        if self._malformed_reply_count >= MAX_MALFORMED_REPLIES:
            self._sends_format_with_tools = True
            self._on_limitation(LlmError("reply", "does not keep to the reply format", FORMAT_HINT))


def _is_tool_rejection(status: int, message: str) -> bool:
    """Distinguish a server without tool support from one failed call, or a crash that mentions a tool."""
    if status >= 500:
        return bool(NO_TOOL_SUPPORT_PATTERN.search(message))
    return bool(re.search(r"tool|function", message)) and not FAILED_TOOL_CALL_PATTERN.search(message)
