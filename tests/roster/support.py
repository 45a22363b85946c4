"""Writes class lists as workbooks, and reads them as the `roster` command does."""

import io

import xlsxwriter
import xlwt

from voice_tutor.errors import UserError
from voice_tutor.roster.matching import plan_import
from voice_tutor.roster.parser import parse_class_list
from voice_tutor.storage.connection import open_database


def _parse_cell(text):
    return int(text) if text.isascii() and text.isdigit() and text[0] != "0" and len(text) < 15 else text


def write_xlsx(sheets, customize=lambda workbook: None):
    """`sheets` maps each name to its rows. `customize` may edit the workbook."""
    with xlsxwriter.Workbook(buffer := io.BytesIO(), {"strings_to_formulas": False, "in_memory": True}) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, map(_parse_cell, row))
        customize(workbook)
    return buffer.getvalue()


def write_xls(sheets):
    workbook = xlwt.Workbook()
    for name, rows in sheets.items():
        sheet = workbook.add_sheet(name)
        for row_index, row in enumerate(rows):
            for column_index, cell in enumerate(row):
                sheet.write(row_index, column_index, _parse_cell(cell))
    workbook.save(buffer := io.BytesIO())
    return buffer.getvalue()


def read_entries(content, **overrides):
    """Return the entries that an empty database would import, or raise `UserError` with the problems."""
    with open_database(None) as db:
        plan = plan_import(db, parse_class_list(content, overrides), overrides)
    if plan.problems:
        raise UserError("\n".join(problem.message for problem in plan.problems))
    return [match.entry for match in plan.accepted_matches]


def read_learners(content, **overrides):
    entries = read_entries(content, **overrides)
    return [f"{entry.name}|{entry.class_name}|{entry.student_id}".rstrip("|") for entry in entries]
