"""Navigates a scene: accepts answers, fills slots and selects the next step."""

import re
from collections.abc import Container

from voice_tutor.dialogue import progress, repair_patterns, talk, world
from voice_tutor.dialogue.order import describe_option
from voice_tutor.dialogue.response_builder import RequiredContent, ResponseBuilder
from voice_tutor.dialogue.state import get_phase, get_reference_answer, get_review_types
from voice_tutor.domain.events import AnswerMatch, Assessment, ReviewOutcome
from voice_tutor.domain.lesson import format_list
from voice_tutor.domain.scene import Step, filter_renderable, render_template, strip_pause_markers
from voice_tutor.domain.talk import TalkTurn

OBLIGATION_PATTERN = re.compile(r"\b(?:must|[Yy]ou (?:need to|have to|can't|cannot)|I'll keep|Please show)\b")


def accept_answer(builder: ResponseBuilder, assessment: Assessment) -> None:
    """Fill slots, add the role's reaction to the answer, and advance the dialogue."""
    state, prompted_step = builder.state, builder.current_step
    reference_answer = strip_pause_markers(get_reference_answer(builder.scene, state).en)
    record_review_evidence(builder, assessment)
    state.retry = None
    builder.response.action = "continue"
    if state.talk:
        talk.respond_to_turn(builder, assessment)
        return
    if assessment.is_slot_correction and not assessment.matches:
        builder.add_system_phrase("mended")
    filled_slots, refused_slots = _fill_slots(builder, assessment)
    # Disable LLM rewording after a refusal or an obligation, which it could contradict.
    builder.response.reaction_index = None if refused_slots else len(builder.response.lines)
    answer_position = next((index for index, act in enumerate(assessment.acts) if act.type == "answer"), 0)
    for act in assessment.acts[:answer_position]:
        repair_patterns.respond_to_act(builder, act)
    _react_to_matches(builder, assessment, filled_slots, refused_slots)
    for act in assessment.acts[answer_position:]:
        repair_patterns.respond_to_act(builder, act)
    if not builder.response.lines:
        builder.add_system_phrase("noted", "reaction")
    if assessment.acts and not (assessment.matches or assessment.is_slot_correction):
        repair_patterns.ask_narrower_question(builder, assessment.acts)
    if any(OBLIGATION_PATTERN.search(line.text) for line in builder.response.reaction_lines):
        builder.response.reaction_index = None
    avoided_construction = (
        prompted_step.invites
        and not set(prompted_step.invites) & set(assessment.correct_constructions)
        and not state.was_helped
    )
    is_transfer_step = any(card.transfer_step_id == prompted_step.id for card in builder.lesson.cards_by_step.values())
    if avoided_construction and is_transfer_step and prompted_step.id in state.completed_step_ids:
        builder.add_example_sentence("whole_sentence", reference_answer)
    if assessment.matches and not assessment.is_slot_correction and not refused_slots:
        _update_answer_counters(
            builder, assessment, reference_answer if prompted_step.id in state.completed_step_ids else ""
        )
    advance_dialogue(builder)


def skip_step(builder: ResponseBuilder) -> None:
    """Complete the current step without an answer, following its first answer's branch."""
    record_review_evidence(builder, None)
    builder.state.retry = None
    builder.state.unaided_streak = builder.state.target_use_streak = 0
    if builder.state.talk:
        talk.ask_next_question(builder, TalkTurn())
        return
    builder.state.skipped_step_count += 1
    # Later steps depend on the reply to a `learner_leads` step, so it is still spoken.
    _apply_match(builder, AnswerMatch(builder.current_step.id, 0), should_react=builder.current_step.learner_leads)
    advance_dialogue(builder)


def leave_step(builder: ResponseBuilder) -> None:
    """Accept the pending assessment if there is one, or else skip the current step."""
    retry = builder.state.retry
    if retry and retry.pending_assessment and builder.current_step.id not in builder.lesson.cards_by_step:
        accept_answer(builder, retry.pending_assessment)
    else:
        skip_step(builder)


