"""HTTP and WebSocket routes for the learner page, scoped to the authenticated learner."""

import asyncio
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from pydantic import Field, ValidationError
from starlette.requests import HTTPConnection
from starlette.status import WS_1001_GOING_AWAY
from starlette.websockets import WebSocket, WebSocketDisconnect

from voice_tutor.content.phrase_lookup import look_up_at_offset
from voice_tutor.content.topics import load_topics
from voice_tutor.domain.events import ResponseLine
from voice_tutor.domain.scene import MAX_LINE_LENGTH, StrictModel
from voice_tutor.errors import UserError
from voice_tutor.reports import progress
from voice_tutor.reports.assignments import SubjectCatalog
from voice_tutor.speech.audio import encode_wav, read_audio
from voice_tutor.storage import (
    accounts,
    auth_sessions,
    learner_facts,
    learners,
    lessons,
    saved_words,
    transcripts,
)
from voice_tutor.storage.auth_sessions import AuthSession
from voice_tutor.storage.learners import Learner
from voice_tutor.storage.school_statistics import get_learner_rows
from voice_tutor.storage.statistics import get_progress
from voice_tutor.storage.store import DatabaseError
from voice_tutor.web.app_state import AppState
from voice_tutor.web.dependencies import LEARNER_COOKIE, TEACHER_COOKIE, AppStateDependency, get_client_address
from voice_tutor.web.lesson_connection import LessonConnection
from voice_tutor.web.presenter import diff_sentences, get_text_clip_id, serialize_bilingual_text
from voice_tutor.web.websocket_transport import StartMessage, WebSocketTransport

START_TIMEOUT_S = 10
SAVE_WORD_TIMEOUT_S = 2
ILLUSTRATION_NAMES = sorted(path.stem for path in (Path(__file__).parent / "static" / "art").glob("*.svg"))
router = APIRouter(prefix=LEARNER_COOKIE.path)


def _get_identity(connection: HTTPConnection, app_state: AppState) -> tuple[AuthSession, Learner] | None:
    auth_session = app_state.authenticator.get_learner_session(LEARNER_COOKIE.get_token(connection))
    learner = auth_session and learners.get_learner(app_state.store.db, auth_session.learner_id or 0)
    return (auth_session, learner) if auth_session and learner else None


async def _require_learner(request: Request, app_state: AppStateDependency) -> Learner:
    if not (identity := _get_identity(request, app_state)):
        raise HTTPException(401, "Sign in first.")
    app_state.authenticator.renew_session(identity[0], time.time())
    return identity[1]


CurrentLearner = Annotated[Learner, Depends(_require_learner)]


class Credentials(StrictModel):
    name: str
    pin: str


class WordQuery(StrictModel):
    text: Annotated[str, Field(max_length=MAX_LINE_LENGTH)]
    offset: int  # of the tapped word in `text`
    scene: Annotated[str, Field(max_length=MAX_LINE_LENGTH)] = ""


class FactQuery(StrictModel):
    id: int


async def complete_sign_in(request: Request, app_state: AppState, token: str) -> Response:
    """Set the `token` cookie, sign out this browser's previous learner or teacher, and
    disconnect the new learner's other connection.
    """
    await sign_out(request, app_state)
    if auth_session := auth_sessions.find_session(app_state.store.db, token):
        app_state.disconnect_learner(auth_session.learner_id or 0)
    response = Response(status_code=204)
    LEARNER_COOKIE.set_token(token, request, response)
    TEACHER_COOKIE.clear_token(response)
    return response


@router.get("/kiosk")
async def get_kiosk_config(app_state: AppStateDependency) -> dict[str, Any]:
    db, settings, allows_profiles = app_state.store.db, app_state.settings, app_state.authenticator.allows_profiles
    return {
        "profiles": accounts.list_pinless_profiles(db) if allows_profiles else None,
        "has_pins": not allows_profiles or accounts.has_pin_protected_learners(db),
        "recording_days": settings.recording_days if settings.recordings else None,
        "cards_per_review": settings.lesson.cards_per_review,
        "guests": app_state.settings.kiosk.guests,
        "idle_s": app_state.settings.kiosk.idle_s,
        "topics": [{"id": key, "title": serialize_bilingual_text(topic.title)} for key, topic in load_topics().items()],
        "illustrations": ILLUSTRATION_NAMES,
        "talk_corrections": app_state.settings.lesson.talk_corrections,
    }


