"""Reads a workbook, a CSV file or an HTML table into rows of text, within size limits."""

import csv
import io
import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from html.parser import HTMLParser
from itertools import islice

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from voice_tutor.content.encoding import strip_invisible
from voice_tutor.errors import UserError
from voice_tutor.roster.columns import is_class_title, score_name
from voice_tutor.roster.decoding import decode_list, detect_encoding

MAX_FILE_BYTES = 1_000_000
MAX_UNZIPPED_BYTES = 20_000_000
MAX_ROWS = 10_000  # of all sheets
MAX_CELLS = 500_000
MAX_CELL_LENGTH = 300  # longer text is truncated
MAX_COLUMNS = 60  # later columns are ignored
TOO_LARGE_MESSAGE = "That file has too many rows or cells. Copy only the class list into a new file."
_CELL_PATTERN = re.compile(rb'<(?:\w+:)?c [^<>]*?\br="([A-Z]{1,3})(\d{1,9})"[^<>]*(?<!/)>')


@dataclass(frozen=True)
class Sheet:
    name: str
    rows: list[list[str]]  # of equal length
    is_hidden: bool = False


def read_sheets(content: bytes, encoding: str = "") -> tuple[list[Sheet], str]:
    """Return the sheets and the encoding, which is detected if `encoding` is empty, and is "" for a workbook."""
    if len(content) > MAX_FILE_BYTES:
        raise UserError("That file is over 1 MB. Copy only the class list into a new file.")
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        try:
            return _read_workbook(content), ""
        except UserError, KeyboardInterrupt:
            raise
        except BaseException as error:  # a panic in calamine is not an `Exception`
            raise UserError(
                "That file is not a readable workbook. Remove any password, and save it as .xlsx or CSV."
            ) from error
    text = decode_list(content, encoding := encoding or detect_encoding(content))
    is_markup = re.match(r"\W*<", text) and re.search("(?i)<table", text)
    return [_create_sheet("", _TableParser(text).rows if is_markup else _split_text(text))], encoding


def clean_cell(value: object) -> str:
    """Return `value` as normalized text, without text markers or an error code."""
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)[:MAX_CELL_LENGTH]
    text = " ".join(strip_invisible(unicodedata.normalize("NFKC", text)).split())
    text = re.sub(r"^(\d+)\.00?$|(?<=班) ?\(共?\d+人\)$", r"\1", text)  # a float's fraction, or a class's size
    return re.sub(r"""^="(.*)"$|^'(?=\w+$)|^#(N/A|[A-Z/0]+[!?])$""", r"\1", text)


def _create_sheet(name: str, values: Iterable[Iterable[object]], is_hidden: bool = False) -> Sheet:
    rows = [[clean_cell(value) if value != "" else "" for value in islice(row, MAX_COLUMNS)] for row in values]
    while rows and not any(rows[-1]):
        rows.pop()
    if len(rows) > MAX_ROWS:
        raise UserError(TOO_LARGE_MESSAGE)
    width = max((index + 1 for row in rows for index, cell in enumerate(row) if cell), default=0)
    return Sheet(clean_cell(name), [(row + [""] * width)[:width] for row in rows], is_hidden)


def _read_workbook(content: bytes) -> list[Sheet]:
    stream = _prepare_archive(content) if content[:2] == b"PK" else io.BytesIO(content)
    has_merged_ranges = b"opendocument" not in content[:100]  # calamine reads none from ODS
    workbook = CalamineWorkbook.from_filelike(stream)
    sheets, row_count, cell_count = [], 0, 0
    for metadata in workbook.sheets_metadata:
        if metadata.typ != SheetTypeEnum.WorkSheet:
            continue
        if not (sheet := workbook.get_sheet_by_name(metadata.name, load_merged_cells=has_merged_ranges)).end:
            continue
        row_count, cell_count = row_count + sheet.end[0], cell_count + (sheet.end[0] + 1) * (sheet.end[1] + 1)
        if row_count > MAX_ROWS or cell_count > MAX_CELLS:
            raise UserError(TOO_LARGE_MESSAGE)
        rows = sheet.to_python(skip_empty_area=False)
        # A cell that is merged downwards applies to each of its rows.
        for (top, left), (bottom, _) in sheet.merged_cell_ranges or []:
            for row in rows[top + 1 : bottom + 1] if left <= sheet.end[1] else []:
                row[left] = rows[top][left]
        sheets.append(_create_sheet(metadata.name, rows, metadata.visible != SheetVisibleEnum.Visible))
    return sheets