def advance_dialogue(builder: ResponseBuilder) -> None:
    state = builder.state
    next_step = _find_next_step(builder)
    if next_step is None:
        builder.response.action = "scene_end"
        builder.add_role_line(builder.scene.goodbye)
        state.mode = "completed"
        return
    if next_step.id != state.step_id:
        state.step_id = next_step.id
        state.reset_step()
        state.is_closing |= next_step.closing
        builder.add_prompt()
    elif not builder.response.text.endswith("?"):
        builder.add_prompt(is_reprompt=True)
    state.prompt_lines = list(builder.response.lines)


def record_review_evidence(builder: ResponseBuilder, assessment: Assessment | None) -> None:
    """Record the outcome of a card or saved word, or unaided correct uses of the error types under review."""
    state, lesson = builder.state, builder.lesson
    saved_word = lesson.saved_words_by_step.get(state.step_id)
    if card := saved_word or lesson.cards_by_step.get(state.step_id):
        if state.has_lapsed or (assessment and assessment.matches and not state.was_helped):
            builder.response.review_outcome = ReviewOutcome(
                card.id, "lapsed" if state.has_lapsed else "remembered", is_saved_word=bool(saved_word)
            )
    elif assessment and assessment.matches:
        # In the guided phase, the sentence frame is displayed even if it is not spoken.
        is_frame_displayed = builder.current_step.frame and get_phase(lesson, state) == "guided"
        displayed_sentences = [correction.corrected_text for correction in state.past_corrections + state.corrections]
        is_copied = assessment.text.lower().rstrip(".?!") in (
            sentence.lower().rstrip(".?!") for sentence in displayed_sentences
        )
        if not (
            is_frame_displayed or is_copied or state.was_frame_spoken or state.was_helped or assessment.repeats_target
        ):
            review_types = get_review_types(lesson, state)
            builder.response.correct_constructions = [
                error_type for error_type in assessment.correct_constructions if error_type in review_types
            ]


def _fill_slots(builder: ResponseBuilder, assessment: Assessment) -> tuple[list[str], list[str]]:
    """Store the new, allowed slot values of `assessment`. Return the filled and the refused slot names."""
    scene, state, filled_slots, refused_slots = builder.scene, builder.state, [], []
    for name, value in assessment.slot_values.items():
        counts = assessment.quantities.get(name) or {value: 1}
        for option in counts:
            if refusal := world.find_refusal(scene, name, option, builder.template_values):
                variants = [line.replace(f"{{{name}}}", option) for line in refusal.say]
                builder.add_role_line([line[:1].upper() + line[1:] for line in variants])
                refused_slots.append(name)
        if name not in refused_slots and (state.slot_values.get(name), state.quantities.get(name, counts)) != (
            value,
            counts,
        ):
            state.slot_values[name], state.quantities[name] = value, counts
            state.focused_things = [
                key for option in counts if (key := scene.find_thing(name, option))
            ] or state.focused_things
            filled_slots.append(name)
    state.last_filled_slots = filled_slots or state.last_filled_slots
    return filled_slots, refused_slots


def _react_to_matches(
    builder: ResponseBuilder, assessment: Assessment, filled_slots: list[str], refused_slots: list[str]
) -> None:
    """Apply each match, with one scripted reaction, and confirm the slot values that it does not mention."""
    scene, quantities = builder.scene, builder.state.quantities
    # A scripted reaction names one value, so an order of several is read back instead.
    order_slots = [name for name in filled_slots if scene.details[name].prices and sum(quantities[name].values()) > 1]
    if order_slots:
        names = [describe_option(scene, name, *item) for name in order_slots for item in quantities[name].items()]
        builder.add_pattern("order", names=format_list(names))
    has_reacted = bool(refused_slots or order_slots)
    is_bad_news = any(act.type == "answer" and act.sentiment == "negative" for act in assessment.acts)
    for match in assessment.matches:
        step = scene.get_step(match.step_id)
        if step.detail in refused_slots:
            continue
        if is_bad_news and step.is_open_ended and not match.answer_index and step.answers[0].sentiment != "negative":
            builder.add_pattern("reply_remark_negative")
            has_reacted = True
        is_answered_by_act = any(act.step_id == step.id for act in assessment.acts)
        should_react = (not has_reacted or step.learner_leads) and not is_answered_by_act and match.is_reply_suitable
        _apply_match(builder, match, should_react, assessment.is_slot_correction, filled_slots)
        has_reacted = True
    for name in filled_slots:
        if name not in order_slots and builder.state.slot_values[name].lower() not in builder.response.text.lower():
            builder.add_reaction(scene.details[name].echo, "details")


