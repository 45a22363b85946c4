"""Simulates a classroom: talkers, rooms and babble. The personal VAD's recipe and benchmark share it."""

from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.random import Generator
from voice_tutor.models.readings import load_readings

from voice_tutor.speech.audio import FRAME_SAMPLES, SAMPLE_RATE, Samples, read_audio, split_frames

SPEECH_RANGE_DB = 32  # below the loudest frames
MIN_SPEECH_SNR_DB = 9
MAX_GAP_FRAMES = 8


def label_speech_frames(samples: Samples, noise_db: float = -100) -> Samples:
    """Return 1 for each frame of the clean recording `samples` that is speech or a short gap in speech, else 0."""
    levels_db = _compute_frame_levels_db(samples)
    is_speech = levels_db > max(np.quantile(levels_db, 0.97) - SPEECH_RANGE_DB, noise_db + MIN_SPEECH_SNR_DB)
    indices, labels = np.flatnonzero(is_speech), is_speech.astype(np.float32)
    for start, end in pairwise(indices):
        labels[start:end] += end - start <= MAX_GAP_FRAMES
    return labels.clip(0, 1)


def _compute_frame_levels_db(samples: Samples) -> Samples:
    return np.asarray(10 * np.log10((split_frames(samples) ** 2).mean(1) + 1e-10))


def remove_background(samples: Samples) -> Samples:
    """Trim the recording `samples` to its speech, and mute its pauses. The result has an RMS of 1."""
    labels = label_speech_frames(samples, np.quantile(_compute_frame_levels_db(samples), 0.1))
    is_in_speech = np.convolve(labels, np.ones(9), "same") >= 5  # excludes clicks
    indices = np.flatnonzero(is_in_speech * labels)
    gains = np.convolve(labels, np.ones(5) / 3, "same").clip(0, 1)
    speech = (split_frames(samples) * gains[:, None])[max(indices[0] - 3, 0) : indices[-1] + 4].ravel()
    return normalize_level(speech)


def normalize_level(samples: Samples) -> Samples:
    return (samples / (np.sqrt(np.mean(samples**2)) + 1e-9)).astype(np.float32)


def load_talkers(data_directory: Path, is_held_out: bool) -> list[list[Samples]]:
    """Return the sentences of each real speaker in one split."""
    sentences_by_speaker: dict[str, list[Samples]] = {}
    for row in load_readings(data_directory):
        if row["is_held_out"] == is_held_out:
            sentences_by_speaker.setdefault(row["speaker"], []).append(remove_background(read_audio(row["path"])))
    return list(sentences_by_speaker.values())


def apply_room(samples: Samples, rng: Generator, reverb_db: float) -> Samples:
    """Apply a random frequency response, and reverberation at `reverb_db` relative to the direct sound."""
    time_s = np.arange(SAMPLE_RATE // 2) / SAMPLE_RATE
    impulse_response = rng.normal(size=len(time_s)) * 1e-3 ** (time_s / rng.uniform(0.2, 0.7))
    impulse_response *= 10 ** (reverb_db / 20) / np.linalg.norm(impulse_response)
    impulse_response[0] = 1
    gains_db = rng.normal(0, 3, 6) + rng.normal(0, 3) * np.linspace(-1, 1, 6)
    frequencies_hz = np.fft.rfftfreq(len(samples), 1 / SAMPLE_RATE)
    gains = 10 ** (np.interp(frequencies_hz, [0, 200, 500, 1200, 3000, 8000], gains_db) / 20)
    response = np.fft.rfft(impulse_response.astype(np.float32), len(samples)) * gains.astype(np.float32)
    filtered = np.fft.irfft(np.fft.rfft(samples) * response, len(samples))
    return (filtered * np.linalg.norm(samples) / (np.linalg.norm(filtered) + 1e-9)).astype(np.float32)


def build_monologue(sentences: list[Samples], sample_count: int, rng: Generator, max_pause_s: float) -> Samples:
    parts: list[Samples] = []
    while sum(map(len, parts)) < sample_count:
        pause = np.zeros(int(rng.uniform(0.1, max_pause_s) * SAMPLE_RATE), np.float32)
        parts += [pause, sentences[rng.integers(len(sentences))] * np.float32(10 ** rng.normal(0, 0.08))]
    return np.concatenate(parts)[:sample_count]


def build_babble(talkers: list[list[Samples]], talker_count: int, frame_count: int, rng: Generator) -> Samples:
    """Return `talker_count` simultaneous talkers in a reverberant room, with an RMS of 1."""
    sample_count = frame_count * FRAME_SAMPLES
    monologues = (
        np.roll(build_monologue(talkers[index], sample_count, rng, 0.8), rng.integers(sample_count))
        * np.float32(10 ** rng.normal(0, 0.1))
        for index in rng.choice(len(talkers), talker_count)
    )
    return normalize_level(apply_room(sum(monologues, np.zeros(sample_count, np.float32)), rng, rng.uniform(-10, 10)))
