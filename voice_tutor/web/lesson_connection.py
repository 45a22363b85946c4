"""Runs one learner's voice or text lesson over a WebSocket connection."""

import asyncio
import logging
import math
import time
from collections.abc import Coroutine

from voice_tutor.content.topics import normalize_subject
from voice_tutor.dialogue.state import get_length_scale
from voice_tutor.domain.events import Assessment, ResponseLine, Resumed
from voice_tutor.domain.talk import TalkRequest
from voice_tutor.inference.scheduler import Priority, get_scheduler
from voice_tutor.session import daily_practice, text
from voice_tutor.session.factory import SessionPlan
from voice_tutor.session.lesson import LessonSession
from voice_tutor.session.replay import EndedScene
from voice_tutor.session.voice import VoiceSession
from voice_tutor.speech.audio import FRAME_S, Audio, make_silence
from voice_tutor.speech.vad.personal_vad import VoiceProfile
from voice_tutor.storage import transcripts
from voice_tutor.storage.auth_sessions import AuthSession
from voice_tutor.storage.learners import Learner
from voice_tutor.web.app_state import AppState
from voice_tutor.web.presence import PresenceMonitor
from voice_tutor.web.presenter import LessonPresenter
from voice_tutor.web.websocket_transport import (
    AnswerMessage,
    ClientMessage,
    CommandMessage,
    PcmDecoder,
    StartMessage,
    SuspendInputMessage,
    WebSocketTransport,
)

MIN_MESSAGE_INTERVAL_S = {AnswerMessage: 1.0, CommandMessage: 0.1}
NOISE_CALIBRATION_FRAMES = round(0.3 / FRAME_S)  # captured before the tutor speaks
RENEW_INTERVAL_S = 10
OUTAGE_POLL_INTERVAL_S = 1
FINAL_SYNTHESIS_TIMEOUT_S = 2  # after this, a text lesson's summary is sent without the last audio
AUDIO_TIMEOUT_S = 30  # a voice connection streams audio continuously


