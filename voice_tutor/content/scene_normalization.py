"""Expands scene shorthand and defaults. Invalid values pass through for pydantic to report."""

import re
import unicodedata
from typing import Any

from voice_tutor.domain.scene import MAX_LINE_LENGTH, Scene, SlotDefinition, Thing, humanize_id

ANSWER_KEYS = ("models", "examples", "reply", "wrong", "means", "sentiment", "sets")
LIST_KEYS = {
    *("ask", "reply", "examples", "models", "off_topic", "also", "invites", "goodbye", "shortcut"),
    *("facts", "names", "targets", "forms", "echo", "cues", "trusted", "words"),
}
# NFKC is not used, because it would also decompose the "…" in a sentence frame.
_FULL_WIDTH_TO_ASCII = {code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}
_CJK_PUNCTUATION_TO_ASCII = str.maketrans({"，": ", ", "、": ", ", "。": ". ", "？": "? ", "！": "! ", "；": "; "})
_BRACES_TO_ASCII = str.maketrans("｛｝", "{}")
_QUOTES_TO_ASCII = str.maketrans("‘’“”", "''\"\"")
_CONTRACTIONS = {"'d": " would", "'m": " am", "'ll": " will", "'ve": " have", "n't": " not"}


def normalize_scene(raw_scene: dict[str, Any], scene_id: str) -> dict[str, Any]:
    title = humanize_id(scene_id).capitalize()
    scene: dict[str, Any] = {"title": title, "role": "Tutor"} | _normalize_value(raw_scene, "") | {"id": scene_id}
    for key, prefix in ("steps", "step"), ("traps", "trap"):
        if isinstance(steps := scene.get(key), list):
            scene[key] = [_normalize_step(step, f"{prefix}_{number}") for number, step in enumerate(steps, start=1)]
    if isinstance(targets := scene.get("targets"), list):
        scene["targets"] = [_expand_target(target) if isinstance(target, str) else target for target in targets]
    if isinstance(level := scene.get("level"), str):
        scene["level"] = level.upper()
    if isinstance(slots := scene.get("details"), dict):
        scene["details"] = {name: _normalize_slot(slot) for name, slot in slots.items()}
    if isinstance(things := scene.get("things"), dict):
        scene["things"] = {key: _normalize_thing(key, thing) for key, thing in things.items()}
    return scene


def _normalize_value(value: Any, parent_key: str) -> Any:
    if isinstance(value, str):
        return normalize_typography(value)
    if isinstance(value, list):
        return [_normalize_value(child, parent_key) for child in value]
    if not isinstance(value, dict):
        return value
    table = {normalize_typography(name): _normalize_value(child, name) for name, child in value.items()}
    # The keys of these tables are user-defined, so shorthand does not apply to them.
    if parent_key in ("versions", "sets", "options", "phrases", "prices", "details", "things", "multiplies"):
        return table
    if "model" in table and "models" not in table and parent_key != "when":
        table["models"] = table.pop("model")
    return {
        name: [child] if (name in LIST_KEYS or parent_key == "when") and _is_single_item(name, child) else child
        for name, child in table.items()
    }


def _is_single_item(name: str, value: Any) -> bool:
    return isinstance(value, str) or (name in ("models", "facts") and isinstance(value, dict))


def normalize_typography(text: str) -> str:
    if text.isascii() and "|" not in text:
        return " ".join(text.split())
    if re.search(r"[\u3400-\u9fff]", text):
        return text.translate(_BRACES_TO_ASCII)
    text = unicodedata.normalize("NFC", text).translate(
        _FULL_WIDTH_TO_ASCII | _CJK_PUNCTUATION_TO_ASCII | _QUOTES_TO_ASCII
    )
    return " ".join(text.replace("|", " | ").split())


def _normalize_step(step: Any, default_id: str) -> Any:
    """Move answer keys written directly in `step` into its first answer."""
    if not isinstance(step, dict) or not isinstance(listed_answers := step.get("answers", []), list):
        return step
    inline_answer = {key: step[key] for key in ANSWER_KEYS if key in step}
    step_fields = {key: value for key, value in step.items() if key not in inline_answer}
    return (
        {"id": default_id}
        | step_fields
        | {"answers": [inline_answer, *listed_answers] if inline_answer or not listed_answers else listed_answers}
    )


def _expand_target(expression: str) -> dict[str, Any]:
    """Derive the forms that match `expression`: "How much is…?" gives "how much is"."""
    contracted_form = max(re.split(r"…|\.\.\.", expression.lower()), key=len).strip(" .?!,")
    expanded_form = contracted_form
    for suffix, word in _CONTRACTIONS.items():
        expanded_form = expanded_form.replace(suffix, word)
    return {"say": expression, "forms": list(dict.fromkeys([contracted_form, expanded_form]))}


def _normalize_slot(slot: Any) -> Any:
    """Expand a list of options so that each matches its own text without a determiner."""
    if not isinstance(slot, dict) or ("unit" in slot and "options" not in slot):
        return slot
    options = slot.get("options", {})
    if isinstance(options, list) and all(isinstance(option, str) for option in options):
        options = {option_name: [_strip_determiner(option_name)] for option_name in options}
    return {"kind": "choice"} | slot | {"options": options}


def _strip_determiner(name: str) -> str:
    return re.sub("^(an?|the|some) ", "", name, flags=re.IGNORECASE)


def _normalize_thing(key: str, thing: Any) -> Any:
    if not isinstance(thing, dict):
        return thing
    name = thing.get("name", f"the {humanize_id(key)}")
    noun = _strip_determiner(str(name))
    plural = noun + "es" * noun.endswith(("ss", "sh", "ch", "x"))
    return {"name": name, "option": name, "words": [noun], "plural": plural.removesuffix("s") + "s"} | thing


def link_things_to_slots(scene: Scene) -> Scene:
    """Make each thing with a `detail` an option of that slot, and each priced option a thing."""
    slots, things, first_prices = dict(scene.details), dict(scene.things), scene.get_prices(0)
    for key, thing in things.items():
        if thing.detail:
            slot, price = slots.get(thing.detail, SlotDefinition(kind="choice")), first_prices.get(key)
            prices = slot.prices | ({} if price is None else {thing.option: price})
            options = slot.options | {thing.option: thing.words}
            slots[thing.detail] = slot.model_copy(update={"options": options, "prices": prices})
    for name, slot in scene.details.items():
        for option, price in slot.prices.items():
            if 0 < len(option) <= MAX_LINE_LENGTH and not scene.find_thing(name, option):
                fields = {
                    "name": option,
                    "detail": name,
                    "words": [*filter(None, slot.options.get(option, []))],
                    "price": f"{price:f}",
                }
                things[re.sub(r"\W", "_", f"{name}_{option}")] = Thing(**_normalize_thing("", fields))
    return scene.model_copy(update={"details": slots, "things": things})
