"""Routes that draft, keep and delete a scene of the authenticated learner."""

import asyncio
from typing import Any

from fastapi import APIRouter, HTTPException, Request

from voice_tutor.authoring.learner_drafts import DraftError, draft_learner_scene, normalize_description
from voice_tutor.authoring.nearest_activity import find_nearest_activity
from voice_tutor.domain.scene import Scene, StrictModel
from voice_tutor.errors import UserError
from voice_tutor.inference.scheduler import Priority, get_scheduler
from voice_tutor.storage import drafted_scenes
from voice_tutor.storage.learners import Learner
from voice_tutor.web.app_state import AppState
from voice_tutor.web.dependencies import LEARNER_COOKIE, AppStateDependency, get_client_address
from voice_tutor.web.learner_routes import CurrentLearner
from voice_tutor.web.presenter import serialize_bilingual_text

MAX_CONCURRENT_DRAFTS = 4  # each needs several seconds of CPU time for its scene check
router = APIRouter(prefix=f"{LEARNER_COOKIE.path}/drafts")


class DraftRequest(StrictModel):
    about: str


class DraftReference(StrictModel):
    scene: str


@router.post("")
async def create_draft(
    body: DraftRequest, request: Request, learner: CurrentLearner, app_state: AppStateDependency
) -> dict[str, Any]:
    """Return the new `scene`, or else the `reason` and the `nearest` scene or topic. A disconnect cancels the draft."""
    try:
        description = normalize_description(body.about)
    except UserError as error:
        raise HTTPException(400, str(error)) from error
    if not app_state.authenticator.consume_answer_quota(get_client_address(request)):
        raise HTTPException(429, "This network has reached today's limit.")
    drafting_ids = app_state.drafting_learner_ids
    if learner.id in drafting_ids or len(drafting_ids) >= MAX_CONCURRENT_DRAFTS:
        return await _suggest_nearest_activity(app_state, learner, description, "busy")
    drafting_ids.add(learner.id)
    draft_task = asyncio.create_task(draft_learner_scene(app_state.factory, learner, description))
    disconnect_task = asyncio.ensure_future(request.receive())  # the body has been read
    try:
        await asyncio.wait([draft_task, disconnect_task], return_when=asyncio.FIRST_COMPLETED)
        return {"scene": draft_task.result()} if draft_task.done() else {}
    except DraftError as error:
        if str(error):
            app_state.llm_server.warnings.append(str(error))
        return await _suggest_nearest_activity(app_state, learner, description, error.reason)
    finally:
        drafting_ids.discard(learner.id)
        draft_task.cancel()
        disconnect_task.cancel()


async def _suggest_nearest_activity(
    app_state: AppState, learner: Learner, description: str, reason: str
) -> dict[str, Any]:
    scenes, models = app_state.factory.get_learner_scenes(learner).list_scenes(), app_state.factory.models
    nearest = await get_scheduler().run_job(
        Priority.PLAYBACK, lambda: find_nearest_activity(description, scenes, models)
    )
    activity_type = "scene" if isinstance(nearest, Scene) else "topic"
    return {"reason": reason, "nearest": {activity_type: nearest.id, "title": serialize_bilingual_text(nearest.title)}}


@router.post("/keep", status_code=204)
async def keep_draft(body: DraftReference, learner: CurrentLearner, app_state: AppStateDependency) -> None:
    try:
        await app_state.store.write(drafted_scenes.keep_draft, learner, body.scene)
    except UserError as error:
        raise HTTPException(409, str(error)) from error


@router.post("/delete", status_code=204)
async def delete_draft(body: DraftReference, learner: CurrentLearner, app_state: AppStateDependency) -> None:
    try:
        await app_state.store.write(drafted_scenes.delete_draft, learner, body.scene)
    except UserError as error:
        raise HTTPException(404, str(error)) from error
