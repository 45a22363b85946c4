"""Decides what a lesson has earned: whether it is finished or mastered, and which answers were unaided."""

import re

from voice_tutor.dialogue.response_builder import ResponseBuilder
from voice_tutor.dialogue.state import DialogueState, get_phase
from voice_tutor.domain.events import Assessment
from voice_tutor.domain.lesson import LessonConfig, LessonDefinition
from voice_tutor.domain.scene import Scene

MAX_COPIED_WORD_SHARE = 0.5


def record_answer(builder: ResponseBuilder, assessment: Assessment) -> None:
    """Count `assessment` as evidence of progress. Call this before the response changes the state."""
    state = builder.state
    is_request = assessment.talk and assessment.talk.intent not in ("answer", "digression", "question")
    if not assessment.is_answer or is_request:
        return
    state.has_answered = True
    if not state.retry and (assessment.is_understood or assessment.errors):
        state.first_try_count += 1
        state.rewrite_count += assessment.needs_rewrite
    builder.response.is_unaided_answer = _is_unaided(builder, assessment)
    # As for target expressions, a frame that is only displayed does not count as help.
    if builder.lesson.activity == "scene" and not (state.retry or state.was_helped or state.was_frame_spoken):
        builder.response.unaided_step_ids = _list_answered_steps(builder.scene, assessment)
    if state.talk and builder.lesson.placement and builder.response.is_unaided_answer:
        state.talk.unaided_answers.append(assessment.text)


def _list_answered_steps(scene: Scene, assessment: Assessment) -> list[str]:
    """Return the steps that `assessment` completes, including those whose slot it fills before they are asked."""
    matched_ids = [
        match.step_id
        for match in assessment.matches
        if not scene.get_step(match.step_id).answers[match.answer_index].stay
    ]
    filled_ids = [step.id for step in scene.steps if step.detail in assessment.slot_values and not step.only_when_asked]
    return sorted({*matched_ids, *filled_ids}) if assessment.is_understood else []


def _split_words(text: str) -> list[str]:
    return re.findall(r"[\w']+", text.lower())


def _is_unaided(builder: ResponseBuilder, assessment: Assessment) -> bool:
    """Return whether `assessment` is the learner's own wording, in a scene or a conversation."""
    lesson, state, words = builder.lesson, builder.state, _split_words(assessment.text)
    displayed = [_split_words(correction.corrected_text) for correction in state.past_corrections + state.corrections]
    if assessment.repeats_target or not assessment.is_understood or words in displayed:
        return False
    if state.talk:  # its examples are only offered, so a learner may ignore one
        example_words = set(_split_words(state.retry.target_sentence if state.retry else ""))
        is_adapted = sum(word in example_words for word in words) > MAX_COPIED_WORD_SHARE * len(words)
        return not (is_adapted or (state.retry and state.retry.pending_assessment))
    is_frame_displayed = builder.current_step.frame and get_phase(lesson, state) == "guided"
    is_aided = state.retry or state.was_helped or state.was_frame_spoken or is_frame_displayed
    return lesson.activity == "scene" and not is_aided


def record_targets(builder: ResponseBuilder, assessment: Assessment, reference_answer: str) -> None:
    """Record the target expressions in the accepted `assessment`, and those that `reference_answer` calls for."""
    state = builder.state
    if not (assessment.errors or state.was_helped or state.was_frame_spoken):
        state.unaided_targets = sorted({*state.unaided_targets, *assessment.used_targets})
        if assessment.used_targets:  # one target expression may stand in for another
            return
    if not state.was_frame_spoken:  # after a spoken frame, the step offers no chance of an unaided use
        targets = builder.scene.targets
        elicited = (target.say for target in targets if any(form in reference_answer.lower() for form in target.forms))
        state.elicited_targets = sorted({*state.elicited_targets, *elicited})


def is_finished(state: DialogueState) -> bool:
    """Return whether the lesson reached its end with more steps answered than skipped."""
    is_mostly_answered = bool(state.talk) or 2 * state.skipped_step_count < len(state.completed_step_ids)
    return state.mode == "completed" and state.has_answered and is_mostly_answered


def get_allowed_error_count(config: LessonConfig, state: DialogueState) -> int:
    """Return how many corrected answers a mastered scene may have. It is negative if rewrites exceed the limit."""
    return int(round(state.first_try_count * (1 - config.accuracy_to_master), 6)) - state.rewrite_count


def is_mastered(lesson: LessonDefinition, state: DialogueState) -> bool:
    has_used_targets = state.unaided_targets and set(state.elicited_targets) <= set(state.unaided_targets)
    return (
        is_finished(state)
        and bool(has_used_targets or not lesson.scene.targets)
        and state.reference_answer_count <= lesson.config.models_to_master
        and len(state.corrections) <= get_allowed_error_count(lesson.config, state)
    )
