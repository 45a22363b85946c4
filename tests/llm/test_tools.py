"""Tests the tools that the LLM can call."""

import asyncio
from datetime import datetime

import pytest

from tests.support.lessons import load_lesson
from tests.support.mock_llm import build_reply_json, open_llm_harness
from voice_tutor.dialogue.state import DialogueState
from voice_tutor.domain.grammar_errors import SentenceCorrection
from voice_tutor.llm.tools import ToolExecutor


@pytest.mark.usefixtures("long_llm_deadline")
def test_tool_result_grounds_reply():
    def handle_request(request):
        if request.tool_results:
            return request.stream_completion(build_reply_json("Three steaks are $72.", intent="side_question"))
        return request.send_tool_call("price", '{"item": " Steaks", "quantity": "3"}')

    with open_llm_harness(handle_request) as harness:
        reply = harness.get_reply("restaurant", "drink", "How much would three steaks be?")
        assert "$72.00" in harness.recorded_calls[0]["tool_calls"][0]["result"]
    assert "Three steaks are $72." in reply["text"]


@pytest.mark.fast
@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("price", '{"item": "salmon"}', "not on offer"),
        ("price", '{"item": "tea", "quantity": 0}', "Error: quantity"),
        ("price", "{broken", "Error: arguments"),
        ("drop_table", "{}", "Error: there is no such tool"),
        ("scene_facts", '{"about": "anything"}', "Error: that took too long"),
        ("scene_facts", "", "Steak: $24"),
        ("booking", "{}", "drink: the tea; total: $3"),
        ("calendar", '{"day": "Tomorrow", "plus_days": 3}', "Friday, January 8"),
        ("calendar", '{"day": "friday"}', "January 8"),
        ("calendar", '{"day": "the day after tomorrow"}', "January 6"),
        ("calendar", '{"day": "the 20th of May"}', "May 20"),
        ("calendar", '{"day": "2027-05-20T00:00:00"}', "May 20"),
        ("calendar", '{"day": "someday"}', "Error: give a day"),
        ("past_errors", '{"type": "Verb forms", "since": "3 days ago"}', "verb_form Jan 01"),
        ("past_errors", '{"since": "Friday"}', "Jan 01"),
        ("past_errors", '{"type": "spelling"}', "Error: the types are"),
    ],
)
def test_tool_call_returns_result_or_error_message(name, arguments, expected):
    def search_facts_slowly(_query):
        return asyncio.sleep(60)

    def get_past_corrections(error_type, since_timestamp):
        return [SentenceCorrection(f"{error_type} {datetime.fromtimestamp(since_timestamp):%b %d}", "", [])]

    state = DialogueState(0, "dish", slot_values={"drink": "the tea"})
    monday = datetime(2027, 1, 4, 12)
    executor = ToolExecutor(
        load_lesson("restaurant").scene, state, monday.timestamp(), search_facts_slowly, get_past_corrections
    )
    assert expected in asyncio.run(executor.call_tool(name, arguments, 0.05))
