"""Transcribes short Mandarin clips with multilingual Whisper, which is optional and downloads in the background."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from voice_tutor.errors import UserError
from voice_tutor.inference.model_store import ModelStore
from voice_tutor.speech.asr.foreign_span import ForeignSpan
from voice_tutor.speech.asr.whisper import WhisperRecognizer, compute_token_limit
from voice_tutor.speech.asr.whisper_decoder import BEAM_SIZE
from voice_tutor.speech.audio import SAMPLE_RATE, Samples

MODEL_NAME = "whisper-mandarin"
PROMPT = "<|startoftranscript|><|zh|><|transcribe|><|notimestamps|>"
REQUEST_CONTEXT = "<|startofprev|>这个词用英语怎么说？"  # also selects simplified characters
LEADING_SILENCE_SAMPLES = SAMPLE_RATE // 10
# A shorter encoder window identifies the language, but misrecognizes many more single words.
WINDOW_S = 12
REQUEST_BEAM_SIZE = 10
MAX_CLIP_SAMPLES = 10 * SAMPLE_RATE

TextScorer = Callable[[list[str]], list[float]]  # returns the log probability of each text as the span's transcript


@dataclass(frozen=True)
class MandarinDecoding:
    language_log_odds: float  # of Mandarin against English
    hypotheses: list[str]  # best first
    score_texts: TextScorer  # on the span's audio alone
    score_in_context: TextScorer | None  # on the whole turn, after its English words


class MandarinRecognizer:
    def __init__(self, store: ModelStore) -> None:
        self._store = store
        self._whisper: WhisperRecognizer | None = None

    def start_download(self) -> threading.Thread:
        """Download the model if it is missing. The thread does not block the process's exit; the next run resumes."""
        (thread := threading.Thread(target=self._download_model, daemon=True)).start()
        return thread

    def _download_model(self) -> None:
        try:
            self._store.ensure_model(MODEL_NAME)
        except UserError as error:
            logging.info("Spoken Chinese is not recognized: %s", error)

    def load_model(self) -> WhisperRecognizer | None:
        """Return the model, loading it if necessary, or None if it is not on disk. Call it on the inference thread."""
        if not self._whisper and self._store.has_model(MODEL_NAME):
            self._whisper = WhisperRecognizer(self._store.root / MODEL_NAME)
        return self._whisper

    def decode_span(self, samples: Samples, span: ForeignSpan, min_log_odds: float) -> MandarinDecoding | None:
        """Return None if the log odds of Mandarin are below `min_log_odds`, which takes only one short pass."""
        clip = np.pad(samples[span.sample_range], (LEADING_SILENCE_SAMPLES, 0))
        if len(clip) > MAX_CLIP_SAMPLES or not (whisper := self.load_model()):
            return None
        decoder = whisper.decoder
        if (log_odds := decoder.compute_language_log_odds(whisper.encode_audio(clip), "zh")) < min_log_odds:
            return None
        prompt, cross_cache = REQUEST_CONTEXT * span.is_whole_turn + PROMPT, whisper.encode_audio(clip, WINDOW_S)
        max_tokens = compute_token_limit(len(clip) / SAMPLE_RATE)
        suppressed_tokens = decoder.caption_tokens + (decoder.latin_tokens if span.is_request else [])
        beam_size = REQUEST_BEAM_SIZE if span.is_request else BEAM_SIZE
        beams = decoder.run_beam_search(cross_cache, prompt, suppressed_tokens, max_tokens, beam_size)

        def score_in_context(texts: list[str]) -> list[float]:
            endings = [f" {text} {span.text_after}".rstrip() for text in texts]
            return decoder.score_texts(whisper.encode_audio(samples, WINDOW_S), PROMPT + span.text_before, endings)

        return MandarinDecoding(
            log_odds,
            [decoder.decode_tokens(beam.tokens) for beam in beams],
            partial(decoder.score_texts, cross_cache, prompt),
            score_in_context if span.text_before and len(samples) <= MAX_CLIP_SAMPLES else None,
        )
