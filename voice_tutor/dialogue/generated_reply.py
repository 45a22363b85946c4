"""Decides when to call the LLM, and merges its reply into the scripted response."""

from voice_tutor.dialogue.activity import get_activity
from voice_tutor.dialogue.response_builder import ResponseBuilder
from voice_tutor.dialogue.state import DialogueState, Retry, get_phase, get_reference_answer
from voice_tutor.domain.events import Assessment, ReplyGenerated, ResponseLine, TutorResponse
from voice_tutor.domain.lesson import LessonDefinition
from voice_tutor.domain.scene import split_sentences


def should_call_llm(
    lesson: LessonDefinition, state: DialogueState, assessment: Assessment, is_simple_answer: bool
) -> bool:
    """`is_simple_answer` means that the grammar result is certain and nothing more is asked."""
    retry = state.retry
    if retry and retry.pending_assessment and retry.pending_assessment.has_unanswered_question and state.mode == "open":
        return assessment.repeats_target and assessment.is_grammatical  # corrected, but still unanswered
    is_drill = assessment.repeats_target or (retry and retry.reason != "model")
    is_clearly_correct = is_simple_answer and assessment.matches and not (assessment.errors or assessment.has_question)
    return (
        get_activity(lesson).uses_llm
        and state.mode in ("open", "thinking")
        and assessment.is_answer
        and not (is_drill or assessment.is_slot_correction)
        and not (is_clearly_correct and get_phase(lesson, state) == "guided")
    )


def list_required_statements(response: TutorResponse) -> list[str]:
    """Return the required sentences that a generated reply may cover. Questions are always spoken verbatim."""
    sentences = [sentence for line in response.reaction_lines for sentence in split_sentences(line.required_text or "")]
    return [sentence for sentence in sentences if not sentence.endswith("?")]


def replace_reaction(builder: ResponseBuilder, event: ReplyGenerated) -> None:
    """Replace the scripted reaction with `event.sentences`, followed by the facts that they omit."""
    response = builder.response
    lines = response.lines[: response.reaction_index]
    lines += [ResponseLine(sentence, part="reaction") for sentence in event.sentences]
    for line in response.lines[response.reaction_index :]:
        if line.part == "reaction":
            facts = split_sentences(line.required_text or "")
            lines += [ResponseLine(fact, part="facts") for fact in facts if fact not in event.covered_facts]
        else:
            lines.append(line)
    response.lines = lines
    _update_last_turn(builder)


def fall_back_to_reference_answer(builder: ResponseBuilder) -> None:
    """Follow a blocked LLM reply with the reference answer, without penalizing the learner."""
    if builder.state.has_ended or builder.state.retry:
        return
    reference_answer = get_reference_answer(builder.scene, builder.state)
    builder.response.lines = [line for line in builder.response.lines if line.part != "hint"]
    builder.add_system_phrase("say_after_me", "prompt")
    builder.add_native_help(reference_answer.native)
    builder.request_repetition("model", Retry("model", reference_answer.en))
    _update_last_turn(builder)


def _update_last_turn(builder: ResponseBuilder) -> None:
    state = builder.state
    state.recent_turns[-1] = (state.recent_turns[-1][0], builder.response.text)
    state.prompt_lines = list(builder.response.lines)
