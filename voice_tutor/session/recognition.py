"""Runs ASR and assessment in two passes: on the transcript, then with CTC emissions."""

import asyncio
import time
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from voice_tutor.assessment.pipeline import Assessor
from voice_tutor.assessment.spoken_chinese import (
    ChineseScope,
    choose_early_scope,
    has_doubtful_word,
    transcribe_chinese,
)
from voice_tutor.assessment.transcript_filter import needs_confirmation
from voice_tutor.assessment.utterance import Utterance, UtteranceAnalysis
from voice_tutor.dialogue.state import DialogueState
from voice_tutor.domain.speech_metrics import PronunciationResult
from voice_tutor.inference.model_store import ModelStore
from voice_tutor.inference.scheduler import InferenceScheduler, Priority, yield_to_other_jobs
from voice_tutor.speech.asr.foreign_span import ForeignSpan, find_foreign_span
from voice_tutor.speech.asr.mandarin import MandarinRecognizer
from voice_tutor.speech.asr.wav2vec2 import Wav2Vec2Model
from voice_tutor.speech.asr.whisper import ComputeDevice, WhisperRecognizer
from voice_tutor.speech.audio import SAMPLE_RATE, Samples, make_silence
from voice_tutor.speech.pronunciation.scorer import build_emissions, score_pronunciation
from voice_tutor.speech.vad.segmenter import SpeechSegment, build_whisper_input, concatenate_segments, segment_recording

# A slower speculative transcription, started between two words, would delay the final one.
MAX_SPECULATIVE_LATENCY_S = 0.2
MAX_SPECULATIVE_SAMPLES = 5 * SAMPLE_RATE


@dataclass(frozen=True)
class Recognizers:
    whisper: WhisperRecognizer
    wav2vec2: Wav2Vec2Model
    mandarin: MandarinRecognizer

    @classmethod
    def from_store(cls, store: ModelStore, whisper_size: str, requested_device: ComputeDevice) -> Self:
        whisper = WhisperRecognizer(store.ensure_model(f"whisper-{whisper_size}"), requested_device)
        mandarin = MandarinRecognizer(ModelStore(store.root, is_quiet=True))
        return cls(whisper, Wav2Vec2Model(store.ensure_model("acoustic")), mandarin)

    def warm_up(self) -> None:
        self.whisper.warm_up()
        score_pronunciation(build_emissions(*self.wav2vec2.compute_emissions(make_silence(3))), "Hello.")
        yield_to_other_jobs()
        self.mandarin.load_model()

    def recognize_recording(self, samples: Samples) -> Utterance:
        segments, tail = segment_recording(samples)
        if not any(segment.is_learner for segment in segments):
            return Utterance("")
        return self.attach_emissions(
            self.transcribe_segments(segments), np.concatenate([concatenate_segments(segments), tail])
        )

    def transcribe_segments(self, segments: list[SpeechSegment]) -> Utterance:
        transcript = self.whisper.transcribe_audio(build_whisper_input(segments))
        text = "" if transcript.is_noise else transcript.text
        voiced_s = sum(segment.voiced_s for segment in segments)
        utterance = Utterance(text, transcript.confidence, voiced_s, transcript.alternatives)
        return replace(utterance, word_scores=transcript.word_scores, has_speech_caption=transcript.has_speech_caption)

    def attach_emissions(self, utterance: Utterance, samples: Samples) -> Utterance:
        return replace(utterance, emissions=build_emissions(*self.wav2vec2.compute_emissions(samples)))

    def recognize_chinese(
        self, utterance: Utterance, samples: Samples, scope: ChineseScope, expects_name: bool
    ) -> Utterance | None:
        """Return the English `utterance` with its Chinese speech transcribed, or None if it has none."""
        if not self.mandarin.load_model():
            return None
        span: ForeignSpan | None = ForeignSpan()
        if scope == "span":
            emissions = utterance.emissions or build_emissions(*self.wav2vec2.compute_emissions(samples))
            span = find_foreign_span(utterance.word_scores, emissions, samples)
        return transcribe_chinese(self.mandarin, utterance, samples, span, expects_name) if span else None


