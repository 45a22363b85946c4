"""Detects acoustic echo of the tutor's playback and suppresses it in the microphone signal.

Echo cancellation (AEC) also distorts the learner's speech, so it runs only when an echo path is
detected. Residual echo can still trigger the VAD, so a frame is trusted only if its level is close
to or above the estimated level of the uncancelled echo.
"""

from collections import deque

import numpy as np
from pywebrtc_audio import EchoCanceller

from voice_tutor.speech.audio import FRAME_S, FRAME_SAMPLES, SAMPLE_RATE, Samples, compute_level_db

HISTORY_FRAMES = int(1.6 / FRAME_S)
MAX_DELAY_FRAMES = int(0.6 / FRAME_S)
CHECK_INTERVAL_FRAMES = 10
HEADSET_MIN_MISSES = 6
FFT_SIZE = 1 << 15
SPEECH_BAND = slice(200 * FFT_SIZE // SAMPLE_RATE, 4000 * FFT_SIZE // SAMPLE_RATE)
MIN_PEAK_RATIO = 9  # of the cross-correlation, in standard deviations
# With a headset, the learner's speech reaches `MIN_PEAK_RATIO` by chance in up to 2% of checks.
HEADSET_MIN_PEAK_RATIO = 20
MIN_PLAYBACK_DB = -55
REVERB_DECAY_DB_PER_FRAME = 1.5  # RT60 of 0.8 s
DELAY_TOLERANCE_FRAMES = 4
RESIDUAL_MARGIN_DB = -3
BYPASS_MARGIN_DB = 12


class EchoSuppressor:
    def __init__(self) -> None:
        self._canceller = EchoCanceller(SAMPLE_RATE)
        silent_frames = [np.zeros(FRAME_SAMPLES, np.float32)] * HISTORY_FRAMES
        self._captured, self._reference = deque(silent_frames, HISTORY_FRAMES), deque(silent_frames, HISTORY_FRAMES)
        self._reference_db = deque([-100.0] * HISTORY_FRAMES, HISTORY_FRAMES)
        self._playback_frame_count = self._miss_count = self._delay_frames = 0
        self._gains_db: deque[float] = deque(maxlen=15)
        self._echo_db = -100.0
        self._previous_peak_frames: int | None = None  # the last check's delay, if it reached `MIN_PEAK_RATIO`

    @property
    def is_headset(self) -> bool:
        return self._miss_count >= HEADSET_MIN_MISSES

    def suppress_echo(self, captured: Samples, reference: Samples) -> tuple[Samples, bool]:
        """Return the frame for the VAD, and whether it is trusted to be more than echo."""
        self._captured.append(captured)
        self._reference.append(reference)
        self._reference_db.append(compute_level_db(reference))
        if self._reference_db[-1] > MIN_PLAYBACK_DB:
            self._playback_frame_count += 1
            if self._playback_frame_count % (CHECK_INTERVAL_FRAMES * (3 if self.is_headset else 1)) == 0:
                self._estimate_echo_path()
        if self.is_headset or max(self._reference_db) < MIN_PLAYBACK_DB:
            return captured, True
        filtered = self._canceller.process(captured, reference)
        reference_db = list(self._reference_db)
        if not self._gains_db:
            return captured, max(reference_db[-MAX_DELAY_FRAMES:]) < MIN_PLAYBACK_DB
        echo_index = HISTORY_FRAMES - self._delay_frames
        delayed_db = max(reference_db[echo_index - DELAY_TOLERANCE_FRAMES : echo_index + DELAY_TOLERANCE_FRAMES])
        gain_db = float(np.median(self._gains_db))
        self._echo_db = max(delayed_db + gain_db, self._echo_db - REVERB_DECAY_DB_PER_FRAME)
        if self._echo_db < MIN_PLAYBACK_DB or compute_level_db(captured) > self._echo_db + BYPASS_MARGIN_DB:
            return captured, compute_level_db(captured) > self._echo_db + RESIDUAL_MARGIN_DB or self._echo_db < -70
        return filtered, compute_level_db(filtered) > self._echo_db + RESIDUAL_MARGIN_DB

    def _estimate_echo_path(self) -> None:
        """Estimate echo delay and gain by GCC-PHAT, whose peak stays sharp under reverb."""
        captured, reference = np.concatenate(self._captured), np.concatenate(self._reference)
        cross_spectrum = np.fft.rfft(captured, FFT_SIZE) * np.fft.rfft(reference, FFT_SIZE).conj()
        phases = np.zeros_like(cross_spectrum)
        phases[SPEECH_BAND] = cross_spectrum[SPEECH_BAND] / (np.abs(cross_spectrum[SPEECH_BAND]) + 1e-6)
        correlation = np.abs(np.fft.irfft(phases)[: MAX_DELAY_FRAMES * FRAME_SAMPLES])
        delay_samples = int(correlation.argmax())
        delay_frames = delay_samples // FRAME_SAMPLES
        peak_ratio = correlation[delay_samples] / (np.sqrt(np.mean(correlation**2)) + 1e-12)
        is_unconfirmed = self.is_headset and delay_frames != self._previous_peak_frames
        self._previous_peak_frames = delay_frames if peak_ratio > MIN_PEAK_RATIO else None
        if peak_ratio > (HEADSET_MIN_PEAK_RATIO if is_unconfirmed else MIN_PEAK_RATIO):
            self._miss_count, self._delay_frames = 0, delay_frames
            self._gains_db.append(
                compute_level_db(captured[delay_samples:])
                - compute_level_db(reference[: len(reference) - delay_samples])
            )
        else:
            self._miss_count += 1
