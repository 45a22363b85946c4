"""Tests the verification of grammar errors against CTC emissions, with the real models."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.lessons import check_grammar, recognize_speech, synthesize_speech
from voice_tutor.assessment.acoustic_verification import match_expected_sentence
from voice_tutor.assessment.utterance import Utterance
from voice_tutor.speech.asr.ctc import CTC_ALPHABET, CtcEmissions


@pytest.mark.parametrize(
    "text", ["I sit airplane from Hong Kong come.", "Yesterday phone me hotel say room no have but money already give."]
)
def test_sentence_with_no_trustworthy_correction_gets_no_partial_correction(text):
    verification = check_grammar(Utterance(text))
    assert verification.status == "unsure"
    assert verification.correction.errors == []
    assert verification.correction.is_uncorrectable


def build_emissions(text):
    """Return emissions whose greedy transcript is `text`."""
    path = [index for letter in text for index in (CTC_ALPHABET.index(letter), 0)]
    return CtcEmissions(np.where(np.eye(len(CTC_ALPHABET))[[0, *path]], 0, -20).astype(np.float32), None)


@given(st.from_regex(r"[a-z]{1,6}( [a-z]{1,6}){0,3}", fullmatch=True))
def test_log_likelihood_ratio_is_zero_for_emitted_text_and_large_for_other_text(text):
    emissions = build_emissions(text)
    emitted_ratio, suffixed_ratio = emissions.compute_log_likelihood_ratios([text, f"{text}s"])
    assert emissions.greedy_transcript == text
    assert emitted_ratio == 0
    assert suffixed_ratio > 4


def build_spoken_utterance(transcript, spoken_text):
    """Return an utterance with the text `transcript` and the emissions of `spoken_text`."""
    return Utterance(transcript, -0.2, 2.0, emissions=recognize_speech(synthesize_speech(spoken_text)).emissions)


def test_error_introduced_by_asr_is_not_corrected():
    verification = check_grammar(build_spoken_utterance("I have two bag.", "I have two bags."))
    assert verification.status == "ok"
    assert verification.text == "I have two bags."


def test_dismissing_error_changes_no_other_word():
    emissions = build_emissions("i want to pay my credit card")
    verification = check_grammar(Utterance("I want pay by credit card.", -0.2, 2.0, emissions=emissions))
    assert verification.status == "ok"
    assert verification.text == "I want to pay by credit card."


def test_error_removed_by_asr_is_recovered():
    verification = check_grammar(build_spoken_utterance("I would like two tickets.", "I would like two ticket."))
    assert [(error.original, error.replacement) for error in verification.correction.errors] == [("ticket", "tickets")]


def test_only_edits_that_the_audio_supports_are_errors():
    emissions = build_emissions("she have two bags")
    verification = check_grammar(Utterance("She have two bag.", -0.2, 2.0, emissions=emissions))
    assert verification.text == "She have two bags."
    assert [error.replacement for error in verification.correction.errors] == ["has"]


def test_homophones_two_and_to_are_disambiguated():
    verification = check_grammar(build_spoken_utterance("I would like to towel.", "I would like two towel."))
    assert verification.correction.corrected_text == "I would like two towels."


def test_error_without_acoustic_support_is_not_corrected():
    verification = check_grammar(build_spoken_utterance("She have a red car.", "The weather was lovely."))
    assert verification.correction.errors == []


def test_mistranscribed_retry_is_matched_by_emissions():
    target_sentence = "I'd like to stay for three nights."
    mistranscribed = build_spoken_utterance("Eyed light to stave a tree knives.", target_sentence)
    assert (
        match_expected_sentence(mistranscribed, mistranscribed.emissions, target_sentence, ["Yes."]) == target_sentence
    )
    unrelated = build_spoken_utterance("The weather was lovely.", "The weather was lovely.")
    assert match_expected_sentence(unrelated, unrelated.emissions, target_sentence, [target_sentence]) == ""
