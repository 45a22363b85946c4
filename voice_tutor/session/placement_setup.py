"""Turns a free conversation into a placement interview, with the questions in prompts/placement.toml."""

from dataclasses import replace
from functools import partial
from typing import Any

from voice_tutor.assessment.placement import rate_answers
from voice_tutor.content.toml_files import load_prompt_file
from voice_tutor.dialogue.placement import DURATION_S
from voice_tutor.domain.lesson import LessonDefinition
from voice_tutor.domain.placement import PlacementInterview
from voice_tutor.domain.scene import LocalizedText
from voice_tutor.domain.talk import TalkQuestion


def load_placement_template() -> dict[str, Any]:
    """Return the scene and the phrases of prompts/talk.toml, with the interview's overrides."""
    talk, placement = load_prompt_file("talk"), load_prompt_file("placement")
    return {key: talk[key] | placement[key] for key in ("scene", "phrases")}


def add_placement_interview(lesson: LessonDefinition) -> LessonDefinition:
    stages = [list(map(_parse_question, stage["questions"])) for stage in load_prompt_file("placement")["stages"]]
    interview = PlacementInterview(stages, partial(rate_answers, language=lesson.profile.language))
    return replace(lesson, placement=interview, config=lesson.config.model_copy(update={"talk_s": DURATION_S}))


def _parse_question(table: dict[str, str]) -> TalkQuestion:
    text = LocalizedText(en=table["ask"], zh=table["zh"])
    return TalkQuestion("", text, LocalizedText(en=table["example"]), table["own"])
