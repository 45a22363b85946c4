"""Routes with which the teacher uploads lesson files, previews whose they are, and imports them."""

import asyncio
import secrets
import time
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request, Response
from starlette.datastructures import UploadFile

from voice_tutor.content.scene_titles import SceneTitles
from voice_tutor.errors import UserError
from voice_tutor.storage import hand_ins, lesson_file
from voice_tutor.storage.connection import get_retention_cutoff
from voice_tutor.storage.lesson_file import Lesson, LessonFile, parse_lesson_file
from voice_tutor.storage.store import Database
from voice_tutor.web.app_state import AppState
from voice_tutor.web.dependencies import AppStateDependency
from voice_tutor.web.middleware import MAX_LESSON_UPLOAD_BYTES
from voice_tutor.web.teacher.rendering import render_page
from voice_tutor.web.teacher.routing import RequestedLearner, RowId, create_router, redirect_to

MAX_FILE_COUNT = 200
MAX_PENDING_UPLOADS = 4
UPLOAD_LIFETIME_S = 1800
router = create_router("/hand-in")


@dataclass
class UploadedFile:
    """A file and what its preview shows. It stays zipped until it is imported."""

    name: str
    error: str = ""
    data: bytes = b""
    lesson: Lesson | None = None
    learner_name: str = ""
    student_id: str = ""
    answer_count: int = 0
    recording_count: int = 0
    selected_id: str | None = None  # the teacher's last choice of learner; "" skips the file


# Held only in memory, so that a file that is never imported leaves nothing to erase.
_pending_uploads: dict[str, list[UploadedFile]] = {}


async def _resolve_upload(upload_id: str) -> list[UploadedFile]:
    if upload_id not in _pending_uploads:
        raise HTTPException(404, "That preview has expired. Choose the files again; none is stored twice.")
    return _pending_uploads[upload_id]


RequestedUpload = Annotated[list[UploadedFile], Depends(_resolve_upload)]


def _inspect_file(upload: UploadFile) -> UploadedFile:
    name, data = (upload.filename or "")[:200], upload.file.read()
    try:
        manifest = (parsed := parse_lesson_file(data)).manifest
    except UserError as error:
        return UploadedFile(name, str(error))
    counts = sum(turn.words > 0 for turn in manifest.turns), len(parsed.recordings)
    return UploadedFile(name, "", data, manifest.lesson, manifest.learner_name, manifest.student_id, *counts)


@router.get("")
async def get_upload_page(app_state: AppStateDependency) -> Response:
    return await _render_upload_page(app_state)


async def _render_upload_page(app_state: AppState, error: str = "") -> Response:
    def render(db: Database) -> Response:
        context = {"lessons": hand_ins.list_hand_ins(db), "titles": SceneTitles(app_state.factory.catalog)}
        limits = {"max_bytes": MAX_LESSON_UPLOAD_BYTES, "max_count": MAX_FILE_COUNT}
        return render_page(
            "hand_in", 400 if error else 200, error=error, suffix=lesson_file.SUFFIX, **context, **limits
        )

    return await app_state.store.read(render)


@router.post("")
async def upload_files(request: Request, app_state: AppStateDependency) -> Response:
    # A declared `UploadFile` parameter would be spooled to disk before authentication.
    async with request.form() as form:
        uploads = [upload for upload in form.getlist("files") if isinstance(upload, UploadFile) and upload.filename]
        if not 0 < len(uploads) <= MAX_FILE_COUNT:
            return await _render_upload_page(app_state, f"Choose from 1 to {MAX_FILE_COUNT} lesson files.")
        files = [await asyncio.to_thread(_inspect_file, upload) for upload in uploads]
    _pending_uploads[upload_id := secrets.token_hex(16)] = files
    for oldest_id in list(_pending_uploads)[:-MAX_PENDING_UPLOADS]:
        del _pending_uploads[oldest_id]
    asyncio.get_running_loop().call_later(UPLOAD_LIFETIME_S, _pending_uploads.pop, upload_id, None)
    return redirect_to(f"/hand-in/{upload_id}")


@router.get("/{upload_id}")
async def get_preview_page(files: RequestedUpload, app_state: AppStateDependency) -> Response:
    def render(db: Database) -> Response:
        matcher = hand_ins.LearnerMatcher(candidates := hand_ins.list_candidates(db))
        rows: list[dict[str, Any]] = []
        for file in files:
            stored = file.lesson and hand_ins.find_stored_lesson(db, file.lesson)
            match, options = matcher.match_learner(file.learner_name, file.student_id)
            if stored:  # only its owner can get further turns
                options = [candidate for candidate in candidates if candidate.id == stored.learner_id]
                match = next(iter(options), None)
            is_pending = bool(file.lesson) and (not stored or stored.is_outdated)
            rows.append({"file": file, "stored": stored, "match": match, "options": options, "is_pending": is_pending})
        titles = SceneTitles(app_state.factory.catalog)
        return render_page("hand_in_preview", rows=rows, candidates=candidates, titles=titles)

    return await app_state.store.read(render)


@router.post("/{upload_id}")
async def import_files(
    upload_id: str, files: RequestedUpload, request: Request, app_state: AppStateDependency
) -> Response:
    def analyze_file(data: bytes) -> tuple[LessonFile, hand_ins.SentenceAnalyses]:
        parsed = parse_lesson_file(data)
        sentences = {correction.better for correction in parsed.manifest.corrections}
        return parsed, {sentence: app_state.factory.models.analyze_review_sentence(sentence) for sentence in sentences}

    form, settings = await request.form(), app_state.settings
    valid_ids = {str(candidate.id) for candidate in await app_state.store.read(hand_ins.list_candidates)}
    recordings = app_state.recording_store if settings.recordings else None
    for index, file in enumerate(files):
        file.selected_id = learner_id = str(form.get(f"learner_{index}", ""))
        if file.lesson and learner_id in valid_ids:
            parsed, analyses = await asyncio.to_thread(analyze_file, file.data)
            cutoff = get_retention_cutoff(now := time.time(), settings.recording_days)
            await app_state.store.write(
                hand_ins.import_lesson, int(learner_id), parsed, analyses, recordings, cutoff, now
            )
    return redirect_to(f"/hand-in/{upload_id}")


@router.post("/learners/{learner_id}/lessons/{lesson_id}/delete")
async def delete_hand_in(lesson_id: RowId, learner: RequestedLearner, app_state: AppStateDependency) -> Response:
    await app_state.store.write(hand_ins.delete_hand_in, learner, lesson_id, app_state.recording_store)
    return redirect_to("/hand-in")
