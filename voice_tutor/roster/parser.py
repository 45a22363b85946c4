"""Parses the sheets of a class list into learners, and records each decision so that the teacher can override it.

A decision has a key, such as `row-0-12-0`. An override maps that key to the teacher's value.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise

from voice_tutor.errors import UserError
from voice_tutor.roster import columns
from voice_tutor.roster.columns import HAN, NAME_ROLES, OTHER_PERSON_PATTERN, ROLE_NAMES, is_class_title
from voice_tutor.roster.entries import RosterEntry, create_entry
from voice_tutor.roster.rows import LABEL_PATTERN, classify_rows
from voice_tutor.roster.sheets import Sheet, read_sheets
from voice_tutor.roster.tables import TableRegion, find_labelled_class, find_tables, transpose_if_sideways

MAX_LEARNERS = 2000
_DITTO_PATTERN = re.compile(r"""(?i)同上|ditto|same as above|[〃"”]|''""")
# A list number before a name, or an email address, an office or an enrollment status after it.
_NAME_ANNOTATION_PATTERN = re.compile(
    r"(?i)^\d{1,3}[.、)] ?(?=\D)| ?<\S+@\S+>$|(?<=\w) ?\*$"
    r"| ?\((.{1,2}[长長]|.{0,2}委员?|课代表|转入|插班|重修|旁听|新生?|[男女]|new|monitor)\)$"
)
_EMBEDDED_NUMBER_PATTERN = re.compile(r"^([A-Z]{0,3}\d{4,})[ _+-]*(?=[^\W\d])|[ (_+-]*((?:\b[A-Z]{1,3})?\d{4,})\)?$")
_VERDICTS = {"1": True, "0": False}


@dataclass
class ListRow:
    key: str
    number: int  # as a spreadsheet shows it
    cells: list[str]
    is_included: bool | None  # None if the teacher must decide
    entry: RosterEntry | None = None
    error: str = ""


@dataclass
class Table:
    key: str
    headings: list[str]
    roles: list[str]
    class_name: str  # for rows that name no class
    rows: list[ListRow] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass
class ParsedSheet:
    index: int
    name: str
    is_included: bool
    heading_number: int  # 0 if there are no headings
    tables: list[Table]

    @property
    def rows(self) -> list[ListRow]:
        return [row for table in self.tables for row in table.rows]

    def describe_row(self, row: ListRow) -> str:
        return f"{self.name}, row {row.number}" if self.name else f"Row {row.number}"


@dataclass
class ClassList:
    encoding: str
    sheets: list[ParsedSheet]
    decisions: dict[str, str]

    def iter_rows(self) -> Iterator[tuple[ParsedSheet, ListRow]]:
        return ((sheet, row) for sheet in self.sheets if sheet.is_included for row in sheet.rows)

    def list_remarks(self) -> list[str]:
        """Describe what was left out or inferred."""
        remarks = [f"The sheet {sheet.name} is left out." for sheet in self.sheets if not sheet.is_included]
        remarks += [
            note for sheet in self.sheets if sheet.is_included for table in sheet.tables for note in table.notes
        ]
        remarks += [
            f"These columns are not used: {', '.join(headings)}"
            for sheet in self.sheets
            for table in sheet.tables
            if sheet.is_included
            and (
                headings := [
                    text[:30] for text, role in zip(table.headings, table.roles, strict=True) if text and not role
                ]
            )
        ]
        return list(dict.fromkeys(remarks)) + [
            f"{sheet.describe_row(row)} is left out: {' '.join(filter(None, row.cells))[:60]!r}"
            for sheet, row in self.iter_rows()
            if row.is_included is False
        ]


def create_single_list(entry: RosterEntry) -> ClassList:
    table = Table("", [], [], "", [ListRow("row", 1, [], True, entry)])
    return ClassList("", [ParsedSheet(0, "", True, 0, [table])], {})


def parse_class_list(content: bytes, overrides: Mapping[str, str]) -> ClassList:
    return parse_sheets(*read_sheets(content, overrides.get("encoding", "")), overrides)


