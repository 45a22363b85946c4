"""Password-protected HTTP routes for the teacher's pages and HTML forms."""

import asyncio
from datetime import date
from typing import IO, Literal

from fastapi import HTTPException, Response
from fastapi.responses import FileResponse

from voice_tutor.speech.audio import transcode_to_mp3
from voice_tutor.storage import strikes, transcripts
from voice_tutor.storage.backup import write_backup
from voice_tutor.web.dependencies import AppStateDependency
from voice_tutor.web.downloads import create_download_response, create_export_response
from voice_tutor.web.teacher import views
from voice_tutor.web.teacher.rendering import render_page
from voice_tutor.web.teacher.routing import FormField, RequestedLearner, RowId, create_router, redirect_to

router = create_router()


@router.get("/backup")
async def download_backup(app_state: AppStateDependency) -> Response:
    async def write_archive(file: IO[bytes]) -> None:
        await asyncio.to_thread(write_backup, app_state.factory.data_directory, file)

    return await create_download_response(f"voice-tutor-{date.today()}.zip", "application/zip", write_archive)


@router.get("/export.{kind}")
async def export_all_learners(kind: Literal["csv", "json"], app_state: AppStateDependency) -> Response:
    return await create_export_response(app_state, kind, "learners", None)


@router.get("/learners/{learner_id}/charts")
async def get_charts_page(learner: RequestedLearner, app_state: AppStateDependency) -> Response:
    return await views.render_charts(app_state, learner)


@router.get("/learners/{learner_id}/export.{kind}")
async def export_learner(
    kind: Literal["csv", "json", "txt"], learner: RequestedLearner, app_state: AppStateDependency
) -> Response:
    return await create_export_response(app_state, kind, learner.name, [learner])


@router.get("/learners/{learner_id}/recordings/{turn_id}")
async def get_recording(
    turn_id: RowId, learner: RequestedLearner, app_state: AppStateDependency, codec: Literal["opus", "mp3"] = "opus"
) -> Response:
    day = transcripts.get_turn_day(app_state.store.db, learner, turn_id)
    if day and (path := app_state.recording_store.get_path(learner, day, turn_id)).exists():
        if codec == "mp3":  # Safari on macOS 14 cannot play Ogg
            return Response(await asyncio.to_thread(transcode_to_mp3, path.read_bytes()), media_type="audio/mpeg")
        return FileResponse(path, media_type="audio/ogg")
    raise HTTPException(404, "That recording is not kept.")


@router.post("/learners/{learner_id}/errors/{error_id}/strike")
async def strike_error(error_id: RowId, learner: RequestedLearner, app_state: AppStateDependency) -> Response:
    analyze_sentence = app_state.factory.models.analyze_review_sentence
    event = await app_state.store.write(
        strikes.strike_error, learner, error_id, analyze_sentence, app_state.recording_store
    )
    if not (event or strikes.is_struck(app_state.store.db, learner, error_id)):
        raise HTTPException(404, "That error is no longer on record.")
    if event and (connection := app_state.registry.connections.get(learner.id)) and connection.session:
        connection.session.apply_amendment(event)
    return redirect_to(f"/learners/{learner.id}#error-{error_id}")


@router.post("/learners/{learner_id}/errors/{error_id}/undo")
async def undo_strike(error_id: RowId, learner: RequestedLearner, app_state: AppStateDependency) -> Response:
    analyze_sentence = app_state.factory.models.analyze_review_sentence
    await app_state.store.write(strikes.undo_strike, learner, error_id, analyze_sentence, app_state.recording_store)
    return redirect_to(f"/learners/{learner.id}#error-{error_id}")


@router.post("/learners/{learner_id}/delete")
async def delete_learner(learner: RequestedLearner, app_state: AppStateDependency, sure: FormField = "") -> Response:
    if not sure:
        raise HTTPException(400, "Nothing was deleted. Tick the box to confirm.")
    if not await app_state.erase_learner(learner):
        message = "The learner is deleted. The last traces go when the running export ends."
        return render_page("message", 202, message=message)
    return redirect_to()
