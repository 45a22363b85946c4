"""Second ASR pass: finds errors that Whisper auto-corrected, and scores pronunciation."""

from dataclasses import replace

import numpy as np

from voice_tutor.assessment.utterance import UtteranceAnalysis
from voice_tutor.domain.speech_metrics import PronunciationResult
from voice_tutor.session.lesson import LessonSession
from voice_tutor.session.recognition import RecognitionService
from voice_tutor.session.turn_result import TurnResult
from voice_tutor.speech.audio import SAMPLE_RATE, Samples
from voice_tutor.speech.vad.segmenter import SpeechSegment, concatenate_segments

CLIP_MARGIN_S = 0.2
CLIP_PEAK = 0.7


class AudioVerifier:
    def __init__(
        self, recognition: RecognitionService, session: LessonSession, segments: list[SpeechSegment], tail: Samples
    ) -> None:
        """`tail` is the audio after the last segment, which may contain a weak final "s"."""
        self._recognition, self._session, self._state = recognition, session, session.state
        self._samples = np.concatenate([concatenate_segments(segments), tail])

    async def verify_before_reply(self, analysis: UtteranceAnalysis) -> UtteranceAnalysis:
        verified = await self._recognition.reanalyze_with_audio(analysis, self._samples, self._state)
        self._save_clips(verified.assessment.pronunciation)
        return replace(verified, words=analysis.words)

    async def verify_during_reply(self, analysis: UtteranceAnalysis, turn_result: TurnResult) -> None:
        """Update `turn_result` for the summary and for storage. The spoken reply is unaffected."""
        async with self._session.verification_lock:
            if analysis.verification_timing == "after":
                analysis = await self._recognition.reanalyze_with_audio(analysis, self._samples, self._state)
                if analysis.assessment.errors:
                    turn_result.add_late_correction(self._session.lesson, analysis.assessment)
            turn_result.is_verified = True
            turn_result.pronunciation = await self._recognition.score_pronunciation(analysis, self._state)
        self._save_clips(turn_result.pronunciation)

    def _save_clips(self, pronunciation: PronunciationResult | None) -> None:
        """Store the audio of each practice word's phrase, normalized to `CLIP_PEAK`."""
        for word in pronunciation.practice_words if pronunciation else ():
            start = max(round((word.start_s - CLIP_MARGIN_S) * SAMPLE_RATE), 0)
            clip = self._samples[start : round((word.end_s + CLIP_MARGIN_S) * SAMPLE_RATE)]
            self._session.learner_clips[word.phrase] = clip * (CLIP_PEAK / max(np.abs(clip).max(), 1e-3))
