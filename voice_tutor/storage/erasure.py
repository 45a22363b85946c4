"""Erases a learner's data from the database files as well as from the tables.

Deleted text stays in the write-ahead log (WAL) while another connection reads, and in free page
space until a VACUUM. Each deletion therefore keeps a row in `erasures` until both are purged.
"""

import sqlite3
from contextlib import suppress

from sqlite_utils import Database

from voice_tutor.storage.learners import Learner
from voice_tutor.storage.recordings import RecordingStore

CHECKPOINT_TIMEOUT_MS = 50  # a waiting checkpoint blocks every writer
ERASE_TIMEOUT_S = 30
ERASE_RETRY_INTERVAL_S = 0.25


def delete_learner(db: Database, learner: Learner) -> None:
    """Delete the learner's rows. Foreign keys then reject writes from a running lesson."""
    with db.atomic():
        db.execute("DELETE FROM learners WHERE id = ?", [learner.id])
        schedule_erasure(db, learner.recording_directory)


def schedule_erasure(db: Database, recording_directory: str = "") -> None:
    db.execute("INSERT INTO erasures (folder) VALUES (?)", [recording_directory])


def has_pending_erasures(db: Database) -> bool:
    return bool(db.execute("SELECT 1 FROM erasures LIMIT 1").fetchall())


def finish_erasures(db: Database, recording_store: RecordingStore, allow_vacuum: bool = True) -> bool:
    """Purge deleted data. Return False if a retry is needed (active reader or full disk)."""
    rows = db.execute("SELECT id, folder, is_vacuumed FROM erasures ORDER BY id").fetchall()
    if not rows:
        return True
    for _, recording_directory, _ in rows:
        recording_store.delete_directory(recording_directory)
    with suppress(sqlite3.OperationalError):
        if allow_vacuum and not all(is_vacuumed for *_, is_vacuumed in rows):
            db.vacuum()
            with db.atomic():
                db.execute("UPDATE erasures SET is_vacuumed = 1 WHERE id <= ?", [rows[-1][0]])
    with suppress(sqlite3.OperationalError):
        if _truncate_wal(db):
            with db.atomic():
                db.execute("DELETE FROM erasures WHERE is_vacuumed AND id <= ?", [rows[-1][0]])
    return not has_pending_erasures(db)


def _truncate_wal(db: Database) -> bool:
    [timeout_ms] = db.execute("PRAGMA busy_timeout").fetchone()
    db.execute(f"PRAGMA busy_timeout = {CHECKPOINT_TIMEOUT_MS}")
    try:
        return not db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
    finally:
        db.execute(f"PRAGMA busy_timeout = {timeout_ms}")
