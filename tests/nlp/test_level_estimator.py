"""Tests the level estimator, and that it ignores how a transcript was written down."""

import re

import pytest

from tests.support.transcripts import ADVANCED_ANSWERS, BEGINNER_ANSWERS
from voice_tutor.nlp.level.estimator import estimate_level
from voice_tutor.nlp.text.transcripts import split_fluent_sentences

pytestmark = pytest.mark.fast


@pytest.mark.parametrize(("answers", "expected"), [(BEGINNER_ANSWERS, "A1"), (ADVANCED_ANSWERS, "B1")])
def test_level_and_its_reasons_follow_the_english(answers, expected):
    estimate = estimate_level(answers)
    assert (
        estimate.level == estimate.measure_levels["sentence_length"] == estimate.measure_levels["linking"] == expected
    )


def test_uncertainty_grows_with_fewer_words():
    errors = [estimate_level(ADVANCED_ANSWERS[:count]).standard_error for count in (10, 5, 2, 1)]
    assert errors == sorted(set(errors))


def test_case_punctuation_fillers_and_repetitions_do_not_change_the_estimate():
    sentences = [sentence for answer in ADVANCED_ANSWERS for sentence in answer.lower().split(". ")]
    verbatim = ["er " + re.sub(r"\bi\b(?!')", "i urm i", re.sub("[,.]", "", sentence)) for sentence in sentences]
    assert estimate_level(verbatim) == estimate_level(ADVANCED_ANSWERS)


def test_digits_typography_and_chinese_are_normalized():
    assert split_fluent_sentences(["OK, I’m 25. Um... I like豆浆。"]) == [
        ["okay", "i'm", "twenty", "five"],
        ["i", "like"],
    ]


@pytest.mark.parametrize("answers", [[], [""], ["um er"], ["你好"], ["?!"], ["zzqx blorf"]], ids=str)
def test_transcript_without_english_has_no_words(answers):
    assert estimate_level(answers).word_count == 0
