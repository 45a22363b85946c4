"""Verifies LLM-proposed grammar corrections, since an LLM also edits correct English."""

import re

from voice_tutor.assessment.acoustic_verification import is_confirmed_by_audio
from voice_tutor.assessment.homophones import are_homophones
from voice_tutor.assessment.utterance import Utterance
from voice_tutor.domain.grammar_errors import ErrorType, GrammarError, apply_corrections
from voice_tutor.nlp.gec.corrector import compare_texts
from voice_tutor.nlp.gec.guards import list_lost_content_words, preserves_meaning
from voice_tutor.nlp.text.lexicon import is_english_word
from voice_tutor.nlp.text.normalization import normalize_unicode
from voice_tutor.nlp.text.sentences import parse_words
from voice_tutor.nlp.text_models import TextModels

MAX_PROPOSALS = 5
# Higher than the corrector's own threshold, since the LLM is a second opinion.
INCORRECT_MAX_PROBABILITY = 0.4
MIN_LIKELIHOOD_GAIN = 4.0  # nats; shows a wrong word in a grammatical sentence
# A paraphrase can also be much likelier, so the gain does not count for a sentence that is almost certainly correct.
WRONG_WORD_MAX_PROBABILITY = 0.97


def verify_corrections(
    proposed: list[tuple[ErrorType, str, str]],
    local_errors: list[GrammarError],
    utterance: Utterance,
    models: TextModels,
) -> list[GrammarError]:
    """Return `local_errors` with the `proposed` edits, if these make a wrong sentence wholly correct."""
    text, errors = utterance.text, list(local_errors)
    for _, original, replacement in proposed[:MAX_PROPOSALS]:
        for error in _locate_errors(text, normalize_unicode(original), normalize_unicode(replacement)):
            is_audible = not utterance.is_spoken or (
                not are_homophones(error.original, error.replacement) and is_confirmed_by_audio(utterance, error)
            )
            if is_audible and not any(error.start < other.end and other.start < error.end for other in errors):
                errors.append(error)
    text_before, text_after = apply_corrections(text, local_errors), apply_corrections(text, errors)
    if errors == local_errors or not models.corrector.is_correct(text_after):
        return local_errors
    gain = models.language_model.compute_log_likelihood(text_after) - models.language_model.compute_log_likelihood(
        text_before
    )
    max_probability = WRONG_WORD_MAX_PROBABILITY if gain >= MIN_LIKELIHOOD_GAIN else INCORRECT_MAX_PROBABILITY
    return errors if models.corrector.compute_correct_probability(text_before) < max_probability else local_errors


def _locate_errors(text: str, original: str, replacement: str) -> list[GrammarError]:
    """Return the edits that replace the only `original` in `text`, or [] if they would change its meaning."""
    original, replacement = original.strip('".?!, '), replacement.strip('".?!, ')
    corrected_text, match_count = re.subn(
        rf"(?<![\w']){re.escape(original)}(?![\w'])", lambda _: replacement, text, flags=re.I
    )
    words, corrected_words = ([word.lower for word in parse_words(side)] for side in (text, corrected_text))
    is_valid = (
        original
        and match_count == 1
        and all(map(is_english_word, list_lost_content_words(corrected_words, words)))
        and preserves_meaning(parse_words(text), corrected_words)
    )
    return compare_texts(text, corrected_text) if is_valid else []
