"""Assesses a turn of a free conversation, in which any English is an answer."""

import re
from dataclasses import replace
from functools import cached_property

import numpy as np

from voice_tutor.assessment.analyzer import UtteranceAnalyzer
from voice_tutor.assessment.pipeline import Assessor
from voice_tutor.assessment.step_matcher import get_target_sentence
from voice_tutor.assessment.transcript_filter import may_be_answer
from voice_tutor.assessment.utterance import Utterance, UtteranceAnalysis
from voice_tutor.content.toml_files import load_prompt_file
from voice_tutor.content.topics import load_topics
from voice_tutor.dialogue.state import DialogueState, TalkState
from voice_tutor.dialogue.talk import get_talk_state
from voice_tutor.domain.events import AnswerMatch, Assessment
from voice_tutor.domain.lesson import LessonDefinition
from voice_tutor.domain.scene import LocalizedText
from voice_tutor.domain.talk import TalkIntent, TalkQuestion, TalkTurn
from voice_tutor.nlp.nlu.conversation_model import TalkReading
from voice_tutor.nlp.nlu.intent_index import CommonIntents
from voice_tutor.nlp.nlu.topic_matcher import TopicMatcher, extract_subject
from voice_tutor.nlp.text.lexicon import WORD_CLASSES, extract_content_words
from voice_tutor.nlp.text.normalization import is_chinese, is_gibberish, normalize_text, split_words
from voice_tutor.nlp.text_models import TextModels
from voice_tutor.speech.asr import confidence

# An intent that needs this probability would do harm if it were wrong.
MIN_PROBABILITIES: dict[TalkIntent, float] = {"farewell": 0.6, "digression": 0.8, "change_topic": 0.6}
CERTAIN_FAREWELL_MIN_PROBABILITY = 0.93  # below it, the tutor asks before it ends the conversation
COMMAND_MIN_PROBABILITY = 0.3  # the interpreter has already found one
CRISIS_MIN_PROBABILITY = 0.6
MISUSE_MIN_PROBABILITY = 0.5
REACTION_MIN_PROBABILITY = 0.6
TRIGGER_MIN_LOGIT = 0.5
ANSWERED_MIN_LOGIT = -0.7  # a question that is skipped needlessly costs little
TUTOR_ANSWER_MIN_LOGIT = 0.0
REJECTION_PATTERN = re.compile(r"n't\b|\b(not|no|tired|enough|boring|else|other|another|different)\b")
SUBJECT_PATTERN = re.compile(r"(?i)\b(about|to|discuss) (?!(this|that|it|talk|change|something)\b)[^.?!]+[.?!]*$")
MAX_SHORT_ANSWER_WORDS = 3
MIN_FUNCTION_WORDS = 2
MAX_EARLIER_ANSWERS = 2  # checked in a pass each
MAX_LEXICAL_CANDIDATES = 12
MAX_TUTOR_ANSWERS = 3  # checked in a pass each
# Cosine similarities.
EARLIER_ANSWER_MIN_SIMILARITY = 0.3
NEW_TOPIC_MIN_SIMILARITY = 0.45
SAME_QUESTION_MIN_SIMILARITY = 0.85
RELATED_QUESTION_MIN_SIMILARITY = 0.62


class TalkAssessor(Assessor):
    def __init__(self, lesson: LessonDefinition, common_intents: CommonIntents, models: TextModels) -> None:
        super().__init__(lesson, common_intents, models, _TalkInterpreter(models).interpret_turn)
        self._model, self._crisis_pattern = models.conversation_model, models.safety.crisis_pattern

    def _moderate_utterance(self, utterance: Utterance, state: DialogueState) -> UtteranceAnalysis | None:
        """Return the final analysis of a crisis or of misuse, else None."""
        text, question = utterance.text, get_talk_state(state).question
        triggers = tuple(follow_up.trigger for follow_up in question.follow_ups)
        if not (split_words(text) and utterance.has_min_confidence(confidence.UNMATCHED_MIN_CONFIDENCE)):
            return None
        intents = self._model.read_turn(text, question.text.en, triggers).intents
        if intents["crisis"] >= CRISIS_MIN_PROBABILITY or re.search(self._crisis_pattern, text):
            return UtteranceAnalysis(utterance, Assessment(text, command="crisis"), "uncertain", split_words(text))
        # The moderator's harmless examples are a scene's, so it suspects small talk unless the model does too.
        is_suspect = intents["misuse"] >= MISUSE_MIN_PROBABILITY or self._analyzer.moderator.has_blocked_pattern(text)
        return super()._moderate_utterance(utterance, state) if is_suspect else None

    def _create_warm_up_state(self) -> DialogueState:
        topic = next(iter(load_topics().values()))
        return replace(super()._create_warm_up_state(), talk=TalkState(topic.id, topic.questions[0]))


