"""Interprets an utterance: splits it into dialogue acts, and resolves each against the scene, in order."""

from dataclasses import replace

from voice_tutor.assessment import word_requests
from voice_tutor.assessment.answer_resolver import AnswerResolver
from voice_tutor.assessment.question_resolver import QuestionResolver, is_tag_question
from voice_tutor.assessment.reply_candidates import Question
from voice_tutor.assessment.step_matcher import StepMatcher, TurnInput
from voice_tutor.dialogue.state import DialogueState
from voice_tutor.domain.dialogue_acts import QUESTION_TYPES, WORD_REQUEST_TYPES, DialogueAct
from voice_tutor.domain.events import AnswerMatch, Assessment
from voice_tutor.domain.grammar_errors import is_question
from voice_tutor.domain.lesson import LessonDefinition
from voice_tutor.domain.scene import Step
from voice_tutor.nlp.nlu.act_model import DialogueActModel, Segment
from voice_tutor.nlp.nlu.intent_index import IntentIndex
from voice_tutor.nlp.nlu.slots import find_value_spans
from voice_tutor.nlp.text.normalization import SHORT_ANSWER, is_bare_yes_or_no, normalize_text

# These are about the language, not the scene, so every activity answers them, and does not grade them.
QUERY_TYPES = {*WORD_REQUEST_TYPES, "feedback"}
# Beside a question, these need no reply.
MINOR_TYPES = {"remark", "unsure", "social", "correct"}
COMMAND_MIN_SIMILARITY = 0.8  # an example that is this similar overrides the act model
OFF_SCENE_MIN_MARGIN = 0.1  # similarity to the off-topic examples, minus that to the scene's
OFF_SCENE_QUESTION_MIN_MARGIN = 0.25  # a relevant question often has a topic that the scene lacks


