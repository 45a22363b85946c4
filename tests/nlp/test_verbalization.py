"""Tests conversion of written text to its spoken form for TTS."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from voice_tutor.nlp.text.verbalization import verbalize_sentences

pytestmark = pytest.mark.fast


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "It's $49.95. Breakfast is at 8:00 in room 305.",
            "It's forty-nine dollars and ninety-five cents.|Breakfast is at eight o'clock in room three oh five.",
        ),
        ("$1, $0.50 or $10,000?", "one dollar, fifty cents or ten thousand dollars?"),
        ("It costs £4.5.", "It costs four pounds and fifty pence."),
        ("At 7:05 p.m. Be early.", "At seven oh five PM.|Be early."),
        ("From 9 a.m. to 10:30.", "From nine AM to ten thirty."),
        ("Flight CA981, gate B12.", "Flight C-A nine eighty-one, gate B twelve."),
        ("Your room is 1200.", "Your room is twelve hundred."),
        ("On May 20, 2027.", "On May twentieth, twenty twenty-seven."),
        ("On 3 March.", "On the third of March."),
        ("Mr. Li walked 1 km.", "Mister Li walked one kilometer."),
        ("On Main St. Turn left.", "On Main Street.|Turn left."),
        ("Visit St. Paul's at 45 Park Ave.", "Visit Saint Paul's at forty-five Park Avenue."),
        ("It's on Ocean Dr. Ask Dr. Li Jr. first.", "It's on Ocean Drive.|Ask Doctor Li Junior first."),
        ("Platform No. 4? No. 2 nights.", "Platform number four?|No.|two nights."),
        ("Mon-Fri, 24/7, Sat. 9am–5pm", "Monday to Friday, twenty-four seven, Saturday nine AM to five PM"),
        ("Ask Jan or Mr. Sun on Jan. 5-7.", "Ask Jan or Mister Sun on January fifth to seventh."),
        ("On 25/12/2026.", "On December twenty-fifth, twenty twenty-six."),
        ("Your zip code is 94107.", "Your zip code is nine four one oh seven."),
        ("It's AB12CD or 555 0134.", "It's A-B one two C-D or five five five, oh one three four."),
        ("13800138000", "one three eight oh oh one three eight oh oh oh"),
        ("Your account is 300 dollars short.", "Your account is three hundred dollars short."),
        ("In 1925 or the 1980s.", "In nineteen twenty-five or the nineteen eighties."),
        ("In 1500 meters.", "In one thousand five hundred meters."),
        ("-5 to 1°C", "minus five to one degree Celsius"),
        ("1/2 a tablet, 3/4 cup, 1½ hours", "half a tablet, three quarters of a cup, one and a half hours"),
        (
            "¥300/night, 60 km/h, 4/5 stars",
            "three hundred yuan per night, sixty kilometers per hour, four out of five stars",
        ),
        ("Ma Jun read it on 5 Jun.", "Ma Jun read it on the fifth of June."),
        ("*Café* 😀 你好 [[x]]", "Cafe x"),
        ("你好！", ""),
    ],
)
def test_numbers_dates_and_abbreviations_are_verbalized(text, expected):
    assert "|".join(verbalize_sentences(text)) == expected


@given(st.lists(st.text() | st.from_regex(r"[$£]?[0-9]{1,20}[:.,-]?[0-9]{0,3}(th| pm)?|room |May ", fullmatch=True)))
def test_verbalized_text_contains_only_letters_and_punctuation(parts):
    for sentence in verbalize_sentences(" ".join(parts)):
        assert re.fullmatch(r"[A-Za-z'.,!?:; -]+", sentence)
