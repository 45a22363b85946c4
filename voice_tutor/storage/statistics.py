"""Queries learner statistics and transcripts for the `progress` and `export` commands."""

import json
from collections import defaultdict
from typing import Any

from sqlite_utils import Database

from voice_tutor.domain.lesson import LessonConfig
from voice_tutor.storage import llm_calls, practice_words, review_cards, saved_words
from voice_tutor.storage.connection import format_day
from voice_tutor.storage.grammar_errors import ErrorTypeStats, filter_types_by_status, get_error_stats
from voice_tutor.storage.learners import Learner
from voice_tutor.storage.strikes import IN_EFFECT_FILTER

JsonObject = dict[str, Any]
MAX_EXAMPLES = 3
# Fluency excludes repetitions of the tutor (`own` = 0). Speech rate needs at least 3 words.
SPEECH_METRIC_COLUMNS = """
    count(*) AS answers,
    round(avg(start_s) FILTER (WHERE own), 1) AS start_s,
    round(60 * sum(words) FILTER (WHERE own AND words > 2)
        / sum(talk_s) FILTER (WHERE own AND words > 2)) AS words_per_minute,
    round(avg(pauses) FILTER (WHERE own), 2) AS pauses,
    round(avg(longest_run) FILTER (WHERE own), 1) AS longest_run,
    round(avg(pronunciation)) AS pronunciation
"""


def get_progress(db: Database, learner: Learner, config: LessonConfig, now: float) -> JsonObject:
    error_stats = get_error_stats(db, learner, config, now)
    due_count, next_due_at = review_cards.count_due_cards(
        db, learner, filter_types_by_status(error_stats, "mastered"), now
    )
    due_word_count, next_word_due_at = saved_words.count_due_words(db, learner, now)
    next_due_at = min(filter(None, [next_due_at, next_word_due_at]), default=None)
    days = _get_daily_stats(db, learner)
    scenes = db.query(
        "SELECT scene AS id, count(*) AS lessons, sum(completed) AS completed,"
        " max(mastered) AS mastered FROM lessons WHERE learner_id = ? AND kind = 'scene'"
        " AND answered GROUP BY scene",
        [learner.id],
    )
    return {
        "learner": learner.name,
        **learner.profile.model_dump(),
        # As released, `lessons` includes one that has just been opened. Reports show `answered_lessons`.
        "lessons": db["lessons"].count_where(
            "learner_id = ? AND (answered OR checkpoint NOT NULL AND updated >= ?)", [learner.id, now - config.resume_s]
        ),
        "answered_lessons": db["lessons"].count_where("learner_id = ? AND answered", [learner.id]),
        "days_practised": db.execute(
            "SELECT count(DISTINCT day) FROM turns WHERE learner_id = ? AND score NOT NULL"
            " AND (SELECT answered FROM lessons WHERE id = lesson_id)",
            [learner.id],
        ).fetchone()[0],
        "unaided_steps": list_unaided_steps(db, learner),
        "words": sum(day["words"] for day in days),
        "speaking_s": round(sum(day["speaking_s"] for day in days), 1),
        "language_model": llm_calls.get_usage(db, learner),
        "due": due_count,
        "next_due": next_due_at and format_day(next_due_at),
        "words_due": len(practice_words.list_due_words(db, learner, now)),
        "hard_words": practice_words.list_recurring_words(db, learner),
        "saved_words_due": due_word_count,
        "saved_words": saved_words.list_words(db, learner),
        "errors": [_summarize_error_type(db, learner, stats) for stats in error_stats],
        "scenes": [scene | {"mastered": bool(scene["mastered"])} for scene in scenes],
        "days": days,
    }


def list_unaided_steps(db: Database, learner: Learner) -> dict[str, list[str]]:
    """Return the ids of the steps that the learner has answered unaided in any lesson, by scene id."""
    rows = db.execute(
        "SELECT scene, json_group_array(DISTINCT value) FROM turns JOIN lessons ON lessons.id = lesson_id,"
        " json_each(unaided_steps) WHERE turns.learner_id = ? AND unaided_steps NOT NULL GROUP BY scene",
        [learner.id],
    )
    return {scene_id: sorted(json.loads(step_ids)) for scene_id, step_ids in rows}


