"""Tests the grammar corrector with the real model."""

from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from voice_tutor.models.training import get_text_models

from voice_tutor.domain.grammar_errors import apply_corrections


def find_corrector_errors(text, question=""):
    return get_text_models().corrector.correct_text(text, question).verbatim_errors


@pytest.mark.parametrize(
    ("text", "expected", "error_type"),
    [
        ("My neighbor has three parrot.", "My neighbor has three parrots.", "plural"),
        ("The volcano look dangerous.", "The volcano looks dangerous.", "agreement"),
        ("She is famous violinist.", "She is a famous violinist.", "article"),
        ("I am proud for my daughter.", "I am proud of my daughter.", "preposition"),
        ("I buy food in Saturdays.", "I buy food on Saturdays.", "preposition"),
        ("How many is the lobster?", "How much is the lobster?", "word_choice"),
        ("They lost theirs tickets.", "They lost their tickets.", "pronoun"),
        ("Taxis is very expensive.", "Taxis are very expensive.", "agreement"),
        ("We are on the five floor.", "We are on the fifth floor.", "word_choice"),
        ("Which gate should we go?", "Which gate should we go to?", "preposition"),
        ("What means deposit?", "What does deposit mean?", "missing_word"),
        ("We must to evacuate now.", "We must evacuate now.", "verb_form"),
        ("The view from here very impressive.", "The view from here is very impressive.", "missing_word"),
    ],
)
def test_errors_outside_scene_examples_are_corrected(text, expected, error_type):
    errors = find_corrector_errors(text)
    assert apply_corrections(text, errors) == expected
    assert [error.type for error in errors] == [error_type]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Hotel is very good, I very like it.", "The hotel is very good, I really like it."),
        ("He want buy ticket.", "He wants to buy a ticket."),
        ("When leaves the next train?", "When does the next train leave?"),
        ("I don't can find my bag.", "I can't find my bag."),
        ("It need how long time to arrive Washington?", "How long does it take to arrive in Washington?"),
    ],
)
def test_sentence_is_corrected_as_a_whole(text, expected):
    assert get_text_models().corrector.correct_text(text).corrected_text == expected


@pytest.mark.parametrize(
    ("text", "clause"),
    [("Morning, I am so sleepy", "Morning,"), ("I am friendly, customer like me", "I am friendly,")],
)
def test_correct_clause_is_not_edited_to_join_the_next(text, clause):
    assert get_text_models().corrector.correct_text(text).corrected_text.startswith(clause)


def test_correction_omits_restarts_and_locates_errors_in_verbatim_text():
    text = "Um, I have, I have two bag."
    correction = get_text_models().corrector.correct_text(text)
    assert correction.corrected_text == "I have two bags."
    assert [(error.start, error.end) for error in correction.verbatim_errors] == [(23, 26)]


def test_inserted_verb_takes_tense_of_question():
    text = "The flight very long."
    errors = find_corrector_errors(text, "Tell me, how was the flight?")
    assert apply_corrections(text, errors) == "The flight was very long."


def test_tense_error_depends_on_question():
    [error] = find_corrector_errors("We arrive on Monday.", "When did you arrive?")
    assert error.type == "tense"
    assert error.replacement == "arrived"
    assert find_corrector_errors("We arrive on Monday.", "When will you be here?") == []


@pytest.mark.parametrize(
    "text",
    [
        "Two weeks.",
        "my name is wang xiaoming",
        "A ticket to Green Park, please.",
        "I'm going on holiday at the weekend.",
        "I'm going on vacation on the weekend.",
        "Have you got a quieter room?",
        "I go, I went to Boston.",
        "I'd like, um, a, a window seat.",
        "How long does it takes, does it take to get there?",
        "Had a great flight, thanks.",
        "WHERE IS THE GATE",
        "We arrive on Friday evening.",
        "I wanted to see the world.",
        "Am I not allowed to bring fruit.",
        "We should totally go for a walk.",
        "What do you call him?",
        "Want to see my ticket?",
        "We'd like two seats in economy.",
        "We want first class, by the window.",
        "What does fare mean?",
        "I don't know my size in Europe.",
        "You can't get good coffee here.",
        "just some socks a camera and some books",
        "We saw the markets, the bridges and the Bund.",
        "I'm interested on, I mean, interested in art.",
        "wake me up at seven a m please",
    ],
)
def test_correct_english_has_no_errors(text):
    assert find_corrector_errors(text) == []


VOCABULARY = "i we she no not don't a the two room nights want have is to in on very like um , . ?"


@settings(max_examples=60)
@given(st.lists(st.sampled_from(VOCABULARY.split()) | st.text(max_size=4), max_size=10))
def test_errors_are_disjoint_spans_of_the_text(parts):
    text = " ".join(parts)
    errors = find_corrector_errors(text)
    assert all(
        error.original and error.replacement and text[error.start : error.end] == error.original for error in errors
    )
    assert all(first.end <= second.start for first, second in pairwise(errors))
