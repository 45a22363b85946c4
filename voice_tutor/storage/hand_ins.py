"""Matches lesson files to learners, stores them as lessons, and removes them again."""

import json
import unicodedata
from dataclasses import dataclass

from sqlite_utils import Database

from voice_tutor.domain.grammar_errors import SentenceCorrection
from voice_tutor.storage import erasure, learners, review_cards
from voice_tutor.storage.connection import format_day
from voice_tutor.storage.grammar_errors import Embedding, parse_error_row
from voice_tutor.storage.learners import Learner
from voice_tutor.storage.lesson_file import Correction, Lesson, LessonFile, Turn
from voice_tutor.storage.recordings import RecordingStore
from voice_tutor.storage.statistics import JsonObject

MAX_LISTED_HAND_INS = 100
SentenceAnalyses = dict[str, tuple[Embedding, bool]]  # the embedding and drillability, by corrected sentence


@dataclass(frozen=True)
class Candidate:
    id: int
    name: str
    student_id: str
    class_name: str


@dataclass(frozen=True)
class StoredLesson:
    id: int
    learner_id: int
    learner_name: str
    is_outdated: bool  # the learner resumed it after an earlier export, so the file has further turns


def list_candidates(db: Database) -> list[Candidate]:
    rows = db.execute(
        "SELECT learners.id, learners.name, coalesce(student_id, ''), coalesce(classes.name, '')"
        " FROM learners LEFT JOIN classes ON classes.id = class_id"
        " WHERE NOT (is_guest OR learners.is_archived OR coalesce(classes.is_archived, 0)) ORDER BY 4, key"
    )
    return [Candidate(*row) for row in rows]


def _fold_text(text: str) -> str:
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())


class LearnerMatcher:
    def __init__(self, candidates: list[Candidate]) -> None:
        self._entries = [(entry, _fold_text(entry.name), _fold_text(entry.student_id)) for entry in candidates]

    def match_learner(self, name: str, student_id: str) -> tuple[Candidate | None, list[Candidate]]:
        """Return the only learner whom `name` and `student_id` can mean, if any, and all who match either."""
        name, student_id = _fold_text(name), _fold_text(student_id)
        by_name = [entry for entry, other_name, _ in self._entries if other_name == name != learners.DEFAULT_NAME]
        by_number = [entry for entry, _, other_id in self._entries if student_id and other_id == student_id]
        if by_number:
            matches = [entry for entry in by_number if entry in by_name or not by_name]
        else:
            matches = by_name if len(by_name) == 1 and not (student_id and by_name[0].student_id) else []
        return matches[0] if len(matches) == 1 else None, list(dict.fromkeys(by_number + by_name))


def find_stored_lesson(db: Database, lesson: Lesson) -> StoredLesson | None:
    """Find `lesson` among all learners' lessons. Its start time, to the microsecond, and its seed identify it."""
    rows = db.execute(
        "SELECT lessons.id, learner_id, name, handed_in_at NOT NULL AND updated < :updated FROM lessons"
        " JOIN learners ON learners.id = learner_id WHERE started = :started AND scene = :scene AND seed = :seed",
        lesson.model_dump(),
    )
    return next((StoredLesson(*row) for row in rows.fetchall()), None)


def import_lesson(
    db: Database,
    learner_id: int,
    lesson_file: LessonFile,
    analyses: SentenceAnalyses,
    recordings: RecordingStore | None,
    retention_cutoff: str,
    now: float,
) -> None:
    """Store the turns of `lesson_file` that are not stored yet. Recordings before `retention_cutoff` are dropped."""
    lesson, turns = lesson_file.manifest.lesson, lesson_file.manifest.turns
    with db.atomic():
        db.execute("UPDATE learners SET name = name WHERE id = ?", [learner_id])  # takes the write lock before reading
        learner, stored = learners.get_learner(db, learner_id), find_stored_lesson(db, lesson)
        if not learner or (stored and not (stored.is_outdated and stored.learner_id == learner_id)):
            return
        columns = lesson.model_dump() | {"learner_id": learner_id, "trap_for": "", "answered": 1, "handed_in_at": now}
        if stored:
            db.table("lessons").update(lesson_id := stored.id, columns)
        else:
            lesson_id = _insert_row(db, "lessons", columns)
        [last_stored_at] = db.execute("SELECT max(at) FROM turns WHERE lesson_id = ?", [lesson_id]).fetchone()
        turn_ids = {
            index: _insert_turn(db, learner, lesson_id, turn, analyses)
            for index, turn in enumerate(turns)
            if turn.at > (last_stored_at or 0)
        }
        for index, opus in lesson_file.recordings.items():
            day = format_day(turns[index].at)
            if recordings and learner.profile.recordings and index in turn_ids and day >= retention_cutoff:
                recordings.save_recording(learner, day, turn_ids[index], opus)


