"""Loads native-language translations and builds a translated `LessonDefinition`."""

from functools import lru_cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from voice_tutor.content.scene_normalization import normalize_typography
from voice_tutor.content.toml_files import (
    get_file_version,
    list_toml_files,
    load_prompt_file,
    read_toml,
    validate_model,
)
from voice_tutor.domain.learner_profile import LearnerProfile
from voice_tutor.domain.lesson import LessonConfig, LessonDefinition
from voice_tutor.domain.scene import LocalizedText, Scene, strip_pause_markers


def list_languages(user_directory: Path | None) -> dict[str, Traversable | None]:
    """Map language codes to translation files. "en" maps to None: no translated help."""
    return {"zh": files("voice_tutor.prompts") / "zh.toml", "en": None, **list_toml_files(user_directory)}


class Translation(BaseModel):
    """A translation file: the keys of prompts/zh.toml, and `[scenes]` keyed by English text."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, str] = Field(init=False)
    scenes: dict[str, str] = {}
    report: dict[str, str] = {}  # the HTML report's labels, keyed by English text


def load_translation(language: str, user_directory: Path | None = None) -> Translation:
    file = list_languages(user_directory).get(language)
    return _load_translation_cached(*get_file_version(file)) if file else Translation()


@lru_cache(16)
def _load_translation_cached(file: Path, _: object) -> Translation:
    parsed = validate_model(Translation, read_toml(file), file)
    translations = {
        strip_pause_markers(normalize_typography(english_text)): native_text
        for english_text, native_text in parsed.scenes.items()
    }
    return parsed.model_copy(update={"scenes": translations})


def build_lesson_definition(
    scene: Scene, config: LessonConfig, profile: LearnerProfile | None = None, languages_directory: Path | None = None
) -> LessonDefinition:
    profile = profile or LearnerProfile()
    translation = load_translation(profile.language, languages_directory)
    if profile.language != "zh":  # scene files contain their Chinese text inline
        scene = Scene.model_validate(_apply_translations(scene.model_dump(), translation.scenes))
    return LessonDefinition(scene, load_prompt_file("phrases"), translation.model_extra or {}, config, profile)


def _apply_translations(data: Any, translations: dict[str, str]) -> Any:
    if isinstance(data, list):
        return [_apply_translations(child, translations) for child in data]
    if isinstance(data, dict) and data.keys() == LocalizedText.model_fields.keys():
        return LocalizedText(en=data["en"], zh=translations.get(strip_pause_markers(data["en"]), ""))
    if isinstance(data, dict):
        return {key: _apply_translations(child, translations) for key, child in data.items()}
    return data
