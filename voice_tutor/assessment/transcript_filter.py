"""Separates answers from the words that Whisper outputs for noise, fillers and unclear speech."""

import re
from collections.abc import Container, Iterable, Iterator
from dataclasses import replace

from voice_tutor.assessment.scoring import NOT_UNDERSTOOD_SCORE
from voice_tutor.assessment.utterance import Utterance, UtteranceAnalysis
from voice_tutor.domain.events import Assessment
from voice_tutor.nlp.end_of_turn import EndOfTurn, has_incomplete_ending
from voice_tutor.nlp.text.lexicon import is_english_word
from voice_tutor.nlp.text.normalization import detect_polarity, normalize_text, normalize_unicode, split_words
from voice_tutor.speech.asr import confidence
from voice_tutor.speech.asr.ctc import CtcEmissions, to_ctc_text

SHORT_AUDIO_MAX_S = 0.7
SHORT_AUDIO_MAX_WORDS = 2
MAX_FILLER_LETTERS = 4
SENTENCE_MIN_WORDS = 4  # fewer words may be the start of a slowly spoken sentence
OTHER_LANGUAGE_MIN_WORDS = 4
OTHER_LANGUAGE_MIN_RATE = 0.4
# Acoustic confirmation of a short answer. The ratios are in nats, relative to the greedy CTC transcript.
CONFIRMABLE_MAX_S = 1.3
CONFIRMED_MAX_RATIO = 8
CONFIRMED_MAX_RATIO_PER_CHARACTER = 1.5
FILLER_MIN_MARGIN = 11
NON_FILLER_MIN_RATIO = 25  # of the nearest filler; the audio is words, even if no hypothesis is confirmed
FILLER_SPELLINGS = "um", "uh", "ah", "er", "hum", "m", "r", "ar"
MIN_GREEDY_WORD_LENGTH = 5  # the acoustic model spells a filler as a shorter word
REPETITION_PATTERN = re.compile(r"(?i)(\w[\w' ]*?)(?:\W+\1)+\W*")
FRICATIVE = re.compile("[szxf]|ch|th")
FILLER_MISRECOGNITIONS = {"aha", "bye", "bye bye", "come", "oh", "hey", "there", "you"}


def is_noise(utterance: Utterance) -> bool:
    """Return whether `utterance` has no words, or several low-confidence words in short audio."""
    word_count, is_short = len(split_words(utterance.text)), utterance.voiced_s < SHORT_AUDIO_MAX_S
    is_reliable = utterance.has_min_confidence(confidence.SHORT_SPEECH_MIN_CONFIDENCE)
    return not word_count or (is_short and word_count > 1 and not is_reliable and not _has_acoustic_words(utterance))


def may_be_answer(utterance: Utterance, is_expected: bool) -> bool:
    """Return whether `utterance` is reliable and complete. `is_expected` marks an example or the target sentence."""
    normalized_text = normalize_text(utterance.text)
    is_filler = utterance.is_spoken and normalized_text in FILLER_MISRECOGNITIONS and not _is_confirmed(utterance)
    is_reliable = is_expected or utterance.has_min_confidence(confidence.ANSWER_MIN_CONFIDENCE)
    return is_reliable and not is_filler and not has_incomplete_ending(normalized_text)


def find_short_answers(utterance: Utterance, examples: Container[str]) -> Iterator[Utterance]:
    """Yield the short hypotheses of `utterance` that are in `examples`, which are normalized.

    Whisper has low confidence in all short audio, but does not transcribe fillers as examples.
    """
    for text in map(normalize_unicode, (utterance.text, *utterance.alternatives)):
        normalized_text = normalize_text(text)
        is_short = len(normalized_text.split()) <= SHORT_AUDIO_MAX_WORDS
        if is_short and len(normalized_text) > MAX_FILLER_LETTERS and normalized_text in examples:
            yield Utterance(text, confidence.EXAMPLE_MATCH_CONFIDENCE, utterance.voiced_s)


def needs_confirmation(analysis: UtteranceAnalysis) -> bool:
    """Return whether `analysis` is of short speech whose words were dismissed, are unclear or are repeated."""
    utterance = analysis.utterance
    words = split_words(utterance.text)
    if not (utterance.is_spoken and words and utterance.voiced_s <= CONFIRMABLE_MAX_S):
        return False
    is_repeated = _remove_repetition(utterance.text) != utterance.text
    return is_repeated or not (analysis.words and analysis.assessment.is_intelligible)


