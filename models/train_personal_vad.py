"""Trains personal_vad.npz on simulated classrooms. It takes about 20 minutes on one core.

    uv run --group train python models/train_personal_vad.py DATASET_DIRECTORY WORK_DIRECTORY

The held-out speakers, the café, the train, and the voices kristin and john are left for benchmarks/noise.py.
"""

import argparse
import random
from pathlib import Path

import numpy as np
import soxr
import torch
from numpy.random import Generator
from torch import Tensor, nn
from voice_tutor.models import classroom_audio as audio
from voice_tutor.models.training import MODELS_DIRECTORY, load_scene_sentences

from voice_tutor.config import get_models_directory
from voice_tutor.inference.model_store import ModelStore
from voice_tutor.speech.audio import FRAME_SAMPLES, SAMPLE_RATE, Samples, read_audio
from voice_tutor.speech.tts.piper import PiperSynthesizer, resolve_voice_path
from voice_tutor.speech.vad import personal_vad
from voice_tutor.speech.vad.personal_vad import BAND_COUNT, WINDOW_SAMPLES, Spectrum

FRAME_COUNT = 1024  # of one example, including the enrollment
ENROLLMENT_FRAME_COUNT = 160
SAMPLE_COUNT = FRAME_COUNT * FRAME_SAMPLES
EXAMPLE_COUNT = 4000
EPOCH_COUNT = 7
BATCH_SIZE = 24
HIDDEN_SIZE = 80
NOISE_NAMES = "city", "rain", "clock", "dog", "sneeze-1"
LEARNER, NEIGHBOR = 1, -1  # frame labels; 0 is neither

type Talkers = list[list[Samples]]


def convert_db_to_gain(level_db: float) -> np.float32:
    return np.float32(10 ** (level_db / 20))


def load_training_talkers(data_directory: Path) -> Talkers:
    synthesizer = PiperSynthesizer(resolve_voice_path(ModelStore(get_models_directory()), "ljspeech"))
    texts = random.Random(0).sample([text for text in load_scene_sentences() if "{" not in text], 100)
    texts += [" ".join(text.split()[-2:]) for text in texts[:40]]
    sentences = [audio.normalize_level(synthesizer.synthesize_text(text).resample_to(SAMPLE_RATE)) for text in texts]
    return audio.load_talkers(data_directory, is_held_out=False) + [sentences] * 8