def _insert_row(db: Database, table: str, row: JsonObject) -> int:
    """Insert `row` without `Table.insert`, which inspects the schema on each call. Its keys must be trusted."""
    query = f"INSERT INTO {table} ({', '.join(f'[{name}]' for name in row)}) VALUES ({', '.join('?' * len(row))})"
    return int(db.execute(query, list(row.values())).lastrowid or 0)


def _insert_turn(db: Database, learner: Learner, lesson_id: int, turn: Turn, analyses: SentenceAnalyses) -> int:
    shared_columns: JsonObject = {"learner_id": learner.id, "at": turn.at, "day": format_day(turn.at)}
    columns = turn.model_dump(exclude={"corrections", "speech_metrics", "has_recording"})
    columns |= {"lesson_id": lesson_id, "unaided_steps": json.dumps(turn.unaided_steps) if turn.unaided_steps else None}
    shared_columns["turn_id"] = turn_id = _insert_row(db, "turns", columns | shared_columns)
    if metrics := turn.speech_metrics:
        _insert_row(db, "deliveries", metrics.model_dump() | shared_columns | {"flagged": json.dumps(metrics.flagged)})
    for correction in turn.corrections:
        card_id = _get_or_create_card_id(db, learner, correction, analyses, turn.at)
        columns = shared_columns | {"card_id": card_id, "said": correction.said, "question": correction.question}
        for edit in correction.edits:
            _insert_row(db, "errors", columns | edit.model_dump())
        review_cards.refresh_cards(db, learner, [card_id])
    return turn_id


def _get_or_create_card_id(
    db: Database, learner: Learner, correction: Correction, analyses: SentenceAnalyses, missed_at: float
) -> int:
    """An existing card keeps its state, which may be more recent than `missed_at`."""
    query = "UPDATE cards SET missed = max(missed, ?) WHERE learner_id = ? AND better = ? RETURNING id"
    for (card_id,) in db.execute(query, [missed_at, learner.id, correction.better]).fetchall():
        return int(card_id)
    errors = [parse_error_row(edit.model_dump()) for edit in correction.edits]
    embedding, is_drillable = analyses[correction.better]
    sentence = SentenceCorrection(correction.said, correction.better, errors)
    return review_cards.upsert_card(
        db, learner, sentence, embedding, is_drillable and correction.is_drillable, missed_at
    )


def list_hand_ins(db: Database) -> list[JsonObject]:
    query = (
        "SELECT lessons.id, learner_id, name, scene, started, handed_in_at FROM lessons"
        " JOIN learners ON learners.id = learner_id WHERE handed_in_at NOT NULL ORDER BY handed_in_at DESC LIMIT ?"
    )
    return list(db.query(query, [MAX_LISTED_HAND_INS]))


def delete_hand_in(db: Database, learner: Learner, lesson_id: int, recordings: RecordingStore) -> None:
    """Erase `lesson_id` with its cards and recordings, if it is an imported lesson of `learner`."""
    lesson_filter = "id = ? AND learner_id = ? AND handed_in_at NOT NULL", [lesson_id, learner.id]
    if not db["lessons"].count_where(*lesson_filter):
        return
    with db.atomic():
        erasure.schedule_erasure(db)
        for turn_id, day in db.execute("SELECT id, day FROM turns WHERE lesson_id = ?", [lesson_id]).fetchall():
            review_cards.delete_turn_errors(db, learner, turn_id)
            recordings.delete_recording(learner, day, turn_id)
        db.table("lessons").delete_where(*lesson_filter)
