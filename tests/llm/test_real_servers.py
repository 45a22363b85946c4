"""Tests thinking switches, tools, warm-up and the health check against imitations of real servers."""

import asyncio
import time

import pytest

from tests.support import mock_llm_servers as servers
from tests.support.mock_llm import API_KEY, DEFAULT_REPLY, make_reply_handler, open_llm_harness, serve_mock_llm
from voice_tutor.bootstrap import create_llm_router
from voice_tutor.config import Settings
from voice_tutor.llm import hosts
from voice_tutor.llm.health_check import check_server

ANSWER = "We will be here for four nights."


def start_lesson(harness):
    return harness.create_lesson("hotel", "nights", recent_turns=[("Hello.", "Welcome.")])


def get_reply_text(lesson):
    """Answer the same step again, and return the reply."""
    state = lesson.session.state
    text = lesson.type_lines(ANSWER).replies[-1]["text"]
    lesson.session.state = state
    return text


def run_health_check(handler, **limits):
    with serve_mock_llm(handler) as server:
        server.warm_up_handler = handler
        settings = Settings(llm_url=server.url, llm_model="mock", llm_key=API_KEY, llm={"deadline_s": 60} | limits)
        return asyncio.run(check_server(create_llm_router(settings, lambda _: None))), server


def wait_until(predicate):
    deadline = time.monotonic() + 30
    while not predicate():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("server_name", servers.SERVER_HANDLERS)
def test_first_turn_uses_tool_and_second_needs_no_negotiation(server_name):
    with open_llm_harness(servers.SERVER_HANDLERS[server_name]) as harness:
        assert DEFAULT_REPLY in get_reply_text(lesson := start_lesson(harness))
        assert harness.requests[-1]["messages"][-1]["role"] == "tool"
        harness.requests.clear()
        assert DEFAULT_REPLY in get_reply_text(lesson)
    assert len(harness.requests) == 2
    assert harness.notices == []
    if "always thinking" in server_name:
        assert harness.requests[-1]["messages"][-2]["reasoning_content"] == "Hm. Hm. "


@pytest.mark.parametrize(
    ("status", "message", "is_permanent"),
    [
        (400, '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set', True),
        (500, "tools param requires --jinja flag", True),
        (404, "No endpoints found that support tool use.", True),
        (500, "error parsing tool call: unexpected end of JSON input", False),
        (503, "The tool worker is restarting.", False),
    ],
)
def test_tools_are_disabled_and_reported_only_if_unsupported(status, message, is_permanent):
    with open_llm_harness(servers.make_tool_rejecting_handler(status, message)) as harness:
        get_reply_text(lesson := start_lesson(harness))
        get_reply_text(lesson)
    assert ("tools" not in harness.requests[-1]) == is_permanent
    assert ["refuses tools" in notice for notice in harness.notices] == [True] * is_permanent


def test_configured_reasoning_is_kept_and_loss_of_tools_is_reported():
    handler = servers.SERVER_HANDLERS["OpenAI, optional reasoning"]
    with open_llm_harness(handler, extra_body={"reasoning_effort": "low"}) as harness:
        assert DEFAULT_REPLY in get_reply_text(start_lesson(harness))
    assert harness.requests[-1]["reasoning_effort"] == "low"
    assert "refuses tools" in harness.notices[0]


def test_schema_is_sent_with_tools_after_two_malformed_replies():
    with open_llm_harness(lambda request: request.stream_completion(DEFAULT_REPLY)) as harness:
        lesson = start_lesson(harness)
        for _ in range(3):
            get_reply_text(lesson)
    assert ["response_format" in request for request in harness.requests] == [False, False, True]
    assert "call no tools" in harness.notices[0]


@pytest.mark.parametrize("trigger", ["lesson start", "timeout"])
def test_cold_model_is_loaded_by_one_warm_up_request(trigger):
    with open_llm_harness(handler := servers.make_cold_model_handler(2), deadline_s=1.2, failures_to_rest=1) as harness:
        harness.server.warm_up_handler = handler
        llm = (lesson := start_lesson(harness)).session.llm_assistant.llm
        if trigger == "timeout":
            wait_until(lambda: DEFAULT_REPLY not in get_reply_text(lesson) and harness.notices)
            assert "still be loading" in harness.notices[0]
        llm.start_warm_up()
        wait_until(lambda: not llm.chat_client._warm_up.is_running)
        llm.start_warm_up()
        assert DEFAULT_REPLY in get_reply_text(lesson)
    assert len(harness.server.warm_up_requests) == 1


def test_thinking_is_named_as_cause_of_timeout():
    with open_llm_harness(
        lambda request: servers.send_only_reasoning(request, interval_s=0.1), deadline_s=1.2
    ) as harness:
        lesson = start_lesson(harness)
        wait_until(lambda: get_reply_text(lesson) and harness.notices)
    assert "too slow, because it thinks" in harness.notices[0]


def test_health_check_sends_real_turn_and_tests_tools():
    findings, server = run_health_check(servers.imitate_ollama)
    assert [finding.status for finding in findings] == ["ok"]
    assert "learner_said" in server.requests[0]["messages"][-1]["content"]
    findings, _ = run_health_check(make_reply_handler())
    assert "calls no tools" in findings[-1].text


@pytest.mark.parametrize(
    ("handler", "limits", "expected_text"),
    [
        (servers.send_only_reasoning, {}, "thinks before it answers"),
        (make_reply_handler(), {"deadline_s": 1e-6}, "is too slow"),
        (lambda request: request.stream_completion('{"advice": "Hello."}'), {}, "left a key out"),
        (lambda request: request.send_api_error(400, f"Bad header {API_KEY}"), {}, "[hidden]"),
    ],
)
def test_health_check_names_fault(handler, limits, expected_text):
    [finding], _ = run_health_check(handler, **limits)
    assert finding.status == "FIX"
    assert expected_text in finding.text
    assert API_KEY not in finding.text


def test_key_is_not_sent_over_http_to_remote_host(monkeypatch):
    """The loopback mock is classified as remote, so a regression reaches only that mock."""
    monkeypatch.setattr(hosts, "is_local_host", lambda _: False)
    monkeypatch.setenv("no_proxy", "*")
    [finding], server = run_health_check(make_reply_handler())
    assert "unencrypted" in finding.text
    assert server.requests == server.warm_up_requests == []
