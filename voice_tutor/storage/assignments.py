"""Stores assignments and marks. Each write is idempotent, and refuses to overwrite a change that its caller missed."""

from dataclasses import asdict, replace

from sqlite_utils import Database

from voice_tutor.domain.assignment import Assignment, Mark

_EDITABLE_FIELDS = "assigned_at", "due_date", "requires_mastery", "minutes"


def list_assignments(db: Database, condition: str, parameters: list[object]) -> list[Assignment]:
    """Return the assignments that match the SQL `condition`, earliest due date first."""
    rows = db["assignments"].rows_where(condition, parameters, order_by="due_date = '', due_date, assigned_at, id")
    return [replace(Assignment(**row), requires_mastery=bool(row["requires_mastery"])) for row in rows]


def get_assignment(db: Database, assignment_id: int) -> Assignment | None:
    return next(iter(list_assignments(db, "id = ?", [assignment_id])), None)


def create_assignment(db: Database, assignment: Assignment) -> int:
    """Return the id of `assignment`, which is inserted unless an identical one exists."""
    row = {key: value for key, value in asdict(assignment).items() if key not in ("id", "version")}
    if duplicates := list_assignments(db, " AND ".join(f"{key} IS ?" for key in row), list(row.values())):
        return duplicates[0].id
    return int(db.table("assignments").insert(row).last_rowid or 0)


def update_assignment(db: Database, assignment: Assignment) -> bool:
    """Return False if the stored assignment differs and is no longer at `assignment.version`."""
    stored = get_assignment(db, assignment.id)
    if stored and stored.version == assignment.version:
        changes = {name: getattr(assignment, name) for name in _EDITABLE_FIELDS}
        db.table("assignments").update(assignment.id, changes | {"version": assignment.version + 1})
        return True
    return bool(stored and stored == replace(assignment, version=stored.version))


def count_marks(db: Database, assignment_id: int) -> int:
    return db["marks"].count_where("assignment_id = ?", [assignment_id])


def delete_assignments(db: Database, assignment_ids: list[int], confirmed_mark_count: int) -> bool:
    """Delete nothing and return False if `assignment_ids` have more than `confirmed_mark_count` marks."""
    if sum(count_marks(db, assignment_id) for assignment_id in assignment_ids) > confirmed_mark_count:
        return False
    with db.atomic():
        for assignment_id in assignment_ids:
            db.execute("DELETE FROM assignments WHERE id = ?", [assignment_id])
    return True


def save_mark(db: Database, assignment_id: int, learner_id: int, mark: Mark, replaced_marked_at: float) -> bool:
    """Store `mark`, or delete the stored one if `mark` is empty.

    Return False if the stored mark differs and is not the one from `replaced_marked_at` (0 for none).
    """
    condition, key = "assignment_id = ? AND learner_id = ?", [assignment_id, learner_id]
    stored = Mark(*db.execute(f"SELECT value, comment, marked_at FROM marks WHERE {condition}", key).fetchone() or ())
    if (stored.value, stored.comment) == (mark.value, mark.comment):
        return True
    if stored.marked_at != replaced_marked_at:
        return False
    with db.atomic():
        db.execute(f"DELETE FROM marks WHERE {condition}", key)
        if mark.value or mark.comment:
            db.execute("INSERT INTO marks VALUES (?, ?, ?, ?, ?)", [*key, *asdict(mark).values()])
    return True
