"""The teacher's routes that create, list, edit and delete assignments."""

import time
from dataclasses import replace
from datetime import date, datetime
from itertools import groupby
from typing import Annotated, Any, cast

from fastapi import Form, HTTPException, Request, Response
from pydantic import BaseModel

from voice_tutor.domain.assignment import Assignment, AssignmentKind
from voice_tutor.errors import UserError
from voice_tutor.storage import assignment_work, assignments, classes
from voice_tutor.storage.classes import SchoolClass
from voice_tutor.storage.connection import format_day
from voice_tutor.storage.store import Database
from voice_tutor.web.app_state import AppState
from voice_tutor.web.dependencies import AppStateDependency
from voice_tutor.web.teacher.assignment_views import (
    AssignmentLabels,
    RequestedAssignment,
    RequestedLabels,
    get_owner_path,
)
from voice_tutor.web.teacher.rendering import render_page
from voice_tutor.web.teacher.routing import (
    FormField,
    RequestedClass,
    RequestedLearner,
    RowId,
    create_router,
    redirect_to,
)

MAX_MINUTES = 120
YEAR_RANGE = range(2000, 2100)
router = create_router()


class AssignmentForm(BaseModel):
    """The fields as they were typed."""

    subject: str = ""  # "KIND:SUBJECT"
    requirement: str = "finished"
    minutes: str = "5"
    start_date: str = ""
    due_date: str = ""
    version: int = 0


PostedForm = Annotated[AssignmentForm, Form()]


def _parse_date(text: str) -> str:
    try:
        if (parsed := date.fromisoformat(text)).year in YEAR_RANGE:
            return parsed.isoformat()
    except ValueError:
        pass
    raise UserError("A date must look like 2027-03-15, with a year from 2000 to 2099.")


def _apply_form(assignment: Assignment, form: AssignmentForm) -> Assignment:
    """Return `assignment` with the dates and the requirement in `form`. An unchanged start date keeps its time."""
    start_date = _parse_date(form.start_date or str(date.today()))
    due_date = form.due_date and _parse_date(form.due_date)
    if due_date and due_date < start_date:
        raise UserError("The due date is before the start date.")
    is_topic = assignment.kind == "topic"
    if is_topic and form.minutes.strip() not in map(str, range(1, MAX_MINUTES + 1)):
        raise UserError(f"The minutes of talk must be a whole number from 1 to {MAX_MINUTES}.")
    is_start_kept = start_date == format_day(assignment.assigned_at)
    return replace(
        assignment,
        assigned_at=assignment.assigned_at if is_start_kept else datetime.fromisoformat(start_date).timestamp(),
        due_date=due_date,
        requires_mastery=assignment.kind == "scene" and form.requirement == "mastered",
        minutes=int(form.minutes) if is_topic else 0,
        version=form.version,
    )


async def _create_assignment(app_state: AppState, labels: AssignmentLabels, form: AssignmentForm, **owner: Any) -> int:
    """`owner` is the `class_id` or the `learner_id`."""
    kind, _, subject = form.subject.partition(":")
    if (kind, subject) not in labels.subjects.titles:
        raise UserError("Choose a scene, a talk topic or the placement from the list.")
    assignment = _apply_form(Assignment(cast("AssignmentKind", kind), subject, 0, **owner), form)
    return await app_state.store.write(assignments.create_assignment, assignment)


def _create_blank_form(subject: str = "") -> AssignmentForm:
    return AssignmentForm(subject=subject, start_date=str(date.today()))


async def _render_class_page(
    app_state: AppState, school_class: SchoolClass, labels: AssignmentLabels, form: AssignmentForm, error: str = ""
) -> Response:
    def render_assignments(db: Database) -> Response:
        work_items = assignment_work.list_class_work(db, school_class.id, time.time())
        counts = {key: labels.count_work(list(group)) for key, group in groupby(work_items, lambda w: w.assignment.id)}
        class_assignments = assignments.list_assignments(db, "class_id = ?", [school_class.id])
        return render_page(
            "assignments",
            400 if error else 200,
            school_class=school_class,
            rows=[(assignment, counts.get(assignment.id, labels.count_work([]))) for assignment in class_assignments],
            individual_work=[work for work in work_items if work.assignment.learner_id],
            labels=labels,
            form=form,
            error=error,
        )

    return await app_state.store.read(render_assignments)


@router.get("/classes/{class_id}/assignments")
async def get_class_page(
    school_class: RequestedClass, labels: RequestedLabels, app_state: AppStateDependency, subject: str = ""
) -> Response:
    return await _render_class_page(app_state, school_class, labels, _create_blank_form(subject))


