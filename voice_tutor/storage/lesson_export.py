"""Reads one lesson from the database and the recordings, as a lesson file."""

import json
import unicodedata
from contextlib import suppress
from itertools import groupby
from typing import Any

from pydantic import BaseModel, ValidationError
from sqlite_utils import Database

from voice_tutor.errors import UserError
from voice_tutor.speech.audio import is_opus_recording
from voice_tutor.storage import lesson_file
from voice_tutor.storage.learners import MAX_NAME_LENGTH, Learner
from voice_tutor.storage.recordings import RecordingStore
from voice_tutor.storage.statistics import JsonObject

MAX_LISTED_LESSONS = 50
_EXPORTABLE_FILTER = "learner_id = ? AND answered AND kind IN ('scene', 'talk')"


def list_exportable_lessons(db: Database, learner: Learner) -> list[JsonObject]:
    """Return the latest scenes, conversations and placement interviews that have an answer, newest first."""
    query = (
        f"SELECT id, scene, updated, completed FROM lessons WHERE {_EXPORTABLE_FILTER} ORDER BY updated DESC LIMIT ?"
    )
    return list(db.query(query, [learner.id, MAX_LISTED_LESSONS]))


def export_lesson(db: Database, learner: Learner, lesson_id: int, student_id: str, recordings: RecordingStore) -> bytes:
    """Return the lesson file of `lesson_id`. An empty `student_id` stands for the stored one, if any."""
    if not (
        lesson := next(db["lessons"].rows_where(f"{_EXPORTABLE_FILTER} AND id = ?", [learner.id, lesson_id]), None)
    ):
        raise UserError("There is no such lesson to hand in.")
    student_id = unicodedata.normalize("NFKC", student_id).strip()
    if len(student_id) > MAX_NAME_LENGTH or not student_id.isprintable():
        raise UserError(f"A student number has at most {MAX_NAME_LENGTH} printable characters.")
    recordings.list_files([learner.recording_directory])  # waits for pending writes
    rows, audio_by_index = list(db["turns"].rows_where("lesson_id = ?", [lesson_id], order_by="id")), {}
    for index, row in enumerate(rows):
        with suppress(FileNotFoundError):
            if is_opus_recording(opus := recordings.get_path(learner, row["day"], row["id"]).read_bytes()):
                audio_by_index[index] = opus
    fields = {
        "learner_name": learner.name,
        "student_id": student_id or db.table("learners").get(learner.id)["student_id"] or "",
        "lesson": _select_fields(lesson_file.Lesson, lesson),
        "turns": [_load_turn(db, row, index in audio_by_index) for index, row in enumerate(rows)],
    }
    try:
        manifest = lesson_file.Manifest.model_validate(fields)
    except ValidationError as error:
        raise UserError(f"This lesson cannot be saved as a file: {error.errors()[0]['msg']}.") from error
    data = lesson_file.encode_lesson_file(lesson_file.LessonFile(manifest, audio_by_index))
    lesson_file.parse_lesson_file(data)  # raises if the teacher's kiosk would refuse it
    return data


def _select_fields(model: type[BaseModel], row: JsonObject) -> JsonObject:
    return {name: row[name] for name in model.model_fields}


def _load_turn(db: Database, row: JsonObject, has_recording: bool) -> JsonObject:
    error_rows = db.query(
        "SELECT errors.*, better, drillable AND NOT needs_recheck AS is_drillable"
        " FROM errors JOIN cards ON cards.id = card_id WHERE turn_id = ? ORDER BY errors.id",
        [row["id"]],
    )
    corrections = []
    for _, group in groupby(error_rows, lambda error: (error["said"], error["card_id"])):
        errors = list(group)
        edits = [_select_fields(lesson_file.Edit, error) for error in errors]
        corrections.append(_select_fields(lesson_file.Correction, errors[0] | {"edits": edits}))
    metrics = next(db["deliveries"].rows_where("turn_id = ?", [row["id"]]), None)
    related_fields: dict[str, Any] = {
        "unaided_steps": json.loads(row["unaided_steps"] or "[]"),
        "corrections": corrections,
        "speech_metrics": metrics
        and _select_fields(lesson_file.SpeechMetrics, metrics | {"flagged": json.loads(metrics["flagged"])}),
        "has_recording": has_recording,
    }
    return _select_fields(lesson_file.Turn, row | related_fields)
