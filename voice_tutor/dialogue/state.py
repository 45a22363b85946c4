"""Defines the dialogue state, which is serialized as the checkpoint, and queries on it."""

import re
import zlib
from collections import Counter
from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import Field

from voice_tutor.dialogue.order import get_order_values
from voice_tutor.domain.dialogue_acts import Quantities
from voice_tutor.domain.events import Assessment, Phase, ResponseLine
from voice_tutor.domain.grammar_errors import ErrorType, SentenceCorrection
from voice_tutor.domain.lesson import LessonDefinition
from voice_tutor.domain.scene import (
    LocalizedText,
    Scene,
    filter_renderable,
    render_template,
    split_sentences,
    strip_pause_markers,
)
from voice_tutor.domain.speech_metrics import PracticeWord
from voice_tutor.domain.talk import CorrectionTiming, TalkQuestion

OPEN_QUESTION_PATTERN = re.compile(r"\b(what|when|where|which|who|why|how|or|now)\b", re.IGNORECASE)
DialogueMode = Literal["open", "thinking", "paused", "stopping", "restoring", "stopped", "completed"]


@dataclass
class Retry:
    """A pending request for the learner to say `target_sentence`."""

    reason: Literal["model", "correct", "cue", "practise", "translation"]
    target_sentence: str
    # The original answer, which is accepted once `target_sentence` is spoken.
    pending_assessment: Assessment | None = None
    attempt_count: int = 0


@dataclass
class ShownCorrection:
    """The latest correction that the learner heard or saw. No other correction can be disputed."""

    correction: SentenceCorrection
    later_answer_count: int = 0
    is_withdrawn: bool = False


@dataclass
class TalkState:
    """The progress of a free conversation."""

    topic_id: str
    question: TalkQuestion  # the open one
    correction_timing: CorrectionTiming = "now"
    requested_subject: str = ""  # a later request for the same one resumes the conversation
    subject: str = ""  # what the learner asked to talk about, if the bank has no such topic
    topic_question_count: int = 0
    asked_ids: list[str] = field(default_factory=list)
    asked_texts: list[str] = field(default_factory=list)
    answered_ids: list[str] = field(default_factory=list)  # answered without being asked
    upcoming_ids: list[str] = field(default_factory=list)  # likely to be asked next, so the assessor checks them
    answers: list[tuple[str, str]] = field(default_factory=list)  # (question, learner text), oldest first
    unaided_answers: list[str] = field(default_factory=list)  # only in a placement interview
    last_probe_answer_count: int = -100  # `DialogueState.answer_count` at the last "Why is that?" or the like
    last_rewording_answer_count: int = -100
    elapsed_s: float = 0.0
    last_timestamp: float = 0.0
    # Asked in earlier conversations. They are loaded from the turns, so the checkpoint leaves them out.
    earlier_ids: Annotated[list[str], Field(exclude=True)] = field(default_factory=list)

    @property
    def template_values(self) -> dict[str, str]:
        """The placeholders of the scene in prompts/talk.toml."""
        text, example = self.question.text, self.question.example
        return {
            "question": text.en,
            "question_native": text.native,
            "example": example.en,
            "example_native": example.native,
        }


