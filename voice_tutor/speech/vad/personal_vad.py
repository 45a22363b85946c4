"""Personal VAD: a small GRU that separates the learner from babble and from a quieter talker nearby."""

from collections import deque
from functools import cache
from importlib.resources import files
from statistics import median_high

import numpy as np
import numpy.typing as npt

from voice_tutor.speech.audio import FRAME_SAMPLES, SAMPLE_RATE, Samples

type Spectrum = npt.NDArray[np.float32]  # the last axis is the mel band; values are log10 of power

WINDOW_SAMPLES = 512
BAND_COUNT = 48
MIN_BAND_POWER = 1e-7  # so that digital silence resembles a quiet room
AVERAGE_RATE = 0.01  # per frame, of the moving average of the spectrum
PROFILE_ANSWER_COUNT = 5
PROFILE_RANGE_DB = 5  # an answer whose level differs more from the median may be another talker's


def _build_mel_filters() -> Spectrum:
    mels = np.log1p(np.fft.rfftfreq(WINDOW_SAMPLES, 1 / SAMPLE_RATE) / 700)
    edges, spacing = np.linspace(np.log1p(50 / 700), np.log1p(7000 / 700), BAND_COUNT + 2, retstep=True)
    return np.maximum(1 - np.abs(mels[:, None] - edges[1:-1]) / spacing, 0).astype(np.float32)


MEL_FILTERS = _build_mel_filters()
WINDOW = (np.hanning(WINDOW_SAMPLES) / np.sqrt(WINDOW_SAMPLES)).astype(np.float32)


def compute_spectra(windows: Samples) -> Spectrum:
    """Return the log-mel spectrum of each row of `WINDOW_SAMPLES` in `windows`."""
    return np.asarray(np.log10(np.abs(np.fft.rfft(windows * WINDOW)) ** 2 @ MEL_FILTERS + MIN_BAND_POWER))


def build_inputs(spectra: Spectrum, averages: Spectrum, reference: Spectrum | None) -> Spectrum:
    """Return the network's inputs. None depends on the microphone's gain."""
    shapes = spectra - spectra.mean(-1, keepdims=True)
    differences = np.zeros_like(spectra) if reference is None else spectra - reference
    has_reference = np.full_like(spectra[..., :1], reference is not None)
    return np.concatenate([shapes, spectra - averages, differences, has_reference], -1)


class VoiceProfile:
    """The level and the average spectrum of the learner's latest answers. It is kept in memory only."""

    def __init__(self) -> None:
        self._answers: deque[tuple[float, Spectrum]] = deque(maxlen=PROFILE_ANSWER_COUNT)
        self.clear_answers()

    def clear_answers(self) -> None:
        self._answers.clear()
        self.reference: Spectrum | None = None
        self.level_db = -np.inf

    def add_answer(self, level_db: float, spectrum: Spectrum) -> None:
        """Add an understood answer. Of two different talkers, the louder is taken for the learner."""
        self._answers.append((level_db, spectrum))
        self.level_db = median_high(level for level, _ in self._answers)
        spectra = [spectrum for level, spectrum in self._answers if abs(level - self.level_db) < PROFILE_RANGE_DB]
        self.reference = np.mean(spectra, 0)


@cache
def load_weights() -> dict[str, Spectrum]:
    with (files("voice_tutor.models") / "personal_vad.npz").open("rb") as file:
        return dict(np.load(file))


class PersonalVad:
    def __init__(self, profile: VoiceProfile) -> None:
        self._profile, self._weights = profile, load_weights()
        self._window = np.zeros(WINDOW_SAMPLES, np.float32)
        self._hidden_state = np.zeros_like(self._weights["output_weights"])
        self._average: Spectrum | None = None

    def classify_frame(self, frame: Samples) -> tuple[float, Spectrum]:
        """Return the probability that the learner speaks in `frame`, and its spectrum."""
        self._window = np.concatenate([self._window[FRAME_SAMPLES:], frame])
        spectrum, weights = compute_spectra(self._window), self._weights
        self._average = spectrum if self._average is None else self._average + AVERAGE_RATE * (spectrum - self._average)
        inputs = build_inputs(spectrum, self._average, self._profile.reference)
        projected = np.maximum(weights["projection_weights"] @ inputs + weights["projection_bias"], 0)
        input_gates = (weights["input_weights"] @ projected + weights["input_bias"]).reshape(3, -1)
        hidden_gates = (weights["hidden_weights"] @ self._hidden_state + weights["hidden_bias"]).reshape(3, -1)
        reset_gate, update_gate = 0.5 + 0.5 * np.tanh((input_gates[:2] + hidden_gates[:2]) / 2)
        candidate = np.tanh(input_gates[2] + reset_gate * hidden_gates[2])
        self._hidden_state = candidate + update_gate * (self._hidden_state - candidate)
        logit = weights["output_weights"] @ self._hidden_state + weights["output_bias"]
        return float(0.5 + 0.5 * np.tanh(logit / 2)), spectrum
