"""Builds a class's grade sheet as an Excel workbook, in the page's language."""

import io
import re
from collections.abc import Sequence
from datetime import datetime

from xlsxwriter import Workbook

from voice_tutor.domain.assignment import Work
from voice_tutor.storage import assignment_work, assignments
from voice_tutor.storage.store import Database
from voice_tutor.web.teacher.assignment_views import AssignmentLabels
from voice_tutor.web.teacher.rendering import translate_text

XLSX_MEDIA_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
NUMERIC_MARK_PATTERN = re.compile(r"[0-9]{1,4}(\.[0-9]+)?")
NAME_HEADINGS = "Student number", "Name"
DETAIL_HEADINGS = (
    "Assignment", "Due", "Status", "Done on", "Mark", "Comment", "Goals reached", "Goals in the scene", "Words",
    "Errors per 100 words", "Words a minute", "Pronunciation", "Speaking time (s)",
)  # fmt: skip
Row = Sequence[str | float | None]


def build_grade_sheet(db: Database, class_id: int, labels: AssignmentLabels, now: float) -> bytes:
    """Return a sheet with each current learner's mark or else status, and one with a row for each piece of work."""
    work_items = assignment_work.list_class_work(db, class_id, now)
    columns = assignments.list_assignments(db, "class_id = ?", [class_id])
    summary_rows: dict[int, list[str | float]] = {}
    for work in (work for work in work_items if work.assignment.class_id and work.is_assigned):
        row = summary_rows.setdefault(work.learner_id, [work.student_id, work.learner_name])
        row.append(_format_mark(work) if work.mark and work.mark.value else _format_status(work, labels))
    titles = [f"{labels.format_title(assignment)}\n{assignment.due_date}".strip() for assignment in columns]
    name_headings = list(map(translate_text, NAME_HEADINGS))
    detail_rows = [_build_detail_row(db, work, labels) for work in work_items]
    with Workbook(buffer := io.BytesIO(), {"in_memory": True}) as workbook:
        _write_sheet(workbook, "Marks", name_headings + titles, list(summary_rows.values()))
        _write_sheet(workbook, "Details", [*name_headings, *map(translate_text, DETAIL_HEADINGS)], detail_rows)
    return buffer.getvalue()


def _format_mark(work: Work) -> str | float:
    value = work.mark.value if work.mark else ""
    return float(value) if NUMERIC_MARK_PATTERN.fullmatch(value) else value


def _format_status(work: Work, labels: AssignmentLabels) -> str:
    return " · ".join(labels.list_badges(work).values())


def _build_detail_row(db: Database, work: Work, labels: AssignmentLabels) -> Row:
    done_on = f"{datetime.fromtimestamp(work.done_at):%Y-%m-%d %H:%M}" if work.done_at else ""
    row = [
        *(work.student_id, work.learner_name, labels.format_title(work.assignment), work.assignment.due_date),
        *(_format_status(work, labels), done_on, _format_mark(work), work.mark.comment if work.mark else ""),
    ]
    if not work.attempts:
        return row
    metrics = assignment_work.measure_work(db, work)
    goals = labels.subjects.check_goals(work.assignment, metrics["unaided_steps"])
    return [
        *row,
        *((sum(is_reached for _, is_reached in goals), len(goals)) if goals else (None, None)),
        *(metrics[key] for key in ("word_count", "error_rate", "words_per_minute", "pronunciation")),
        round(metrics["speaking_s"]),
    ]


def _write_sheet(workbook: Workbook, name: str, headings: Row, rows: Sequence[Row]) -> None:
    """Strings get the text format, so that Excel keeps leading zeros and evaluates none, even after an edit."""
    sheet = workbook.add_worksheet(translate_text(name))
    text_format = workbook.add_format({"num_format": "@"})
    heading_format = workbook.add_format({"num_format": "@", "bold": True, "text_wrap": True, "valign": "top"})
    for row_index, row in enumerate([headings, *rows]):
        for column_index, cell in enumerate(row):
            if isinstance(cell, int | float):
                sheet.write_number(row_index, column_index, cell)
            elif cell:
                sheet.write_string(row_index, column_index, cell, text_format if row_index else heading_format)
    sheet.set_column(0, len(headings) - 1, 20)
    sheet.freeze_panes(1, len(NAME_HEADINGS))
