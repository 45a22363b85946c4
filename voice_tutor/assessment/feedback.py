"""Adds the score, ranked errors and correction text to an assessment."""

import re
from dataclasses import replace

from voice_tutor.assessment import scoring
from voice_tutor.assessment.utterance import Utterance
from voice_tutor.domain.events import Assessment
from voice_tutor.domain.grammar_errors import GrammarError, group_errors_by_sentence
from voice_tutor.domain.scene import Scene
from voice_tutor.nlp.gec.construction_detector import detect_constructions
from voice_tutor.nlp.gec.recast import build_recast

MAX_FULL_QUOTE_WORDS = 8


def add_feedback(scene: Scene, assessment: Assessment, errors: list[GrammarError], utterance: Utterance) -> Assessment:
    text = assessment.text
    assessment = replace(
        assessment,
        used_targets=scoring.find_targets(scene, text),
        correct_constructions=[
            error_type
            for error_type in detect_constructions(text)
            if all(found_error.type != error_type for found_error in errors)
        ],
        score=scoring.compute_score(scene, replace(utterance, text=text), errors),
    )
    if not errors:
        return assessment
    ranked_errors = sorted(errors, key=lambda error: -scoring.compute_error_penalty(scene, text, error))
    correction = group_errors_by_sentence(text, ranked_errors)[0]
    return replace(
        assessment,
        errors=ranked_errors,
        error_excerpt=_quote_error_context(correction.learner_text, correction.errors[0]),
        corrected_text=correction.corrected_text,
        recast=build_recast(correction.learner_text, correction.errors),
    )


def _quote_error_context(sentence: str, error: GrammarError) -> str:
    """Return `sentence` if it is short, else the clause with `error`, else `error` with two words on each side.

    The excerpt does not end in an article.
    """
    before, after = sentence[: error.start], sentence[error.end :]
    clause = before.rpartition(", ")[2] + error.original + after.partition(",")[0]
    neighbors = (
        re.findall(r"(?:[\w']+ ){0,2}$", before)[0]
        + error.original
        + re.findall(r"^(?: [\w']+){0,2}(?:(?:(?<= a)|(?<= an)|(?<= my)|(?<= the)) [\w']+)?(?: [A-Z][a-z]+)*", after)[0]
    )
    quotes = (quote for quote in (sentence, clause) if 1 < len(quote.split()) <= MAX_FULL_QUOTE_WORDS)
    return next(quotes, neighbors).rstrip(".?!, ")
