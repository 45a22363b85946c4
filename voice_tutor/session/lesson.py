"""A lesson in progress: holds the dialogue state, commits turns and notifies observers."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Protocol, Self

from voice_tutor.assessment.pipeline import Assessor
from voice_tutor.assessment.utterance import UtteranceAnalysis
from voice_tutor.dialogue.machine import apply_event
from voice_tutor.dialogue.state import DialogueState
from voice_tutor.domain.events import (
    AmendmentEvent,
    AnswerReceived,
    Assessment,
    DialogueEvent,
    ErrorRetracted,
    LateErrorsFound,
    LessonOpened,
    LessonSummary,
    PronunciationScored,
    ResponseLine,
)
from voice_tutor.domain.grammar_errors import SentenceCorrection
from voice_tutor.domain.lesson import LessonDefinition
from voice_tutor.session.llm_reply import ReplyPlan
from voice_tutor.session.turn_result import TurnResult
from voice_tutor.speech.audio import Samples
from voice_tutor.storage.llm_calls import LlmCallRepository
from voice_tutor.storage.turns import TurnRecord, TurnRepository


@dataclass(frozen=True)
class MeterState:
    level_db: float
    active_speaker: str  # "tutor", "learner" or "open"
    timeout_remaining_s: float | None


class SessionObserver:
    """Receives session events. Each method does nothing by default."""

    def on_session_started(self, session: LessonSession) -> None: ...

    def on_turn_proposed(self, turn_result: TurnResult | None) -> None:
        """A provisional reply has started, or was retracted if `turn_result` is None."""

    def on_turn_committed(self, turn_result: TurnResult) -> None:
        """`turn_result` is applied. Do not confirm it as stored while `turn_result.save` is pending."""

    def on_listening(self, now_s: float) -> None: ...

    def on_meter_updated(self, meter: MeterState) -> None: ...

    def on_notice(self, text: str) -> None: ...

    def on_advice(self, text: str) -> None:
        """`text` is the LLM's summary of the lesson's errors."""

    def on_session_ended(self, session: LessonSession) -> None: ...


class LessonAssistant(Protocol):
    """Runs the LLM requests of one session. `llm_turn.LlmAssistant` implements it."""

    call_repository: LlmCallRepository

    def prefetch_fact_embeddings(self, session: LessonSession) -> None: ...

    async def plan_reply(
        self,
        session: LessonSession,
        analysis: UtteranceAnalysis,
        waited_s: float,
        verify_audio: Callable[[], Awaitable[UtteranceAnalysis]] | None = None,
    ) -> ReplyPlan: ...

    async def summarize_errors(self, session: LessonSession, corrections: list[SentenceCorrection]) -> None: ...

    def cancel_request(self) -> None: ...


class LessonSession:
    def __init__(
        self,
        lesson: LessonDefinition,
        state: DialogueState,
        assessor: Assessor,
        turn_repository: TurnRepository | None,
        observers: Sequence[SessionObserver],
        clock: Callable[[], float] = time.time,
        llm_assistant: LessonAssistant | None = None,
    ) -> None:
        self.lesson, self.state, self.turn_repository, self.observers = lesson, state, turn_repository, observers
        self.assessor, self.clock, self.llm_assistant = assessor, clock, llm_assistant
        self.opening_event = LessonOpened(is_first_lesson=bool(turn_repository and turn_repository.is_first_lesson))
        self.last_event_time_s = 0.0  # on the audio clock
        self.answered_at = 0.0  # on `clock`
        self.verification_lock = asyncio.Lock()  # serializes verification, which bounds its memory
        self.pending_verifications: list[asyncio.Task[None]] = []  # each completes a stored turn
        self._pending_amendments: list[AmendmentEvent] = []  # applied to the next committed turn
        self._retractions: list[ErrorRetracted] = []
        self.learner_clips: dict[str, Samples] = {}  # audio of each practice word's phrase
        self.lines_by_reply: dict[str, list[ResponseLine]] = {}  # storage has only each reply's text
        self.summary: LessonSummary | None = None

    def __enter__(self) -> Self:
        for observer in self.observers:
            observer.on_session_started(self)
        if self.turn_repository and self.turn_repository.warning:
            self.send_notice(self.turn_repository.warning)
        if self.llm_assistant:
            self.llm_assistant.prefetch_fact_embeddings(self)
        return self

    def __exit__(self, *_: object) -> None:
        if self.llm_assistant:
            self.llm_assistant.cancel_request()
        for observer in self.observers:
            observer.on_session_ended(self)

    def propose_turn(self, event: DialogueEvent | Assessment, now_s: float) -> TurnResult:
        """Compute the result of `event`. `state` does not change until `commit_turn`."""
        if isinstance(event, Assessment):
            event = AnswerReceived(event, self.clock())
        state, response = apply_event(self.lesson, self.state, event)
        return TurnResult(event, state, response, now_s, now_s, retraction_count=len(self._retractions))

    def apply_amendment(self, event: AmendmentEvent) -> None:
        """Apply `event` to `state` without starting a turn."""
        self.state, _ = apply_event(self.lesson, self.state, event)
        if isinstance(event, ErrorRetracted):
            self._retractions.append(event)

    def restore_state(self, state: DialogueState) -> None:
        """Roll back to the earlier `state`, without the errors that have been retracted."""
        self.state = state
        for event in self._retractions:
            self.state, _ = apply_event(self.lesson, self.state, event)

    def notify_proposed(self, turn_result: TurnResult | None) -> None:
        for observer in self.observers:
            observer.on_turn_proposed(turn_result)

    def commit_turn(self, turn_result: TurnResult, verification: asyncio.Task[None] | None = None) -> None:
        """Apply and store `turn_result`. A running `verification` task completes the stored turn later."""
        if turn_result.pronunciation:
            self._pending_amendments.append(PronunciationScored(turn_result.pronunciation))
        for event in *self._pending_amendments, *self._retractions[turn_result.retraction_count :]:
            turn_result.apply_amendment(self.lesson, event)
        self._pending_amendments.clear()
        previous_state, self.state, self.summary = self.state, turn_result.state, turn_result.response.summary
        self.last_event_time_s = max(self.last_event_time_s, turn_result.reply_start_s)
        if isinstance(turn_result.event, AnswerReceived) and turn_result.response.lines:
            self.answered_at = turn_result.event.timestamp
        if self.turn_repository and turn_result.response.lines:
            self.lines_by_reply[turn_result.response.text] = turn_result.response.lines
            record = _build_turn_record(previous_state, turn_result, self.clock())
            turn_result.save = save = self.turn_repository.save_turn(record)
            if save.done():
                self._report_save(save)
            else:
                asyncio.wrap_future(save).add_done_callback(lambda _: self._report_save(save))
            if verification:
                task = asyncio.create_task(self._record_late_verification(verification, record, turn_result))
                self.pending_verifications.append(task)
        elif verification:
            self.pending_verifications.append(verification)
        for observer in self.observers:
            observer.on_turn_committed(turn_result)

    def _report_save(self, save: Future[str]) -> None:
        if warning := "This answer could not be saved." if save.exception() else save.result():
            self.send_notice(warning)

    async def wait_for_verifications(self) -> None:
        await asyncio.gather(*self.pending_verifications)

    async def _record_late_verification(
        self, verification: asyncio.Task[None], stored: TurnRecord, turn_result: TurnResult
    ) -> None:
        await verification
        verified = _build_turn_record(stored.state_before, turn_result, stored.timestamp)
        if self.turn_repository and await self.turn_repository.complete_turn(stored, verified):
            if turn_result.assessment and turn_result.response.correction and not stored.is_verified:
                self._pending_amendments.append(LateErrorsFound(turn_result.assessment, is_earlier_turn=True))
            if turn_result.pronunciation:
                self._pending_amendments.append(PronunciationScored(turn_result.pronunciation))

    async def summarize_errors(self, turn_result: TurnResult) -> None:
        """Request the LLM's summary of a completed lesson. Slow, so call it after the reply."""
        if self.llm_assistant and turn_result.response.summary and self.state.mode == "completed":
            await self.llm_assistant.summarize_errors(self, turn_result.response.summary.corrections)

    def notify_listening(self, now_s: float) -> None:
        self.last_event_time_s = now_s
        for observer in self.observers:
            observer.on_listening(now_s)

    def send_notice(self, text: str) -> None:
        for observer in self.observers:
            observer.on_notice(text)


def _build_turn_record(previous_state: DialogueState, turn_result: TurnResult, timestamp: float) -> TurnRecord:
    speech_fields = (turn_result.learner_audio, turn_result.fluency, turn_result.pronunciation, turn_result.is_verified)
    return TurnRecord(
        previous_state, turn_result.assessment, turn_result.response, turn_result.state, timestamp, *speech_fields
    )
