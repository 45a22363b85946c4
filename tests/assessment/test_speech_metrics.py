"""Tests fluency metrics and the selection of practice words."""

import pytest

from voice_tutor.assessment.fluency import VoicedInterval, compute_fluency
from voice_tutor.assessment.practice_words import add_practice_words
from voice_tutor.domain.speech_metrics import FluencyMetrics, PronunciationResult, ScoredWord
from voice_tutor.speech.pronunciation.scorer import split_pronounceable_words

pytestmark = pytest.mark.fast


def compute_fluency_from_partials(text, partial_transcripts):
    """Treat each cumulative transcript as 1 s of speech followed by 1 s of silence."""
    intervals = [
        VoicedInterval(2 * index + 1, 2 * index + 2, transcript.split(), is_confident=True)
        for index, transcript in enumerate(partial_transcripts)
    ]
    return compute_fluency(text, text.removeprefix("I go, "), intervals, turn_start_s=0)


@pytest.mark.parametrize(
    ("text", "partial_transcripts", "expected"),
    [
        ("I went to Boston.", ["i went", "i went to boston"], (1, 4, 3, 1, 2)),
        ("Yes, I have one.", ["yes", "yes i have one"], (1, 4, 3, 0, 3)),
        ("Um, two nights.", ["", "two nights"], (3, 2, 1, 0, 2)),
        ("I need, um, a key.", ["i need", "i need", "i need a key"], (1, 4, 5, 1, 2)),
        # A self-repair that the final transcript keeps, and one that it omits.
        ("I go, I went to Boston.", ["i go", "i go i went to boston"], (1, 6, 2, 0, 6)),
        ("I went to Boston.", ["i drive", "i went to boston"], (1, 6, 2, 0, 6)),
    ],
)
def test_only_mid_clause_silence_counts_as_pause(text, partial_transcripts, expected):
    assert compute_fluency_from_partials(text, partial_transcripts) == FluencyMetrics(*expected)


def test_long_filler_counts_as_pause_without_adjacent_silence():
    segments = [(0.2, 0.9, ""), (1, 2, "i need"), (2.1, 2.9, "i need"), (3, 4, "i need a key")]
    intervals = [VoicedInterval(start_s, end_s, words.split()) for start_s, end_s, words in segments]
    assert compute_fluency("I need a key.", "I need a key.", intervals, turn_start_s=0) == FluencyMetrics(1, 4, 3, 1, 2)


def test_practice_words_exclude_names_numbers_and_short_words():
    sentence = "Please tell Li Ming | that the room is 305 | and the key is in it."
    words = [ScoredWord(word, 30, True) for word in split_pronounceable_words(sentence)]
    practice_words = add_practice_words(PronunciationResult(True, 30, words), sentence).practice_words
    assert [word.word for word in practice_words] == ["Please", "tell", "that", "room", "key"]
    assert practice_words[-1].phrase == "and the key is in it."
