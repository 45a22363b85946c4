"""Tests a server with a lesson's real prompt, for `doctor` and the teacher's page. Stores nothing."""

import asyncio
import time
from contextlib import aclosing
from typing import Any, Literal, NamedTuple

from voice_tutor.content.scene_catalog import SceneCatalog
from voice_tutor.content.translations import build_lesson_definition
from voice_tutor.dialogue.state import DialogueState
from voice_tutor.domain.lesson import LessonConfig
from voice_tutor.llm import response_parser
from voice_tutor.llm.client import SLOW_HINT, THINKING_HINT, Completion, LlmClient
from voice_tutor.llm.dialect import NO_TOOLS_HINT
from voice_tutor.llm.errors import LlmError
from voice_tutor.llm.prompts import PromptInput, build_role_play_contexts
from voice_tutor.llm.request_runner import RequestRunner
from voice_tutor.llm.router import LlmRouter
from voice_tutor.llm.tools import TOOL_DEFINITIONS, ToolExecutor

LOAD_TIMEOUT_S = 120
MIN_TURN_TIMEOUT_S = 15
SAMPLE_SCENE_ID, SAMPLE_ANSWER = "hotel", "Hello, I would like to check in. We had a long flight."
TOOL_PROMPT = "Call the `calendar` tool to get tomorrow's date. Then answer in json."


class Finding(NamedTuple):
    status: Literal["ok", "note", "FIX"]
    text: str


class _NullCallRepository:
    def get_daily_call_count(self) -> int:
        return -1  # below any quota, including 0

    def get_total_call_count(self) -> int:
        return -1

    def increment_call_count(self) -> bool:
        return True

    def record_call(self, trace: dict[str, Any]) -> None:
        pass


async def check_server(llm: LlmRouter) -> list[Finding]:
    """Test each client of `llm`, and close it."""
    findings = []
    for client in llm.clients:
        async with aclosing(client):
            findings += await _check_client(llm, client)
    return findings


async def _check_client(llm: LlmRouter, client: LlmClient) -> list[Finding]:
    deadline_s, timeout_s = llm.config.deadline_s, float(LOAD_TIMEOUT_S)
    try:
        await asyncio.wait_for(client.load_model(), timeout_s)
        timeout_s = max(MIN_TURN_TIMEOUT_S, deadline_s)
        latency_s = await asyncio.wait_for(_measure_turn_latency_s(llm, client), timeout_s)
    except LlmError as error:
        return [Finding("FIX", f"{client.description} {error}.\n{error.hint or 'Try again, or use another model.'}")]
    except TimeoutError:
        return [_describe_slowness(client, f"it gave no reply in {timeout_s:g} s")]
    if latency_s >= deadline_s:
        return [_describe_slowness(client, f"a turn takes {latency_s:.1f} s, and a lesson waits {deadline_s:g} s")]
    findings = [Finding("ok", f"{client.description} answers in {latency_s:.1f} s.")]
    if client.last_completion.has_reasoning:
        findings.append(Finding("note", f"It thinks before it answers, so some turns may be late.\n{THINKING_HINT}"))
    if llm.config.tool_rounds and not await _calls_tools(client, timeout_s):
        findings.append(Finding("note", f"It calls no tools.\n{NO_TOOLS_HINT}"))
    return findings


def _describe_slowness(client: LlmClient, measurement: str) -> Finding:
    has_reasoning = client.last_completion.has_reasoning
    cause, hint = (", because it thinks before it answers", THINKING_HINT) if has_reasoning else ("", SLOW_HINT)
    return Finding("FIX", f"{client.description} is too slow{cause}: {measurement}.\n{hint}")


async def _measure_turn_latency_s(llm: LlmRouter, client: LlmClient) -> float:
    """Return the time to the first sentence of a sample turn's reply. Raise `LlmError` if the reply is unusable."""
    scene = SceneCatalog().load_scene(SAMPLE_SCENE_ID)
    lesson, state = build_lesson_definition(scene, LessonConfig()), DialogueState(0, scene.steps[0].id)
    contexts = build_role_play_contexts(llm.prompts, PromptInput(lesson, state, SAMPLE_ANSWER, ["Welcome."], []))
    sentence_times_s = []

    async def search_facts(_: str) -> list[str]:
        return []

    def on_text(completion: Completion) -> None:
        if response_parser.parse_partial_reply(completion.text).sentences:
            sentence_times_s.append(time.monotonic())

    def on_complete(completion: Completion) -> None:
        response_parser.parse_complete_reply(completion.text, completion.finish_reason)
        sentence_times_s.append(time.monotonic())

    tool_executor = ToolExecutor(scene, state, time.time(), search_facts, lambda *_: [])
    runner, start_s = RequestRunner(client, llm.config, _NullCallRepository(), {}), time.monotonic()
    await runner.request_reply(
        contexts, response_parser.TURN_SCHEMA, tool_executor, on_complete, lambda _: False, on_text
    )
    return sentence_times_s[0] - start_s


async def _calls_tools(client: LlmClient, timeout_s: float) -> bool:
    if not client.dialect.accepts_tools:
        return False
    messages, completion = [{"role": "user", "content": TOOL_PROMPT}], Completion()
    try:
        async with asyncio.timeout(timeout_s):
            await client.stream_completion(messages, response_parser.SUMMARY_SCHEMA, TOOL_DEFINITIONS, completion)
    except LlmError, TimeoutError:
        return False
    return bool(completion.tool_calls)
