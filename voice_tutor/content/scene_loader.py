"""Loads a scene file, and reports each error with its line number and a suggested fix."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from voice_tutor.content.scene_normalization import ANSWER_KEYS, link_things_to_slots, normalize_scene
from voice_tutor.content.scene_validation import Diagnostic, KeyPath, find_closest_name, find_structural_errors
from voice_tutor.content.toml_files import parse_toml, read_text
from voice_tutor.domain.scene import (
    MAX_LINE_LENGTH,
    MAX_STEPS,
    AnswerDefinition,
    LocalizedText,
    Scene,
    SideQuestion,
    SlotDefinition,
    SlotRefusal,
    Step,
    StrictModel,
    TargetExpression,
    Thing,
)
from voice_tutor.errors import UserError

MODELS_BY_TABLE: dict[str, type[StrictModel]] = {
    "": Scene,
    "steps": Step,
    "traps": Step,
    "answers": AnswerDefinition,
    "details": SlotDefinition,
    "things": Thing,
    "refuse": SlotRefusal,
    "targets": TargetExpression,
    "side_questions": SideQuestion,
}
MISSING_KEY_HINTS = {
    "steps": "a line [[steps]], then its ask, goal and model",
    "ask": 'the tutor\'s line, such as ask = "How can I help you?"',
    "goal": 'what the learner must do, such as goal = "Ask for a ticket."',
    "kind": 'kind = "choice", "number", "duration" or "name"',
    "en": 'the English, as in { en = "Hello.", zh = "你好。" }',
}
VALIDATION_ERROR_HINTS = {
    "string_type": "needs a text in double quotes",
    "string_too_short": "is empty. Write it, or take it out",
    "too_short": "is empty. Write it, or take it out",
    "string_too_long": f"is over {MAX_LINE_LENGTH} characters. Shorten it",
    "too_long": "has too many parts",
    "bool_parsing": "needs true or false",
    "bool_type": "needs true or false",
    "dict_type": 'needs the form { name = "value" }',
    "list_type": "needs a list in [ ]. A heading for it needs double brackets",
    "model_type": "needs one text, or a { … } with the keys that docs/scenes.md gives",
    "tuple_type": "needs two texts in [ ]",
}


class InvalidSceneError(UserError):
    def __init__(self, messages: list[str], diagnostics: list[Diagnostic]) -> None:
        suffix = f"\n`voice-tutor scenes check` lists all {len(messages)} mistakes."
        super().__init__(messages[0] + suffix * (len(messages) > 1))
        self.messages, self.diagnostics = messages, diagnostics


class SceneLoader:
    def __init__(self, path: Path, text: str | None = None) -> None:
        """If `text` is given, `path` is not read and only labels the diagnostics."""
        self._path, self._text = path, read_text(path) if text is None else text

    def load_scene(self, scene_id: str) -> Scene:
        try:
            scene = Scene.model_validate(normalize_scene(parse_toml(self._text, self._path), scene_id))
        except ValidationError as error:
            diagnostics = list(_convert_validation_errors(error.errors()))
            raise InvalidSceneError(self.format_diagnostics(diagnostics), diagnostics) from error
        scene = link_things_to_slots(scene)
        if diagnostics := list(find_structural_errors(scene)):
            raise InvalidSceneError(self.format_diagnostics(diagnostics), diagnostics)
        return scene

    def format_diagnostics(self, diagnostics: Iterable[Diagnostic]) -> list[str]:
        entries = {
            (self.find_line_number(diagnostic), _format_step_label(diagnostic.key_path), diagnostic.message)
            for diagnostic in diagnostics
        }
        return [
            f"{self._path}, line {line_number}{step_label}: {message}"
            for line_number, step_label, message in sorted(entries)
        ]

    def find_line_number(self, diagnostic: Diagnostic) -> int:
        """Find the longest key path prefix in the file, then `search_text` from that line on."""
        key_path = diagnostic.key_path
        shorthand_path = key_path[:2] + key_path[4:]  # the first answer may be inline
        if key_path[2:4] == ("answers", 0) and key_path[4:] and shorthand_path[:3] in self._line_numbers:
            key_path = shorthand_path
        prefixes = (key_path[:length] for length in range(len(key_path), 0, -1))
        start_line = next((self._line_numbers[prefix] for prefix in prefixes if prefix in self._line_numbers), 1)
        search_range = range(start_line, len(self._normalized_lines) + 1) if diagnostic.search_text else ()
        return next(
            (
                line_number
                for line_number in search_range
                if diagnostic.search_text in self._normalized_lines[line_number - 1]
            ),
            start_line,
        )

    @cached_property
    def _normalized_lines(self) -> list[str]:
        """The source lines, with full-width characters normalized as in `parse_toml`."""
        return unicodedata.normalize("NFKC", self._text).replace("【", "[").replace("】", "]").split("\n")

    @cached_property
    def _line_numbers(self) -> dict[KeyPath, int]:
        """Line numbers by key path, found by scanning because tomllib keeps no positions."""
        line_numbers: dict[KeyPath, int] = {}
        array_lengths: Counter[KeyPath] = Counter()
        table_path: KeyPath = ()
        for line_number, line in enumerate(self._normalized_lines, start=1):
            if header_match := re.match(r"\s*\[(\[?)\s*([\w.]+)\s*\]", line):
                *parents, table_name = header_match[2].split(".")
                table_path = ()
                for name in parents:
                    table_path = (*table_path, name)
                    table_path += (array_lengths[table_path] - 1,) * (table_path in array_lengths)
                table_path = (*table_path, _normalize_key(table_name))
                line_numbers.setdefault(table_path, line_number)
                if header_match[1]:
                    array_lengths[table_path] += 1
                    table_path = (*table_path, array_lengths[table_path] - 1)
                line_numbers.setdefault(table_path, line_number)
            elif key_match := re.match(r"\s*([\w-]+)\s*=", line):
                line_numbers.setdefault((*table_path, _normalize_key(key_match[1])), line_number)
        return line_numbers


def _normalize_key(key: str) -> str:
    return "models" if key == "model" else key


def _format_step_label(key_path: KeyPath) -> str:
    is_step = key_path[:1] in (("steps",), ("traps",)) and len(key_path) > 1
    return f" ({str(key_path[0])[:-1]} {int(key_path[1]) + 1})" if is_step else ""


def _convert_validation_errors(errors: list[ErrorDetails]) -> Iterator[Diagnostic]:
    suggested_paths = set()
    for error in (error for error in errors if error["type"] == "extra_forbidden"):
        *parent_path, key = error["loc"]
        hint, suggested_key = _suggest_key(tuple(parent_path), str(key))
        suggested_paths.add((*parent_path, suggested_key))
        yield Diagnostic(error["loc"], f"there is no key '{key}' here. {hint}", str(key))
    for error in errors:
        key_path = error["loc"]
        if error["type"] == "extra_forbidden" or key_path in suggested_paths:
            continue
        if error["type"] == "missing" and isinstance(key := key_path[-1], str):
            yield Diagnostic(key_path, f"'{key}' is missing. Add {MISSING_KEY_HINTS.get(key, 'it')}.")
        else:
            yield Diagnostic(key_path, _format_type_error(key_path, error))


def _format_type_error(key_path: KeyPath, error: ErrorDetails) -> str:
    *_, key = "", *(part for part in key_path if isinstance(part, str) and part != "en")
    if "wrong" in key_path:
        return '\'wrong\' needs pairs, such as [["I want go.", "I want to go."]].'
    if "unit" in key_path:
        return '\'unit\' needs the singular and the plural, such as ["night", "nights"].'
    if key_path == ("steps",) and error["type"] == "too_long":
        return f"a scene may have up to {MAX_STEPS} steps. Split it into several."
    if error["type"] == "literal_error":
        return f"'{key}' must be {error['ctx']['expected']}."
    return f"'{key}' {VALIDATION_ERROR_HINTS.get(error['type'], error['msg'].replace('Input ', ''))}."


def _suggest_key(parent_path: KeyPath, key: str) -> tuple[str, str]:
    """Return a hint for the unknown `key`, and the key that was probably intended."""
    names = [part for part in parent_path if isinstance(part, str)]
    table_name = names[0] if len(parent_path) == 2 else "".join(names[-1:])
    model_class = MODELS_BY_TABLE.get(table_name, LocalizedText)
    valid_keys = [field.alias or name for name, field in model_class.model_fields.items()]
    valid_keys += ["model", *ANSWER_KEYS] if model_class in (Step, AnswerDefinition) else []
    if key in Scene.model_fields and model_class is not Scene:
        return "Move it to the top of the file, above the first heading in [ ].", key
    if key in [*Step.model_fields, "model"] and model_class is Scene:
        return "Put a line [[steps]] above each step.", "steps"
    if key in Step.model_fields and model_class is AnswerDefinition:
        return "Put it under its own step's [[steps]] line, before any [[steps.answers]].", key
    suggested_key = find_closest_name(key, valid_keys)
    return (
        f"Did you mean '{suggested_key}'?" if suggested_key else f"Use one of: {', '.join(valid_keys)}.",
        suggested_key,
    )