@router.post("/sign-in")
async def sign_in(credentials: Credentials, request: Request, app_state: AppStateDependency) -> Response:
    if not (
        token := await app_state.authenticator.authenticate_learner(
            credentials.name, credentials.pin, get_client_address(request)
        )
    ):
        raise HTTPException(401, "That name and PIN do not match.")
    return await complete_sign_in(request, app_state, token)


@router.post("/guest")
async def sign_in_as_guest(request: Request, app_state: AppStateDependency) -> Response:
    if not app_state.settings.kiosk.guests:
        raise HTTPException(403, "This kiosk takes no guests.")
    token = await app_state.authenticator.create_guest_session(get_client_address(request))
    return await complete_sign_in(request, app_state, token)


@router.post("/sign-out")
async def sign_out(request: Request, app_state: AppStateDependency) -> Response:
    if (
        auth_session := auth_sessions.find_session(app_state.store.db, LEARNER_COOKIE.get_token(request))
    ) and auth_session.learner_id:
        await app_state.end_auth_sessions(auth_session)
    response = Response(status_code=204)
    LEARNER_COOKIE.clear_token(response)
    return response


@router.get("/signed-in")
async def get_auth_status(request: Request, app_state: AppStateDependency) -> Response:
    """Does not renew the session, because the page polls this route automatically."""
    return Response(status_code=204 if _get_identity(request, app_state) else 401)


@router.post("/touch", status_code=204)
async def renew_auth_session(_: CurrentLearner) -> None:
    """Reset the idle timeout, which the `CurrentLearner` dependency does."""


@router.post("/page-closed", status_code=204)
async def handle_page_closed(request: Request, app_state: AppStateDependency) -> None:
    if not (identity := _get_identity(request, app_state)):
        raise HTTPException(401, "Sign in first.")
    app_state.authenticator.schedule_expiry(identity[0])


@router.get("/me")
async def get_dashboard(learner: CurrentLearner, app_state: AppStateDependency) -> dict[str, Any]:
    factory, now = app_state.factory, time.time()
    progress_data = await app_state.store.read(get_progress, learner, factory.lesson_config, now)
    learner_scenes = factory.get_learner_scenes(learner)
    draft_ids, kept_ids = learner_scenes.draft_ids, learner_scenes.kept_ids
    scenes = learner_scenes.list_outlines(kept_only=False)
    localizer = progress.ReportLabels(learner.profile.language, factory.data_directory, [item.id for item in scenes])
    results = progress.get_scene_statuses(progress_data, localizer)
    assignments = await app_state.store.read(SubjectCatalog(factory.catalog).serialize_assignments, learner.id, now)
    assigned_ids = [item["subject"] for item in assignments if item["kind"] == "scene" and item["to_do"]]
    resumable_scene_id = lessons.find_resumable_scene(app_state.store.db, learner, factory.lesson_config, now)
    stopped_scene_ids = lessons.list_stopped_scenes(app_state.store.db, learner)
    scene_cards = [
        {
            "id": scene.id,
            "title": serialize_bilingual_text(scene.title),
            "targets": scene.targets,
            "track": scene.track,
            "level": scene.level,
            "result": results[scene.id],
            "to_do": scene.id in assigned_ids,
            "unfinished": scene.id == resumable_scene_id or scene.id in stopped_scene_ids,
            "is_own": scene.id in draft_ids,
            "is_kept": scene.id in kept_ids,
        }
        for scene in scenes
    ]
    for entry in progress_data["errors"]:
        name, explanation = (
            dict(zip(("en", "native"), localizer.get_error_type_labels(key_prefix, entry["type"]), strict=True))
            for key_prefix in ("name", "explain")
        )
        examples = {item["said"]: diff_sentences(item["said"], item["better"]) for item in entry["examples"]}
        entry |= {"name": name, "explanations": [explanation], "examples": list(examples.values())}
    is_recorded = app_state.settings.recordings and learner.profile.recordings and not learner.is_guest
    periods = progress.group_into_periods(days := progress_data.pop("days"))
    return progress_data | {
        "can_do": progress.list_can_do_goals(progress_data, scenes),
        "assignments": assignments,
        "is_guest": learner.is_guest,
        "has_class": any(row["class_id"] for row in get_learner_rows(app_state.store.db, [learner.id])),
        "is_pinless_profile": accounts.is_pinless_profile(app_state.store.db, learner.id),
        "page_language": accounts.get_account(app_state.store.db, learner.id).page_language,
        "facts": learner_facts.list_facts(app_state.store.db, learner),
        "recording_days": app_state.settings.recording_days if is_recorded else None,
        "scenes": sorted(scene_cards, key=lambda card: (not card["unfinished"], not card["to_do"])),
        "trend": [(str(period.first_day), round(period.get_error_rate(), 1)) for period in periods],
        "delivery": progress.compute_metric_trends(days),
    }


