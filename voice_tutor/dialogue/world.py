"""Answers questions from the attributes of a scene's things."""

import re
from dataclasses import dataclass

from voice_tutor.domain.scene import Scene, SlotRefusal, TemplateValues, parse_price, render_template

MAX_LISTED_THINGS = 4


@dataclass(frozen=True)
class Statement:
    phrase_key: str  # in prompts/phrases.toml
    values: dict[str, str]


def find_refusal(scene: Scene, slot_name: str, option: str, values: TemplateValues) -> SlotRefusal | None:
    refusals = scene.details[slot_name].refuse if slot_name else []
    return next(
        (refusal for refusal in refusals if option in (render_template(text, values) for text in refusal.options)), None
    )


def list_available_things(scene: Scene, slot_name: str, values: TemplateValues) -> list[str]:
    """Return the keys of the slot's things that are not refused, such as for being sold out."""
    return [
        key
        for key, thing in scene.things.items()
        if slot_name and thing.detail == slot_name and not find_refusal(scene, slot_name, thing.option, values)
    ]


def get_price(key: str, values: TemplateValues) -> float | None:
    return parse_price(values.get(f"{key}_price", ""))


def describe_things(scene: Scene, act_type: str, keys: list[str], values: TemplateValues) -> list[Statement]:
    """Return the answer to a question of `act_type` about the things `keys`, or [] if the scene does not have it."""
    if not keys:
        return []
    if act_type in ("cheaper", "faster"):
        return _compare_things(scene, act_type, keys, values)
    attributes = {"difference": ["contents", "price"], "available": ["available"]}.get(act_type, [act_type])
    statements = [[_describe_attribute(scene, attribute, key, values) for attribute in attributes] for key in keys]
    if len(keys) > MAX_LISTED_THINGS or not all(map(any, statements)) or (act_type == "difference" and len(keys) < 2):
        return []
    return [statement for row in statements for statement in row if statement]


def _describe_attribute(scene: Scene, attribute: str, key: str, values: TemplateValues) -> Statement | None:
    thing = scene.things[key]
    text = thing.descriptions.get(attribute, "")
    if attribute == "price" and (price := get_price(key, values)) is not None:
        amount = f"{values[f'{key}_price']} {thing.per}".strip()
        return Statement("price" if price else "free", {"name": thing.name, "price": amount})
    if attribute == "available":
        if refusal := find_refusal(scene, thing.detail, thing.option, values):
            text = refusal.say[0].replace(f"{{{thing.detail}}}", thing.option)
        elif thing.detail:
            return Statement("available", {"name": thing.name})
        else:
            text = thing.place or thing.contents
    return Statement("fact", {"fact": render_template(text, values)}) if text else None


def _compare_things(scene: Scene, act_type: str, keys: list[str], values: TemplateValues) -> list[Statement]:
    """Compare `keys`, or if there is only one, all available things of its slot."""
    keys = keys if len(keys) > 1 else list_available_things(scene, scene.things[keys[0]].detail, values)
    measures = {
        key: get_price(key, values)
        if act_type == "cheaper"
        else _parse_minutes(render_template(scene.things[key].duration, values))
        for key in keys
    }
    known = {key: measure for key, measure in measures.items() if measure is not None}
    if len(known) < 2:
        return []
    attribute, best_keys = (
        "price" if act_type == "cheaper" else "duration",
        [key for key in known if known[key] == min(known.values())],
    )
    verdict = [Statement(act_type, {"name": scene.things[best_keys[0]].name})] * (len(best_keys) == 1)
    return verdict + describe_things(scene, attribute, best_keys[:MAX_LISTED_THINGS], values)


def _parse_minutes(text: str) -> float | None:
    matches = re.findall(r"\b(\d+|half an|an|one) (minute|hour)", text)
    counts = [(float({"half an": 0.5, "an": 1, "one": 1}.get(count, count)), unit) for count, unit in matches]
    return sum(count * (60 if unit == "hour" else 1) for count, unit in counts) or None
