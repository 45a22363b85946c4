"""Reads awkward class lists, as text and as workbooks."""

import csv
import io
import tomllib
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.roster.support import read_learners, write_xls, write_xlsx
from voice_tutor.errors import UserError

pytestmark = pytest.mark.fast
CASES = tomllib.loads((Path(__file__).parent / "class_lists.toml").read_text("utf-8"))


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_list_gives_expected_learners_in_each_format(case):
    contents = [case["text"].encode(case.get("encoding", "utf-8"))]
    if not set(case["text"]) & set("<;\t") and "," in case["text"]:
        rows = list(csv.reader(io.StringIO(case["text"])))
        contents += [write_xls({"Sheet1": rows}), write_xlsx({"Notes": [["Read me"]], "List": [["2027"], [], *rows]})]
    for content in contents:
        if "error" in case:
            with pytest.raises(UserError, match=case["error"]):
                read_learners(content)
        else:
            assert read_learners(content) == case["expected"]


def test_workbook_applies_merged_cells_number_formats_and_sheet_names():
    def customize(workbook):
        first_sheet, _, _, hidden_sheet = workbook.worksheets()
        first_sheet.merge_range("C2:C3", "A", workbook.add_format())
        first_sheet.write_number("A2", 71, workbook.add_format({"num_format": "00000"}))
        hidden_sheet.hide()

    sheets = {
        "Morning": [["ID", "Name", "Class"], ["", "Li Mei"], ["202601010001", "Bo Wu"], ["3", "Ann Lee", "B"]],
        "Evening": [["Name"], ["Ali Khan"]],
        "Grades": [["Name", "Test"], ["Li Mei", "80"]],
        "Old": [["Name"], ["Tom Baker"]],
    }
    content = write_xlsx(sheets, customize)
    assert read_learners(content) == ["Li Mei|A|00071", "Bo Wu|A|202601010001", "Ann Lee|B|3", "Ali Khan|Evening"]
    assert read_learners(content, **{"sheet-0": "0", "sheet-1": "0", "sheet-3": "1"}) == ["Tom Baker|Old"]


def test_instruction_sheet_is_excluded_from_a_workbook_without_headings():
    content = write_xlsx({"Notes": [["Read me"], ["Fill in the next sheet"]], "List": [["Li Mei"], ["Bo Wu"]]})
    assert read_learners(content) == ["Li Mei", "Bo Wu"]


def test_overrides_change_encoding_heading_row_roles_and_rows():
    content = "Kto,Gde\nИван,Утро\nАнна,Вечер\n".encode("cp1251")
    overrides = {"heading-0": "1", "role-0-1-0": "name", "role-0-1-1": "class", "row-0-3-0": "0"}
    assert read_learners(content, **overrides) == ["Иван|Утро"]
    assert read_learners("Name\nSá".encode("cp1252"), encoding="cp1251") == ["Sб"]


def test_workbook_past_a_limit_is_refused():
    sparse_workbook = write_xlsx({"A": [["Name"]]}, lambda book: book.worksheets()[0].write("XFD1048576", "x"))
    with pytest.raises(UserError, match="too many rows or cells"):
        read_learners(sparse_workbook)
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(20_000_001))
    with pytest.raises(UserError, match="over 20 MB when unzipped"):
        read_learners(buffer.getvalue())


CELLS = st.sampled_from(
    ["", "Name", "姓名", "Class", "ID", "Last name", "年级", "Li Mei", "王芳", "一班", "1", "Total"]
)


@given(st.lists(st.lists(CELLS, max_size=4), max_size=6), st.sampled_from(["", "0", "1", "2", "99"]))
def test_any_table_gives_distinct_learners_or_a_user_error(rows, heading_number):
    try:
        learners = read_learners("\n".join(map(",".join, rows)).encode(), **{"heading-0": heading_number})
    except UserError as error:
        assert str(error).endswith(".")
    else:
        assert len(set(learners)) == len(learners) > 0
