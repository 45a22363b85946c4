"""Removes corrections that the learner disputes, and errors that a teacher retracts."""

from dataclasses import replace

from voice_tutor.dialogue import navigation
from voice_tutor.dialogue.response_builder import ResponseBuilder
from voice_tutor.dialogue.state import DialogueState, ShownCorrection
from voice_tutor.domain.events import ErrorRetracted, ReviewOutcome
from voice_tutor.domain.grammar_errors import SentenceCorrection, group_errors_by_sentence

MAX_LATER_ANSWERS = 2  # between a correction and its dispute; commands and timeouts do not count


def count_answer(state: DialogueState) -> None:
    """Age `state.shown_correction` by one answer. An answer also makes a withdrawal final."""
    if shown := state.shown_correction:
        shown.later_answer_count += 1
        if shown.is_withdrawn or shown.later_answer_count > MAX_LATER_ANSWERS:
            state.shown_correction = None


def handle_dispute(builder: ResponseBuilder) -> None:
    """Withdraw the latest shown correction, or offer to restore it if it is already withdrawn."""
    state, shown, retry = builder.state, builder.state.shown_correction, builder.state.retry
    card = builder.lesson.cards_by_step.get(state.step_id)
    if state.step_id in builder.lesson.words_by_step:
        builder.add_system_phrase("misheard")
        builder.repeat_pending_prompt()
    elif card and state.step_turn_count == 1:  # the learner disputes the card's sentence
        builder.response.review_outcome = ReviewOutcome(card.id, "disputed")
        state.completed_step_ids += [card.step_id, card.transfer_step_id]
        leave_withdrawn_card(builder)
    elif shown and shown.is_withdrawn:
        state.mode = "restoring"
        builder.add_system_phrase("confirm_restore", "prompt", wrong=shown.correction.errors[0].original)
    else:
        follows_reference_answer = bool(retry and retry.reason == "model")
        follows_rewrite = retry and retry.pending_assessment and retry.pending_assessment.needs_rewrite
        # After a reference answer or a rewrite, the dispute is about the last answer only.
        is_superseded = shown and shown.later_answer_count and (follows_reference_answer or follows_rewrite)
        if shown and shown.correction in state.corrections and not is_superseded:
            _withdraw_correction(builder, shown)
        else:
            builder.add_system_phrase("misheard")
        state.reference_answer_count -= follows_reference_answer
        state.rewrite_count -= bool(follows_rewrite and state.rewrite_count)
        state.retry, state.has_lapsed, state.practice_sentence = None, False, ""
        navigation.advance_dialogue(builder)


def leave_withdrawn_card(builder: ResponseBuilder) -> None:
    """Announce that the current review card is removed, and advance. Its steps must be marked completed."""
    builder.state.retry, builder.state.is_card_retracted, builder.state.mode = None, False, "open"
    builder.add_system_phrase("card_withdrawn")
    navigation.advance_dialogue(builder)


def _withdraw_correction(builder: ResponseBuilder, shown: ShownCorrection) -> None:
    corrections = builder.state.corrections
    last_index = max(index for index, correction in enumerate(corrections) if correction == shown.correction)
    builder.response.withdrawn_correction, shown.is_withdrawn = corrections.pop(last_index), True
    builder.add_system_phrase("withdrawn", wrong=shown.correction.errors[0].original)


def restore_correction(builder: ResponseBuilder, shown: ShownCorrection) -> None:
    builder.response.restored_correction, shown.is_withdrawn = shown.correction, False
    builder.state.corrections.append(shown.correction)
    builder.add_system_phrase("restored", wrong=shown.correction.errors[0].original)
    builder.repeat_pending_prompt()
    builder.state.prompt_lines = builder.response.lines[1:]


def retract_error(builder: ResponseBuilder, event: ErrorRetracted) -> None:
    """Remove `event.error` from every correction and from the pending retry, and skip its review card."""
    state = builder.state
    for card in builder.lesson.cards_by_step.values():
        if _remove_error(card.correction, event) != card.correction:
            state.is_card_retracted |= state.step_id == card.step_id
            state.completed_step_ids += sorted({card.step_id, card.transfer_step_id} - set(state.completed_step_ids))
    for correction in state.corrections:
        if (remaining := _remove_error(correction, event)) != correction:
            _replace_target_sentence(builder, correction, remaining)
    for corrections in state.corrections, state.past_corrections:
        corrections[:] = filter(None, [_remove_error(correction, event) for correction in corrections])
    if shown := state.shown_correction:
        remaining = _remove_error(shown.correction, event)
        state.shown_correction = replace(shown, correction=remaining) if remaining else None


def _remove_error(correction: SentenceCorrection, event: ErrorRetracted) -> SentenceCorrection | None:
    """Return `correction` without `event.error`, or None if that was its only error."""
    text, errors = correction.learner_text, []
    for error in correction.errors:
        [sentence] = group_errors_by_sentence(text, [error])
        if (sentence.learner_text, sentence.errors) != (event.sentence, [event.error]):
            errors.append(error)
    if errors == correction.errors:
        return correction
    return (
        SentenceCorrection(text, group_errors_by_sentence(text, errors)[0].corrected_text, errors) if errors else None
    )


def _replace_target_sentence(
    builder: ResponseBuilder, previous: SentenceCorrection, remaining: SentenceCorrection | None
) -> None:
    """Make the learner repeat `remaining` instead of `previous`, or cancel the retry if `remaining` is None."""
    state, retry = builder.state, builder.state.retry
    if state.practice_sentence == previous.corrected_text:
        state.practice_sentence = remaining.corrected_text if remaining else ""
    if not retry or retry.reason == "model" or retry.target_sentence != previous.corrected_text:
        return
    if retry.pending_assessment and retry.pending_assessment.correction != previous:
        return
    if not remaining:
        state.retry, state.has_lapsed = None, False
    else:
        retry.target_sentence = remaining.corrected_text
        if retry.pending_assessment:
            retry.reason = "correct"  # a cue cannot be replayed, because it may quote the retracted error
            retry.pending_assessment = replace(
                retry.pending_assessment, errors=remaining.errors, corrected_text=remaining.corrected_text
            )
    prompt_builder = ResponseBuilder(builder.lesson, state, None)
    prompt_builder.repeat_pending_prompt()
    state.prompt_lines = prompt_builder.response.lines
