"""Splits the tutor's lines into chunks and synthesizes them through an LRU cache."""

import asyncio
import threading
import time
from dataclasses import dataclass
from typing import cast

import numpy as np
from cachetools import LRUCache

from voice_tutor.domain.events import ResponseLine
from voice_tutor.domain.scene import PAUSE_MARKER
from voice_tutor.inference.scheduler import InferenceScheduler, Priority
from voice_tutor.nlp.text.verbalization import verbalize_sentences
from voice_tutor.speech.audio import SAMPLE_RATE, Audio, Samples, make_silence, split_frames
from voice_tutor.speech.tts.piper import PiperSynthesizer
from voice_tutor.speech.tts.role_voice import RoleVoiceLoader

DIALOGUE_LENGTH_SCALE = 1.05
REFERENCE_LENGTH_SCALE = 1.3
SENTENCE_GAP_S = 0.25
PART_GAP_S = 0.4
SPEECH_RMS = 0.105  # -19.6 dBFS, which every built-in voice can reach without clipping
MAX_PEAK = 0.98
ROLE_VOICE_TIMEOUT_S = 4  # enough to load the voice from disk
ROLE_VOICE_RETRY_S = 30  # after a cluster's replica did not have the voice


@dataclass(frozen=True)
class SynthesisChunk:
    text: str
    length_scale: float
    is_chinese: bool = False
    gap_s: float = SENTENCE_GAP_S  # silence before the chunk, unless it is the first
    is_role: bool = False  # spoken in the role's voice, if that is loaded


def normalize_loudness(audio: Audio) -> Audio:
    """Scale `audio` so that its non-silent frames have `SPEECH_RMS`, as far as `MAX_PEAK` allows."""
    if not audio.samples.any():
        return audio
    powers = np.square(split_frames(audio.samples)).mean(axis=1)
    rms = np.sqrt(powers[powers > powers.mean() / 100].mean())
    return Audio(
        audio.samples * float(min(SPEECH_RMS / rms, MAX_PEAK / np.abs(audio.samples).max())), audio.sample_rate
    )


def _generate_listening_tone() -> Audio:
    """Return a short, soft tone that signals the start of the learner's turn."""
    times_s = np.arange(int(0.12 * SAMPLE_RATE)) / SAMPLE_RATE
    tone = 0.1 * np.sin(2 * np.pi * 880 * times_s) * np.hanning(len(times_s))
    return Audio(np.concatenate([np.zeros(SAMPLE_RATE // 20), tone]).astype(np.float32), SAMPLE_RATE)


LISTENING_TONE = _generate_listening_tone()


class CachedSynthesizer:
    def __init__(
        self,
        scheduler: InferenceScheduler,
        synthesizer: PiperSynthesizer,
        chinese_synthesizer: PiperSynthesizer | None,
        cache_size: int,
        role_voice: RoleVoiceLoader | None = None,
    ) -> None:
        """`cache_size` is a number of chunks, of about 200 kB each."""
        self._scheduler, self._synthesizer, self._chinese_synthesizer = scheduler, synthesizer, chinese_synthesizer
        self._cache: LRUCache[tuple[str, float, bool], Audio] = LRUCache(cache_size)
        self._role_voice, self._role_voice_retry_at, self._has_waited_for_role_voice = role_voice, 0.0, False
        self._cache_lock = threading.Lock()  # jobs read the cache on other threads, and a read reorders it

    @property
    def is_busy(self) -> bool:
        return self._scheduler.is_overloaded

    def split_lines(
        self, lines: list[ResponseLine], length_scale: float, has_role: bool = False
    ) -> list[SynthesisChunk]:
        """Unless `has_role`, lines in character have the coach's voice too."""
        chunks = []
        for line in lines:
            if line.line_type == "model":
                *leading_parts, last_part = line.text.split(PAUSE_MARKER)
                parts = [*(f"{part.rstrip(',')}," for part in leading_parts), last_part]
                chunks += [
                    SynthesisChunk(text, REFERENCE_LENGTH_SCALE * length_scale, gap_s=PART_GAP_S)
                    for part in parts
                    for text in verbalize_sentences(part)
                ]
            elif line.is_english:
                chunks += [
                    SynthesisChunk(
                        text, DIALOGUE_LENGTH_SCALE * length_scale, is_role=has_role and line.is_in_character
                    )
                    for text in verbalize_sentences(line.text)
                ]
            elif line.line_type == "native" and self._chinese_synthesizer:
                chunks.append(SynthesisChunk(line.text, 1.0, is_chinese=True))
        return chunks

    async def synthesize_line(self, line: ResponseLine, length_scale: float, has_role: bool = False) -> Samples:
        parts = [make_silence(0)]
        for chunk in self.split_lines([line], length_scale, has_role):
            audio = await self.synthesize_chunk(chunk, Priority.PLAYBACK)
            parts += [audio.resample_to(SAMPLE_RATE), make_silence(chunk.gap_s)]
        return np.concatenate(parts)

    async def wait_for_role_voice(self, timeout_s: float) -> None:
        """Start loading the role's voice, and wait for it for at most `timeout_s`. Only one call ever waits."""
        if self._role_voice and timeout_s > 0 and not self._has_waited_for_role_voice:
            self._has_waited_for_role_voice = True
            future = asyncio.wrap_future(self._role_voice.future)
            await asyncio.wait([future], timeout=min(timeout_s, ROLE_VOICE_TIMEOUT_S))

    async def synthesize_chunk(self, chunk: SynthesisChunk, priority: Priority) -> Audio:
        uses_role_voice = chunk.is_role and time.monotonic() >= self._role_voice_retry_at
        if uses_role_voice and self._role_voice and (role_synthesizer := self._role_voice.get_synthesizer()):
            if audio := await self._synthesize_cached(role_synthesizer, chunk, priority):
                return audio
            self._role_voice_retry_at = time.monotonic() + ROLE_VOICE_RETRY_S
        synthesizer = self._chinese_synthesizer if chunk.is_chinese and self._chinese_synthesizer else self._synthesizer
        return cast(Audio, await self._synthesize_cached(synthesizer, chunk, priority))

    async def _synthesize_cached(
        self, synthesizer: PiperSynthesizer, chunk: SynthesisChunk, priority: Priority
    ) -> Audio | None:
        """Return None if `synthesizer` is a cluster's role voice that the replica has not loaded."""
        key = chunk.text, chunk.length_scale, synthesizer is self._synthesizer
        if audio := self._get_cached_audio(key):
            return audio
        # Check the cache again in the job: a prefetch may fill it while the job is queued.
        audio = await self._scheduler.run_job(
            priority, lambda: self._get_cached_audio(key) or synthesizer.synthesize_text(chunk.text, chunk.length_scale)
        )
        if audio:
            with self._cache_lock:
                self._cache[key] = audio = normalize_loudness(audio)
        return audio

    def _get_cached_audio(self, key: tuple[str, float, bool]) -> Audio | None:
        with self._cache_lock:
            return self._cache.get(key)
