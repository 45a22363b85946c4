"""Writes and restores backups: ZIP archives with the layout of the data directory."""

import re
import shutil
import sqlite3
import zlib
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from filelock import FileLock
from sqlite_utils import Database

from voice_tutor.errors import UserError
from voice_tutor.storage import copies
from voice_tutor.storage.connection import check_database, connect_read_only, translate_errors
from voice_tutor.storage.copies import DATABASE_NAME
from voice_tutor.storage.recordings import RecordingStore

CONTENT_DIRECTORIES = "scenes", "languages"
CONFIG_NAME_PATTERN = re.compile(r"config\.toml(\.txt)?", re.IGNORECASE)
ARCHIVE_COMMENT = b"Voice Tutor backup"


def write_backup(data_directory: Path, output: IO[bytes]) -> None:
    """Write every turn committed before this call, with its recording, to `output`."""
    files = [path for path in _list_replaceable_paths(data_directory) if CONFIG_NAME_PATTERN.fullmatch(path.name)]
    files += [path for name in CONTENT_DIRECTORIES for path in sorted((data_directory / name).rglob("*"))]
    database_path = data_directory / DATABASE_NAME
    if not (files or database_path.exists()):
        raise UserError(f"There is nothing to back up in {data_directory}. Check VOICE_TUTOR_HOME.")
    with ZipFile(output, "w", ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
        archive.comment = ARCHIVE_COMMENT
        if database_path.exists():
            recording_directories = _add_database(archive, database_path)
            for path in RecordingStore(data_directory / "recordings").list_files(recording_directories):
                with suppress(FileNotFoundError):  # expired or erased since the listing
                    archive.write(path, path.relative_to(data_directory), ZIP_STORED)
        for path in filter(Path.is_file, files):
            archive.write(path, path.relative_to(data_directory))


def _add_database(archive: ZipFile, path: Path) -> list[str]:
    """Add a snapshot of `path` to `archive`. Return its learners' recording directories."""
    with translate_errors(path), TemporaryDirectory() as directory:
        snapshot_path = Path(directory) / DATABASE_NAME
        with connect_read_only(path) as connection:
            copies.write_snapshot(connection, snapshot_path)
        with closing(Database(snapshot_path, execute_plugins=False)) as db:
            check_database(db, path)
            recording_directories = [row["folder"] for row in db["learners"].rows]
        archive.write(snapshot_path, DATABASE_NAME)
    return recording_directories


def has_records(data_directory: Path) -> bool:
    return bool(_list_replaceable_paths(data_directory))


def check_backup(path: Path) -> None:
    """Raise `UserError` if `path` is not a backup archive. Does not verify the contents."""
    with _open_archive(path):
        pass


def restore_backup(data_directory: Path, path: Path) -> Path | None:
    """Restore the backup at `path`. Return the directory with the replaced data, if any."""
    data_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    database_path = data_directory / DATABASE_NAME
    # Staged under `copies/`, so erasure also covers files left behind by a crash.
    staging_directory = copies.create_copy_directory(data_directory, "restoring")
    try:
        _extract_backup(path, staging_directory)
        with FileLock(database_path.with_suffix(".lock"), mode=0o600):  # blocks `open_database`
            _checkpoint_wal(database_path)
            replaced_paths = _list_replaceable_paths(data_directory)
            copy_directory = copies.create_copy_directory(data_directory, "before-restore") if replaced_paths else None
            moves = [(old_path, copy_directory / old_path.name) for old_path in replaced_paths if copy_directory]
            _move_paths(
                [*moves, *((new_path, data_directory / new_path.name) for new_path in staging_directory.iterdir())]
            )
    finally:
        shutil.rmtree(staging_directory)
    if copy_directory and (copy_directory / DATABASE_NAME).exists():
        with suppress(sqlite3.DatabaseError):
            copies.remove_guests(copy_directory / DATABASE_NAME)
    return copy_directory


def _is_replaceable(name: str) -> bool:
    return name in ("recordings", *CONTENT_DIRECTORIES) or bool(CONFIG_NAME_PATTERN.fullmatch(name))


def _list_replaceable_paths(data_directory: Path) -> list[Path]:
    other_paths = [path for path in data_directory.glob("*") if _is_replaceable(path.name)]
    return [*copies.list_database_files(data_directory / DATABASE_NAME), *other_paths]


def _open_archive(path: Path) -> ZipFile:
    with suppress(BadZipFile, ValueError, NotImplementedError):
        archive = ZipFile(path)
        top_level_names = {name.partition("/")[0] for name in archive.namelist()}
        is_backup = DATABASE_NAME in top_level_names or archive.comment == ARCHIVE_COMMENT
        if is_backup and all(map(_is_replaceable, top_level_names - {DATABASE_NAME})):
            return archive
        archive.close()
    raise UserError(f"{path} is not a whole backup from `voice-tutor backup`. Nothing was changed.")


def _extract_backup(path: Path, directory: Path) -> None:
    with _open_archive(path) as archive:
        size_bytes = sum(member.file_size for member in archive.infolist())
        if size_bytes > shutil.disk_usage(directory).free:
            raise UserError(f"{path} needs {size_bytes // 10**6:,} MB in {directory.parents[1]}.")
        try:
            archive.extractall(directory)  # which drops ".." from a name, and checks each CRC
        except (BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
            raise UserError(f"{path} cannot be read ({error}). Nothing was changed.") from error
    for extracted_path in directory.rglob("*"):
        extracted_path.chmod(0o700 if extracted_path.is_dir() else 0o600)
    if (database_path := directory / DATABASE_NAME).exists():
        with translate_errors(path), closing(Database(database_path, execute_plugins=False)) as db:
            check_database(db, path)


def _checkpoint_wal(path: Path) -> None:
    """Merge the WAL into the database. Raise `UserError` if another connection has it open."""
    if not path.exists():
        return
    try:
        with closing(sqlite3.connect(path, timeout=0)) as connection:
            connection.execute("PRAGMA journal_mode = DELETE")
    except sqlite3.DatabaseError as error:  # a corrupt database is moved unchanged
        if error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY:
            raise UserError(f"{path} is in use. Stop the kiosk and any lesson, then restore again.") from error


def _move_paths(moves: list[tuple[Path, Path]]) -> None:
    """Rename each source to its target. After a failure or Ctrl-C, undo the renames."""
    completed_moves = []
    try:
        for source, target in moves:
            completed_moves.append((source, source.rename(target)))
    except BaseException:
        for source, target in reversed(completed_moves):
            target.rename(source)
        raise
