"""Routes with which the authenticated learner changes their settings and PIN, and exports or deletes their records."""

import re
import time
from typing import Any, Literal, get_args

from fastapi import APIRouter, HTTPException, Request, Response

from voice_tutor.content.translations import list_languages
from voice_tutor.domain.learner_profile import LearnerProfile, Level
from voice_tutor.domain.scene import StrictModel
from voice_tutor.storage import accounts, auth_sessions, learners
from voice_tutor.storage.learners import Learner
from voice_tutor.web.app_state import AppState
from voice_tutor.web.authentication import normalize_secret
from voice_tutor.web.dependencies import LEARNER_COOKIE, AppStateDependency, get_client_address
from voice_tutor.web.downloads import create_export_response
from voice_tutor.web.learner_routes import CurrentLearner

PIN_PATTERN = re.compile("[0-9]{4,12}")
router = APIRouter(prefix=LEARNER_COOKIE.path)


class PageLanguage(StrictModel):
    language: Literal["en", "zh"]


class PinConfirmation(StrictModel):
    current_pin: str = ""


class PinChange(PinConfirmation):
    new_pin: str  # "" removes the PIN


def _list_help_languages(app_state: AppState) -> list[str]:
    return list(list_languages(app_state.factory.data_directory / "languages"))


def _can_remove_pin(app_state: AppState, learner: Learner) -> bool:
    return (
        app_state.authenticator.allows_profiles
        and accounts.get_account(app_state.store.db, learner.id).is_local_profile
    )


async def _confirm_pin(app_state: AppState, learner: Learner, pin: str, request: Request) -> str | None:
    """Return the PIN hash of `learner`, or None if there is none. Raise HTTP 403 if `pin` does not match it."""
    if not accounts.get_account(app_state.store.db, learner.id).has_pin:
        return None
    if not (pin_hash := await app_state.authenticator.verify_pin(learner.id, pin, get_client_address(request))):
        raise HTTPException(403, "That PIN is wrong.")
    return pin_hash


@router.get("/settings")
async def get_settings(learner: CurrentLearner, app_state: AppStateDependency) -> dict[str, Any]:
    return {
        "profile": learner.profile.model_dump(),
        "levels": get_args(Level),
        "languages": _list_help_languages(app_state),
        "can_record": app_state.settings.recordings and not learner.is_guest,
        "recording_days": app_state.settings.recording_days,
        "has_pin": accounts.get_account(app_state.store.db, learner.id).has_pin,
        "can_remove_pin": _can_remove_pin(app_state, learner),
    }


@router.post("/settings", status_code=204)
async def update_settings(profile: LearnerProfile, learner: CurrentLearner, app_state: AppStateDependency) -> None:
    """Store only the fields that the request sets, so that a stale page cannot undo a change of level or speed."""
    changes = profile.model_dump(exclude_unset=True)
    if "language" in changes and profile.language not in _list_help_languages(app_state):
        raise HTTPException(400, "There is no help in that language.")
    if changes.get("recordings") and (learner.is_guest or not app_state.settings.recordings):
        raise HTTPException(403, "Recording is turned off on this kiosk.")
    if changes:
        app_state.registry.evict_connection(learner.id, "settings_changed")  # a running lesson has the old profile
        await app_state.store.write(lambda db: learners.update_learner(db, learner, time.time(), **changes))


@router.post("/page-language", status_code=204)
async def update_page_language(body: PageLanguage, learner: CurrentLearner, app_state: AppStateDependency) -> None:
    await app_state.store.write(
        lambda db: learners.update_learner(db, learner, time.time(), page_language=body.language)
    )


@router.post("/pin", status_code=204)
async def change_pin(body: PinChange, request: Request, learner: CurrentLearner, app_state: AppStateDependency) -> None:
    if learner.is_guest:
        raise HTTPException(403, "A guest cannot have a PIN.")
    new_pin = normalize_secret(body.new_pin)
    if not (PIN_PATTERN.fullmatch(new_pin) if new_pin else _can_remove_pin(app_state, learner)):
        raise HTTPException(400, "A PIN needs 4 to 12 digits.")
    old_hash = await _confirm_pin(app_state, learner, body.current_pin, request)
    new_hash = await app_state.authenticator.hash_pin(new_pin) if new_pin else None
    if not await app_state.store.write(accounts.replace_pin_hash, learner.id, old_hash, new_hash):
        raise HTTPException(409, "The PIN was changed by another request.")


@router.get("/export.{kind}")
async def export_records(
    kind: Literal["csv", "json", "txt", "html"], learner: CurrentLearner, app_state: AppStateDependency
) -> Response:
    return await create_export_response(app_state, kind, learner.name, [learner])


@router.post("/me/delete")
async def delete_account(
    body: PinConfirmation, request: Request, learner: CurrentLearner, app_state: AppStateDependency
) -> Response:
    await _confirm_pin(app_state, learner, body.current_pin, request)
    if learner.is_guest:  # `erase_learner` matches database copies by name, which a guest does not own
        auth_session = auth_sessions.find_session(app_state.store.db, LEARNER_COOKIE.get_token(request))
        await app_state.end_auth_sessions(*filter(None, [auth_session]))
    else:
        await app_state.erase_learner(learner)  # the cleanup loop finishes an erasure that a reader delays
    response = Response(status_code=204)
    LEARNER_COOKIE.clear_token(response)
    return response
