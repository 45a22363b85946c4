"""Builds LLM chat messages. Learner text never goes into the system message."""

import json
from collections import defaultdict
from dataclasses import dataclass
from string import Template
from typing import Any, get_args

from voice_tutor.dialogue import scene_facts
from voice_tutor.dialogue.state import DialogueState, get_current_question, get_review_types
from voice_tutor.domain.grammar_errors import ErrorType, SentenceCorrection
from voice_tutor.domain.lesson import LessonDefinition
from voice_tutor.domain.scene import PLACEHOLDER_PATTERN, StrictModel
from voice_tutor.llm.redaction import redact_personal_data

Message = dict[str, Any]
CHARACTERS_PER_TOKEN = 3.5
MAX_SUMMARY_WORDS_PER_TURN = 12
COMPRESSED_CONTEXT_TURNS = 3
SHORT_CONTEXT_MESSAGES = 4


class PromptTemplates(StrictModel):
    """The templates in prompts/coach.toml."""

    version: str
    role: str
    behaviour: str
    format: str
    goal: str
    reminder: str
    summary: str
    talk: str
    talk_reminder: str
    acts: str


@dataclass(frozen=True)
class PromptInput:
    """The inputs to the prompt for one turn."""

    lesson: LessonDefinition
    state: DialogueState
    learner_text: str
    scripted_lines: list[str]
    relevant_facts: list[str]  # nearest to `learner_text` by embedding
    is_unsure: bool = False  # local understanding has no specific reply


def estimate_token_count(data: object) -> int:
    """Estimate tokens from the JSON length of `data`, for when the server reports no usage."""
    return round(len(json.dumps(data)) / CHARACTERS_PER_TOKEN)


def build_role_play_contexts(prompts: PromptTemplates, prompt_input: PromptInput) -> list[list[Message]]:
    turn_fields = {
        "question": get_current_question(prompt_input.lesson, prompt_input.state),
        "script": " ".join(prompt_input.scripted_lines),
        "facts": prompt_input.relevant_facts
        + scene_facts.format_filled_slots(prompt_input.lesson.scene, prompt_input.state),
        "learner_said": prompt_input.learner_text,
    }
    system_prompt = _build_system_prompt(prompts, prompt_input.lesson, prompt_input.state)
    user_message = build_user_message(turn_fields | ({"unsure": True} if prompt_input.is_unsure else {}))
    return build_contexts(system_prompt, prompt_input.state, user_message, "coach_reply")


def build_contexts(
    system_prompt: str, state: DialogueState, user_message: Message, reply_key: str
) -> list[list[Message]]:
    """Return alternative message lists, longest first, as fallbacks for context overflow.

    `reply_key` is the JSON key of the tutor's words in the earlier turns.
    """
    full_context = [*_build_history_messages(state, len(state.recent_turns), reply_key), user_message]
    # Some chat templates reject a conversation that starts with an assistant message.
    short_context = full_context[-SHORT_CONTEXT_MESSAGES:][1:]
    system_message = {"role": "system", "content": system_prompt}
    compressed_context = [*_build_history_messages(state, COMPRESSED_CONTEXT_TURNS, reply_key), user_message]
    contexts: list[list[Message]] = []
    for messages in full_context, compressed_context, short_context, [user_message]:
        if messages and [system_message, *messages] not in contexts:
            contexts.append([system_message, *messages])
    return contexts


def build_summary_messages(
    prompts: PromptTemplates, lesson: LessonDefinition, corrections: list[SentenceCorrection]
) -> list[Message]:
    system_prompt = Template(prompts.summary).substitute(level=lesson.profile.level)
    sentences = [
        {
            "said": correction.learner_text,
            "correct": correction.corrected_text,
            "types": [error.type for error in correction.errors],
        }
        for correction in corrections
    ]
    return [{"role": "system", "content": system_prompt}, build_user_message({"sentences": sentences})]


def build_user_message(fields: dict[str, Any]) -> Message:
    return {"role": "user", "content": json.dumps(redact_personal_data(fields), ensure_ascii=False)}


def _build_system_prompt(prompts: PromptTemplates, lesson: LessonDefinition, state: DialogueState) -> str:
    """Put step-specific sections last, so that the server can reuse its prefix cache."""
    scene = lesson.scene
    variant_values = defaultdict(lambda: "…", scene.get_version(state.seed))
    setting, goal = (
        PLACEHOLDER_PATTERN.sub(lambda match: variant_values[match[1]], text.en)
        for text in (scene.setting, scene.get_step(state.step_id).goal)
    )
    fields = {
        "role": scene.role,
        "setting": setting,
        "level": lesson.profile.level,
        "facts": "\n".join(f"- {fact}" for fact in scene_facts.get_displayed_facts(scene, state)),
        "types": ", ".join(get_args(ErrorType)),
        "goal": goal,
    }
    reminders = [
        Template(prompts.reminder).substitute(
            name=lesson.phrases[f"name_{error_type}"][0], explanation=lesson.phrases[f"explain_{error_type}"][0]
        )
        for error_type in sorted(get_review_types(lesson, state))
    ]
    *static_sections, goal_section = (
        Template(template).substitute(fields)
        for template in (prompts.role, prompts.behaviour, prompts.format, prompts.acts, prompts.goal)
    )
    return "\n".join([*static_sections, *reminders, goal_section])


def _build_history_messages(state: DialogueState, turn_count: int, reply_key: str) -> list[Message]:
    """Return the last `turn_count` turns as messages. The first summarizes all earlier turns."""
    older_turns, latest_turns = state.recent_turns[:-turn_count], state.recent_turns[-turn_count:]
    earlier_texts = [*state.earlier_texts, *(learner_text for learner_text, _ in older_turns if learner_text)]
    summary = {
        "steps_done": state.completed_step_ids,
        "said_earlier": [
            " ".join(redact_personal_data(learner_text).split()[:MAX_SUMMARY_WORDS_PER_TURN])
            for learner_text in earlier_texts
        ],
    }
    messages = []
    for index, (learner_text, reply) in enumerate(latest_turns):
        messages.append(build_user_message(({} if index else {"summary": summary}) | {"learner_said": learner_text}))
        messages.append({"role": "assistant", "content": json.dumps({reply_key: redact_personal_data(reply)})})
    return messages
