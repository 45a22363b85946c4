"""The `export` command's CSV, JSON and Anki formats."""

import csv
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.cli import run_cli
from tests.support.learner import LEARNER_NAMES, ScriptedLearner
from voice_tutor.reports.export import escape_formula

INCORRECT_SENTENCE = "I want pay by card."


def test_csv_export_has_bom_chinese_text_and_no_formulas(tmp_path):
    for name in LEARNER_NAMES:
        ScriptedLearner(name).type_answers("hotel", INCORRECT_SENTENCE, "=1+1", "a;@SUM(A1)")
    run_cli("export", path := tmp_path / "all.csv", "--all")
    assert path.read_bytes().startswith(b"\xef\xbb\xbflearner,")
    rows = list(csv.DictReader(path.open(encoding="utf-8-sig", newline="")))
    assert {row["learner"].removeprefix("'") for row in rows} == set(LEARNER_NAMES)
    assert {"'=1+1", "a;'@SUM(A1)"} < {row["said"] for row in rows}
    assert rows[1]["fixes"] == "want pay → want to pay"


@pytest.mark.fast
@given(st.text("=+-@; \"'a1"))
def test_escape_formula_leaves_no_formula_after_any_semicolon(text):
    assert not re.search(r'(^|;)[ "]*[-=+@]', escape_formula(text))


def test_json_and_anki_exports_contain_only_selected_learner(tmp_path):
    ScriptedLearner("Bo").type_answers("hotel", "I have two bag.")
    ScriptedLearner("梅").type_answers("hotel", INCORRECT_SENTENCE)
    for name in "one.json", "cards.txt":
        run_cli("export", tmp_path / name, "--learner", "梅")
    [record] = json.loads((tmp_path / "one.json").read_bytes())
    assert [turn["said"] for turn in record["dialogues"][0]["turns"]] == [None, INCORRECT_SENTENCE]
    *headers, card = (tmp_path / "cards.txt").read_text("utf-8").splitlines()
    front, back, tag = card.split("\t")
    assert "#html:false" in headers
    assert INCORRECT_SENTENCE in front
    assert back == "I want to pay by card."
    assert tag == "verb_form"
    assert ".csv, .json or .txt" in run_cli("export", tmp_path / "tutor.db").stderr
