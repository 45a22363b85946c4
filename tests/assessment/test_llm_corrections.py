"""Tests the verification of LLM-proposed corrections with the real models."""

import pytest
from voice_tutor.models.training import get_text_models

from voice_tutor.assessment.llm_corrections import verify_corrections
from voice_tutor.assessment.utterance import Utterance


@pytest.mark.parametrize(
    ("text", "original", "replacement", "is_accepted"),
    [
        ("I'll have a coffee.", "a coffee", "a cup of coffee", False),
        ("It started raining on the way.", "raining", "to rain", False),
        ("My brother is a cooker in a hotel.", "cooker", "cook", True),
    ],
)
def test_likelier_wording_is_accepted_only_for_a_doubtful_sentence(text, original, replacement, is_accepted):
    errors = verify_corrections([("word_choice", original, replacement)], [], Utterance(text), get_text_models())
    assert bool(errors) == is_accepted
