"""Opens, checks and migrates the database, and converts SQLite errors to `UserError`."""

import errno
import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from filelock import FileLock
from sqlite_utils import Database

from voice_tutor.errors import UserError
from voice_tutor.storage import copies
from voice_tutor.storage.migrations import migrations

SECONDS_PER_DAY = 86_400
BUSY_TIMEOUT_S = 10  # maximum wait for another connection's lock
MAX_STARTUP_CHECK_BYTES = 8_000_000  # checking a larger file would delay startup
MIN_FREE_BYTES = 10_000_000
DISK_FULL_CODES = sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR


class DiskFullError(UserError):
    pass


def format_day(timestamp: float) -> str:
    """Return the local date of `timestamp` as YYYY-MM-DD."""
    return date.fromtimestamp(timestamp).isoformat()


def get_retention_cutoff(now: float, retention_days: float) -> str:
    """Return the oldest date to retain, as YYYY-MM-DD."""
    return format_day(max(now - retention_days * SECONDS_PER_DAY, SECONDS_PER_DAY))


@contextmanager
def translate_errors(path: Path | None) -> Iterator[None]:
    """Re-raise SQLite errors in the block as a `UserError` that names `path`."""
    try:
        yield
    except sqlite3.OperationalError as error:
        is_disk_full = error.sqlite_errorcode & 0xFF in DISK_FULL_CODES
        raise _create_access_error(path, error, is_disk_full) from error
    except sqlite3.DatabaseError as error:
        raise _create_corruption_error(path, error) from error


@contextmanager
def open_database(path: Path | None, force_page_check: bool = False) -> Iterator[Database]:
    """Open and migrate `path` (in memory if None). SQLite errors become `UserError`."""
    with translate_errors(path), ExitStack() as stack:
        if path:
            _create_files(path)
            # The lock serializes concurrent migrations and excludes `restore_backup`.
            with FileLock(path.with_suffix(".lock"), mode=0o600):
                db = stack.enter_context(connect_database(path))
                _initialize_database(db, path, force_page_check)
        else:
            db = stack.enter_context(closing(Database(memory=True, execute_plugins=False)))
            migrations.apply(db)
        db.execute("PRAGMA foreign_keys = ON")
        yield db


@contextmanager
def open_for_reading(path: Path) -> Iterator[Database]:
    """Like `open_database`, but yield an in-memory copy if `path` cannot be written."""
    with translate_errors(path), ExitStack() as stack:
        db = None
        if all(os.access(required_path, os.W_OK) for required_path in (path.parent, path)):
            with suppress(DiskFullError):
                db = stack.enter_context(open_database(path))
        if db is None:
            db = stack.enter_context(closing(Database(memory=True, execute_plugins=False)))
            with connect_read_only(path) as connection:
                connection.backup(db.conn)
            check_database(db, path)
            migrations.apply(db)
        yield db


@contextmanager
def connect_read_only(path: Path) -> Iterator[sqlite3.Connection]:
    """Connect without checking or migrating, even on a read-only or full disk."""
    with ExitStack() as stack:
        try:
            connection = stack.enter_context(closing(sqlite3.connect(path, timeout=BUSY_TIMEOUT_S)))
            connection.execute("PRAGMA schema_version")
        except sqlite3.OperationalError:  # no -shm file, so no other process has it open
            directory = Path(stack.enter_context(TemporaryDirectory()))
            for file in copies.list_database_files(path):
                shutil.copyfile(file, directory / file.name)
            connection = stack.enter_context(closing(sqlite3.connect(directory / path.name)))
        connection.execute("PRAGMA query_only = ON")
        yield connection


@contextmanager
def connect_database(path: Path) -> Iterator[Database]:
    """Connect without checks, to a file that `open_database` has already opened."""
    with closing(sqlite3.connect(path, timeout=BUSY_TIMEOUT_S)) as connection:
        yield Database(connection, execute_plugins=False)


def probe_storage(path: Path) -> Literal["ok", "disk_full", "unwritable"]:
    """Test whether the database at `path` is writable, using a write that changes no data."""
    try:
        if shutil.disk_usage(path.parent).free < MIN_FREE_BYTES:
            return "disk_full"
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", uri=True, timeout=1)) as connection:
            connection.execute("PRAGMA user_version = 0")
    except OSError:
        return "unwritable"
    except sqlite3.Error as error:
        if (code := error.sqlite_errorcode & 0xFF) != sqlite3.SQLITE_BUSY:
            return "disk_full" if code in DISK_FULL_CODES else "unwritable"
    return "ok"


def check_database(db: Database, path: Path, check_pages: bool = True) -> None:
    """Raise `UserError` if `db` is corrupt, another application's, or has a newer schema."""
    if check_pages:
        [check_result] = db.execute("PRAGMA quick_check(1)").fetchone()
        if check_result != "ok":
            raise _create_corruption_error(path, check_result.splitlines()[-1])
    tables = db.table_names()
    if tables and migrations.migrations_table not in tables:
        raise UserError(f"{path} is not a Voice Tutor database. Move it away to start afresh.")
    known_names = {migration.name for migration in migrations.pending(Database(memory=True))}
    if unknown_names := [
        applied_migration.name
        for applied_migration in migrations.applied(db)
        if applied_migration.name not in known_names
    ]:
        raise UserError(
            f"{path} was written by a newer Voice Tutor (format {unknown_names[-1]}).\nUpgrade Voice Tutor to open it."
        )


def _create_files(path: Path) -> None:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        for file in path, path.with_suffix(".lock"):
            file.touch(mode=0o600)  # SQLite gives its journal files the same mode
    except OSError as error:
        raise _create_access_error(path, error, error.errno in (errno.ENOSPC, errno.EDQUOT)) from error


def _initialize_database(db: Database, path: Path, force_page_check: bool) -> None:
    """Check, back up and migrate `db`. Writes nothing until `check_database` passes."""
    check_database(db, path, force_page_check or path.stat().st_size <= MAX_STARTUP_CHECK_BYTES)
    if migrations.applied(db) and (pending_migrations := migrations.pending(db)):
        try:
            copies.copy_before_migration(db.conn, path.parent, pending_migrations[0].name)
        except OSError as error:
            raise _create_access_error(path, error, error.errno in (errno.ENOSPC, errno.EDQUOT)) from error
    db.enable_wal()
    db.execute("PRAGMA synchronous = FULL")  # commits survive power loss
    db.execute("PRAGMA secure_delete = ON")
    migrations.apply(db)


def _create_access_error(path: Path | None, error: Exception, is_disk_full: bool) -> UserError:
    if is_disk_full:
        return DiskFullError(f"Cannot write to {path}: {error}.\nMake room on that disk.")
    return UserError(
        f"Cannot use {path}: {error}.\nClose any program that holds it, or set VOICE_TUTOR_HOME to a writable folder."
    )


def _create_corruption_error(path: Path | None, cause: object) -> UserError:
    return UserError(
        f"{path} is damaged ({cause}), and was left as it is.\n"
        "Restore a backup with `voice-tutor restore`, or move it away to start afresh."
    )
