"""The scene editor's pages, and the JSON endpoints that their scripts call."""

import asyncio
import secrets
from contextlib import suppress
from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import Depends, Form, HTTPException, Request, Response
from fastapi.responses import JSONResponse

from voice_tutor.authoring import scene_form
from voice_tutor.authoring.scene_check import Finding, SceneCheck
from voice_tutor.authoring.scene_editor import BLANK_SCENE, UNPLAYABLE_MESSAGE, ConflictError, EditableScene
from voice_tutor.authoring.scene_trial import SceneTrial
from voice_tutor.domain.scene import PLACEHOLDER_PATTERN, humanize_id, strip_pause_markers
from voice_tutor.errors import UserError
from voice_tutor.session.text import LINE_TOO_LONG_MESSAGE, MAX_LINE_LENGTH
from voice_tutor.session.view_model import LessonViewModel
from voice_tutor.storage.school_statistics import list_classes
from voice_tutor.web.app_state import AppState
from voice_tutor.web.dependencies import AppStateDependency
from voice_tutor.web.teacher.rendering import jinja_environment, render_page, translate_message
from voice_tutor.web.teacher.routing import URL_PREFIX, FormField, create_router, redirect_to

MAX_TITLE_LENGTH = 100
MAX_FORM_FIELDS = 5000
STALE_PAGE_MESSAGE = "This scene has changed since this page was opened, so nothing was changed. Reload the page."
router = create_router("/scenes")


def _get_scene_path(scene_id: str) -> str:
    return f"/scenes/{quote(scene_id, safe='')}"


def _format_message(message: object) -> str:
    text = translate_message(message)
    return text[:1].upper() + text[1:]


jinja_environment.filters["scene_url"] = lambda scene_id: URL_PREFIX + _get_scene_path(scene_id)
jinja_environment.filters["scene_message"] = _format_message


async def _resolve_scene(scene_id: str, app_state: AppStateDependency) -> EditableScene:
    if not (scene := await app_state.scene_editor.load_scene(scene_id)):
        raise HTTPException(404, "There is no such scene.")
    return scene


async def _resolve_own_scene(scene_id: str, app_state: AppStateDependency) -> EditableScene:
    if (scene := await _resolve_scene(scene_id, app_state)).is_built_in:
        raise HTTPException(409, "A built-in scene cannot be changed. Make a copy of it.")
    return scene


RequestedScene = Annotated[EditableScene, Depends(_resolve_scene)]
OwnScene = Annotated[EditableScene, Depends(_resolve_own_scene)]


def _create_error_response(error: object, status: int = 400) -> JSONResponse:
    return JSONResponse({"message": _format_message(error)}, 409 if isinstance(error, ConflictError) else status)


@router.get("")
async def get_scene_list(app_state: AppStateDependency) -> Response:
    return await _render_scene_list(app_state)


async def _render_scene_list(app_state: AppState, status: int = 200, **context: str) -> Response:
    own_scenes, catalog = await app_state.scene_editor.list_own_scenes(), app_state.factory.catalog

    def load_entries() -> dict[str, Any]:
        playable_scenes = {scene.id: scene for scene in catalog.load_outlines()[0]}
        broken_scenes = [scene for scene in own_scenes if scene.path and scene.id not in playable_scenes]
        return {
            "own_scenes": [(scene, scene.read_title()) for scene in own_scenes],
            "findings": {scene.id: _list_load_findings(scene, scene.file_text) for scene in broken_scenes},
            "built_in_scenes": [scene for scene in playable_scenes.values() if scene.id not in catalog.user_files],
        }

    entries = await asyncio.to_thread(load_entries)
    return render_page("scenes", status, page_token=secrets.token_hex(8), **entries, **context)


def _list_load_findings(scene: EditableScene, text: str) -> list[Finding]:
    return [Finding("", 0, scene.read_error)] if scene.read_error else SceneCheck(scene.id, text).findings


@router.post("")
async def create_scene(
    app_state: AppStateDependency,
    page_token: Annotated[str, Form(min_length=1)],
    title: FormField = "",
    source: FormField = "",
) -> Response:
    editor, title = app_state.scene_editor, scene_form.clean_text(title)
    source_text = (await _resolve_scene(source, app_state)).text if source else BLANK_SCENE
    try:
        if not 0 < len(title) <= MAX_TITLE_LENGTH:
            raise UserError(f"Give the scene a title of up to {MAX_TITLE_LENGTH} characters.")
        async with editor.lock:
            scene_id = await editor.create_draft(title, source_text, page_token)
    except UserError as error:
        return await _render_scene_list(app_state, 400, message=str(error), title=title, source=source)
    return redirect_to(f"{_get_scene_path(scene_id)}/edit")


@router.get("/{scene_id}")
async def get_script_page(scene: RequestedScene, app_state: AppStateDependency, is_published: bool = False) -> Response:
    """Show the draft, or the published file if there is no draft or `is_published` is set."""
    shows_draft = bool(scene.draft and not (is_published and scene.path))
    check = await asyncio.to_thread(SceneCheck, scene.id, scene.text if shows_draft else scene.file_text)
    values = check.scene.get_version(0) if check.scene else {}

    def render_line(line: str) -> str:
        """Fill in the first version's values, and show a learner's detail as [its name]."""
        text = strip_pause_markers(line)
        return PLACEHOLDER_PATTERN.sub(lambda match: values.get(match[1], f"[{humanize_id(match[1])}]"), text)

    context: dict[str, Any] = {"scene": scene, "script": check.scene, "check": check, "render_line": render_line}
    context["classes"] = await app_state.store.read(list_classes)
    return await asyncio.to_thread(
        render_page, "scene_script", shows_draft=shows_draft, page_token=secrets.token_hex(8), **context
    )


