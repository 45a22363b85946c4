"""The teacher's routes that issue PINs and print them as sign-in slips."""

import asyncio
import ipaddress
from typing import Any
from urllib.parse import urlsplit

import segno
from fastapi import HTTPException, Request, Response

from voice_tutor.errors import UserError
from voice_tutor.storage import learners
from voice_tutor.storage.enrollment import Member, list_members
from voice_tutor.storage.store import Database
from voice_tutor.web import enrollment
from voice_tutor.web.app_state import AppState
from voice_tutor.web.dependencies import AppStateDependency
from voice_tutor.web.middleware import is_ip_address
from voice_tutor.web.teacher.rendering import render_page
from voice_tutor.web.teacher.routing import FormField, RequestedClass, RequestedLearner, create_router, redirect_to

JOB_WAIT_S = 5  # a longer job shows its progress
router = create_router()


def _find_network_url(request: Request, app_state: AppState) -> str:
    """Return the kiosk's URL as other machines can use it, or "" if only this machine reaches the kiosk."""
    for url in str(request.base_url), app_state.network_url:
        host = urlsplit(url).hostname or "localhost"
        address = ipaddress.ip_address(host) if is_ip_address(host) else None
        if host != "localhost" and not (address and (address.is_loopback or address.is_unspecified)):
            return url
    return ""


async def _render_slips(request: Request, app_state: AppState, members: list[Member], **context: Any) -> Response:
    pins = {member.id: app_state.enrollment.pins_by_hash.get(member.pin_hash or "") for member in members}
    url = _find_network_url(request, app_state)

    def render_slips(db: Database) -> Response:
        return render_page(
            "slips",
            slips=[
                (one, pins[one.id], learners.get_identifier(db, one.name, one.student_id))
                for one in members
                if pins[one.id]
            ],
            others=[member for member in members if not pins[member.id]],
            url=url or str(request.base_url),
            qr_code=url and segno.make_qr(url).svg_inline(omitsize=True, border=4, light="#fff"),
            **context,
        )

    return await app_state.store.read(render_slips)


@router.get("/slips/{job_id}")
async def get_job_page(job_id: str, request: Request, app_state: AppStateDependency) -> Response:
    if not (job := app_state.enrollment.jobs.get(job_id)):
        raise HTTPException(404, "Those slips are no longer kept. Open the class to issue slips again.")
    await asyncio.wait([job.task], timeout=JOB_WAIT_S)
    if not job.task.done():
        return render_page("slips_progress", job=job)
    if isinstance(error := job.task.exception(), UserError):
        if job_id in app_state.enrollment.drafts:
            return redirect_to(f"/roster/{job_id}?refused=1")
        raise HTTPException(409, str(error))
    members = {member.id: member for member in await app_state.store.read(list_members)}
    selected_members = [members[learner_id] for learner_id in job.task.result() if learner_id in members]
    return await _render_slips(request, app_state, selected_members)


def _list_active_members(app_state: AppState, class_id: int) -> list[Member]:
    return [member for member in list_members(app_state.store.db, class_id) if not member.is_archived]


@router.get("/classes/{class_id}/slips")
async def get_class_slips(school_class: RequestedClass, request: Request, app_state: AppStateDependency) -> Response:
    members = _list_active_members(app_state, school_class.id)
    version = enrollment.compute_pin_version(members)
    return await _render_slips(request, app_state, members, school_class=school_class, version=version)


def _reset_pins(app_state: AppState, job_id: str, members: list[Member], is_stale: bool) -> Response:
    if is_stale and not enrollment.find_job(app_state, job_id):
        raise HTTPException(409, "A PIN has changed since that page was opened, so nothing was reset. Open it again.")
    enrollment.start_pin_reset(app_state, job_id, members)
    return redirect_to(f"/slips/{job_id}")


@router.post("/classes/{class_id}/slips")
async def reset_class_pins(
    school_class: RequestedClass, app_state: AppStateDependency, replacing: FormField = "", scope: FormField = ""
) -> Response:
    """`scope` is "all", "missing" for those who have no PIN, or a learner id."""
    members = _list_active_members(app_state, school_class.id)
    selected = [one for one in members if scope in ("all", str(one.id)) or (scope == "missing" and not one.pin_hash)]
    job_id = enrollment.compute_digest(school_class.id, replacing, scope)
    return _reset_pins(app_state, job_id, selected, replacing != enrollment.compute_pin_version(members))


@router.post("/learners/{learner_id}/pin")
async def reset_pin(learner: RequestedLearner, app_state: AppStateDependency, replacing: FormField = "") -> Response:
    members = list_members(app_state.store.db, learner_id=learner.id)
    version = enrollment.compute_pin_version(members)
    job_id = enrollment.compute_digest(learner.id, replacing or version)
    return _reset_pins(app_state, job_id, members, replacing not in ("", version))
