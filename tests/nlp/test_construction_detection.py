"""Tests detection of the grammatical constructions that review questions elicit."""

from typing import get_args

import pytest

from voice_tutor.content.toml_files import load_prompt_file
from voice_tutor.domain.grammar_errors import ErrorType
from voice_tutor.domain.scene import Step, strip_pause_markers
from voice_tutor.nlp.gec.construction_detector import detect_constructions


def test_each_error_type_has_questions_whose_reference_answer_uses_it():
    questions = [Step.model_validate(question) for question in load_prompt_file("questions")["questions"]]
    assert {error_type for question in questions for error_type in question.invites} == set(get_args(ErrorType))
    types_by_answer = {
        strip_pause_markers(question.answers[0].models[0].en): question.invites[0] for question in questions
    }
    assert [text for text, error_type in types_by_answer.items() if error_type not in detect_constructions(text)] == []


@pytest.mark.parametrize(
    ("text", "absent_types"),
    [
        ("I'd like to check in.", {"preposition", "tense", "plural", "article", "word_order"}),
        ("I like apples.", {"preposition"}),
        ("She works here.", {"plural", "verb_form", "tense"}),
        ("Two weeks.", {"agreement", "word_choice", "missing_word"}),
        ("Yes, please.", set(get_args(ErrorType))),
        ("I am tired.", {"tense", "agreement", "verb_form"}),
    ],
)
def test_absent_construction_is_not_detected(text, absent_types):
    assert absent_types & set(detect_constructions(text)) == set()
