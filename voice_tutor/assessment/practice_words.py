"""Decides whether an utterance attempts the target sentence, and selects words to practise."""

from dataclasses import replace

from rapidfuzz import fuzz
from rapidfuzz.distance import Indel

from voice_tutor.assessment.utterance import Utterance
from voice_tutor.domain.scene import PAUSE_MARKER, split_sentences, strip_pause_markers
from voice_tutor.domain.speech_metrics import PracticeWord, PronunciationResult, ScoredWord
from voice_tutor.nlp.text.lexicon import is_english_word
from voice_tutor.nlp.text.normalization import is_chinese
from voice_tutor.speech.asr import confidence
from voice_tutor.speech.asr.ctc import to_ctc_text
from voice_tutor.speech.pronunciation.scorer import score_pronunciation, split_pronounceable_words
from voice_tutor.speech.pronunciation.variants import MIN_WORD_LETTERS, UNSTRESSED_WORDS

# `fuzz.ratio`, 0 to 100. "sink" counts as an attempt at "think"; "card" does not for "cash".
MIN_WORD_SIMILARITY = 60
MAX_PHRASE_WORDS = 8
# CTC log-likelihood ratio of the greedy transcript over Whisper's, in nats per character.
FREE_ANSWER_MAX_RATIO = 1.0


def score_attempt(utterance: Utterance, sentence: str) -> PronunciationResult | None:
    """Score `utterance`, or return None if its words differ from those of `sentence`.

    Different words would otherwise all be flagged as mispronounced.
    """
    is_confident = utterance.has_min_confidence(confidence.EVIDENCE_MIN_CONFIDENCE)
    if is_confident and _has_different_words(utterance.text, sentence):
        return None
    pronunciation = add_practice_words(score_pronunciation(utterance.emissions, sentence), sentence)
    return pronunciation if pronunciation.is_attempt else None


def score_free_answer(utterance: Utterance, text: str, is_drillable: bool) -> PronunciationResult | None:
    """Score `utterance` against its fluent transcript `text`, or return None unless both recognizers support it.

    A misrecognized word looks like an unclear one, so only a word with an identified error stays flagged.
    """
    emissions = utterance.emissions
    if not emissions or is_chinese(text) or not utterance.has_min_confidence(confidence.EVIDENCE_MIN_CONFIDENCE):
        return None
    if emissions.compute_ratio_per_character(utterance.text) > FREE_ANSWER_MAX_RATIO:
        return None
    pronunciation = score_pronunciation(emissions, text)
    if not pronunciation.is_attempt or pronunciation.other_words:
        return None
    words = [
        word
        if (word.expected or word.heard_as) and _is_practice_candidate(word, text)
        else ScoredWord(word.word, word.score, False, "", word.start_s, word.end_s)
        for word in pronunciation.words
    ]
    pronunciation = replace(pronunciation, words=words)
    return add_practice_words(pronunciation, text) if is_drillable else pronunciation


def add_practice_words(pronunciation: PronunciationResult, sentence: str) -> PronunciationResult:
    practice_words, remaining_words = {}, pronunciation.words
    for phrase in _split_phrases(sentence):
        word_count = len(split_pronounceable_words(phrase))
        phrase_words, remaining_words = remaining_words[:word_count], remaining_words[word_count:]
        for word in phrase_words:
            if word.flagged and _is_practice_candidate(word, sentence):
                time_span = phrase_words[0].start_s, max(item.end_s for item in phrase_words)
                practice_words[word.word.lower()] = PracticeWord(
                    word.word, phrase, word.score, word.sound, 0, *time_span, word.expected, word.heard_as
                )
    return replace(pronunciation, practice_words=list(practice_words.values()))


def _has_different_words(transcript: str, sentence: str) -> bool:
    expected_words, actual_words = to_ctc_text(sentence).split(), to_ctc_text(transcript).split()
    expected_index = actual_index = 0
    for block in Indel.opcodes(expected_words, actual_words).as_matching_blocks():
        expected = "".join(expected_words[expected_index : block.a])
        actual = "".join(actual_words[actual_index : block.b])
        is_mid_sentence = 0 < block.a < len(expected_words)
        if (expected or (actual and is_mid_sentence)) and fuzz.ratio(expected, actual) < MIN_WORD_SIMILARITY:
            return True
        expected_index, actual_index = block.a + block.size, block.b + block.size
    return False


def _split_phrases(text: str) -> list[str]:
    return [
        phrase
        for sentence in split_sentences(text)
        for phrase in (
            sentence.split(PAUSE_MARKER)
            if len(split_pronounceable_words(sentence)) > MAX_PHRASE_WORDS
            else [strip_pause_markers(sentence)]
        )
    ]


def _is_practice_candidate(scored_word: ScoredWord, sentence: str) -> bool:
    """Exclude names, which are never graded, and numbers and abbreviations, whose readings vary."""
    word = scored_word.word
    is_sentence_start = is_english_word(word.lower()) and any(
        part.startswith(word) for part in split_sentences(sentence)
    )
    is_proper_noun = not word[1:].islower() or (word[0].isupper() and not is_sentence_start)
    is_regular_word = word.isascii() and word.isalpha() and len(word) >= MIN_WORD_LETTERS
    return is_regular_word and not is_proper_noun and word.lower() not in UNSTRESSED_WORDS
