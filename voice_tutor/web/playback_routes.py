"""HTTP routes that play back the scene that the authenticated learner ended last."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Response

from voice_tutor.domain.scene import strip_pause_markers
from voice_tutor.session.replay import PlaybackLine
from voice_tutor.speech.audio import encode_wav, read_audio
from voice_tutor.storage.transcripts import list_stored_turns
from voice_tutor.web.dependencies import LEARNER_COOKIE, AppStateDependency
from voice_tutor.web.learner_routes import CurrentLearner

router = APIRouter(prefix=f"{LEARNER_COOKIE.path}/playback")


async def _load_playback_lines(learner: CurrentLearner, app_state: AppStateDependency) -> list[PlaybackLine]:
    if not (scene := app_state.clip_caches[learner.id].ended_scene):
        raise HTTPException(404, "No scene has ended in this session.")
    turns = await app_state.store.read(list_stored_turns, learner, scene.lesson_id, app_state.recording_store)
    return scene.list_playback_lines(turns)


PlaybackLines = Annotated[list[PlaybackLine], Depends(_load_playback_lines)]


@router.get("")
async def list_lines(lines: PlaybackLines) -> list[dict[str, Any]]:
    return [
        {
            "line_type": "role" if item.line.is_in_character else item.line.line_type,
            "text": strip_pause_markers(item.line.text),
            "has_audio": item.line.is_english or bool(item.recording_path),
        }
        for item in lines
    ]


@router.get("/{index}")
async def get_line_audio(
    index: int, lines: PlaybackLines, learner: CurrentLearner, app_state: AppStateDependency
) -> Response:
    item = lines[index] if 0 <= index < len(lines) else None
    if item and item.recording_path:
        samples = await asyncio.to_thread(read_audio, item.recording_path)
    elif item and item.line.is_english:
        synthesizer = app_state.speech_engines.synthesizer
        samples = await synthesizer.synthesize_line(item.line, 1 / learner.profile.speed, has_role=True)
    else:
        raise HTTPException(404, "That line has no audio.")
    return Response(encode_wav(samples), media_type="audio/wav")
