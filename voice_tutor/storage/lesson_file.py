"""Encodes and validates lesson files: ZIP archives with one lesson as JSON, and its recordings.

A file is untrusted. It holds no row id, and its member names are only looked up, never used as paths.
"""

import json
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from typing import Annotated, Literal, Self
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from pydantic import Field, model_validator

from voice_tutor.domain.events import Action
from voice_tutor.domain.grammar_errors import ErrorType
from voice_tutor.domain.scene import StrictModel
from voice_tutor.errors import UserError
from voice_tutor.speech.audio import is_opus_recording
from voice_tutor.storage.connection import SECONDS_PER_DAY
from voice_tutor.storage.learners import MAX_NAME_LENGTH

SUFFIX = ".lesson"
FORMAT_NAME = "voice-tutor-lesson"
FORMAT_VERSION = 1
MANIFEST_NAME = "lesson.json"
MAX_FILE_BYTES = 20_000_000  # both zipped and unzipped
MAX_MANIFEST_BYTES = 2_000_000
MAX_TURNS = MAX_CORRECTIONS = 1000
MIN_TIMESTAMP = 1_577_836_800  # 2020-01-01
TOO_LARGE_MESSAGE = f"This file is over the limit of {MAX_FILE_BYTES // 10**6} MB or {MAX_TURNS:,} turns."
DAMAGED_MESSAGE = "This lesson file is damaged or cut short. Ask the learner to save and send it again."
FOREIGN_MESSAGE = f"This is not a lesson file. Choose a file that ends in {SUFFIX}, and unpack any archive first."

Timestamp = Annotated[float, Field(ge=MIN_TIMESTAMP, allow_inf_nan=False)]
Seconds = Annotated[float, Field(ge=-SECONDS_PER_DAY, le=SECONDS_PER_DAY)]
Count = Annotated[int, Field(ge=0, le=100_000)]
Score = Annotated[int, Field(ge=0, le=100)]
Text = Annotated[str, Field(max_length=10_000)]
Sentence = Annotated[str, Field(max_length=2000, pattern=r"\w")]
Label = Annotated[str, Field(max_length=200)]


class Edit(StrictModel):
    type: ErrorType
    wrong: Sentence
    right: Sentence
    start: Count


class Correction(StrictModel):
    said: Sentence
    better: Sentence
    question: Text
    is_drillable: bool
    edits: Annotated[list[Edit], Field(min_length=1, max_length=100)]

    @model_validator(mode="after")
    def _check_offsets(self) -> Self:
        if not all(self.said.lower().startswith(edit.wrong.lower(), edit.start) for edit in self.edits):
            raise ValueError("`wrong` is not at `start` in `said`")
        return self


class SpeechMetrics(StrictModel):
    """The columns of `deliveries`."""

    own: bool
    start_s: Seconds
    words: Count
    talk_s: Annotated[Seconds, Field(ge=0)]
    pauses: Count
    longest_run: Count
    pronunciation: Score | None
    flagged: list[Label]


class Turn(StrictModel):
    """The columns of `turns`, and the rows that belong to the turn."""

    at: Timestamp
    step: Label
    said: Text | None
    fluent_text: Text | None
    score: Score | None
    first_try_score: Score | None
    words: Count
    spoken_s: Annotated[Seconds, Field(ge=0)]
    model_sentence: Text
    action: Action
    reply: Text
    native_help: Text
    is_unaided: bool
    unaided_steps: list[Label]
    corrections: list[Correction]
    speech_metrics: SpeechMetrics | None
    has_recording: bool

    @model_validator(mode="after")
    def _check_answer(self) -> Self:
        if self.said is None and (self.corrections or self.words or (self.is_unaided and self.score is not None)):
            raise ValueError("a graded turn needs `said`")
        return self


class Lesson(StrictModel):
    """The columns of `lessons`."""

    kind: Literal["scene", "talk"]
    scene: Annotated[Label, Field(pattern=r"^[^/\\\x00-\x1f]+$")]
    seed: Annotated[int, Field(ge=0, le=2**53)]
    started: Timestamp
    updated: Timestamp
    completed: bool
    mastered: bool


