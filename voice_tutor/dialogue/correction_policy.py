"""Selects the feedback for an answer: accept, recast, cue, correct or give a reference answer."""

from dataclasses import replace
from typing import Literal

from voice_tutor.dialogue import navigation, repair_patterns
from voice_tutor.dialogue.response_builder import ResponseBuilder
from voice_tutor.dialogue.state import DialogueState, Retry, ShownCorrection, get_reference_answer, get_review_types
from voice_tutor.domain.events import Assessment, ResponseLine

# How an understood answer is corrected. "by_score" selects a recast, a cue or an explicit correction.
# "deferred" only records the errors, for the summary.
CorrectionMode = Literal["none", "deferred", "by_score", "explicit"]


def respond_to_answer(builder: ResponseBuilder, assessment: Assessment, timestamp: float, mode: CorrectionMode) -> None:
    state = builder.state
    if not assessment.is_intelligible:
        _handle_unintelligible(builder)
        return
    state.unintelligible_streak = 0
    builder.response.score, state.offered_option = assessment.score, ""
    if state.retry and state.retry.reason == "translation":  # the sentence was only offered, so any answer will do
        state.retry = None
    if assessment.is_blocked_input:  # costs no attempt, so it cannot skip a step
        give_reference_answer(builder, "stay_in_scene")
    elif state.retry and state.retry.reason == "practise":
        _end_practice(builder, assessment)
    elif state.retry and state.retry.pending_assessment:
        _handle_retry(builder, state.retry, state.retry.pending_assessment, assessment)
    elif (
        not assessment.is_understood
        or _is_stuck(state, assessment)
        or (assessment.score or 0) < builder.config.model_below
    ):
        if assessment.errors:
            _record_correction(builder, assessment)
        _handle_failed_answer(builder, "foreign" if assessment.is_other_language else "not_understood")
    elif mode == "deferred" and not assessment.is_grammatical:
        if assessment.errors:
            builder.response.correction, builder.response.hides_correction = assessment.correction, True
            state.corrections.append(assessment.correction)
        navigation.accept_answer(builder, assessment)
    elif assessment.errors and mode != "none":
        _handle_grammar_errors(builder, assessment, timestamp, mode)
    elif assessment.needs_rewrite and mode != "none":
        _handle_rewrite(builder, assessment)
    else:
        if assessment.matches and not assessment.repeats_target:
            # Use the reference answer: the learner's text may contain an undetected error.
            state.practice_sentence = get_reference_answer(builder.scene, state).en
        if assessment.recast and not assessment.errors:
            builder.response.lines.append(ResponseLine(assessment.recast))
        navigation.accept_answer(builder, assessment)


def give_reference_answer(builder: ResponseBuilder, phrase_key: str, is_muted: bool = False) -> None:
    """Speak the expected sentence for the learner to repeat."""
    state = builder.state
    reference_answer = get_reference_answer(builder.scene, state)
    retry = state.retry or Retry("model", reference_answer.en)
    if retry.reason == "cue":
        retry.reason = "correct"
    state.has_lapsed |= not (is_muted or state.unintelligible_streak or state.retry)
    state.reference_answer_count += 1
    state.was_helped = True
    builder.add_system_phrase(phrase_key)
    if retry.reason == "model":
        builder.add_native_help(reference_answer.native)
    builder.request_repetition("model", retry)


def abandon_step(builder: ResponseBuilder) -> None:
    builder.response.action = "continue"
    builder.add_system_phrase("moving_on")
    navigation.leave_step(builder)


def _is_stuck(state: DialogueState, assessment: Assessment) -> bool:
    """Return whether `assessment` neither answers nor asks, and earlier help at this step has not worked."""
    has_had_help = state.retry or state.unsettled_count >= repair_patterns.MAX_UNSETTLED_TURNS
    return bool(has_had_help) and not (assessment.is_resolved or assessment.has_question)


def _handle_unintelligible(builder: ResponseBuilder) -> None:
    builder.state.unintelligible_streak += 1
    if builder.state.unintelligible_streak == 1:
        builder.response.action = "clarify"
        builder.add_system_phrase("clarify")
    elif builder.state.unintelligible_streak == 2:
        give_reference_answer(builder, "still_unclear")
    else:
        builder.state.unintelligible_streak = 0
        abandon_step(builder)


def _record_failed_attempt(builder: ResponseBuilder, retry: Retry) -> bool:
    """Count the attempt. If `config.retries` is reached, abandon the step and return True."""
    retry.attempt_count += 1
    if retry.attempt_count < builder.config.retries:
        return False
    builder.add_example_sentence("once_more", retry.target_sentence)
    abandon_step(builder)
    return True


def _handle_failed_answer(builder: ResponseBuilder, phrase_key: str) -> None:
    retry = builder.state.retry
    if not retry:
        give_reference_answer(builder, phrase_key)
    elif not _record_failed_attempt(builder, retry):
        give_reference_answer(builder, "try_again")


