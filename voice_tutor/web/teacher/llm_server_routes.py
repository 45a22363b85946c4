"""The teacher's page for the LLM server. No response contains the key."""

from typing import Any

from fastapi import Response

from voice_tutor.config import SavedServer, list_llm_variables, load_saved_server, load_settings
from voice_tutor.errors import UserError
from voice_tutor.web.app_state import AppState
from voice_tutor.web.dependencies import AppStateDependency
from voice_tutor.web.teacher.rendering import render_page
from voice_tutor.web.teacher.routing import FormField, create_router

router = create_router("/language-model")


def _render_server_page(app_state: AppState, status: int = 200, **context: Any) -> Response:
    saved_server, load_error = None, ""
    try:
        saved_server = load_saved_server()
        load_settings()
    except UserError as error:
        load_error = str(error)
    defaults = {
        "url": saved_server.url if saved_server else "",
        "model": saved_server.model if saved_server else "",
        "is_saved": bool(saved_server),
        "has_key": bool(saved_server and saved_server.key),
        "description": app_state.factory.llm.chat_client.description if app_state.factory.llm else "",
        "variables": list_llm_variables(),
        "warnings": app_state.llm_server.warnings,
        "error": load_error,
        "notice": "",
        "findings": [],
    }
    return render_page("language_model", status, **defaults | context)


@router.get("")
async def get_server_page(app_state: AppStateDependency) -> Response:
    return _render_server_page(app_state)


@router.post("")
async def save_server(
    app_state: AppStateDependency,
    url: FormField = "",
    model: FormField = "",
    key: FormField = "",
    remove_key: FormField = "",
) -> Response:
    server = SavedServer.model_validate({"url": url, "model": model, "key": key})
    try:
        was_key_discarded = await app_state.llm_server.save_server(server, bool(remove_key))
    except UserError as error:
        # A value that holds the key, or a URL with credentials, is not echoed.
        fields = {
            name: text
            for name, text in (("url", url), ("model", model))
            if not (key.strip() and key.strip() in text) and not set(text) & set("@?#")
        }
        return _render_server_page(app_state, 400, error=str(error), **fields)
    key_notice = " The URL changed, so the old key was deleted." * was_key_discarded
    return _render_server_page(app_state, notice=f"Saved.{key_notice} Test it now.")


@router.post("/test")
async def test_server(app_state: AppStateDependency) -> Response:
    try:
        return _render_server_page(app_state, findings=await app_state.llm_server.test_server())
    except UserError as error:
        return _render_server_page(app_state, 400, error=str(error))


@router.post("/remove")
async def remove_server(app_state: AppStateDependency) -> Response:
    try:
        await app_state.llm_server.remove_server()
    except UserError as error:
        return _render_server_page(app_state, 400, error=str(error))
    return _render_server_page(app_state, notice="The saved server and its key are deleted.")