@router.get("/{scene_id}/edit")
async def get_editor_page(scene: OwnScene, section: str = "scene") -> Response:
    if scene.read_error and not scene.draft:
        raise HTTPException(409, scene.read_error)

    def render_editor() -> Response:
        data, text = scene.parse_data(), scene.text
        shown_section = "file" if data is None else section
        groups = scene_form.list_groups(data or {}, shown_section)
        if shown_section == "file":
            with suppress(UserError):  # explicit ids keep checkpoints valid if steps are reordered in the text
                text = scene_form.apply_values(text, "file", {})
        elif not groups and shown_section != "side_questions":
            return redirect_to(f"{_get_scene_path(scene.id)}/edit")
        context: dict[str, Any] = {
            "scene": scene,
            "data": data,
            "text": text,
            "section": shown_section,
            "groups": groups,
        }
        return render_page("scene_editor", form=scene_form, page_token=secrets.token_hex(8), **context)

    return await asyncio.to_thread(render_editor)


@router.post("/{scene_id}/edit")
async def save_section(scene_id: str, request: Request, app_state: AppStateDependency) -> Response:
    """Save the form, then apply its `action`. The response's `location` is the page to show next."""
    form, editor = await request.form(max_fields=MAX_FORM_FIELDS), app_state.scene_editor
    values = {name: list(map(str, form.getlist(name))) for name in form}
    section, action, replaced_digest = (str(form.get(key, "")) for key in ("section", "action", "replaced_digest"))
    location = URL_PREFIX + _get_scene_path(scene_id)
    async with editor.lock:
        try:
            scene = await _resolve_own_scene(scene_id, app_state)
            section = await editor.save_draft(scene, section, values, "" if action == "publish" else action)
            if action == "publish":
                await editor.publish_draft(await _resolve_own_scene(scene_id, app_state), replaced_digest)
                return JSONResponse({"location": location})
        except UserError as error:
            return _create_error_response(error)
        except HTTPException as error:
            return _create_error_response(error.detail, error.status_code)
    return JSONResponse({"location": f"{location}/edit?section={quote(section)}"})


@router.get("/{scene_id}/findings")
async def get_findings(scene: OwnScene, app_state: AppStateDependency) -> Response:
    """Start the check if it is new, and return its findings so far."""
    (check := await app_state.scene_editor.get_check(scene)).start_model_check(app_state.factory.models)
    findings = [vars(finding) | {"message": _format_message(finding.message)} for finding in check.findings]
    return JSONResponse({"is_playable": bool(check.scene), "is_running": check.is_running, "findings": findings})


@router.post("/{scene_id}/remove")
async def remove_scene(
    scene_id: str,
    app_state: AppStateDependency,
    action: Annotated[Literal["discard", "unpublish", "delete"], Form()],
    revision: FormField = "",
    file_digest: FormField = "",
) -> Response:
    """Remove the draft, the published file or both, if they are the versions that the page showed."""
    editor = app_state.scene_editor
    async with editor.lock:
        scene = await editor.load_scene(scene_id)
        if scene and not scene.is_built_in and {"discard": scene.draft, "unpublish": scene.path}.get(action, True):
            if (revision, file_digest) != (scene.revision, scene.file_digest):
                raise HTTPException(409, STALE_PAGE_MESSAGE)
            methods = {"discard": editor.discard_draft, "unpublish": editor.unpublish_scene}
            try:
                await methods.get(action, editor.delete_scene)(scene)
            except ConflictError as error:
                raise HTTPException(409, str(error)) from error
    return redirect_to("/scenes")


@router.post("/{scene_id}/trial")
async def run_trial_turn(
    scene: RequestedScene, app_state: AppStateDependency, trial_id: FormField = "", text: FormField = ""
) -> Response:
    """Answer with `text` in the trial `trial_id`, or start a trial of the latest text if `trial_id` is empty."""
    editor = app_state.scene_editor
    if len(text) > MAX_LINE_LENGTH:
        return _create_error_response(LINE_TOO_LONG_MESSAGE)
    if trial_id:
        if not (trial := editor.trials.get(trial_id)) or trial.session.state.has_ended:
            return _create_error_response("This conversation has ended. Start again.", 409)
        response = await trial.run_turn(text)
    else:
        if not (script := (await editor.get_check(scene)).scene):
            return _create_error_response(UNPLAYABLE_MESSAGE)
        editor.trials[trial_id := secrets.token_hex(8)] = trial = await SceneTrial.create(script, app_state.factory)
        response = await trial.run_turn(None)
    view = LessonViewModel(trial.session.lesson, state := trial.session.state)
    return JSONResponse(
        {
            "trial_id": trial_id,
            "lines": [strip_pause_markers(line.text) for line in response.lines],
            "facts": [fact.en for fact in view.facts],
            "goal": "" if state.has_ended else view.goal.en,
            "has_ended": state.has_ended,
        }
    )
