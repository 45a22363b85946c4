"""Loads the records from which today's practice is planned."""

from datetime import datetime, time

from sqlite_utils import Database

from voice_tutor.dialogue.daily_practice import LearnerHistory, PastLesson
from voice_tutor.domain.lesson import LessonConfig
from voice_tutor.domain.talk import get_topic_id
from voice_tutor.storage.assignment_work import list_current_work
from voice_tutor.storage.grammar_errors import filter_types_by_status, get_error_stats
from voice_tutor.storage.learners import Learner
from voice_tutor.storage.statistics import list_unaided_steps

_LESSONS_QUERY = """
    SELECT kind, scene, seed, started, updated, answered, mastered,
        updated = (SELECT max(updated) FROM lessons WHERE learner_id = :learner) AS is_last,
        iif(json_valid(checkpoint), json_extract(checkpoint, '$.mode'), NULL) AS mode,
        iif(json_valid(checkpoint), json_extract(checkpoint, '$.talk.requested_subject'), NULL) AS requested_subject,
        iif(kind = 'talk', (SELECT step FROM turns WHERE lesson_id = lessons.id ORDER BY id LIMIT 1), '') AS first_step
    FROM lessons WHERE learner_id = :learner AND (kind = 'scene' OR scene = 'talk') ORDER BY updated, id
"""


def load_history(db: Database, learner: Learner, config: LessonConfig, now: float) -> LearnerHistory:
    """Return the history at `now`, with a `due_count` of 0."""
    midnight, lessons = datetime.combine(datetime.fromtimestamp(now), time()).timestamp(), []
    for row in db.query(_LESSONS_QUERY, {"learner": learner.id}):
        subject_id = row["scene"] if row["kind"] == "scene" else get_topic_id(row["first_step"] or "")
        # A conversation resumes only on a request for the same subject.
        has_checkpoint = row["mode"] not in (None, "stopped") and row["requested_subject"] in (None, subject_id)
        lessons.append(
            PastLesson(
                row["kind"],
                subject_id,
                row["seed"],
                row["updated"] - row["started"],
                bool(row["answered"]),
                bool(row["mastered"]),
                is_interrupted=bool(has_checkpoint and row["is_last"] and now - row["updated"] <= config.resume_s),
                was_stopped_today=row["mode"] == "stopped" and row["updated"] >= midnight,
            )
        )
    query = "SELECT total(updated - started) FROM lessons WHERE learner_id = ? AND kind = 'review' AND updated >= ?"
    pending = [work.assignment for work in list_current_work(db, learner.id, now) if work.is_pending]
    return LearnerHistory(
        learner.profile.level,
        lessons,
        [assignment.subject for assignment in pending if assignment.kind == "scene"],
        frozenset(filter_types_by_status(get_error_stats(db, learner, config, now), "review")),
        list_unaided_steps(db, learner),
        review_today_s=db.execute(query, [learner.id, midnight]).fetchone()[0],
        assigned_topic_ids=[assignment.subject for assignment in pending if assignment.kind == "topic"],
    )
