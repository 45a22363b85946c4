"""Every turn-taking transition: endpointing, barge-in, provisional replies and the response timeout."""

import math
from dataclasses import replace
from statistics import median
from typing import TYPE_CHECKING

from voice_tutor.domain.events import IncompleteUtterance, ResponseTimeout
from voice_tutor.session.turn_taking.barge_in import is_continuation, is_echo, is_interruption
from voice_tutor.session.turn_taking.events import (
    AnalysisReady,
    AnalysisRequest,
    CommitTurn,
    ControlAction,
    ControlEvent,
    FrameProcessed,
    PromptLearner,
    RecognizeOverlap,
    RecognizeTurn,
    ReplyToSpeech,
    TurnAction,
    TurnEvent,
    VerifyOrPlanReply,
)
from voice_tutor.session.turn_taking.learner_turn import MIN_WORD_S, LearnerTurn
from voice_tutor.session.turn_taking.state import TurnContext, TurnState, TutorPhase

if TYPE_CHECKING:  # these modules import the model wrappers
    from voice_tutor.assessment.utterance import UtteranceAnalysis
    from voice_tutor.speech.vad.segmenter import SpeechSegment

MIN_REACTION_TIME_S = 0.5  # speech this early in a reply continues the previous answer
EARLY_ANSWER_WINDOW_S = 0.5  # speech this close to the end of a reply is the next answer
MAX_ECHO_DELAY_S = 0.3
LEVEL_HISTORY_LENGTH = 5


def apply_turn_event(state: TurnState, event: TurnEvent, context: TurnContext) -> tuple[TurnState, list[TurnAction]]:
    """Return the state that follows `event`, and the actions to run in order. No argument is modified."""
    transition = _Transition(replace(state), context)
    transition.apply_event(event)
    return transition.state, transition.actions


