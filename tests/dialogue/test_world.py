"""Tests answers from a scene's things, and the price of an order."""

import pytest

from voice_tutor.content.scene_loader import InvalidSceneError, SceneLoader
from voice_tutor.dialogue.state import DialogueState, get_template_values
from voice_tutor.dialogue.world import Statement, describe_things

pytestmark = pytest.mark.fast

SCENE_TEXT = """
[[versions]]
bike_rate = "$7.50"
[things.bike]
detail = "vehicle"
price = "{bike_rate}"
duration = "By bike it takes an hour."
[things.scooter]
detail = "vehicle"
price = 20
per = "a day"
duration = "By scooter it takes 25 minutes."
[details.days]
kind = "number"
unit = ["day", "days"]
multiplies = true
[details.helmet]
options = ["a red helmet"]
prices = { "a red helmet" = 2 }
[[steps]]
ask = "What would you like?"
goal = "Rent something."
model = "A bike, please."
"""


def load_scene(tmp_path, text=SCENE_TEXT):
    (tmp_path / "rental.toml").write_text(text, "utf-8")
    return SceneLoader(tmp_path / "rental.toml").load_scene("rental")


@pytest.mark.parametrize(
    ("act_type", "keys", "expected"),
    [
        ("price", ["scooter"], Statement("price", {"name": "the scooter", "price": "$20 a day"})),
        ("price", ["helmet_a_red_helmet"], Statement("price", {"name": "a red helmet", "price": "$2"})),
        ("cheaper", ["scooter"], Statement("cheaper", {"name": "the bike"})),
        ("faster", ["bike", "scooter"], Statement("faster", {"name": "the scooter"})),
        ("place", ["bike"], None),
    ],
)
def test_attributes_answer_question(tmp_path, act_type, keys, expected):
    scene = load_scene(tmp_path)
    assert next(iter(describe_things(scene, act_type, keys, scene.get_version(0))), None) == expected


def test_total_needs_its_multiplier(tmp_path):
    scene, quantities = load_scene(tmp_path), {"vehicle": {"the bike": 2, "the scooter": 1}, "days": {"three days": 3}}
    state = DialogueState(0, "step_1", slot_values={"vehicle": "the bike"}, quantities=quantities)
    assert get_template_values(scene, state)["order"] == "2 bikes and the scooter"
    assert "total" not in get_template_values(scene, state)
    state.slot_values["days"] = "three days"
    assert get_template_values(scene, state)["total"] == "$105"


def test_price_that_is_no_amount_is_reported_with_its_line(tmp_path):
    with pytest.raises(InvalidSceneError, match=r"line 10: 'price' needs an amount"):
        load_scene(tmp_path, SCENE_TEXT.replace("price = 20", 'price = "cheap"'))
