"""Tests that the GEC rules correct common errors and accept correct English."""

import tomllib
from pathlib import Path

import pytest

from voice_tutor.nlp.gec.rule_engine import RULES, apply_rules
from voice_tutor.nlp.text.lexicon import is_english_word

pytestmark = pytest.mark.fast

EXAMPLES = tomllib.loads(Path(__file__).with_name("grammar_rule_examples.toml").read_text(encoding="utf-8"))
ERROR_CASES = [(rule_id, *pair) for rule_id, table in EXAMPLES.items() for pair in table.get("wrong", {}).items()]
CORRECT_CASES = [
    (rule_id, text)
    for rule_id, table in EXAMPLES.items()
    for text in (*table.get("right", ()), *table.get("wrong", {}).values())
]


def get_tutor_prompt(rule_id: str) -> str:
    return EXAMPLES[rule_id].get("tutor_prompt", "")


def test_every_rule_has_wrong_and_right_examples() -> None:
    assert EXAMPLES.keys() == RULES.keys()
    assert [rule_id for rule_id, table in EXAMPLES.items() if not (table.get("wrong") and table.get("right"))] == []


@pytest.mark.parametrize(("rule_id", "incorrect", "corrected"), ERROR_CASES)
def test_error_is_corrected(rule_id: str, incorrect: str, corrected: str) -> None:
    tutor_prompt = get_tutor_prompt(rule_id)
    assert apply_rules(incorrect, tutor_prompt, rules={rule_id: RULES[rule_id]}) != incorrect
    assert apply_rules(incorrect, tutor_prompt) == corrected


@pytest.mark.parametrize(("rule_id", "text"), CORRECT_CASES)
def test_correct_english_is_unchanged(rule_id: str, text: str) -> None:
    for variant in text, text.lower().rstrip(".?"):
        for tutor_prompt in {"", get_tutor_prompt(rule_id)}:
            assert apply_rules(variant, tutor_prompt) == variant


def test_only_selected_rules_are_applied() -> None:
    rules = {"indefinite_article": RULES["indefinite_article"]}
    assert apply_rules("He need a umbrella.", rules=rules) == "He need an umbrella."


def test_several_errors_are_corrected() -> None:
    text = "He want a orange."
    assert apply_rules(text) == "He wants an orange."


@pytest.mark.parametrize(
    ("question", "answer", "expected"),
    [
        ("When did you arrive?", "I arrive on Monday.", "I arrived on Monday."),
        ("When do you arrive?", "I arrive on Monday.", "I arrive on Monday."),
        ("Why this hotel?", "Because it is cheap, so I save money.", "Because it is cheap, so I save money."),
    ],
)
def test_correction_depends_on_question(question: str, answer: str, expected: str) -> None:
    assert apply_rules(answer, question) == expected


def test_is_english_word_rejects_proper_nouns() -> None:
    assert all(is_english_word(word) for word in ("towels", "the", "went"))
    assert not any(is_english_word(word) for word in ("zhang", "boston", ""))
