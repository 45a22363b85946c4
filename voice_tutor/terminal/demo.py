"""Simulates the demo's learner with prerecorded answers."""

from collections import Counter
from importlib.resources import as_file, files

import numpy as np

from voice_tutor.content.toml_files import read_toml
from voice_tutor.errors import UserError
from voice_tutor.session.lesson import LessonSession
from voice_tutor.speech.audio import SAMPLE_RATE, Samples, read_audio

SEED = 0
RESPONSE_DELAY_S = 0.7
NOISE_STANDARD_DEVIATION = 0.0003  # real microphone input is never digital silence
RECORDINGS_DIRECTORY = files("voice_tutor.recordings")


def load_demo_scripts() -> dict[str, dict[str, list[str]]]:
    """Return the answer texts by scene ID, step ID and attempt. "" means no answer (a timeout)."""
    return read_toml(RECORDINGS_DIRECTORY / "script.toml")


class SyntheticLearner:
    def __init__(self, scene_id: str) -> None:
        scripts = load_demo_scripts()
        if scene_id not in scripts:
            raise UserError(f"There is no demo of '{scene_id}'. Choose one of: {', '.join(scripts)}.")
        self._scene_id, self._script = scene_id, scripts[scene_id]
        self._attempt_counts: Counter[str] = Counter()

    def get_next_answer(self, session: LessonSession) -> Samples | None:
        step_id = session.state.step_id
        if step_id not in self._script or session.state.mode == "paused":
            return None
        attempt_index = min(self._attempt_counts[step_id], len(self._script[step_id]) - 1)
        self._attempt_counts[step_id] += 1
        noise = np.random.default_rng(SEED).normal(0, NOISE_STANDARD_DEVIATION, int(RESPONSE_DELAY_S * SAMPLE_RATE))
        if not self._script[step_id][attempt_index]:
            return noise.astype(np.float32)
        with as_file(RECORDINGS_DIRECTORY / self._scene_id / f"{step_id}-{attempt_index}.opus") as path:
            return np.concatenate([noise, read_audio(path)], dtype=np.float32)
