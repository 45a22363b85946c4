"""Tests lookups in the glossary and in CC-CEDICT."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voice_tutor.content.dictionary import (
    find_enclosing_phrase,
    look_up_chinese,
    look_up_english,
    look_up_pinyin,
    split_chinese_words,
)

pytestmark = pytest.mark.fast


@pytest.mark.parametrize(
    ("phrase", "headword"), [("Allergies", "allergy"), ("a round-trip", "round trip"), ("bought", "buy")]
)
def test_inflected_phrase_finds_headword(phrase, headword):
    assert look_up_english(phrase).word == headword


def test_scene_selects_sense():
    assert look_up_english("check", "restaurant").chinese == "账单"
    assert look_up_english("check", "airport").chinese != "账单"


def test_traditional_characters_and_pinyin_find_same_entry():
    assert look_up_chinese("餃子") == look_up_pinyin("jiaozi") == look_up_chinese("饺子")
    assert "dumpling" in look_up_chinese("饺子").word


def test_word_outside_glossary_comes_from_cedict():
    entry = look_up_chinese("犀牛")
    assert (entry.word, entry.definition) == ("rhinoceros", "")


def test_slang_and_profanity_are_not_translated():
    assert look_up_chinese("傻逼") is None
    assert "heroin" not in str(look_up_chinese("白粉"))


@settings(max_examples=30)
@given(st.text(max_size=12))
def test_any_text_gives_entry_or_none(text):
    entries = look_up_english(text), look_up_chinese(text), look_up_pinyin(text)
    assert all(entry.word and entry.chinese for entry in entries if entry)


def test_word_is_extended_to_the_glossary_phrase_around_it():
    assert find_enclosing_phrase("foot", "On foot, in Chinese?") == "on foot"
    assert find_enclosing_phrase("foot", "What is a foot?") == "foot"


def test_chinese_phrase_is_split_into_dictionary_words():
    assert split_chinese_words("回香港") == ["香港"]
    assert split_chinese_words("护照和行李") == ["护照", "行李"]
    assert split_chinese_words("的") == []
