"""Reads the corrections and looked-up words of a class's learners who are not individually archived."""

from sqlite_utils import Database

from voice_tutor.storage.statistics import JsonObject

_MEMBERS = "SELECT id FROM learners WHERE class_id = :class AND is_archived != 1"


def list_member_names(db: Database, class_id: int) -> list[str]:
    return [name for (name,) in db.execute(f"SELECT name FROM learners WHERE id IN ({_MEMBERS})", {"class": class_id})]


def list_trusted_errors(db: Database, class_id: int, since: float) -> list[JsonObject]:
    """Return the errors whose cards are drillable and checked, newest first. Struck and disputed ones have no row."""
    query = f"""SELECT errors.learner_id, turn_id, errors.type, wrong, "right", start, said, better
        FROM errors JOIN cards ON cards.id = card_id
        WHERE errors.learner_id IN ({_MEMBERS}) AND at >= :since AND drillable AND NOT needs_recheck
        ORDER BY turn_id DESC, errors.id"""
    return list(db.query(query, {"class": class_id, "since": since}))


def list_looked_up_words(db: Database, class_id: int, since: float) -> list[JsonObject]:
    """Return each word in its most looked-up sense, ranked by the number of learners who looked up any sense."""
    query = f"""WITH lookups AS (SELECT * FROM saved_words WHERE learner_id IN ({_MEMBERS}) AND at >= :since),
        senses AS (SELECT word, definition, chinese, example, count(*) AS sense_count FROM lookups GROUP BY 1, 2),
        totals AS (SELECT word, count(DISTINCT learner_id) AS learner_count FROM lookups GROUP BY word)
        SELECT word, definition, chinese, example, max(sense_count), learner_count FROM senses JOIN totals USING (word)
        GROUP BY word ORDER BY learner_count DESC, word"""
    return list(db.query(query, {"class": class_id, "since": since}))
