"""Parsing of class rosters in the CSV dialects that spreadsheets export."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.roster.support import read_entries
from voice_tutor.errors import UserError
from voice_tutor.roster.entries import RosterEntry

pytestmark = pytest.mark.fast
CHINESE_ENTRIES = [RosterEntry("王芳", "一班", pin="1234"), RosterEntry("Li Mei", "一班")]
WESTERN_ENTRIES = [RosterEntry("José Müller", "A"), RosterEntry("Lee, Ann", "B")]


@pytest.mark.parametrize(
    ("content", "expected_entries"),
    [
        ("Name,Class,PIN\r\n王芳,一班,1234\r\nLi Mei,一班,\r\n".encode("utf-8-sig"), CHINESE_ENTRIES),
        ("花名册,,,\n,,,\n序号,姓 名,班级,密码\n1,王芳,一班,1234\n2,Li Mei,一班\n,,,".encode("gbk"), CHINESE_ENTRIES),
        ("name\tclass\tpin\r\n王芳\t一班\t１２３４\r\n Li\xa0Mei \t一班\t".encode("utf-16"), CHINESE_ENTRIES),
        ("sep=;\nStudent Name;Group\nJosé Müller;A\nLee, Ann;B\n".encode("cp1252"), WESTERN_ENTRIES),
        ('Class,Full name\rA,José Müller\rB,"Lee, Ann"\r'.encode(), WESTERN_ENTRIES),
        ("Last name,First name,Class,PIN\n王,芳,一班,1234.0\nMei,Li,一班,".encode(), CHINESE_ENTRIES),
        ('No,Name,Class,PIN\n1,王芳,一班,"1,234"\n2,Li Mei,一班\n3,,\n合计,2'.encode(), CHINESE_ENTRIES),
        ("Name,Surname,Class No.,PIN\n芳,王,一班,1234\nLi,Mei,一班".encode(), CHINESE_ENTRIES),
        ("姓名\n张　伟".encode(), [RosterEntry("张伟")]),
        ("姓名\n张伟\n".encode("gbk"), [RosterEntry("张伟")]),
        ("Name\n张伟\n".encode("gbk"), [RosterEntry("张伟")]),
        ("Name\nMüller\n".encode("cp1252"), [RosterEntry("Müller")]),
    ],
)
def test_read_entries_reads_all_encodings_and_layouts(content, expected_entries):
    assert read_entries(content) == expected_entries


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b"PK\x03\x04", "workbook"),
        (b"", "no learners"),
        (b"%PDF-1.7 Name", "not a table"),
        (b"Name\n" + b"x,\n" * 10_001, "too many rows"),
        (b"Name\n", "no learners"),
        (b"ID,Class\n1001,1\n1002,2", "no column holds names"),
        (b"Name,PIN\nMei,123", "Row 2: .*leading zeros"),
        (b"Name\nMei\n\nmei", "Row 4: mei is also in row 2"),
        (b"Name,Class\n??,A", "characters are lost"),
        (b"Name,Class,ID\nMei,A,1001\n,A,1002", "Row 3: .*not clear"),
        (b"Name\n" + b"".join(b"n%d\n" % index for index in range(2001)), "over 2,000"),
        (b"x" * 1_000_001, "over 1 MB"),
    ],
    ids=range(12),
)
def test_read_entries_reports_cause_of_invalid_file(content, expected_message):
    with pytest.raises(UserError, match=expected_message):
        read_entries(content)


@given(st.binary(max_size=30) | st.text('ab,;\t"\r\n1名', max_size=30).map(str.encode))
def test_read_entries_returns_entries_or_raises_user_error_for_any_bytes(content):
    try:
        assert all(entry.name for entry in read_entries(b"Name,PIN\n" + content))
    except UserError as error:
        assert str(error).endswith((".", '"'))
