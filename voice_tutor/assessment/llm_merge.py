"""Merges an LLM's intent and errors into the local assessment."""

from dataclasses import replace

from voice_tutor.assessment.analyzer import UtteranceAnalyzer
from voice_tutor.assessment.grammar_checker import GrammarChecker
from voice_tutor.assessment.llm_corrections import verify_corrections
from voice_tutor.assessment.step_matcher import TurnInput
from voice_tutor.assessment.utterance import Utterance, UtteranceAnalysis
from voice_tutor.dialogue.state import DialogueState
from voice_tutor.domain.dialogue_acts import DialogueAct
from voice_tutor.domain.events import Assessment, LlmAnalysis
from voice_tutor.domain.grammar_errors import GrammarError, is_question
from voice_tutor.nlp.nlu.act_model import Segment
from voice_tutor.nlp.text.normalization import normalize_text, split_clauses, split_words

OFF_TOPIC_MIN_MARGIN = 0.15  # similarity to off-topic examples minus in-scope ones


class LlmMerger:
    def __init__(self, analyzer: UtteranceAnalyzer, checker: GrammarChecker) -> None:
        self._analyzer, self._checker = analyzer, checker

    def merge_intent(
        self, analysis: UtteranceAnalysis, state: DialogueState, llm_analysis: LlmAnalysis, learner_name: str
    ) -> Assessment:
        """Return `analysis.assessment` with the LLM's intent. The LLM cannot reject an accepted answer."""
        utterance, assessment, lesson = analysis.utterance, analysis.assessment, self._analyzer.lesson
        text, intent, has_question_form = utterance.text, llm_analysis.intent, is_question(utterance.text)
        if intent == "off_topic" or llm_analysis.score < lesson.config.model_below:
            return assessment
        if assessment.is_unsure and (segments := self._build_segments(text, state, llm_analysis)):
            turn = TurnInput(utterance, state, learner_name)
            resolved = self._analyzer.interpreter.resolve_segments(segments, turn, [])
            keeps_answers = all(match in resolved.matches for match in assessment.matches)
            has_answer = any(segment.type == "answer" for segment in segments)
            if keeps_answers and resolved.is_understood and (resolved.matches or not has_answer):
                return replace(resolved, text=text, polarity=assessment.polarity, errors=assessment.errors)
        # An open-ended step matches almost any text, including a question from the learner.
        is_open_ended = lesson.scene.get_step(state.step_id).is_open_ended
        is_only_question = is_open_ended and has_question_form and not split_clauses(text)
        if assessment.is_resolved and not (is_only_question and intent == "side_question"):
            return assessment
        if intent == "answer" or not (intent or has_question_form):
            matcher = self._analyzer.interpreter.matcher
            answer = matcher.match_text(TurnInput(utterance, state, learner_name), is_llm_confirmed=True)
            if answer.matches:
                return replace(answer, errors=assessment.errors)
        is_on_topic = self._analyzer.intent_index.compute_off_topic_margin(normalize_text(text)) < OFF_TOPIC_MIN_MARGIN
        is_remark = is_on_topic and (has_question_form or intent == "side_question")
        return (
            Assessment(text, acts=[DialogueAct("question", text)], errors=assessment.errors)
            if is_remark
            else assessment
        )

    def merge_errors(self, utterance: Utterance, errors: list[GrammarError], llm: LlmAnalysis) -> list[GrammarError]:
        """Return `errors` and the verified errors of `llm`."""
        if self._checker.get_reference_sentence(utterance.text):
            return errors
        profanity_pattern = self._analyzer.moderator.profanity_pattern
        proposed = [proposal for proposal in llm.errors if not profanity_pattern.search(normalize_text(proposal[2]))]
        return verify_corrections(proposed, errors, utterance, self._checker.models)

    def _build_segments(self, text: str, state: DialogueState, llm_analysis: LlmAnalysis) -> list[Segment]:
        """Return the acts of `llm_analysis` as the act model would, or none unless they quote all of `text`."""
        quotes = [words for _, words in llm_analysis.acts]
        if not all(map(split_words, quotes)) or split_words(" ".join(quotes)) != split_words(text):
            return []
        local_segments = self._analyzer.interpreter.split_segments(text, state)
        excluded_phrases = tuple(phrase for segment in local_segments for phrase in segment.excluded_phrases)
        return [
            Segment(words, act_type, float(act_type == "answer"), None, excluded_phrases, ())
            for act_type, words in llm_analysis.acts
        ]
