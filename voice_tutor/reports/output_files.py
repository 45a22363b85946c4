"""Writes user-requested output files atomically, and refuses to overwrite application data."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from voice_tutor.config import SAVED_SERVER_NAME, get_data_directory, get_models_directory
from voice_tutor.errors import UserError

MANAGED_NAMES = (
    *("tutor.db", "tutor.db-wal", "tutor.db-shm", "tutor.db-journal", "tutor.lock"),
    *("config.toml", "config.toml.txt", "kiosk.pem", "kiosk.crt", "kiosk-ca.pem", SAVED_SERVER_NAME),
    *("recordings", "scenes", "languages", "copies"),
)
SQLITE_HEADER = b"SQLite format 3\0"


def check_output_path(path: Path) -> None:
    """Raise `UserError` if `path` is a directory, a database, or part of the managed data."""
    if path.is_dir():
        raise UserError(f"{path} is a folder. Give the name of a file.")
    managed_paths = [get_models_directory(), *(get_data_directory() / name for name in MANAGED_NAMES)]
    is_managed = any(
        Path(str(path.resolve()).casefold()).is_relative_to(str(managed_path.resolve()).casefold())
        or (path.exists() and managed_path.exists() and path.samefile(managed_path))
        for managed_path in managed_paths
    )
    if is_managed or _is_database(path):
        raise UserError(f"{path} is a database or part of Voice Tutor's data. Give another name.")


def _is_database(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(SQLITE_HEADER)) == SQLITE_HEADER


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a private temporary file, which replaces `path` unless the block raises."""
    check_output_path(path)
    if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
        yield path
        return
    target = path.resolve()
    try:
        with TemporaryDirectory(prefix=".voice-tutor-", dir=target.parent) as directory:
            (temporary_path := Path(directory) / path.name).touch(mode=0o600)
            yield temporary_path
            with temporary_path.open("r+b") as file:
                os.fsync(file.fileno())
            temporary_path.replace(target)
    except OSError as error:
        if error.filename is None or ".voice-tutor-" in str(error.filename):
            error.filename = str(path)
        raise


def write_text_atomically(path: Path, text: str) -> None:
    with replace_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="")
