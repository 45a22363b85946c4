"""The teacher's routes for marking a piece of work, and for a class's grade sheet."""

import time
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import Form, HTTPException, Response
from pydantic import BaseModel

from voice_tutor.domain.assignment import Assignment, Mark, Work
from voice_tutor.storage import assignment_work, assignments
from voice_tutor.storage.learners import Learner
from voice_tutor.storage.statistics import list_turns
from voice_tutor.storage.store import Database
from voice_tutor.web.app_state import AppState
from voice_tutor.web.dependencies import AppStateDependency
from voice_tutor.web.teacher.assignment_views import AssignmentLabels, RequestedAssignment, RequestedLabels
from voice_tutor.web.teacher.grade_sheet import XLSX_MEDIA_TYPE, build_grade_sheet
from voice_tutor.web.teacher.rendering import render_page, translate_text
from voice_tutor.web.teacher.routing import RequestedClass, RequestedLearner, create_router, redirect_to

MAX_MARK_LENGTH = 12
MAX_COMMENT_LENGTH = 1000
MAX_DISPLAYED_ATTEMPTS = 10
WORK_PATH = "/assignments/{assignment_id}/learners/{learner_id}"
router = create_router()


class MarkForm(BaseModel):
    value: str = ""
    comment: str = ""
    marked_at: float = 0  # of the mark that the page displayed
    goes_to_next: bool = False


def _find_work(db: Database, assignment: Assignment, learner: Learner) -> tuple[Work, list[Work]]:
    """Return the learner's work, and the marking queue: the work that has an attempt or is the learner's, in order."""
    work_items = assignment_work.list_work(db, [assignment], time.time())
    if not (own_work := assignment_work.list_work(db, [assignment], time.time(), learner.id)):
        raise HTTPException(404, "That learner does not have this assignment.")
    return own_work[0], [work for work in work_items if work.attempts or work.learner_id == learner.id]


def _find_next_work(queue: list[Work], learner: Learner) -> Work | None:
    learner_ids = [work.learner_id for work in queue]
    return next(iter(queue[learner_ids.index(learner.id) + 1 :]), None) if learner.id in learner_ids else None


async def _render_marking_page(
    app_state: AppState,
    assignment: Assignment,
    learner: Learner,
    labels: AssignmentLabels,
    status: int = 200,
    **context: Any,
) -> Response:
    def render_work(db: Database) -> Response:
        work, queue = _find_work(db, assignment, learner)
        metrics = assignment_work.measure_work(db, work)
        # An attempt with answers is displayed before any without, and otherwise the newest comes first.
        attempts = sorted(work.attempts, key=lambda attempt: (not attempt.answer_count, -attempt.updated))
        dialogues = [(attempt, list_turns(db, attempt.lesson_id)) for attempt in attempts[:MAX_DISPLAYED_ATTEMPTS]]
        for turn in (turn for _, turns in dialogues for turn in turns):
            turn["recorded"] = app_state.recording_store.get_path(learner, turn["day"], turn["id"]).exists()
        return render_page(
            "marking",
            status,
            work=work,
            learner=learner,
            next_work=_find_next_work(queue, learner),
            metrics=metrics,
            goals=labels.subjects.check_goals(assignment, metrics["unaided_steps"]),
            dialogues=dialogues,
            labels=labels,
            max_lengths={"value": MAX_MARK_LENGTH, "comment": MAX_COMMENT_LENGTH},
            **{"form": work.mark or Mark(), "error": ""} | context,
        )

    return await app_state.store.read(render_work)


@router.get(WORK_PATH)
async def get_marking_page(
    assignment: RequestedAssignment, learner: RequestedLearner, labels: RequestedLabels, app_state: AppStateDependency
) -> Response:
    return await _render_marking_page(app_state, assignment, learner, labels)


@router.post(WORK_PATH)
async def save_mark(
    assignment: RequestedAssignment,
    learner: RequestedLearner,
    form: Annotated[MarkForm, Form()],
    labels: RequestedLabels,
    app_state: AppStateDependency,
) -> Response:
    _, queue = await app_state.store.read(_find_work, assignment, learner)
    mark = Mark(form.value.strip(), form.comment.replace("\r\n", "\n").strip(), time.time())
    if len(mark.value) > MAX_MARK_LENGTH or len(mark.comment) > MAX_COMMENT_LENGTH:
        status = 400
        error = f"A mark can have at most {MAX_MARK_LENGTH} characters, and a comment {MAX_COMMENT_LENGTH}."
    elif await app_state.store.write(assignments.save_mark, assignment.id, learner.id, mark, form.marked_at):
        next_work = _find_next_work(queue, learner) if form.goes_to_next else None
        return redirect_to(f"/assignments/{assignment.id}" + (f"/learners/{next_work.learner_id}" if next_work else ""))
    else:
        status, error = 409, "This mark was changed in another tab. Save again to replace it with yours."
    return await _render_marking_page(app_state, assignment, learner, labels, status, form=mark, error=error)


@router.get("/classes/{class_id}/grades.xlsx")
async def download_grade_sheet(
    school_class: RequestedClass, labels: RequestedLabels, app_state: AppStateDependency
) -> Response:
    workbook = await app_state.store.read(build_grade_sheet, school_class.id, labels, time.time())
    file_name = quote(f"{school_class.name} {translate_text('Marks')}.xlsx", safe="")
    return Response(
        workbook, 200, {"content-disposition": f"attachment; filename*=UTF-8''{file_name}"}, XLSX_MEDIA_TYPE
    )
