"""Tests the diagnostics that the scene linter reports."""

import re

import pytest
from voice_tutor.models.training import get_text_models

from tests.support.cli import REPOSITORY_ROOT
from tests.support.scene_files import BANK_SCENE, write_scene_file
from voice_tutor.authoring.linter import lint_scene_file

LAST_LINE = 'model = "Small bills, please."'


def test_documentation_examples_have_no_diagnostics(data_directory):
    base_example, branch_example, *_ = re.findall(
        r"```toml\n(.*?)```", (REPOSITORY_ROOT / "docs/scenes.md").read_text("utf-8"), re.S
    )
    assert lint_scene_file(write_scene_file(data_directory, base_example + branch_example), get_text_models) == []


@pytest.mark.parametrize(
    ("original", "replacement", "line_number", "hint"),
    [
        ('passport?"', "passport?", 9, 'End it with "'),
        ('"Show your passport."', "Show your passport.", 10, "double quotes"),
        ('[[steps]]\nask = "May', 'ask = "May', 8, "own [[steps]] line"),
        ('goal = "Show', 'gaol = "Show', 10, "Did you mean 'goal'?"),
        ('model = "Yes', 'Model = "Yes', 11, "Did you mean 'model'?"),
        ('goal = "Show your passport."\n', "", 8, "'goal' is missing"),
        (LAST_LINE, "", 13, "'model' is missing"),
        (LAST_LINE, f'{LAST_LINE}\nrole = "Clerk"', 17, "top of the file"),
        (LAST_LINE, f'{LAST_LINE}\nclosing = "maybe"', 17, "true or false"),
        (LAST_LINE, f'{LAST_LINE}\ndetail = "size"', 17, "[details.size]"),
        (LAST_LINE, f'{LAST_LINE}\nreply = "Here are your {{bills}}."', 17, "'bills' is no detail"),
        (LAST_LINE, f'{LAST_LINE}\ndetail = "x"\n[details.x]\noptions = ["coin"]', 16, "does not give"),
        (LAST_LINE, f'{LAST_LINE}\nwhen = {{ a = "c" }}\n[[versions]]\na = "b"', 17, 'one of: "b"'),
        ('goal = "Show', 'closing = true\ngoal = "Show', 14, "never reached"),
        ("Yes, here is my passport.", "I have two passport.", 11, '"I have two passports."'),
        (LAST_LINE, f'{LAST_LINE}\nexamples = ["Sure, this is my passport."]', 17, "lands on the step"),
        (LAST_LINE, f'{LAST_LINE}\nexamples = ["I want have small bills."]', 17, "would correct"),
    ],
)
def test_invalid_scene_gets_one_diagnostic_with_path_line_and_hint(
    data_directory, original, replacement, line_number, hint
):
    [diagnostic] = lint_scene_file(
        path := write_scene_file(data_directory, BANK_SCENE.replace(original, replacement)), get_text_models
    )
    assert re.match(rf"{re.escape(str(path))}, line {line_number}\b", diagnostic)
    assert hint in diagnostic
