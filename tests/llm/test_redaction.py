"""Tests the redaction of personal data."""

import re

import pytest

from voice_tutor.llm.redaction import redact_personal_data

pytestmark = pytest.mark.fast


@pytest.mark.parametrize(
    "identifier",
    [
        "E12345678",
        "C01X00T47",
        "4111/1111/1111/1111",
        "+86 138-0013-8000",
        "one two three, four five six",
        "mei@example.com",
    ],
)
def test_personal_identifiers_are_redacted(identifier):
    assert redact_personal_data(f"It is {identifier}, thanks.") == "It is [hidden], thanks."


def test_number_is_redacted_regardless_of_adjacent_characters():
    text = "Phone:13800138000, 电话是13800138000: No.E12345678, PIN number is 4821"
    assert not re.search(r"\d", redact_personal_data(text))


def test_prices_times_and_dates_are_not_redacted():
    text = "Room 305 is $10,000.50 from 7:00 to 10:30 on 2027-05-20, for 2, 3 or 4."
    assert redact_personal_data(text) == text
