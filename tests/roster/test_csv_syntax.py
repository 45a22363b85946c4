"""Tests `read_entries` on manually typed and malformed CSV."""

import pytest

from tests.roster.support import read_entries
from voice_tutor.errors import UserError
from voice_tutor.roster.entries import RosterEntry

pytestmark = pytest.mark.fast


@pytest.mark.parametrize("text", ["姓名，班级\n王芳，一班", "Name,Class\n王\u200b芳，一班"])
def test_read_entries_accepts_full_width_commas_and_zero_width_spaces(text):
    assert read_entries(text.encode()) == [RosterEntry("王芳", "一班")]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b"Name,Class\nLee, Ann,B", "Row 2: It has more cells"),
        (b'Name,Note\nMei,"late\nBo,\nCai,', "Row 2 .* not closed"),
    ],
)
def test_read_entries_reports_row_with_extra_cell_or_unclosed_quote(content, expected_message):
    with pytest.raises(UserError, match=expected_message):
        read_entries(content)