def _apply_match(
    builder: ResponseBuilder,
    match: AnswerMatch,
    should_react: bool,
    is_slot_correction: bool = False,
    filled_slots: Container[str] = (),
) -> None:
    """`filled_slots` were given in the same turn, so the answer's `sets` do not replace them."""
    state, step = builder.state, builder.scene.get_step(match.step_id)
    answer = step.answers[match.answer_index]
    is_new = step.id not in state.completed_step_ids
    if is_new or is_slot_correction:
        state.slot_values |= {
            key: render_template(value, builder.template_values)
            for key, value in answer.sets.items()
            if key not in filled_slots
        }
    if should_react and (is_new or step.learner_leads or answer.stay or is_slot_correction):
        required_content: RequiredContent = "news" if step.learner_leads or answer.stay else "details"
        variants = _filter_redundant_variants(builder, answer.reply)
        builder.add_reaction(variants, required_content, len(state.completed_step_ids))
    if is_new and not answer.stay:
        state.completed_step_ids.append(step.id)


def _filter_redundant_variants(builder: ResponseBuilder, variants: list[str]) -> list[str]:
    """Prefer `variants` that do not repeat a slot value that a recast already mentioned."""
    mentioned_slots = [name for name, value in builder.state.slot_values.items() if value in builder.response.text]
    remaining_variants = [line for line in variants if not any(f"{{{name}}}" in line for name in mentioned_slots)]
    return filter_renderable(remaining_variants, builder.template_values) or variants


def _update_answer_counters(builder: ResponseBuilder, assessment: Assessment, reference_answer: str) -> None:
    """Update the counters that control guidance. `reference_answer` is the answered step's."""
    state, config = builder.state, builder.config
    state.answer_count += 1
    progress.record_targets(builder, assessment, reference_answer)
    state.unaided_streak = 0 if state.was_helped else state.unaided_streak + 1
    frame_threshold = config.answers_to_drop_frames + builder.lesson.level_config.framed_answer_offset
    state.speaks_frames &= state.unaided_streak < frame_threshold
    used_target_unaided = assessment.used_targets and not (
        assessment.errors or state.was_helped or state.was_frame_spoken
    )
    state.target_use_streak = state.target_use_streak + 1 if used_target_unaided else 0
    for target in builder.scene.targets:
        if target.say in assessment.used_targets:
            state.unused_targets.pop(target.say, None)
        elif not assessment.used_targets and any(form in reference_answer.lower() for form in target.forms):
            state.unused_targets[target.say] = reference_answer
    if state.target_use_streak >= config.uses_to_end_early and not state.is_closing and reference_answer:
        next_step = _find_next_step(builder)
        if next_step and not next_step.closing and any(step.closing for step in builder.scene.steps):
            state.is_closing = True
            builder.add_role_line(builder.scene.shortcut)


def _find_next_step(builder: ResponseBuilder) -> Step | None:
    state = builder.state
    for step in builder.scene.steps:
        if step.id in state.completed_step_ids or (state.is_closing and not step.closing):
            continue
        if not step.is_enabled(builder.template_values):
            continue
        if step.detail in state.slot_values and not (step.only_when_asked or step.id == state.step_id):
            _apply_match(builder, AnswerMatch(step.id, 0), should_react=False)
            continue
        return step
    return None
