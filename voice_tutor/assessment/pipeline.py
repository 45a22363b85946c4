"""Runs the assessment stages in order. No stage calls the pipeline.

1. Choose the transcript (`Utterance`): Whisper's, else a short example, else an expected sentence.
2. Remove its fillers and restarts (`FluentText`).
3. Interpret it (`UtteranceAnalysis`). Stage 1 offers its next candidate only if this fails.
4. Correct it (`TextCorrection`).
5. Verify the errors acoustically (`VerificationResult`).
6. Score the answer, and add its feedback (`Assessment`).
"""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Self

from voice_tutor.assessment.acoustic_verification import VerificationResult, match_expected_sentence
from voice_tutor.assessment.analyzer import UtteranceAnalyzer
from voice_tutor.assessment.chinese_input import replace_chinese_interjections, romanize_names
from voice_tutor.assessment.feedback import add_feedback
from voice_tutor.assessment.grammar_checker import GrammarChecker
from voice_tutor.assessment.homophones import HomophoneNormalizer
from voice_tutor.assessment.llm_merge import LlmMerger
from voice_tutor.assessment.practice_words import score_attempt, score_free_answer
from voice_tutor.assessment.reformulation import add_example, expand_fragment
from voice_tutor.assessment.step_matcher import get_target_sentence
from voice_tutor.assessment.transcript_filter import confirm_short_answer, find_short_answers, needs_confirmation
from voice_tutor.assessment.utterance import Utterance, UtteranceAnalysis, VerificationTiming
from voice_tutor.dialogue.state import DialogueState, expects_yes_or_no
from voice_tutor.domain.dialogue_acts import WORD_REQUEST_TYPES
from voice_tutor.domain.events import Assessment, LlmAnalysis
from voice_tutor.domain.grammar_errors import GrammarError, apply_corrections, is_question
from voice_tutor.domain.lesson import LessonDefinition
from voice_tutor.domain.speech_metrics import PronunciationResult
from voice_tutor.nlp.gec.corrector import TextCorrection
from voice_tutor.nlp.gec.guards import is_rewording
from voice_tutor.nlp.guardrails.moderation import replace_misrecognized_profanity
from voice_tutor.nlp.nlu.intent_index import CommonIntents
from voice_tutor.nlp.text.normalization import (
    has_negation,
    is_gibberish,
    normalize_text,
    normalize_unicode,
    split_clauses,
    split_words,
)
from voice_tutor.nlp.text_models import TextModels
from voice_tutor.speech.asr import confidence

# Thresholds on the probability that an answer is correct once its known errors are corrected.
SIMPLE_MIN_PROBABILITY = 0.5
DIFFICULT_MAX_PROBABILITY = 0.2

# An activity's own criteria for an answer, which are applied to each interpretation.
AnswerFilter = Callable[[UtteranceAnalyzer, UtteranceAnalysis, DialogueState], UtteranceAnalysis]


