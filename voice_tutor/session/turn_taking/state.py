"""The state that the turn-taking machine owns, and the context that it only reads."""

from dataclasses import dataclass, field
from enum import Enum, auto

from voice_tutor.domain.config_sections import EndpointingConfig
from voice_tutor.domain.events import TutorResponse
from voice_tutor.session.turn_taking.events import AnalysisRequest
from voice_tutor.session.turn_taking.learner_turn import LearnerTurn

OVERLAP_CHECK_INTERVAL_S = 0.4  # seconds of overlapping speech between barge-in checks
MAX_TURN_OVERRUN_S = 15  # input is ignored once a turn exceeds `longest_turn_s` by this


class TutorPhase(Enum):
    LISTENING = auto()
    PROVISIONAL_REPLY = auto()  # rolled back if the learner continues the answer
    COMMITTED_REPLY = auto()


@dataclass(slots=True)
class TurnState:
    """Only `apply_turn_event` assigns the fields, on its own copy. Their values are immutable."""

    phase: TutorPhase = TutorPhase.LISTENING
    request: AnalysisRequest | None = None  # in progress, in any phase
    learner_turn: LearnerTurn = field(default_factory=LearnerTurn)
    is_talk_key_active: bool = False
    listening_since_s: float = 0.0
    has_input_signal: bool = False  # since listening started
    overlap_checked_s: float = 0.0  # voiced duration of the open segment at the last barge-in check
    answer_levels_db: tuple[float, ...] = ()  # of the last understood answers

    @property
    def is_tutor_speaking(self) -> bool:
        return self.phase is not TutorPhase.LISTENING

    @property
    def is_awaiting_input(self) -> bool:
        """Whether an analysis or an open talk key may still change the learner's turn."""
        return self.request is not None or self.is_talk_key_active

    def is_overlap_check_due(self, voiced_s: float) -> bool:
        is_interval_over = voiced_s >= self.overlap_checked_s + OVERLAP_CHECK_INTERVAL_S
        return self.is_tutor_speaking and is_interval_over and not self.request

    def is_turn_overrun(self, now_s: float, config: EndpointingConfig) -> bool:
        max_duration_s = config.longest_turn_s + MAX_TURN_OVERRUN_S
        return not self.is_tutor_speaking and self.learner_turn.get_duration_s(now_s) > max_duration_s

    def get_timeout_remaining_s(self, now_s: float, timeout_s: float | None) -> float | None:
        since_s = self.learner_turn.last_word_s if self.learner_turn.analysis else self.listening_since_s
        return None if timeout_s is None else max(since_s + timeout_s - now_s, 0)


@dataclass(slots=True, kw_only=True)
class TurnContext:
    """A snapshot of the settings, the input, the dialogue and the last reply, taken when an event occurs."""

    now_s: float
    config: EndpointingConfig
    is_push_to_talk: bool = False
    has_llm: bool = False
    is_segment_open: bool = False
    is_voice_active: bool = False  # a segment is open, or an onset awaits confirmation
    is_headset: bool = False
    is_text_pending: bool = False  # a typed answer is being analyzed
    is_timeout_suspended: bool = False
    response_timeout_s: float | None = None  # None while the lesson is paused
    has_lesson_ended: bool = False
    is_playback_busy: bool = False
    playback_remaining_s: float = 0.0
    reply: TutorResponse | None = None
    reply_elapsed_s: float = 0.0
    is_reply_complete: bool = False  # its text and its audio verification are final
    is_answer_understood: bool = False
