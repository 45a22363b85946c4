"""Tests the guards that keep a correction from changing the learner's meaning."""

import pytest

from voice_tutor.nlp.gec.guards import preserves_meaning
from voice_tutor.nlp.text.sentences import parse_words

pytestmark = pytest.mark.fast


def check_correction(text, corrected_text):
    return preserves_meaning(parse_words(text), [word.lower for word in parse_words(corrected_text)])


@pytest.mark.parametrize(
    ("text", "corrected_text"),
    [
        ("I want two ticket.", "I want three tickets."),
        ("It cost $20.", "It costs $30."),
        ("I no like fish.", "I like fish."),
        ("I don't can eat it.", "I don't eat it."),
        ("I must to go.", "I want to go."),
        ("I stay at Bay Hotel.", "I stay at the hotel."),
        ("my name lihua", "my name is lisa"),
        ("No need a bag.", "I need a bag."),
        ("Two adult and three child.", "Three adults and two children."),
        ("My name Wang.", "My name is Yang."),
        ("Turn to left.", "Turn right."),
        ("I want go.", "We want to go."),
        ("Red too bright.", "It's too bright for red."),
        ("yes i do my train is at six", "yes my train is at six"),
        ("Maybe big, I wear coat.", "Maybe I wear a big coat."),
        ("I found it.", "You found it."),
        ("I want with pay credit card today.", "I want a card today."),
    ],
)
def test_changed_meaning_is_rejected(text, corrected_text):
    assert not check_correction(text, corrected_text)


@pytest.mark.parametrize(
    ("text", "corrected_text"),
    [
        ("I take it two times one day.", "I take it twice a day."),
        ("We are on the five floor.", "We are on the fifth floor."),
        ("I don't can eat it.", "I can't eat it."),
        ("No, I no have ticket.", "No, I don't have a ticket."),
        ("If it will rain, we stay.", "If it rains, we stay."),
        ("Me and Anna buyed it.", "Anna and I bought it."),
        ("It start at eight o'clock.", "It starts at eight o'clock."),
        ("You have no have wifi?", "Do you have wifi?"),
        ("I have 2 bag.", "I have two bags."),
        ("Please open the light.", "Please turn on the light."),
    ],
)
def test_grammatical_change_is_accepted(text, corrected_text):
    assert check_correction(text, corrected_text)