def _prepare_archive(content: bytes) -> io.BytesIO:
    """Check the limits before calamine allocates a dense grid, and apply zero-padding formats, which it ignores."""
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(result := io.BytesIO(), "w") as target:
        if sum(member.file_size for member in source.infolist()) > MAX_UNZIPPED_BYTES:
            raise UserError("That workbook is over 20 MB when unzipped. Copy only the class list into a new file.")
        parts = {member.filename: source.open(member).read(member.file_size) for member in source.infolist()}
        styles = parts.get("xl/styles.xml", b"")
        widths = {key: len(zeros) for key, zeros in re.findall(rb'numFmtId="(\d+)" formatCode="(0{2,30})"', styles)}
        format_ids = re.findall(rb'<xf [^<>]*?numFmtId="(\d+)"', styles.partition(b"<cellXfs")[2])
        style_widths = {b"%d" % index: widths[key] for index, key in enumerate(format_ids) if key in widths}

        def pad_number(match: re.Match[bytes]) -> bytes:
            width = style_widths.get(match[2])
            return b'%s t="str"><v>%s</v>' % (match[1], match[3].zfill(width)) if width else match[0]

        for name, data in parts.items():
            if cells := _CELL_PATTERN.findall(data):
                letters = max((column for column, _ in cells), key=lambda column: (len(column), column))
                column_count = sum((letter - 64) * 26**power for power, letter in enumerate(letters[::-1]))
                if column_count * max(int(row) for _, row in cells) > MAX_CELLS:
                    raise UserError(TOO_LARGE_MESSAGE)
                data = re.sub(rb'(<c r="\w+" s="(\d+)")(?: t="n")?><v>(\d+)</v>', pad_number, data)
            target.writestr(name, data)
    result.seek(0)
    return result


def _split_text(text: str) -> list[list[str]]:
    """Split `text` at the delimiter that gives the most rows the same number of cells."""
    text = re.sub(r"\A\ufeff*(sep=.(?=[\r\n]))?", "", text).replace("，", ",").replace("；", ";")
    text = re.sub(r"\r+\n?", "\n", text).rstrip(",;\t\n ")
    if text.count("\n") > MAX_ROWS:
        raise UserError(TOO_LARGE_MESSAGE)

    if "\n" not in text and re.search(r"<[^<>\s@]+@[^<>\s]+>$", text):  # the recipients of an email
        return [["Name"], *([part.partition("<")[0].strip(' ,;"')] for part in text[:-1].split(">"))]
    text = re.sub(r"(?m)^([^,;\t\n:：]{1,30})[:：] *(.+)", _expand_class_line, text)

    def split_rows(delimiter: str) -> list[list[str]]:
        try:
            return list(csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise UserError("That file is not a table. Choose an Excel or CSV file.") from error

    def count_aligned_rows(rows: list[list[str]]) -> int:
        return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)

    rows = max(map(split_rows, "\t;|,"), key=count_aligned_rows)
    if text.count('"') % 2 and (indices := [index for index, row in enumerate(rows) if "\n" in "".join(row)]):
        raise UserError(f'Row {indices[-1] + 1} has a " that is opened and not closed. Take it out.')
    if not count_aligned_rows(rows):  # a pasted list: names in a line, or columns aligned with spaces
        lines = re.sub(r"(?m)^ *\d{1,3}(\.(?!\d)|[、)])", "", "\n".join("".join(row) for row in rows))
        pattern = r" {2,}(?=\w\w)|(?<=\d{3}) |(?<=[\u3400-\u9fff]{2}) (?=\d|\w[\u3400-\u9fff])"
        pattern += r"|(?<=[\u3400-\u9fff]{2})(?=\d{5})|(?<=\d{5})(?=[\u3400-\u9fff]{2})"
        return [re.split(pattern, line.strip()) for line in re.split("[\n、]", lines)]
    return rows


def _expand_class_line(match: re.Match[str]) -> str:
    """Rewrite a line such as "Class A: Li Mei, Bo Wu" as a table with a title. Return any other line unchanged."""
    names = [name.strip() for name in re.split("[、,;]|(?<=[\u3400-\u9fff]{2}) ", match[2].strip("。.,; "))]
    title = clean_cell(match[1])
    is_class_line = is_class_title(title) and all(map(score_name, names))
    return "\n".join(["", f"Class: {title}", "Name", *names]) if is_class_line else match[0]


class _TableParser(HTMLParser):
    """Reads the HTML and SpreadsheetML tables that school systems export with the extension .xls."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self.rows: list[list[str]] = []
        self._spans: dict[int, tuple[int, str]] = {}  # by column index: the last row number, and the text
        self._cell: list[str] | None = None
        self._row_span = self._column_span = 1
        self.feed(text)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.handle_endtag(tag)  # a cell's end tag is optional
        if tag in ("tr", "row"):
            self.rows.append([])
        elif tag in ("td", "th", "cell") and self.rows:
            spans = {key: int(value) for key, value in attrs if value and re.fullmatch("[0-9]{1,4}", value)}
            self._cell, self._row_span = [], spans.get("rowspan", spans.get("ss:mergedown", 0) + 1)
            self._column_span = spans.get("colspan", spans.get("ss:mergeacross", 0) + 1)
            self.rows[-1] += [""] * (min(spans.get("ss:index", 0), MAX_COLUMNS) - 1 - len(self.rows[-1]))
        if self.rows:
            while (span := self._spans.get(len(self.rows[-1]))) and span[0] >= len(self.rows):
                self.rows[-1].append(span[1])

    def handle_data(self, data: str) -> None:
        if self._cell is not None:
            self._cell.append(data)

    def handle_endtag(self, tag: str) -> None:
        if tag in ("td", "th", "cell", "tr", "row", "table") and self._cell is not None:
            for text in ["".join(self._cell), *[""] * (self._column_span - 1)][: MAX_COLUMNS - len(self.rows[-1])]:
                self._spans[len(self.rows[-1])] = len(self.rows) + self._row_span - 1, text
                self.rows[-1].append(text)
            self._cell = None
