"""Synthesizes and plays the tutor's lines, and tracks the frame that is currently playing."""

from collections import deque
from collections.abc import AsyncIterator, Iterable, Mapping
from typing import Protocol

import numpy as np

from voice_tutor.domain.events import ResponseLine
from voice_tutor.inference.scheduler import Priority
from voice_tutor.session.latest_task import LatestTask
from voice_tutor.speech.audio import FRAME_S, SAMPLE_RATE, Audio, Samples, make_silence, split_frames
from voice_tutor.speech.tts.synthesis import LISTENING_TONE, PART_GAP_S, CachedSynthesizer

SILENT_FRAME = make_silence(FRAME_S)
LOW_BUFFER_S = 1.5  # with less audio queued, the next chunk gets a higher priority


class AudioOutput(Protocol):
    @property
    def latency_s(self) -> float: ...

    def play_audio(self, audio: Audio) -> None:
        """Append `audio` to the output buffer."""

    def stop_playback(self) -> None: ...


class PlaybackQueue:
    def __init__(
        self,
        synthesizer: CachedSynthesizer,
        output: AudioOutput | None,
        learner_clips: Mapping[str, Samples],
        has_role: bool,
    ) -> None:
        """`learner_clips` maps the text of each line whose `line_type` is "own" to the learner's audio."""
        self._synthesizer, self._output, self._learner_clips = synthesizer, output, learner_clips
        self._has_role = has_role
        self._queued_frames: deque[Samples] = deque()
        self.synthesis_task, self._prefetch_task = LatestTask(), LatestTask()
        self.has_started = False  # audio of the current turn has been queued

    @property
    def is_live(self) -> bool:
        """Whether there is an audio output, and therefore a real-time constraint."""
        return self._output is not None

    @property
    def is_busy(self) -> bool:
        return bool(self._queued_frames or self.synthesis_task)

    @property
    def remaining_s(self) -> float:
        return float("inf") if self.synthesis_task else len(self._queued_frames) * FRAME_S

    def speak_lines(
        self, line_batches: AsyncIterator[list[ResponseLine]], length_scale: float, play_tone: bool
    ) -> None:
        """Replace the current playback. Each of `line_batches` plays as soon as it arrives."""
        self.stop_playback()
        self.has_started = False
        self.synthesis_task.start_task(self._speak_lines(line_batches, length_scale, play_tone))

    def prefetch_lines(self, first_lines: Iterable[ResponseLine], length_scale: float) -> None:
        """Cache the first chunk of each of `first_lines`. The rest is synthesized as it plays."""
        if self.is_live and not self._synthesizer.is_busy:
            self._prefetch_task.start_task(self._prefetch_lines(first_lines, length_scale))

    def stop_playback(self) -> None:
        self.synthesis_task.cancel()
        self._prefetch_task.cancel()
        self._queued_frames.clear()
        if self._output:
            self._output.stop_playback()

    def pop_frame(self) -> Samples:
        self.synthesis_task.reap_if_done()
        self._prefetch_task.reap_if_done()
        return self._queued_frames.popleft() if self._queued_frames else SILENT_FRAME

    async def _speak_lines(
        self, line_batches: AsyncIterator[list[ResponseLine]], length_scale: float, play_tone: bool
    ) -> None:
        async for lines in line_batches:
            for line in lines:
                if line.line_type == "own" and line.text in self._learner_clips:
                    self._enqueue_audio(np.pad(self._learner_clips[line.text], round(PART_GAP_S * SAMPLE_RATE)), None)
                for chunk in self._synthesizer.split_lines([line], length_scale, self._has_role):
                    if chunk.is_role:  # the wait ends before the queued audio does
                        await self._synthesizer.wait_for_role_voice(len(self._queued_frames) * FRAME_S - LOW_BUFFER_S)
                    audio = await self._synthesizer.synthesize_chunk(chunk, self._get_priority())
                    if self.has_started:
                        self._enqueue_audio(make_silence(chunk.gap_s), None)
                    self._enqueue_audio(audio.resample_to(SAMPLE_RATE), audio)
        if play_tone:
            self._enqueue_audio(LISTENING_TONE.samples, LISTENING_TONE)
        if self._output:
            self._queued_frames.extend(split_frames(make_silence(self._output.latency_s)))

    def _get_priority(self) -> Priority:
        if not self.has_started:
            return Priority.REPLY
        return Priority.PLAYBACK if len(self._queued_frames) * FRAME_S > LOW_BUFFER_S else Priority.RECOGNITION

    async def _prefetch_lines(self, first_lines: Iterable[ResponseLine], length_scale: float) -> None:
        await self.synthesis_task.wait_for_task()
        for line in first_lines:
            for chunk in self._synthesizer.split_lines([line], length_scale, self._has_role)[:1]:
                await self._synthesizer.synthesize_chunk(chunk, Priority.BACKGROUND)

    def _enqueue_audio(self, samples: Samples, original_audio: Audio | None) -> None:
        """Pad the output and the echo reference to equal length, to keep the echo delay fixed."""
        frame_rows = split_frames(samples)
        if self._output:
            self._output.play_audio(original_audio or Audio(samples, SAMPLE_RATE))
            self._output.play_audio(Audio(make_silence((frame_rows.size - len(samples)) / SAMPLE_RATE), SAMPLE_RATE))
        self._queued_frames.extend(frame_rows)
        self.has_started = True
