"""The events that the turn-taking machine receives, and the actions that it returns."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING

from voice_tutor.domain.events import IncompleteUtterance, ResponseTimeout
from voice_tutor.session.turn_taking.learner_turn import LearnerTurn

if TYPE_CHECKING:  # these modules import the model wrappers
    from voice_tutor.assessment.utterance import UtteranceAnalysis
    from voice_tutor.session.llm_reply import ReplyPlan
    from voice_tutor.speech.vad.segmenter import SpeechSegment


@dataclass(frozen=True)
class RecognizeTurn:
    segments: tuple[SpeechSegment, ...]


@dataclass(frozen=True)
class RecognizeOverlap:
    segments: tuple[SpeechSegment, ...]  # spoken during playback
    is_partial: bool  # the last segment is still open


@dataclass(frozen=True)
class VerifyOrPlanReply:
    """Verify the audio if `analysis` requires that before a reply, or else query the LLM."""

    analysis: UtteranceAnalysis


@dataclass(frozen=True)
class ReplyToSpeech:
    analysis: UtteranceAnalysis
    reply_plan: ReplyPlan | None = None


@dataclass(frozen=True)
class PromptLearner:
    reason: IncompleteUtterance | ResponseTimeout


@dataclass(frozen=True)
class CommitTurn:
    learner_turn: LearnerTurn


class ControlAction(Enum):
    ROLL_BACK_TURN = auto()
    STOP_PLAYBACK = auto()
    DISCARD_INPUT = auto()
    NOTIFY_LISTENING = auto()


# An action that runs in the background and ends in `AnalysisReady`. It cancels the previous request.
type AnalysisRequest = RecognizeTurn | RecognizeOverlap | VerifyOrPlanReply
type TurnAction = AnalysisRequest | ReplyToSpeech | PromptLearner | CommitTurn | ControlAction


@dataclass(frozen=True)
class FrameProcessed:
    has_signal: bool = True  # False if every sample was zero
    ended_segment: SpeechSegment | None = None
    open_segment: SpeechSegment | None = None  # costly to build, so required only if `is_overlap_check_due`


@dataclass(frozen=True)
class AnalysisReady:
    request: AnalysisRequest  # the result is stale unless this object is `TurnState.request`
    analysis: UtteranceAnalysis | None  # None if the request ended without a result
    reply_plan: ReplyPlan | None = None


class ControlEvent(Enum):
    # The driver reports one of these three for each dialogue event, including `ReplyToSpeech` and `PromptLearner`.
    PROVISIONAL_REPLY_STARTED = auto()
    COMMITTED_REPLY_STARTED = auto()
    REPLY_SKIPPED = auto()  # the response has no lines
    INPUT_FINALIZED = auto()  # no speech can continue the input that the reply answers
    COMMAND_SUBMITTED = auto()
    TALK_KEY_TOGGLED = auto()
    TURN_STOPPED = auto()


type TurnEvent = FrameProcessed | AnalysisReady | ControlEvent
