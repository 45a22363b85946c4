"""Defines the JSON form of an LLM's scene, and formats it as a scene file."""

import json
import re
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

MAX_STEP_COUNT = 12
MAX_EXAMPLE_COUNT = 10


def _sanitize_text(text: str) -> str:
    """Return `text` on one line, without control characters and placeholder braces."""
    return re.sub("[{}]", "", "".join(filter(str.isprintable, " ".join(text.split()))))


SanitizedText = Annotated[str, AfterValidator(_sanitize_text)]


class _SchemaModel(BaseModel):
    """Marks every key as required for strict servers, but accepts replies that omit defaults."""

    model_config = ConfigDict(
        json_schema_serialization_defaults_required=True, json_schema_extra={"additionalProperties": False}
    )


class GeneratedStep(_SchemaModel):
    ask: SanitizedText
    goal: SanitizedText
    goal_zh: SanitizedText = ""
    model: SanitizedText
    model_zh: SanitizedText = ""
    examples: Annotated[list[SanitizedText], AfterValidator(lambda texts: texts[:MAX_EXAMPLE_COUNT])] = Field(
        default_factory=list
    )
    reply: SanitizedText = ""


class GeneratedScene(_SchemaModel):
    title: SanitizedText
    title_zh: SanitizedText = ""
    role: SanitizedText
    setting: SanitizedText = ""
    setting_zh: SanitizedText = ""
    steps: Annotated[list[GeneratedStep], AfterValidator(lambda steps: steps[:MAX_STEP_COUNT])]
    goodbye: SanitizedText = ""


def build_scene_schema() -> dict[str, object]:
    schema = json.dumps(GeneratedScene.model_json_schema(mode="serialization"))
    return dict(json.loads(schema.replace('"default": "", ', "")))


def format_toml(scene: GeneratedScene) -> str:
    lines = [
        "# Drafted by a language model. Read every line before a learner does.",
        f"title = {_format_localized_text(scene.title, scene.title_zh)}",
        f"role = {_quote_toml_string(scene.role)}",
        *[f"setting = {_format_localized_text(scene.setting, scene.setting_zh)}"] * bool(scene.setting),
        *[f"goodbye = {_quote_toml_string(scene.goodbye)}"] * bool(scene.goodbye),
    ]
    for step in scene.steps:
        lines += [
            "\n[[steps]]",
            f"ask = {_quote_toml_string(step.ask)}",
            f"goal = {_format_localized_text(step.goal, step.goal_zh)}",
            f"model = {_format_localized_text(step.model, step.model_zh)}",
            "examples = [" + "".join(f"\n  {_quote_toml_string(text)}," for text in step.examples if text) + "\n]",
            *[f"reply = {_quote_toml_string(step.reply)}"] * bool(step.reply),
        ]
    return "\n".join(lines) + "\n"


def _format_localized_text(english: str, chinese: str) -> str:
    if not chinese:
        return _quote_toml_string(english)
    return f"{{ en = {_quote_toml_string(english)}, zh = {_quote_toml_string(chinese)} }}"


def _quote_toml_string(text: str) -> str:
    """JSON escapes are valid TOML."""
    return json.dumps(text, ensure_ascii=False)
