"""Computes an answer's score, from 0 to 100, and the penalty of each grammar error."""

import numpy as np

from voice_tutor.assessment.utterance import Utterance
from voice_tutor.domain.grammar_errors import ErrorType, GrammarError, apply_corrections
from voice_tutor.domain.scene import Scene
from voice_tutor.nlp.text.normalization import normalize_text
from voice_tutor.speech.asr import confidence

NOT_UNDERSTOOD_SCORE = 20
MIN_UNDERSTOOD_SCORE = 50
REWRITE_SCORE = 55
MINOR_ERROR_MIN_SCORE = 75
CLARITY_PENALTY_RANGE = (15, 0)
TARGET_ERROR_PENALTY = 30
ERROR_PENALTIES: dict[ErrorType, int] = {
    "article": 10,
    "plural": 10,
    "tense": 15,
    "agreement": 15,
    "preposition": 15,
    "pronoun": 15,
    "verb_form": 20,
    "word_choice": 20,
    "missing_word": 30,
    "word_order": 30,
}


def find_targets(scene: Scene, text: str) -> list[str]:
    padded_text = f" {normalize_text(text)} "
    return [
        target.say
        for target in scene.targets
        if any(f" {normalize_text(form)} " in padded_text for form in target.forms)
    ]


def compute_error_penalty(scene: Scene, text: str, error: GrammarError) -> int:
    """An error in one of the scene's target expressions costs at least `TARGET_ERROR_PENALTY`."""
    restored_targets = set(find_targets(scene, apply_corrections(text, [error]))) - set(find_targets(scene, text))
    return max(ERROR_PENALTIES[error.type], TARGET_ERROR_PENALTY if restored_targets else 0)


def compute_score(scene: Scene, utterance: Utterance, errors: list[GrammarError]) -> int:
    """Score an understood answer. Low ASR confidence lowers the score but causes no correction."""
    grammar_score = 100 - sum(compute_error_penalty(scene, utterance.text, error) for error in errors)
    asr_confidence = utterance.confidence or 0
    clarity_penalty = round(np.interp(asr_confidence, confidence.CLARITY_CONFIDENCE_RANGE, CLARITY_PENALTY_RANGE))
    return max(
        grammar_score - clarity_penalty,
        MINOR_ERROR_MIN_SCORE if grammar_score >= MINOR_ERROR_MIN_SCORE else MIN_UNDERSTOOD_SCORE,
    )
