"""Builds the one-step scene in which the learner selects the next activity by voice."""

from dataclasses import dataclass
from typing import Any

from voice_tutor.domain.scene import Scene, escape_template_text
from voice_tutor.domain.scene_outline import SceneOutline, get_course_position

MAX_SPOKEN_CHOICES = 3


@dataclass(frozen=True)
class GreetingContext:
    greeting_key: str  # "first", "returning", "next", "nearest_scene" or "nearest_topic"
    learner_name: str = ""
    due_count: int = 0  # sentences due for review
    review_types_text: str = ""  # such as "articles and tenses"
    can_draft: bool = False  # whether an LLM can write a scene on request
    draft_failure: str = ""  # the sentence that precedes the offer of the nearest scene or topic
    topic_name: str = ""  # the nearest topic, which is suggested in place of a scene


def build_scene_selection(template: dict[str, Any], scenes: list[SceneOutline], context: GreetingContext) -> Scene:
    """`template` is the parsed prompts/lobby.toml. `scenes` are sorted with the suggested one first."""
    answers = [_build_scene_answer(template, scene) for scene in scenes]
    talk_answer = dict(template["talk"])
    suggested_answer = talk_answer if context.topic_name else answers[0]
    suggested_answer |= {"examples": suggested_answer["examples"] + template["any"], "means": "yes"}
    review_answer = template["review"] | ({} if context.due_count else template["no_review"])
    names = ["review", *sorted(scene.name for scene in scenes)]
    refusals = [phrasing.format(name) for phrasing in template["refusals"] for name in names]
    offered_words = {word for scene in scenes for name in _get_scene_names(scene) for word in name.lower().split()}
    unavailable_examples = [
        template["absent"].format(location) for location in template["places"] if location not in offered_words
    ]
    fallback_answer = template["other"] | {"examples": template["other"]["examples"] + unavailable_examples + refusals}
    answers += [review_answer, talk_answer, fallback_answer, template["leave"]]
    spoken_names = [escape_template_text(scene.name) for scene in scenes[:MAX_SPOKEN_CHOICES]]
    *leading_names, last_name = spoken_names + [template["say"]["others"]] * (len(scenes) > MAX_SPOKEN_CHOICES)
    template_values = {
        "choices": f"{', '.join(leading_names)}, or {last_name}" if leading_names else last_name,
        "suggested": escape_template_text(scenes[0].name),
        "name": f", {escape_template_text(context.learner_name)}" if context.learner_name else "",
        "due": str(context.due_count),
        "working_on": context.review_types_text,
        "topic": context.topic_name,
        "draft_failure": context.draft_failure,
        "request_reply": template["say"]["drafting" if context.can_draft else "searching"],
    }
    step = template["step"] | {"ask": [_build_greeting(template["say"], context)], "answers": answers}
    facts = [scene.title for scene in sorted(scenes, key=get_course_position)]
    return Scene.model_validate(template["scene"] | {"versions": [template_values], "facts": facts, "steps": [step]})


def _build_greeting(phrases: dict[str, str], context: GreetingContext) -> str:
    keys = [context.greeting_key]
    if context.greeting_key in ("returning", "next"):
        keys += ["working_on"] if context.review_types_text and context.greeting_key == "returning" else []
        keys += ["one_due" if context.due_count == 1 else "many_due"] if context.due_count else []
        keys += ["suggest", "ask_with_review" if context.due_count else "ask"]
    return " ".join(phrases[key] for key in keys)


def _get_scene_names(scene: SceneOutline) -> list[str]:
    return [scene.name, scene.title.en, *scene.other_names]


def _build_scene_answer(template: dict[str, Any], scene: SceneOutline) -> dict[str, Any]:
    names = _get_scene_names(scene)
    goals = [scene.opening_goal] if scene.opening_goal else []
    reference_answer = {
        key: line.format(scene.name, scene.title.native or scene.name) for key, line in template["model"].items()
    }
    return {
        "sets": {"next": "scene", "scene": scene.id},
        "models": [reference_answer],
        "reply": template["reply"],
        "examples": [phrasing.format(name) for phrasing in template["ways"] for name in names] + goals,
    }
