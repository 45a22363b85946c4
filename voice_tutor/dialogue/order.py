"""Describes and prices what the learner has ordered."""

from voice_tutor.domain.dialogue_acts import Quantities
from voice_tutor.domain.lesson import format_list
from voice_tutor.domain.scene import Scene, SlotDefinition, TemplateValues, format_price


def get_order_values(scene: Scene, seed: int, values: TemplateValues, quantities: Quantities) -> dict[str, str]:
    """Return the placeholders `order`, `total` and `SLOT_price` that the slot `values` determine."""
    prices, descriptions, total = scene.get_prices(seed), [], 0.0
    order_values: dict[str, str] = {}
    for name in scene.details:
        for option, count in _get_counts(name, values, quantities).items():
            if (key := scene.find_thing(name, option)) and key in prices:
                order_values.setdefault(f"{name}_price", format_price(prices[key]))
                descriptions.append(describe_option(scene, name, option, count))
                total += count * prices[key]
    if not descriptions:
        return {}
    order_values["order"] = values.get("order", format_list(descriptions))  # a scene may have its own key of that name
    for name, slot in scene.details.items():
        if (factor := _get_factor(slot, values.get(name, ""), quantities.get(name, {}))) is None:
            return order_values
        total *= factor
    return order_values | {"total": format_price(total)}


def describe_option(scene: Scene, slot_name: str, option: str, count: int = 1) -> str:
    """Return a phrase such as "the steak" or "2 teas"."""
    if not (key := scene.find_thing(slot_name, option)):
        return option
    return scene.things[key].name if count == 1 else f"{count} {scene.things[key].plural}"


def _get_counts(slot_name: str, values: TemplateValues, quantities: Quantities) -> dict[str, int]:
    """A value that an answer `sets` has no quantity, and replaces those that were ordered."""
    value, counts = values.get(slot_name, ""), quantities.get(slot_name, {})
    return counts if value in counts else {value: 1}


def _get_factor(slot: SlotDefinition, value: str, counts: dict[str, int]) -> float | None:
    """Return what the slot's `value` multiplies the total by, or None if that is not known yet."""
    if isinstance(slot.multiplies, dict):
        return slot.multiplies.get(value, 1) if value else None
    return counts.get(value) if slot.multiplies else 1
