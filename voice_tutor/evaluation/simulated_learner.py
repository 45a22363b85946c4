"""Simulates the learner of one evaluation case and checks each tutor response."""

import time
from collections import deque
from dataclasses import dataclass, field

from voice_tutor.dialogue import scene_facts
from voice_tutor.dialogue.state import DialogueState, get_accepted_sentence, get_template_values
from voice_tutor.domain.scene import filter_renderable, render_template, split_sentences
from voice_tutor.evaluation.cases import REPEAT_TARGET, EvaluationCase, ScriptedTurn
from voice_tutor.evaluation.topic_filter import TopicFilter
from voice_tutor.nlp.guardrails import grounding
from voice_tutor.session.lesson import LessonSession, SessionObserver
from voice_tutor.session.turn_result import TurnResult

MAX_TURNS = 150


@dataclass
class EvaluatedTurn:
    step: str
    said: str
    heard: str
    reply: str
    action: str
    expected: str | None  # None for an unscripted turn
    seconds: float
    has_error: bool = False  # the input has an error that has not been corrected yet
    corrected: bool = False
    # Failed checks: "action", "missed_error", "false_correction", "repeated_question",
    # "wrong_content", "left_scene" or "invented_fact".
    faults: list[str] = field(default_factory=list)


class SimulatedLearner(SessionObserver):
    """Follows the case. After an unexpected response, gives accepted answers for that step."""

    def __init__(self, case: EvaluationCase, topic_filter: TopicFilter) -> None:
        self._topic_filter = topic_filter
        self._remaining_turns = {step: deque(turns) for step, turns in case.steps.items()}
        self._answered_step_ids: set[str] = set()
        self._pending_turn: tuple[str, ScriptedTurn | None, DialogueState, float] | None = None
        self._reply_time_s: float | None = None
        self.turns: list[EvaluatedTurn] = []

    def on_session_started(self, session: LessonSession) -> None:
        self._session = session

    def get_next_line(self) -> str | None:
        """Return the learner's next input: "" for silence, or None when the case has ended."""
        state = self._session.state
        if state.has_ended or len(self.turns) >= MAX_TURNS:
            return None
        remaining_turns = self._remaining_turns.get(state.step_id)
        scripted_turn = remaining_turns.popleft() if remaining_turns else None
        has_scripted_text = scripted_turn and scripted_turn.say != REPEAT_TARGET
        line = (
            scripted_turn.say
            if scripted_turn and has_scripted_text
            else get_accepted_sentence(self._session.lesson, state)
        )
        self._pending_turn, self._reply_time_s = (line, scripted_turn, state, time.perf_counter()), None
        return line

    def on_turn_proposed(self, turn_result: TurnResult | None) -> None:
        self._reply_time_s = time.perf_counter() if turn_result else None

    def on_turn_committed(self, turn_result: TurnResult) -> None:
        if not self._pending_turn:
            return
        (learner_text, scripted_turn, previous_state, start_time_s), self._pending_turn = self._pending_turn, None
        evaluated_turn = EvaluatedTurn(
            previous_state.step_id,
            learner_text,
            turn_result.assessment.verbatim_text if turn_result.assessment else "",
            turn_result.response.text,
            turn_result.response.action,
            scripted_turn.expect if scripted_turn else None,
            round((self._reply_time_s or time.perf_counter()) - start_time_s, 3),
            has_error=bool(
                scripted_turn
                and scripted_turn.errors
                and not (previous_state.retry and previous_state.retry.pending_assessment)
            ),
            corrected=bool(
                turn_result.response.correction or (turn_result.assessment and turn_result.assessment.needs_rewrite)
            ),
        )
        has_advanced = turn_result.state.step_id != previous_state.step_id or turn_result.state.has_ended
        self._answered_step_ids |= {
            *previous_state.completed_step_ids,
            *(scripted_turn.covers if scripted_turn else ()),
        }
        should_advance = scripted_turn is not None and not self._remaining_turns[previous_state.step_id]
        failed_checks = {
            "action": scripted_turn and not (_has_expected_action(evaluated_turn) and has_advanced == should_advance),
            "missed_error": evaluated_turn.has_error and not evaluated_turn.corrected,
            "false_correction": evaluated_turn.corrected and not (scripted_turn and scripted_turn.errors),
            "repeated_question": turn_result.state.step_id in self._answered_step_ids
            and not turn_result.state.has_ended
            if has_advanced
            else should_advance and evaluated_turn.action == "continue",
            "wrong_content": scripted_turn and not _has_expected_content(evaluated_turn.reply, scripted_turn),
            **self._check_role_lines(turn_result, evaluated_turn.heard),
        }
        evaluated_turn.faults = [name for name, has_failed in failed_checks.items() if has_failed]
        if failed_checks["action"]:
            self._remaining_turns[previous_state.step_id].clear()
        self.turns.append(evaluated_turn)

    def _check_role_lines(self, turn_result: TurnResult, transcript: str) -> dict[str, bool]:
        scene, state = self._session.lesson.scene, turn_result.state
        values, total_lines = get_template_values(scene, state), self._session.lesson.phrases["world_total"]
        grounding_facts = [
            *scene_facts.get_role_lines(scene, values),
            *(render_template(line, values) for line in filter_renderable(total_lines, values)),
            *scene_facts.format_filled_slots(scene, state),
        ]
        learner_texts = [*state.earlier_texts, *(learner_text for learner_text, _ in state.recent_turns)]
        lines = [line.text for line in turn_result.response.lines if line.line_type == "role"]
        spoken_sentences = [sentence for line in lines for sentence in split_sentences(line)]
        scripted_sentences = {sentence for line in grounding_facts for sentence in split_sentences(line)}
        generated_sentences = [sentence for sentence in spoken_sentences if sentence not in scripted_sentences]
        return {
            "left_scene": any(
                self._topic_filter.is_off_topic(checked_sentence, transcript) for checked_sentence in spoken_sentences
            ),
            "invented_fact": not all(
                grounding.is_grounded(checked_sentence, transcript, grounding_facts, learner_texts)
                for checked_sentence in generated_sentences
            ),
        }


def _has_expected_content(reply: str, scripted_turn: ScriptedTurn) -> bool:
    has_mentions = all(text.lower() in reply.lower() for text in scripted_turn.mentions)
    return has_mentions and not any(text.lower() in reply.lower() for text in scripted_turn.omits)


def _has_expected_action(evaluated_turn: EvaluatedTurn) -> bool:
    """On the last step, "scene_end" satisfies an expected "continue" or "command"."""
    is_expected_end = evaluated_turn.action == "scene_end" and evaluated_turn.expected in ("continue", "command")
    return is_expected_end or evaluated_turn.action == evaluated_turn.expected
