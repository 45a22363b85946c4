"""Applies events to the dialogue state. This is the state machine's entry point."""

from dataclasses import replace

from voice_tutor.dialogue import commands, disputes, generated_reply, navigation, progress
from voice_tutor.dialogue.activities import pronunciation_drill
from voice_tutor.dialogue.activity import get_activity, list_summary_words
from voice_tutor.dialogue.response_builder import ResponseBuilder
from voice_tutor.dialogue.state import DialogueState, ShownCorrection, defers_corrections, get_current_question
from voice_tutor.domain import events
from voice_tutor.domain.events import AmendmentEvent, Assessment, DialogueEvent, TutorResponse
from voice_tutor.domain.lesson import LessonDefinition

MAX_RECENT_TURNS = 10
MAX_EARLIER_TEXTS = 20
DEADLINE_GRACE_S = 45  # after this, the step that was open at the deadline is skipped


def apply_event(
    lesson: LessonDefinition,
    state: DialogueState,
    event: DialogueEvent | AmendmentEvent,
    response: TutorResponse | None = None,
) -> tuple[DialogueState, TutorResponse]:
    """Return the next state and the response. No argument is mutated, which allows rollback.

    `response` is the uncommitted response that led to `state`, for an `AmendmentEvent` to amend.
    """
    builder = ResponseBuilder(lesson, state, response)
    if isinstance(event, AmendmentEvent):
        _handle_amendment(builder, event)
        return builder.state, builder.response
    match event:
        case _ if state.has_ended:
            pass
        case events.LessonOpened():
            _handle_open(builder, event)
        case events.AnswerReceived():
            _handle_answer(builder, event.assessment, event.timestamp)
        case events.ResponseTimeout() if event.is_absent or state.mode != "paused":
            _handle_timeout(builder, event)
        case events.IncompleteUtterance() if state.mode != "paused":
            builder.response.action = "clarify"
            builder.add_system_phrase("go_on")
    if builder.state.has_ended and not state.has_ended:
        get_activity(lesson).add_ending(builder)
    if not builder.response.lines and not builder.state.has_ended:
        return state, builder.response
    builder.state.turn_count += 1
    builder.state.last_question = get_current_question(lesson, state) if builder.state.step_id == state.step_id else ""
    if not isinstance(event, events.LessonOpened) or not state.turn_count:
        assessment = event.assessment if isinstance(event, events.AnswerReceived) else None
        # An LLM reads this history. A query or a crisis is left out too, because either may have bypassed moderation.
        is_omitted = not assessment or assessment.is_blocked_input or assessment.command in ("query", "crisis")
        learner_text = assessment.text if assessment and not is_omitted else ""
        turns = [*state.recent_turns, (learner_text, builder.response.text)]
        evicted_texts = [text for text, _ in turns[:-MAX_RECENT_TURNS] if text]
        builder.state.recent_turns = turns[-MAX_RECENT_TURNS:]
        builder.state.earlier_texts = [*state.earlier_texts, *evicted_texts][-MAX_EARLIER_TEXTS:]
    return builder.state, builder.response


def _handle_amendment(builder: ResponseBuilder, event: AmendmentEvent) -> None:
    state, response = builder.state, builder.response
    match event:
        case events.Resumed() if state.mode == "paused":
            state.mode, state.timeout_streak = "open", 0
        case events.LateErrorsFound(assessment):
            state.corrections.append(assessment.correction)
            if not event.is_earlier_turn:
                response.hides_correction = defers_corrections(builder.lesson, state)
                if not response.hides_correction:
                    state.shown_correction = ShownCorrection(assessment.correction)
                response.correction, response.score = assessment.correction, assessment.score
                response.correct_constructions = []
        case events.PronunciationScored(result):
            pronunciation_drill.update_practice_words(state, result)
            if response.summary:  # the score arrived after the last reply was composed
                response.summary = replace(response.summary, words=list_summary_words(state))
        case events.ReplyGenerated():
            generated_reply.replace_reaction(builder, event)
        case events.ReplyRejected():
            generated_reply.fall_back_to_reference_answer(builder)
        case events.ErrorRetracted():
            disputes.retract_error(builder, event)
    if response.summary:
        is_mastered = get_activity(builder.lesson).is_mastered(builder)
        response.summary = replace(response.summary, corrections=list(state.corrections), mastered=is_mastered)


def _handle_open(builder: ResponseBuilder, event: events.LessonOpened) -> None:
    state = builder.state
    builder.response.action = "open"
    if state.turn_count:
        state.mode, state.timeout_streak = "open", 0
        if state.shown_correction and state.shown_correction.is_withdrawn:  # final once its session has ended
            state.shown_correction = None
        builder.add_system_phrase("welcome_back")
    else:
        get_activity(builder.lesson).add_introduction(builder, event)
    intro_line_count = len(builder.response.lines)
    builder.repeat_pending_prompt()
    state.prompt_lines = builder.response.lines[intro_line_count:]


def _handle_timeout(builder: ResponseBuilder, event: events.ResponseTimeout) -> None:
    state = builder.state
    was_stopping, state.mode = state.mode == "stopping", "open"
    state.timeout_streak += 1
    should_pause = was_stopping or event.is_absent or state.timeout_streak >= builder.config.silences_to_pause
    if state.is_card_retracted and not should_pause:
        disputes.leave_withdrawn_card(builder)
    else:
        get_activity(builder.lesson).handle_timeout(builder, event, should_pause)


def _handle_answer(builder: ResponseBuilder, assessment: Assessment, timestamp: float) -> None:
    state, command, shown = builder.state, assessment.command, builder.state.shown_correction
    previous_mode, state.mode = state.mode, "open"
    state.timeout_streak = 0
    if previous_mode == "paused":
        # Ignore all other input while paused: the learner may be talking to someone else.
        if command in ("resume", "stop", "crisis"):
            commands.handle_command(builder, command)
        return
    is_confirmed = assessment.polarity == "yes" and command != "resume"
    if previous_mode == "stopping" and (is_confirmed or command == "stop"):
        commands.stop_lesson(builder)
        return
    if previous_mode == "restoring" and is_confirmed and shown and not command:
        disputes.restore_correction(builder, shown)
        return
    if previous_mode in ("stopping", "restoring") and (assessment.polarity == "no" or not assessment.is_resolved):
        command = "resume"
    if state.is_card_retracted and command not in ("stop", "pause"):
        disputes.leave_withdrawn_card(builder)
        return
    if not command:
        disputes.count_answer(state)
    # `turns_per_step` ends a loop of misrecognized turns. A button press cannot be misrecognized.
    is_button_press = command is not None and assessment.text == Assessment.from_command(command).text
    state.step_turn_count += not is_button_press or command == "withdraw"
    is_open_dispute = command == "withdraw" and shown and not shown.is_withdrawn
    ignores_limit = command in ("stop", "pause", "crisis") or is_button_press or is_open_dispute
    state.is_closing |= timestamp >= builder.lesson.deadline
    is_overdue = timestamp >= builder.lesson.deadline + DEADLINE_GRACE_S
    if (is_overdue or state.step_turn_count > builder.config.turns_per_step) and not ignores_limit:
        state.retry = None
        builder.response.action = "continue"
        builder.add_system_phrase("moving_on")
        navigation.skip_step(builder)
    elif command == "query":
        commands.answer_query(builder, assessment.acts)
    elif command:
        commands.handle_command(builder, command)
    else:
        progress.record_answer(builder, assessment)
        get_activity(builder.lesson).handle_answer(builder, assessment, timestamp)
