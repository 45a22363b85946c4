"""Finds what answers a learner's question: the attributes of the scene's things, or a scripted reply."""

import math
import re
from dataclasses import replace

from voice_tutor.assessment.answer_resolver import AnswerResolver
from voice_tutor.assessment.reply_candidates import CandidateIndex, Question, ReplyCandidate
from voice_tutor.assessment.reply_ranker import ReplyRanker
from voice_tutor.assessment.step_matcher import StepMatcher, TurnInput
from voice_tutor.dialogue import world
from voice_tutor.dialogue.state import DialogueState, get_current_question, get_template_values
from voice_tutor.domain.dialogue_acts import QUESTION_TYPES, DialogueAct
from voice_tutor.domain.events import Assessment
from voice_tutor.domain.lesson import LessonDefinition
from voice_tutor.domain.scene import escape_template_text, list_statements, render_template, split_sentences
from voice_tutor.nlp.gec.guards import list_lost_content_words, list_numbers
from voice_tutor.nlp.nlu.act_model import DialogueActModel, Segment
from voice_tutor.nlp.nlu.intent_classifier import IntentMatch
from voice_tutor.nlp.nlu.intent_index import IntentIndex
from voice_tutor.nlp.text.lexicon import extract_content_words, get_common_verb
from voice_tutor.nlp.text.normalization import has_negation, normalize_text, split_words

REPLY_MIN_LOGIT = 1.25  # the ranker's log odds that a candidate answers the question
GOAL_BONUS = 2.5  # added to that of the open step's answer, if the act model has chosen it
ANSWERED_MIN_LOGIT = 3.5  # of the cross-encoder alone
# Thresholds on the probability that a question matches the examples of a step whose goal is to ask one of its type.
GOAL_MIN_PROBABILITY = 0.9
OPEN_GOAL_MIN_PROBABILITY = 0.3
GOAL_MIN_SIMILARITY = 0.8  # to the examples, which makes the question that goal whatever its type
ORDER_TYPES = "request", "available"
WH_WORD_PATTERN = re.compile(r"(?i)\b(wh\w+|how)\b")
ASK_BACK_PATTERN = re.compile(r"(?i)(and |(and |so )?(what|how) about )you(rself)?\W*")
CONFIRMATION_WORDS = "right correct really mean say sorry ok okay oh yes just only dollar fine problem"
ATTRIBUTE_WORDS = extract_content_words("money one each exactly altogether long far time sorry excuse")


