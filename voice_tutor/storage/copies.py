"""Manages the data copies that a migration or a restore leaves under `copies/`.

Each copy is a directory with the layout of the data directory.
"""

import shutil
import sqlite3
import tempfile
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path

COPIES_DIRECTORY = "copies"
DATABASE_NAME = "tutor.db"
JOURNAL_SUFFIXES = "-wal", "-shm", "-journal"
# SQLITE_ERROR indicates a missing table.
UNREADABLE_CODES = sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR


def create_copy_directory(data_directory: Path, label: str) -> Path:
    (copies_directory := data_directory / COPIES_DIRECTORY).mkdir(mode=0o700, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix=f"{datetime.now():%Y-%m-%d-%H%M%S}-{label}-", dir=copies_directory))


def list_database_files(path: Path) -> list[Path]:
    """Return the database at `path` and its journal files, whichever exist."""
    paths = (path.with_name(path.name + suffix) for suffix in ("", *JOURNAL_SUFFIXES))
    return [candidate for candidate in paths if candidate.exists()]


def write_snapshot(connection: sqlite3.Connection, target_path: Path) -> None:
    """Write a consistent snapshot of `connection` to `target_path`, without guests."""
    target_path.touch(mode=0o600)
    with closing(sqlite3.connect(target_path)) as snapshot:
        connection.backup(snapshot)
        snapshot.execute("PRAGMA journal_mode = DELETE")
    remove_guests(target_path)


def copy_before_migration(connection: sqlite3.Connection, data_directory: Path, migration_name: str) -> None:
    directory = create_copy_directory(data_directory, f"before-{migration_name}")
    try:
        write_snapshot(connection, directory / DATABASE_NAME)
    except BaseException:
        shutil.rmtree(directory)
        raise


def remove_guests(path: Path) -> None:
    """Delete guest rows, then VACUUM, which also purges the text of deleted learners."""
    with closing(_connect_to_copy(path)) as connection:
        if "is_guest" in [row[1] for row in connection.execute("PRAGMA table_info(learners)")]:
            connection.execute("DELETE FROM learners WHERE is_guest")
        connection.execute("VACUUM")


def is_in_copies(data_directory: Path, name_key: str) -> bool:
    for path in _list_copies(data_directory):
        with suppress(sqlite3.DatabaseError), closing(_connect_to_copy(path)) as connection:
            if connection.execute(
                "SELECT 1 FROM learners WHERE ? IN (key, replace(key, char(9), ' '))", [name_key]
            ).fetchall():
                return True
    return False


def erase_from_copies(data_directory: Path, name_key: str, recording_directory: str) -> None:
    """Erase the learner with `name_key` or `recording_directory` from every copy."""
    for path in _list_copies(data_directory):
        try:
            _erase_from_copy(path, name_key, recording_directory)
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode & 0xFF not in UNREADABLE_CODES:
                raise
            for file in list_database_files(path):  # a corrupt file cannot be edited
                file.unlink()
    if recording_directory.isalnum():
        for directory in list((data_directory / COPIES_DIRECTORY).rglob(f"recordings/{recording_directory}")):
            shutil.rmtree(directory)


def _list_copies(data_directory: Path) -> list[Path]:
    return list((data_directory / COPIES_DIRECTORY).rglob(DATABASE_NAME))


def _erase_from_copy(path: Path, name_key: str, recording_directory: str) -> None:
    with closing(_connect_to_copy(path)) as connection:
        query = "SELECT id, folder FROM learners WHERE ? IN (key, replace(key, char(9), ' ')) OR folder = ?"
        for learner_id, directory_name in connection.execute(query, [name_key, recording_directory]).fetchall():
            if directory_name.isalnum() and (recordings_path := path.parent / "recordings" / directory_name).exists():
                shutil.rmtree(recordings_path)
            connection.execute("DELETE FROM learners WHERE id = ?", [learner_id])
        connection.execute("VACUUM")


def _connect_to_copy(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, autocommit=True)
    connection.execute("PRAGMA foreign_keys = ON")
    return connection