class _Transition:
    def __init__(self, state: TurnState, context: TurnContext) -> None:
        self.state, self._context = state, context
        self.actions: list[TurnAction] = []

    def apply_event(self, event: TurnEvent) -> None:
        state = self.state
        match event:
            case FrameProcessed():
                self._apply_frame(event)
            case AnalysisReady() if event.request is state.request:
                self._apply_analysis(event)
            case ControlEvent.PROVISIONAL_REPLY_STARTED:
                state.phase = TutorPhase.PROVISIONAL_REPLY
            case ControlEvent.COMMITTED_REPLY_STARTED:
                state.phase = TutorPhase.COMMITTED_REPLY
            case ControlEvent.REPLY_SKIPPED:
                state.learner_turn = LearnerTurn()
            case ControlEvent.INPUT_FINALIZED:
                self._commit_if_provisional()
            case ControlEvent.COMMAND_SUBMITTED:
                self._reply_if_complete()
            case ControlEvent.TALK_KEY_TOGGLED:
                state.is_talk_key_active = not state.is_talk_key_active
                if state.is_talk_key_active:
                    self._interrupt_reply()
            case ControlEvent.TURN_STOPPED:
                self._commit_if_provisional()
                self.actions += [ControlAction.STOP_PLAYBACK, ControlAction.DISCARD_INPUT]
                state.phase, state.learner_turn = TutorPhase.LISTENING, LearnerTurn()
                state.request, state.is_talk_key_active = None, False

    def _apply_frame(self, frame: FrameProcessed) -> None:
        self.state.has_input_signal |= frame.has_signal
        if self._context.is_timeout_suspended:
            self.state.listening_since_s = self._context.now_s
        if frame.ended_segment:
            self._add_segment(frame.ended_segment)
        if self.state.is_tutor_speaking:
            self._advance_reply(frame.open_segment)
        elif not (self._is_learner_active() or self._context.has_lesson_ended):
            self._advance_silence()

    def _add_segment(self, segment: SpeechSegment) -> None:
        state, turn = self.state, self.state.learner_turn
        state.overlap_checked_s = 0.0
        is_word = segment.voiced_s >= MIN_WORD_S and self._is_learner_speech(segment)
        if not (is_word or turn.is_continued_by(segment)):
            return
        if not turn.segments:
            turn = replace(turn, start_s=self._context.now_s if state.is_tutor_speaking else state.listening_since_s)
        state.learner_turn = turn = replace(turn, pending_segments=(*turn.pending_segments, segment))
        if state.is_tutor_speaking:
            self._start_request(RecognizeOverlap(turn.pending_segments, is_partial=False))
        else:
            self._start_request(RecognizeTurn(turn.segments))

    def _advance_reply(self, open_segment: SpeechSegment | None) -> None:
        state, context, turn = self.state, self._context, self.state.learner_turn
        is_simultaneous = context.is_segment_open and context.reply_elapsed_s < MIN_REACTION_TIME_S
        if state.phase is TutorPhase.PROVISIONAL_REPLY and turn.analysis and is_simultaneous:
            self._interrupt_reply()
            return
        if open_segment and state.is_overlap_check_due(open_segment.voiced_s):
            state.overlap_checked_s = open_segment.voiced_s
            if self._is_learner_speech(open_segment):
                self._start_request(RecognizeOverlap((*turn.pending_segments, open_segment), is_partial=True))
        is_final = context.is_reply_complete and context.reply_elapsed_s > context.config.carry_on_s
        if not context.is_playback_busy:
            self._commit_if_provisional()
            self._start_listening()
        elif is_final and not self._is_learner_active():
            self._commit_if_provisional()

    def _advance_silence(self) -> None:
        state, context, turn = self.state, self._context, self.state.learner_turn
        if turn.pending_segments:
            self._start_request(RecognizeTurn(turn.segments))
        elif turn.unanswered_analysis:
            self._reply_if_due()
        elif state.get_timeout_remaining_s(context.now_s, context.response_timeout_s) == 0:
            state.learner_turn = LearnerTurn()
            self.actions.append(PromptLearner(ResponseTimeout(is_muted=not state.has_input_signal)))
        elif turn.is_expired_noise(context.now_s):
            state.learner_turn = LearnerTurn()

    def _apply_analysis(self, result: AnalysisReady) -> None:
        state, turn, analysis = self.state, self.state.learner_turn, result.analysis
        state.request = None
        if analysis is None:
            return
        match result.request:
            case RecognizeOverlap(is_partial=is_partial):
                self._apply_overlap(analysis, is_partial)
            case RecognizeTurn() if self._is_trailing_echo(analysis):
                state.learner_turn = LearnerTurn()
            case RecognizeTurn():
                state.learner_turn = turn.with_analysis(analysis)
                self._reply_if_due()
            case VerifyOrPlanReply():
                state.learner_turn = replace(turn, analysis=analysis, reply_plan=result.reply_plan)
                self._reply_if_due()

    def _apply_overlap(self, analysis: UtteranceAnalysis, is_partial: bool) -> None:
        state = self.state
        if self._context.playback_remaining_s < EARLY_ANSWER_WINDOW_S:
            is_barge_in = analysis.assessment.is_understood
        elif state.learner_turn.analysis:
            is_barge_in = is_continuation(analysis)
        else:
            is_barge_in = is_interruption(analysis)
        if is_barge_in and not is_echo(analysis, self._context.reply):
            self._interrupt_reply()
        if is_partial:
            return
        if state.is_tutor_speaking:  # a backchannel, echo or noise
            state.learner_turn = replace(state.learner_turn, pending_segments=())
        else:
            self._start_request(RecognizeTurn(state.learner_turn.segments))

    def _reply_if_due(self) -> None:
        state, context, turn = self.state, self._context, self.state.learner_turn
        if not (analysis := turn.unanswered_analysis) or state.is_tutor_speaking or self._is_learner_active():
            return
        decision = turn.decide_endpoint(analysis, context.config, context.now_s, skip_delay=context.is_push_to_talk)
        may_query_llm = context.has_llm and not turn.reply_plan and analysis.end_of_turn != "incomplete"
        is_paused = context.response_timeout_s is None
        if decision != "wait" and (analysis.verification_timing == "before" or may_query_llm):
            self._start_request(VerifyOrPlanReply(analysis))
        elif decision == "prompt" and not is_paused:
            state.learner_turn = replace(turn, prompt_count=turn.prompt_count + 1, is_prompted=True)
            self.actions.append(PromptLearner(IncompleteUtterance()))
        elif decision in ("prompt", "reply"):
            self.actions.append(ReplyToSpeech(analysis, turn.reply_plan))

    def _reply_if_complete(self) -> None:
        """Reply to a complete, matching answer without waiting for the endpoint, the verification or the LLM."""
        turn, analysis = self.state.learner_turn, self.state.learner_turn.unanswered_analysis
        if not analysis or turn.pending_segments or self.state.is_tutor_speaking or self._context.is_voice_active:
            return
        # A conversation waits after a whole sentence as it does after an opener.
        complete_labels = ("complete", "opener") if analysis.assessment.talk else ("complete",)
        if analysis.end_of_turn in complete_labels and analysis.assessment.matches:
            analysis = replace(analysis, verification_timing=analysis.verification_timing and "after")
            self.actions.append(ReplyToSpeech(analysis))

    def _interrupt_reply(self) -> None:
        state = self.state
        if not state.is_tutor_speaking or self._context.has_lesson_ended:
            return
        self.actions.append(ControlAction.STOP_PLAYBACK)
        if state.phase is TutorPhase.PROVISIONAL_REPLY and state.learner_turn.analysis:
            self.actions.append(ControlAction.ROLL_BACK_TURN)
            state.phase, state.learner_turn = TutorPhase.LISTENING, replace(state.learner_turn, reply_plan=None)
        else:
            self._commit_if_provisional()  # speech cannot continue a typed answer
            self._start_listening()

    def _commit_if_provisional(self) -> None:
        state, turn = self.state, self.state.learner_turn
        if state.phase is not TutorPhase.PROVISIONAL_REPLY:
            return
        if turn.recognized_segments and self._context.is_answer_understood:
            level_db = max(segment.level_db for segment in turn.recognized_segments)
            state.answer_levels_db = (*state.answer_levels_db, level_db)[-LEVEL_HISTORY_LENGTH:]
        self.actions.append(CommitTurn(turn))
        state.phase = TutorPhase.COMMITTED_REPLY
        # Speech that overlaps the reply starts the next turn, with a response delay of zero.
        state.learner_turn = LearnerTurn(pending_segments=turn.pending_segments, start_s=math.inf)

    def _start_listening(self) -> None:
        state = self.state
        state.phase, state.listening_since_s, state.has_input_signal = TutorPhase.LISTENING, self._context.now_s, False
        self.actions.append(ControlAction.NOTIFY_LISTENING)

    def _start_request(self, request: AnalysisRequest) -> None:
        self.state.request = request
        self.actions.append(request)

    def _is_learner_active(self) -> bool:
        return self._context.is_voice_active or self._context.is_text_pending or self.state.is_awaiting_input

    def _is_learner_speech(self, segment: SpeechSegment) -> bool:
        """Return False if `segment` is babble or a neighbor, or is `neighbour_db` below the learner's level."""
        min_level_db = median(self.state.answer_levels_db or [-100.0]) - self._context.config.neighbour_db
        return self._context.is_push_to_talk or (segment.is_learner and segment.level_db > min_level_db)

    def _is_trailing_echo(self, analysis: UtteranceAnalysis) -> bool:
        turn, context = self.state.learner_turn, self._context
        is_early = turn.segments[-1].end_s < self.state.listening_since_s + MAX_ECHO_DELAY_S
        return is_early and not (context.is_headset or turn.analysis) and is_echo(analysis, context.reply)
