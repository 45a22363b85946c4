"""Routes with which the authenticated learner saves one of their lessons as a file for a teacher."""

import asyncio
from typing import Any

from fastapi import APIRouter, HTTPException, Response

from voice_tutor.content.scene_titles import SceneTitles
from voice_tutor.errors import UserError
from voice_tutor.storage import lesson_export, lesson_file
from voice_tutor.storage.connection import format_day
from voice_tutor.storage.store import Database
from voice_tutor.web.dependencies import LEARNER_COOKIE, AppStateDependency
from voice_tutor.web.downloads import create_download_response
from voice_tutor.web.learner_routes import CurrentLearner
from voice_tutor.web.presenter import serialize_bilingual_text
from voice_tutor.web.teacher.routing import RowId

router = APIRouter(prefix=f"{LEARNER_COOKIE.path}/lessons")


@router.get("")
async def list_lessons(learner: CurrentLearner, app_state: AppStateDependency) -> list[dict[str, Any]]:
    def load_lessons(db: Database) -> list[dict[str, Any]]:
        titles, lessons = SceneTitles(app_state.factory.catalog), lesson_export.list_exportable_lessons(db, learner)
        return [lesson | {"title": serialize_bilingual_text(titles[lesson["scene"]])} for lesson in lessons]

    return await app_state.store.read(load_lessons)


@router.get("/{lesson_id}/file")
async def download_lesson_file(
    lesson_id: RowId, learner: CurrentLearner, app_state: AppStateDependency, student_id: str = ""
) -> Response:
    def export_file(db: Database) -> tuple[str, bytes]:
        data = lesson_export.export_lesson(db, learner, lesson_id, student_id, app_state.recording_store)
        lesson = db.table("lessons").get(lesson_id)
        return f"{learner.name} {lesson['scene']} {format_day(lesson['updated'])}{lesson_file.SUFFIX}", data

    try:
        name, data = await app_state.store.read(export_file)
    except UserError as error:
        raise HTTPException(400, str(error)) from error
    return await create_download_response(
        name, "application/octet-stream", lambda file: asyncio.to_thread(file.writelines, [data])
    )
