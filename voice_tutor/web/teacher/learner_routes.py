"""The teacher's routes that find, show, rename, move, archive and merge learners."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import Form, HTTPException, Query, Request, Response
from pydantic import Field
from starlette.datastructures import URL

from voice_tutor.errors import UserError
from voice_tutor.roster.entries import create_entry
from voice_tutor.storage import merging, school, school_statistics
from voice_tutor.storage.school_statistics import LearnerGroup
from voice_tutor.storage.store import Database
from voice_tutor.web.app_state import AppState
from voice_tutor.web.dependencies import AppStateDependency
from voice_tutor.web.teacher import views
from voice_tutor.web.teacher.rendering import render_page
from voice_tutor.web.teacher.routing import (
    FormField,
    PageNumber,
    RequestedLearner,
    create_router,
    get_referring_path,
    redirect_to,
)

router = create_router()
OptionalId = Annotated[int, Field(ge=0, lt=2**63)]  # 0 is none
LearnerIdsField = Annotated[list[OptionalId], Form(default_factory=list)]


@router.get("/learners")
async def search_learners(
    app_state: AppStateDependency,
    q: str = "",
    group: LearnerGroup = "all",
    selected: OptionalId = 0,
    page: PageNumber = 1,
    done: str = "",
) -> Response:
    """List the matches of `q` in `group`. The learner `selected` comes first and is checked, ready for a merge."""

    def render_results(db: Database) -> Response:
        matches = [row for row in school_statistics.search_learner_rows(db, group, q) if row["id"] != selected]
        table = views.get_table_context(db, school_statistics.get_learner_rows(db, [selected]) + matches, page)
        return render_page("learners", query={"q": q, "group": group, "selected": selected}, done=done, **table)

    return await app_state.store.read(render_results)


@router.get("/learners/{learner_id}")
async def get_learner_page(learner: RequestedLearner, app_state: AppStateDependency, done: str = "") -> Response:
    return await views.render_learner_page(app_state, learner, done=done)


@router.post("/learners/{learner_id}/rename")
async def rename_learner(
    learner: RequestedLearner,
    app_state: AppStateDependency,
    name: FormField = "",
    student_id: FormField = "",
    previous_name: FormField = "",
    previous_student_id: FormField = "",
) -> Response:
    def check_and_rename(db: Database) -> None:
        entry = create_entry(name, student_id=student_id)
        new_values = entry.name, entry.student_id
        stored_values = [
            (row["name"], row["student_id"]) for row in school_statistics.get_learner_rows(db, [learner.id])
        ]
        if stored_values not in ([new_values], [(previous_name, previous_student_id)]):
            raise UserError("It was changed on another page. Save again to replace that.")
        school.rename_learner(db, learner.id, *new_values)

    try:
        await app_state.store.write(check_and_rename)
    except UserError as error:
        typed_values = {"name": name, "student_id": student_id}
        return await views.render_learner_page(app_state, learner, 400, error=error, typed_values=typed_values)
    return redirect_to(f"/learners/{learner.id}?done=saved")


async def _update_selection(
    request: Request, app_state: AppState, done: str, update: Callable[..., None], learner_ids: list[int], value: Any
) -> Response:
    """Run `update` on `learner_ids` with `value`, and return to the requesting page with the notice `done`."""
    if not learner_ids:
        raise HTTPException(400, "Tick at least one learner first.")
    try:
        await app_state.store.write(update, learner_ids, value)
    except UserError as error:
        raise HTTPException(409, str(error)) from error
    app_state.disconnect_archived_learners()
    return redirect_to(str(URL(get_referring_path(request)).include_query_params(done=done)))


@router.post("/learners/move")
async def move_learners(
    learner: LearnerIdsField, class_id: Annotated[OptionalId, Form()], request: Request, app_state: AppStateDependency
) -> Response:
    return await _update_selection(request, app_state, "moved", school.move_learners, learner, class_id or None)


@router.post("/learners/archive")
async def archive_learners(learner: LearnerIdsField, request: Request, app_state: AppStateDependency) -> Response:
    return await _update_selection(request, app_state, "archived", school.set_learners_archived, learner, True)


@router.post("/learners/restore")
async def restore_learners(learner: LearnerIdsField, request: Request, app_state: AppStateDependency) -> Response:
    return await _update_selection(request, app_state, "restored", school.set_learners_archived, learner, False)


@router.get("/merge")
async def get_merge_page(
    learner: Annotated[list[OptionalId], Query(default_factory=list)], app_state: AppStateDependency
) -> Response:
    if len(set(learner)) != 2:
        raise HTTPException(400, "To merge, tick exactly two learners.")
    table = await app_state.store.read(
        lambda db: views.get_table_context(db, school_statistics.get_learner_rows(db, learner), 1)
    )
    if len(table["rows"]) < 2:
        raise HTTPException(409, school.STALE_PAGE_MESSAGE)
    return render_page("merge_learners", **table)


@router.post("/merge")
async def merge_learners(
    learner: LearnerIdsField, keep: Annotated[OptionalId, Form()], app_state: AppStateDependency, sure: FormField = ""
) -> Response:
    """Merge the other one of the two ids in `learner` into `keep`."""
    if not sure or len(set(learner)) != 2 or keep not in learner:
        raise HTTPException(400, "Nothing was merged. Tick the box to confirm.")
    [source_id] = set(learner) - {keep}
    for learner_id in learner:  # a running lesson refers to review cards that the merge may delete
        app_state.disconnect_learner(learner_id)
    try:
        await app_state.store.write(merging.merge_learners, source_id, keep, app_state.recording_store)
    except UserError as error:
        raise HTTPException(409, str(error)) from error
    app_state.disconnect_learner(source_id)  # it may have reconnected before the write
    return redirect_to(f"/learners/{keep}?done=merged")