@router.post("/classes/{class_id}/assignments")
async def assign_to_class(
    school_class: RequestedClass, form: PostedForm, labels: RequestedLabels, app_state: AppStateDependency
) -> Response:
    try:
        assignment_id = await _create_assignment(app_state, labels, form, class_id=school_class.id)
    except UserError as error:
        return await _render_class_page(app_state, school_class, labels, form, str(error))
    return redirect_to(f"/classes/{school_class.id}/assignments#assignment-{assignment_id}")


@router.get("/learners/{learner_id}/assignments")
async def get_individual_form(learner: RequestedLearner, labels: RequestedLabels) -> Response:
    return render_page("individual_assignment", learner=learner, labels=labels, form=_create_blank_form(), error="")


@router.post("/learners/{learner_id}/assignments")
async def assign_to_learner(
    learner: RequestedLearner, form: PostedForm, labels: RequestedLabels, app_state: AppStateDependency
) -> Response:
    try:
        await _create_assignment(app_state, labels, form, learner_id=learner.id)
    except UserError as error:
        return render_page("individual_assignment", 400, learner=learner, labels=labels, form=form, error=str(error))
    return redirect_to(f"/learners/{learner.id}#assignments")


@router.post("/learners/{learner_id}/assignments/withdraw")
async def withdraw_from_learner(learner: RequestedLearner, request: Request, app_state: AppStateDependency) -> Response:
    """Delete each individual assignment that the form lists as `listed`, and whose `keep_ID` box is unticked."""
    form = await request.form()
    withdrawn_ids = [
        assignment.id
        for assignment in assignments.list_assignments(app_state.store.db, "learner_id = ?", [learner.id])
        if str(assignment.id) in form.getlist("listed") and f"keep_{assignment.id}" not in form
    ]
    if not await app_state.store.write(assignments.delete_assignments, withdrawn_ids, 0):
        raise HTTPException(409, "Nothing was withdrawn. Delete a marked assignment on its own page.")
    return redirect_to(f"/learners/{learner.id}#assignments")


async def _render_assignment_page(
    app_state: AppState, assignment: Assignment, labels: AssignmentLabels, status: int = 200, **context: Any
) -> Response:
    def render_assignment(db: Database) -> Response:
        work_items = assignment_work.list_work(db, [assignment], time.time(), assignment.learner_id)
        stored_form = AssignmentForm(
            requirement="mastered" if assignment.requires_mastery else "finished",
            minutes=str(assignment.minutes),
            start_date=format_day(assignment.assigned_at),
            due_date=assignment.due_date,
        )
        return render_page(
            "assignment",
            status,
            assignment=assignment,
            school_class=classes.get_class(db, assignment.class_id or 0),
            owner_path=get_owner_path(assignment),
            work_items=work_items,
            mark_count=assignments.count_marks(db, assignment.id),
            labels=labels,
            **{"form": stored_form, "error": ""} | context,
        )

    return await app_state.store.read(render_assignment)


@router.get("/assignments/{assignment_id}")
async def get_assignment_page(
    assignment: RequestedAssignment, labels: RequestedLabels, app_state: AppStateDependency
) -> Response:
    return await _render_assignment_page(app_state, assignment, labels)


@router.post("/assignments/{assignment_id}")
async def edit_assignment(
    assignment: RequestedAssignment, form: PostedForm, labels: RequestedLabels, app_state: AppStateDependency
) -> Response:
    try:
        if await app_state.store.write(assignments.update_assignment, _apply_form(assignment, form)):
            return redirect_to(f"/assignments/{assignment.id}")
        status, message = 409, "This assignment was changed in another tab, as shown above. Save again to replace that."
    except UserError as error:
        status, message = 400, str(error)
    return await _render_assignment_page(app_state, assignment, labels, status, form=form, error=message)


@router.post("/assignments/{assignment_id}/delete")
async def delete_assignment(
    assignment_id: RowId,
    app_state: AppStateDependency,
    mark_count: Annotated[int, Form()] = 0,
    owner_path: FormField = "",
) -> Response:
    """`mark_count` is the number of marks whose deletion the teacher confirmed. A repeated request only redirects."""
    if not await app_state.store.write(assignments.delete_assignments, [assignment_id], mark_count):
        raise HTTPException(409, "Nothing was deleted, because this assignment has new marks. Reload its page.")
    return redirect_to(owner_path if owner_path.startswith("/") else "")