@router.get("/summary")
async def get_last_summary(learner: CurrentLearner, app_state: AppStateDependency) -> dict[str, Any]:
    """Return the messages from which the page rebuilds the last lesson's summary after a reload."""
    if not (summary_messages := app_state.clip_caches[learner.id].summary_messages):
        raise HTTPException(404, "No lesson has ended in this session.")
    return summary_messages


@router.post("/words")
async def look_up_word(
    query: WordQuery, request: Request, learner: CurrentLearner, app_state: AppStateDependency
) -> dict[str, Any]:
    """Return the dictionary entry of a tapped word, and save it. `is_saved` is False if the write is unconfirmed."""
    if not app_state.authenticator.consume_answer_quota(get_client_address(request)):
        raise HTTPException(429, "This network has reached today's limit.")
    if not (entry := await asyncio.to_thread(look_up_at_offset, query.text, query.offset, query.scene)):
        raise HTTPException(404, "That word is not in the dictionary.")
    word_id = None
    with suppress(DatabaseError, TimeoutError):
        async with asyncio.timeout(SAVE_WORD_TIMEOUT_S):
            word_id = await app_state.store.write(saved_words.save_word, learner, entry, time.time())
    return asdict(entry) | {"clip": app_state.clip_caches[learner.id].add_clip(entry.word), "is_saved": bool(word_id)}


@router.post("/facts/delete", status_code=204)
async def delete_fact(fact: FactQuery, learner: CurrentLearner, app_state: AppStateDependency) -> None:
    await app_state.store.write(learner_facts.delete_facts, learner, [fact.id])


@router.get("/clips/{name}")
async def get_clip(name: str, learner: CurrentLearner, app_state: AppStateDependency) -> Response:
    if (clip := app_state.clip_caches[learner.id].get(name)) is None:
        sentences = await app_state.store.read(transcripts.list_reference_sentences, learner)
        clip = next((sentence for sentence in sentences if get_text_clip_id(sentence) == name), None)
    if isinstance(clip, Path):
        clip = await asyncio.to_thread(read_audio, clip) if clip.exists() else None
    if clip is None:
        raise HTTPException(404, "That recording is no longer kept.")
    if isinstance(clip, str):
        synthesizer = app_state.speech_engines.synthesizer
        clip = await synthesizer.synthesize_line(ResponseLine(clip, "model"), 1 / learner.profile.speed)
    return Response(encode_wav(clip), media_type="audio/wav")


@router.websocket("/lesson")
async def serve_lesson(socket: WebSocket, app_state: AppStateDependency) -> None:
    if not _get_identity(socket, app_state):
        await socket.close()
        return
    await socket.accept()
    transport, connection, was_dropped = WebSocketTransport(socket, get_client_address(socket)), None, False
    send_task = asyncio.create_task(transport.run_send_loop())
    try:
        start_message = await asyncio.wait_for(transport.receive_message(), START_TIMEOUT_S)
        if isinstance(start_message, StartMessage) and (identity := _get_identity(socket, app_state)):
            connection = LessonConnection(app_state, transport, *identity, start_message)
            if app_state.registry.register_connection(connection):
                await connection.serve_lesson()
            else:
                transport.send_message({"type": "at_capacity"})
    except WebSocketDisconnect as disconnect:
        was_dropped = disconnect.code not in (1000, 1005)
        if disconnect.code == WS_1001_GOING_AWAY and (identity := _get_identity(socket, app_state)):
            app_state.authenticator.schedule_expiry(identity[0])
    except ValidationError, TimeoutError:
        transport.send_message({"type": "failed", "text": "The page sent something unexpected. Reload it."})
    except UserError:  # its message may contain file paths, so it is not sent
        transport.send_message({"type": "failed", "text": "That scene cannot be opened. Please tell the teacher."})
    finally:
        if connection:
            app_state.registry.unregister_connection(connection, was_dropped)
        transport.close()
        with suppress(TimeoutError):
            await asyncio.wait_for(send_task, START_TIMEOUT_S)
