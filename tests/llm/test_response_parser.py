"""Property tests for the parsing of partial and complete LLM replies."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.mock_llm import build_reply_json
from voice_tutor.llm import response_parser
from voice_tutor.llm.errors import LlmError

pytestmark = pytest.mark.fast


@given(st.text(st.sampled_from('ab .?!"{}\\é\n'), max_size=40), st.integers(0, 250))
def test_partial_reply_sentences_are_prefix_of_complete_reply_sentences(reply_text, prefix_length):
    text = build_reply_json(reply_text)
    partial_sentences = response_parser.parse_partial_reply(text[:prefix_length]).sentences
    assert partial_sentences == response_parser.parse_complete_reply(text, "stop").sentences[: len(partial_sentences)]


@given(st.lists(st.sampled_from([*'{}[]":,', "<think>", "</think>", "coach_reply", "1", build_reply_json()])))
def test_arbitrary_text_parses_or_raises_llm_error(parts):
    for parse_reply in (
        response_parser.parse_partial_reply,
        lambda text: response_parser.parse_complete_reply(text, "stop"),
    ):
        try:
            assert all(parse_reply("".join(parts)).sentences)
        except LlmError as error:
            assert error.category in ("reply", "transient")
