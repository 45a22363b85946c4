"""Transcribes speech with faster-whisper, with the encoder window shortened to the clip."""

import logging
import math
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from voice_tutor.errors import UserError
from voice_tutor.inference.scheduler import THREAD_COUNT, yield_to_other_jobs
from voice_tutor.speech.asr.confidence import CAPTION_OVERRIDE_MIN_CONFIDENCE
from voice_tutor.speech.asr.whisper_decoder import (
    BEAM_SIZE,
    Beam,
    WhisperDecoder,
    WhisperKeyValueCache,
    concatenate_caches,
)
from voice_tutor.speech.audio import FRAME_S, FRAME_SAMPLES, SAMPLE_RATE, Samples, make_silence

ComputeDevice = Literal["auto", "cpu", "cuda"]
WordScores = tuple[tuple[str, float], ...]  # each word with its punctuation, and its log probability without it

# Whisper pads every clip to 30 s. The encoder is as accurate on less, but the decoder loops unless
# it attends to trailing silence. So subsampled encoder states of silence are appended to the clip.
MIN_WINDOW_S = 2
PADDING_S = 0.5
FULL_WINDOW_S = 30
MAX_SHORT_CLIP_S = FULL_WINDOW_S - 1
MAX_TOKENS_PER_S = 6
TOKEN_LIMIT_MARGIN = 8
PROMPT = "<|startoftranscript|><|notimestamps|>"
CAPTION_PATTERN = re.compile(r"[(\[*♪][^)\]*♪]*[)\]*♪]?")  # "(coughs)", "[Music]"
SPEECH_CAPTION_PATTERN = re.compile(r"speak|foreign|mumbl|audible", re.IGNORECASE)


@dataclass(frozen=True)
class Transcript:
    text: str
    confidence: float  # mean log probability of its tokens
    is_noise: bool = False  # a non-speech caption is more likely than words
    alternatives: tuple[str, ...] = ()  # the other beams
    word_scores: WordScores = ()
    has_speech_caption: bool = False  # such as "(speaking in foreign language)"


class WhisperRecognizer:
    def __init__(self, directory: Path, requested_device: ComputeDevice = "cpu") -> None:
        import ctranslate2

        if requested_device == "cuda" or (requested_device == "auto" and ctranslate2.get_cuda_device_count()):
            try:
                self._load_model(directory, "cuda")
                self.warm_up()  # a missing cuBLAS fails only on the first inference
                return
            except (RuntimeError, ValueError) as error:
                if requested_device == "cuda":
                    raise UserError(
                        f"CUDA does not work here: {error}\n"
                        "Install CUDA 12's cuBLAS and a current driver, or use --compute cpu."
                    ) from error
                logging.info("CUDA does not work, so Whisper runs on the CPU: %s", error)
        self._load_model(directory, "cpu")

    def _load_model(self, directory: Path, device: str) -> None:
        from faster_whisper import WhisperModel

        self.device = device
        precision = "int8" if device == "cpu" else "auto"
        self._model = WhisperModel(str(directory), device, compute_type=precision, cpu_threads=THREAD_COUNT)
        if device == "cpu":
            self.decoder = WhisperDecoder(directory, self._model.hf_tokenizer)
            silence_states = np.load(directory / "silence.npy")
            self._silence_cache = self.decoder.compute_cross_cache(silence_states)
            self._silence_states_per_s = len(silence_states) / FULL_WINDOW_S

    def warm_up(self) -> None:
        """Run the first inference, which is several times slower than later ones."""
        self.transcribe_audio(make_silence(1))

    def transcribe_audio(self, samples: Samples) -> Transcript:
        duration_s = len(samples) / SAMPLE_RATE
        if self.device == "cpu" and duration_s <= MAX_SHORT_CLIP_S:
            decode = partial(self._decode_short_clip, self.encode_audio(samples), duration_s)
        else:
            decode = partial(self._decode_full_window, samples)
        # Allow captions first: with them suppressed, a cough is decoded as "You" or "Thank you".
        unconstrained = decode(allow_captions=True)
        if not CAPTION_PATTERN.search(unconstrained.text):
            return unconstrained
        constrained = decode(allow_captions=False)
        is_caption_only = not re.search(r"\w", CAPTION_PATTERN.sub("", unconstrained.text))
        has_speech_caption = any(map(SPEECH_CAPTION_PATTERN.search, CAPTION_PATTERN.findall(unconstrained.text)))
        text = CAPTION_PATTERN.sub("", constrained.text).strip()
        is_low_confidence = constrained.confidence < CAPTION_OVERRIDE_MIN_CONFIDENCE
        is_noise = is_caption_only and is_low_confidence and not has_speech_caption
        return Transcript(text, constrained.confidence, is_noise, (), constrained.word_scores, has_speech_caption)

    def encode_audio(self, samples: Samples, min_window_s: float = MIN_WINDOW_S) -> WhisperKeyValueCache:
        duration_s = max(min_window_s, len(samples) / SAMPLE_RATE + PADDING_S)
        padded = np.pad(samples, (0, round(duration_s / FRAME_S) * FRAME_SAMPLES - len(samples)))
        encoder_states = np.array(self._model.encode(self._model.feature_extractor(padded, 0)))[0]
        silence_offset = int(duration_s * self._silence_states_per_s)
        return concatenate_caches(self.decoder.compute_cross_cache(encoder_states), self._silence_cache, silence_offset)

    def _decode_short_clip(
        self, cross_cache: WhisperKeyValueCache, duration_s: float, allow_captions: bool
    ) -> Transcript:
        suppressed_tokens = [] if allow_captions else self.decoder.caption_tokens
        beams = self.decoder.run_beam_search(cross_cache, PROMPT, suppressed_tokens, compute_token_limit(duration_s))
        text, *alternatives = (_strip_subtitle_punctuation(self.decoder.decode_tokens(beam.tokens)) for beam in beams)
        alternatives = [alternative for alternative in alternatives if not CAPTION_PATTERN.search(alternative)]
        return Transcript(text, beams[0].mean_log_probability, False, tuple(alternatives), self._score_words(beams[0]))

    def _score_words(self, beam: Beam) -> WordScores:
        words: list[tuple[str, float]] = []
        for token, score in zip(beam.tokens, beam.token_log_probabilities, strict=True):
            piece = self.decoder.decode_tokens([token]).replace('"', "")
            word, word_score = words.pop() if words and not piece.startswith(" ") else ("", 0.0)
            words.append((word + piece.strip(), word_score + score * bool(re.search(r"\w", piece))))
        return tuple((word, score) for word, score in words if re.search(r"\w", word))

    def _decode_full_window(self, samples: Samples, allow_captions: bool) -> Transcript:
        segment_iterator, _ = self._model.transcribe(
            samples,
            "en",
            beam_size=BEAM_SIZE,
            temperature=0,
            condition_on_previous_text=False,
            suppress_tokens=[] if allow_captions else [-1],
        )
        segments = []
        for segment in segment_iterator:
            segments.append(segment)
            yield_to_other_jobs()
        confidence = float(np.mean([segment.avg_logprob for segment in segments] or [-math.inf]))
        text = _strip_subtitle_punctuation("".join(segment.text for segment in segments))
        # faster-whisper does not return token scores, so every word gets their mean.
        return Transcript(text, confidence, word_scores=tuple((word, confidence) for word in text.split()))


def compute_token_limit(duration_s: float) -> int:
    return int(TOKEN_LIMIT_MARGIN + MAX_TOKENS_PER_S * duration_s)


def _strip_subtitle_punctuation(text: str) -> str:
    return text.replace('"', "").strip(" ->")
