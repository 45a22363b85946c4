"""Queries the classes, learners and error rates that the teacher's lists show."""

import json
import unicodedata
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Literal

from sqlite_utils import Database

from voice_tutor.storage.statistics import SPEECH_METRIC_COLUMNS, JsonObject

LearnerGroup = Literal["all", "active", "no_class", "archived"]
_GROUP_FILTERS = {
    "all": "1",
    "active": "NOT learners.is_archived",
    "no_class": "NOT learners.is_archived AND class_id IS NULL",
    "archived": "learners.is_archived = 1",
}


@dataclass
class ErrorCounts:
    word_count: int = 0
    counts_by_type: Counter[str] = field(default_factory=Counter)

    def get_error_rate(self, error_type: str) -> float:
        """Return the errors of `error_type` per 100 words."""
        return 100 * self.counts_by_type[error_type] / max(self.word_count, 1)


def list_classes(db: Database) -> list[JsonObject]:
    return list(db["classes"].rows_where(order_by="name COLLATE NOCASE"))


def _select_learners(db: Database, condition: str, *parameters: object) -> list[JsonObject]:
    query = (
        "SELECT learners.id, key, learners.name, coalesce(student_id, '') AS student_id, class_id,"
        " coalesce(classes.name, '') AS class_name, level, learners.is_archived, pin_hash NOT NULL AS has_pin,"
        " (SELECT updated FROM lessons WHERE learner_id = learners.id AND answered ORDER BY updated DESC) AS practised"
        f" FROM learners LEFT JOIN classes ON classes.id = class_id WHERE NOT is_guest AND {condition}"
        " ORDER BY learners.is_archived, length(student_id), student_id, key"
    )
    return list(db.query(query, parameters))


def get_learner_rows(db: Database, learner_ids: list[int]) -> list[JsonObject]:
    """Return the name, student number, class and status of each of `learner_ids` that exists."""
    return _select_learners(db, "learners.id IN (SELECT value FROM json_each(?))", json.dumps(learner_ids))


def list_class_rows(db: Database, class_id: int) -> list[JsonObject]:
    """Like `get_learner_rows`, for the class's learners who are not individually archived."""
    return _select_learners(db, "class_id = ? AND learners.is_archived != 1", class_id)


def search_learner_rows(db: Database, group: LearnerGroup, text: str = "") -> list[JsonObject]:
    """Like `get_learner_rows`, for those in `group` whose name or student number contains `text`."""

    def normalize_term(term: str) -> str:
        return "".join(unicodedata.normalize("NFKC", term).replace("’", "'").casefold().split())

    term = normalize_term(text)
    rows = _select_learners(db, _GROUP_FILTERS[group])
    return [row for row in rows if not term or any(term in normalize_term(row[key]) for key in ("name", "student_id"))]


def get_learner_statistics(db: Database, learner_id: int, since: float) -> JsonObject:
    """Return the count of finished lessons, and the speech metrics and two commonest error types since `since`."""
    clause, parameters = "WHERE learner_id = ? AND at >= ?", [learner_id, since]
    [metrics] = db.query(f"SELECT {SPEECH_METRIC_COLUMNS} FROM deliveries {clause}", parameters)
    error_rows = db.execute(
        f"SELECT type FROM errors {clause} GROUP BY type ORDER BY count(*) DESC LIMIT 2", parameters
    )
    return metrics | {
        "error_types": [error_type for (error_type,) in error_rows],
        "finished": db["lessons"].count_where("learner_id = ? AND completed", [learner_id]),
    }


def count_errors_by_class(db: Database, since: float) -> defaultdict[int | None, ErrorCounts]:
    """Return the active learners' word and error counts since `since`, keyed by class id."""
    counts: defaultdict[int | None, ErrorCounts] = defaultdict(ErrorCounts)
    # CROSS JOIN makes `learners` the outer loop, so that both queries read only a covering index.
    clause = "ON learner_id = learners.id WHERE NOT is_guest AND NOT is_archived AND at >= ? GROUP BY class_id"
    for class_id, word_count in db.execute(
        f"SELECT class_id, sum(words) FROM learners CROSS JOIN turns {clause}", [since]
    ):
        counts[class_id].word_count = word_count
    query = f"SELECT class_id, type, count(*) FROM learners CROSS JOIN errors {clause}, type"
    for class_id, error_type, count in db.execute(query, [since]):
        counts[class_id].counts_by_type[error_type] = count
    return counts
