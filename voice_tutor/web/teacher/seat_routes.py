"""The teacher's live list of running lessons and locked-out learners, and the actions on them."""

from typing import Any

from fastapi import HTTPException, Request, Response

from voice_tutor.dialogue.state import get_step_progress
from voice_tutor.storage import auth_sessions, school_statistics
from voice_tutor.storage.school import STALE_PAGE_MESSAGE
from voice_tutor.web.app_state import AppState
from voice_tutor.web.dependencies import AppStateDependency
from voice_tutor.web.teacher.rendering import render_page
from voice_tutor.web.teacher.routing import FormField, RowId, create_router, get_referring_path, redirect_to

router = create_router()


def get_seat_context(app_state: AppState) -> dict[str, Any]:
    """Return the variables of now.html."""
    seats = [
        {
            "connection": connection,
            "connection_id": id(connection),
            "session": connection.session,
            "progress": get_step_progress(connection.session.lesson.scene, connection.session.state),
        }
        for connection in app_state.registry.connections.values()
        if connection.session
    ]
    locked_out_ids = app_state.authenticator.list_locked_out_ids()
    return {"seats": seats, "locked_out": school_statistics.get_learner_rows(app_state.store.db, locked_out_ids)}


@router.get("/now")
async def get_active_lessons(app_state: AppStateDependency) -> Response:
    return render_page("now", **get_seat_context(app_state))


@router.post("/seats/{learner_id}/free")
async def free_seat(learner_id: RowId, app_state: AppStateDependency, connection_id: FormField = "") -> Response:
    """End the lesson and sign the learner out. `connection_id` protects a lesson that began after the page loaded."""
    if connection := app_state.registry.connections.get(learner_id):
        if connection_id != str(id(connection)):
            raise HTTPException(409, STALE_PAGE_MESSAGE)
        sessions = auth_sessions.list_sessions(app_state.store.db)
        await app_state.end_auth_sessions(*(session for session in sessions if session.learner_id == learner_id))
    app_state.disconnect_learner(learner_id)  # also releases the capacity reserved for a dropped connection
    return redirect_to()


@router.post("/learners/{learner_id}/unlock")
async def unlock_learner(learner_id: RowId, request: Request, app_state: AppStateDependency) -> Response:
    app_state.authenticator.reset_rate_limit(learner_id)
    return redirect_to(get_referring_path(request))
