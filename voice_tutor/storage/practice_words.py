"""Stores mispronounced words. A word flagged in two lessons is added to the review."""

from sqlite_utils import Database

from voice_tutor.domain.speech_metrics import PracticeWord
from voice_tutor.storage import review_cards
from voice_tutor.storage.learners import Learner

MIN_LESSONS_FOR_REVIEW = 2
_RECURRING_FILTER = f"learner_id = ? AND lessons >= {MIN_LESSONS_FOR_REVIEW}"


def record_flagged_word(db: Database, learner: Learner, word: PracticeWord, lesson_id: int, now: float) -> None:
    query = "SELECT id FROM words WHERE learner_id = ? AND word = ? AND lesson_id != ?"
    for (word_id,) in db.execute(query, [learner.id, word.word, lesson_id]).fetchall():
        review_cards.record_word_lapse(db, learner, word_id, now)
    db.execute(
        "INSERT INTO words (learner_id, word, phrase, sound, lesson_id, due)"
        " VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (learner_id, word) DO UPDATE"
        " SET word = excluded.word, phrase = excluded.phrase, sound = excluded.sound,"
        " lessons = lessons + (lesson_id != excluded.lesson_id),"
        " lesson_id = excluded.lesson_id, due = excluded.due",
        [learner.id, word.word, word.phrase, word.sound, lesson_id, now],
    )


def list_due_words(db: Database, learner: Learner, now: float) -> list[PracticeWord]:
    rows = db.query(
        f"SELECT word, phrase, sound, id AS card FROM words WHERE {_RECURRING_FILTER} AND due <= ? ORDER BY due",
        [learner.id, now],
    )
    return [PracticeWord(**row) for row in rows]


def list_recurring_words(db: Database, learner: Learner) -> list[dict[str, object]]:
    query = f"SELECT word, phrase, sound, lessons FROM words WHERE {_RECURRING_FILTER}"
    return list(db.query(f"{query} ORDER BY lessons DESC, due DESC", [learner.id]))
