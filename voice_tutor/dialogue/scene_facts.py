"""Collects the scene facts that ground LLM-generated replies."""

from voice_tutor.dialogue.state import DialogueState, get_template_values
from voice_tutor.domain.scene import Scene, TemplateValues, filter_renderable, parse_price, render_template


def get_displayed_facts(scene: Scene, state: DialogueState) -> list[str]:
    """Return the facts rendered from the scene version alone, without learner input."""
    version = scene.get_version(state.seed)
    return [render_template(fact, version) for fact in filter_renderable([fact.en for fact in scene.facts], version)]


def get_grounding_facts(scene: Scene, state: DialogueState) -> list[str]:
    """Return the facts and the role's scripted replies, excluding other versions' steps."""
    template_values = get_template_values(scene, state)
    version = scene.get_version(state.seed)
    steps = [
        step for step in scene.steps if all(version[key] in step.when[key] for key in step.when.keys() & version.keys())
    ]
    # Prefix each reply with its question, because the reply alone may not name its subject.
    replies = [
        [f"{side_question.examples[0]} {line}" for line in side_question.reply]
        for side_question in scene.side_questions
    ]
    replies += [answer.reply for step in steps for answer in step.answers if step.learner_leads or answer.stay]
    replies += [step.ask for step in steps if step.learner_leads]
    lines = [fact.en for fact in scene.facts] + _list_thing_facts(scene) + [line for lines in replies for line in lines]
    return [render_template(line, template_values) for line in filter_renderable(lines, template_values)]


def _list_thing_facts(scene: Scene) -> list[str]:
    prices = [
        f"There's no charge for {thing.name}."
        if parse_price(thing.price) == 0
        else f"For {thing.name}, it's {{{key}_price}} {thing.per}".strip() + "."
        for key, thing in scene.things.items()
        if thing.price
    ]
    return prices + [text for thing in scene.things.values() for text in thing.descriptions.values()]


def format_filled_slots(scene: Scene, state: DialogueState) -> list[str]:
    """Return "name: value" for each filled slot. Values may contain learner input."""
    template_values = get_template_values(scene, state)
    slot_names = [name for name in scene.details if name in state.slot_values]
    return [f"{name}: {template_values[name]}" for name in [*slot_names, "total"] if name in template_values]


def get_role_lines(scene: Scene, template_values: TemplateValues | None = None) -> list[str]:
    """Return every scripted role line. `template_values` defaults to the first version."""
    lines = [*scene.goodbye, *(fact.en for fact in scene.facts), *_list_thing_facts(scene)]
    lines += [line for side_question in scene.side_questions for line in side_question.reply]
    for step in scene.steps:
        lines += [*step.ask, *(line for answer in step.answers for line in answer.reply)]
    return [render_template(line, template_values or scene.get_version(0)) for line in lines]
