"""Validates a scene's structure and reports diagnostics with suggested fixes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from voice_tutor.domain.scene import PLACEHOLDER_PATTERN, Scene, Step, filter_renderable, render_template

KeyPath = tuple[str | int, ...]


@dataclass(frozen=True)
class Diagnostic:
    key_path: KeyPath  # such as ("steps", 2, "ask")
    message: str
    search_text: str = ""  # text that identifies the source line


def find_closest_name(name: str, known_names: Iterable[str]) -> str:
    return "".join(get_close_matches(name.lower(), list(known_names), n=1))


def _format_suggestion(name: str, known_names: Iterable[str]) -> str:
    return f" Did you mean '{closest_name}'?" if (closest_name := find_closest_name(name, known_names)) else ""


def iter_steps_with_paths(scene: Scene) -> Iterator[tuple[KeyPath, Step]]:
    for key, steps in ("steps", scene.steps), ("traps", scene.traps):
        yield from (((key, index), step) for index, step in enumerate(steps))


def find_structural_errors(scene: Scene) -> Iterator[Diagnostic]:
    """Yield the errors that prevent `scene` from loading."""
    version_keys = set(scene.versions[0])
    for index, version in enumerate(scene.versions):
        for key in sorted(set(version) ^ version_keys):
            yield Diagnostic(("versions", index), f"'{key}' is not in every version. Give each the same keys.")
    known_names = {
        *scene.get_version(0),
        "total",
        "order",
        *scene.details,
        *(f"{name}_price" for name in scene.details),
    }
    known_names |= {key for step in scene.steps for answer in step.answers for key in answer.sets}
    for key_path, line in _iter_templates(scene.model_dump(), ()):
        for name in sorted(set(PLACEHOLDER_PATTERN.findall(line)) - known_names):
            yield Diagnostic(key_path, _format_unknown_name(name, known_names), f"{{{name}}}")
    for name, slot in scene.details.items():
        if slot.kind == "choice" and not slot.options:
            yield Diagnostic(("details", name), 'a choice needs options, such as options = ["tea"].')
        if slot.multiplies is True and slot.kind != "number":
            yield Diagnostic(("details", name, "multiplies"), 'only kind = "number" can have multiplies = true.')
        if slot.kind == "number" and not all(slot.unit):
            yield Diagnostic(("details", name), 'a number needs a unit, such as unit = ["day", "days"].')
    for key, thing in scene.things.items():
        if thing.price and any(key not in scene.get_prices(seed) for seed in range(len(scene.versions))):
            yield Diagnostic(("things", key, "price"), "'price' needs an amount in dollars, such as price = 4.50.")
    seen_step_ids = set()
    for key_path, step in iter_steps_with_paths(scene):
        if step.id in seen_step_ids:
            yield Diagnostic((*key_path, "id"), f"another step has the id '{step.id}'. Change one of them.")
        seen_step_ids.add(step.id)
        if key_path[0] == "traps" and (step.frame or not step.invites):
            yield Diagnostic(key_path, "a trap needs error types in 'invites', and no frame.")
        for name in sorted(set(step.when) - known_names):
            yield Diagnostic((*key_path, "when"), _format_unknown_name(name, known_names))
        yield from _validate_step(scene, key_path, step)
    step_ids = [step.id for step in scene.steps]
    for index, can_do_goal in enumerate(scene.can_do):
        for step_id in sorted(set(can_do_goal.steps).difference(step_ids)):
            hint = _format_suggestion(step_id, step_ids) or f' Add id = "{step_id}" to a step.'
            yield Diagnostic(("can_do", index, "steps"), f"there is no step '{step_id}'.{hint}", step_id)


def _format_unknown_name(name: str, known_names: set[str]) -> str:
    hint = _format_suggestion(name, known_names) or f" Add [details.{name}], or put it in each version."
    return f"'{name}' is no detail, is in no version, and is set by no answer.{hint}"


def _iter_templates(data: Any, key_path: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    if isinstance(data, str) and "{" in data:
        yield key_path, data
    elif isinstance(data, dict | list):
        for key, child in data.items() if isinstance(data, dict) else enumerate(data):
            yield from _iter_templates(child, (*key_path, key))


def _validate_step(scene: Scene, key_path: KeyPath, step: Step) -> Iterator[Diagnostic]:
    for key, names in ("detail", [step.detail]), ("also", step.also):
        for name in sorted(set(names) - {"", *scene.details}):
            hint = _format_suggestion(name, scene.details) or f" Add a heading [details.{name}] for it."
            yield Diagnostic((*key_path, key), f"there is no detail '{name}'.{hint}")
    first_answer, guaranteed_values = step.answers[0], dict.fromkeys([*scene.get_version(0), *step.when], "")
    reference_answers = [reference_answer.en for reference_answer in first_answer.models]
    if first_answer.stay:
        yield Diagnostic((*key_path, "answers", 0), "the first answer cannot stay. Put it after another.")
    if not reference_answers:
        yield Diagnostic(key_path, "'model' is missing. Add a right answer, such as model = \"Yes, please.\"")
    if any(
        not any("a" <= letter <= "z" for letter in reference_answer.lower()) for reference_answer in reference_answers
    ):
        yield Diagnostic((*key_path, "answers", 0, "models"), "a model sentence must be in English.")
    for field_name, lines in ("ask", step.ask), ("model", reference_answers):
        if lines and not filter_renderable(lines, guaranteed_values):
            yield Diagnostic(
                (*key_path, "ask") if field_name == "ask" else (*key_path, "answers", 0, "models"),
                f"the learner may not have given that detail yet. Make '{field_name}' a"
                f" list, and add a"
                " wording without it.",
            )


def find_unreachable_parts(scene: Scene) -> Iterator[Diagnostic]:
    """Yield non-fatal diagnostics for unreachable steps, answers, slots and prices."""
    reachable_ids = {step for version in scene.versions for step in _find_reachable_step_ids(scene, version)}
    is_after_closing_step = False
    for index, step in enumerate(scene.steps):
        if step.id not in reachable_ids:
            yield Diagnostic(("steps", index, "when"), _explain_unreachable_step(scene, step))
        elif is_after_closing_step and not step.closing:
            yield Diagnostic(("steps", index), "this step is never reached. Move it above the closing steps.")
        is_after_closing_step |= step.closing and not step.when
    if not all(scene.steps[0].is_enabled(version) for version in scene.versions):
        yield Diagnostic(("steps", 0, "when"), "the first step is always asked. Take its 'when' out.")
    for key_path, step in iter_steps_with_paths(scene):
        for index, answer in enumerate(step.answers):
            if not (answer.models or answer.examples or answer.means):
                yield Diagnostic((*key_path, "answers", index), "nothing leads to this answer. Add examples.")
    requested_slots = {name for step in scene.steps for name in [step.detail, *step.also]}
    for name, slot in scene.details.items():
        if name not in requested_slots and not slot.words:
            yield Diagnostic(("details", name), f'no step catches this. Add detail = "{name}" to one.')
        for option in sorted(slot.prices.keys() - slot.options):
            hint = _format_suggestion(option, slot.options) or " Add it to them."
            yield Diagnostic(("details", name), f"'{option}' has a price but is no option.{hint}", option)


def _get_possible_values(scene: Scene, key: str, version: dict[str, str], steps: list[Step]) -> set[str] | None:
    """Return the values that `key` can have after `steps`, or None if unconstrained."""
    possible_values = {
        render_template(answer.sets[key], version) for step in steps for answer in step.answers if key in answer.sets
    }
    if (slot := scene.details.get(key)) and any(key in [slot_step.detail, *slot_step.also] for slot_step in steps):
        if slot.kind != "choice":
            return None
        possible_values |= set(slot.options)
    return possible_values | {version.get(key, "")}


def _find_reachable_step_ids(scene: Scene, version: dict[str, str]) -> list[str]:
    def is_satisfiable(key: str, options: list[str]) -> bool:
        values = _get_possible_values(scene, key, version, reachable_steps)
        return values is None or any(render_template(option, version) in values for option in options)

    reachable_steps: list[Step] = []
    pending_steps = scene.steps
    while enabled_steps := [
        candidate
        for candidate in pending_steps
        if all(is_satisfiable(*condition) for condition in candidate.when.items())
    ]:
        reachable_steps += enabled_steps
        pending_steps = [step for step in pending_steps if all(step is not other_step for other_step in enabled_steps)]
    return [step.id for step in reachable_steps]


def _explain_unreachable_step(scene: Scene, step: Step) -> str:
    other_steps = [other_step for other_step in scene.steps if other_step is not step]
    for key, options in step.when.items():
        values_by_version = [_get_possible_values(scene, key, version, other_steps) for version in scene.versions]
        values = {
            value
            for version_values in values_by_version
            for value in (options if version_values is None else version_values)
        }
        if not values & set(options):
            quoted_values = ", ".join(f'"{value}"' for value in sorted(values - {""}))
            hint = f"Use one of: {quoted_values}." if quoted_values else "Have an earlier answer set it."
            option = "".join(options[:1])
            return f"this step is never reached, as '{key}' is never \"{option}\". {hint}"
    return "this step is never reached, as its 'when' can never hold as a whole. Loosen it."
