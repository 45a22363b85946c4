"""The result of one turn, from its proposal until it is stored."""

from concurrent.futures import Future
from dataclasses import dataclass, replace

from voice_tutor.dialogue.machine import apply_event
from voice_tutor.dialogue.state import DialogueState
from voice_tutor.domain.events import (
    AmendmentEvent,
    AnswerReceived,
    Assessment,
    DialogueEvent,
    LateErrorsFound,
    TutorResponse,
)
from voice_tutor.domain.lesson import LessonDefinition
from voice_tutor.domain.speech_metrics import FluencyMetrics, PronunciationResult
from voice_tutor.speech.audio import Samples


@dataclass
class TurnResult:
    """An event and the tutor's response. Times are on the session's audio clock."""

    event: DialogueEvent
    state: DialogueState
    response: TutorResponse
    event_time_s: float
    reply_start_s: float
    learner_audio: Samples | None = None
    level_db: float | None = None  # of `learner_audio`
    is_verified: bool = True  # False while audio verification is pending
    fluency: FluencyMetrics | None = None
    pronunciation: PronunciationResult | None = None  # scored during playback of the reply
    retraction_count: int = 0  # of the session's retractions that `state` includes
    save: Future[str] | None = None  # set at commit; pending only if the store has a writer thread

    @property
    def assessment(self) -> Assessment | None:
        return self.event.assessment if isinstance(self.event, AnswerReceived) else None

    def apply_amendment(self, lesson: LessonDefinition, event: AmendmentEvent) -> None:
        self.state, self.response = apply_event(lesson, self.state, event, self.response)

    def add_late_correction(self, lesson: LessonDefinition, assessment: Assessment) -> None:
        """Record the errors in `assessment`, which were found after the reply started."""
        if isinstance(self.event, AnswerReceived):
            self.event = replace(self.event, assessment=assessment)
            self.apply_amendment(lesson, LateErrorsFound(assessment))