class Assessor:
    def __init__(
        self,
        lesson: LessonDefinition,
        common_intents: CommonIntents,
        models: TextModels,
        answer_filter: AnswerFilter | None = None,
    ) -> None:
        self._lesson, self._scene, self._corrector = lesson, lesson.scene, models.corrector
        self._answer_filter, self._learner_name = answer_filter, ""
        self._normalize_homophones = HomophoneNormalizer(lesson.scene)
        self._analyzer = UtteranceAnalyzer(lesson, common_intents, models)
        self._checker = GrammarChecker(lesson, models)
        self._llm_merger = LlmMerger(self._analyzer, self._checker)

    def bind_learner(self, name: str) -> Self:
        """Return a shallow copy for the learner `name` that shares the stages."""
        assessor = copy(self)
        assessor._learner_name = name
        return assessor

    def warm_up(self) -> None:
        """Assess an ungrammatical sentence, so that every model does its slow first inference."""
        self.assess_utterance(Utterance("Here come a first sentence."), self._create_warm_up_state())

    def _create_warm_up_state(self) -> DialogueState:
        return DialogueState(0, self._scene.steps[0].id)

    def assess_utterance(self, utterance: Utterance, state: DialogueState) -> UtteranceAnalysis:
        """Assess `utterance`. Speech without emissions gets no errors, but a `verification_timing`."""
        utterance = self._normalize_transcript(utterance, state)
        if blocked_analysis := self._moderate_utterance(utterance, state):
            return blocked_analysis
        analysis = self._interpret_best_transcript(utterance, state)
        if analysis.assessment.command or not analysis.words:
            return analysis
        if any(act.type in WORD_REQUEST_TYPES for act in analysis.assessment.acts):  # a word request is not corrected
            return self._score_answer(analysis, state, [])
        if utterance.is_spoken and not utterance.emissions:
            timing = self._choose_verification_timing(analysis, state)
            return replace(self._score_answer(analysis, state, []), verification_timing=timing)
        if not analysis.assessment.is_answer:
            return analysis
        verification = self._checker.verify_utterance(analysis.utterance, state)
        return self._score_verified_answer(analysis, state, verification)

    def assess_pronunciation(self, analysis: UtteranceAnalysis, state: DialogueState) -> PronunciationResult | None:
        """Score an error-free utterance whose words are known or certain enough; else None."""
        assessment, utterance = analysis.assessment, analysis.original_utterance
        if not (utterance and assessment.is_grammatical) or assessment.command or assessment.pronunciation:
            return None
        if self.expects_name(state):
            return None
        if state.retry and assessment.repeats_target:
            return score_attempt(utterance, state.retry.target_sentence)
        if reference_sentence := self._checker.get_reference_sentence(utterance.text):
            return score_attempt(utterance, reference_sentence)
        if not assessment.is_understood or assessment.is_blocked_input or self._lesson.placement:
            return None
        # The drill has the tutor say the sentence, so it must not contain an undetected error.
        is_drillable = self._corrector.compute_correct_probability(assessment.text) > SIMPLE_MIN_PROBABILITY
        return score_free_answer(utterance, assessment.text, is_drillable)

    def estimate_difficulty(self, analysis: UtteranceAnalysis) -> tuple[bool, bool]:
        """Return (is difficult to diagnose, is simple and correct) for the answer in `analysis`."""
        assessment = analysis.assessment
        text = apply_corrections(assessment.text, assessment.errors)
        if self._checker.get_reference_sentence(text) or assessment.command:
            return False, True
        probability = self._corrector.compute_correct_probability(text)
        has_extra_question = any(map(is_question, split_clauses(text)[1:]))
        is_reworded = assessment.needs_rewrite or is_rewording(split_words(assessment.text), split_words(text))
        is_difficult = probability < DIFFICULT_MAX_PROBABILITY or len(assessment.errors) > 1 or is_reworded
        is_simple = probability > SIMPLE_MIN_PROBABILITY and not (has_extra_question or assessment.needs_rewrite)
        return is_difficult, is_simple

    def merge_llm_analysis(
        self, analysis: UtteranceAnalysis, state: DialogueState, llm_analysis: LlmAnalysis
    ) -> UtteranceAnalysis:
        """Merge the intent and the verified errors of `llm_analysis`, and score the answer again."""
        local = analysis.assessment
        is_final = local.repeats_target or local.command or local.is_blocked_input
        if is_final or not local.is_intelligible or is_gibberish(local.text):
            return analysis
        utterance = replace(analysis.utterance, text=local.text)
        merged = self._llm_merger.merge_intent(
            replace(analysis, utterance=utterance), state, llm_analysis, self._learner_name
        )
        merged = replace(merged, needs_rewrite=False, corrected_text="", recast="", disfluent_text=local.disfluent_text)
        analysis = replace(analysis, utterance=replace(utterance, text=local.verbatim_text), assessment=merged)
        if not merged.is_understood:
            return analysis
        errors = self._llm_merger.merge_errors(utterance, merged.errors, llm_analysis)
        needs_rewrite = not errors and (
            local.needs_rewrite
            or (
                not local.is_understood and self._checker.verify_utterance(utterance, state).correction.is_uncorrectable
            )
        )
        return self._score_answer(analysis, state, errors, needs_rewrite)

    def expects_name(self, state: DialogueState) -> bool:
        slot = self._scene.details.get(self._scene.get_step(state.step_id).detail)
        return bool(slot and slot.kind == "name")

    def _moderate_utterance(self, utterance: Utterance, state: DialogueState) -> UtteranceAnalysis | None:
        return self._analyzer.moderate_utterance(utterance, state)

    def _normalize_transcript(self, utterance: Utterance, state: DialogueState) -> Utterance:
        text = replace_chinese_interjections(normalize_unicode(utterance.text))
        if self.expects_name(state):
            text = romanize_names(text)
        if utterance.is_spoken:
            text = self._normalize_homophones(text, expects_yes_or_no(self._lesson, state))
            text = replace_misrecognized_profanity(text)
        return replace(utterance, text=text)

    def _interpret_best_transcript(self, utterance: Utterance, state: DialogueState) -> UtteranceAnalysis:
        analysis = self._interpret_transcript(utterance, state)
        examples = self._analyzer.examples_by_step[state.step_id]
        if needs_confirmation(analysis) and (confirmed := confirm_short_answer(utterance, examples)):
            return self._interpret_transcript(self._normalize_transcript(confirmed, state), state)
        if not analysis.words:
            for short_answer in find_short_answers(utterance, examples):
                candidate = self._interpret_transcript(short_answer, state)
                if candidate.assessment.is_resolved and not self._checker.correct_text(short_answer.text, state).errors:
                    return candidate
        if not analysis.assessment.is_resolved and (text := self._match_expected_sentence(utterance, state)):
            return self._interpret_transcript(Utterance(text, confidence.ACOUSTIC_MATCH_CONFIDENCE), state)
        return analysis

    def _match_expected_sentence(self, utterance: Utterance, state: DialogueState) -> str:
        """Return the expected sentence that `utterance.emissions` match, or "". Whisper misrecognizes beginners."""
        if not (emissions := utterance.emissions):
            return ""
        if (card := self._lesson.cards_by_step.get(state.step_id)) and not state.retry:
            card_sentences = [card.correction.learner_text, card.correction.corrected_text]
            original_ratio, corrected_ratio = emissions.compute_log_likelihood_ratios(card_sentences)
            if original_ratio < corrected_ratio:
                return ""
        answers = self._scene.get_step(state.step_id).answers
        expected_sentences = [text for answer in answers for text in self._scene.get_correct_answers(answer)]
        return match_expected_sentence(utterance, emissions, get_target_sentence(state), expected_sentences)

    def _interpret_transcript(self, utterance: Utterance, state: DialogueState) -> UtteranceAnalysis:
        fluent = self._checker.remove_disfluencies(utterance.text, state)
        analysis = self._analyzer.analyze_utterance(utterance, fluent.text, state, self._learner_name)
        return self._answer_filter(self._analyzer, analysis, state) if self._answer_filter else analysis

    def _choose_verification_timing(self, analysis: UtteranceAnalysis, state: DialogueState) -> VerificationTiming:
        if analysis.end_of_turn == "incomplete":
            return None
        is_second_attempt = state.retry and state.retry.pending_assessment
        if not analysis.assessment.is_resolved or analysis.end_of_turn == "uncertain" or is_second_attempt:
            return "before"
        text, utterance = analysis.assessment.text, analysis.utterance
        if self._checker.is_known_correct(text, state):
            return "after"
        # "Want" may be recognized as "won't", and a reply to the opposite cannot be retracted.
        if len({has_negation(normalize_text(hypothesis)) for hypothesis in (text, *utterance.alternatives)}) > 1:
            return "before"
        correction = self._checker.correct_text(utterance.text, state)
        return "before" if correction.errors or correction.is_uncorrectable else "after"

    def _score_verified_answer(
        self, analysis: UtteranceAnalysis, state: DialogueState, verification: VerificationResult
    ) -> UtteranceAnalysis:
        """Apply `verification`. An unmatched answer keeps its score, and a revised transcript must still match."""
        correction, is_revised = verification.correction, verification.text != analysis.utterance.text
        if not analysis.assessment.is_understood:
            return (
                analysis
                if is_revised or not correction.errors
                else self._score_unmatched_answer(analysis, state, correction)
            )
        if is_revised:
            revised = self._interpret_transcript(replace(analysis.utterance, text=verification.text), state)
            if not revised.assessment.is_understood or revised.assessment.command:
                return self._score_answer(analysis, state, [])
            analysis = replace(revised, end_of_turn=analysis.end_of_turn)
        elif verification.status == "unsure" and not (
            correction.is_uncorrectable or analysis.assessment.repeats_target
        ):
            return replace(analysis, assessment=Assessment(verification.text, is_intelligible=False))
        if correction.errors:
            analysis = replace(analysis, assessment=_use_fluent_text(analysis.assessment, correction))
        return self._score_answer(analysis, state, correction.errors, correction.is_uncorrectable)

    def _score_unmatched_answer(
        self, analysis: UtteranceAnalysis, state: DialogueState, correction: TextCorrection
    ) -> UtteranceAnalysis:
        """Interpret the corrected text, since the errors may be why the answer matched nothing."""
        retried = self._interpret_transcript(
            replace(analysis.utterance, text=correction.corrected_text), state
        ).assessment
        is_answer = retried.is_understood and not (retried.command or state.step_id in self._lesson.cards_by_step)
        assessment = _use_fluent_text(
            replace(retried, repeats_target=False) if is_answer else analysis.assessment, correction
        )
        graded = add_feedback(self._scene, assessment, correction.errors, analysis.utterance)
        return replace(
            analysis, assessment=graded if graded.is_understood else replace(graded, score=analysis.assessment.score)
        )

    def _score_answer(
        self, analysis: UtteranceAnalysis, state: DialogueState, errors: list[GrammarError], needs_rewrite: bool = False
    ) -> UtteranceAnalysis:
        if not analysis.assessment.is_understood:
            return analysis
        assessment = add_feedback(self._scene, analysis.assessment, errors, analysis.utterance)
        if needs_rewrite:
            assessment = add_example(self._lesson, state, assessment, self._analyzer.intent_index, self._corrector)
        elif not errors:
            assessment = expand_fragment(assessment, state, self._analyzer.intent_index)
        return replace(analysis, assessment=assessment)


def _use_fluent_text(assessment: Assessment, correction: TextCorrection) -> Assessment:
    """Set the text to which the errors of `correction` refer."""
    text, verbatim_text = correction.fluent.text, correction.fluent.verbatim_text
    return replace(assessment, text=text, disfluent_text=verbatim_text * (verbatim_text != text))
