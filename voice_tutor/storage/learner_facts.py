"""Stores the few facts about a learner that an LLM has noted in free conversation."""

from typing import Any

from sqlite_utils import Database

from voice_tutor.storage import erasure
from voice_tutor.storage.connection import format_day
from voice_tutor.storage.learners import Learner

MAX_FACTS = 12


def save_fact(db: Database, learner: Learner, text: str, now: float, turn_id: int) -> None:
    """Save `text`, which the turn `turn_id` stated, and keep only the newest `MAX_FACTS`."""
    query = "INSERT OR IGNORE INTO learner_facts (learner_id, turn_id, text, at) VALUES (?, ?, ?, ?)"
    db.execute(query, [learner.id, turn_id, text, now])
    for fact in list_facts(db, learner)[:-MAX_FACTS]:
        _delete_fact(db, learner, fact)


def list_facts(db: Database, learner: Learner) -> list[dict[str, Any]]:
    """Return each fact's `id`, `text` and `day`, oldest first."""
    rows = db.execute("SELECT id, text, at FROM learner_facts WHERE learner_id = ? ORDER BY id", [learner.id])
    return [{"id": fact_id, "text": text, "day": format_day(timestamp)} for fact_id, text, timestamp in rows]


def delete_facts(db: Database, learner: Learner, fact_ids: list[int]) -> None:
    """Delete those of `fact_ids` that are the learner's, with the traces that quote them."""
    facts = [fact for fact in list_facts(db, learner) if fact["id"] in fact_ids]
    with db.atomic():
        for fact in facts:
            _delete_fact(db, learner, fact)
            erasure.schedule_erasure(db)


def _delete_fact(db: Database, learner: Learner, fact: dict[str, Any]) -> None:
    db.execute("DELETE FROM learner_facts WHERE id = ?", [fact["id"]])
    db.execute(
        "UPDATE calls SET messages = '[]', reply = ''"
        " WHERE learner_id = :learner AND (instr(messages, :text) OR instr(reply, :text))",
        {"learner": learner.id, "text": fact["text"].rstrip(".")},
    )
