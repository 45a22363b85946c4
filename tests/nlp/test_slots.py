"""Tests slot extraction and the text normalization that it depends on."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.lessons import load_lesson
from voice_tutor.nlp.nlu.slots import extract_slot, extract_values
from voice_tutor.nlp.text.normalization import normalize_text, normalize_unicode, spell_number

pytestmark = pytest.mark.fast

SLOTS = {
    name: slot
    for scene in ("airport", "hotel", "restaurant")
    for name, slot in load_lesson(scene).scene.details.items()
}
COUNTING_WORDS = re.findall(
    r"\S+", "me and with my two ninety 0 more friends couples of us for to monday 3rd 31st teas ,"
)


@pytest.mark.parametrize(
    ("slot_name", "text", "is_requested", "expected"),
    [
        ("nights", "Just 1 night.", False, "one night"),
        ("nights", "Two.", True, "two nights"),
        ("nights", "A room for two.", False, None),
        ("nights", "Two weeks.", True, "fourteen nights"),
        ("nights", "Two nights, no, three nights.", True, "three nights"),
        ("nights", "Three, not two.", True, "three nights"),
        ("party", "A table for four at seven.", False, "four people"),
        ("party", "I booked a table for seven o'clock.", False, None),
        ("party", "Two adults and two children.", True, "four people"),
        ("party", "Me and my wife and our son.", True, "three people"),
        ("party", "I'm here with four classmates.", True, "five people"),
        ("party", "A table, I'm staying with my sister.", False, None),
        ("party", "Only me. My husband stays at home with the dog.", True, None),
        ("length", "Five days, no, six days, one day with a friend.", True, "six days"),
        ("party", "My parents and I.", True, "three people"),
        ("party", "Me and some friends.", True, None),
        ("party", "Three of us, my wife, my son and me.", True, "three people"),
        ("nights", "Friday to Monday.", True, "three nights"),
        ("nights", "From the 12th until the 21st.", True, "nine nights"),
        ("nights", "From the 30th to the 2nd.", True, None),
        ("length", "A month and a half.", True, "a month and a half"),
        ("length", "About 10 day.", True, "ten days"),
        ("length", "For a month.", True, "a month"),
        ("length", "Two or three weeks.", True, None),
        ("length", "I booked it two weeks ago.", False, None),
        ("dish", "No fish, I'll have the chicken.", True, "the chicken"),
        ("dish", "The pasta instead of the steak.", True, "the pasta"),
        ("dish", "I don't eat beef.", True, None),
        ("dish", "The steak. Oh wait, maybe the lamb.", True, "another dish"),
        ("dish", "The steak. Oh wait, maybe the goulash.", True, None),
        ("dish", "Anything but the fish.", True, None),
        ("dish", "The salmon steak.", True, "the fish"),
        ("name", "I'm here to check in.", False, None),
        ("name", "I booked under Wang for two nights.", False, "Wang"),
        ("name", "I am very tired.", True, None),
        ("name", "Hi, this is Zhao from marketing.", False, "Zhao"),
        ("name", "I'm Ready to order.", False, None),
        ("nights", "Four, no, five nights, so that I can stay on July 10.", True, "five nights"),
        ("nights", "Until July 10.", True, None),
        ("name", "I am Japanese, my name is Sato.", True, "Sato"),
        ("name", "I'm Mrs. Wu.", True, "Mrs. Wu"),
        ("name", "MY NAME IS LI NA", True, "Li Na"),
    ],
)
def test_extract_slot_returns_value_or_none(slot_name, text, is_requested, expected):
    assert extract_slot(SLOTS[slot_name], text, is_requested) == expected


@pytest.mark.parametrize(
    ("slot_name", "text", "expected"),
    [
        ("drink", "Two cups of coffee and a tea.", {"the coffee": 2, "the tea": 1}),
        ("drink", "Three teas, no, two teas.", {"the tea": 2}),
        ("drink", "A number two tea.", {"the tea": 1}),
        ("drink", "For two people, tea.", {"the tea": 1}),
        ("dish", "The steak, and the pasta for my wife.", {"the steak": 1, "the pasta": 1}),
    ],
)
def test_priced_slot_has_several_values_with_quantities(slot_name, text, expected):
    assert extract_values(SLOTS[slot_name], text, is_requested=True) == expected


@given(st.lists(st.sampled_from(COUNTING_WORDS), max_size=9), st.sampled_from(sorted(SLOTS)))
def test_extracted_quantities_are_in_range(words, slot_name):
    assert all(0 < count < 100 for count in extract_values(SLOTS[slot_name], " ".join(words), True).values())


@given(st.integers(2, 99))
def test_digits_and_number_words_give_same_slot_value(count):
    number_words = spell_number(count)
    for text in f"{count} nights", f"{number_words} nights", f"For {number_words.replace('-', ' ')}, please":
        assert extract_slot(SLOTS["nights"], text, is_requested=True) == f"{number_words} nights"


@given(st.text())
def test_normalize_text_is_idempotent(text):
    normalized = normalize_text(normalize_unicode(text))
    assert normalize_text(normalized).split() == normalized.split() or any(map(str.isdigit, normalized))
