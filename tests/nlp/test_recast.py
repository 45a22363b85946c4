"""Tests recasts, which restate the corrected sentence from the tutor's point of view."""

import pytest

from voice_tutor.nlp.gec.corrector import compare_texts
from voice_tutor.nlp.gec.recast import build_recast

pytestmark = pytest.mark.fast


@pytest.mark.parametrize(
    ("text", "corrected_text", "expected"),
    [
        ("I want drink water", "I want to drink water", "You'd like to drink water?"),
        ("I have two bag.", "I have two bags.", "So you have two bags."),
        ("Could I have towel?", "Could I have a towel?", "You'd like a towel?"),
        ("Can I to pay now please?", "Can I pay now please?", "You'd like to pay now?"),
        ("Two night.", "Two nights.", "Ah, two nights."),
        ("I'm stay with my uncle.", "I'm staying with my uncle.", "So you're staying with your uncle."),
        ("Yes, I was very tire.", "Yes, I was very tired.", "So you were very tired."),
        ("Do you know where is the gym?", "Do you know where the gym is?", "You'd like to know where the gym is?"),
        ("It's for my mother and she like red.", "It's for my mother and she likes red.", "So she likes red."),
        ("I live at the US.", "I live in the US.", "So you live in the US."),
        ("My wife and I is tired.", "My wife and I are tired.", "So your wife and you are tired."),
    ],
)
def test_recast_swaps_person_and_applies_correction(text, corrected_text, expected):
    assert build_recast(text, compare_texts(text, corrected_text)) == expected


@pytest.mark.parametrize(
    ("text", "corrected_text", "expected"),
    [
        ("Sorry, where is toilet?", "Sorry, where is the toilet?", 'Ah, "where is the toilet".'),
        (
            "I want apple, a pear and a plum.",
            "I want an apple, a pear and a plum.",
            'Ah, "I want an apple, a pear and a plum".',
        ),
        ("I live here and am student.", "I live here and am a student.", 'Ah, "I live here and am a student".'),
        ("Can you gives me a key?", "Can you give me a key?", 'Ah, "Can you give me a key".'),
    ],
)
def test_recast_quotes_whole_clause_if_person_cannot_be_swapped(text, corrected_text, expected):
    assert build_recast(text, compare_texts(text, corrected_text)) == expected
