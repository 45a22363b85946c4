"""Stores the scenes that an LLM drafted for a learner. Every query is scoped to that learner."""

from collections.abc import Collection
from itertools import count

from sqlite_utils import Database

from voice_tutor.errors import UserError
from voice_tutor.storage import erasure
from voice_tutor.storage.learners import Learner

MAX_UNKEPT_COUNT = 3  # the latest drafts stay, so that they can be resumed, replayed or kept
MAX_KEPT_COUNT = 20


def save_draft(db: Database, learner: Learner, id_stem: str, toml_text: str, reserved_ids: Collection[str]) -> str:
    """Return the new scene's id: `id_stem`, numbered if `reserved_ids`, a draft or a past lesson has it."""
    with db.atomic():
        rows = db.execute(
            "SELECT scene FROM drafted_scenes WHERE learner_id = :id"
            " UNION SELECT scene FROM lessons WHERE learner_id = :id",
            {"id": learner.id},
        )
        used_ids = {*reserved_ids, *(scene_id for (scene_id,) in rows)}
        candidate_ids = (f"{id_stem}_{number}" if number > 1 else id_stem for number in count(1))
        scene_id = next(candidate_id for candidate_id in candidate_ids if candidate_id not in used_ids)
        db.execute(
            "INSERT INTO drafted_scenes (learner_id, scene, text) VALUES (?, ?, ?)", [learner.id, scene_id, toml_text]
        )
        db.execute(
            "DELETE FROM drafted_scenes WHERE id IN (SELECT id FROM drafted_scenes"
            " WHERE learner_id = ? AND NOT is_kept ORDER BY id DESC LIMIT -1 OFFSET ?)",
            [learner.id, MAX_UNKEPT_COUNT],
        )
    return scene_id


def list_drafts(db: Database, learner: Learner, kept_only: bool = False) -> dict[str, str]:
    """Return the TOML text of each of the learner's drafts by scene id, oldest first."""
    query = "SELECT scene, text FROM drafted_scenes WHERE learner_id = ? AND is_kept >= ? ORDER BY id"
    return dict(db.execute(query, [learner.id, kept_only]).fetchall())


def keep_draft(db: Database, learner: Learner, scene_id: str) -> None:
    _require_draft(db, learner, scene_id)
    if len(list_drafts(db, learner, kept_only=True).keys() - {scene_id}) >= MAX_KEPT_COUNT:
        raise UserError(f"A learner can keep {MAX_KEPT_COUNT} scenes. Delete one first.")
    with db.atomic():
        db.execute("UPDATE drafted_scenes SET is_kept = 1 WHERE learner_id = ? AND scene = ?", [learner.id, scene_id])


def delete_draft(db: Database, learner: Learner, scene_id: str) -> None:
    """Delete the scene. The records of its lessons stay."""
    _require_draft(db, learner, scene_id)
    with db.atomic():
        db.execute("DELETE FROM drafted_scenes WHERE learner_id = ? AND scene = ?", [learner.id, scene_id])
        erasure.schedule_erasure(db)


def _require_draft(db: Database, learner: Learner, scene_id: str) -> None:
    if scene_id not in (scene_ids := list_drafts(db, learner)):
        raise UserError(f"{learner.name} has no such scene. Their own scenes: {', '.join(scene_ids) or 'none'}.")