@dataclass
class DialogueState:
    seed: int
    step_id: str
    elicitation_step_id: str = ""
    mode: DialogueMode = "open"
    completed_step_ids: list[str] = field(default_factory=list)
    slot_values: dict[str, str] = field(default_factory=dict)
    quantities: Quantities = field(default_factory=dict)
    last_filled_slots: list[str] = field(default_factory=list)
    focused_things: list[str] = field(default_factory=list)  # what "it" refers to, as keys of `Scene.things`
    last_word: str = ""  # the latest that was looked up
    # (learner text, tutor text) pairs, oldest first.
    recent_turns: list[tuple[str, str]] = field(default_factory=list)
    earlier_texts: list[str] = field(default_factory=list)  # evicted learner texts
    speed: float = 1.0
    turn_count: int = 0
    answer_count: int = 0
    reference_answer_count: int = 0

    # Evidence for `dialogue.progress`.
    has_answered: bool = False  # rightly or not
    first_try_count: int = 0
    rewrite_count: int = 0  # first tries whose errors had no trustworthy correction
    skipped_step_count: int = 0
    elicited_targets: list[str] = field(default_factory=list)  # the target expressions that a step called for
    unaided_targets: list[str] = field(default_factory=list)

    # State of the current step.
    prompt_lines: list[ResponseLine] = field(default_factory=list)  # replayed by "again"
    last_question: str = ""  # fallback if `prompt_lines` has no role line
    retry: Retry | None = None
    step_turn_count: int = 0
    unsettled_count: int = 0  # relevant turns that neither answered nor asked
    rejected_options: list[str] = field(default_factory=list)  # of the step's slot
    offered_option: str = ""  # which "yes" selects
    is_card_retracted: bool = False  # a teacher deleted the error that this review step drills
    was_frame_spoken: bool = False
    was_helped: bool = False
    has_lapsed: bool = False  # help was needed, and not because of an ASR failure
    is_word_rated: bool = False  # the practice word's first detected attempt is recorded

    # Counts of consecutive turns.
    unintelligible_streak: int = 0
    timeout_streak: int = 0
    unaided_streak: int = 0
    target_use_streak: int = 0

    was_mastered: bool = False
    speaks_frames: bool = True
    is_closing: bool = False
    was_mute_reported: bool = False
    practice_sentence: str = ""
    review_types: list[ErrorType] = field(default_factory=list)
    # Corrections from earlier lessons that are relevant to this scene.
    past_corrections: list[SentenceCorrection] = field(default_factory=list)
    # (error type, Unix timestamp) of each self-correction cue.
    cue_history: list[tuple[ErrorType, float]] = field(default_factory=list)
    corrections: list[SentenceCorrection] = field(default_factory=list)
    shown_correction: ShownCorrection | None = None
    practice_words: list[PracticeWord] = field(default_factory=list)
    unused_targets: dict[str, str] = field(default_factory=dict)  # expression -> example
    talk: TalkState | None = None  # set only in a free conversation
    steps_checksum: int | None = None  # of the scene's steps when the lesson last started or resumed

    @property
    def has_ended(self) -> bool:
        return self.mode in ("stopped", "completed")

    @property
    def step_label(self) -> str:
        """The step in records and events. In a free conversation, it is the id of the bank's open question."""
        return (self.talk and self.talk.question.id) or self.step_id

    def reset_step(self) -> None:
        """Clear what applied only to the previous question."""
        self.step_turn_count = self.unintelligible_streak = self.unsettled_count = 0
        self.rejected_options, self.offered_option = [], ""
        self.was_frame_spoken = self.was_helped = self.has_lapsed = self.is_word_rated = False


def get_template_values(scene: Scene, state: DialogueState) -> dict[str, str]:
    """Return the placeholder values: the scene version, filled slots and prices."""
    template_values = scene.get_version(state.seed) | (state.talk.template_values if state.talk else state.slot_values)
    return template_values | get_order_values(scene, state.seed, template_values, state.quantities)


def select_variant(scene: Scene, state: DialogueState, variants: list[str], offset: int = 0) -> str:
    """Return an unrendered variant, preferring those that mention the most filled slots."""
    slot_placeholders = {*state.slot_values, "total", "order", *(f"{name}_price" for name in state.slot_values)}
    slot_counts = {
        line: sum(f"{{{name}}}" in line for name in slot_placeholders)
        for line in filter_renderable(variants, get_template_values(scene, state))
    }
    best_variants = [line for line, count in slot_counts.items() if count == max(slot_counts.values())]
    return best_variants[(state.seed + offset) % len(best_variants)] if best_variants else ""


def get_reference_answer(scene: Scene, state: DialogueState) -> LocalizedText:
    """Return the current step's reference answer, including its pause markers."""
    answers_by_text = {text.en: text for text in scene.get_step(state.step_id).answers[0].models}
    return render_localized_text(scene, state, answers_by_text[select_variant(scene, state, list(answers_by_text))])


def render_localized_text(scene: Scene, state: DialogueState, text: LocalizedText) -> LocalizedText:
    template_values = get_template_values(scene, state)
    return LocalizedText(en=render_template(text.en, template_values), zh=render_template(text.native, template_values))


def get_accepted_sentence(lesson: LessonDefinition, state: DialogueState) -> str:
    """Return an utterance that would be accepted in `state`."""
    if state.has_ended:
        return ""
    if state.mode == "paused":
        return lesson.phrases["resume_with"][0]
    return strip_pause_markers(
        state.retry.target_sentence if state.retry else get_reference_answer(lesson.scene, state).en
    )


def get_phase(lesson: LessonDefinition, state: DialogueState) -> Phase:
    if state.retry and state.retry.reason == "model":
        return "guided"
    if lesson.scene.get_step(state.step_id).closing:
        return "free"
    guided_answer_limit = lesson.config.guided_answers + lesson.level_config.guided_answer_offset
    is_guided = state.answer_count < guided_answer_limit and not state.was_mastered
    return "guided" if is_guided else "semi_free"


