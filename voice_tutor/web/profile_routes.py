"""Routes that create and open a profile without a PIN. They are refused unless the kiosk is local to its machine."""

import time
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from pydantic import Field

from voice_tutor.domain.scene import StrictModel
from voice_tutor.errors import UserError
from voice_tutor.storage import accounts, learners
from voice_tutor.web.dependencies import LEARNER_COOKIE, AppStateDependency, get_client_address
from voice_tutor.web.learner_routes import complete_sign_in


async def _require_profiles_allowed(app_state: AppStateDependency) -> None:
    if not app_state.authenticator.allows_profiles:
        raise HTTPException(403, "This kiosk needs a name and a PIN.")


router = APIRouter(prefix=f"{LEARNER_COOKIE.path}/profiles", dependencies=[Depends(_require_profiles_allowed)])


class NewProfile(StrictModel):
    name: str = ""


class ProfileReference(StrictModel):
    id: Annotated[int, Field(ge=1, lt=2**63)]


@router.post("")
async def create_profile(body: NewProfile, request: Request, app_state: AppStateDependency) -> Response:
    try:
        name = learners.normalize_name(body.name) if body.name.strip() else ""
    except UserError as error:
        raise HTTPException(400, str(error)) from error
    app_state.authenticator.consume_registration_quota(get_client_address(request))
    try:
        token = await app_state.store.write(accounts.create_profile, name, time.time())
    except UserError as error:
        raise HTTPException(409, str(error)) from error
    return await complete_sign_in(request, app_state, token)


@router.post("/open")
async def open_profile(body: ProfileReference, request: Request, app_state: AppStateDependency) -> Response:
    if not (token := await app_state.store.write(accounts.open_profile, body.id, time.time())):
        raise HTTPException(404, "No profile with that id opens without a PIN.")
    return await complete_sign_in(request, app_state, token)
