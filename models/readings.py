"""Loads the speechocean762 recordings for pronunciation training and benchmarks."""

import json
from collections import defaultdict
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np

from voice_tutor.speech.audio import SAMPLE_RATE, Samples


def load_readings(data_directory: Path) -> list[dict[str, Any]]:
    corpus_directory, scores_by_speaker = data_directory / "accented-speech", defaultdict(list)
    rows = list(map(json.loads, (corpus_directory / "manifest.jsonl").read_text("utf-8").splitlines()))
    for row in rows:
        scores_by_speaker[row["speaker"]].append(row["sentence"]["total"])
    held_out_speakers = sorted(scores_by_speaker, key=lambda speaker: (mean(scores_by_speaker[speaker]), speaker))[2::4]
    return [
        row | {"path": corpus_directory / row["file"], "is_held_out": row["speaker"] in held_out_speakers}
        for row in rows
    ]


def apply_band_pass(samples: Samples, low_hz: float, high_hz: float) -> Samples:
    frequencies_hz = np.fft.rfftfreq(len(samples), 1 / SAMPLE_RATE)
    gain = np.interp(frequencies_hz, [low_hz - 100, low_hz, high_hz, high_hz + 200], [0, 1, 1, 0])
    return np.fft.irfft(np.fft.rfft(samples) * gain, len(samples)).astype(np.float32)
