"""Learner names, the default learner and preferences in the CLI."""

import json
import re

import pytest

from tests.support.cli import run_cli, run_cli_json
from tests.support.learner import LEARNER_NAMES, ScriptedLearner

INCORRECT_SENTENCE = "I want pay by card."


def test_name_variants_match_one_learner_and_last_used_is_default():
    for name in ["Mei", *LEARNER_NAMES, "mei ", "ＭＥＩ"]:
        ScriptedLearner(name).set_day(-1, len(name) + 99 * ("mei" in name)).type_answers("hotel", INCORRECT_SENTENCE)
    assert sorted(learner["name"] for learner in run_cli_json("learners")) == sorted(["Mei", *LEARNER_NAMES])
    run_cli("learners", "Li  wei")
    assert run_cli_json("progress")["learner"] == "Li Wei"
    assert run_cli_json("progress", "--learner", "mei")["errors"][0]["count"] == 3


@pytest.mark.parametrize(
    ("option", "expected_message"),
    [("--speed=9", "speed"), ("--patience=nan", "patience"), ("--level=C9", "A1"), ("--language=xx", "zh")],
)
def test_invalid_preference_is_rejected_and_creates_no_learner(option, expected_message):
    process = run_cli("learners", "Mei", option)
    assert process.returncode == 1
    assert expected_message in process.stderr
    assert run_cli_json("learners") == []


def test_language_file_adds_native_language(data_directory):
    (data_directory / "languages").mkdir()
    scene_translations = '[scenes]\n"Say that you want to check in." = "Di que quieres registrarte."'
    (data_directory / "languages/es.toml").write_text(f'explain_verb_form = "La forma."\n{scene_translations}')
    run_cli("learners", "Ana", "--language", "es")
    output = run_cli("practice", "hotel", "--text", stdin=f"Help\n{INCORRECT_SENTENCE}\nStop\nYes\n").stdout
    assert "Di que quieres" in output
    assert "La forma." in output
    assert not re.search("[\u4e00-\u9fff]", output)


def test_mistyped_learner_name_gets_suggestion_and_does_not_become_default():
    run_cli("learners", "Xiaoming")
    process = run_cli("practice", "hotel", "--text", "--learner", "Xiaomnig")
    assert "Did you mean 'Xiaoming'?" in process.stderr
    assert json.loads(run_cli("progress", "--json").stdout)["learner"] == "Xiaoming"
    assert "Did you mean 'Xiaoming'?" in run_cli("progress", "--learner", "xiao ming").stderr
    assert run_cli("practice", "hotel", "--text", "--learner", "Bo").stderr == ""
    assert json.loads(run_cli("progress", "--json").stdout)["learner"] == "Bo"
