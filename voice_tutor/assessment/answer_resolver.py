"""Decides which steps a turn answers, and with which answer. The act model decides, with the examples as a prior."""

import re
from dataclasses import replace

import numpy as np

from voice_tutor.assessment.step_matcher import REVISION_MARKER, StepMatcher, TurnInput, is_probable
from voice_tutor.dialogue.state import DialogueState, get_current_question, get_template_values
from voice_tutor.domain.dialogue_acts import QUESTION_TYPES
from voice_tutor.domain.events import Assessment
from voice_tutor.domain.grammar_errors import is_question
from voice_tutor.domain.lesson import LessonDefinition
from voice_tutor.domain.scene import Step, split_sentences
from voice_tutor.inference.mlp import compute_log_odds
from voice_tutor.nlp.nlu.act_model import (
    UNASKED_CONTEXT,
    DialogueActModel,
    Segment,
    TurnReading,
    format_context,
    list_references,
)
from voice_tutor.nlp.nlu.intent_classifier import STRONG_MATCH_MIN_SIMILARITY, IntentMatch, can_answer_unasked_step
from voice_tutor.nlp.nlu.intent_index import IntentIndex
from voice_tutor.nlp.nlu.slots import extract_slot
from voice_tutor.nlp.text.normalization import normalize_text

# Added to the act model's logit for an answer.
SIMILARITY_WEIGHT = 6.0  # of the similarity to its examples
SENTIMENT_PENALTY = -2.0
OPPOSITE_OPENING_PENALTY = -8.0  # of the "no" answer, if the first sentence alone is a clear yes, and vice versa
# A step's score is its best answer's logit, plus these multiples of two others.
EXAMPLE_LOGIT_WEIGHT = 0.4  # that the text is like the step's examples
ACT_LOGIT_WEIGHT = 0.2  # that its act is "answer"
ANSWER_MIN_SCORE = -4.2
REQUEST_MIN_SCORE = 1.0  # of an answer that is worded as a question
OTHER_ACT_MIN_SCORE = -1.5
RESTATED_ANSWER_MIN_LOGIT = 1.5  # for a question beside an answer to be part of it
REVISION_MIN_SCORE = 1.5
UNASKED_MIN_SCORE = 3.5
SLOT_VALUE_BONUS = 3.5  # for a step that was not asked
SUITABLE_REPLY_MIN_LOGIT = -2.5
ANSWER_MIN_PROBABILITY = 0.5
CONCESSION_MARKER = re.compile(r"(?i)\b(but|though|however|actually|wait|sorry|oh|no)\b")
UNASKED_MIN_SIMILARITY = 0.45  # to an example, for the act model to check a step that was not asked
MAX_UNASKED_STEPS = 2
NEXT_GOAL_MIN_SCORE = 2.5
NEXT_GOAL_MIN_SIMILARITY = 0.65
OPENING_MIN_LOGIT = 0.0
# By act type, the similarity to an answer's examples at which a question is a counterproposal that the step expects.
PROPOSAL_MIN_SIMILARITIES = {"bargain": 0.6, "request": 0.8}