class LessonConnection:
    def __init__(
        self,
        app_state: AppState,
        transport: WebSocketTransport,
        auth_session: AuthSession,
        learner: Learner,
        start_message: StartMessage,
    ) -> None:
        self._app_state = app_state
        self._transport = transport
        self._auth_session = auth_session
        self._start_message = start_message
        self.learner, self.connected_at = learner, time.time()
        self.is_voice_mode = start_message.sample_rate is not None
        self.session: LessonSession | None = None
        self._task_group = asyncio.TaskGroup()
        self._tasks: dict[str, asyncio.Task[None]] = {}  # by name
        self._last_message_times: dict[type, float] = {}
        self._renewed_at = 0.0

    @property
    def last_active_at(self) -> float:
        """The timestamp of the last answer or button press, or else `connected_at`."""
        return max(self.connected_at, self.session.answered_at if self.session else 0)

    def close_connection(self, reason: str) -> None:
        self._transport.send_message({"type": reason})
        self._tasks["lesson"].cancel()

    async def serve_lesson(self) -> None:
        """Run the lesson until it ends or `close_connection` is called. Raise the first exception of its tasks."""
        try:
            async with self._task_group:
                self._start_task("lesson", self._run_lesson())
                if self._app_state.cluster:
                    self._start_task("outages", self._report_outages())
                await asyncio.wait([self._tasks["lesson"]])
                for task in self._tasks.values():
                    task.cancel()
        except ExceptionGroup as group:
            raise group.exceptions[0] from None

    def _start_task(self, name: str, coroutine: Coroutine[None, None, None]) -> None:
        """Run `coroutine`, and cancel the previous task called `name`."""
        if previous_task := self._tasks.get(name):
            previous_task.cancel()
        self._tasks[name] = self._task_group.create_task(coroutine)

    async def _report_outages(self) -> None:
        """Notify the client on each poll during a model outage, and renew `_auth_session`."""
        was_unavailable = False
        while True:
            if (is_unavailable := self._app_state.are_models_unavailable) or was_unavailable:
                self._transport.send_message({"type": "model_status", "is_unavailable": is_unavailable})
                self._renew_auth_session()
            was_unavailable = is_unavailable
            await asyncio.sleep(OUTAGE_POLL_INTERVAL_S)

    async def _run_lesson(self) -> None:
        app_state, factory, registry = self._app_state, self._app_state.factory, self._app_state.registry
        await asyncio.sleep(0)  # so that a connection which this one replaces has queued its last turn
        await registry.wait_for_writes(self.learner.id)
        if plan := await (self._plan_shadowing() if self._start_message.is_shadowing else self._create_plan()):
            scene_models = await get_scheduler().run_job(Priority.REPLY, lambda: factory.load_scene_models(plan))
            history = []
            if plan.resumed_lesson_id:
                history = await app_state.store.read(
                    transcripts.list_stored_turns, self.learner, plan.resumed_lesson_id, app_state.recording_store
                )
            clip_cache = app_state.clip_caches[self.learner.id]
            presenter = LessonPresenter(self._transport, clip_cache, history)
            self.session = session = factory.create_session(plan, scene_models, [presenter])
            sample_rate = self._start_message.sample_rate
            try:
                await (self._run_voice_lesson(session, sample_rate) if sample_rate else self._run_text_lesson(session))
            finally:
                registry.adopt_session(self.learner.id, session)
                clip_cache.ended_scene = EndedScene.from_session(session) or clip_cache.ended_scene
            await registry.wait_for_writes(self.learner.id)
        self._transport.send_message({"type": "end"})

    async def _plan_shadowing(self) -> SessionPlan | None:
        app_state, learner = self._app_state, self.learner
        if not (self.is_voice_mode and (scene := app_state.clip_caches[learner.id].ended_scene)):
            return None
        turns = await app_state.store.read(
            transcripts.list_stored_turns, learner, scene.lesson_id, app_state.recording_store
        )
        return await get_scheduler().run_job(
            Priority.REPLY, lambda: app_state.factory.plan_shadowing(learner, scene, turns)
        )

    async def _create_plan(self) -> SessionPlan | None:
        factory, start_message = self._app_state.factory, self._start_message
        if start_message.is_word_drill:
            drill_items = self._app_state.clip_caches[self.learner.id].drill_items
            return (
                factory.plan_word_practice(self.learner, *drill_items) if drill_items and self.is_voice_mode else None
            )
        if start_message.practice:
            part = daily_practice.select_part(factory, self.learner, start_message.practice.part, self.is_voice_mode)
            if part.type == "scene":
                await self._preload_scene(part.subject_id)
            return daily_practice.plan_part(factory, self.learner, part, self.is_voice_mode)
        if talk := start_message.talk:
            request = TalkRequest(normalize_subject(talk.subject), talk.corrections, talk.is_placement)
            plan = factory.plan_talk(self.learner, request)
        elif start_message.scene is None:
            return factory.plan_review(self.learner, self.is_voice_mode)
        else:
            await self._preload_scene(start_message.scene)
            scene = factory.get_learner_scenes(self.learner).load_scene(start_message.scene)
            plan = factory.plan_lesson(self.learner, scene, restart=start_message.should_restart)
        return plan if plan.resumed_lesson_id or not start_message.is_resuming else None

    async def _preload_scene(self, scene_id: str) -> None:
        """Fill the caches for a catalog scene on a worker thread, so that planning does not block the event loop."""
        catalog, models = self._app_state.factory.catalog, self._app_state.factory.models
        if scene_id in catalog.files:
            await asyncio.to_thread(lambda: models.compute_scene_embeddings(catalog.load_scene(scene_id)))

    async def _run_voice_lesson(self, session: LessonSession, sample_rate: int) -> None:
        presence = PresenceMonitor(self._app_state.voice_levels_db[self.learner.id])
        session.observers = [*session.observers, presence]
        profile = self._app_state.voice_profiles.setdefault(self._auth_session.token_hash, VoiceProfile())
        with self._app_state.speech_engines.create_voice_session(session, self._transport, profile) as voice_session:
            voice_session.push_to_talk = False
            voice_session.prefetch_opening()
            await self._process_messages(voice_session, PcmDecoder(sample_rate), presence)

    async def _process_messages(
        self, voice_session: VoiceSession, decoder: PcmDecoder, presence: PresenceMonitor
    ) -> None:
        session, frame_count = voice_session.session, 0
        while not voice_session.is_finished:
            match message := await self._receive_message():
                case bytes():
                    voice_session.is_stalled = self._app_state.are_models_unavailable
                    for frame in decoder.decode_frames(message):
                        if (frame_count := frame_count + 1) > NOISE_CALIBRATION_FRAMES:
                            voice_session.process_frame(frame)
                        elif frame_count == NOISE_CALIBRATION_FRAMES:
                            voice_session.start_lesson()
                        else:
                            voice_session.update_noise_floor(frame)
                    if presence.is_absent and not voice_session.has_provisional_reply:
                        voice_session.pause_at_state(presence.roll_back())
                    # Silence pauses the lesson automatically; only then is the learner idle.
                    if session.state.mode != "paused" and not voice_session.is_input_suspended:
                        self._renew_auth_session()
                case SuspendInputMessage():
                    voice_session.is_input_suspended = message.is_suspended
                    if (
                        message.stop_playback
                        and frame_count >= NOISE_CALIBRATION_FRAMES
                        and not voice_session.is_processing_text
                    ):
                        voice_session.stop_turn()
                case _ if frame_count < NOISE_CALIBRATION_FRAMES or voice_session.is_processing_text:
                    self._transport.send_message({"type": "rejected", "reason": "rate_limited"})
                case _ if session.state.has_ended:
                    voice_session.stop_turn()
                case AnswerMessage():
                    voice_session.submit_text(message.text)
                case CommandMessage():
                    voice_session.submit_command(message.command)

    async def _run_text_lesson(self, session: LessonSession) -> None:
        def get_elapsed_s() -> float:
            return time.time() - self.connected_at

        with session:
            session.commit_turn(turn_result := session.propose_turn(session.opening_event, get_elapsed_s()))
            while True:
                if self._start_message.is_audio_enabled and turn_result.response.lines:
                    self._transport.stop_playback()
                    self._start_task("synthesis", self._speak_lines(session, turn_result.response.lines))
                if session.state.has_ended:
                    await session.summarize_errors(turn_result)
                    if synthesis_task := self._tasks.get("synthesis"):
                        await asyncio.wait([synthesis_task], timeout=FINAL_SYNTHESIS_TIMEOUT_S)
                    return
                while not isinstance(message := await self._receive_message(), AnswerMessage | CommandMessage):
                    pass
                if isinstance(message, AnswerMessage):
                    turn_result = await text.process_typed_answer(session, message.text, get_elapsed_s)
                else:
                    turn_result = session.propose_turn(Assessment.from_command(message.command), get_elapsed_s())
                    session.commit_turn(turn_result)

    async def _speak_lines(self, session: LessonSession, lines: list[ResponseLine]) -> None:
        """Synthesize `lines` at background priority, since the page already shows the text."""
        synthesizer = self._app_state.speech_engines.synthesizer
        length_scale = get_length_scale(session.lesson, session.state)
        for index, chunk in enumerate(synthesizer.split_lines(lines, length_scale, session.lesson.has_role)):
            try:
                audio = await synthesizer.synthesize_chunk(chunk, Priority.BACKGROUND)
            except Exception:
                logging.exception("Speech synthesis failed. The text lesson continues without this reply's audio.")
                return
            self._transport.play_audio(
                Audio(make_silence(chunk.gap_s * bool(index), audio.sample_rate), audio.sample_rate)
            )
            self._transport.play_audio(audio)

    async def _receive_message(self) -> ClientMessage | bytes:
        """Return the next message that passes `_validate_message`, and reject the others."""
        timeout_s = AUDIO_TIMEOUT_S if self.is_voice_mode else None
        while isinstance(message := await self._transport.receive_message(timeout_s), AnswerMessage | CommandMessage):
            if not (rejection_reason := self._validate_message(message)):
                self._renew_auth_session()
                if self.session:
                    self.session.apply_amendment(Resumed())
                break
            self._transport.send_message({"type": "rejected", "reason": rejection_reason})
        return message

    def _validate_message(self, message: AnswerMessage | CommandMessage) -> str:
        """Return the rejection reason, or "" if `message` is within length and rate limits."""
        message_type, now = type(message), time.monotonic()
        if isinstance(message, AnswerMessage) and not 0 < len(message.text.strip()) <= text.MAX_LINE_LENGTH:
            return "too_long"
        if now - self._last_message_times.get(message_type, -math.inf) < MIN_MESSAGE_INTERVAL_S[message_type]:
            return "rate_limited"
        self._last_message_times[message_type] = now
        return "" if self._app_state.authenticator.consume_answer_quota(self._transport.address) else "daily_cap"

    def _renew_auth_session(self) -> None:
        if time.time() - self._renewed_at > min(RENEW_INTERVAL_S, self._app_state.settings.kiosk.idle_s / 2):
            self._renewed_at = time.time()
            self._app_state.authenticator.renew_session(self._auth_session, self._renewed_at)
