"""Reads a learner's stored turns, to rebuild the lesson page and for exports."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sqlite_utils import Database

from voice_tutor.domain.grammar_errors import SentenceCorrection
from voice_tutor.storage.grammar_errors import parse_error_row
from voice_tutor.storage.learners import Learner
from voice_tutor.storage.recordings import RecordingStore

MAX_REFERENCE_SENTENCES = 500
_EXPORT_QUERY = """
    SELECT at, lesson_id, scene, step, said, score,
        (SELECT group_concat(type, ', ') FROM errors WHERE turn_id = turns.id),
        (SELECT group_concat(wrong || ' → ' || "right", ', ') FROM errors WHERE turn_id = turns.id),
        model_sentence, action, reply
    FROM lessons JOIN turns ON lesson_id = lessons.id
    WHERE lessons.learner_id = ? ORDER BY lessons.id, turns.id
"""


@dataclass(frozen=True)
class StoredTurn:
    learner_text: str | None
    reply: str
    native_help: str
    correction: SentenceCorrection | None
    hides_correction: bool  # the learner was cued to self-correct
    recording_path: Path | None
    model_sentence: str  # the corrected answer, or else the reference answer; "" if the turn is not graded


def list_stored_turns(
    db: Database, learner: Learner, lesson_id: int, recordings: RecordingStore | None
) -> list[StoredTurn]:
    """Return the turns of `lesson_id`, oldest first, without the greeting of each earlier resume."""
    rows = db["turns"].rows_where("learner_id = ? AND lesson_id = ?", [learner.id, lesson_id], order_by="id")
    return [
        StoredTurn(
            learner_text=row["said"],
            reply=row["reply"],
            native_help=row["native_help"],
            correction=_load_correction(db, row),
            hides_correction=row["action"] == "repeat",
            recording_path=path
            if recordings and (path := recordings.get_path(learner, row["day"], row["id"])).exists()
            else None,
            model_sentence=row["model_sentence"],
        )
        for index, row in enumerate(list(rows))
        if not (index and row["said"] is None and row["action"] == "open")
    ]


def _load_correction(db: Database, turn_row: dict[str, Any]) -> SentenceCorrection | None:
    """Merge the errors of `turn_row`, whose offsets are relative to their sentences, into one correction."""
    text, errors = turn_row["fluent_text"] or turn_row["said"] or "", []
    for row in db["errors"].rows_where("turn_id = ?", [turn_row["id"]], order_by="id"):
        if (offset := text.find(row["said"])) >= 0:
            error = parse_error_row(row)
            errors.append(replace(error, start=error.start + offset, end=error.end + offset))
    return SentenceCorrection(text, turn_row["model_sentence"], list(dict.fromkeys(errors))) if errors else None


def list_reference_sentences(db: Database, learner: Learner) -> list[str]:
    """Return the corrected or reference sentences of the latest turns of `learner`."""
    query = "SELECT model_sentence FROM turns WHERE learner_id = ? AND model_sentence != '' ORDER BY at DESC LIMIT ?"
    return [sentence for (sentence,) in db.execute(query, [learner.id, MAX_REFERENCE_SENTENCES])]


def get_turn_day(db: Database, learner: Learner, turn_id: int) -> str | None:
    """Return the date of `turn_id` as YYYY-MM-DD, or None if `learner` has no such turn."""
    query = "SELECT day FROM turns WHERE learner_id = ? AND id = ?"
    return next((day for (day,) in db.execute(query, [learner.id, turn_id]).fetchall()), None)


def iter_export_rows(db: Database, learner: Learner) -> Iterable[tuple[Any, ...]]:
    """Return one row for each turn of `learner`, with the columns of `_EXPORT_QUERY`."""
    return db.execute(_EXPORT_QUERY, [learner.id])