def parse_sheets(sheets: list[Sheet], encoding: str, overrides: Mapping[str, str]) -> ClassList:
    if not (sheets := [replace(sheet, rows=transpose_if_sideways(sheet.rows)) for sheet in sheets if sheet.rows]):
        raise UserError("That file has no learners in it.")
    parser = _Parser(overrides)
    parser.decisions["encoding"] = encoding
    parsed_sheets = [parser.parse_sheet(index, sheet, "") for index, sheet in enumerate(sheets)]
    candidates = [parsed for parsed in parsed_sheets if _get_names(parsed) and not sheets[parsed.index].is_hidden]
    candidates = [parsed for parsed in candidates if not OTHER_PERSON_PATTERN.search(parsed.name)] or candidates
    if headed := [parsed for parsed in candidates if parsed.heading_number or is_class_title(parsed.name)]:
        candidates = headed
    else:  # a sheet of instructions has no full names
        candidates = [parsed for parsed in candidates if 1 in map(columns.score_name, _get_names(parsed))] or candidates
    selected: dict[int, set[str]] = {}
    for parsed in sorted(candidates, key=lambda parsed: (-len(_get_names(parsed)), -_count_roles(parsed))):
        # A sheet of grades or attendance repeats the names of the list.
        if is_class_title(parsed.name) or not _get_names(parsed) <= set().union(*selected.values()):
            selected[parsed.index] = _get_names(parsed)
    for index, sheet in enumerate(sheets):
        is_default_name = re.fullmatch(r"(?i)(sheet|table|page|工作表|tabelle|hoja|feuil|лист) ?\d*|", sheet.name)
        if not is_default_name and (len(selected) > 1 or columns.is_class_name(sheet.name)):
            parsed_sheets[index] = parser.parse_sheet(index, sheet, sheet.name)
        is_selected = index in selected or len(sheets) == 1
        parsed_sheets[index].is_included = parser.decide(f"sheet-{index}", str(int(is_selected))) == "1"
    class_list = ClassList(encoding, parsed_sheets, parser.decisions)
    if sum(row.is_included is not False for _, row in class_list.iter_rows()) > MAX_LEARNERS:
        raise UserError(f"That file has over {MAX_LEARNERS:,} learners. Split it.")
    return class_list


def _get_names(sheet: ParsedSheet) -> set[str]:
    return {row.entry.name if row.entry else row.key for row in sheet.rows if row.is_included}


def _count_roles(sheet: ParsedSheet) -> int:
    return len({role for table in sheet.tables for role in table.roles} - {""})


class _Parser:
    def __init__(self, overrides: Mapping[str, str]) -> None:
        self._overrides = overrides
        self.decisions: dict[str, str] = {}

    def decide(self, key: str, default: str) -> str:
        self.decisions[key] = self._overrides.get(key, default)
        return self.decisions[key]

    def parse_sheet(self, index: int, sheet: Sheet, class_name: str) -> ParsedSheet:
        override = self._overrides.get(f"heading-{index}", "")
        is_valid = re.fullmatch("[0-9]{1,5}", override) and int(override) <= len(sheet.rows)
        regions = find_tables(sheet.rows, int(override) - 1 if is_valid else None)
        self.decisions[f"heading-{index}"] = str(heading_number := regions[0].heading_index + 1)
        tables = [self._parse_table(index, sheet.rows, region, class_name) for region in regions]
        return ParsedSheet(index, sheet.name, False, heading_number, tables)

    def _parse_table(self, sheet_index: int, rows: list[list[str]], region: TableRegion, class_name: str) -> Table:
        key, body = f"{sheet_index}-{region.heading_index + 1}", [rows[index] for index in region.row_indices]
        filled_rows = [row for row in body if any(row)]
        samples = [row for row in filled_rows if not LABEL_PATTERN.fullmatch(next(filter(None, row)))] or filled_rows
        roles = [
            choice if (choice := self.decide(f"role-{key}-{index}", role)) in ROLE_NAMES else ""
            for index, role in enumerate(columns.assign_roles(region.headings, samples[:300]))
        ]
        table = Table(key, region.headings, roles, self.decide(f"class-{key}", region.class_name or class_name))
        if not any(map(columns.score_heading, region.headings)):
            table.notes.append("No heading names the columns, so their meaning is guessed from their contents.")
        for panel in _split_panels(roles):
            self._parse_panel(sheet_index, table, panel, region, [row[panel] for row in body])
        return table

    def _parse_panel(
        self, sheet_index: int, table: Table, panel: slice, region: TableRegion, rows: list[list[str]]
    ) -> None:
        roles, headings = table.roles[panel], region.headings[panel]
        records = [dict(zip(roles, row, strict=True)) for row in rows]
        for previous, record in pairwise(records):
            record |= {
                role: previous[role] for role in ("class", "grade") if _DITTO_PATTERN.fullmatch(record.get(role, ""))
            }
        if "student_id" not in roles:
            _extract_student_ids(records)
        names = list(map(_join_name, records))
        verdicts = classify_rows(rows, names, records, headings)
        learner_records = [record for record, verdict in zip(records, verdicts, strict=True) if verdict]
        merged_roles = [role for role in ("class", "grade") if _is_merged(role, roles, learner_records)]
        if "class" in merged_roles:
            table.notes.append("An empty class cell is read as the class above it, as in merged cells.")
        titles = headings + region.title_row[panel]
        pin_lengths = {len(record.get("pin", "")) for record in learner_records} - {0}
        if len(pin_lengths) > 1 or 5 in pin_lengths:
            table.notes.append("Excel may have dropped a PIN's leading zero. The slips show each PIN as it is here.")
        section = next(filter(is_class_title, titles), "") if "class" not in roles and roles != table.roles else ""
        inherited: dict[str, str] = {}
        for index, row, record, name, verdict in zip(region.row_indices, rows, records, names, verdicts, strict=True):
            if not (cells := list(filter(None, row))):
                continue
            key = f"row-{sheet_index}-{index + 1}-{panel.start}"
            choice = self.decide(key, "" if verdict is None else str(int(verdict)))
            table.rows.append(list_row := ListRow(key, index + 1, [""] * panel.start + row, _VERDICTS.get(choice)))
            if list_row.is_included is False:
                is_title = len(cells) == 1 and is_class_title(cells[0])
                section = cells[0] if is_title else (":" in cells[0] and find_labelled_class(row)) or section
                inherited = {} if is_title else inherited
                continue
            inherited |= {role: record[role] for role in merged_roles if record[role]}
            record |= inherited
            class_name = record.get("class") and _join_parts(record.get("grade", ""), record["class"])
            try:
                if "name" in roles and _has_split_name(row, headings, roles.index("name"), rows):
                    raise UserError('It has more cells than the headings. Put " round a name with a comma.')
                class_name = class_name or section or table.class_name
                list_row.entry = create_entry(name, class_name, record.get("student_id", ""), record.get("pin", ""))
            except UserError as error:
                list_row.error = str(error)


