"""Strikes an error that the teacher marks as a false positive, and undoes that."""

import json
from collections.abc import Callable
from typing import Any

from sqlite_utils import Database

from voice_tutor.domain.events import ErrorRetracted
from voice_tutor.domain.grammar_errors import SentenceCorrection, group_errors_by_sentence
from voice_tutor.storage import review_cards
from voice_tutor.storage.grammar_errors import Embedding, parse_error_row
from voice_tutor.storage.learners import Learner
from voice_tutor.storage.recordings import RecordingStore

SentenceAnalyzer = Callable[[str], tuple[Embedding, bool]]
# A turn keeps its `strikes` rows until all are undone, because each may hold the schedule of the original card.
IN_EFFECT_FILTER = "NOT EXISTS (SELECT 1 FROM errors WHERE errors.id = error_id)"


def is_struck(db: Database, learner: Learner, error_id: int) -> bool:
    return bool(db["strikes"].count_where("error_id = ? AND learner_id = ?", [error_id, learner.id]))


def strike_error(
    db: Database, learner: Learner, error_id: int, analyze_sentence: SentenceAnalyzer, recordings: RecordingStore
) -> ErrorRetracted | None:
    """Delete the error and return the event for a running lesson, or None if `error_id` is not found."""
    with db.atomic():
        query = "DELETE FROM errors WHERE id = ? AND learner_id = ? RETURNING *"
        cursor = db.execute(query, [error_id, learner.id])
        if not (deleted_rows := cursor.fetchall()):
            return None
        row = dict(zip((column[0] for column in cursor.description), deleted_rows[0], strict=True))
        [card] = db.query(
            "SELECT better, drillable, needs_recheck, due, reviews, schedule FROM cards WHERE id = ?", [row["card_id"]]
        )
        [grade] = db.query("SELECT score, first_try_score, model_sentence FROM turns WHERE id = ?", [row["turn_id"]])
        db.execute(
            "INSERT OR IGNORE INTO strikes (learner_id, turn_id, error_id, error, card, grade)"
            " VALUES (?, ?, ?, ?, ?, ?)",
            [learner.id, row["turn_id"], error_id, *map(json.dumps, (row, card, grade))],
        )
        _rebuild_card(db, learner, row, _list_sentence_errors(db, row), analyze_sentence)
        _reset_grade(db, row["turn_id"])
        review_cards.refresh_cards(db, learner, [row["card_id"]])
    recordings.delete_reference_audio(learner, row["day"], row["turn_id"])
    return ErrorRetracted(row["said"], parse_error_row(row))


def undo_strike(
    db: Database, learner: Learner, error_id: int, analyze_sentence: SentenceAnalyzer, recordings: RecordingStore
) -> None:
    """Restore the error and its review card, and the turn's grade if no strike remains. Idempotent."""
    query = f"SELECT error FROM strikes WHERE error_id = ? AND learner_id = ? AND {IN_EFFECT_FILTER}"
    if not (strike := db.execute(query, [error_id, learner.id]).fetchall()):
        return
    row = json.loads(strike[0][0])
    other_rows, turn_id = _list_sentence_errors(db, row), row["turn_id"]
    turn_strikes = list(db["strikes"].rows_where("turn_id = ?", [turn_id], order_by="id"))
    with db.atomic():
        error_rows = sorted([*other_rows, row], key=lambda error_row: error_row["id"])
        card_id = _rebuild_card(db, learner, row, error_rows, analyze_sentence)
        db.table("errors").insert(row | {"learner_id": learner.id, "card_id": card_id})
        for turn_strike in turn_strikes:
            db.execute(
                "UPDATE cards SET drillable = :drillable, needs_recheck = :needs_recheck, due = :due,"
                " reviews = :reviews, schedule = :schedule WHERE id = :id AND better = :better AND schedule IS NULL",
                json.loads(turn_strike["card"]) | {"id": card_id},
            )
        review_cards.refresh_cards(db, learner, [error_row["card_id"] for error_row in other_rows])
        if db["strikes"].count_where(f"turn_id = ? AND {IN_EFFECT_FILTER}", [turn_id]):
            _reset_grade(db, turn_id)
        else:
            db.table("turns").update(turn_id, json.loads(turn_strikes[0]["grade"]))
            db.execute("DELETE FROM strikes WHERE turn_id = ?", [turn_id])
        review_cards.refresh_cards(db, learner, [card_id])
    recordings.delete_reference_audio(learner, row["day"], turn_id)


def _list_sentence_errors(db: Database, row: dict[str, Any]) -> list[dict[str, Any]]:
    return list(db["errors"].rows_where("turn_id = :turn_id AND said = :said", row, order_by="id"))


def _rebuild_card(
    db: Database,
    learner: Learner,
    row: dict[str, Any],
    error_rows: list[dict[str, Any]],
    analyze_sentence: SentenceAnalyzer,
) -> int:
    """Link the sentence of `row` to the card that corrects `error_rows`. Return its id, or 0 if there are none."""
    if not (errors := list(dict.fromkeys(map(parse_error_row, error_rows)))):
        return 0
    corrected_text = group_errors_by_sentence(row["said"], errors)[0].corrected_text
    correction = SentenceCorrection(row["said"], corrected_text, errors)
    card_id = review_cards.upsert_card(db, learner, correction, *analyze_sentence(corrected_text), row["at"])
    db.execute("UPDATE errors SET card_id = ? WHERE turn_id = ? AND said = ?", [card_id, row["turn_id"], row["said"]])
    return card_id


def _reset_grade(db: Database, turn_id: int) -> None:
    db.execute(
        "UPDATE turns SET score = NULL, first_try_score = NULL, model_sentence ="
        " coalesce((SELECT better FROM errors JOIN cards ON cards.id = card_id"
        " WHERE turn_id = turns.id ORDER BY errors.id), '') WHERE id = ?",
        [turn_id],
    )