class RecognitionService:
    def __init__(self, scheduler: InferenceScheduler, recognizers: Recognizers, assessor: Assessor) -> None:
        self._scheduler, self._recognizers, self._assessor = scheduler, recognizers, assessor
        self._speculation: tuple[Samples, asyncio.Task[Utterance]] | None = None
        self._last_latency_s = 0.0

    @property
    def is_busy(self) -> bool:
        return self._scheduler.is_overloaded

    async def warm_up(self) -> None:
        for component in self._recognizers, self._assessor:
            await self._scheduler.run_job(Priority.BACKGROUND, component.warm_up)

    def start_speculative_transcription(self, segments: list[SpeechSegment]) -> None:
        """Start transcribing `segments` before the segmenter has confirmed the pause."""
        samples = build_whisper_input(segments)
        if (
            self._scheduler.learner_count == 1
            and self._last_latency_s < MAX_SPECULATIVE_LATENCY_S
            and len(samples) < MAX_SPECULATIVE_SAMPLES
        ):
            self._discard_speculation()
            self._speculation = samples, asyncio.create_task(self._transcribe_segments(segments))

    def _discard_speculation(self) -> None:
        """Cancel the speculative transcription, or re-raise its exception if it has already failed."""
        speculation, self._speculation = self._speculation, None
        if speculation and not speculation[1].cancel() and not speculation[1].cancelled():
            speculation[1].result()

    async def _transcribe_segments(self, segments: list[SpeechSegment]) -> Utterance:
        started_at = time.monotonic()
        utterance = await self._scheduler.run_job(
            Priority.RECOGNITION, lambda: self._recognizers.transcribe_segments(segments)
        )
        self._last_latency_s = time.monotonic() - started_at
        return utterance

    async def analyze_segments(
        self, segments: list[SpeechSegment], state: DialogueState, is_partial: bool = False
    ) -> UtteranceAnalysis:
        """If `is_partial`, the last segment is still open, and Chinese is not recognized."""
        if (speculation := self._speculation) and np.array_equal(speculation[0], build_whisper_input(segments)):
            self._speculation = None
            utterance = await speculation[1]
        else:
            self._discard_speculation()
            utterance = await self._transcribe_segments(segments)
        analysis = await self._scheduler.run_job(
            Priority.REPLY, lambda: self._assessor.assess_utterance(utterance, state)
        )
        samples, scope = concatenate_segments(segments), not is_partial and choose_early_scope(analysis)
        if scope and (chinese := await self._analyze_chinese(utterance, samples, scope, state, Priority.RECOGNITION)):
            return chinese
        if not needs_confirmation(analysis):
            return analysis
        analysis = replace(analysis, utterance=utterance, verification_timing="before")
        return await self.reanalyze_with_audio(analysis, samples, state)

    async def _analyze_chinese(
        self, utterance: Utterance, samples: Samples, scope: ChineseScope, state: DialogueState, priority: Priority
    ) -> UtteranceAnalysis | None:
        expects_name = await self._scheduler.run_job(Priority.REPLY, lambda: self._assessor.expects_name(state))
        chinese = await self._scheduler.run_job(
            priority, lambda: self._recognizers.recognize_chinese(utterance, samples, scope, expects_name)
        )
        if not chinese:
            return None
        analysis = await self._scheduler.run_job(priority, lambda: self._assessor.assess_utterance(chinese, state))
        return replace(analysis, verification_timing=None)  # the English acoustic model cannot verify Chinese

    async def reanalyze_with_audio(
        self, analysis: UtteranceAnalysis, samples: Samples, state: DialogueState
    ) -> UtteranceAnalysis:
        priority = Priority.REPLY if analysis.verification_timing == "before" else Priority.VERIFICATION
        utterance = await self._scheduler.run_job(
            priority, lambda: self._recognizers.attach_emissions(analysis.utterance, samples)
        )
        if (
            has_doubtful_word(utterance)
            and not choose_early_scope(analysis)
            and (chinese := await self._analyze_chinese(utterance, samples, "span", state, priority))
        ):
            return chinese
        verified = await self._scheduler.run_job(priority, lambda: self._assessor.assess_utterance(utterance, state))
        return replace(verified, original_utterance=utterance)

    async def score_pronunciation(
        self, analysis: UtteranceAnalysis, state: DialogueState
    ) -> PronunciationResult | None:
        if not analysis.original_utterance:
            return None
        return await self._scheduler.run_job(
            Priority.VERIFICATION, lambda: self._assessor.assess_pronunciation(analysis, state)
        )