def _split_panels(roles: list[str]) -> list[slice]:
    """Return the column range of each table that stands side by side with the others."""
    anchor = next((role for role in roles if role in NAME_ROLES), None)
    indices = [index for index, role in enumerate(roles) if role == anchor]
    offset = indices[0] - next(index for index, role in enumerate(roles) if role) if indices else 0
    starts = [max(index - offset, previous + 1) for previous, index in pairwise(indices)]
    return [slice(*pair) for pair in pairwise([0, *starts, len(roles)])]


def _extract_student_ids(records: list[dict[str, str]]) -> None:
    """Split each name such as "Li Mei (20261)" in `records` into name and student number, if most have that form."""
    named_records = [record for record in records if record.get("name")]
    splits = [
        (record, name, match[1] or match[2])
        for record in named_records
        if (match := _EMBEDDED_NUMBER_PATTERN.search(record["name"]))
        and columns.score_name(name := record["name"].replace(match[0], ""))
    ]
    if len(splits) > len(named_records) / 2 and len({name for _, name, _ in splits}) > len(splits) / 2:
        for record, name, number in splits:
            record |= {"name": name, "student_id": "" if re.fullmatch(r"1[3-9]\d{9}", number) else number}


def _join_parts(*parts: str) -> str:
    return re.sub(rf"(?<=[{HAN}\uac00-\ud7a3]) ", "", " ".join(filter(None, parts)))


def _join_name(record: dict[str, str]) -> str:
    first, middle, last = (record.get(role, "") for role in ("first", "middle", "last"))
    parts = (last, first) if re.match(rf"[{HAN}\uac00-\ud7a3]", last) else (first, middle, last)
    return _NAME_ANNOTATION_PATTERN.sub("", record.get("name") or _join_parts(*parts))


def _has_split_name(row: list[str], headings: list[str], name_index: int, rows: list[list[str]]) -> bool:
    """Return whether an unquoted comma in the name has probably shifted `row` past the last heading."""
    if not any(headings) or headings[-1] or not row[-1] or not any(map(columns.score_heading, headings[name_index:])):
        return False
    parts = row[name_index : name_index + 2]
    return len(parts) == 2 and all(part.isascii() and part.isalpha() and part[1:].islower() for part in parts)


def _is_merged(role: str, roles: list[str], records: list[dict[str, str]]) -> bool:
    """Return whether the column with `role` names each value once, with empty cells below it."""
    values = [record.get(role, "") for record in records]
    if not values or not values[0] or all(values) or any(a and a == b for a, b in pairwise(values)):
        return False
    is_before_name = not NAME_ROLES & set(roles[: roles.index(role)])
    return is_before_name or values.count("") >= max(2, len(values) / 2)
