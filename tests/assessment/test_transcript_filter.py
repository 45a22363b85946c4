"""Tests the separation of answers from noise, fillers and unclear speech."""

import pytest

from voice_tutor.assessment.transcript_filter import find_short_answers, is_noise, may_be_answer
from voice_tutor.assessment.utterance import Utterance

pytestmark = pytest.mark.fast


@pytest.mark.parametrize(
    ("utterance", "expected"),
    [
        (Utterance("Um..."), True),
        (Utterance("I'm not sure."), False),
        (Utterance("I'm not sure.", confidence=-1.4, voiced_s=0.5), True),
        (Utterance("I'm not sure.", confidence=-1.4, voiced_s=2.0), False),
        (Utterance("Cash.", confidence=-1.4, voiced_s=0.5), False),
    ],
)
def test_noise_is_wordless_or_several_low_confidence_words_in_short_audio(utterance, expected):
    assert is_noise(utterance) == expected


def test_low_confidence_utterance_is_answer_only_if_known():
    utterance = Utterance("By card.", confidence=-1.6, voiced_s=1.0)
    assert may_be_answer(utterance, is_expected=True)
    assert not may_be_answer(utterance, is_expected=False)


def test_filler_misrecognition_is_answer_only_if_typed():
    assert may_be_answer(Utterance("Bye."), is_expected=True)
    assert not may_be_answer(Utterance("Bye.", confidence=-0.1), is_expected=True)


def test_short_answers_exclude_filler_length_and_long_hypotheses():
    utterance = Utterance("My cart,", -1.0, 0.5, ("Cash.", "By card, please.", "By card."))
    short_answers = find_short_answers(utterance, {"cash", "by card please", "by card"})
    assert [answer.text for answer in short_answers] == ["By card."]
