"""Tests pronunciation scoring on synthetic speech, with the real models."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from voice_tutor.models.readings import apply_band_pass

from tests.support.lessons import load_speech_models, scale_to_dbfs, synthesize_speech
from voice_tutor.cli.pronounce_runner import compute_speech_emissions
from voice_tutor.content.toml_files import load_prompt_file
from voice_tutor.domain.pronunciation_advice import SOUNDS, build_advice
from voice_tutor.domain.speech_metrics import PracticeWord, ScoredWord
from voice_tutor.speech.asr.ctc import find_viterbi_path
from voice_tutor.speech.audio import SAMPLE_RATE, make_silence
from voice_tutor.speech.pronunciation.g2p import phonemize_words
from voice_tutor.speech.pronunciation.other_words import align_spoken_words
from voice_tutor.speech.pronunciation.scorer import score_pronunciation
from voice_tutor.speech.pronunciation.variants import list_variants

pytestmark = pytest.mark.slow

SENTENCE = "I'd like to stay for three nights."


def score_samples(samples, text):
    return score_pronunciation(compute_speech_emissions(load_speech_models().recognizers.wav2vec2, samples), text)


def get_flagged_words(result):
    return [word.word for word in result.words if word.flagged]


def test_clear_speech_scores_high_at_any_level_and_bandwidth():
    speech = synthesize_speech(SENTENCE)
    results = [
        score_samples(samples, SENTENCE) for samples in (speech, speech / 100, apply_band_pass(speech, 300, 3400))
    ]
    for result in results:
        assert result.score > 85
        assert get_flagged_words(result) == []
    assert np.ptp([result.score for result in results]) <= 5


def test_only_mispronounced_word_is_flagged():
    result = score_samples(synthesize_speech("Could I have some lice, please?"), "Could I have some rice, please?")
    assert result.is_attempt
    assert get_flagged_words(result) == ["rice"]
    assert result.words[4].sound == "r"


@pytest.mark.parametrize(
    ("text", "word", "spoken_word", "expected_error"),
    [
        ("Please turn on the light.", "light", "night", ("l", "L", "N")),
        ("I have a bad cold.", "cold", "coal", ("ending", "D", "")),
        ("I'd like a glass of milk.", "milk", "[[mˈɪlkə]]", ("added_vowel", "", "AH")),
        ("Here is my receipt.", "receipt", "[[ɹɪsˈiːpt]]", ("silent_letter", "", "P")),
    ],
)
def test_typical_error_is_flagged_and_identified(text, word, spoken_word, expected_error):
    result = score_samples(synthesize_speech(text.replace(word, spoken_word)), text)
    errors = {item.word: (item.sound, item.expected, item.heard_as) for item in result.words if item.flagged}
    assert errors == {word: expected_error}


def test_added_word_is_named_and_flags_no_neighbour():
    result = score_samples(synthesize_speech("I don't want the fish."), "I want the fish.")
    assert (result.to_json()["other_words"], get_flagged_words(result)) == (["don't"], [])


@pytest.mark.parametrize(
    ("transcript", "expected_words"),
    [
        ("i'd like a very big room", "i'd like a +very +big room"),
        ("i'd like a table", "i'd like a +table"),
        ("i'd like a big loom", "i'd like a +big room"),
        ("i'd like her a room", "i'd like a room"),
        ("i'd like a zzgrh room", "i'd like a room"),
        ("we saw a very big dog", "i'd like a room"),
        ("", "i'd like a room"),
    ],
)
def test_only_added_and_unrelated_words_are_marked(transcript, expected_words):
    spoken_words = align_spoken_words(["i'd", "like", "a", "room"], transcript)
    assert " ".join("+" * (index is None) + word for word, index in spoken_words) == expected_words


@given(st.lists(st.sampled_from(["a", "room", "loom", "don't", "big", "zzgrh"]), max_size=7))
def test_word_alignment_keeps_order_and_invents_no_word(heard_words):
    words = ["a", "big", "room"]
    spoken_words = align_spoken_words(words, " ".join(heard_words))
    indices = [index for _, index in spoken_words if index is not None]
    assert indices == sorted(set(indices))
    assert all(word in heard_words if index is None else word == words[index] for word, index in spoken_words)


def test_native_elision_is_not_a_dropped_ending():
    def has_ending_variant(*words):
        return any(item.kind == "ending" for item in list_variants(words, phonemize_words(words))[0])

    assert [has_ending_variant("last", word) for word in ("night", "evening")] == [False, True]
    assert [has_ending_variant("bad", word) for word in ("day", "cold")] == [False, True]


def test_every_variant_has_advice_in_english_and_chinese():
    words = ["this", "very", "thin", "sheep", "would", "never", "wait", "hotel", "bad", "food", "island", "roses"]
    phones_by_word, phrases, translations = phonemize_words(words), load_prompt_file("phrases"), load_prompt_file("zh")
    advice_by_error = {}
    for word, phones, variants in zip(words, phones_by_word, list_variants(words, phones_by_word), strict=True):
        for sound, expected, heard_as in (variant.describe_error(phones) for variant in variants):
            advice = build_advice(ScoredWord(word, 0, True, sound, 0, 0, expected, heard_as), phrases, translations)
            assert advice.english.startswith("I ")
            assert advice.native.startswith("我")
            assert advice.minimal_pairs or sound in ("stress", "silent_letter")
            advice_by_error[word, sound, heard_as] = advice
    assert 'first sound of "fun" in place of the first sound of "think"' in advice_by_error["thin", "th", "F"].english
    assert advice_by_error["thin", "th", "F"].minimal_pairs.startswith("three, free")
    assert "syllable 1, but it belongs on syllable 2" in advice_by_error["hotel", "stress", "1"].english
    assert 'letter "S"' in advice_by_error["island", "silent_letter", "S"].english
    stored_advice = build_advice(PracticeWord("rice", "Some rice.", sound="r"), phrases, {})
    assert (stored_advice.english, stored_advice.native) == (phrases["tip_r"][0], "")
    assert stored_advice.minimal_pairs.startswith("right, light")


def test_false_start_is_not_penalized():
    result = score_samples(synthesize_speech(f"Um, okay. {SENTENCE}"), SENTENCE)
    assert result.score > 85
    assert get_flagged_words(result) == []


@pytest.mark.parametrize(
    "make_clip",
    [
        lambda: make_silence(0),
        lambda: make_silence(2),
        lambda: scale_to_dbfs(np.random.default_rng(0).normal(size=2 * SAMPLE_RATE), -20),
        lambda: synthesize_speech("My brother plays the violin on Sundays."),
        lambda: synthesize_speech("I'd like to see the menu, please."),
        lambda: synthesize_speech("Yes."),
    ],
)
def test_sentence_is_not_detected_in_silence_noise_or_other_speech(make_clip):
    result = score_samples(make_clip(), SENTENCE)
    assert not result.is_attempt
    assert result.score <= 35
    assert get_flagged_words(result) == []


def test_numbers_and_titles_are_scored_in_spoken_form():
    result = score_samples(synthesize_speech("Mister Brown is in room three oh five."), "Mr. Brown is in room 305.")
    assert result.score > 80
    assert get_flagged_words(result) == []


def test_phonemization_depends_on_sentence_context():
    verb_phones, *_, article_phones, _ = phonemize_words(["we", "live", "in", "a", "town"])[1:]
    assert verb_phones + article_phones == ["L", "IH1", "V", "AH"]


@given(st.lists(st.integers(1, 3), min_size=1, max_size=6), st.integers(1, 14), st.integers(0, 99))
def test_viterbi_path_visits_all_units_in_order_or_is_none_if_too_short(units, frame_count, seed):
    states = np.zeros(2 * len(units) + 1, int)
    states[1::2] = units
    path = find_viterbi_path(-np.random.default_rng(seed).random((frame_count, 4)), states)
    assert (path is None) == (frame_count < len(units) + np.sum(np.diff(units) == 0))
    if path is not None:
        assert sorted(path) == list(path)
        assert set(range(1, len(states), 2)) <= set(path)


def test_pronunciation_tips_exist_in_english_and_chinese():
    keys = {f"tip_{tip_name}" for tip_name, _ in SOUNDS.values() if tip_name}
    assert keys <= load_prompt_file("phrases").keys() & load_prompt_file("zh").keys()
