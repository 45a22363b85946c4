"""Stores LLM calls, which serve as the trace log, the daily quota and the reply cache."""

import json
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from sqlite_utils import Database

from voice_tutor.domain.grammar_errors import SentenceCorrection
from voice_tutor.storage import grammar_errors, learner_facts
from voice_tutor.storage.connection import format_day, get_retention_cutoff
from voice_tutor.storage.learners import Learner
from voice_tutor.storage.store import Store

JsonObject = dict[str, Any]


class LlmCallRepository:
    """Scoped to one learner and lesson, so a cached reply never reaches another learner."""

    def __init__(self, store: Store, learner: Learner, clock: Callable[[], float]) -> None:
        self._store, self._db, self._learner, self._clock = store, store.db, learner, clock
        self.call_count = self.token_count = self._saved_count = 0
        self._validation_results: dict[str, JsonObject] = {}

    def get_daily_call_count(self) -> int:
        """Return the learner's calls today. Guests share one count, as anyone can create one."""
        if self._learner.is_guest:
            return self.get_total_call_count(guests_only=True)
        parameters = [self._learner.id, format_day(self._clock())]
        unsaved_count = self.call_count - self._saved_count
        return unsaved_count + self._db["calls"].count_where("learner_id = ? AND day = ?", parameters)

    def get_total_call_count(self, guests_only: bool = False) -> int:
        """Return all calls today, including those in progress and those of erased learners."""
        day, unsaved_calls = format_day(self._clock()), self._store.unsaved_llm_calls
        unsaved_count = unsaved_calls.count((day, True)) + (0 if guests_only else unsaved_calls.count((day, False)))
        query = "SELECT total(count) FROM call_counts WHERE day = ? AND is_guest >= ?"
        return unsaved_count + int(self._db.execute(query, [day, guests_only]).fetchone()[0])

    def increment_call_count(self) -> bool:
        """Count a call before it is made. Return False if storing the count has already failed."""
        self._store.unsaved_llm_calls.append(key := (format_day(self._clock()), self._learner.is_guest))

        def increment_count(db: Database) -> bool:
            with suppress(sqlite3.Error):
                with db.atomic():
                    db.execute(
                        "INSERT INTO call_counts VALUES (?, ?, 1) ON CONFLICT DO UPDATE SET count = count + 1", key
                    )
                self._store.unsaved_llm_calls.remove(key)
                return True
            return False

        if (save := self._store.submit(increment_count)).done() and not save.result():
            self._store.unsaved_llm_calls.remove(key)
            return False
        return True

    def record_call(self, trace: JsonObject) -> None:
        self.call_count += 1
        self.token_count += trace["tokens_in"] + trace["tokens_out"]
        now, validation_result = self._clock(), self._validation_results.get(trace["turn"], {})
        row = {"learner_id": self._learner.id, "at": now, "day": format_day(now)} | trace | validation_result

        def insert_call(db: Database) -> None:
            with suppress(sqlite3.Error):  # `TurnRepository` reports save failures
                db.table("calls").insert(row)
                self._saved_count += 1

        self._store.submit(insert_call)

    def record_validation(self, turn_key: str, validation_result: str, cache_key: str | None = None) -> None:
        """Store `validation_result` for `turn_key`. May run before or after `record_call`."""
        self._validation_results = {turn_key: {"ruling": validation_result, "cache_key": cache_key}}
        parameters = [validation_result, cache_key, self._learner.id, format_day(self._clock()), turn_key]

        def update_call(db: Database) -> None:
            with suppress(sqlite3.Error), db.atomic():
                db.execute(
                    "UPDATE calls SET ruling = ?, cache_key = ? WHERE id ="
                    " (SELECT max(id) FROM calls WHERE learner_id = ? AND day = ? AND turn = ?)",
                    parameters,
                )

        self._store.submit(update_call)

    def get_cached_reply(self, cache_key: str) -> str | None:
        query = "SELECT reply FROM calls WHERE learner_id = ? AND cache_key = ? AND outcome = 'ok'"
        return next((reply for (reply,) in self._db.execute(query, [self._learner.id, cache_key])), None)

    def list_learner_facts(self) -> list[str]:
        return [fact["text"] for fact in learner_facts.list_facts(self._db, self._learner)]

    def list_recent_corrections(self, error_type: str, since: float) -> list[SentenceCorrection]:
        return grammar_errors.list_recent_corrections(self._db, self._learner, error_type, since)


def delete_expired_calls(db: Database, now: float, retention_days: float) -> None:
    expired_filter = "day < ?", [get_retention_cutoff(now, retention_days)]
    with suppress(sqlite3.OperationalError):  # a full disk must not stop the lesson
        if db["calls"].count_where(*expired_filter):
            with db.atomic():
                db.execute(f"DELETE FROM calls WHERE {expired_filter[0]}", expired_filter[1])


def list_recent_calls(db: Database, learner: Learner, limit: int) -> list[JsonObject]:
    """Return the learner's last `limit` calls, oldest first."""
    rows = db["calls"].rows_where("learner_id = ?", [learner.id], order_by="id DESC", limit=limit)
    return [
        {key: value for key, value in row.items() if key not in ("learner_id", "cache_key")}
        | {key: json.loads(row[key]) for key in ("messages", "tool_calls")}
        | {"estimated": bool(row["estimated"])}
        for row in rows
    ][::-1]


def get_usage(db: Database, learner: Learner) -> JsonObject:
    """Return the call and token totals of the learner's unexpired calls."""
    [totals] = db.query(
        "SELECT count(*) AS calls, coalesce(sum(tokens_in + tokens_out), 0) AS tokens FROM calls WHERE learner_id = ?",
        [learner.id],
    )
    return dict(totals)