class Manifest(StrictModel):
    learner_name: Annotated[str, Field(max_length=MAX_NAME_LENGTH)]
    student_id: Annotated[str, Field(max_length=MAX_NAME_LENGTH)]
    lesson: Lesson
    turns: Annotated[list[Turn], Field(min_length=1)]

    @property
    def corrections(self) -> list[Correction]:
        return [correction for turn in self.turns for correction in turn.corrections]


@dataclass(frozen=True)
class LessonFile:
    manifest: Manifest
    recordings: dict[int, bytes]  # Opus files by turn index


def encode_lesson_file(lesson_file: LessonFile) -> bytes:
    fields = {"format": FORMAT_NAME, "version": FORMAT_VERSION, **lesson_file.manifest.model_dump()}
    with ZipFile(output := BytesIO(), "w") as archive:
        archive.writestr(MANIFEST_NAME, json.dumps(fields, ensure_ascii=False, indent=1), ZIP_DEFLATED)
        for index, opus in lesson_file.recordings.items():
            archive.writestr(f"{index}.opus", opus)
    return output.getvalue()


def parse_lesson_file(data: bytes) -> LessonFile:
    """Raise `UserError` unless `data` is a whole, valid lesson file within the limits."""
    if len(data) > MAX_FILE_BYTES:
        raise UserError(TOO_LARGE_MESSAGE)
    with _open_archive(data) as archive:
        if MANIFEST_NAME not in archive.namelist():
            raise UserError(FOREIGN_MESSAGE)
        unzipped_bytes = sum(member.file_size for member in archive.infolist())
        if unzipped_bytes > MAX_FILE_BYTES or archive.getinfo(MANIFEST_NAME).file_size > MAX_MANIFEST_BYTES:
            raise UserError(TOO_LARGE_MESSAGE)
        manifest = _parse_manifest(_read_member(archive, MANIFEST_NAME))
        indices = [index for index, turn in enumerate(manifest.turns) if turn.has_recording]
        recordings = {index: _read_member(archive, f"{index}.opus") for index in indices}
    if not all(map(is_opus_recording, recordings.values())):
        raise UserError(DAMAGED_MESSAGE)
    return LessonFile(manifest, recordings)


@contextmanager
def _open_archive(data: bytes) -> Iterator[ZipFile]:
    """Convert each error from reading or validating the archive `data` to a `UserError`."""
    try:
        with ZipFile(BytesIO(data)) as archive:
            yield archive
    except (BadZipFile, zlib.error, EOFError, KeyError, OverflowError, RuntimeError, ValueError) as error:
        is_lesson_file = not data or MANIFEST_NAME.encode() in data
        raise UserError(DAMAGED_MESSAGE if is_lesson_file else FOREIGN_MESSAGE) from error


def _read_member(archive: ZipFile, name: str) -> bytes:
    """Decompress no more than the declared size. `zipfile` has no such bound for bzip2 or LZMA."""
    if (member := archive.getinfo(name)).compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        raise BadZipFile(f"unsupported compression of {name}")
    with archive.open(member) as file:
        return file.read(member.file_size)


def _parse_manifest(data: bytes) -> Manifest:
    fields = json.loads(data)
    if not isinstance(fields, dict) or fields.pop("format", None) != FORMAT_NAME:
        raise UserError(FOREIGN_MESSAGE)
    if (version := fields.pop("version")) != FORMAT_VERSION:
        is_newer = isinstance(version, int) and version > FORMAT_VERSION
        newer_message = "This file is from a newer Voice Tutor. Upgrade the kiosk to import it."
        raise UserError(newer_message if is_newer else DAMAGED_MESSAGE)
    manifest = Manifest.model_validate(fields)
    if len(manifest.turns) > MAX_TURNS or len(manifest.corrections) > MAX_CORRECTIONS:
        raise UserError(TOO_LARGE_MESSAGE)
    # A recording's date starts its retention period.
    timestamps = manifest.lesson.started, manifest.lesson.updated, *(turn.at for turn in manifest.turns)
    if max(timestamps) > time.time() + SECONDS_PER_DAY:
        raise UserError("This lesson is dated in the future. Check the clocks of the learner's computer and the kiosk.")
    return manifest
