"""Defines and loads the regression cases. docs/evaluation.md describes the format."""

from importlib.resources import files
from typing import Literal

from voice_tutor.content.toml_files import read_toml, validate_model
from voice_tutor.domain.grammar_errors import ErrorType
from voice_tutor.domain.scene import StrictModel

SILENCE = ""
REPEAT_TARGET = "="


class ScriptedTurn(StrictModel):
    say: str
    expect: Literal["continue", "correct", "repeat", "model", "clarify", "command"]
    errors: list[ErrorType] = []
    covers: list[str] = []
    mentions: list[str] = []  # texts that the reply must contain
    omits: list[str] = []


class EvaluationCase(StrictModel):
    scene: str
    seed: int
    review: list[ErrorType] = []
    steps: dict[str, list[ScriptedTurn]]


class Persona(StrictModel):
    about: str
    conversations: list[EvaluationCase]


def load_cases() -> dict[str, EvaluationCase]:
    """Return the cases keyed by persona and number, such as "silent/2"."""
    case_files = sorted(files("voice_tutor.regression").iterdir(), key=lambda file: file.name)
    return {
        f"{file.name.removesuffix('.toml')}/{number}": case
        for file in case_files
        if file.name.endswith(".toml")
        for number, case in enumerate(validate_model(Persona, read_toml(file), file).conversations, 1)
    }
