"""Builds the FastAPI application: routers, static files and exception handlers."""

import asyncio
import logging
import mimetypes
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Scope

from voice_tutor.config import get_database_path
from voice_tutor.errors import UserError
from voice_tutor.storage import learners
from voice_tutor.storage.connection import probe_storage
from voice_tutor.storage.store import DatabaseError
from voice_tutor.web import (
    draft_routes,
    learner_routes,
    lesson_file_routes,
    playback_routes,
    profile_routes,
    settings_routes,
    tls,
)
from voice_tutor.web.app_state import AppState
from voice_tutor.web.authentication import RateLimitError
from voice_tutor.web.middleware import RequestValidationMiddleware
from voice_tutor.web.teacher import routers
from voice_tutor.web.teacher.rendering import render_page, select_language, translate_message
from voice_tutor.web.teacher.routing import URL_PREFIX, get_referring_path, redirect_to

STATIC_DIRECTORY = Path(__file__).parent / "static"
# The Windows registry often has wrong MIME types for these, and browsers then block scripts.
STATIC_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


def create_app(app_state: AppState, allowed_hosts: set[str], allow_any_ip: bool) -> RequestValidationMiddleware:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        coroutines = [
            app_state.run_cleanup_loop(),
            *([app_state.cluster.maintain_connection()] if app_state.cluster else []),
        ]
        tasks = list(map(asyncio.create_task, coroutines))
        yield
        await app_state.registry.wait_for_verifications()
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)

    app = FastAPI(lifespan=lifespan, openapi_url=None)
    app.state.app_state = app_state
    for router in (
        learner_routes.router,
        profile_routes.router,
        settings_routes.router,
        draft_routes.router,
        playback_routes.router,
        lesson_file_routes.router,
    ):
        app.include_router(router)
    for router in routers.PUBLIC_ROUTER, *routers.PROTECTED_ROUTERS:
        app.include_router(router, dependencies=[Depends(select_language)])
    for extension, media_type in STATIC_MEDIA_TYPES.items():
        mimetypes.add_type(media_type, extension)
    app.mount("/static", StaticFiles(directory=STATIC_DIRECTORY))
    for exception_type in (
        HTTPException,
        RequestValidationError,
        RateLimitError,
        UserError,
        DatabaseError,
        OSError,
        ClientDisconnect,
    ):
        app.add_exception_handler(exception_type, _handle_exception)

    @app.get("/")
    async def get_index_page() -> Response:
        return FileResponse(STATIC_DIRECTORY / "index.html")

    @app.get(f"/{tls.PUBLIC_FILE_NAME}")
    async def get_trusted_certificate() -> Response:
        if not (path := app_state.factory.data_directory / tls.PUBLIC_FILE_NAME).exists():
            raise HTTPException(404, "This kiosk has no certificate authority of its own.")
        return FileResponse(path, media_type="application/x-x509-ca-cert")

    @app.get("/health")
    async def get_health() -> Response:
        learners.get_learner(app_state.store.db, 0)  # raises if the database is unreadable
        storage_status = await asyncio.to_thread(probe_storage, get_database_path())
        voice_count = sum(connection.is_voice_mode for connection in app_state.registry.connections.values())
        connection_counts = {"speaking": voice_count, "typing": len(app_state.registry.connections) - voice_count}
        status = "waiting" if storage_status == "ok" and app_state.are_models_unavailable else storage_status
        fields = {"status": status, **connection_counts, "hurried": app_state.registry.pending_verification_count}
        return JSONResponse(fields, 200 if storage_status == "ok" else 503)

    return RequestValidationMiddleware(app, allowed_hosts, allow_any_ip, _localize_message)


async def _localize_message(scope: Scope, message: str) -> str:
    """Translate `message` into the teacher's language if `scope` requests a teacher's page."""
    if not scope["path"].startswith(URL_PREFIX):
        return message
    await select_language(Request(scope))
    return translate_message(message)


async def _handle_exception(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            status, message = error.status_code, error.detail
        case RequestValidationError() | ClientDisconnect():
            status, message = 400, "Something that this needs is missing or wrong."
        case RateLimitError():
            status, message = 429, "Too many tries. Wait a few minutes, or ask the teacher."
        case _:
            logging.warning("%s", error)
            status, message = 503, "The records cannot be used just now. The kiosk's log says why."
    if not request.url.path.startswith(URL_PREFIX):
        return JSONResponse({"message": message}, status)
    if status == 405 and request.method == "GET":  # a link back to a form that was shown again with its error
        return redirect_to(request.url.path.removeprefix(URL_PREFIX).rpartition("/")[0])
    await select_language(request)
    template_name = "sign_in" if status == 401 else "message"
    return render_page(template_name, status, message=message, back_path=URL_PREFIX + get_referring_path(request))
