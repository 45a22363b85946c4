"""Computes a learner's grammar error statistics and selects errors for review."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import numpy.typing as npt
from sqlite_utils import Database

from voice_tutor.domain.grammar_errors import ErrorType, GrammarError, SentenceCorrection
from voice_tutor.domain.lesson import LessonConfig
from voice_tutor.domain.scene import PLACEHOLDER_PATTERN
from voice_tutor.storage.connection import SECONDS_PER_DAY
from voice_tutor.storage.learners import Learner

Embedding = npt.NDArray[np.float32]
FREQUENT_TYPE_COUNT = MAX_EXAMPLES = 3
MAX_CANDIDATE_CARDS = 500  # only the most recently missed cards are compared
MIN_SIMILARITY = 0.45  # cosine; a card below it is unrelated to the scene


@dataclass(frozen=True)
class ErrorTypeStats:
    type: ErrorType
    count: int
    last_error_at: float
    correct_use_count: int  # unprompted, since the last error
    status: Literal["review", "mastered", "rare", "old"]


def get_error_stats(db: Database, learner: Learner, config: LessonConfig, now: float) -> list[ErrorTypeStats]:
    """Return the statistics of each error type, most frequent first."""
    error_stats = []
    for error_type, error_count, last_error_at in db.execute(
        "SELECT type, count(*), max(at) FROM errors WHERE learner_id = ?"
        " GROUP BY type ORDER BY count(*) DESC, max(at) DESC",
        [learner.id],
    ).fetchall():
        use_count, day_count = db.execute(
            "SELECT count(*), count(DISTINCT day) FROM uses WHERE learner_id = ? AND type = ? AND at > ?",
            [learner.id, error_type, last_error_at],
        ).fetchone()
        status: Literal["review", "mastered", "rare", "old"] = "review"
        if use_count >= config.uses_to_master and day_count >= config.days_to_master:
            status = "mastered"
        elif error_count < config.errors_to_review:
            status = "rare"
        elif now - last_error_at > config.review_days * SECONDS_PER_DAY:
            status = "old"
        error_stats.append(ErrorTypeStats(error_type, error_count, last_error_at, use_count, status))
    return error_stats


def filter_types_by_status(error_stats: list[ErrorTypeStats], status: str) -> list[ErrorType]:
    return [stats.type for stats in error_stats if stats.status == status]


def select_review_items(
    db: Database, learner: Learner, eligible_types: list[ErrorType], scene_embeddings: Embedding
) -> tuple[list[ErrorType], list[SentenceCorrection]]:
    """Return the error types to review, and the corrections nearest to `scene_embeddings`."""
    rows = db.execute(
        "SELECT id, type, meaning FROM cards WHERE learner_id = ? AND drillable ORDER BY missed DESC LIMIT ?",
        [learner.id, MAX_CANDIDATE_CARDS if eligible_types else 0],
    )
    similarities = {
        card_id: float((scene_embeddings @ np.frombuffer(embedding, np.float16).astype(np.float32)).max())
        for card_id, error_type, embedding in rows
        if error_type in eligible_types
    }
    nearest_ids = sorted(similarities, key=lambda card_id: -similarities[card_id])[:MAX_EXAMPLES]
    corrections = [
        get_latest_correction(db, learner, card_id)[0]
        for card_id in nearest_ids
        if similarities[card_id] >= MIN_SIMILARITY
    ]
    similar_types = [correction.errors[0].type for correction in corrections]
    review_types = [
        error_type
        for index, error_type in enumerate(eligible_types)
        if index < FREQUENT_TYPE_COUNT or error_type in similar_types
    ]
    return review_types, corrections


def get_latest_correction(db: Database, learner: Learner, card_id: int) -> tuple[SentenceCorrection, str]:
    """Return the latest correction for `card_id`, and the question that it answered."""
    rows = list(
        db.query(
            "SELECT errors.*, better FROM errors JOIN cards ON cards.id = card_id"
            " WHERE cards.learner_id = :learner AND card_id = :card AND turn_id ="
            " (SELECT turn_id FROM errors WHERE card_id = :card ORDER BY id DESC LIMIT 1)"
            " ORDER BY errors.id",
            {"card": card_id, "learner": learner.id},
        )
    )
    first_row = rows[0]
    # Deduplicate, because a turn may contain the same sentence twice.
    errors = dict.fromkeys(parse_error_row(row) for row in rows if row["said"] == first_row["said"])
    # Schema m004 stored some questions as unrendered templates.
    question = "" if PLACEHOLDER_PATTERN.search(first_row["question"]) else first_row["question"]
    return SentenceCorrection(first_row["said"], first_row["better"], list(errors)), question


def list_recent_corrections(db: Database, learner: Learner, error_type: str, since: float) -> list[SentenceCorrection]:
    """Return the latest corrections of `error_type`, or of any type if it is ""."""
    rows = db.execute(
        "SELECT card_id FROM errors WHERE learner_id = ? AND ? IN ('', type) AND at >= ?"
        " GROUP BY card_id ORDER BY max(at) DESC LIMIT ?",
        [learner.id, error_type, since, MAX_EXAMPLES],
    )
    return [get_latest_correction(db, learner, card_id)[0] for (card_id,) in rows.fetchall()]


def parse_error_row(row: dict[str, Any]) -> GrammarError:
    start = row["start"]
    return GrammarError(row["type"], row["wrong"], row["right"], start, start + len(row["wrong"]))
