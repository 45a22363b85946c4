"""The teacher's routes that create, show, rename, merge, archive and export a class."""

from typing import Annotated, Any, Literal

from fastapi import Form, HTTPException, Response

from voice_tutor.errors import UserError
from voice_tutor.storage import classes, learners, merging, school, school_statistics
from voice_tutor.storage.classes import SchoolClass
from voice_tutor.storage.store import Database
from voice_tutor.web.app_state import AppState
from voice_tutor.web.dependencies import AppStateDependency
from voice_tutor.web.downloads import create_export_response
from voice_tutor.web.teacher import views
from voice_tutor.web.teacher.rendering import render_page
from voice_tutor.web.teacher.routing import FormField, PageNumber, RequestedClass, RowId, create_router, redirect_to

router = create_router("/classes")


async def _render_class_page(
    app_state: AppState, school_class: SchoolClass, page: int = 1, status: int = 200, **context: Any
) -> Response:
    def render_class(db: Database) -> Response:
        table = views.get_table_context(db, school_statistics.list_class_rows(db, school_class.id), page)
        return render_page("class_learners", status, school_class=school_class, **table, **context)

    return await app_state.store.read(render_class)


@router.post("")
async def create_class(app_state: AppStateDependency, name: FormField = "") -> Response:
    try:
        class_id = await app_state.store.write(school.create_class, classes.normalize_class_name(name))
    except UserError as error:
        return await views.render_overview(app_state, 400, class_error=error, typed_class_name=name)
    return redirect_to(f"/classes/{class_id}")


@router.get("/{class_id}")
async def get_class_page(
    school_class: RequestedClass, app_state: AppStateDependency, page: PageNumber = 1, done: str = ""
) -> Response:
    return await _render_class_page(app_state, school_class, page, done=done)


@router.get("/{class_id}/export.{kind}")
async def export_class(
    kind: Literal["csv", "json"], school_class: RequestedClass, app_state: AppStateDependency
) -> Response:
    def list_members(db: Database) -> list[learners.Learner]:
        rows = school_statistics.list_class_rows(db, school_class.id)
        return list(filter(None, (learners.get_learner(db, row["id"]) for row in rows)))

    return await create_export_response(app_state, kind, school_class.name, await app_state.store.read(list_members))


@router.post("/{class_id}/rename")
async def rename_class(
    school_class: RequestedClass, app_state: AppStateDependency, name: FormField = "", previous_name: FormField = ""
) -> Response:
    try:
        if school_class.name not in (previous_name, new_name := classes.normalize_class_name(name)):
            raise UserError("It was changed on another page. Save again to replace that.")
        await app_state.store.write(school.rename_class, school_class.id, new_name)
    except UserError as error:
        return await _render_class_page(app_state, school_class, status=400, error=error, typed_name=name)
    return redirect_to(f"/classes/{school_class.id}?done=saved")


@router.post("/{class_id}/merge")
async def merge_class(
    class_id: RowId,
    target_id: Annotated[int, Form(ge=1, lt=2**63)],
    app_state: AppStateDependency,
    sure: FormField = "",
) -> Response:
    def merge_once(db: Database) -> bool:
        if exists := bool(classes.get_class(db, class_id)):  # only a merge deletes a class
            merging.merge_classes(db, class_id, target_id)
        return exists

    if not sure:
        raise HTTPException(400, "Nothing was merged. Tick the box to confirm.")
    try:
        was_merged = await app_state.store.write(merge_once)
    except UserError as error:
        raise HTTPException(409, str(error)) from error
    return redirect_to(f"/classes/{target_id}?done={'merged' if was_merged else 'already_merged'}")


@router.post("/{class_id}/archive")
async def archive_class(school_class: RequestedClass, app_state: AppStateDependency) -> Response:
    await app_state.store.write(school.set_class_archived, school_class.id, True)
    app_state.disconnect_archived_learners()
    return redirect_to(f"/classes/{school_class.id}")


@router.post("/{class_id}/restore")
async def restore_class(school_class: RequestedClass, app_state: AppStateDependency) -> Response:
    await app_state.store.write(school.set_class_archived, school_class.id, False)
    return redirect_to(f"/classes/{school_class.id}?done=restored")
