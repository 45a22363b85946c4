"""Stores the words that a learner looks up, one row per word and sense, scheduled by FSRS."""

from dataclasses import astuple
from typing import Any

from sqlite_utils import Database

from voice_tutor.domain.vocabulary import DictionaryEntry, SavedWord
from voice_tutor.storage import review_cards
from voice_tutor.storage.connection import format_day
from voice_tutor.storage.learners import Learner

_ENTRY_COLUMNS = "word, definition, chinese, example"


def save_word(db: Database, learner: Learner, entry: DictionaryEntry, now: float, turn_id: int | None = None) -> int:
    """Save `entry`, make it due at `now`, and return its id. The first lookup after a review is an FSRS lapse."""
    with db.atomic():
        [[word_id, was_reviewed]] = db.execute(
            f"INSERT INTO saved_words (learner_id, turn_id, {_ENTRY_COLUMNS}, at, due) VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
            " ON CONFLICT (learner_id, word, definition) DO UPDATE SET chinese = excluded.chinese"
            " RETURNING id, due > at",
            [learner.id, turn_id, *astuple(entry), now, now],
        ).fetchall()
        if was_reviewed:
            review_cards.record_word_lapse(db, learner, word_id, now, "saved_words")
        db.execute("UPDATE saved_words SET at = ?, due = ? WHERE id = ?", [now, now, word_id])
    return int(word_id)


def count_due_words(db: Database, learner: Learner, now: float) -> tuple[int, float | None]:
    """Return the number of words due at `now`, and the next due time after `now`."""
    return review_cards.count_due_rows(db, "saved_words WHERE learner_id = ?", [learner.id], now)


def list_due_words(db: Database, learner: Learner, now: float, limit: int) -> list[SavedWord]:
    query = f"SELECT id, {_ENTRY_COLUMNS} FROM saved_words WHERE learner_id = ? AND due <= ? ORDER BY due, id LIMIT ?"
    rows = db.execute(query, [learner.id, now, limit])
    return [SavedWord(word_id, DictionaryEntry(*fields)) for word_id, *fields in rows]


def list_words(db: Database, learner: Learner) -> list[dict[str, Any]]:
    """Return all of the learner's words, the latest lookup first. `due` is a date."""
    query = f"SELECT {_ENTRY_COLUMNS}, due, reviews FROM saved_words WHERE learner_id = ? ORDER BY at DESC, id DESC"
    return [row | {"due": format_day(row["due"])} for row in db.query(query, [learner.id])]
