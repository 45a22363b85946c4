"""Tests loading of minimal, differently encoded and corrupted scene files."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.cli import REPOSITORY_ROOT
from tests.support.learner import ScriptedLearner
from tests.support.scene_files import BANK_SCENE, write_scene_file
from voice_tutor.content.scene_catalog import SceneCatalog
from voice_tutor.content.scene_loader import SceneLoader
from voice_tutor.errors import UserError

STARTER_SCENE = (REPOSITORY_ROOT / "prompts" / "starter_scene.toml").read_text("utf-8")


def test_minimal_scene_accepts_free_form_answers(data_directory):
    write_scene_file(data_directory, BANK_SCENE)
    answers = "Elephants have long noses.", "Can I exchange dollars for euros?", "Here you are."
    events = ScriptedLearner().type_answers("bank", *answers, "Say that again.", "I want some twenty.")
    assert events.actions == ["model", "continue", "continue", "command", "scene_end"]
    assert "bank" in ScriptedLearner("Bo").type_answers(None, "The bank, please.").filter_events("start")[1]["scene"]


@pytest.mark.parametrize(
    ("filename", "content"),
    [
        ("bank.toml", BANK_SCENE.replace("\n", "\r\n").encode("utf-8-sig")),
        ("bank.toml", BANK_SCENE.encode("utf-16")),
        ("bank.toml", BANK_SCENE.encode("gb18030")),
        ("Bank.toml.txt", BANK_SCENE),
        ("bank.toml", re.sub('"(.*?)"', r"“\1”", BANK_SCENE).replace("'", "’")),
        ("bank.toml", BANK_SCENE.replace(" = ", "＝").replace(", ", "，").replace("?", "？")),
    ],
)
def test_encoding_extension_and_punctuation_variants_load_as_same_scene(data_directory, tmp_path, filename, content):
    (reference_path := tmp_path / "bank.toml").write_text(BANK_SCENE, "utf-8")
    assert SceneCatalog(write_scene_file(data_directory, content, filename).parent).load_scene("bank") == SceneLoader(
        reference_path
    ).load_scene("bank")


TOML_FRAGMENTS = ['"', "[", "]", "{", "}", "=", ",", "\n", "“", "1", "true", "[[steps]]\n", "{x}", ""]


@settings(max_examples=300)
@given(st.lists(st.tuples(st.floats(0, 1), st.integers(0, 30), st.sampled_from(TOML_FRAGMENTS)), max_size=3))
def test_corrupted_file_loads_or_raises_error_with_line_number(tmp_path_factory, mutations):
    text = re.sub("#.*\n", "", STARTER_SCENE)
    for relative_offset, length, fragment in mutations:
        offset = int(relative_offset * len(text))
        text = text[:offset] + fragment + text[offset + length :]
    (path := tmp_path_factory.getbasetemp() / "damaged.toml").write_text(text, "utf-8")
    try:
        assert SceneLoader(path).load_scene("damaged").steps
    except UserError as error:
        assert re.match(r".*damaged\.toml, line \d+", str(error))