def get_response_timeout_s(lesson: LessonDefinition, state: DialogueState) -> float | None:
    """Return the seconds of silence before `ResponseTimeout`, or None while paused."""
    if state.mode == "paused":
        return None
    base_timeout_s = lesson.config.thinking_s if state.mode == "thinking" else lesson.config.hesitation_s
    return base_timeout_s * lesson.profile.patience


def defers_corrections(lesson: LessonDefinition, state: DialogueState) -> bool:
    """Return whether errors are withheld until the summary."""
    if state.talk:
        return state.talk.correction_timing == "end"
    return lesson.activity == "scene" and lesson.profile.corrections == "end"


def get_length_scale(lesson: LessonDefinition, state: DialogueState) -> float:
    return round(1 / (state.speed * lesson.level_config.speed_multiplier), 2)


def get_current_question(lesson: LessonDefinition, state: DialogueState) -> str:
    """Return the role line that the learner is answering."""
    if card := lesson.cards_by_step.get(state.step_id):
        return card.question
    if state.talk:
        return state.talk.question.text.en
    role_texts = [line.text for line in state.prompt_lines if line.line_type == "role"]
    if role_texts or state.last_question:
        return role_texts[-1] if role_texts else state.last_question
    scene = lesson.scene
    return render_template(
        select_variant(scene, state, scene.get_step(state.step_id).ask), get_template_values(scene, state)
    )


def expects_yes_or_no(lesson: LessonDefinition, state: DialogueState) -> bool:
    """Return whether the tutor has asked a yes-or-no question, or the step lists both answers."""
    if state.mode in ("stopping", "restoring") or lesson.scene.get_step(state.step_id).is_polar:
        return True
    last_sentence = "".join(split_sentences(get_current_question(lesson, state))[-1:])
    return last_sentence.endswith("?") and not OPEN_QUESTION_PATTERN.search(last_sentence)


def get_review_types(lesson: LessonDefinition, state: DialogueState) -> set[ErrorType]:
    counts = Counter(error.type for correction in state.corrections for error in correction.errors)
    frequent_types = (error_type for error_type, count in counts.items() if count >= lesson.config.errors_to_review)
    return {*state.review_types, *frequent_types}


def select_elicitation_step_id(
    scene: Scene, review_types: list[ErrorType], seed: int, elicited_types: list[str]
) -> str:
    """Target the review type least recently elicited. `elicited_types` is newest first."""
    ages = {
        error_type: elicited_types.index(error_type) if error_type in elicited_types else len(elicited_types)
        for error_type in review_types
    }
    for error_type in sorted(review_types, key=lambda error_type: -ages[error_type]):
        candidates = [step for step in scene.traps if error_type in step.invites]
        if candidates := [step for step in candidates if step.invites[0] == error_type] or candidates:
            return candidates[seed % len(candidates)].id
    return ""


def is_state_compatible(scene: Scene, state: DialogueState) -> bool:
    """Return whether the checkpoint `state` is valid for `scene`, which may have been edited."""
    answer_counts = {
        step.id: len(step.answers) for step in scene.insert_elicitation_step(state.elicitation_step_id).steps
    }
    pending_assessment = state.retry.pending_assessment if state.retry else None
    pending_things = [key for act in pending_assessment.acts for key in act.things] if pending_assessment else []
    if {*state.focused_things, *pending_things} - scene.things.keys():
        return False
    return {state.step_id, state.elicitation_step_id or state.step_id} <= answer_counts.keys() and (
        pending_assessment is None
        or (
            all(match.answer_index < answer_counts.get(match.step_id, 0) for match in pending_assessment.matches)
            and set(pending_assessment.slot_values) <= set(scene.details)
        )
    )


def bind_state_to_scene(scene: Scene, state: DialogueState) -> None:
    """Record the checksum of `scene` in `state`. If the steps were edited, restart the current step.

    A pending retry refers to answers by index and quotes the old text, so it is invalid after an edit.
    """
    checksum = zlib.crc32(scene.model_dump_json(include={"steps", "traps"}, exclude_defaults=True).encode())
    if state.steps_checksum not in (None, checksum):
        state.retry, state.prompt_lines, state.last_question = None, [], ""
        state.reset_step()
    state.steps_checksum = checksum


def get_step_progress(scene: Scene, state: DialogueState) -> tuple[int, int]:
    """Return the completed step count and the total for the currently known branch."""
    template_values = get_template_values(scene, state)
    remaining_steps = [
        step
        for step in scene.steps
        if step.id not in state.completed_step_ids
        and step.is_enabled(template_values)
        and (step.closing or not state.is_closing)
    ]
    return len(state.completed_step_ids), len(state.completed_step_ids) + len(remaining_steps)