class _TalkInterpreter:
    def __init__(self, models: TextModels) -> None:
        self._model, self._embedder, self._topics = models.conversation_model, models.embedder, load_topics()
        self._topic_matcher = TopicMatcher(self._topics, models.embedder)
        self._questions = {question.id: question for topic in self._topics.values() for question in topic.all_questions}
        self._persona = [
            TalkQuestion("", LocalizedText(en=text), LocalizedText(en=""), answer)
            for text, answer in load_prompt_file("talk")["persona"].items()
        ]

    @cached_property
    def _lexicon(self) -> list[tuple[TalkQuestion, frozenset[str]]]:
        """Each of the bank's questions, with the content words of its text and of the tutor's answer."""
        questions = self._questions.values()
        return [(other, extract_content_words(f"{other.text.en} {other.tutor_answer}")) for other in questions]

    def interpret_turn(
        self, analyzer: UtteranceAnalyzer, analysis: UtteranceAnalysis, state: DialogueState
    ) -> UtteranceAnalysis:
        """Return `analysis` as an answer, unless it is a command, a word request, or not intelligible English."""
        assessment, talk, text = analysis.assessment, get_talk_state(state), analysis.assessment.text
        is_mixed = is_chinese(text) and bool(assessment.acts) and bool(re.search("[A-Za-z]{2}", text))
        # Names count as unknown words, so English function words overrule `is_other_language`.
        function_word_count = sum(word in WORD_CLASSES["closed"] for word in analysis.words)
        is_foreign = assessment.is_other_language and function_word_count < MIN_FUNCTION_WORDS
        is_english = assessment.is_intelligible and not (is_chinese(text) or is_foreign)
        if not (is_english or is_mixed) or is_gibberish(text) or not analysis.words:
            return analysis
        answer = Assessment(
            text,
            polarity=assessment.polarity,
            matches=[AnswerMatch(state.step_id, 0)],
            repeats_target=assessment.repeats_target,
            disfluent_text=assessment.disfluent_text,
        )
        is_own_example = state.retry and state.retry.reason == "model" and not _is_target(text, state)
        if is_own_example or not assessment.repeats_target:
            triggers = tuple(follow_up.trigger for follow_up in talk.question.follow_ups)
            reading = self._model.read_turn(text, talk.question.text.en, triggers)
            if _is_command(assessment, reading, state):
                return analysis
            if not (assessment.is_resolved or may_be_answer(analysis.utterance, is_expected=False)):
                return replace(analysis, assessment=replace(assessment, acts=[]))
            small_talk = [reply for act in assessment.acts for reply in act.replies[:1]]
            word_acts = [
                act for act in assessment.acts if act.entry and (is_mixed or act.entry.word in reading.question.lower())
            ]
            if word_acts and not is_mixed:  # they answer the question
                reading = replace(reading, question="")
            turn = self._build_turn(text, reading, talk, "".join(small_talk[:1]))
            if turn.intent == "farewell" and reading.intents["farewell"] < CERTAIN_FAREWELL_MIN_PROBABILITY:
                return replace(analysis, assessment=Assessment(text, command="stop"))
            answer = replace(answer, talk=turn, acts=word_acts, repeats_target=False)
        if not analysis.utterance.is_spoken:
            return replace(analysis, assessment=answer)
        # A whole sentence is often only the first of several, unless the learner has handed over.
        end_of_turn = analyzer.detect_end_of_turn(answer, state, is_known_complete=answer.repeats_target)
        has_handed_over = not answer.talk or answer.talk.has_question
        is_open = end_of_turn == "complete" and not has_handed_over
        return replace(analysis, assessment=answer, end_of_turn="opener" if is_open else end_of_turn)

    def _build_turn(self, text: str, reading: TalkReading, talk: TalkState, small_talk_reply: str) -> TalkTurn:
        """`small_talk_reply` is the reply that all scenes give to `text`, if any."""
        intents = [
            intent
            for intent, probability in reading.intents.items()
            if intent not in ("command", "query", "misuse", "crisis")
            and probability >= MIN_PROBABILITIES.get(intent, 0)
        ]
        turn = TalkTurn(max(intents, key=reading.intents.__getitem__))
        if turn.intent == "change_topic":
            topic, is_named = self._topic_matcher.find_named_topic(text)
            # "I'm tired of talking about music" names the topic to leave.
            is_rejected = topic.id == talk.topic_id and REJECTION_PATTERN.search(normalize_text(text))
            has_subject = not is_named and bool(extract_subject(text)) and bool(SUBJECT_PATTERN.search(text))
            turn = replace(turn, topic_id=topic.id * (is_named and not is_rejected), has_own_subject=has_subject)
        elif turn.intent in ("answer", "digression"):
            turn = self._add_statement(turn, reading, talk)
        if turn.intent == "question" or (reading.question and turn.intent in ("answer", "digression")):
            turn = self._add_tutor_answer(turn, reading.question or text, reading.asks_back, talk, small_talk_reply)
        statement = reading.statement * (turn.intent in ("answer", "digression"))
        return replace(turn, answered_ids=self._find_answered_ids(statement, turn, talk))

    def _add_statement(self, turn: TalkTurn, reading: TalkReading, talk: TalkState) -> TalkTurn:
        reaction = max(reading.reactions, key=reading.reactions.__getitem__)
        turn = replace(
            turn,
            reaction=reaction if reading.reactions[reaction] >= REACTION_MIN_PROBABILITY else "neutral",
            is_short=len(split_words(reading.statement)) <= MAX_SHORT_ANSWER_WORDS,
        )
        if turn.intent == "digression":
            similarities = self._topic_matcher.compute_similarities(reading.statement)
            topic_id = max(similarities, key=similarities.__getitem__)
            is_new = topic_id != talk.topic_id and similarities[topic_id] >= NEW_TOPIC_MIN_SIMILARITY
            return replace(turn, topic_id=topic_id * is_new)
        has_follow_up = max(reading.trigger_logits, default=-np.inf) >= TRIGGER_MIN_LOGIT
        if has_follow_up and turn.reaction not in ("sad", "private"):  # a follow-up would be tactless
            return replace(turn, follow_up_index=int(np.argmax(reading.trigger_logits)))
        return turn

    def _add_tutor_answer(
        self, turn: TalkTurn, question: str, asks_back: bool, talk: TalkState, small_talk_reply: str
    ) -> TalkTurn:
        """Answer the learner's `question` with the tutor's own answer to the bank's question that is most like it."""
        turn = replace(turn, has_question=True)
        if asks_back:
            return replace(turn, tutor_answer=talk.question.tutor_answer, mirrored_id=talk.question.id)
        words = extract_content_words(question)
        overlaps = [
            (len(words & other_words) / len(words | other_words), other)
            for other, other_words in self._lexicon
            if words & other_words and (not other.trigger or words <= other_words)
        ]
        candidates = [other for _, other in sorted(overlaps, key=lambda pair: -pair[0])[:MAX_LEXICAL_CANDIDATES]]
        similarities = {
            other: self._compute_similarity(question, other.text.en)
            for other in (talk.question, *self._persona, *candidates)
        }
        best, *others = sorted(similarities, key=lambda other: -similarities[other])[:MAX_TUTOR_ANSWERS]
        # Another question's follow-up may have the same words, but mean another "it".
        if similarities[best] >= SAME_QUESTION_MIN_SIMILARITY and (best is talk.question or not best.trigger):
            return replace(turn, tutor_answer=best.tutor_answer, mirrored_id=best.id)
        # The model accepts too many unrelated answers, so another question must be similar as well.
        related = [other for other in (best, *others) if similarities[other] >= RELATED_QUESTION_MIN_SIMILARITY]
        logits = {
            other.tutor_answer: self._model.score_coverage(other.tutor_answer, other.text.en, (question,))[0]
            for other in (talk.question, *related)
            if other.tutor_answer
        }
        is_answered = max(logits.values(), default=-np.inf) >= TUTOR_ANSWER_MIN_LOGIT and not small_talk_reply
        return replace(turn, tutor_answer=max(logits, key=logits.__getitem__) if is_answered else small_talk_reply)

    def _find_answered_ids(self, statement: str, turn: TalkTurn, talk: TalkState) -> list[str]:
        """Return the questions that may come next, and that `statement` or an earlier answer has answered."""
        questions = [] if turn.follow_up_index is None else [talk.question.follow_ups[turn.follow_up_index]]
        questions += self._topics[turn.topic_id].questions if turn.topic_id else []
        questions += [self._questions[question_id] for question_id in talk.upcoming_ids]
        nearby_questions = {}  # by earlier answer
        for earlier in talk.answers:
            similarities = {question: self._compute_similarity(earlier[1], question.text.en) for question in questions}
            if (similarity := max(similarities.values(), default=0)) >= EARLIER_ANSWER_MIN_SIMILARITY:
                nearby = [key for key, value in similarities.items() if value >= EARLIER_ANSWER_MIN_SIMILARITY]
                nearby_questions[similarity, earlier] = nearby
        checks = [(earlier, nearby_questions[similarity, earlier]) for similarity, earlier in sorted(nearby_questions)]
        checks = [*checks[-MAX_EARLIER_ANSWERS:], *[((talk.question.text.en, statement), questions)] * bool(statement)]
        return [
            question.id
            for (asked_text, answer_text), others in checks
            for question, logit in zip(
                others,
                self._model.score_coverage(answer_text, asked_text, tuple(other.text.en for other in others)),
                strict=True,
            )
            if logit >= ANSWERED_MIN_LOGIT
        ]

    def _compute_similarity(self, first: str, second: str) -> float:
        return float(
            self._embedder.embed_text(normalize_text(first)) @ self._embedder.embed_text(normalize_text(second))
        )


def _is_target(text: str, state: DialogueState) -> bool:
    return normalize_text(text) == normalize_text(get_target_sentence(state))


def _is_command(assessment: Assessment, reading: TalkReading, state: DialogueState) -> bool:
    """Return whether the command or query that the interpreter found in `assessment` stands."""
    if not assessment.command or any(act.translated_sentence for act in assessment.acts):
        return bool(assessment.command)
    probability = reading.intents["command"] + reading.intents["query"]
    return state.mode not in ("open", "thinking") or probability >= COMMAND_MIN_PROBABILITY
