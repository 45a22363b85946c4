"""The interpretation stage: finds the meaning of one transcript, and whether the turn is complete."""

from dataclasses import replace

from voice_tutor.assessment.chinese_input import ChineseInterpreter
from voice_tutor.assessment.interpreter import UtteranceInterpreter
from voice_tutor.assessment.scoring import NOT_UNDERSTOOD_SCORE
from voice_tutor.assessment.step_matcher import TurnInput
from voice_tutor.assessment.transcript_filter import classify_unmatched, is_noise, may_be_answer
from voice_tutor.assessment.utterance import Utterance, UtteranceAnalysis
from voice_tutor.dialogue.state import DialogueState
from voice_tutor.domain.events import Assessment
from voice_tutor.domain.lesson import LessonDefinition
from voice_tutor.nlp.end_of_turn import OPENING_PHRASE, EndOfTurn, EndOfTurnDetector
from voice_tutor.nlp.guardrails.moderation import InputModerator
from voice_tutor.nlp.nlu.intent_index import CommonIntents, IntentIndex
from voice_tutor.nlp.nlu.slots import extract_slot
from voice_tutor.nlp.text.normalization import is_chinese, is_gibberish, normalize_text, split_clauses, split_words
from voice_tutor.nlp.text_models import TextModels
from voice_tutor.speech.asr import confidence


class UtteranceAnalyzer:
    def __init__(self, lesson: LessonDefinition, common_intents: CommonIntents, models: TextModels) -> None:
        self.lesson = lesson
        self.intent_index = index = IntentIndex(lesson.scene, common_intents, models.embedder)
        self.interpreter = UtteranceInterpreter(lesson, index, models.act_model)
        self._chinese_interpreter = ChineseInterpreter(lesson, index, self.interpreter, models.corrector)
        self.moderator = InputModerator(models.safety, models.embedder, index.in_scope_embeddings)
        self.examples_by_step = {intent.step.id: set(intent.examples) for intent in index.intents if intent.step}
        self._end_of_turn_detector = EndOfTurnDetector(models.language_model)
        self._chinese_commands = {
            normalize_text(example): command
            for command, examples in common_intents.commands.items()
            for example in filter(is_chinese, examples)
        }

    def moderate_utterance(self, utterance: Utterance, state: DialogueState) -> UtteranceAnalysis | None:
        """Return the final analysis if `utterance` is abuse or prompt injection, else None."""
        text, is_intelligible = utterance.text, utterance.has_min_confidence(confidence.UNMATCHED_MIN_CONFIDENCE)
        if not (is_intelligible and self.moderator.is_blocked_input(text)):
            return None
        if not (split_clauses(text) or self.moderator.has_blocked_pattern(text)):
            # A question about a word can resemble an injection. Its reply is only a dictionary entry.
            request = self.analyze_utterance(replace(utterance, confidence=None), text, state, "").assessment
            if request.command == "query" and all(act.entry and not act.translated_sentence for act in request.acts):
                return None
        assessment = Assessment(text, is_blocked_input=True, score=NOT_UNDERSTOOD_SCORE)
        end_of_turn = self._end_of_turn_detector.classify_text(text, text, is_understood=False, is_known_complete=False)
        return UtteranceAnalysis(utterance, assessment, end_of_turn, split_words(text))

    def analyze_utterance(
        self, utterance: Utterance, fluent_text: str, state: DialogueState, learner_name: str
    ) -> UtteranceAnalysis:
        """Return the intent and end of turn of `utterance`, whose words without disfluencies are `fluent_text`."""
        text, words = utterance.text, split_words(utterance.text)
        if is_noise(utterance):
            return UtteranceAnalysis(utterance, Assessment(text, is_intelligible=False), "incomplete", [])
        if is_chinese(text):
            return UtteranceAnalysis(utterance, self._interpret_chinese(text, state), "complete", words)
        if is_gibberish(text):
            return classify_unmatched(utterance, "complete")
        assessment = self.interpreter.interpret_utterance(
            TurnInput(replace(utterance, text=fluent_text), state, learner_name)
        )
        assessment = replace(assessment, disfluent_text=text * (text != fluent_text))
        is_expected = normalize_text(fluent_text) in self.examples_by_step[state.step_id] or assessment.repeats_target
        end_of_turn = self.detect_end_of_turn(assessment, state, is_expected) if utterance.is_spoken else "complete"
        if assessment.is_resolved and may_be_answer(utterance, is_expected):
            return UtteranceAnalysis(utterance, assessment, end_of_turn, words)
        unmatched = classify_unmatched(utterance, end_of_turn)
        is_reliable = utterance.has_min_confidence(confidence.RELIABLE_WORDS_MIN_CONFIDENCE)
        if (
            assessment.is_understood
            and unmatched.assessment.is_answer
            and is_reliable
            and may_be_answer(utterance, False)
        ):
            return replace(unmatched, assessment=assessment)
        return unmatched

    def _interpret_chinese(self, text: str, state: DialogueState) -> Assessment:
        if command := self._chinese_commands.get(normalize_text(text)):
            return Assessment(text, is_other_language=True, command=command)
        return self._chinese_interpreter.interpret_text(text, state)

    def detect_end_of_turn(self, assessment: Assessment, state: DialogueState, is_known_complete: bool) -> EndOfTurn:
        text, scene = assessment.text, self.lesson.scene
        end_of_turn = self._end_of_turn_detector.classify_text(
            text, assessment.verbatim_text, assessment.is_resolved, is_known_complete
        )
        slot = scene.details.get(scene.get_step(state.step_id).detail)
        if end_of_turn != "complete" and slot and slot.kind == "name" and extract_slot(slot, text, is_requested=True):
            return "opener"  # the language model cannot detect the end of a foreign name
        return "opener" if end_of_turn == "complete" and OPENING_PHRASE.fullmatch(normalize_text(text)) else end_of_turn
