from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voice_tutor.domain.grammar_errors import apply_corrections
from voice_tutor.nlp.gec.alignment import derive_errors
from voice_tutor.nlp.text.sentences import parse_sentences, parse_words

pytestmark = pytest.mark.fast

# No phrase of these words is an ignored variant of another.
VOCABULARY = (
    "i you it she a an the to in on is are was does doesn't can't go goes went like likes very really also either "
    "bag bags hotel monday where more cheap cheaper but although open turn we're 2"
)
WORD_LISTS = st.lists(st.sampled_from(VOCABULARY.split()), min_size=1, max_size=12)
GAPS = st.lists(st.sampled_from([" ", " ", " ", " ", ", ", "-", ". ", "? "]), min_size=12, max_size=12)


def get_words(text):
    return [word.lower for word in parse_words(text)]


def derive_from_texts(wrong, right):
    return derive_errors(wrong, parse_words(wrong), get_words(right))


@settings(max_examples=500, derandomize=True, deadline=None, database=None)
@given(WORD_LISTS, GAPS, WORD_LISTS, st.integers(0, 12), st.integers(0, 12))
def test_edits_are_disjoint_and_produce_the_corrected_words(words, gaps, new_words, start, length):
    text = "".join(word + gap for word, gap in zip(words, gaps, strict=False)).capitalize()
    for corrected_words in (new_words, words[:start] + new_words[:2] + words[start + length :], words[::-1]):
        errors = derive_errors(text, parse_words(text), corrected_words)
        assert get_words(apply_corrections(text, errors)) == corrected_words
        assert all(first.end <= second.start for first, second in pairwise(errors))
        for error in errors:
            assert error.original == text[error.start : error.end]
            assert all((error.original, error.replacement, error.explanation.en, error.explanation.zh))


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        ("I dont know", "I don't know"),
        ("I can not swim everyday", "I can't swim every day"),
        ("I am sure it's not far", "I'm sure it isn't far"),
        ("She has gone and I will wait", "She's gone and I'll wait"),
        ("2 bags for 125 nights", "two bags for one hundred and twenty five nights"),
        ("It is twenty-five dollars on the third", "It is $25 on the 3rd"),
        ("Hello", ""),
    ],
)
def test_ignored_difference_gives_no_error(wrong, right):
    assert derive_from_texts(wrong, right) == []


@pytest.mark.parametrize(
    ("wrong", "right", "expected"),
    [
        ("I have reservation.", "I have a reservation.", [("reservation", "a reservation")]),
        ("He go school.", "He goes to school.", [("go", "goes"), ("school", "to school")]),
        ("We go airport.", "We go to the airport.", [("go", "go to"), ("airport", "the airport")]),
        ("I'm agree.", "I agree.", [("I'm", "I")]),
        ("Where goes this bus?", "Where does this bus go?", [("goes this bus", "does this bus go")]),
        ("Where she works?", "Where does she work?", [("she works", "does she work")]),
        ("The lift is where?", "Where is the lift?", [("The lift is where", "Where is the lift")]),
        ("We have not coins.", "We don't have coins.", [("have not", "don't have")]),
        ("I like a red apple.", "I like red apples.", [("a red apple", "red apples")]),
        ("Hotel is good.", "The hotel is good.", [("Hotel", "The hotel")]),
        ("Hilton is full.", "The Hilton is full.", [("Hilton", "The Hilton")]),
        ("The Paris is big.", "Paris is big.", [("The Paris", "Paris")]),
        ("With Anna I live.", "I live with Anna.", [("With Anna I live", "I live with Anna")]),
        ("Yes, is good.", "Yes, it is good.", [("is", "it is")]),
        ("I like, but it's big.", "I like it, but it's big.", [("like", "like it")]),
        ("This bag, I want.", "I want this bag.", [("This bag, I want", "I want this bag")]),
        ("I want ticket one-way.", "I want one-way ticket.", [("ticket one-way", "one-way ticket")]),
        ("Thanks. Room is nice.", "Thanks. The room is nice.", [("Room", "The room")]),
    ],
)
def test_one_error_is_one_edit_and_the_result_reads_well(wrong, right, expected):
    errors = derive_from_texts(wrong, right)
    assert [(error.original, error.replacement) for error in errors] == expected
    assert apply_corrections(wrong, errors) == right


def test_ignored_difference_keeps_the_learners_form_next_to_an_edit():
    text = "I dont have 2 bag."
    assert apply_corrections(text, derive_from_texts(text, "I do not have two bags")) == "I dont have 2 bags."


def test_offsets_index_the_whole_text():
    text = "Hello there. I need towel. Thanks."
    (error,) = derive_errors(text, parse_sentences(text)[1], ["i", "need", "a", "towel"])
    assert (error.start, error.end, error.type) == (20, 25, "article")
