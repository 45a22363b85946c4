"""Tracks a spoken reply from the start of playback until its turn is committed."""

from collections.abc import AsyncIterator

from voice_tutor.assessment.fluency import VoicedInterval, compute_fluency
from voice_tutor.dialogue.prediction import predict_first_lines
from voice_tutor.dialogue.state import get_length_scale
from voice_tutor.domain.events import ResponseLine
from voice_tutor.session.latest_task import LatestTask
from voice_tutor.session.lesson import LessonSession
from voice_tutor.session.llm_reply import ReplyPlan
from voice_tutor.session.playback import PlaybackQueue
from voice_tutor.session.turn_result import TurnResult
from voice_tutor.session.turn_taking.learner_turn import LearnerTurn
from voice_tutor.speech.asr import confidence
from voice_tutor.speech.vad.segmenter import SpeechSegment, concatenate_segments


class SpokenReply:
    """A reply to an answer starts as provisional, because the learner may continue speaking."""

    def __init__(self, session: LessonSession, turn_result: TurnResult, reply_plan: ReplyPlan | None) -> None:
        self._session, self.turn_result, self._reply_plan = session, turn_result, reply_plan
        self._is_text_complete = not (reply_plan and reply_plan.llm_reply)
        self.verification_task = LatestTask()  # runs during playback

    def start_playback(self, playback: PlaybackQueue) -> None:
        lesson, state = self._session.lesson, self.turn_result.state
        length_scale = get_length_scale(lesson, state)
        playback.speak_lines(
            self._stream_lines(), length_scale, play_tone=not state.has_ended and state.mode != "paused"
        )
        if not self.turn_result.assessment:
            self._session.commit_turn(self.turn_result)
        elif self._is_text_complete:
            self._session.notify_proposed(self.turn_result)
        playback.prefetch_lines(predict_first_lines(lesson, state), length_scale)

    def is_complete(self, is_under_load: bool) -> bool:
        """If `is_under_load`, only the last reply waits for audio verification, which the summary needs."""
        may_verify_later = is_under_load and not self.turn_result.state.has_ended
        return self._is_text_complete and (may_verify_later or not self.verification_task)

    def roll_back_turn(self) -> None:
        self.verification_task.reap_if_done()
        self.verification_task.cancel()
        self._session.notify_proposed(None)

    def commit_turn(self, learner_turn: LearnerTurn) -> None:
        """Commit the turn, with the audio and the fluency of the recognized segments of `learner_turn`."""
        self.verification_task.reap_if_done()
        assessment, segments = self.turn_result.assessment, list(learner_turn.recognized_segments)
        if assessment and assessment.is_answer:
            intervals = [_build_voiced_interval(segment, learner_turn) for segment in segments]
            self.turn_result.fluency = compute_fluency(
                assessment.verbatim_text, assessment.text, intervals, learner_turn.start_s
            )
        if segments:
            self.turn_result.learner_audio = concatenate_segments(segments)
            self.turn_result.level_db = max(segment.level_db for segment in segments)
        self._session.commit_turn(self.turn_result, self.verification_task.task)

    async def _stream_lines(self) -> AsyncIterator[list[ResponseLine]]:
        if not (self._reply_plan and self._reply_plan.llm_reply):
            yield self.turn_result.response.lines
            return
        async for lines in self._reply_plan.stream_lines(self._session.lesson, self.turn_result):
            self._is_text_complete = bool(self._reply_plan.llm_reply.outcome)
            self._session.notify_proposed(self.turn_result)
            yield lines


def _build_voiced_interval(segment: SpeechSegment, learner_turn: LearnerTurn) -> VoicedInterval:
    if not (analysis := learner_turn.partial_analyses.get(segment.end_s)):
        return VoicedInterval(segment.start_s, segment.end_s)
    is_incomplete = analysis.end_of_turn == "incomplete"
    is_confident = analysis.utterance.has_min_confidence(confidence.RELIABLE_WORDS_MIN_CONFIDENCE)
    return VoicedInterval(segment.start_s, segment.end_s, analysis.words, is_incomplete, is_confident)
