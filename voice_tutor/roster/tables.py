"""Divides a sheet into tables, each with its headings and the class that its title names."""

import itertools
import re
from dataclasses import dataclass

from voice_tutor.roster.columns import (
    CONTACT_PATTERN,
    NAME_ROLES,
    is_class_name,
    is_class_title,
    score_heading,
    score_name,
)


@dataclass(frozen=True)
class TableRegion:
    heading_index: int  # -1 if there are no headings
    headings: list[str]
    row_indices: range
    class_name: str
    title_row: list[str]  # the row above the headings


def transpose_if_sideways(rows: list[list[str]]) -> list[list[str]]:
    """Return `rows` transposed if the names run along one row, either alone or after a column of headings."""
    wide_rows = [row for row in rows if sum(map(bool, row)) > 2]
    filled_rows = [list(filter(None, row)) for row in wide_rows]
    if len(filled_rows) == 1 and wide_rows[0] is rows[-1] and all(map(_is_full_name, filled_rows[0])):
        return [[cell] for cell in filled_rows[0]]
    has_side_headings = sum(bool(score_heading(cells[0])) for cells in filled_rows) >= max(2, len(filled_rows) / 3)
    has_names = any(
        _get_name_weight([heading]) and sum(map(_is_full_name, cells)) > 0.7 * len(cells)
        for heading, *cells in filled_rows
    )
    if not (has_side_headings and has_names and len(wide_rows) < 30):
        return rows
    return list(map(list, zip(*(row for row in rows if sum(map(bool, row)) > 1), strict=True)))


def _is_full_name(text: str) -> bool:
    return score_name(text) == 1 and not score_heading(text)


def find_tables(rows: list[list[str]], heading_index: int | None) -> list[TableRegion]:
    """Return the tables in `rows`. `heading_index` overrides the first heading row, and -1 means that there is none."""
    indices = [] if heading_index is None else [heading_index]
    for index in range(indices[0] + 1 if indices else 0, len(rows)):
        if heading_index != -1 and _is_heading_row(rows[index], rows[indices[-1]] if indices else None):
            indices.append(index)
    if heading_index is None and len(indices) > 1 and _get_name_weight(rows[indices[0]]) < 0.7:
        del indices[0]  # a label above the table, such as "School name"
    indices = indices or [_infer_heading_index(rows)]
    title_starts = [0, *(_find_title_start(rows, *pair) for pair in itertools.pairwise(indices))]
    regions: list[TableRegion] = []
    for index, start, end in zip(indices, title_starts, [*title_starts[1:], len(rows)], strict=True):
        headings = rows[index] if index >= 0 else [""] * len(rows[0])
        class_name = _find_title_class(rows[start : max(index, 0)], is_one_of_several=len(indices) > 1)
        if regions and not regions[-1].row_indices:  # a title, or headings that take two rows
            previous = regions.pop()
            class_name = class_name or previous.class_name
            if previous.heading_index == index - 1 and sum(map(bool, previous.headings)) > 1:
                headings = [lower or upper for lower, upper in zip(headings, previous.headings, strict=True)]
        elif regions and not class_name:  # the headings repeat on each page
            class_name = regions[-1].class_name
        title_row = rows[index - 1] if index > 0 else []
        headings = _qualify_contact_headings(headings, title_row)
        regions.append(TableRegion(index, headings, range(index + 1, end), class_name, title_row))
    return regions


def _qualify_contact_headings(headings: list[str], title_row: list[str]) -> list[str]:
    """Prefix each of `headings` with its group's title in `title_row` if that names a contact, such as "Parent"."""
    if sum(map(bool, title_row)) < 2 or ":" in "".join(title_row):
        return headings
    titles = [next(filter(None, title_row[index::-1]), "") for index in range(len(title_row))]
    return [
        f"{title} {heading}" if CONTACT_PATTERN.search(title) and _get_name_weight([heading]) else heading
        for title, heading in zip(titles, headings, strict=True)
    ]


def _get_name_weight(row: list[str]) -> float:
    weights = [score_heading(cell) for cell in row if cell and not re.search(r".\d|:.", cell)]
    return max((weight.get(role, 0) for weight in weights for role in NAME_ROLES), default=0)


def _is_heading_row(row: list[str], previous_headings: list[str] | None) -> bool:
    name_weight = _get_name_weight(row)
    if previous_headings:  # "Student" may also be a value in a column of roles
        return name_weight == 1 or row == previous_headings
    return name_weight >= 0.7 or (name_weight >= 0.5 and sum(map(bool, row)) > 1)


def _infer_heading_index(rows: list[list[str]]) -> int:
    """Return the first wide row if its cells differ in kind from those below it, and otherwise -1."""
    index = next((index for index, row in enumerate(rows) if sum(map(bool, row)) > 1), None)
    if index is None or not (body := [row for row in rows[index + 1 :] if any(row)]):
        return -1
    has_text_above_numbers = any(
        cell and not re.search(r"\d", cell) and all(row[column].isdigit() for row in body)
        for column, cell in enumerate(rows[index])
    )
    has_cue = any(cell in ("序号", "No.") or 1 in score_heading(cell).values() for cell in rows[index])
    return index if has_text_above_numbers or has_cue or all(map(is_class_name, filter(None, rows[index]))) else -1


def _find_title_start(rows: list[list[str]], previous_index: int, heading_index: int) -> int:
    """Return the index of the first title row between two heading rows."""
    start, title_count = heading_index, 0
    for index in range(heading_index - 1, previous_index, -1):
        cells = list(filter(None, rows[index]))
        if not cells and title_count:
            return index if title_count <= 3 else start
        if len(cells) > 1 and ":" not in cells[0]:
            break
        title_count += bool(cells)
        is_below_wide_row = index == heading_index - 1 and sum(map(bool, rows[index - 1])) > 1
        if start == index + 1 and (
            not cells or is_class_title(cells[0]) or score_name(cells[0]) <= 0.5 * is_below_wide_row
        ):
            start = index
    return start


def find_labelled_class(row: list[str]) -> str:
    """Return the value of a label such as "Class: 2B" in `row`, or ""."""
    for index, cell in enumerate(row):
        for match in re.finditer(r"([^\s:,;]+(?: [Nn]ame)?) ?: ?((?:(?! \S+ ?:)[^:,;])*)|^(\w+)$", cell[:200]):
            if score_heading(match[1] or match[3]).get("class", 0) >= 0.8:
                return (match[2] or next(filter(None, row[index + 1 :]), "")).strip(" _")
    return ""


def _find_title_class(rows: list[list[str]], is_one_of_several: bool) -> str:
    if labelled_class := next(filter(None, map(find_labelled_class, rows)), ""):
        return labelled_class
    titles = [cells[0] for row in rows if len(cells := list(filter(None, row))) == 1]
    titles = [
        re.sub(
            r"(?i)(?<=班).{0,8}(名单|名册|表)$"
            r"|[ -]*((学生|学员)?(名单|花名册|名册|点名册|考勤表)|(class |student )?(list|roster|register))$",
            "",
            title,
        )
        for title in reversed(titles)
    ]
    fallbacks = [title for title in titles if is_one_of_several and score_name(title)]
    return next(filter(is_class_title, titles), fallbacks[0] if fallbacks else "")