class AnswerResolver:
    def __init__(
        self, lesson: LessonDefinition, intent_index: IntentIndex, matcher: StepMatcher, act_model: DialogueActModel
    ) -> None:
        self._lesson, self._scene, self._index = lesson, lesson.scene, intent_index
        self._matcher, self._act_model = matcher, act_model
        self._choice_slot_names = {name for name, slot in self._scene.details.items() if slot.kind == "choice"}
        self._references = {step.id: list_references(self._scene, step) for step in self._scene.steps}

    def read_turn(self, text: str, state: DialogueState) -> TurnReading:
        """Run the act model on `text`, as a reply to the open question in `state`."""
        step, question = self._scene.get_step(state.step_id), get_current_question(self._lesson, state)
        context = format_context(self._scene, step, question, get_template_values(self._scene, state))
        return self._act_model.read_turn(text, context, self._references[step.id])

    def match_statements(self, statements: list[Segment], current: IntentMatch | None, turn: TurnInput) -> Assessment:
        """Return the matches and slot values of `statements`, whose match for the open step is `current`.

        They may both correct a value and answer a step.
        """
        corrections = [segment for segment in statements if segment.type == "correct"] or statements
        corrected = self._matcher.match_slot_correction(turn.select_segments(corrections))
        if not (statements := [segment for segment in statements if not (corrected and segment in corrections)]):
            return corrected or Assessment("")
        turn = turn.select_segments(statements)
        current = current and replace(current, text=turn.utterance.text)
        is_revision = not corrected and bool(
            any(segment.type == "correct" for segment in statements)
            or REVISION_MARKER.search(normalize_text(turn.utterance.text))
        )
        others = self.match_unasked_steps(turn, allows_completed=is_revision or not (current or corrected))
        if is_revision and not (others or current):
            others = self._match_previous_step(turn)
        elif is_revision and not others and corrections != statements:  # "I meant yes", and then an answer
            revisions = self._match_previous_step(turn.select_segments(corrections))
            others = [match for match in revisions if match.intent.step and match.intent.step.is_polar]
        answered = self._matcher.add_matches(Assessment(""), [*filter(None, [current]), *others], turn)
        if not corrected:
            is_revised = any(match.step_id in turn.state.completed_step_ids for match in answered.matches)
            return replace(answered, is_slot_correction=is_revision and is_revised)
        return replace(
            corrected,
            matches=corrected.matches + answered.matches,
            slot_values=answered.slot_values | corrected.slot_values,
            quantities=answered.quantities | corrected.quantities,
        )

    def match_current_step(self, turn: TurnInput) -> tuple[IntentMatch | None, Segment | None]:
        """Return the answer of the open step that `turn` gives, and the segment if a question gives it."""
        step = self._scene.get_step(turn.state.step_id)
        for segment in turn.segments if len(turn.segments) > 1 else ():
            if min_similarity := PROPOSAL_MIN_SIMILARITIES.get(segment.type):
                similarities = self._matcher.classifier.score_answers(segment.text, step)
                if max(similarities) >= min_similarity and not (step.detail or step.learner_leads):
                    intent = self._matcher.classifier.get_step_intent(step)
                    return IntentMatch(intent, turn.utterance.text, int(np.argmax(similarities))), segment
        if not (turn.segments and (match := self._match_answer(turn))):
            return None, None
        questions = [segment for segment in turn.segments if segment.type in QUESTION_TYPES]
        logits = {part: self.read_turn(part.text, turn.state).answer_logits[match.answer_index] for part in questions}
        if not (question := max(questions, key=logits.__getitem__, default=None)):
            return match, None
        has_answer = any(
            part.answer_probability >= ANSWER_MIN_PROBABILITY or part.type == "unsure" for part in turn.segments
        )
        is_asked = step.learner_leads or step.answers[match.answer_index].stay or not has_answer
        if logits[question] < (OTHER_ACT_MIN_SCORE if is_asked else RESTATED_ANSWER_MIN_LOGIT):
            if has_answer:
                return match, None
            if not step.learner_leads:  # "That's too much. Is there a discount?" settles nothing yet
                return None, None
        texts = [segment.text for segment in turn.segments if segment is question or segment.type == "answer"]
        return replace(match, text=" ".join(texts)), question

    def match_next_goal(self, turn: TurnInput) -> tuple[IntentMatch | None, Segment | None]:
        """Return the next step's answer, and its segment, if `turn` goes on to ask what that step would prompt for."""
        state, steps = turn.state, self._scene.steps
        if (open_step := self._scene.get_step(state.step_id)).learner_leads:
            return None, None
        later_steps = steps[steps.index(open_step) + 1 :]
        values = get_template_values(self._scene, state)
        for segment in [segment for segment in turn.segments[1:] if segment.type in QUESTION_TYPES][-1:]:
            for step in [step for step in later_steps if can_answer_unasked_step(step, "", values)][:1]:
                if step.learner_leads and step.id not in state.completed_step_ids:
                    next_state = replace(state, step_id=step.id, prompt_lines=[], last_question="")
                    reading = self.read_turn(segment.text, next_state)
                    match, score = self._select_answer(turn.select_segments([segment]), step, reading)
                    similarity = self._matcher.classifier.score_answers(segment.text, step)[match.answer_index]
                    is_clear = score >= NEXT_GOAL_MIN_SCORE and similarity >= NEXT_GOAL_MIN_SIMILARITY
                    if is_clear and not step.answers[match.answer_index].stay:
                        return match, segment
        return None, None

    def _match_answer(self, turn: TurnInput) -> IntentMatch | None:
        text, step = turn.utterance.text, self._scene.get_step(turn.state.step_id)
        match, score = self._select_answer(turn, step, self.read_turn(text, turn.state))
        if not step.learner_leads:
            score += ACT_LOGIT_WEIGHT * compute_log_odds(max(segment.answer_probability for segment in turn.segments))
        # A neutral reaction suits only a plain answer. The reply to any other turn carries the scene's facts.
        types, slot = {segment.type for segment in turn.segments}, self._scene.details.get(step.detail)
        needs_reply = "answer" not in types or step.learner_leads or step.answers[match.answer_index].stay
        is_chosen = slot and "answer" in types and extract_slot(slot, turn.remove_excluded_phrases(text), True)
        if slot and types & {"reject", "unsure"} and not (match.answer_index or is_chosen):
            return None
        is_request = types == {"answer"} and all(map(is_question, split_sentences(text)))
        if score < (OTHER_ACT_MIN_SCORE if needs_reply else REQUEST_MIN_SCORE if is_request else ANSWER_MIN_SCORE):
            return replace(match, is_reply_suitable=True) if self._matcher.is_lenient_match(turn, step) else None
        return (
            replace(match, is_reply_suitable=match.is_reply_suitable or needs_reply)
            if is_probable(match, step, turn.utterance)
            else None
        )

    def match_unasked_steps(self, turn: TurnInput, allows_completed: bool) -> list[IntentMatch]:
        """Return the other steps that `turn` answers. `allows_completed` lets it change an earlier answer."""
        text, state = turn.utterance.text, turn.state
        values, normalized_text = get_template_values(self._scene, state), normalize_text(text)
        texts = dict.fromkeys([text, *(segment.text for segment in turn.segments)])
        similarities = np.max([self._index.compute_features(part)[:, 0] for part in texts], axis=0)
        candidates = [
            (similarity + has_value, has_value, step)
            for step, similarity in zip(self._scene.steps, similarities, strict=False)
            if step.id != state.step_id
            and (allows_completed or step.id not in state.completed_step_ids)
            and not (step.learner_leads and all(segment.type == "off" for segment in turn.segments))
            and (similarity >= STRONG_MATCH_MIN_SIMILARITY or not self._matcher.classifier.has_few_examples(step))
            and can_answer_unasked_step(step, normalized_text, values)
            and ((has_value := self._has_value(turn, step)) or step.detail not in self._choice_slot_names)
        ]
        matches = []
        for priority, has_value, step in sorted(candidates, key=lambda candidate: -candidate[0])[:MAX_UNASKED_STEPS]:
            if priority >= UNASKED_MIN_SIMILARITY:
                reading = self._act_model.read_turn(text, UNASKED_CONTEXT, self._references[step.id])
                match, score = self._select_answer(turn, step, reading)
                is_mention = all(segment.type == "remark" for segment in turn.segments)  # "I hear the fish is good"
                is_clear = score + SLOT_VALUE_BONUS * (has_value and not is_mention) >= UNASKED_MIN_SCORE
                is_final = not step.answers[match.answer_index].stay
                if is_clear and is_final and is_probable(match, self._scene.get_step(state.step_id), turn.utterance):
                    matches.append(match)
        return matches

    def _match_previous_step(self, turn: TurnInput) -> list[IntentMatch]:
        """Read `turn` as a new reply to the previous question, as "No, I wanted the money" is."""
        for step in map(self._scene.get_step, turn.state.completed_step_ids[-1:]):
            if len(step.answers) > 1 and not (step.learner_leads or step.is_open_ended or step.detail):
                state = replace(turn.state, step_id=step.id, prompt_lines=[], last_question="")
                match, score = self._select_answer(turn, step, self.read_turn(turn.utterance.text, state))
                return [match] if score >= REVISION_MIN_SCORE else []
        return []

    def _has_value(self, turn: TurnInput, step: Step) -> bool:
        slot = self._scene.details.get(step.detail)
        return bool(slot and extract_slot(slot, turn.remove_excluded_phrases(turn.utterance.text), is_requested=False))

    def _find_excluded_meaning(self, turn: TurnInput, step: Step) -> str:
        """Return "no" if `turn` opens with a clear yes that it does not retract, "yes" in the opposite case, or ""."""
        opening, *rest = split_sentences(turn.utterance.text)
        if not (rest and step.is_polar and step.id == turn.state.step_id) or CONCESSION_MARKER.search(" ".join(rest)):
            return ""
        logits = self.read_turn(opening, turn.state).answer_logits
        meaning = step.answers[int(np.argmax(logits))].means
        return {"yes": "no", "no": "yes"}[meaning] if meaning and max(logits) >= OPENING_MIN_LOGIT else ""

    def _select_answer(self, turn: TurnInput, step: Step, reading: TurnReading) -> tuple[IntentMatch, float]:
        """Return the best answer of `step`, and its score without the act."""
        text, classifier = turn.utterance.text, self._matcher.classifier
        similarities = np.array(classifier.score_answers(turn.remove_excluded_phrases(text), step))
        scores = reading.answer_logits + SIMILARITY_WEIGHT * (similarities - similarities.max())
        sentiments = {segment.sentiment for segment in turn.segments if segment.type == "answer"} - {None}
        scores += [
            SENTIMENT_PENALTY * bool(answer.sentiment and sentiments - {answer.sentiment}) for answer in step.answers
        ]
        excluded_meaning = self._find_excluded_meaning(turn, step)
        scores += [OPPOSITE_OPENING_PENALTY * (answer.means == excluded_meaning) for answer in step.answers]
        logit, probability = max(reading.answer_logits), classifier.compute_step_probability(text, step)
        is_reply_suitable = logit >= SUITABLE_REPLY_MIN_LOGIT
        match = IntentMatch(
            classifier.get_step_intent(step), text, int(scores.argmax()), probability, is_reply_suitable
        )
        return match, logit + EXAMPLE_LOGIT_WEIGHT * compute_log_odds(probability)
