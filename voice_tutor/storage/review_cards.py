"""Stores corrected sentences as spaced-repetition cards, scheduled by FSRS."""

import json
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import numpy as np
from sqlite_utils import Database

from voice_tutor.domain.events import ReviewOutcome
from voice_tutor.domain.grammar_errors import ErrorType, SentenceCorrection
from voice_tutor.domain.lesson import ReviewCard
from voice_tutor.storage.grammar_errors import Embedding, get_latest_correction
from voice_tutor.storage.learners import Learner

if TYPE_CHECKING:
    import fsrs

SentenceCheck = Callable[[str, str], bool]  # whether a sentence is correct as the answer to a question
_LEARNER_ROW_FILTER = "learner_id = ? AND id = ?"
_REVIEWABLE_FILTER = "learner_id = ? AND drillable AND type NOT IN (SELECT value FROM json_each(?))"


def upsert_card(
    db: Database, learner: Learner, correction: SentenceCorrection, embedding: Embedding, is_drillable: bool, now: float
) -> int:
    """Insert or update the card for `correction`, make it due at `now`, and return its id."""
    [[card_id]] = db.execute(
        "INSERT INTO cards (learner_id, better, type, meaning, drillable, missed, due)"
        " VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (learner_id, better) DO UPDATE"
        " SET type = excluded.type, missed = excluded.missed, due = excluded.due,"
        " drillable = excluded.drillable, needs_recheck = 0 RETURNING id",
        [
            learner.id,
            correction.corrected_text,
            correction.errors[0].type,
            embedding.astype(np.float16).tobytes(),
            is_drillable,
            now,
            now,
        ],
    ).fetchall()
    return int(card_id)


def delete_turn_errors(db: Database, learner: Learner, turn_id: int) -> None:
    """Delete the errors of `turn_id`, and any card that no other error references."""
    query = "DELETE FROM errors WHERE learner_id = ? AND turn_id = ? RETURNING card_id"
    refresh_cards(db, learner, [card_id for (card_id,) in db.execute(query, [learner.id, turn_id]).fetchall()])


def refresh_cards(db: Database, learner: Learner, card_ids: list[int]) -> None:
    """Delete those of `card_ids` that no error references; recompute the others' due times."""
    for card_id in card_ids:
        orphan_filter, row_key = "NOT EXISTS (SELECT 1 FROM errors WHERE card_id = cards.id)", [learner.id, card_id]
        db.execute(f"DELETE FROM cards WHERE {_LEARNER_ROW_FILTER} AND {orphan_filter}", row_key)
        if schedule := _load_schedule(db, learner, "cards", card_id):
            due_at = min(_list_lapse_times(db, learner, card_id, schedule), default=schedule.due.timestamp())
            db.execute(f"UPDATE cards SET due = ? WHERE {_LEARNER_ROW_FILTER}", [due_at, *row_key])


def count_due_cards(
    db: Database, learner: Learner, mastered_types: list[ErrorType], now: float
) -> tuple[int, float | None]:
    """Return the number of cards due at `now`, and the next due time after `now`."""
    return count_due_rows(db, f"cards WHERE {_REVIEWABLE_FILTER}", [learner.id, json.dumps(mastered_types)], now)


def count_due_rows(db: Database, from_clause: str, parameters: list[object], now: float) -> tuple[int, float | None]:
    """Return the number of rows of `from_clause` due at `now`, and the next due time after `now`."""
    query = f"SELECT count(*) FILTER (WHERE due <= ?), min(due) FILTER (WHERE due > ?) FROM {from_clause}"
    due_count, next_due_at = db.execute(query, [now, now, *parameters]).fetchone()
    return due_count, next_due_at


def list_due_cards(
    db: Database, learner: Learner, mastered_types: list[ErrorType], now: float, limit: int
) -> list[ReviewCard]:
    rows = db.execute(
        f"SELECT id, reviews FROM cards WHERE {_REVIEWABLE_FILTER} AND due <= ? ORDER BY due LIMIT ?",
        [learner.id, json.dumps(mastered_types), now, limit],
    )
    return [
        ReviewCard(card_id, *get_latest_correction(db, learner, card_id), review_count)
        for card_id, review_count in rows.fetchall()
    ]