class QuestionResolver:
    def __init__(
        self,
        lesson: LessonDefinition,
        intent_index: IntentIndex,
        matcher: StepMatcher,
        act_model: DialogueActModel,
        answer_resolver: AnswerResolver,
    ) -> None:
        self._lesson, self._scene, self._matcher, self._answer_resolver = lesson, lesson.scene, matcher, answer_resolver
        self._act_model, self._candidate_index = act_model, CandidateIndex(lesson, intent_index)
        self._ranker = ReplyRanker(lesson.scene, self._candidate_index, act_model)
        self._index = intent_index
        self.find_things = self._candidate_index.find_things

    def add_question(
        self, assessment: Assessment, question: Question, goal: IntentMatch | None, turn: TurnInput
    ) -> tuple[Assessment, list[DialogueAct]]:
        """Return `assessment` with the step that `question` answers, if any, and the acts to reply to.

        `goal` is the answer of the open step that the act model takes `question` for.
        """
        segment = question.segment
        if segment.type == "unanswered":
            return assessment, [DialogueAct(segment.type), self._resolve_earlier_question(segment, turn.state)]
        if not goal and segment.type in ORDER_TYPES:  # such as "Two beers, please"
            orders = self._answer_resolver.match_unasked_steps(
                turn.select_segments([segment]), allows_completed=segment.type == "request"
            )
            if orders := [match for match in orders if match.intent.step and not match.intent.step.learner_leads]:
                return self._matcher.add_matches(assessment, orders, turn), []
        open_step = self._scene.get_step(question.state.step_id)
        if goal and not (open_step.learner_leads or open_step.answers[goal.answer_index].stay):
            assessment = self._matcher.add_matches(assessment, [goal], turn)
            if segment.type in (*ORDER_TYPES, "bargain") or not (
                question.lead_in or WH_WORD_PATTERN.search(segment.text)
            ):
                # The question is the answer, as "Can I pay by card?" is.
                act = self.describe_named_things(segment, turn.state)
                return assessment, [replace(act, step_id=open_step.id) if act else DialogueAct("answer", segment.text)]
            goal = None
        act, step_match = self._resolve_question(question, goal)
        if not (step_match and (step := step_match.intent.step)):
            is_answered = (
                self._repeats_step_reply(act, assessment)
                if act.is_resolved
                else self._is_answered(segment, assessment, turn.state)
            )
            return assessment, [] if is_answered else [act]
        earlier_match = next((match for match in assessment.matches if match.step_id == step.id), None)
        answer = step.answers[step_match.answer_index]
        if earlier_match and earlier_match.answer_index != step_match.answer_index and not act.things:
            is_earlier_final = not step.answers[earlier_match.answer_index].stay
            if answer.stay or (step.learner_leads and is_earlier_final):
                return assessment, [replace(act, replies=[" ".join(list_statements(line)) for line in answer.reply])]
        matches = [match for match in assessment.matches if match.step_id != step.id]
        assessment = self._matcher.add_matches(replace(assessment, matches=matches), [step_match], turn)
        is_about_thing = act.things and not any("{total}" in reply for reply in answer.reply)
        return assessment, [replace(act, step_id=step.id) if is_about_thing else DialogueAct("answer", segment.text)]

    def _repeats_step_reply(self, act: DialogueAct, assessment: Assessment) -> bool:
        """Return whether each wording of the reply to a step in `assessment` has all content words of `act`'s reply."""
        words = extract_content_words("".join(act.replies[:1]))
        answers = [
            self._scene.get_step(match.step_id).answers[match.answer_index]
            for match in assessment.matches
            if match.is_reply_suitable
        ]
        return bool(words) and any(
            answer.reply and all(words <= extract_content_words(line) for line in answer.reply) for answer in answers
        )

    def _is_answered(self, segment: Segment, assessment: Assessment, state: DialogueState) -> bool:
        """Return whether the reply to a step in `assessment` answers `segment` too, as it does "Is that OK?"."""
        values = get_template_values(self._scene, state) | assessment.slot_values
        answers = [self._scene.get_step(match.step_id).answers[match.answer_index] for match in assessment.matches]
        replies = [render_template(line, values) for answer in answers for line in answer.reply[:1]]
        is_about_answer = bool(replies) and segment.type == "question" and not _has_topic_word(segment.text)
        logits = (self._act_model.compute_reply_logit(segment.text, reply) for reply in replies)
        return is_about_answer or (segment.type != "request" and any(logit >= ANSWERED_MIN_LOGIT for logit in logits))

    def describe_named_things(self, segment: Segment, state: DialogueState) -> DialogueAct | None:
        """Return the act for `segment` if the things that it names have the attribute that it asks about."""
        if segment.type == "available" and not segment.topics:  # a thing is then only mentioned
            return None
        keys, values = self.find_things(segment, state), get_template_values(self._scene, state)
        has_attribute = world.describe_things(self._scene, segment.type, keys, values)
        return DialogueAct(segment.type, segment.text, things=keys) if has_attribute else None

    def _resolve_question(self, question: Question, goal: IntentMatch | None) -> tuple[DialogueAct, IntentMatch | None]:
        """Return the act for `question`, which may be unresolved, and the step's answer that it is, if any."""
        segment, state = question.segment, question.state
        act, step = DialogueAct(segment.type, segment.text), self._scene.get_step(state.step_id)
        if segment.type == "confirm" and _repeats_tutor(segment.text, state):
            return replace(act, sentiment="positive"), goal
        if ASK_BACK_PATTERN.fullmatch(segment.text) and not goal and (replies := self._answer_own_question(question)):
            return replace(act, replies=replies), None
        goal_id = f"{step.id}:{goal.answer_index}" if goal else ""
        ranking = self._ranker.rank_replies(question, goal_id)
        best, best_logit = next((item for item in ranking if item[1] >= REPLY_MIN_LOGIT), (None, REPLY_MIN_LOGIT))
        goal_logit = next((logit for candidate, logit in ranking if candidate.id == goal_id), -math.inf)
        if best and best.attribute:
            act = DialogueAct(best.attribute, segment.text, things=best.things or state.focused_things)
            is_goal = goal_logit + GOAL_BONUS >= REPLY_MIN_LOGIT
            return act, goal if is_goal else self._match_goal(segment, best, state)
        # A step with few examples has too little text for the ranker to recognize its goal.
        is_lenient = goal and not best and self._matcher.classifier.has_few_examples(step)
        if is_lenient or goal_logit + GOAL_BONUS >= best_logit:
            return act, goal
        if best and best.step_match:
            return act, replace(best.step_match, text=segment.text)
        if best:
            return replace(act, replies=best.replies), self._match_similar_goal(segment, state)
        if segment.type == "confirm" and (sentence := _find_echoed_sentence(segment.text, state)):
            return replace(act, replies=[escape_template_text(sentence)]), None
        return replace(act, replies=self._index.find_small_talk_replies(normalize_text(segment.text))), None

    def _answer_own_question(self, question: Question) -> list[str]:
        """Return the replies of the side question, if any, that asks the role what the role has just asked."""
        text = split_sentences(get_current_question(self._lesson, question.state))[-1]
        ranking = self._ranker.rank_replies(Question(replace(question.segment, text=text), question.state), "")
        return next(
            (
                reply.replies
                for reply, logit in ranking
                if reply.kind in ("aside", "small_talk") and logit >= REPLY_MIN_LOGIT
            ),
            [],
        )

    def _match_goal(self, segment: Segment, candidate: ReplyCandidate, state: DialogueState) -> IntentMatch | None:
        """Match an open step whose goal is to ask for the attribute of `candidate`, though perhaps of another thing."""
        current_step, values = self._scene.get_step(state.step_id), get_template_values(self._scene, state)
        for step in self._scene.steps if candidate.attribute == "price" else [current_step]:
            if not step.learner_leads or step.id in state.completed_step_ids or not step.is_enabled(values):
                continue
            step_match, is_open = self._matcher.classifier.match_step(segment.text, step), step is current_step
            min_probability = OPEN_GOAL_MIN_PROBABILITY if is_open else GOAL_MIN_PROBABILITY
            if step_match.probability >= min_probability or (is_open and not segment.topics):
                reference = self._answer_resolver.read_turn(self._scene.get_correct_answers(step.answers[0])[0], state)
                if any(part.type == candidate.attribute for part in reference.segments):
                    return step_match
        is_about_focused_thing = state.focused_things and not segment.topics  # "it" then differs from a step's "it"
        return None if is_about_focused_thing else self._match_similar_goal(segment, state)

    def _match_similar_goal(self, segment: Segment, state: DialogueState) -> IntentMatch | None:
        """Match a pending step whose goal is to ask nearly the same question as `segment`."""
        classifier, values = self._matcher.classifier, get_template_values(self._scene, state)
        for step in self._scene.steps:
            is_pending = step.learner_leads and step.id not in state.completed_step_ids and step.is_enabled(values)
            if is_pending and classifier.score_answers(segment.text, step)[0] >= GOAL_MIN_SIMILARITY:
                return IntentMatch(classifier.get_step_intent(step), segment.text)
        return None

    def _resolve_earlier_question(self, segment: Segment, state: DialogueState) -> DialogueAct:
        """Answer the question that `segment` says was ignored: the one that it names, or else the learner's last."""
        readings = [self._answer_resolver.read_turn(text, state) for text, _ in state.recent_turns[-2:]]
        earlier_segments = [part for reading in readings for part in reading.segments]
        questions = [part for part in earlier_segments if part.type in QUESTION_TYPES - {"unanswered"}]
        for question in *questions[-1:], replace(segment, type="question"):
            act, step_match = self._resolve_question(Question(question, state), None)
            if step_match and step_match.intent.step:
                return replace(act, replies=step_match.intent.step.answers[step_match.answer_index].reply)
            if act.is_resolved:
                return act
        return DialogueAct("question")