def confirm_short_answer(utterance: Utterance, examples: Iterable[str]) -> Utterance | None:
    """Return the hypothesis or short example that `utterance.emissions` support far better than any filler."""
    if not (emissions := utterance.emissions):
        return None
    texts = [_remove_repetition(normalize_unicode(text)) for text in (utterance.text, *utterance.alternatives)]
    texts += sorted(example for example in examples if len(example.split()) <= SHORT_AUDIO_MAX_WORDS)
    if len(greedy := emissions.greedy_transcript) >= MIN_GREEDY_WORD_LENGTH and is_english_word(greedy):
        texts.append(greedy)
    if not (texts := [text for text in texts if split_words(text)]):
        return None
    ratios = emissions.compute_log_likelihood_ratios(texts)
    text, ratio = texts[ratios.argmin()], ratios.min()
    max_ratio = max(CONFIRMED_MAX_RATIO, CONFIRMED_MAX_RATIO_PER_CHARACTER * len(to_ctc_text(text)))
    if ratio > min(max_ratio, _compute_filler_ratio(emissions) - FILLER_MIN_MARGIN):
        return None
    return replace(utterance, text=text, confidence=confidence.ACOUSTIC_MATCH_CONFIDENCE, alternatives=())


def _compute_filler_ratio(emissions: CtcEmissions) -> float:
    return float(emissions.compute_log_likelihood_ratios(list(FILLER_SPELLINGS)).min())


def _is_confirmed(utterance: Utterance) -> bool:
    return utterance.confidence == confidence.ACOUSTIC_MATCH_CONFIDENCE


def _has_acoustic_words(utterance: Utterance) -> bool:
    """Return whether the acoustic model has shown that `utterance` is no filler."""
    emissions = utterance.emissions
    return _is_confirmed(utterance) or bool(emissions and _compute_filler_ratio(emissions) >= NON_FILLER_MIN_RATIO)


def _remove_repetition(text: str) -> str:
    """Return one copy of the phrase that `text` repeats, or `text`. Whisper often repeats an isolated word."""
    return match[1] if (match := REPETITION_PATTERN.fullmatch(text)) else text


def classify_unmatched(utterance: Utterance, end_of_turn: EndOfTurn) -> UtteranceAnalysis:
    """Classify `utterance` as a filler, unintelligible speech or an unmatched answer."""
    text, words, normalized_text = utterance.text, split_words(utterance.text), normalize_text(utterance.text)
    unintelligible, is_incomplete = Assessment(text, is_intelligible=False), has_incomplete_ending(normalized_text)
    # Whisper transcribes a short "um" as almost any word, but never one with a fricative.
    is_short = utterance.is_spoken and utterance.voiced_s < SHORT_AUDIO_MAX_S and not FRICATIVE.search(normalized_text)
    is_reliable = utterance.has_min_confidence(confidence.RELIABLE_WORDS_MIN_CONFIDENCE)
    may_be_filler = is_short and (not is_reliable or normalized_text in FILLER_MISRECOGNITIONS)
    is_filler_length = len(words) == 1 or (len(words) == 2 and not is_incomplete)
    if may_be_filler and is_filler_length and not _has_acoustic_words(utterance):
        return UtteranceAnalysis(utterance, unintelligible, "incomplete", [])
    unknown_count = sum(not is_english_word(word.split("'")[0]) for word in words)
    is_other_language = len(words) >= OTHER_LANGUAGE_MIN_WORDS and unknown_count >= OTHER_LANGUAGE_MIN_RATE * len(words)
    if not (is_other_language or utterance.has_min_confidence(confidence.UNMATCHED_MIN_CONFIDENCE)):
        return UtteranceAnalysis(utterance, unintelligible, "incomplete" if is_incomplete else "uncertain", words)
    if end_of_turn != "incomplete" and len(words) < SENTENCE_MIN_WORDS:
        end_of_turn = "uncertain"
    polarity = detect_polarity(normalized_text)
    assessment = Assessment(text, is_other_language=is_other_language, polarity=polarity, score=NOT_UNDERSTOOD_SCORE)
    return UtteranceAnalysis(utterance, assessment, end_of_turn, words)
