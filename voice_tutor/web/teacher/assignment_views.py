"""What the assignment pages, the marking page and the grade sheet share: labels, counts and route dependencies."""

from collections import Counter
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, HTTPException

from voice_tutor.domain.assignment import Assignment, Work
from voice_tutor.domain.scene import LocalizedText
from voice_tutor.reports.assignments import SubjectCatalog
from voice_tutor.storage import assignments
from voice_tutor.web.dependencies import AppStateDependency
from voice_tutor.web.teacher.rendering import page_language, translate_text
from voice_tutor.web.teacher.routing import RowId

STATUS_LABELS = {"done": "Done", "started": "Only started", "skipped": "Only skipped", "not_started": "Not started"}


@dataclass(frozen=True)
class AssignmentLabels:
    """Formats assignments and work in the page's language. Templates get it as `labels`."""

    subjects: SubjectCatalog

    @staticmethod
    def localize_text(text: LocalizedText) -> str:
        return text.native if text.native and page_language.get() == "zh" else text.en

    def format_title(self, assignment: Assignment) -> str:
        title = self.localize_text(self.subjects.get_title(assignment))
        return translate_text("Talk: {title}", title=title) if assignment.kind == "topic" else title

    @staticmethod
    def format_requirement(assignment: Assignment) -> str:
        if assignment.minutes:
            return translate_text("Talk for {count} min", count=assignment.minutes)
        if assignment.kind == "placement":
            return translate_text("Say enough to get a level")
        return translate_text("Master the scene" if assignment.requires_mastery else "Finish the scene")

    @staticmethod
    def list_badges(work: Work) -> dict[str, str]:
        """Return the status of `work` and each flag that applies to it, keyed by CSS class."""
        flags = {
            (work.status, STATUS_LABELS[work.status]): True,
            ("late", "Late"): work.is_late,
            ("handed-in", "Handed in"): work.is_handed_in,
            ("former", "Left the class"): not work.is_assigned,
        }
        return {name: translate_text(label) for (name, label), is_set in flags.items() if is_set}

    @staticmethod
    def count_work(work_items: list[Work]) -> Counter[str]:
        """Count the current learners' work by status, and as "total", "late" and "marked"."""
        return Counter(
            key
            for work in work_items
            for key in ("total", work.status, "late" * work.is_late, "marked" * bool(work.mark))
            if work.is_assigned
        )


def create_labels(app_state: AppStateDependency) -> AssignmentLabels:
    """May parse scene files, so it must run on a worker thread, as a synchronous dependency does."""
    return AssignmentLabels(SubjectCatalog(app_state.factory.catalog))


async def _resolve_assignment(assignment_id: RowId, app_state: AppStateDependency) -> Assignment:
    if not (assignment := assignments.get_assignment(app_state.store.db, assignment_id)):
        raise HTTPException(404, "That assignment has been deleted.")
    return assignment


def get_owner_path(assignment: Assignment) -> str:
    """Return the path, under the teacher's prefix, of the page that lists `assignment`."""
    if assignment.learner_id:
        return f"/learners/{assignment.learner_id}#assignments"
    return f"/classes/{assignment.class_id}/assignments" if assignment.class_id else ""


RequestedAssignment = Annotated[Assignment, Depends(_resolve_assignment)]
RequestedLabels = Annotated[AssignmentLabels, Depends(create_labels)]
