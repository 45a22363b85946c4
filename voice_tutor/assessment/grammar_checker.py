"""The disfluency, correction and verification stages: the lesson's known sentences first, then the corrector."""

from functools import partial

from voice_tutor.assessment.acoustic_verification import VerificationResult, verify_grammar
from voice_tutor.assessment.step_matcher import get_target_sentence
from voice_tutor.assessment.utterance import Utterance
from voice_tutor.dialogue.state import DialogueState, get_current_question
from voice_tutor.domain.grammar_errors import SentenceCorrection
from voice_tutor.domain.lesson import LessonDefinition
from voice_tutor.nlp.gec.construction_detector import detect_time_reference
from voice_tutor.nlp.gec.corrector import TextCorrection, compare_texts
from voice_tutor.nlp.text.disfluency import FluentText, remove_words
from voice_tutor.nlp.text.normalization import normalize_text
from voice_tutor.nlp.text.sentences import parse_words
from voice_tutor.nlp.text_models import TextModels

MIN_RESTART_WORDS = 3


class GrammarChecker:
    def __init__(self, lesson: LessonDefinition, models: TextModels) -> None:
        self._lesson, self.models = lesson, models
        self._reference_sentences = {normalize_text(text): text for text in lesson.scene.get_correct_sentences()}

    def get_reference_sentence(self, text: str) -> str | None:
        """Return the scene's correct sentence that has the same words as `text`, if any."""
        return self._reference_sentences.get(normalize_text(text))

    def is_known_correct(self, text: str, state: DialogueState) -> bool:
        """Return whether `text` is a reference sentence or the target sentence of `state.retry`."""
        is_target = state.retry is not None and normalize_text(text) == normalize_text(get_target_sentence(state))
        return is_target or normalize_text(text) in self._reference_sentences

    def _get_answered_question(self, state: DialogueState) -> str:
        """Return "" if the goal is to ask: after the tutor's question, a faulty one reads as an answer."""
        is_asking = self._lesson.scene.get_step(state.step_id).learner_leads
        return "" if is_asking else get_current_question(self._lesson, state)

    def remove_disfluencies(self, text: str, state: DialogueState) -> FluentText:
        """Return `text` without fillers and restarts. A short or known sentence needs no model."""
        words = parse_words(text)
        if len(words) < MIN_RESTART_WORDS or self.is_known_correct(text, state):
            return remove_words(text, [word for word in words if word.is_filler and normalize_text(text)])
        return self.models.corrector.remove_disfluencies(text, self._get_answered_question(state))

    def correct_text(self, text: str, state: DialogueState) -> TextCorrection:
        """Return the unverified correction of `text`."""
        fluent, card = self.remove_disfluencies(text, state), self._lesson.cards_by_step.get(state.step_id)
        if card and fluent.text == card.correction.learner_text:
            return TextCorrection(fluent, card.correction.errors)
        if self.is_known_correct(fluent.text, state):
            return TextCorrection(fluent)
        correction = self.models.corrector.correct_text(text, self._get_answered_question(state))
        if card and _misses_correction(correction.corrected_text, card.correction):
            return TextCorrection(fluent, compare_texts(fluent.text, card.correction.corrected_text))
        return correction

    def verify_utterance(self, utterance: Utterance, state: DialogueState) -> VerificationResult:
        """Return the errors in `utterance` that its emissions, if any, support."""
        return verify_grammar(utterance, partial(self.correct_text, state=state), self.models.language_model)


def _misses_correction(text: str, correction: SentenceCorrection) -> bool:
    """Return whether the review attempt `text` repeats an error of `correction`, or changes its tense."""
    edits = {
        (error.original.lower(), error.replacement.lower()) for error in compare_texts(text, correction.corrected_text)
    }
    original_edits = compare_texts(correction.learner_text, correction.corrected_text)
    return any((error.original.lower(), error.replacement.lower()) in edits for error in original_edits) or (
        detect_time_reference(text) != detect_time_reference(correction.corrected_text)
    )
