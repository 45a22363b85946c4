"""Selects a lesson's scene and initial state, from a checkpoint or for a new attempt."""

import random

from pydantic import TypeAdapter
from sqlite_utils import Database

from voice_tutor.dialogue.state import (
    DialogueState,
    bind_state_to_scene,
    is_state_compatible,
    select_elicitation_step_id,
)
from voice_tutor.domain.events import ErrorRetracted
from voice_tutor.domain.grammar_errors import ErrorType, SentenceCorrection, group_errors_by_sentence
from voice_tutor.domain.lesson import LessonConfig
from voice_tutor.domain.scene import Scene
from voice_tutor.storage.grammar_errors import (
    Embedding,
    filter_types_by_status,
    get_error_stats,
    parse_error_row,
    select_review_items,
)
from voice_tutor.storage.learners import Learner

CHECKPOINT_ADAPTER = TypeAdapter(DialogueState)
_SCENE_LESSON_FILTER = "learner_id = ? AND kind = 'scene'"


def has_history(db: Database, learner: Learner) -> bool:
    query = "SELECT 1 FROM lessons WHERE learner_id = ? LIMIT 1"
    return bool(db.execute(query, [learner.id]).fetchone())


def find_resumable_scene(db: Database, learner: Learner, config: LessonConfig, now: float) -> str | None:
    """Return the scene id of the learner's last lesson, if that lesson can be resumed."""
    for last_lesson in db["lessons"].rows_where("learner_id = ?", [learner.id], order_by="updated DESC", limit=1):
        is_recent = now - last_lesson["updated"] <= config.resume_s
        if last_lesson["checkpoint"] and last_lesson["kind"] == "scene" and is_recent:
            return str(last_lesson["scene"])
    return None


def list_stopped_scenes(db: Database, learner: Learner) -> list[str]:
    """Return the ids of the scenes whose last lesson was stopped with a checkpoint, which does not expire."""
    rows = db.execute(
        f"SELECT scene FROM lessons WHERE id IN (SELECT max(id) FROM lessons WHERE {_SCENE_LESSON_FILTER}"
        " GROUP BY scene) AND CASE WHEN json_valid(checkpoint) THEN json_extract(checkpoint, '$.mode') = 'stopped' END",
        [learner.id],
    )
    return [scene_id for (scene_id,) in rows]


def load_initial_state(
    db: Database,
    learner: Learner,
    scene: Scene,
    config: LessonConfig,
    scene_embeddings: Embedding,
    now: float,
    seed: int | None = None,
    force_restart: bool = False,
) -> tuple[DialogueState, int | None]:
    """Return the initial state and the resumed lesson's id (None if new). Writes nothing."""
    lesson_table, scene_filter = db["lessons"], (f"{_SCENE_LESSON_FILTER} AND scene = ?", [learner.id, scene.id])
    last_lesson = next(lesson_table.rows_where(*scene_filter, order_by="id DESC", limit=1), None)
    review_types, reminders = load_review_items(db, learner, config, scene_embeddings, now)
    state = _restore_checkpoint(scene, last_lesson["checkpoint"]) if last_lesson and not force_restart else None
    if last_lesson and state and (state.mode == "stopped" or now - last_lesson["updated"] <= config.resume_s):
        state.mode = "open" if state.mode == "stopped" else state.mode
        resumed_lesson_id = last_lesson["id"]
    else:
        if seed is None:  # the next seed selects the next scene version and text variants
            seed = last_lesson["seed"] + 1 if last_lesson else random.randrange(1000)
        elicitation_step = select_elicitation_step_id(
            scene, review_types, seed, _list_recent_elicited_types(db, learner)
        )
        state, resumed_lesson_id = DialogueState(seed, scene.steps[0].id, elicitation_step), None
        state.was_mastered = bool(lesson_table.count_where(f"{scene_filter[0]} AND mastered", scene_filter[1]))
    bind_state_to_scene(scene, state)
    state.review_types, state.past_corrections, state.speed = review_types, reminders, learner.profile.speed
    state.cue_history = list_recent_cues(db, learner, config, now)
    return state, resumed_lesson_id


def load_review_items(
    db: Database, learner: Learner, config: LessonConfig, embeddings: Embedding, now: float
) -> tuple[list[ErrorType], list[SentenceCorrection]]:
    """Return the error types to work on, and the past corrections that are nearest to `embeddings`."""
    eligible_types = filter_types_by_status(get_error_stats(db, learner, config, now), "review")
    return select_review_items(db, learner, eligible_types, embeddings)


def list_recent_cues(db: Database, learner: Learner, config: LessonConfig, now: float) -> list[tuple[ErrorType, float]]:
    query = "SELECT type, at FROM repeats WHERE learner_id = ? AND at > ?"
    return db.execute(query, [learner.id, now - config.cooldown_s]).fetchall()


def find_resumable_talk(
    db: Database, learner: Learner, scene: Scene, config: LessonConfig, now: float
) -> tuple[DialogueState | None, int | None]:
    """Return the state and the id of the learner's last conversation in `scene`, if it can be resumed."""
    talk_filter = "learner_id = ? AND kind = 'talk' AND scene = ?"
    for row in db["lessons"].rows_where(talk_filter, [learner.id, scene.id], order_by="id DESC", limit=1):
        if now - row["updated"] <= config.resume_s and (state := _restore_checkpoint(scene, row["checkpoint"])):
            return state, row["id"]
    return None, None


def list_talk_question_ids(db: Database, learner: Learner) -> list[str]:
    """Return the ids of the bank's questions that the learner has replied to, least recent first."""
    rows = db.execute(
        "SELECT step FROM lessons JOIN turns ON lessons.id = lesson_id"
        " WHERE lessons.learner_id = ? AND kind = 'talk' AND said NOT NULL GROUP BY step ORDER BY max(turns.id)",
        [learner.id],
    )
    return [question_id for (question_id,) in rows]


def list_retracted_errors(db: Database, lesson_id: int, state: DialogueState) -> list[ErrorRetracted]:
    """Return the errors in the checkpoint `state` that have since been deleted from the lesson `lesson_id`."""
    rows = db["errors"].rows_where("turn_id IN (SELECT id FROM turns WHERE lesson_id = ?)", [lesson_id])
    stored_errors = {(row["said"], parse_error_row(row)) for row in rows}
    return [
        ErrorRetracted(sentence.learner_text, error)
        for correction in state.corrections
        for sentence in group_errors_by_sentence(correction.learner_text, correction.errors)
        for error in sentence.errors
        if (sentence.learner_text, error) not in stored_errors
    ]


def _restore_checkpoint(scene: Scene, checkpoint: str | None) -> DialogueState | None:
    try:
        state = CHECKPOINT_ADAPTER.validate_json(checkpoint or "", by_name=True)
    except ValueError:
        return None
    return state if is_state_compatible(scene, state) else None


def _list_recent_elicited_types(db: Database, learner: Learner) -> list[str]:
    """Return the error types that recent lessons tried to elicit, newest first."""
    rows = db.execute("SELECT trap_for FROM lessons WHERE learner_id = ? ORDER BY updated DESC LIMIT 12", [learner.id])
    return [error_type for (error_type,) in rows if error_type]