def _summarize_error_type(db: Database, learner: Learner, stats: ErrorTypeStats) -> JsonObject:
    examples = db.query(
        'SELECT said, better, wrong, "right" FROM errors JOIN cards ON cards.id = card_id'
        " WHERE errors.learner_id = ? AND errors.type = ? ORDER BY at DESC LIMIT ?",
        [learner.id, stats.type, MAX_EXAMPLES],
    )
    return {
        "type": stats.type,
        "count": stats.count,
        "last": format_day(stats.last_error_at),
        "status": stats.status,
        "right_uses": stats.correct_use_count,
        "examples": list(examples),
    }


def _get_daily_stats(db: Database, learner: Learner) -> list[JsonObject]:
    errors_by_day: dict[str, dict[str, int]] = defaultdict(dict)
    for day, error_type, count in db.execute(
        "SELECT day, type, count(*) FROM errors WHERE learner_id = ? GROUP BY day, type", [learner.id]
    ):
        errors_by_day[day][error_type] = count
    rows = db.query(
        "SELECT day, sum(words) AS words, round(sum(spoken_s), 1) AS speaking_s FROM turns"
        " WHERE learner_id = ? AND (SELECT answered FROM lessons WHERE id = lesson_id) GROUP BY day ORDER BY day",
        [learner.id],
    )
    query = f"SELECT day, {SPEECH_METRIC_COLUMNS} FROM deliveries WHERE learner_id = ? GROUP BY day"
    metrics_by_day = {row.pop("day"): row for row in db.query(query, [learner.id])}
    return [row | {"errors": errors_by_day[row["day"]], "delivery": metrics_by_day.get(row["day"])} for row in rows]


def list_transcripts(db: Database, learner: Learner, limit: int = -1, answered_only: bool = False) -> list[JsonObject]:
    """Return up to `limit` lessons (-1 for all) with their turns and errors, newest first."""
    lessons = db.query(
        "SELECT id, kind, scene, started, completed, mastered, handed_in_at FROM lessons"
        " WHERE learner_id = ? AND (answered OR NOT ?) ORDER BY id DESC LIMIT ?",
        [learner.id, answered_only, limit],
    )
    return [lesson | {"turns": list_turns(db, lesson["id"])} for lesson in list(lessons)]


def sample_transcripts(db: Database, learners: list[Learner], count: int) -> list[JsonObject]:
    """Return up to `count` random lessons that contain at least one answer."""
    lessons = db.query(
        "SELECT lessons.id, name AS learner, kind, scene, started, completed FROM lessons"
        " JOIN learners ON learners.id = learner_id"
        " WHERE learner_id IN (SELECT value FROM json_each(?))"
        " AND answered ORDER BY random() LIMIT ?",
        [json.dumps([learner.id for learner in learners]), count],
    )
    return [lesson | {"turns": list_turns(db, lesson["id"])} for lesson in list(lessons)]


def list_turns(db: Database, lesson_id: int) -> list[JsonObject]:
    rows = db.query(
        "SELECT id, at, day, step, said, score, spoken_s, model_sentence, action, reply,"
        " (SELECT json_group_array(json_object('id', id, 'type', type,"
        " 'wrong', wrong, 'right', \"right\"))"
        "  FROM errors WHERE turn_id = turns.id) AS errors,"
        " (SELECT json_group_array(json_object('id', error_id, 'type', json_extract(error, '$.type'),"
        " 'wrong', json_extract(error, '$.wrong'), 'right', json_extract(error, '$.right')))"
        f"  FROM strikes WHERE turn_id = turns.id AND {IN_EFFECT_FILTER}) AS struck_errors,"
        " coalesce((SELECT json_object('start_s', start_s, 'words', words, 'talk_s', talk_s,"
        " 'pauses', pauses, 'longest_run', longest_run, 'pronunciation', pronunciation,"
        " 'flagged', json(flagged)) FROM deliveries WHERE turn_id = turns.id), 'null') AS delivery"
        " FROM turns WHERE lesson_id = ? ORDER BY id",
        [lesson_id],
    )
    return [row | {key: json.loads(row[key]) for key in ("errors", "struck_errors", "delivery")} for row in rows]