class UtteranceInterpreter:
    def __init__(self, lesson: LessonDefinition, intent_index: IntentIndex, act_model: DialogueActModel) -> None:
        self._lesson, self._scene, self._index = lesson, lesson.scene, intent_index
        self.matcher = StepMatcher(intent_index, use_few_shot=lesson.activity == "scene")
        self._answer_resolver = AnswerResolver(lesson, intent_index, self.matcher, act_model)
        self._question_resolver = QuestionResolver(lesson, intent_index, self.matcher, act_model, self._answer_resolver)

    def interpret_utterance(self, turn: TurnInput) -> Assessment:
        """Return an assessment with acts, matches and slot values, but no grammar errors or score."""
        matched = self.matcher.match_examples(turn)
        return self._interpret_acts(turn, matched) or self.matcher.match_slot_correction(turn) or matched

    def _interpret_acts(self, turn: TurnInput, matched: Assessment) -> Assessment | None:
        """Return the assessment of the acts of `turn`, or None if `matched`, its match to the examples, suffices."""
        text, state = turn.utterance.text, turn.state
        step, normalized_text = self._scene.get_step(state.step_id), normalize_text(text)
        is_short_answer = step.detail and SHORT_ANSWER.fullmatch(normalized_text)  # it has no slot value
        if is_short_answer or is_bare_yes_or_no(normalized_text):
            if step.detail and state.offered_option:
                return self._answer_offer(matched, step, state.offered_option)
            return None
        if matched.repeats_target or self._index.has_example(normalized_text, step):
            if matched.matches and step.learner_leads and is_question(text):  # it may be about one thing only
                act = self._question_resolver.describe_named_things(self.split_segments(text, state)[-1], state)
                return replace(matched, acts=[replace(act, step_id=step.id)]) if act else None
            return None
        if not (segments := self.split_segments(text, state)):  # `text` has no words
            return None
        has_query = any(segment.type in QUERY_TYPES for segment in segments)
        if self._is_command(matched, segments) or not (has_query or self._lesson.activity == "scene"):
            return None
        is_other_step = matched.matches and all(match.step_id != step.id for match in matched.matches)
        if is_other_step and len(segments) == 1 and not has_query and self.matcher.classifier.has_few_examples(step):
            return None  # such a step would accept nearly any statement
        assessment = self.resolve_segments(segments, turn, matched.acts)
        if not assessment.is_resolved:
            if matched.command and not any(segment.type in ("answer", "unsure") for segment in segments):
                return None
            min_margin = OFF_SCENE_QUESTION_MIN_MARGIN if assessment.has_question else OFF_SCENE_MIN_MARGIN
            if self._index.compute_off_topic_margin(normalized_text) >= min_margin:
                assessment = replace(assessment, acts=[])
        return replace(assessment, text=text, polarity=matched.polarity)

    def split_segments(self, text: str, state: DialogueState) -> list[Segment]:
        """Split `text`, as a reply to the open question in `state`."""
        return word_requests.verify_queries(self._answer_resolver.read_turn(text, state).segments, state)

    def _answer_offer(self, matched: Assessment, step: Step, option: str) -> Assessment:
        """Interpret the yes or no in `matched` as a reply to "How about `option`?"."""
        if matched.polarity != "yes":
            return Assessment(matched.text, polarity="no", acts=[DialogueAct("reject", rejected_options=[option])])
        match = AnswerMatch(step.id, self.matcher.classifier.match_step(option, step).answer_index)
        return Assessment(matched.text, polarity="yes", matches=[match], slot_values={step.detail: option})

    def _is_command(self, matched: Assessment, segments: list[Segment]) -> bool:
        """Return whether the act model agrees with `matched.command`, or else the command's examples are very close."""
        if not matched.command or any(segment.type in WORD_REQUEST_TYPES and segment.topics for segment in segments):
            return False
        if matched.command == "help" and all(segment.type == "unsure" for segment in segments):
            return False
        similarity = self._index.compute_command_similarity(normalize_text(matched.text))
        return similarity >= COMMAND_MIN_SIMILARITY or any(segment.type == "command" for segment in segments)

    def resolve_segments(self, segments: list[Segment], turn: TurnInput, nearest_acts: list[DialogueAct]) -> Assessment:
        """`nearest_acts` are the side question or the small talk whose examples the whole turn matches."""
        scene_segments = [segment for segment in segments if segment.type not in QUERY_TYPES]
        next_goal, next_question = self._answer_resolver.match_next_goal(turn.select_segments(scene_segments))
        current, goal_question = self._answer_resolver.match_current_step(
            turn.select_segments([segment for segment in scene_segments if segment is not next_question])
        )
        if not current:  # a question that answers nothing is only a question
            segments = [
                replace(part, type="question") if part.type == "answer" and part.text.endswith("?") else part
                for part in segments
            ]
        statements = [segment for segment in segments if segment.type not in QUESTION_TYPES | QUERY_TYPES]
        turn = replace(turn, segments=tuple(segments))
        assessment = stated = self._answer_resolver.match_statements(
            statements, None if goal_question else current, turn
        )
        if statements == segments and not (stated.is_resolved or segments[0].type == "answer"):
            assessment = replace(stated, acts=nearest_acts)
        acts: list[DialogueAct] = []
        word_segments = [segment for segment in segments if segment.type in WORD_REQUEST_TYPES]
        for index, segment in enumerate(segments):
            if segment in word_segments[:1]:
                acts += word_requests.resolve_word_request(
                    word_segments, turn.state, self._scene.id, self._index.embedder
                )
            elif segment.type == "feedback":
                acts += [DialogueAct(segment.type)] * (DialogueAct(segment.type) not in acts)
            elif stated.matches and segment is not goal_question and is_tag_question(segment):
                continue
            elif segment.type in QUESTION_TYPES:
                goal = current if segment is goal_question else None
                lead_in = "".join(part.text for part in segments[:index][-1:] if part in statements)
                state = replace(turn.state, slot_values=turn.state.slot_values | assessment.slot_values)
                if current and next_goal and next_goal.intent.step and segment is next_question:
                    goal, state = next_goal, replace(state, step_id=next_goal.intent.step.id)
                question = Question(segment, state, lead_in)
                assessment, question_acts = self._question_resolver.add_question(assessment, question, goal, turn)
                # Beside an answer, a fragment that resolves to nothing is more likely part of it than a question.
                is_fragment = stated.matches and not (" " in segment.text and is_question(segment.text))
                acts += [
                    act
                    for act in question_acts
                    if act.is_resolved or act.type != segment.type or not is_fragment or act.type == "unanswered"
                ]
            elif segment in statements:
                acts += self._build_statement_acts(segment, statements, bool(current or stated.is_resolved), turn.state)
            if things := self._question_resolver.find_things(segment, turn.state):
                turn = replace(turn, state=replace(turn.state, focused_things=things))
        queries = [act for act in acts if act.type in QUERY_TYPES]
        has_question = any(segment.type in QUESTION_TYPES for segment in segments)
        if queries and not (has_question or assessment.matches or assessment.is_slot_correction):
            return Assessment("", command="query", acts=queries)
        acts += assessment.acts
        if has_question or assessment.acts:
            acts = [act for act in acts if act.is_resolved or act.type not in MINOR_TYPES]
        return replace(assessment, acts=acts)

    def _build_statement_acts(
        self, segment: Segment, statements: list[Segment], is_matched: bool, state: DialogueState
    ) -> list[DialogueAct]:
        """Return the act for `segment`, one of `statements`, if it needs a reply beside those to matched steps."""
        act = DialogueAct(segment.type, segment.text, segment.sentiment)
        if is_matched:
            has_answer = any(other.type == "answer" for other in statements)
            return [act] if has_answer and segment.type in ("answer", "complain") else []
        is_off_scene = any(other.type == "off" for other in statements)
        if is_off_scene or segment.type == "command" or (segment.type == "social" and len(statements) > 1):
            return []
        slot = self._scene.details.get(self._scene.get_step(state.step_id).detail)
        if slot and slot.kind == "choice" and segment.type == "reject":
            spans = find_value_spans(slot, normalize_text(segment.text), is_requested=True)
            return [replace(act, rejected_options=[value for _, _, value in spans])]
        return [replace(act, type="remark") if segment.type == "answer" else act]
