"""Renames, moves and archives learners and classes."""

import json
import sqlite3

from sqlite_utils import Database

from voice_tutor.errors import UserError
from voice_tutor.storage import classes, learners

ARCHIVED_WITH_CLASS = 2  # a value of `learners.is_archived` that restoring the class resets; 1 is individually archived
STALE_PAGE_MESSAGE = "This page was out of date, so nothing was changed. Look at it again."
_SELECTION_FILTER = "id IN (SELECT value FROM json_each(?)) AND NOT is_guest"


def rename_learner(db: Database, learner_id: int, name: str, student_id: str) -> None:
    """Set the normalized `name` and `student_id` ("" for none). Raise `UserError` if they identify another learner."""
    matches = learners.match_learners(db, name)
    namesakes = [match for match in matches if match.id != learner_id and match.name.casefold() == name.casefold()]
    if any(not student_id or match.student_id.casefold() in ("", student_id.casefold()) for match in namesakes):
        raise UserError("Another learner has that name. Merge them, or give both different student numbers.")
    if db["learners"].count_where(
        "student_id = :number COLLATE NOCASE AND id != :id"
        " AND (length(:number) >= :length OR class_id IS (SELECT class_id FROM learners WHERE id = :id))",
        {"number": student_id, "id": learner_id, "length": learners.MIN_DISTINCTIVE_ID_LENGTH},
    ):
        raise UserError("Another learner has that student number.")
    key = learners.build_key(name, student_id)
    db.table("learners").update(learner_id, {"key": key, "name": name, "student_id": student_id or None})


def move_learners(db: Database, learner_ids: list[int], class_id: int | None) -> None:
    """Move the learners to `class_id`, or to no class if it is None."""
    if class_id and not db["classes"].count_where("id = ? AND NOT is_archived", [class_id]):
        raise UserError(STALE_PAGE_MESSAGE)
    _update_learners(db, learner_ids, "class_id = ?, is_archived = is_archived = 1", class_id)


def set_learners_archived(db: Database, learner_ids: list[int], is_archived: bool) -> None:
    query = f"{_SELECTION_FILTER} AND class_id IN (SELECT id FROM classes WHERE is_archived)"
    if not is_archived and db["learners"].count_where(query, [json.dumps(learner_ids)]):
        raise UserError("Their class is archived. Restore it, or move them to another class first.")
    _update_learners(db, learner_ids, "is_archived = ?", is_archived)


def _update_learners(db: Database, learner_ids: list[int], set_clause: str, value: object) -> None:
    with db.atomic():
        query = f"UPDATE learners SET {set_clause} WHERE {_SELECTION_FILTER}"
        if db.execute(query, [value, json.dumps(learner_ids)]).rowcount < len(set(learner_ids)):
            raise UserError(STALE_PAGE_MESSAGE)
        _sign_out_archived_learners(db)


def _sign_out_archived_learners(db: Database) -> None:
    db.execute("DELETE FROM sign_ins WHERE learner_id IN (SELECT id FROM learners WHERE is_archived)")


def list_archived_ids(db: Database) -> list[int]:
    return [learner_id for (learner_id,) in db.execute("SELECT id FROM learners WHERE is_archived")]


def create_class(db: Database, name: str) -> int | None:
    """Return the id of the class `name`, which may exist already."""
    with db.atomic():
        return classes.get_or_create_class_id(db, name)


def rename_class(db: Database, class_id: int, name: str) -> None:
    try:
        with db.atomic():
            db.execute("UPDATE classes SET name = ? WHERE id = ?", [name, class_id])
    except sqlite3.IntegrityError as error:
        raise UserError("Another class has that name. To make them one class, merge them.") from error


def set_class_archived(db: Database, class_id: int, is_archived: bool) -> None:
    """Archive or restore the class and its learners. An individually archived learner stays archived."""
    with db.atomic():
        db.execute("UPDATE classes SET is_archived = ? WHERE id = ?", [is_archived, class_id])
        query = "UPDATE learners SET is_archived = ? WHERE class_id = ? AND is_archived != 1"
        db.execute(query, [ARCHIVED_WITH_CLASS * is_archived, class_id])
        _sign_out_archived_learners(db)
