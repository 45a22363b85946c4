"""What all of the teacher's routes share: authentication, path parameters and redirects."""

import time
from typing import Annotated

from fastapi import APIRouter, Depends, Form, HTTPException, Path, Query, Request
from fastapi.responses import RedirectResponse

from voice_tutor.storage import classes, learners
from voice_tutor.storage.classes import SchoolClass
from voice_tutor.storage.learners import Learner
from voice_tutor.web.dependencies import TEACHER_COOKIE, AppStateDependency

URL_PREFIX = TEACHER_COOKIE.path
RowId = Annotated[int, Path(ge=1, lt=2**63)]
PageNumber = Annotated[int, Query(ge=1)]
FormField = Annotated[str, Form()]


def redirect_to(path: str = "") -> RedirectResponse:
    return RedirectResponse(URL_PREFIX + path, 303)


def get_referring_path(request: Request) -> str:
    """Return the path and query, relative to `URL_PREFIX`, of the teacher's page that sent `request`, or else ""."""
    prefix, referrer = str(request.base_url).rstrip("/") + URL_PREFIX, request.headers.get("referer", "")
    return referrer.removeprefix(prefix) if referrer.startswith((f"{prefix}/", f"{prefix}?")) else ""


async def require_teacher(request: Request, app_state: AppStateDependency) -> None:
    if not (auth_session := app_state.authenticator.get_teacher_session(TEACHER_COOKIE.get_token(request))):
        raise HTTPException(401, "Sign in as the teacher first.")
    if not request.url.path.endswith("/now"):  # polling does not count as activity
        app_state.authenticator.renew_session(auth_session, time.time())


def create_router(path: str = "") -> APIRouter:
    """Return a router for `path` under the teacher's prefix, whose routes all require the teacher's session."""
    return APIRouter(prefix=URL_PREFIX + path, dependencies=[Depends(require_teacher)])


async def _resolve_learner(learner_id: RowId, app_state: AppStateDependency) -> Learner:
    if not (learner := learners.get_learner(app_state.store.db, learner_id)) or learner.is_guest:
        raise HTTPException(404, "There is no such learner.")
    return learner


async def _resolve_class(class_id: RowId, app_state: AppStateDependency) -> SchoolClass:
    if not (school_class := classes.get_class(app_state.store.db, class_id)):
        raise HTTPException(404, "There is no such class.")
    return school_class


RequestedLearner = Annotated[Learner, Depends(_resolve_learner)]
RequestedClass = Annotated[SchoolClass, Depends(_resolve_class)]
