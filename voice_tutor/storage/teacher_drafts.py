"""Stores the scene editor's unpublished drafts."""

from dataclasses import astuple, dataclass

from sqlite_utils import Database


@dataclass(frozen=True)
class TeacherDraft:
    scene_id: str
    text: str  # TOML, which may be invalid
    base_digest: str  # of the published file when the draft was created; empty if there was none
    page_token: str  # identifies the page that saved last, which may save again without reloading


def list_drafts(db: Database) -> list[TeacherDraft]:
    return [TeacherDraft(**row) for row in db["teacher_drafts"].rows]


def get_draft(db: Database, scene_id: str) -> TeacherDraft | None:
    return next((TeacherDraft(**row) for row in db["teacher_drafts"].rows_where("scene_id = ?", [scene_id])), None)


def save_draft(db: Database, draft: TeacherDraft) -> None:
    with db.atomic():
        db.execute("REPLACE INTO teacher_drafts VALUES (?, ?, ?, ?)", astuple(draft))


def delete_draft(db: Database, scene_id: str) -> None:
    with db.atomic():
        db.execute("DELETE FROM teacher_drafts WHERE scene_id = ?", [scene_id])


def list_used_scene_ids(db: Database) -> set[str]:
    """Return the ids that drafts and lessons refer to. A new scene with one of them would inherit those records."""
    query = "SELECT scene_id FROM teacher_drafts UNION SELECT scene FROM drafted_scenes UNION SELECT scene FROM lessons"
    return {scene_id for (scene_id,) in db.execute(query)}
