"""Handles voice commands. A command is not scored and does not count as an answer."""

from dataclasses import replace

from voice_tutor.dialogue import correction_policy, disputes, navigation, repair_patterns
from voice_tutor.dialogue.response_builder import ResponseBuilder
from voice_tutor.dialogue.state import Retry, get_reference_answer, render_localized_text
from voice_tutor.domain.dialogue_acts import DialogueAct
from voice_tutor.domain.events import Command, ResponseLine
from voice_tutor.domain.learner_profile import MAX_SPEED, MIN_SPEED

SPEED_FACTOR = 1.2


def handle_command(builder: ResponseBuilder, command: Command) -> None:
    state = builder.state
    match command:
        case "again":
            builder.response.lines += state.prompt_lines
        case "slower" | "faster":
            factor = SPEED_FACTOR if command == "faster" else 1 / SPEED_FACTOR
            state.speed = round(min(max(state.speed * factor, MIN_SPEED), MAX_SPEED), 2)
            builder.response.lines += state.prompt_lines
        case "help":
            correction_policy.give_reference_answer(builder, "help")
        case "meaning":
            _explain_prompt(builder)
        case "wait":
            state.mode = "thinking"
            builder.add_system_phrase("wait")
        case "skip":
            _skip_step(builder)
        case "withdraw":
            disputes.handle_dispute(builder)
        case "pause":
            pause_lesson(builder, "paused")
        case "crisis":
            builder.add_system_phrase("crisis")
            pause_lesson(builder, "paused")
            builder.add_native_help(builder.get_translation("crisis"))
        case "resume":
            builder.add_system_phrase("resumed")
            builder.repeat_pending_prompt()
        case "stop":
            state.mode = "stopping"
            builder.add_system_phrase("confirm_stop", "prompt")
        case "facts":
            _speak_facts(builder)
        case "practise":
            _start_practice(builder)


def answer_query(builder: ResponseBuilder, acts: list[DialogueAct]) -> None:
    """Answer questions about words or the learner's English, and return to the open question."""
    state = builder.state
    for act in acts:
        if (
            act.translated_sentence
            and builder.lesson.activity in ("scene", "talk")
            and not (state.retry and state.retry.pending_assessment)
        ):
            state.retry, state.was_helped = Retry("translation", act.translated_sentence), True
            act = replace(act, translated_sentence="")  # the prompt says it
        repair_patterns.respond_to_act(builder, act)
    builder.repeat_pending_prompt(is_reprompt=True)


def pause_lesson(builder: ResponseBuilder, phrase_key: str) -> None:
    builder.state.mode = "paused"
    builder.add_system_phrase(phrase_key)
    builder.response.native_help = builder.get_translation("paused")


def stop_lesson(builder: ResponseBuilder) -> None:
    navigation.record_review_evidence(builder, None)
    builder.state.mode = "stopped"
    builder.add_system_phrase("stopped")


def _explain_prompt(builder: ResponseBuilder) -> None:
    scene, state, retry = builder.scene, builder.state, builder.state.retry
    card = builder.lesson.cards_by_step.get(state.step_id)
    if error_source := (retry and retry.pending_assessment) or (card and card.correction):
        repair_patterns.explain_errors(builder, error_source.errors)
        builder.repeat_pending_prompt()
        return
    explanation = render_localized_text(scene, state, builder.current_step.meaning or builder.current_step.goal)
    builder.add_system_phrase("means")
    builder.response.lines.append(ResponseLine(explanation.en, "coach"))
    translated_answer = get_reference_answer(scene, state).native if retry else ""
    builder.add_native_help(" → ".join(filter(None, [explanation.native, translated_answer])))
    if retry:
        builder.repeat_pending_prompt()


def _skip_step(builder: ResponseBuilder) -> None:
    retry = builder.state.retry
    builder.add_system_phrase("skipped")
    if retry and retry.reason == "practise":
        builder.state.retry = None
        navigation.advance_dialogue(builder)
    else:
        builder.state.reference_answer_count += not retry  # a skip counts against mastery
        navigation.leave_step(builder)
    if not builder.state.has_ended:
        builder.response.action = "command"
        builder.state.prompt_lines = builder.response.lines[1:]


def _speak_facts(builder: ResponseBuilder) -> None:
    facts = [render_localized_text(builder.scene, builder.state, text) for text in builder.scene.facts]
    goal = render_localized_text(builder.scene, builder.state, builder.current_step.goal)
    builder.response.lines += [ResponseLine(f"{fact.en.rstrip('.')}.", "coach", "facts") for fact in facts]
    builder.add_system_phrase("goal", "prompt", goal=goal.en)
    builder.response.native_help = goal.native


def _start_practice(builder: ResponseBuilder) -> None:
    state = builder.state
    if state.retry:
        builder.repeat_pending_prompt()
    elif state.practice_sentence:
        builder.add_system_phrase("say_after_me", "prompt")
        builder.request_repetition("command", Retry("practise", state.practice_sentence))
    else:
        correction_policy.give_reference_answer(builder, "help")
