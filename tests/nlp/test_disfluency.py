"""Tests the removal of fillers and restarts: by the real tagger, and with given words."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from voice_tutor.models.training import get_text_models

from voice_tutor.nlp.text.disfluency import remove_words
from voice_tutor.nlp.text.sentences import parse_words


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Um, I want, I want a room.", "I want a room."),
        ("I'd like, um, a, a window seat.", "I'd like a window seat."),
        ("I need two towel and a, a hair dryer", "I need two towel and a hair dryer"),
        ("urr how much ahh how much is it", "how much is it"),
        ("Yes, um, I have a... I have a reservation.", "Yes, I have a reservation."),
        ("I go, uh, I went to Boston. Um. It was fun.", "I went to Boston. It was fun."),
    ],
)
def test_fillers_and_restarts_are_removed(text, expected):
    assert get_text_models().corrector.remove_disfluencies(text).text == expected


@pytest.mark.parametrize(
    "text",
    [
        "My number is five five five, one two two.",
        "It's spelled A, N, N, A.",
        "My name is Wang Li Li.",
        "I like the soup, I like the bread, and I like the wine.",
        "My size is M, and I leave at 7 p.m.",
        "Um.",
    ],
)
def test_repetition_that_has_meaning_is_kept(text):
    assert get_text_models().corrector.remove_disfluencies(text).text == text


@pytest.mark.fast
@given(
    st.lists(st.sampled_from(["I", "want", "um", "a", "room", "7:30", ",", ".", "...", "?", "-"]), max_size=12),
    st.data(),
)
def test_remaining_words_keep_their_order_and_verbatim_offsets(parts, data):
    text = " ".join(parts).replace(" ,", ",").replace(" .", ".")
    words = parse_words(text)
    removed_words = [word for word in words if data.draw(st.booleans())]
    fluent = remove_words(text, removed_words)
    actual = [(word.lower, fluent.offsets[word.start]) for word in parse_words(fluent.text)]
    assert actual == [(word.lower, word.start) for word in words if word not in removed_words]
