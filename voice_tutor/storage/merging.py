"""Merges two learners or two classes. The affected tables are found from the schema's foreign keys."""

import shutil
from contextlib import ExitStack
from pathlib import Path

from sqlite_utils import Database

from voice_tutor.errors import UserError
from voice_tutor.storage import school
from voice_tutor.storage.learners import Learner
from voice_tutor.storage.recordings import RecordingStore

# Two different drafts can have the same scene id. The source's gets a suffix, in its lessons too.
_CONFLICTING_DRAFTS_QUERY = """SELECT a.scene FROM drafted_scenes a JOIN drafted_scenes b USING (scene)
    WHERE a.learner_id = :source AND b.learner_id = :target AND a.text != b.text"""
# Assignments of the two classes that differ only in their start time, as (source id, target id).
_EQUIVALENT_ASSIGNMENTS_QUERY = """SELECT a.id, min(b.id) FROM assignments a
    JOIN assignments b USING (kind, subject, due_date, requires_mastery, minutes)
    WHERE a.class_id = ? AND b.class_id = ? GROUP BY a.id"""
# How a duplicate row, `source`, updates the target's row before it is deleted.
_DUPLICATE_UPDATES = {
    "assignments": "assigned_at = min(assignments.assigned_at, source.assigned_at), version = assignments.version + 1",
    # A conflicting value is appended to the comment, so that neither mark is lost.
    "marks": """value = iif(marks.value = '', source.value, marks.value),
        comment = trim(marks.comment || char(10) || trim(
            iif(marks.value IN ('', source.value) OR source.value = '', '', '(' || source.value || ') ')
            || iif(source.comment = marks.comment, '', source.comment)), char(10)),
        marked_at = max(marks.marked_at, source.marked_at)""",
    "cards": "due = min(cards.due, source.due), missed = max(cards.missed, source.missed)",
    "words": "due = min(words.due, source.due), lessons = words.lessons + source.lessons",
    "saved_words": "due = min(saved_words.due, source.due)",
    "drafted_scenes": "is_kept = max(drafted_scenes.is_kept, source.is_kept)",
}


def merge_classes(db: Database, source_id: int, target_id: int) -> None:
    """Move everything that references the class `source_id` to `target_id`, and delete the former."""
    if (
        source_id == target_id
        or db["classes"].count_where("id IN (?, ?) AND NOT is_archived", [source_id, target_id]) < 2
    ):
        raise UserError("Choose another class that is not archived.")
    with db.atomic():
        for assignment_ids in db.execute(_EQUIVALENT_ASSIGNMENTS_QUERY, [source_id, target_id]).fetchall():
            _merge_rows(db, "assignments", *assignment_ids)
        _merge_rows(db, "classes", source_id, target_id)


def list_recording_directories(db: Database, learner: Learner) -> list[str]:
    """Return the recording directory of `learner`, and those of the learners that were merged into them."""
    rows = db["merged_learners"].rows_where("learner_id = ?", [learner.id])
    return [learner.recording_directory, *(row["folder"] for row in rows)]


def merge_learners(db: Database, source_id: int, target_id: int, recordings: RecordingStore) -> None:
    """Give the learner `target_id` all records of `source_id`, and delete the latter. Idempotent.

    The target takes the source's class, student number and PIN only if it lacks them.
    """
    if db["merged_learners"].count_where("id = ? AND learner_id = ?", [source_id, target_id]):
        return
    rows = {
        row["id"]: row for row in db["learners"].rows_where("id IN (?, ?) AND NOT is_guest", [source_id, target_id])
    }
    if len(rows) < 2:
        raise UserError(school.STALE_PAGE_MESSAGE)
    source, target, ids = rows[source_id], rows[target_id], {"source": source_id, "target": target_id}
    with ExitStack() as rollback:
        for path in recordings.list_files([source["folder"]]):
            target_path = path.parents[2] / target["folder"] / path.parent.name / path.name
            rollback.callback(target_path.unlink, missing_ok=True)
            _link_file(path, target_path)
        with db.atomic():
            db.execute("DELETE FROM sign_ins WHERE learner_id = :source", ids)
            for table in "lessons", "drafted_scenes":
                db.execute(
                    f"UPDATE {table} SET scene = scene || '_' || :source || '_' || :target"
                    f" WHERE learner_id = :source AND scene IN ({_CONFLICTING_DRAFTS_QUERY})",
                    ids,
                )
            db.execute(
                "UPDATE learners SET pin_hash = coalesce(learners.pin_hash, source.pin_hash),"
                " class_id = coalesce(learners.class_id, iif(source.is_archived, NULL, source.class_id)),"
                " last_seen = max(learners.last_seen, source.last_seen),"
                " is_local_profile = min(learners.is_local_profile, source.is_local_profile)"
                " FROM learners source WHERE learners.id = :target AND source.id = :source",
                ids,
            )
            _merge_rows(db, "learners", source_id, target_id)
            if student_id := not target["student_id"] and source["student_id"]:
                school.rename_learner(db, target_id, target["name"], student_id)
            db.execute("INSERT INTO merged_learners VALUES (?, ?, ?)", [source_id, target_id, source["folder"]])
            # This deletes the source's directory. The text is still in use, so it needs no VACUUM.
            db.execute("INSERT INTO erasures (folder, is_vacuumed) VALUES (?, 1)", [source["folder"]])
        rollback.pop_all()


def _link_file(path: Path, target_path: Path) -> None:
    for directory in reversed(target_path.parents[:2]):
        directory.mkdir(mode=0o700, exist_ok=True)
    target_path.unlink(missing_ok=True)  # left by an interrupted merge
    try:
        target_path.hardlink_to(path)
    except OSError:  # the file system has no hard links
        shutil.copy2(path, target_path)


def _merge_rows(db: Database, table: str, source_id: int, target_id: int) -> None:
    """Point every reference to the row `source_id` of `table` at `target_id`, and delete the former.

    A referencing row that would violate a unique constraint is merged into its counterpart in the same way.
    """
    if table in _DUPLICATE_UPDATES:
        query = f"UPDATE {table} SET {_DUPLICATE_UPDATES[table]} FROM {table} source"
        db.execute(f"{query} WHERE {table}.rowid = ? AND source.rowid = ?", [target_id, source_id])
    references = db.execute(
        'SELECT name, "from" FROM sqlite_schema, pragma_foreign_key_list(name)'
        """ WHERE type = 'table' AND "table" = ?""",
        [table],
    )
    for child, column in references.fetchall():
        db.execute(f'UPDATE OR IGNORE "{child}" SET "{column}" = ? WHERE "{column}" = ?', [target_id, source_id])
        for index in db.table(child).indexes:
            if index.unique and column in index.columns:
                conditions = "".join(f' AND a."{name}" = b."{name}"' for name in index.columns if name != column)
                query = (
                    f'SELECT a.rowid, b.rowid FROM "{child}" a, "{child}" b WHERE a."{column}" = ? AND b."{column}" = ?'
                )
                for row_ids in db.execute(query + conditions, [source_id, target_id]).fetchall():
                    _merge_rows(db, child, *row_ids)
    db.execute(f'DELETE FROM "{table}" WHERE rowid = ?', [source_id])
