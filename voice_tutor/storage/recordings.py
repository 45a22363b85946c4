"""Stores learner audio as one Opus file per turn: DIRECTORY/LEARNER/DAY/TURN.opus."""

import errno
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from voice_tutor.speech.audio import Samples, encode_opus
from voice_tutor.storage.connection import get_retention_cutoff
from voice_tutor.storage.copies import COPIES_DIRECTORY
from voice_tutor.storage.learners import Learner

REFERENCE_SUFFIX = ".model.opus"
PENDING_SUFFIX = ".part"
WRITE_TIMEOUT_S = 20


class RecordingStore:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        # Opus encoding must not block audio input.
        self._writer = ThreadPoolExecutor(1, "recordings")
        self.last_error: OSError | None = None  # None after a successful write

    def get_path(self, learner: Learner, day: str, turn_id: int) -> Path:
        return self._directory / learner.recording_directory / day / f"{turn_id}.opus"

    def save_recording(self, learner: Learner, day: str, turn_id: int, audio: Samples | bytes) -> None:
        """Create a pending file and write `audio`, which is samples or an Opus file, in the background.

        Call this inside the turn's transaction. A backup then waits for the pending file, and an
        erasure, which must follow the transaction, deletes it so that the writer cannot open it.
        """
        path = self.get_path(learner, day, turn_id)
        try:
            for directory in reversed(path.parents[:3]):
                directory.mkdir(mode=0o700, exist_ok=True)
            path.with_suffix(PENDING_SUFFIX).touch(mode=0o600)
        except OSError as error:
            self.last_error = error
        else:
            self._writer.submit(self._write_pending, path, audio)

    def cache_reference_audio(self, path: Path, opus: bytes) -> None:
        """Cache the tutor's audio at `path`, unless its directory is read-only or erased."""
        with suppress(OSError):
            (pending_path := path.with_suffix(PENDING_SUFFIX)).touch(mode=0o600)
            pending_path.write_bytes(opus)
            pending_path.replace(path)

    def delete_reference_audio(self, learner: Learner, day: str, turn_id: int) -> None:
        """Delete the cached audio of the reference sentence of `turn_id`, after that sentence has changed."""
        self.get_path(learner, day, turn_id).with_suffix(REFERENCE_SUFFIX).unlink(missing_ok=True)

    def close(self) -> None:
        self._writer.shutdown()

    def list_files(self, recording_directories: list[str]) -> list[Path]:
        """Wait for pending writes, then return the files in `recording_directories`."""
        directories = [self._directory / name for name in recording_directories]
        pending_paths = [path for directory in directories for path in directory.glob(f"*/*{PENDING_SUFFIX}")]
        for path in pending_paths:
            with suppress(FileNotFoundError):
                deadline = min(path.stat().st_mtime, time.time()) + WRITE_TIMEOUT_S
                while path.exists() and time.time() < deadline:
                    time.sleep(0.02)
        return [path for directory in directories for path in sorted(directory.glob("*/*.opus"))]

    def delete_expired(self, now: float, retention_days: float) -> None:
        cutoff_day = get_retention_cutoff(now, retention_days)
        copies_directory = self._directory.with_name(COPIES_DIRECTORY)
        for root in self._directory, *copies_directory.glob(f"*/{self._directory.name}"):
            for day_directory in root.glob("*/????-??-??"):
                if day_directory.name < cutoff_day:
                    # Another process may delete it concurrently.
                    shutil.rmtree(day_directory, ignore_errors=True)

    def delete_recording(self, learner: Learner, day: str, turn_id: int) -> None:
        path = self.get_path(learner, day, turn_id)
        # Pending file first, because the writer may rename it to `path` concurrently.
        for file in path.with_suffix(PENDING_SUFFIX), path, path.with_suffix(REFERENCE_SUFFIX):
            file.unlink(missing_ok=True)

    def delete_directory(self, recording_directory: str) -> None:
        """Delete one learner's recordings. Does nothing if `recording_directory` is ""."""
        while recording_directory.isalnum() and (self._directory / recording_directory).is_dir():
            try:
                shutil.rmtree(self._directory / recording_directory)
            except OSError as error:
                if error.errno not in (errno.ENOENT, errno.ENOTEMPTY):  # the writer renamed a file
                    raise

    def _write_pending(self, path: Path, audio: Samples | bytes) -> None:
        pending_path = path.with_suffix(PENDING_SUFFIX)
        try:
            with suppress(FileNotFoundError):  # erased since it was queued
                with pending_path.open("r+b") as file:
                    file.write(audio if isinstance(audio, bytes) else encode_opus(audio))
                pending_path.replace(path)
            self.last_error = None
        except OSError as error:
            self.last_error = error
