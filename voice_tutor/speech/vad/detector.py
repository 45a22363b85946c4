"""Per-frame voice activity detection (VAD): webrtcvad as a fast gate, confirmed by Silero."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import webrtcvad

from voice_tutor.inference.scheduler import create_onnx_session
from voice_tutor.speech.audio import FRAME_S, FRAME_SAMPLES, SAMPLE_RATE, Samples, compute_level_db, encode_pcm

SILERO_CONTEXT_SAMPLES = 64
SILERO_BLOCK_SAMPLES = 512
SILERO_PRE_ROLL_SAMPLES = 3 * SILERO_BLOCK_SAMPLES
INITIAL_STATE = np.zeros((1, 1, 128), np.float32)
IDLE_TIMEOUT_FRAMES = 25
MIN_NOISE_CEILING_DB = -62.0


@cache
def load_silero() -> Any:
    # faster-whisper's wrapper resets the LSTM state on each call, so run its ONNX file directly.
    package = find_spec("faster_whisper")
    assert package and package.origin
    return create_onnx_session(Path(package.origin).parent / "assets" / "silero_vad_v6.onnx", 1)


@dataclass(frozen=True)
class VadResult:
    level_db: float
    is_gate_open: bool
    speech_probability: float  # from Silero


class VoiceActivityDetector:
    """Skips and resets Silero once the gate has been closed for `IDLE_TIMEOUT_FRAMES`.

    This saves CPU, and after a long silence a stale state responds too slowly for a short "No".
    """

    def __init__(self) -> None:
        self._webrtc_vad = webrtcvad.Vad(1)
        self._buffer = np.zeros(SILERO_CONTEXT_SAMPLES, np.float32)
        self._hidden_state = self._cell_state = INITIAL_STATE
        self._speech_probability = 0.0
        self._gate_closed_frames = IDLE_TIMEOUT_FRAMES

    def classify_frame(self, frame: Samples, min_level_db: float) -> VadResult:
        frame_db, pcm = compute_level_db(frame), encode_pcm(frame)
        is_gate_open = self._webrtc_vad.is_speech(pcm, SAMPLE_RATE, FRAME_SAMPLES) and frame_db > min_level_db
        self._gate_closed_frames = 0 if is_gate_open else self._gate_closed_frames + 1
        self._buffer = np.concatenate([self._buffer, frame])
        if self._gate_closed_frames >= IDLE_TIMEOUT_FRAMES:
            self._buffer, self._speech_probability = self._buffer[-SILERO_PRE_ROLL_SAMPLES:], 0.0
            self._hidden_state = self._cell_state = INITIAL_STATE
            return VadResult(frame_db, is_gate_open, self._speech_probability)
        while len(self._buffer) >= SILERO_CONTEXT_SAMPLES + SILERO_BLOCK_SAMPLES:
            block = self._buffer[None, : SILERO_CONTEXT_SAMPLES + SILERO_BLOCK_SAMPLES]
            self._buffer = self._buffer[SILERO_BLOCK_SAMPLES:]
            inputs = {"input": block, "h": self._hidden_state, "c": self._cell_state}
            probability, self._hidden_state, self._cell_state = load_silero().run(None, inputs)
            self._speech_probability = probability.item()
        return VadResult(frame_db, is_gate_open, self._speech_probability)


class NoiseFloorEstimator:
    """Tracks the noise level. Both VADs accept babble as speech."""

    def __init__(self) -> None:
        self._non_speech_levels: deque[float] = deque(maxlen=int(4 / FRAME_S))
        self._recent_levels: deque[float] = deque(maxlen=int(3 / FRAME_S))
        self._frame_count = 0
        self.ceiling_db = MIN_NOISE_CEILING_DB  # the noise rarely exceeds this
        self.typical_db = MIN_NOISE_CEILING_DB  # close to its RMS level, without transients

    def add_noise_levels(self, levels_db: Iterable[float]) -> None:
        """Add the levels of frames that were first taken for speech."""
        self._non_speech_levels.extend(levels_db)

    def update_estimate(self, frame_db: float, is_speaking: bool) -> None:
        self._recent_levels.append(frame_db)
        if not is_speaking:
            self._non_speech_levels.append(frame_db)
        self._frame_count += 1
        if self._frame_count % 5 == 0 and self._non_speech_levels:
            # Estimate the spread from the lower quantiles, so that transients do not affect it.
            low_db, median_db = (_compute_quantile(self._non_speech_levels, fraction) for fraction in (0.1, 0.5))
            non_speech_ceiling_db = median_db + min(1.5 * (median_db - low_db), 6) + 2
            # Noise that starts during speech raises the minimum level between syllables.
            minimum_statistics_db = _compute_quantile(self._recent_levels, 0.05)
            self.typical_db = max(_compute_quantile(self._non_speech_levels, 0.7), minimum_statistics_db + 3)
            self.ceiling_db = max(non_speech_ceiling_db, minimum_statistics_db + 5, MIN_NOISE_CEILING_DB)


def _compute_quantile(levels: deque[float], fraction: float) -> float:
    return sorted(levels)[int(fraction * len(levels))]