def record_review(db: Database, learner: Learner, review: ReviewOutcome, now: float) -> None:
    """Apply `review` to the FSRS schedule, or delete the card if the outcome is "disputed"."""
    import fsrs

    row_key = [learner.id, review.card_id]
    table = "saved_words" if review.is_saved_word else "words" if review.is_word else "cards"
    if review.outcome == "disputed":
        db.execute(f"DELETE FROM cards WHERE {_LEARNER_ROW_FILTER}", row_key)
        return
    schedule = _load_schedule(db, learner, table, review.card_id)
    # Lapses are rated at review time, so a withdrawn or deleted error does not affect FSRS.
    lapse_times = _list_lapse_times(db, learner, review.card_id, schedule) if schedule and table == "cards" else []
    schedule = schedule or fsrs.Card(review.card_id)
    for lapse_time in lapse_times:
        schedule = _apply_rating(schedule, False, lapse_time)
    schedule = _apply_rating(schedule, review.outcome == "remembered", now)
    db.execute(
        f"UPDATE {table} SET schedule = ?, due = ?, reviews = reviews + 1 WHERE {_LEARNER_ROW_FILTER}",
        [schedule.to_json(), schedule.due.timestamp(), *row_key],
    )


def record_word_lapse(db: Database, learner: Learner, word_id: int, now: float, table: str = "words") -> None:
    """Record an FSRS lapse for a reviewed word in `table` that was flagged or looked up again."""
    if schedule := _load_schedule(db, learner, table, word_id):
        schedule_json = _apply_rating(schedule, False, now).to_json()
        db.execute(f"UPDATE {table} SET schedule = ? WHERE {_LEARNER_ROW_FILTER}", [schedule_json, learner.id, word_id])


def _load_schedule(db: Database, learner: Learner, table: str, row_id: int) -> fsrs.Card | None:
    import fsrs

    query = f"SELECT schedule FROM {table} WHERE {_LEARNER_ROW_FILTER} AND schedule NOT NULL"
    rows = db.execute(query, [learner.id, row_id]).fetchall()
    return fsrs.Card.from_json(rows[0][0]) if rows else None


def _list_lapse_times(db: Database, learner: Learner, card_id: int, schedule: fsrs.Card) -> list[float]:
    """Return when the card's error recurred since its last review, once per role-play or conversation."""
    rows = db.execute(
        "SELECT min(errors.at) FROM errors JOIN turns ON turns.id = turn_id"
        " JOIN lessons ON lessons.id = lesson_id WHERE errors.learner_id = ? AND card_id = ?"
        " AND errors.at > ? AND kind IN ('scene', 'talk') GROUP BY lesson_id ORDER BY 1",
        [learner.id, card_id, schedule.last_review.timestamp() if schedule.last_review else 0],
    )
    return [lapse_time for (lapse_time,) in rows]


def _apply_rating(schedule: fsrs.Card, is_remembered: bool, now: float) -> fsrs.Card:
    import fsrs

    # No short-term learning steps, because the drill already repeats the sentence.
    scheduler = fsrs.Scheduler(learning_steps=(), relearning_steps=())
    rating = fsrs.Rating.Good if is_remembered else fsrs.Rating.Again
    return scheduler.review_card(schedule, rating, datetime.fromtimestamp(now, UTC))[0]


def list_cards(db: Database, learner: Learner) -> list[dict[str, object]]:
    return list(db.query("SELECT better, type, due, reviews FROM cards WHERE learner_id = ? ORDER BY id", [learner.id]))


def recheck_cards(db: Database, learner: Learner, is_correct: SentenceCheck) -> None:
    """Check once each card from an earlier corrector. One that is still wrong is kept, but no longer drilled."""
    rows = db.execute("SELECT id FROM cards WHERE learner_id = ? AND needs_recheck", [learner.id]).fetchall()
    results = [(_check_card(db, learner, card_id, is_correct), card_id) for (card_id,) in rows]
    # If the write fails, the check runs again at the next start.
    with suppress(sqlite3.OperationalError), db.atomic():
        db.conn.executemany("UPDATE cards SET drillable = ?, needs_recheck = 0 WHERE id = ?", results)


def _check_card(db: Database, learner: Learner, card_id: int, is_correct: SentenceCheck) -> bool:
    correction, question = get_latest_correction(db, learner, card_id)
    return is_correct(correction.corrected_text, question)


def list_drillable_cards(
    db: Database, learner: Learner, is_correct: SentenceCheck
) -> list[tuple[SentenceCorrection, str]]:
    """Return the latest correction and the error type of each drillable card. `db` may be read-only."""
    rows = db.execute("SELECT id, type, needs_recheck FROM cards WHERE learner_id = ? AND drillable", [learner.id])
    return [
        (get_latest_correction(db, learner, card_id)[0], error_type)
        for card_id, error_type, needs_recheck in rows.fetchall()
        if not needs_recheck or _check_card(db, learner, card_id, is_correct)
    ]
