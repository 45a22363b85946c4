"""Drives the turn-taking machine: turns frames and task results into events, and runs its actions."""

import asyncio
from functools import partial
from typing import Self

from voice_tutor.dialogue.state import DialogueState, get_length_scale, get_response_timeout_s
from voice_tutor.domain.config_sections import EndpointingConfig
from voice_tutor.domain.events import Assessment, Command, DialogueEvent, ResponseTimeout
from voice_tutor.session.audio_verification import AudioVerifier
from voice_tutor.session.latest_task import LatestTask
from voice_tutor.session.lesson import LessonSession, MeterState
from voice_tutor.session.llm_reply import ReplyPlan
from voice_tutor.session.playback import PlaybackQueue
from voice_tutor.session.recognition import RecognitionService
from voice_tutor.session.spoken_reply import SpokenReply
from voice_tutor.session.text import analyze_typed_answer
from voice_tutor.session.turn_taking import events
from voice_tutor.session.turn_taking.events import ControlAction, ControlEvent
from voice_tutor.session.turn_taking.machine import apply_turn_event
from voice_tutor.session.turn_taking.state import TurnContext, TurnState, TutorPhase
from voice_tutor.speech.audio import FRAME_S, Samples
from voice_tutor.speech.vad.echo_cancellation import EchoSuppressor
from voice_tutor.speech.vad.personal_vad import VoiceProfile
from voice_tutor.speech.vad.segmenter import SpeechSegmenter

OVERLOAD_DEBOUNCE_S = 0.2  # under load, skips decoding at shorter gaps between words


