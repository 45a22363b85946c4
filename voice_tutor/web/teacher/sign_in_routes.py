"""The teacher's routes that need no session: the sign-in, and the choice of language."""

from typing import Literal

from fastapi import APIRouter, HTTPException, Request, Response

from voice_tutor.storage import auth_sessions
from voice_tutor.storage.connection import SECONDS_PER_DAY
from voice_tutor.web.authentication import RateLimitError
from voice_tutor.web.dependencies import TEACHER_COOKIE, AppStateDependency, get_client_address
from voice_tutor.web.teacher import views
from voice_tutor.web.teacher.rendering import LANGUAGE_COOKIE, render_page
from voice_tutor.web.teacher.routing import URL_PREFIX, FormField, redirect_to, require_teacher

router = APIRouter(prefix=URL_PREFIX)


@router.get("")
async def get_overview_page(request: Request, app_state: AppStateDependency) -> Response:
    try:
        await require_teacher(request, app_state)
    except HTTPException:
        return render_page("sign_in", message="")
    return await views.render_overview(app_state)


@router.post("/sign-in")
async def sign_in(request: Request, app_state: AppStateDependency, password: FormField = "") -> Response:
    try:
        token = await app_state.authenticator.authenticate_teacher(password, get_client_address(request))
    except RateLimitError:
        return render_page("sign_in", 429, message="Too many tries. Wait five minutes.")
    if not token:
        return render_page("sign_in", 401, message="That is not the password.")
    TEACHER_COOKIE.set_token(token, request, response := redirect_to())
    return response


@router.post("/sign-out")
async def sign_out(request: Request, app_state: AppStateDependency) -> Response:
    if auth_session := auth_sessions.find_session(app_state.store.db, TEACHER_COOKIE.get_token(request)):
        await app_state.store.write(auth_sessions.delete_session, auth_session)
    TEACHER_COOKIE.clear_token(response := redirect_to())
    return response


@router.post("/language/{language}")
async def set_language(language: Literal["en", "zh"], path: FormField = "") -> Response:
    """Return to `path`, which is relative to the teacher's prefix."""
    response = redirect_to(path if path.startswith("/") else "")
    response.set_cookie(LANGUAGE_COOKIE, language, 365 * SECONDS_PER_DAY, path=URL_PREFIX, samesite="strict")
    return response
