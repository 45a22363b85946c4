"""Tests the lookup of a tapped word in its context."""

import pytest

from voice_tutor.content.phrase_lookup import look_up_at_offset

pytestmark = pytest.mark.fast


@pytest.mark.parametrize(
    ("marked_text", "expected_word"),
    [
        ("Is it a ^round trip?", "round trip"),
        ("Two round-^trips, please.", "round trip"),
        ("Keep the ^Receipts.", "receipt"),
        ("The ^receipt’s here.", "receipt"),
        ("Ask ^Zorblat for help.", None),
        ("receipt^", None),
    ],
)
def test_longest_phrase_at_offset_is_found(marked_text, expected_word):
    entry = look_up_at_offset(marked_text.replace("^", ""), marked_text.index("^"), "train")
    assert (entry and entry.word) == expected_word


@pytest.mark.parametrize(
    ("text", "excluded_word"), [("Round. Trip.", "round trip"), ("a receipt", "receipt"), ("I'll go.", "ill")]
)
def test_phrase_does_not_cross_punctuation_or_absorb_article(text, excluded_word):
    entry = look_up_at_offset(text, 0, "train")
    assert not entry or entry.word != excluded_word
