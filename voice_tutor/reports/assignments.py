"""Describes assignments for people: their titles, can-do goals, and a learner's record of them."""

from voice_tutor.content.scene_catalog import SceneCatalog
from voice_tutor.content.toml_files import load_prompt_file
from voice_tutor.content.topics import load_topics
from voice_tutor.domain.assignment import Assignment, Work
from voice_tutor.domain.scene import CanDoGoal, LocalizedText
from voice_tutor.storage.assignment_work import list_current_work
from voice_tutor.storage.statistics import JsonObject
from voice_tutor.storage.store import Database


class SubjectCatalog:
    """Everything that can be assigned. `titles` is keyed by (kind, subject)."""

    def __init__(self, scene_catalog: SceneCatalog) -> None:
        self.scenes = {scene.id: scene for scene in scene_catalog.load_outlines()[0]}
        self.titles = {
            **{("scene", scene.id): scene.title for scene in self.scenes.values()},
            **{("topic", topic.id): topic.title for topic in load_topics().values()},
            ("placement", ""): LocalizedText(**load_prompt_file("placement")["scene"]["title"]),
        }

    def is_available(self, assignment: Assignment) -> bool:
        return (assignment.kind, assignment.subject) in self.titles

    def get_title(self, assignment: Assignment) -> LocalizedText:
        """Derive the title from `assignment.subject` if its scene has been deleted."""
        fallback = LocalizedText(en=assignment.subject.replace("_", " ").capitalize())
        return self.titles.get((assignment.kind, assignment.subject), fallback)

    def check_goals(self, assignment: Assignment, unaided_step_ids: list[str]) -> list[tuple[CanDoGoal, bool]]:
        """Return each can-do goal of the assigned scene, and whether `unaided_step_ids` reach it."""
        scene = self.scenes.get(assignment.subject) if assignment.kind == "scene" else None
        return [(goal, goal.is_reached(unaided_step_ids)) for goal in scene.can_do] if scene else []

    def serialize_assignments(self, db: Database, learner_id: int, now: float) -> list[JsonObject]:
        """Return the learner's assignments as they appear on their page and in their export."""
        return list(map(self._serialize_work, list_current_work(db, learner_id, now)))

    def _serialize_work(self, work: Work) -> JsonObject:
        assignment, title = work.assignment, self.get_title(work.assignment)
        return {
            "kind": assignment.kind,
            "subject": assignment.subject,
            "title": {"en": title.en, "native": title.native},
            "due_date": assignment.due_date,
            "requires_mastery": assignment.requires_mastery,
            "minutes": assignment.minutes,
            "minutes_done": work.conversation_minutes if assignment.kind == "topic" else 0,
            "status": work.status,
            "to_do": work.is_pending and self.is_available(assignment),
            "is_late": work.is_late,
            "is_handed_in": work.is_handed_in,
            "mark": work.mark.value if work.mark else "",
            "comment": work.mark.comment if work.mark else "",
            "marked_at": work.mark and work.mark.marked_at,
        }
