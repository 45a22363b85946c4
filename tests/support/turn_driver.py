"""Drives the pure turn-taking machine with a simulated clock, playback and recognition results."""

from dataclasses import replace

from voice_tutor.assessment.utterance import Utterance, UtteranceAnalysis
from voice_tutor.domain.config_sections import EndpointingConfig
from voice_tutor.domain.events import (
    AnswerMatch,
    Assessment,
    ResponseLine,
    TutorResponse,
)
from voice_tutor.session.turn_taking.events import (
    AnalysisReady,
    CommitTurn,
    ControlAction,
    ControlEvent,
    FrameProcessed,
    PromptLearner,
    RecognizeOverlap,
    RecognizeTurn,
    ReplyToSpeech,
    VerifyOrPlanReply,
)
from voice_tutor.session.turn_taking.machine import apply_turn_event
from voice_tutor.session.turn_taking.state import TurnContext, TurnState, TutorPhase
from voice_tutor.speech.vad.segmenter import SpeechSegment

STEP_S = 0.1
TIMEOUT_S = 15.0
REPLY_S = 4.0
REPLY = TutorResponse("continue", [ResponseLine("How many nights will you stay?")])
LLM_PLAN = object()


def build_analysis(text, end_of_turn="complete", is_matched=False, verification_timing=None):
    assessment = Assessment(text, matches=[AnswerMatch("nights", 0)] * is_matched)
    return UtteranceAnalysis(Utterance(text, 0.0), assessment, end_of_turn, text.split(), verification_timing)


ANSWER = build_analysis("two nights please", is_matched=True)
UNVERIFIED = replace(ANSWER, verification_timing="before")
UNCERTAIN = build_analysis("i want two", "uncertain", is_matched=True)
FRAGMENT = build_analysis("i would like", "incomplete")
UNMATCHED = build_analysis("the weather is fine")
BACKCHANNEL = build_analysis("okay")
ECHO = build_analysis("nights will you stay")
NOISE = build_analysis("")


class TurnDriver:
    """Replaces `VoiceSession`: simulates the clock and playback, and records every action."""

    def __init__(self, **context_fields):
        self.state, self.actions, self.requests = TurnState(), [], []
        self.context = TurnContext(now_s=0.0, config=EndpointingConfig(), response_timeout_s=TIMEOUT_S)
        self.update_context(is_reply_complete=True, is_answer_understood=True, **context_fields)
        self.reply_start_s = self.reply_end_s = self.speech_start_s = 0.0
        self.is_answer_open = False  # replied to, but neither committed nor rolled back

    def update_context(self, **fields):
        self.context = replace(self.context, **fields)

    def send_event(self, event):
        """Apply `event`, assert the invariants of every transition, and return its actions."""
        now_s = self.context.now_s
        self.update_context(
            reply_elapsed_s=now_s - self.reply_start_s,
            is_playback_busy=now_s < self.reply_end_s,
            playback_remaining_s=max(self.reply_end_s - now_s, 0),
        )
        previous_state, previous_copy = self.state, replace(self.state)
        self.state, actions = apply_turn_event(previous_state, event, self.context)
        assert previous_state == previous_copy
        self.actions += actions
        for action in actions:
            self._run_action(action)
        assert self.is_answer_open == (self.state.phase is TutorPhase.PROVISIONAL_REPLY)
        return actions

    def _run_action(self, action):
        match action:
            case RecognizeTurn() | RecognizeOverlap() | VerifyOrPlanReply():
                self.requests.append(action)
            case ReplyToSpeech() | PromptLearner():
                assert not self.context.is_voice_active
                self.start_reply(is_provisional=isinstance(action, ReplyToSpeech))
            case CommitTurn() | ControlAction.ROLL_BACK_TURN:
                assert self.is_answer_open
                self.is_answer_open = False
            case ControlAction.STOP_PLAYBACK:
                self.reply_end_s = self.context.now_s
            case ControlAction.DISCARD_INPUT:
                self.update_context(is_segment_open=False, is_voice_active=False)

    def start_reply(self, is_provisional=False):
        assert not self.state.is_tutor_speaking
        self.reply_start_s, self.reply_end_s = self.context.now_s, self.context.now_s + REPLY_S
        self.is_answer_open = is_provisional
        self.update_context(reply=REPLY)
        self.send_event(
            ControlEvent.PROVISIONAL_REPLY_STARTED if is_provisional else ControlEvent.COMMITTED_REPLY_STARTED
        )

    def advance_time(self, duration_s, has_signal=True):
        """Send frames for `duration_s`, and return their actions."""
        actions = []
        for _ in range(round(duration_s / STEP_S)):
            self.update_context(now_s=round(self.context.now_s + STEP_S, 2))
            open_segment = self._build_segment() if self.context.is_segment_open else None
            actions += self.send_event(FrameProcessed(has_signal, open_segment=open_segment))
        return actions

    def start_speech(self):
        self.speech_start_s = self.context.now_s
        self.update_context(is_segment_open=True, is_voice_active=True)

    def end_speech(self, **segment_fields):
        self.update_context(is_segment_open=False, is_voice_active=False)
        return self.send_event(FrameProcessed(ended_segment=replace(self._build_segment(), **segment_fields)))

    def send_speech(self, duration_s=0.3, **segment_fields):
        self.start_speech()
        self.advance_time(duration_s)
        return self.end_speech(**segment_fields)

    def send_result(self, analysis, reply_plan=None):
        return self.send_event(AnalysisReady(self.state.request, analysis, reply_plan))

    def send_utterance(self, analysis):
        self.send_speech()
        return self.send_result(analysis)

    def measure_reply_delay_s(self):
        """Advance in silence, and return the seconds until the next reply starts."""
        start_s = self.context.now_s
        while not self.state.is_tutor_speaking and self.context.now_s < start_s + 2 * TIMEOUT_S:
            self.advance_time(STEP_S)
        return self.context.now_s - start_s

    def _build_segment(self):
        start_s, end_s = self.speech_start_s, self.context.now_s
        return SpeechSegment(None, start_s, end_s, end_s - start_s, -20.0)
