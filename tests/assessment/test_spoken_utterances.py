"""Tests how the assessor uses ASR confidence, alternatives and sentence completeness."""

import pytest

from tests.support.lessons import (
    load_assessor,
    load_lesson,
)
from voice_tutor.assessment.utterance import Utterance
from voice_tutor.dialogue.state import DialogueState

pytestmark = pytest.mark.slow


def test_low_confidence_utterance_does_not_match_other_step():
    def get_matches(confidence):
        utterance = Utterance("The best of my own travel.", confidence, 2.0)
        return (
            load_assessor("airport").assess_utterance(utterance, DialogueState(0, "return_flight")).assessment.matches
        )

    assert get_matches(-0.1)
    assert not get_matches(-0.85)


@pytest.mark.parametrize(
    ("utterance", "expected"),
    [
        (Utterance("By card.", -1.2, 0.5), "by card"),
        (Utterance("My cart,", -1.0, 0.5, ("My cot.", "By card.")), "by card"),
        (Utterance("My cart,", -1.0, 0.5, ("My cot.", "Two nights.")), ""),
        (Utterance("Come.", -1.0, 0.4, ("Cash.",)), ""),
    ],
)
def test_low_confidence_short_answer_is_kept_if_hypothesis_matches_step(utterance, expected):
    analysis = load_assessor("hotel").assess_utterance(utterance, DialogueState(0, "pay"))
    assert " ".join(analysis.words) == expected
    assert analysis.assessment.is_understood == bool(expected)


@pytest.mark.parametrize(
    ("alternative", "expected_timing"),
    [("I don't need a ticket to Boston.", "before"), ("I do need a ticket for Boston.", "after")],
)
def test_verification_precedes_reply_if_hypotheses_differ_in_polarity(alternative, expected_timing):
    utterance = Utterance("I do need a ticket to Boston.", -0.2, 2.0, (alternative,))
    state = DialogueState(0, load_lesson("train").scene.steps[0].id)
    assert load_assessor("train").assess_utterance(utterance, state).verification_timing == expected_timing


@pytest.mark.parametrize(
    ("text", "is_complete"),
    [
        ("When I use the shower.", False),
        ("Hello, my husband and I.", False),
        ("When I use the shower, I only get cold water.", True),
    ],
)
def test_sentence_fragment_is_not_end_of_turn(text, is_complete):
    analysis = load_assessor("hotel").assess_utterance(Utterance(text, confidence=0), DialogueState(0, "problem"))
    assert (analysis.end_of_turn == "complete") == is_complete


def test_short_low_confidence_utterance_is_discarded_as_noise():
    utterance = Utterance("I'm not sure.", confidence=-1.4, voiced_s=0.5)
    assert load_assessor("hotel").assess_utterance(utterance, DialogueState(0, "reservation")).words == []
