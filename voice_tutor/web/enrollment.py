"""Runs imports and PIN resets as background jobs. Repeating a request finds its job, so it has no second effect."""

import asyncio
import hashlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from voice_tutor.errors import UserError
from voice_tutor.roster import pins
from voice_tutor.roster.matching import ImportPlan, create_enrollment
from voice_tutor.storage import enrollment
from voice_tutor.storage.enrollment import Member
from voice_tutor.storage.learners import Learner
from voice_tutor.storage.store import Database
from voice_tutor.web.app_state import AppState
from voice_tutor.web.enrollment_state import PinJob

_BULK_EXECUTOR = ThreadPoolExecutor(1, "bulk-hashing", pins.lower_thread_priority)  # sign-ins use another thread


def compute_digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:32]


def compute_pin_version(members: list[Member]) -> str:
    """Return a digest of the PIN hashes, which detects a form that was rendered before one of them changed."""
    return compute_digest([(member.id, member.pin_hash) for member in members])


def get_pin_version(db: Database, learner: Learner) -> str:
    return compute_pin_version(enrollment.list_members(db, learner_id=learner.id))


def find_job(app_state: AppState, job_id: str) -> PinJob | None:
    """Return the job unless it is unknown or has failed, in which case it may be started again."""
    job = app_state.enrollment.jobs.get(job_id)
    return None if job and job.task.done() and job.task.exception() else job


def start_import(
    app_state: AppState, job_id: str, plan: ImportPlan, create_plan: Callable[[Database], ImportPlan]
) -> None:
    """Store `plan`, provided that `create_plan` still gives the same one when the PINs are ready."""
    matches = plan.accepted_matches

    def store_plan(db: Database, pin_hashes: list[str | None]) -> list[int]:
        if create_plan(db).version != plan.version:
            raise UserError("Nothing was imported, because the learners changed meanwhile. Check the list again.")
        return enrollment.enroll_learners(db, list(map(create_enrollment, matches, pin_hashes, strict=True)))

    _start_job(
        app_state,
        job_id,
        [(match.entry.pin, match.member.pin_hash if match.member else None) for match in matches],
        store_plan,
    )


def start_pin_reset(app_state: AppState, job_id: str, members: list[Member]) -> None:
    _start_job(
        app_state, job_id, [("", None)] * len(members), lambda db, hashes: enrollment.replace_pins(db, members, hashes)
    )


def _start_job(
    app_state: AppState,
    job_id: str,
    requests: list[tuple[str, str | None]],
    store_hashes: Callable[[Database, list[str | None]], list[int]],
) -> None:
    """`requests` holds the arguments of `prepare_pin`. `store_hashes` returns a learner id for each of them."""

    async def run_job() -> list[int]:
        new_hashes = []
        for requested_pin, stored_hash in requests:
            future = _BULK_EXECUTOR.submit(pins.prepare_pin, requested_pin, stored_hash)
            pin, new_hash = await asyncio.wrap_future(future)
            if pin:
                app_state.enrollment.pins_by_hash[new_hash or stored_hash or ""] = pin
            new_hashes.append(new_hash)
            job.done_count += 1
        learner_ids = await app_state.store.write(store_hashes, new_hashes)
        for learner_id, new_hash in zip(learner_ids, new_hashes, strict=True):
            if new_hash:
                app_state.authenticator.reset_rate_limit(learner_id)
                app_state.disconnect_learner(learner_id)
        app_state.enrollment.drafts.pop(job_id, None)
        return learner_ids

    if not find_job(app_state, job_id):
        app_state.enrollment.jobs[job_id] = job = PinJob(len(requests))
        job.task = asyncio.create_task(run_job())
