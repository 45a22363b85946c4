"""Loads learners' work on assignments from their lessons, and measures it."""

import json
from collections import defaultdict

from sqlite_utils import Database

from voice_tutor.content.toml_files import load_prompt_file
from voice_tutor.dialogue.talk import MAX_TURN_GAP_S
from voice_tutor.domain.assignment import Assignment, Attempt, Mark, Work
from voice_tutor.storage.assignments import list_assignments
from voice_tutor.storage.statistics import SPEECH_METRIC_COLUMNS, JsonObject

_WORK_QUERY = """
    WITH selected AS (SELECT * FROM assignments WHERE id IN (SELECT value FROM json_each(:assignment_ids))),
    pairs (assignment_id, learner_id, is_assigned) AS (
        SELECT selected.id, learners.id, 1 FROM selected JOIN learners USING (class_id)
            WHERE coalesce(learners.id = :learner_id, 1)
        UNION ALL SELECT id, learner_id, 1 FROM selected
        UNION ALL SELECT id, marks.learner_id, 0 FROM selected JOIN marks ON assignment_id = id)
    SELECT assignment_id, learner_id, name, coalesce(student_id, ''), max(is_assigned), value, comment, marked_at
    FROM pairs JOIN learners ON id = learner_id LEFT JOIN marks USING (assignment_id, learner_id)
    WHERE coalesce(id = :learner_id, is_archived != 1)
    GROUP BY assignment_id, learner_id ORDER BY max(is_assigned) DESC, length(student_id), student_id, key
"""
# A conversation's topic is the prefix of its first question's id.
_LESSONS_QUERY = """
    SELECT * FROM (
        SELECT learner_id, iif(kind = 'scene', 'scene', iif(scene = 'talk', 'topic', scene)) AS assignment_kind,
            iif(kind = 'scene', scene, (SELECT substr(step, 1, instr(step, '.') - 1) FROM turns
                WHERE lesson_id = lessons.id AND scene = 'talk' ORDER BY id LIMIT 1)) AS subject,
            id, updated, handed_in_at, completed, mastered
        FROM lessons WHERE learner_id IN (SELECT value FROM json_each(?)) AND updated >= ? AND kind IN ('scene', 'talk')
    ) ORDER BY coalesce(handed_in_at, updated), id
"""
_IN_LESSONS = "lesson_id IN (SELECT value FROM json_each(:lesson_ids))"
# A skip is stored as a command, so the tutor's reply identifies it. Only an answer has `words`.
_COUNTS_QUERY = f"""
    SELECT lesson_id, sum(words > 0), sum(action IN ('command', 'scene_end')
            AND EXISTS (SELECT 1 FROM json_each(:skip_replies) WHERE instr(reply, value) = 1)),
        sum(words * is_unaided),
        total(iif(words > 0, min(:max_gap_s, at - (SELECT at FROM turns AS earlier
            WHERE lesson_id = turns.lesson_id AND id < turns.id ORDER BY id DESC LIMIT 1)), 0))
    FROM turns WHERE {_IN_LESSONS} GROUP BY lesson_id
"""


def list_work(db: Database, assignments: list[Assignment], now: float, learner_id: int | None = None) -> list[Work]:
    """Return the work on `assignments`, in order, of `learner_id` or else of all who are not individually archived.

    A learner who has left an assignment's class is included only if they have a mark.
    """
    work_by_assignment: dict[int, list[Work]] = {assignment.id: [] for assignment in assignments}
    assignments_by_id = {assignment.id: assignment for assignment in assignments}
    parameters = {"assignment_ids": json.dumps(list(assignments_by_id)), "learner_id": learner_id}
    for assignment_id, member_id, name, student_id, is_assigned, *mark in db.execute(_WORK_QUERY, parameters):
        stored_mark = Mark(*mark) if mark[-1] is not None else None
        work = Work(assignments_by_id[assignment_id], member_id, name, student_id, bool(is_assigned), now, stored_mark)
        work_by_assignment[assignment_id].append(work)
    if work_items := [work for items in work_by_assignment.values() for work in items]:
        _load_attempts(db, work_items)
    return work_items


def _load_attempts(db: Database, work_items: list[Work]) -> None:
    """Append to the `attempts` of each of `work_items`."""
    work_by_key = defaultdict(list)
    for work in work_items:
        work_by_key[work.learner_id, work.assignment.kind, work.assignment.subject].append(work)
    learner_ids = json.dumps(list({work.learner_id for work in work_items}))
    rows = db.execute(_LESSONS_QUERY, [learner_ids, min(work.assignment.assigned_at for work in work_items)])
    matches = [
        (work, (lesson_id, updated, *other_columns))
        for learner_id, kind, subject, lesson_id, updated, *other_columns in rows
        for work in work_by_key.get((learner_id, kind, subject or ""), ())
        if updated >= work.assignment.assigned_at
    ]
    parameters = {
        "lesson_ids": json.dumps([columns[0] for _, columns in matches]),
        "skip_replies": json.dumps(load_prompt_file("phrases")["skipped"]),
        "max_gap_s": MAX_TURN_GAP_S,
    }
    counts_by_lesson = {lesson_id: counts for lesson_id, *counts in db.execute(_COUNTS_QUERY, parameters)}
    for work, columns in matches:
        work.attempts.append(Attempt(*columns, *counts_by_lesson.get(columns[0], (0, 0, 0, 0))))


def list_learner_work(db: Database, learner_id: int, now: float) -> list[Work]:
    """Return the learner's work on their class's assignments, their own, and any other that has their mark."""
    condition = (
        "learner_id = ?1 OR class_id = (SELECT class_id FROM learners WHERE id = ?1)"
        " OR id IN (SELECT assignment_id FROM marks WHERE learner_id = ?1)"
    )
    return list_work(db, list_assignments(db, condition, [learner_id]), now, learner_id)


def list_current_work(db: Database, learner_id: int, now: float) -> list[Work]:
    """Like `list_learner_work`, but without the assignments that start after `now`, which a learner does not see."""
    return [work for work in list_learner_work(db, learner_id, now) if work.mark or work.assignment.assigned_at <= now]


def list_class_work(db: Database, class_id: int, now: float) -> list[Work]:
    """Return the work on the class's assignments, and on the individual assignments of its members."""
    condition = "class_id = ?1 OR learner_id IN (SELECT id FROM learners WHERE class_id = ?1)"
    return list_work(db, list_assignments(db, condition, [class_id]), now)


def measure_work(db: Database, work: Work) -> JsonObject:
    """Return the totals of all attempts in `work`, with the fields of `SPEECH_METRIC_COLUMNS`."""
    turn_filter = f"turn_id IN (SELECT id FROM turns WHERE {_IN_LESSONS})"
    [row] = db.query(
        f"""SELECT * FROM (SELECT {SPEECH_METRIC_COLUMNS} FROM deliveries WHERE {turn_filter}),
        (SELECT count(*) AS error_count FROM errors WHERE {turn_filter}),
        (SELECT json_group_array(value) AS unaided_steps FROM turns, json_each(unaided_steps) WHERE {_IN_LESSONS}),
        (SELECT coalesce(sum(words), 0) AS word_count, total(spoken_s) AS speaking_s FROM turns WHERE {_IN_LESSONS})""",
        {"lesson_ids": json.dumps([attempt.lesson_id for attempt in work.attempts])},
    )
    error_rate = round(100 * row["error_count"] / row["word_count"], 1) if row["word_count"] else None
    return row | {"unaided_steps": json.loads(row["unaided_steps"]), "error_rate": error_rate}