class VoiceSession:
    """Call `process_frame` for each microphone frame; let the event loop run in between."""

    def __init__(
        self,
        session: LessonSession,
        recognition: RecognitionService,
        playback: PlaybackQueue,
        endpointing: EndpointingConfig,
        voice_profile: VoiceProfile,
        push_to_talk: bool = False,
    ) -> None:
        self.session, self._recognition, self._playback = session, recognition, playback
        self._endpointing = endpointing.scale_timeouts(session.lesson.profile.patience)
        self.push_to_talk = push_to_talk
        self._voice_profile, self._segmenter = voice_profile, SpeechSegmenter(voice_profile)
        self._echo_suppressor = EchoSuppressor()
        # Set during typing or replay. Speech is ignored and the response timeout is paused.
        self.is_input_suspended = False
        # Set while the models are unavailable. Speech is kept and the response timeout is paused.
        self.is_stalled = False
        self._frame_count = 0
        self._state = TurnState()
        self._reply: SpokenReply | None = None  # playing, or the last one that played
        self._analysis_task, self._text_task = LatestTask(), LatestTask()
        self._summary_task, self._warm_up_task = LatestTask(), LatestTask()

    @property
    def now_s(self) -> float:
        return self._frame_count * FRAME_S

    @property
    def is_tutor_speaking(self) -> bool:
        return self._state.is_tutor_speaking

    @property
    def is_learner_speaking(self) -> bool:
        return self._segmenter.is_active or self.is_processing_text or self._state.is_awaiting_input

    @property
    def is_talk_key_active(self) -> bool:
        return self._state.is_talk_key_active

    @property
    def is_processing_text(self) -> bool:
        """Whether a typed answer or command is awaiting its reply."""
        return bool(self._text_task)

    @property
    def has_uncommitted_input(self) -> bool:
        """Whether the learner is speaking or has a recognized, unanswered utterance."""
        return self.is_learner_speaking or self._state.learner_turn.analysis is not None

    @property
    def has_provisional_reply(self) -> bool:
        return self._state.phase is TutorPhase.PROVISIONAL_REPLY

    @property
    def is_finished(self) -> bool:
        return self.session.state.has_ended and not (self.is_tutor_speaking or self._summary_task)

    @property
    def has_unanswered_input(self) -> bool:
        learner_turn = self._state.learner_turn
        return self.is_learner_speaking or bool(learner_turn.pending_segments or learner_turn.unanswered_analysis)

    def __enter__(self) -> Self:
        self.session.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop_turn()
        self._summary_task.cancel()
        self.session.last_event_time_s = self.now_s
        self.session.__exit__()

    def prefetch_opening(self) -> None:
        """Synthesize the first line in advance, so that `start_lesson` plays it without delay."""
        opening = self.session.propose_turn(self.session.opening_event, self.now_s)
        self._playback.prefetch_lines(opening.response.lines[:1], get_length_scale(self.session.lesson, opening.state))

    def update_noise_floor(self, frame: Samples) -> None:
        """Measure noise before `start_lesson`. Echo may prevent that until the first answer."""
        self._segmenter.update_noise_floor(frame)

    def start_lesson(self, warm_up: bool = False) -> None:
        self._start_reply(self.session.opening_event)
        if warm_up:
            self._warm_up_task.start_task(self._warm_up())

    def process_frame(self, frame: Samples) -> Samples:
        """Process one microphone `frame` and return the concurrent playback frame."""
        self._frame_count += 1
        playback_frame = self._playback.pop_frame()
        filtered_frame, is_trusted = self._echo_suppressor.suppress_echo(frame, playback_frame)
        segmenter = self._segmenter
        ended_segment = segmenter.process_frame(filtered_frame, self.now_s, is_trusted and not self._is_input_ignored())
        if segmenter.is_pausing and self._playback.is_live and not (self.is_tutor_speaking or self._analysis_task):
            self._recognition.start_speculative_transcription(
                [*self._state.learner_turn.segments, segmenter.get_current_segment()]
            )
        self._reap_tasks()
        if self._reply and self.is_tutor_speaking and not self._playback.has_started:
            self._reply.turn_result.reply_start_s = self.now_s
        open_segment = segmenter.get_current_segment() if self._state.is_overlap_check_due(segmenter.voiced_s) else None
        self._dispatch_event(events.FrameProcessed(bool(frame.any()), ended_segment, open_segment))
        self._publish_meter()
        return playback_frame

    async def wait_until_idle(self) -> None:
        """Wait for pending inference, so that its latency does not advance the audio clock."""
        while tasks := [slot.task for slot in self._list_awaited_tasks() if slot.task and not slot.task.done()]:
            await asyncio.wait(tasks)

    def submit_command(self, command: Command) -> None:
        """Run a key or button `command`, after any complete answer that awaits its reply."""
        self._dispatch_event(ControlEvent.COMMAND_SUBMITTED)
        self.stop_turn()
        if command == "resume":  # the lesson may have paused because the microphone moved
            self._voice_profile.clear_answers()
        if not self.session.state.has_ended:
            self._start_reply(Assessment.from_command(command))
            self._dispatch_event(ControlEvent.INPUT_FINALIZED)

    def submit_text(self, text: str) -> None:
        """Stop the current turn and reply to the typed answer `text`."""

        async def reply_to_text() -> None:
            reply_plan = await analyze_typed_answer(self.session, text)
            self._start_reply(reply_plan.analysis.assessment, reply_plan)

        self.stop_turn()
        self._text_task.start_task(reply_to_text())

    def pause_at_state(self, state: DialogueState) -> None:
        """Restore an earlier `state` and pause, as after repeated response timeouts."""
        self.stop_turn()
        self.session.restore_state(state)
        self._start_reply(ResponseTimeout(is_absent=True))

    def toggle_talk_key(self) -> None:
        """Toggle push-to-talk. Opening it is a barge-in; closing it ends the turn."""
        self._dispatch_event(ControlEvent.TALK_KEY_TOGGLED)

    def stop_turn(self) -> None:
        """Stop playback and discard pending input. An answer that has a reply is committed."""
        self._dispatch_event(ControlEvent.TURN_STOPPED)

    def _dispatch_event(self, event: events.TurnEvent) -> None:
        self._state, actions = apply_turn_event(self._state, event, self._build_context())
        for action in actions:
            self._run_action(action)

    def _build_context(self) -> TurnContext:
        is_background = self._is_background_open()
        context = TurnContext(
            now_s=self.now_s,
            config=self._endpointing,
            is_push_to_talk=self.push_to_talk,
            has_llm=self.session.llm_assistant is not None,
            is_segment_open=self._segmenter.is_speaking and not is_background,
            is_voice_active=self._segmenter.is_active and not is_background,
            is_headset=self._echo_suppressor.is_headset,
            is_text_pending=self.is_processing_text,
            is_timeout_suspended=self.is_input_suspended or self.is_stalled,
            response_timeout_s=get_response_timeout_s(self.session.lesson, self.session.state),
            has_lesson_ended=self.session.state.has_ended,
            is_playback_busy=self._playback.is_busy,
            playback_remaining_s=self._playback.remaining_s,
        )
        if self._reply:
            turn_result = self._reply.turn_result
            context.reply, context.reply_elapsed_s = turn_result.response, self.now_s - turn_result.reply_start_s
            context.is_reply_complete = self._reply.is_complete(self._is_overloaded)
            context.is_answer_understood = self._is_answer_understood
        return context

    def _run_action(self, action: events.TurnAction) -> None:
        match action:
            case events.RecognizeTurn() | events.RecognizeOverlap():
                self._analysis_task.start_task(self._recognize_segments(action))
            case events.VerifyOrPlanReply():
                self._analysis_task.start_task(self._verify_or_plan_reply(action))
            case events.ReplyToSpeech(analysis, reply_plan):
                self._reply_to_speech(reply_plan or ReplyPlan(analysis))
            case events.PromptLearner(reason):
                self._start_reply(reason)
            case events.CommitTurn(learner_turn) if self._reply:
                self._reply.commit_turn(learner_turn)
                if learner_turn.recognized_segments and self._is_answer_understood:
                    segment = max(learner_turn.recognized_segments, key=lambda segment: segment.voiced_s)
                    self._voice_profile.add_answer(segment.level_db, segment.spectrum)
                if self.session.llm_assistant and self.session.state.has_ended:
                    self._summary_task.start_task(self.session.summarize_errors(self._reply.turn_result))
            case ControlAction.ROLL_BACK_TURN if self._reply:
                self._reply.roll_back_turn()
            case ControlAction.STOP_PLAYBACK:
                self._playback.stop_playback()
            case ControlAction.DISCARD_INPUT:
                self._analysis_task.cancel()
                self._text_task.cancel()
                if self.session.llm_assistant:
                    self.session.llm_assistant.cancel_request()
                self._segmenter.reset_segment()
            case ControlAction.NOTIFY_LISTENING if not self.session.state.has_ended:
                self.session.notify_listening(self.now_s)

    async def _recognize_segments(self, request: events.RecognizeTurn | events.RecognizeOverlap) -> None:
        if isinstance(request, events.RecognizeTurn) and self._is_overloaded:
            await asyncio.sleep(OVERLOAD_DEBOUNCE_S)
            if self._segmenter.is_speaking:
                return
        is_partial = isinstance(request, events.RecognizeOverlap) and request.is_partial
        analysis = await self._recognition.analyze_segments(list(request.segments), self.session.state, is_partial)
        self._dispatch_event(events.AnalysisReady(request, analysis))

    async def _verify_or_plan_reply(self, request: events.VerifyOrPlanReply) -> None:
        analysis, reply_plan = request.analysis, None
        verify_audio = partial(self._create_verifier().verify_before_reply, analysis)
        if analysis.verification_timing == "before":
            analysis = await verify_audio()
        elif llm_assistant := self.session.llm_assistant:
            waited_s = self.now_s - self._state.learner_turn.last_word_s
            reply_plan = await llm_assistant.plan_reply(self.session, analysis, waited_s, verify_audio)
        self._dispatch_event(events.AnalysisReady(request, analysis, reply_plan))

    def _start_reply(self, event: DialogueEvent | Assessment, reply_plan: ReplyPlan | None = None) -> None:
        turn_result = self.session.propose_turn(event, self.now_s)
        if not turn_result.response.lines:  # an ignored event, or the silent end of scene selection
            self._dispatch_event(ControlEvent.REPLY_SKIPPED)
            self.session.commit_turn(turn_result)
            return
        self._reply = SpokenReply(self.session, turn_result, reply_plan)
        self._dispatch_event(
            ControlEvent.PROVISIONAL_REPLY_STARTED if turn_result.assessment else ControlEvent.COMMITTED_REPLY_STARTED
        )
        self._reply.start_playback(self._playback)

    def _reply_to_speech(self, reply_plan: ReplyPlan) -> None:
        """Start the reply of `reply_plan`, and the audio verification that the reply does not wait for."""
        self._start_reply(reply_plan.analysis.assessment, reply_plan)
        if self._reply and self.is_tutor_speaking:
            self._reply.turn_result.is_verified = not reply_plan.analysis.verification_timing
            verification = self._create_verifier().verify_during_reply(reply_plan.analysis, self._reply.turn_result)
            self._reply.verification_task.start_task(verification)

    def _create_verifier(self) -> AudioVerifier:
        segments = list(self._state.learner_turn.recognized_segments)
        return AudioVerifier(self._recognition, self.session, segments, self._segmenter.get_tail())

    async def _warm_up(self) -> None:
        """Warm up the recognizers once synthesis of the opening no longer needs the CPU."""
        await self._playback.synthesis_task.wait_for_task()
        await self._recognition.warm_up()

    def _list_awaited_tasks(self) -> list[LatestTask]:
        tasks = [self._analysis_task, self._text_task, self._playback.synthesis_task, self._summary_task]
        return [*tasks, self._reply.verification_task] if self._reply and self.is_tutor_speaking else tasks

    def _reap_tasks(self) -> None:
        """Re-raise the exception of any failed task, and report a request that ended without a result."""
        for task in (*self._list_awaited_tasks(), self._warm_up_task):
            task.reap_if_done()
        if self._state.request and not self._analysis_task:
            self._dispatch_event(events.AnalysisReady(self._state.request, None))

    @property
    def _is_answer_understood(self) -> bool:
        assessment = self._reply and self._reply.turn_result.assessment
        return bool(assessment and assessment.is_understood)

    @property
    def _is_overloaded(self) -> bool:
        return self._playback.is_live and self._recognition.is_busy

    def _is_background_open(self) -> bool:
        """Return whether the open segment is babble or a neighbor, which must delay neither a reply nor a timeout."""
        segment = None if self.push_to_talk else self._segmenter.get_doubtful_segment()
        return segment is not None and not self._state.learner_turn.is_continued_by(segment)

    def _is_input_ignored(self) -> bool:
        is_key_closed = self.push_to_talk and not self.is_talk_key_active
        is_closed = self.is_input_suspended or self.is_processing_text or is_key_closed
        return is_closed or self.session.state.has_ended or self._state.is_turn_overrun(self.now_s, self._endpointing)

    def _publish_meter(self) -> None:
        active_speaker = "tutor" if self.is_tutor_speaking else "learner" if self.is_learner_speaking else "open"
        timeout_s = get_response_timeout_s(self.session.lesson, self.session.state)
        remaining_s = self._state.get_timeout_remaining_s(self.now_s, timeout_s) if active_speaker == "open" else None
        meter = MeterState(self._segmenter.level_db, active_speaker, remaining_s)
        for observer in self.session.observers:
            observer.on_meter_updated(meter)
