"""Tests complete lessons against LLM server faults and API dialects."""

import json
import re

import pytest

from tests.support.lessons import LessonDriver
from tests.support.mock_llm import API_KEY, DEFAULT_REPLY, build_reply_json, make_reply_handler, open_llm_harness
from tests.support.mock_llm_faults import DIALECT_HANDLERS, FAULT_HANDLERS
from voice_tutor.dialogue.state import get_accepted_sentence
from voice_tutor.domain.config_sections import LlmConfig
from voice_tutor.llm.errors import CircuitBreaker, LlmError

pytestmark = pytest.mark.usefixtures("long_llm_deadline")

NIGHTS_TURN = "hotel", "nights", "We will be here for four nights."  # scene, step, learner text
REPORTED_FAULTS = (
    "401",
    "404",
    "400",
    "redirect",
    "html",
    "keep-alives",
    "endless thinking",
    "another shape",
    "both parts",
)


def complete_lesson(lesson):
    session = lesson.session
    return lesson.type_from_iterator(iter(lambda: get_accepted_sentence(session.lesson, session.state), ""))


@pytest.fixture(scope="module")
def scripted_replies():
    return [reply["text"] for reply in complete_lesson(LessonDriver("hotel", answer_count=9)).replies]


@pytest.mark.parametrize("fault", FAULT_HANDLERS)
def test_server_fault_falls_back_to_scripted_replies(fault, scripted_replies):
    with open_llm_harness(FAULT_HANDLERS[fault], deadline_s=1.5 if fault in ("keep-alives", "429") else 60) as harness:
        lesson = complete_lesson(harness.create_lesson("hotel"))
        assert harness.requests
        assert API_KEY not in json.dumps([harness.recorded_calls, harness.notices])
    assert lesson.get_events("end")[0]["completed"]
    assert [reply["text"] for reply in lesson.replies] == scripted_replies
    assert bool(harness.notices) == (fault in REPORTED_FAULTS)
    assert len(harness.notices) == len(set(harness.notices))


@pytest.mark.parametrize("dialect", DIALECT_HANDLERS)
def test_api_dialect_is_detected_once(dialect):
    with open_llm_harness(DIALECT_HANDLERS[dialect]) as harness:
        lesson = complete_lesson(harness.create_lesson("hotel"))
    assert lesson.get_events("end")[0]["completed"]
    assert all(reply["text"].startswith(DEFAULT_REPLY) for reply in lesson.replies)
    assert len(harness.requests) <= len(lesson.replies) + 2
    assert not any(re.search("splendid|think>|[{}`]", reply["text"]) for reply in lesson.replies)


def test_transient_error_is_retried_once():
    def fail_first_request(request):
        if len(request.server.requests) > 1:
            request.stream_completion(build_reply_json())
        else:
            request.send_api_error(503, "")

    with open_llm_harness(fail_first_request) as harness:
        assert DEFAULT_REPLY in harness.get_reply(*NIGHTS_TURN)["text"]
    with open_llm_harness(FAULT_HANDLERS["500"]) as harness:
        harness.get_reply(*NIGHTS_TURN)
        assert len(harness.requests) == 2


def test_context_overflow_compresses_then_truncates_history():
    def reject_long_context(request):
        if len(request.body["messages"]) > 2:
            return request.send_api_error(400, "the request exceeds the available context size")
        return request.stream_completion(build_reply_json())

    recent_turns = [(f"Answer number {index}.", "All right.") for index in range(10)]
    with open_llm_harness(reject_long_context) as harness:
        assert (
            DEFAULT_REPLY
            in harness.get_reply(*NIGHTS_TURN, recent_turns=recent_turns, earlier_texts=["I like jazz."])["text"]
        )
    message_lists = [request["messages"] for request in harness.requests]
    assert [len(messages) - 1 for messages in message_lists] == [21, 7, 3, 1]
    assert re.search("jazz.*number 0.*number 6", message_lists[1][1]["content"])
    assert {messages[1]["role"] for messages in message_lists} == {"user"}


def test_keep_alives_do_not_extend_deadline():
    with open_llm_harness(FAULT_HANDLERS["keep-alives"], deadline_s=2) as harness:
        harness.get_reply(*NIGHTS_TURN)
        assert [trace["outcome"] for trace in harness.recorded_calls] == ["was given up"]


def test_circuit_breaker_opens_after_failures_and_backs_off_exponentially():
    def fail_until_recovered(request):
        if request.server.has_recovered:
            request.stream_completion(build_reply_json())
        else:
            request.send_api_error(500, "Oops")

    with open_llm_harness(fail_until_recovered, rest_s=600) as harness:
        harness.server.has_recovered = False
        complete_lesson(harness.create_lesson("hotel"))
        assert len(harness.requests) == 6  # three turns, two attempts each
    now_s = [0.0]
    circuit_breaker = CircuitBreaker(LlmConfig(), print, lambda: now_s[0])
    open_durations_s = []
    for _ in range(5):
        circuit_breaker.record_attempt()
        circuit_breaker.record_failure(LlmError("transient", "disconnected"), "The LLM")
        start_s = now_s[0]
        while circuit_breaker.is_open:
            now_s[0] += 1
        open_durations_s.append(now_s[0] - start_s)
    assert open_durations_s == [0, 0, 30, 60, 120]
    circuit_breaker.record_success()
    circuit_breaker.record_failure(LlmError("transient", "disconnected"), "The LLM")
    assert not circuit_breaker.is_open


def test_exhausted_quota_does_not_reset_circuit_breaker():
    with open_llm_harness(FAULT_HANDLERS["too long"], calls_per_day=1, failures_to_rest=2, rest_s=600) as harness:
        circuit_breaker = complete_lesson(
            harness.create_lesson("hotel")
        ).session.llm_assistant.llm.chat_client.circuit_breaker
    assert len(harness.requests) == 1
    assert not circuit_breaker.is_open
    circuit_breaker.record_failure(LlmError("transient", "disconnected"), "The LLM")
    assert circuit_breaker.is_open


def test_lesson_completes_when_connection_is_refused(scripted_replies):
    with open_llm_harness(make_reply_handler()) as harness:
        harness.server.shutdown()
        harness.server.socket.close()
        assert [reply["text"] for reply in complete_lesson(harness.create_lesson("hotel")).replies] == scripted_replies