def _handle_grammar_errors(
    builder: ResponseBuilder, assessment: Assessment, timestamp: float, mode: CorrectionMode
) -> None:
    state, config = builder.state, builder.config
    recently_cued_types = [
        error_type for error_type, cue_timestamp in state.cue_history if timestamp - cue_timestamp < config.cooldown_s
    ]
    errors_to_cue = [
        error
        for error in assessment.errors
        if error.type in get_review_types(builder.lesson, state)
        and recently_cued_types.count(error.type) < config.repeats_per_cooldown
    ]
    _record_correction(builder, assessment)
    attempt_count = _record_lapse(state)
    can_retry = attempt_count < config.retries
    is_serious = (assessment.score or 0) < config.correct_below or mode == "explicit"
    if can_retry and is_serious:
        _give_explicit_correction(
            builder, Retry("correct", assessment.corrected_text, assessment, attempt_count), assessment
        )
    elif can_retry and errors_to_cue:
        state.cue_history.append((errors_to_cue[0].type, timestamp))
        state.retry = Retry("cue", assessment.corrected_text, assessment, attempt_count)
        state.was_helped = True
        builder.response.action, builder.response.hides_correction = "repeat", True
        builder.add_system_phrase(
            "cue",
            wrong=assessment.error_excerpt if errors_to_cue[0] is assessment.errors[0] else errors_to_cue[0].original,
        )
        builder.add_system_phrase(f"hint_{errors_to_cue[0].type}")
        builder.add_system_phrase("fix_it", "prompt")
        builder.response.native_help = builder.get_translation(f"hint_{errors_to_cue[0].type}")
        state.prompt_lines = list(builder.response.lines)
    else:
        builder.response.lines.append(ResponseLine(assessment.recast))
        navigation.accept_answer(builder, assessment)


def _record_lapse(state: DialogueState) -> int:
    """Return the attempts used. An error in repeating a reference answer counts as one."""
    state.has_lapsed |= not state.retry
    return state.retry.attempt_count + 1 if state.retry else 0


def _handle_rewrite(builder: ResponseBuilder, assessment: Assessment) -> None:
    attempt_count, config = _record_lapse(builder.state), builder.config
    if attempt_count >= config.retries or (assessment.score or 0) >= config.correct_below:
        builder.add_example_sentence("whole_sentence", assessment.corrected_text)
        navigation.accept_answer(builder, assessment)
        return
    builder.state.was_helped = True
    builder.add_system_phrase("rephrase")
    builder.add_native_help(builder.get_translation("explain_muddle"))
    builder.request_repetition("correct", Retry("correct", assessment.corrected_text, assessment, attempt_count))


def _record_correction(builder: ResponseBuilder, assessment: Assessment) -> None:
    builder.response.correction = assessment.correction
    builder.state.corrections.append(assessment.correction)
    builder.state.shown_correction = ShownCorrection(assessment.correction)
    builder.state.practice_sentence = assessment.corrected_text


def _give_explicit_correction(builder: ResponseBuilder, retry: Retry, assessment: Assessment) -> None:
    builder.state.was_helped = True
    builder.add_system_phrase("contrast", wrong=assessment.error_excerpt)
    builder.add_native_help(builder.lesson.explain_error(assessment.errors[0])[1])
    builder.request_repetition("correct", retry)


def _handle_retry(
    builder: ResponseBuilder, retry: Retry, pending_assessment: Assessment, assessment: Assessment
) -> None:
    """Handle a retry of a corrected sentence. Its errors are not recorded again."""
    is_grammatical = assessment.is_grammatical
    pending_assessment = replace(pending_assessment, generated_turn=assessment.generated_turn)
    # The target is an example, or only a part of the turn, so repeating it must not add matches or slot values.
    if (
        is_grammatical
        and assessment.repeats_target
        and (pending_assessment.needs_rewrite or pending_assessment.is_resolved or pending_assessment.has_question)
    ):
        used_targets = pending_assessment.used_targets + assessment.used_targets * (
            not pending_assessment.needs_rewrite
        )
        navigation.accept_answer(builder, replace(pending_assessment, used_targets=used_targets))
    elif is_grammatical and assessment.talk:  # the learner has reworded the sentence, or has talked on
        is_reworded = assessment.talk.intent in ("answer", "digression") and not assessment.talk.has_question
        navigation.accept_answer(
            builder, pending_assessment if is_reworded else replace(assessment, generated_turn=None)
        )
    elif is_grammatical and (assessment.matches or assessment.repeats_target):
        matched_step_ids = {match.step_id for match in pending_assessment.matches}
        matches = pending_assessment.matches + [
            match for match in assessment.matches if match.step_id not in matched_step_ids
        ]
        slot_values = pending_assessment.slot_values | assessment.slot_values
        used_targets = pending_assessment.used_targets + assessment.used_targets
        quantities = pending_assessment.quantities | assessment.quantities
        acts = [] if matches and not pending_assessment.is_resolved else pending_assessment.acts
        navigation.accept_answer(
            builder,
            replace(
                pending_assessment,
                matches=matches,
                acts=acts,
                slot_values=slot_values,
                quantities=quantities,
                used_targets=used_targets,
            ),
        )
    elif is_grammatical and (assessment.has_question or any(act.replies for act in assessment.acts)):
        builder.response.action = "continue"
        for act in assessment.acts:
            repair_patterns.respond_to_act(builder, act)
        builder.repeat_pending_prompt()
    elif not _record_failed_attempt(builder, retry):
        if retry.reason == "cue":
            _give_explicit_correction(builder, replace(retry, reason="correct"), pending_assessment)
        else:
            builder.add_system_phrase("try_again")
            builder.request_repetition("correct", retry)


def _end_practice(builder: ResponseBuilder, assessment: Assessment) -> None:
    builder.state.retry = None
    if assessment.matches and not assessment.repeats_target and assessment.is_grammatical:
        navigation.accept_answer(builder, assessment)
        return
    builder.response.score = None
    builder.add_system_phrase("back_to_scene")
    navigation.advance_dialogue(builder)