def is_tag_question(segment: Segment) -> bool:
    """Return whether `segment` only asks for agreement, as "Is that right?" does."""
    is_polar = segment.type in ("question", "confirm", "recommend") and not WH_WORD_PATTERN.search(segment.text)
    return is_polar and not list_lost_content_words(split_words(segment.text), CONFIRMATION_WORDS.split())


def _has_topic_word(question: str) -> bool:
    """Return whether `question` has a noun or adjective of its own, unlike "How much money does it cost?"."""
    return not all(get_common_verb(word) for word in extract_content_words(question) - ATTRIBUTE_WORDS)


def _list_tutor_statements(state: DialogueState) -> list[str]:
    return [sentence for _, tutor_text in state.recent_turns[-1:] for sentence in list_statements(tutor_text)]


def _repeats_tutor(text: str, state: DialogueState) -> bool:
    """Return whether the tutor has just stated every content word, number and negation in `text`."""
    words, tutor_words = split_words(text), split_words(" ".join(_list_tutor_statements(state)))
    return (
        bool(tutor_words)
        and not list_lost_content_words(words, tutor_words + CONFIRMATION_WORDS.split())
        and set(list_numbers(words)) <= set(list_numbers(tutor_words))
        and has_negation(" ".join(words)) <= has_negation(" ".join(tutor_words))
    )


def _find_echoed_sentence(text: str, state: DialogueState) -> str:
    """Return the tutor's last statement that is most like `text`, or "" if none shares a word or has a number too."""

    def count_shared_words(sentence: str) -> int:
        has_numbers = all(list_numbers(split_words(part)) for part in (text, sentence))
        return len(extract_content_words(text) & extract_content_words(sentence)) + has_numbers

    return max(filter(count_shared_words, _list_tutor_statements(state)), key=count_shared_words, default="")