def build_noises(data_directory: Path, talkers: Talkers, rng: Generator) -> list[Samples]:
    """Return babble, babble with clatter, recorded noises and stationary noises, each with an RMS of 1."""
    noises = [audio.build_babble(talkers, rng.choice([4, 6, 8, 12, 24]), FRAME_COUNT, rng) for _ in range(120)]
    time_s = np.arange(SAMPLE_RATE // 4) / SAMPLE_RATE
    for babble in noises[:60]:
        for start in rng.integers(SAMPLE_COUNT - len(time_s), size=rng.integers(5, 40)):
            ringing = np.sin(2 * np.pi * rng.uniform(500, 7000, (3, 1)) * time_s).sum(0)
            clatter = ringing * rng.random() + rng.normal(size=len(time_s)) * rng.random()
            babble[start : start + len(time_s)] += (
                clatter * np.exp(-time_s * rng.uniform(15, 150)) * rng.uniform(0.5, 6)
            )
    sources = [np.resize(read_audio(data_directory / "noise" / f"{name}.flac"), SAMPLE_COUNT) for name in NOISE_NAMES]
    for exponent in 0, 0.5, 1:
        spectrum = np.fft.rfft(rng.normal(size=SAMPLE_COUNT))
        sources.append(np.fft.irfft(spectrum / (np.arange(len(spectrum)) + 2000) ** exponent).astype(np.float32))
    return [*map(audio.normalize_level, noises + [audio.apply_room(source, rng, -10) for source in sources * 6])]


def choose_voice(talkers: Talkers, rng: Generator) -> list[Samples]:
    """Return six sentences of one talker. Resampling shifts pitch and formants, which makes a new voice."""
    sentences, sample_rate = talkers[rng.integers(len(talkers))], SAMPLE_RATE * rng.uniform(0.8, 1.25)
    return [soxr.resample(sentences[i], SAMPLE_RATE, sample_rate, "LQ") for i in rng.integers(len(sentences), size=6)]


def build_learner_track(talkers: Talkers, rng: Generator) -> tuple[Samples, Samples]:
    """Return an enrollment answer followed by later answers, and the label of each frame."""
    voice = choose_voice(talkers, rng)
    track, labels = np.zeros(SAMPLE_COUNT, np.float32), np.zeros(FRAME_COUNT, np.float32)
    start_frame, end_frame, level_db, is_replaced = 0, ENROLLMENT_FRAME_COUNT, 0.0, rng.random() < 0.12
    while start_frame < FRAME_COUNT - 20:
        sentence = voice.pop(0) if len(voice) > 1 else voice[0]
        if rng.random() < 0.35:  # an answer of a word or two
            loudest_index = int(np.argmax(np.abs(sentence) * rng.uniform(0.3, 1, len(sentence))))
            sentence = sentence[max(loudest_index - rng.integers(1500, 5000), 0) :][: rng.integers(4500, 13000)]
            sentence = audio.normalize_level(sentence * np.minimum(np.hanning(len(sentence)) * 4, 1))
        sentence = sentence[: (end_frame - start_frame) * FRAME_SAMPLES]
        sentence_labels = audio.label_speech_frames(sentence)
        track[start_frame * FRAME_SAMPLES :][: len(sentence)] = sentence * convert_db_to_gain(level_db)
        labels[start_frame:][: len(sentence_labels)] = sentence_labels
        if not start_frame and is_replaced:  # another learner takes the microphone
            voice = choose_voice(talkers, rng)
        pause_frames = rng.integers(5, 60) if rng.random() < 0.35 else rng.integers(60, 450)
        start_frame = max(start_frame + len(sentence_labels), ENROLLMENT_FRAME_COUNT) + pause_frames
        is_outlier = rng.random() < 0.15
        end_frame, level_db = (
            FRAME_COUNT,
            rng.uniform(-3 if is_replaced else -12, 14) if is_outlier else rng.normal(0, 2),
        )
    return audio.apply_room(track, rng, rng.uniform(-45, -6)), labels


def build_example(talkers: Talkers, noises: list[Samples], rng: Generator) -> tuple[Spectrum, Samples]:
    """Return the spectra and the labels of one simulated recording."""
    mixture, labels = build_learner_track(talkers, rng)
    snr_db = rng.uniform(2, 13) if rng.random() < 0.55 else rng.uniform(13, 70)
    noise = np.roll(noises[rng.integers(len(noises))], rng.integers(SAMPLE_COUNT)) * convert_db_to_gain(-snr_db)
    if rng.random() < 0.25:  # the noise starts or stops suddenly
        noise[slice(*sorted(rng.integers(SAMPLE_COUNT, size=2)))] *= convert_db_to_gain(rng.uniform(-70, -5))
    mixture += noise
    if rng.random() < (0.3 if snr_db < 13 else 0.7):
        monologue = audio.build_monologue(choose_voice(talkers, rng), SAMPLE_COUNT, rng, rng.choice([0.6, 3, 8]))
        neighbor_db = -8.5 - rng.gamma(2, 2.5)
        mixture += audio.apply_room(monologue, rng, rng.uniform(-35, 0)) * convert_db_to_gain(neighbor_db)
        if neighbor_db + snr_db > 2:
            labels[(audio.label_speech_frames(monologue) > 0) & (labels == 0)] = NEIGHBOR
    padded = np.pad(mixture * convert_db_to_gain(rng.uniform(-48, -14)), (WINDOW_SAMPLES - FRAME_SAMPLES, 0))
    windows = np.lib.stride_tricks.sliding_window_view(padded, WINDOW_SAMPLES)[::FRAME_SAMPLES]
    return personal_vad.compute_spectra(windows).astype(np.float16), labels


def build_batch(spectra: Spectrum, labels: Samples, rng: Generator) -> list[Tensor]:
    """Return the inputs, targets and loss weights. A quarter of the examples have no reference."""
    equalizer = np.cumsum(rng.normal(0, 0.05, (len(spectra), 1, BAND_COUNT)), -1).astype(np.float32)
    spectra = spectra.astype(np.float32) + equalizer
    averages = spectra.copy()
    for index in range(1, FRAME_COUNT):
        averages[:, index] += (1 - personal_vad.AVERAGE_RATE) * (averages[:, index - 1] - spectra[:, index])
    inputs, weights = [], np.ones_like(labels)
    for index, is_learner in enumerate(labels == LEARNER):
        reference = spectra[index, :ENROLLMENT_FRAME_COUNT][is_learner[:ENROLLMENT_FRAME_COUNT]].mean(0)
        has_reference = rng.random() > 0.25
        if not has_reference:  # until the learner speaks, a neighbor cannot be told from the learner
            has_spoken = np.cumsum(is_learner) > is_learner[:ENROLLMENT_FRAME_COUNT].sum()
            weights[index, (labels[index] == NEIGHBOR) & ~has_spoken] = 0
        inputs.append(personal_vad.build_inputs(spectra[index], averages[index], reference if has_reference else None))
    arrays = np.stack(inputs), (labels == LEARNER).astype(np.float32), weights
    return [torch.from_numpy(array[:, ENROLLMENT_FRAME_COUNT:]) for array in arrays]


def train_network(spectra: Spectrum, labels: Samples, rng: Generator) -> None:
    projection, output = nn.Linear(3 * BAND_COUNT + 1, HIDDEN_SIZE), nn.Linear(HIDDEN_SIZE, 1)
    gru = nn.GRU(HIDDEN_SIZE, HIDDEN_SIZE, batch_first=True)
    parameters = [*projection.parameters(), *gru.parameters(), *output.parameters()]
    optimizer, batch_count = torch.optim.AdamW(parameters, weight_decay=0.05), len(spectra) // BATCH_SIZE
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 8e-3, EPOCH_COUNT * batch_count, pct_start=0.1)
    for epoch in range(EPOCH_COUNT):
        losses = []
        for indices in np.array_split(rng.permutation(len(spectra)), batch_count):
            inputs, targets, weights = build_batch(spectra[indices], labels[indices], rng)
            logits = output(gru(projection(inputs).relu())[0])[..., 0]
            loss = nn.functional.binary_cross_entropy_with_logits(logits, targets, weights)
            optimizer.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            nn.utils.clip_grad_norm_(parameters, 0.5)
            optimizer.step()
            scheduler.step()
            losses.append(loss.item())
        print(f"epoch {epoch}: loss {np.mean(losses):.4f}", flush=True)
        names = "projection_weights projection_bias input_weights hidden_weights input_bias hidden_bias"
        names += " output_weights output_bias"
        arrays = (parameter.detach().numpy().squeeze() for parameter in parameters)
        np.savez(MODELS_DIRECTORY / "personal_vad.npz", **dict(zip(names.split(), arrays, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset_directory", type=Path)
    parser.add_argument("work_directory", type=Path, help="keeps the simulated examples for another run")
    args, rng = parser.parse_args(), np.random.default_rng(0)
    torch.manual_seed(0)
    if not (examples_path := args.work_directory / "classrooms.npz").exists():
        talkers = load_training_talkers(args.dataset_directory)
        noises = build_noises(args.dataset_directory, talkers, rng)
        spectra, labels = zip(*(build_example(talkers, noises, rng) for _ in range(EXAMPLE_COUNT)), strict=True)
        np.savez(examples_path, spectra=spectra, labels=labels)
    train_network(**np.load(examples_path), rng=rng)


if __name__ == "__main__":
    main()
