"""Tests that the scene editor's form changes only what the teacher changed."""

import re
from copy import deepcopy
from importlib.resources import files
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voice_tutor.authoring import scene_form
from voice_tutor.authoring.scene_form import apply_action, apply_values, clean_text, list_groups
from voice_tutor.content.scene_catalog import SceneCatalog
from voice_tutor.content.scene_loader import SceneLoader
from voice_tutor.content.toml_editing import update_toml
from voice_tutor.content.toml_files import parse_toml, read_text
from voice_tutor.web.teacher.rendering import load_translations

pytestmark = pytest.mark.fast
STARTER_TEXT = read_text(files("voice_tutor.prompts") / "starter_scene.toml")
COMMENTED_TEXT = """# The author's header.

targets = [{ say = "Could I…?", forms = ["can i"] }]
can_do = [{ goal = "I can pay.", steps = ["step_2"] }]

[[facts]]
en = "Fee: $5"
zh = "手续费：$5"

[setting]
en = "A bank."
zh = "银行。"

# About the greeting.
[[steps]]
ask = "Hello."  # inline note
goal = "Greet."
model = "Hi."
examples = [
  "Hello there.",  # array note
  "Good morning.", "Hey.",
]

[[steps.answers]]
examples = ["Go away."]
sets = { mood = "bad" }

# About the payment.
[[steps]]
ask = "Cash?"
goal = "Pay."
model = "Yes, cash."
"""
INLINE_TEXT = (
    'steps = [{ ask = "Hi.", goal = "Greet.", model = "Hi." }, { ask = "Bye.", goal = "Go.", model = "Bye." }]'
)


def load_scene(text):
    return SceneLoader(Path("scene"), text).load_scene("scene")


def list_sections(data):
    step_sections = [f"{key}.{index}" for key in ("steps", "traps") for index in range(len(data.get(key, [])))]
    return ["scene", "side_questions", *step_sections]


@pytest.mark.parametrize("scene_id", SceneCatalog().scene_ids)
def test_saving_a_built_in_scene_unchanged_gives_an_equal_scene(scene_id):
    text = read_text(SceneCatalog().files[scene_id])
    data = parse_toml(text, "")
    for section in list_sections(data):
        values = {}
        for group in list_groups(data, section):
            for field in group.fields:
                rows, name = field.read_rows(group.table), group.get_field_name(field)
                values[name] = ["\r\n".join(en for en, _ in rows)] if field.kind == "lines" else [en for en, _ in rows]
                values[f"{name}.zh"] = [zh for _, zh in rows] if "bilingual" in field.kind else []
        scene_form.write_values(data, section, values)
    assert update_toml(text, data) == text
    assert SceneLoader(Path(), apply_values(text, "scene", {})).load_scene(scene_id) == SceneCatalog().load_scene(
        scene_id
    )


def test_edit_keeps_comments_and_hidden_keys():
    text = apply_values(COMMENTED_TEXT, "steps.0", {"steps.0.ask": ["Hi!"], "steps.0.answers.1.reply": ["Sorry."]})
    text = apply_values(text, "steps.0", {"steps.0.answers.0.examples": ["Hello there.\r\nHey.\r\nMorning!"]})
    text = apply_values(text, "scene", {"targets": ["Could I…?\nI'd like…"], "facts": ["Fee: $5", "Open"]})
    assert re.findall("#.*", text) == re.findall("#.*", COMMENTED_TEXT)
    scene = load_scene(text)
    assert (scene.steps[0].ask, scene.targets[0].forms) == (["Hi!"], ["can i"])
    assert scene.steps[0].answers[0].examples == ["Hello there.", "Hey.", "Morning!"]
    assert (scene.steps[0].answers[1].sets, scene.steps[0].answers[1].reply) == ({"mood": "bad"}, ["Sorry."])


def test_steps_keep_their_ids_and_comments_when_moved_or_removed():
    pinned_text = apply_values(COMMENTED_TEXT, "scene", {})
    text, section = apply_action(pinned_text, "steps.1", "move_up")
    assert (section, [step.id for step in load_scene(text).steps]) == ("steps.0", ["step_2", "step_1"])
    assert re.findall(r'# About the (\w+).\n\[\[steps]]\nask = "(\w+)', text) == [
        ("payment", "Cash"),
        ("greeting", "Hello"),
    ]
    text, _ = apply_action(text, "steps.0", "remove:steps.0")
    assert ([step.id for step in load_scene(text).steps], load_scene(text).can_do) == (["step_1"], [])
    assert "header" in text and "greeting" in text and "payment" not in text
    text, _ = apply_action(text, "scene", "add_step")
    assert parse_toml(text, "")["steps"][1]["id"] not in ("step_1", "step_2")


@settings(max_examples=25)
@given(st.sampled_from([STARTER_TEXT, COMMENTED_TEXT, INLINE_TEXT]), st.data())
def test_random_edits_are_read_back_and_change_no_other_section(text, source):
    text = apply_values(text, "scene", {})
    for _ in range(6):
        data = parse_toml(text, "")
        section = source.draw(st.sampled_from(list_sections(data)))
        groups = list_groups(data, section)
        actions = ["add_step", "add_side_question", *(f"remove:{group.name}" for group in groups if group.parent)]
        actions += ["add_answer", "move_up", "move_down"] * ("." in section)
        if not groups or source.draw(st.booleans()):
            text, section = apply_action(text, section, source.draw(st.sampled_from(actions)))
            assert section in list_sections(parse_toml(text, ""))
            continue
        group_index = source.draw(st.integers(0, len(groups) - 1))
        field = source.draw(st.sampled_from([field for field in groups[group_index].fields if field.kind != "flag"]))
        line = st.sampled_from(["Hey.", "Fee: $5"]) | st.text("a\"'\\#[]{}=你\x1b “", max_size=8)
        lines = source.draw(st.lists(line, max_size=3 if field.kind in ("lines", "bilingual_list") else 1))
        name, old_steps = groups[group_index].get_field_name(field), deepcopy(data.get("steps", []))
        data = parse_toml(text := apply_values(text, section, {name: lines}), "")
        rows = field.read_rows(list_groups(data, section)[group_index].table)
        assert rows == [(clean_text(line), "") for line in lines if clean_text(line)]
        changed_sections = {f"steps.{index}" for index, step in enumerate(old_steps) if data["steps"][index] != step}
        assert changed_sections <= {section}


def test_every_label_has_a_translation():
    data = parse_toml(read_text(SceneCatalog().files["hotel"]), "")
    texts = set()
    for group in (group for section in list_sections(data) for group in list_groups(data, section)):
        texts |= {group.title, *(text for f in group.fields for text in (f.label, f.hint, *f.choices.values()))}
    assert texts - set(load_translations()) == {"", "A1", "A2", "B1"}
