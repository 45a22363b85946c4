"""Trains the pronunciation_*.npz networks.

    uv run --group train python -m voice_tutor.models.train_pronunciation DATA_DIR [CACHE_DIR]

The recordings and expert ratings are from speechocean762 (Zhang et al., Interspeech 2021;
CC BY 4.0). Every fourth speaker, by mean rating, is held out for benchmarks/pronunciation.py.
Synthetic sentences are labelled with the phones really spoken, so that the phone recognizer
does not learn to expect likely words.
"""

import random
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from multiprocessing import Pool
from pathlib import Path

import numpy as np
import torch
from rapidfuzz.distance import Levenshtein
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from voice_tutor.models.readings import apply_band_pass, load_readings
from voice_tutor.models.synthetic_mispronunciations import Script, iter_scripts, synthesize_script
from voice_tutor.models.training import MODELS_DIRECTORY, save_network

from voice_tutor.config import get_models_directory
from voice_tutor.inference.model_store import ModelStore
from voice_tutor.speech import audio
from voice_tutor.speech.asr.ctc import CtcEmissions, to_ctc_text
from voice_tutor.speech.asr.wav2vec2 import Wav2Vec2Model
from voice_tutor.speech.pronunciation.features import extract_pronunciation_features, pad_span
from voice_tutor.speech.pronunciation.g2p import PHONES, STRESS_SUFFIX, phonemize_words, strip_stress
from voice_tutor.speech.pronunciation.scorer import (
    ATTEMPT_MIN_PROBABILITY,
    MISPRONUNCIATION_THRESHOLD,
    OUTLIER_THRESHOLD,
    VARIANT_FLAG_THRESHOLD,
    log_softmax,
    split_pronounceable_words,
)
from voice_tutor.speech.pronunciation.variants import SUBSTITUTIONS
from voice_tutor.speech.vad.segmenter import extract_speech

SYNTHETIC_SAMPLE_COUNT = 700
DEGRADED_READING_INTERVAL = 8
# Out of 10.
GOOD_MIN_RATING = 7
EXCELLENT_MIN_RATING = 9
SYNTHETIC_RATING = 9.5  # of a sentence with one mispronunciation
CHANNEL_INVARIANCE_WEIGHT = 3
NOISE_NAMES = ("cafe", "rain", "city", "train")
NOISE_SAMPLE_COUNT = 40
FOLD_COUNT = 3
EPOCHS = 8
BATCH_SIZE = 8
HIDDEN_SIZE = 192
RATING_REGULARIZATION = 3000
THRESHOLDS = {
    "word": MISPRONUNCIATION_THRESHOLD,
    "outlier": OUTLIER_THRESHOLD,
    "variant": VARIANT_FLAG_THRESHOLD,
    "attempt": ATTEMPT_MIN_PROBABILITY,
}


@dataclass
class Recording:
    name: str
    speaker: str
    text: str
    sentence_rating: float  # out of 10; 0 for a noise-only recording
    word_ratings: list[float]  # out of 10
    is_degraded: bool
    path: Path | None = None  # None if synthetic
    script: Script | None = None

    @property
    def words(self):
        return list(map(to_ctc_text, split_pronounceable_words(self.text)))

    @property
    def spoken_phones(self):
        return self.script.get_spoken_phones() if self.script else phonemize_words(self.words)

    def extract_features(self, words):
        return extract_pronunciation_features(self.emissions, words, phonemize_words(words))


def iter_recordings(data_directory):
    training_rows = [row for row in load_readings(data_directory) if not row["is_held_out"]]
    random.Random(0).shuffle(training_rows)
    for index, row in enumerate(training_rows):
        ratings = row["sentence"]["total"], [word["accuracy"] for word in row["words"]]
        for is_degraded in [False, True] if index % DEGRADED_READING_INTERVAL == 0 else [False]:
            name = f"{row['path'].stem}-{is_degraded:d}"
            yield Recording(name, row["speaker"], row["text"], *ratings, is_degraded, row["path"])
    for index, script in enumerate(iter_scripts(SYNTHETIC_SAMPLE_COUNT, is_held_out=False)):
        yield Recording(script.name, script.voice, script.text, 10, [], is_degraded=index % 4 == 0, script=script)
        if index < NOISE_SAMPLE_COUNT:
            yield Recording(f"noise-{index}", "noise", script.text, 0, [], is_degraded=False)


@cache
def load_acoustic_model():
    return Wav2Vec2Model(ModelStore(get_models_directory()).ensure_model("acoustic"), thread_count=1)


def sample_noise(data_directory, rng, sample_count):
    noise = audio.read_audio(data_directory / "noise" / f"{rng.choice(NOISE_NAMES)}.flac")
    return np.resize(np.roll(noise, rng.randrange(len(noise))), sample_count)


def degrade_audio(samples, data_directory, rng):
    samples = apply_band_pass(samples, *rng.choice([(0, 4000), (300, 3400), (200, 5500), (0, 8000)]))
    noise = sample_noise(data_directory, rng, len(samples))
    snr_db = rng.choice([15, 25, 60, 60])
    return samples + noise * 10 ** ((audio.compute_level_db(samples) - audio.compute_level_db(noise) - snr_db) / 20)


def add_acoustic_outputs(recording, data_directory, cache_directory):
    """Run the acoustic model on `recording`. This is slow, so outputs go to `cache_directory`."""
    if not (path := cache_directory / f"{recording.name}.npz").exists():
        rng = random.Random(recording.name)
        if recording.path:
            samples = audio.read_audio(recording.path)
        elif not recording.sentence_rating:
            samples = sample_noise(data_directory, rng, rng.randrange(audio.SAMPLE_RATE, 4 * audio.SAMPLE_RATE))
        else:
            samples = synthesize_script(recording.script)
        samples = degrade_audio(samples, data_directory, rng) if recording.is_degraded else samples
        letter_emissions, hidden_states = load_acoustic_model().compute_emissions(
            extract_speech(samples) if recording.sentence_rating else samples
        )
        np.savez(path, letters=letter_emissions, states=hidden_states.astype(np.float16))
    cached = np.load(path)
    recording.letters, recording.states = cached["letters"], cached["states"]
    return recording


def train_phone_recognizer(recordings):
    """Train a CTC phone head on the hidden states of recordings rated `GOOD_MIN_RATING` or more."""
    torch.manual_seed(0)
    good_recordings = [recording for recording in recordings if recording.sentence_rating >= GOOD_MIN_RATING]
    labels = [[PHONES.index(phone) for word in item.spoken_phones for phone in word] for item in good_recordings]
    scaler = StandardScaler().fit(
        np.concatenate([recording_item.states for recording_item in good_recordings[::5]], dtype=np.float32)
    )
    mean, scale = (torch.tensor(values, dtype=torch.float32) for values in (scaler.mean_, scaler.scale_))
    hidden_layer, output_layer = torch.nn.Linear(len(mean), HIDDEN_SIZE), torch.nn.Linear(HIDDEN_SIZE, len(PHONES))
    output_layer.bias.data[0] = 3  # most frames are blank
    network = torch.nn.Sequential(hidden_layer, torch.nn.ReLU(), torch.nn.Dropout(0.1), output_layer)
    by_length = np.argsort([len(recording.states) for recording in good_recordings])
    batches = np.array_split(by_length, len(good_recordings) // BATCH_SIZE) * EPOCHS
    random.Random(0).shuffle(batches)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.1)
    lr_scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-3, total_steps=len(batches))
    for batch in batches:
        states = [torch.from_numpy(good_recordings[index].states) for index in batch]
        inputs = (torch.nn.utils.rnn.pad_sequence(states).float() - mean) / scale
        targets = torch.tensor([phone for index in batch for phone in labels[index]])
        lengths = list(map(len, states)), [len(labels[index]) for index in batch]
        loss = torch.nn.functional.ctc_loss(network(inputs).log_softmax(-1), targets, *lengths, zero_infinity=True)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        lr_scheduler.step()
    weights = [layer.weight.detach().numpy().T for layer in (hidden_layer, output_layer)]
    return scaler, weights, [layer.bias.detach().numpy() for layer in (hidden_layer, output_layer)]


def train_rating_regressor(recordings):
    """Regress word and sentence ratings on a word's mean hidden state. Being linear, it can run per frame."""
    rated_recordings = [recording for recording in recordings if hasattr(recording, "word_states")]
    inputs = np.concatenate([recording.word_states for recording in rated_recordings])
    targets = [
        (rating <= 6, recording.sentence_rating / 10)
        for recording in rated_recordings
        for rating in recording.word_ratings or [10] * len(recording.word_states)
    ]
    scaler = StandardScaler().fit(inputs)
    regression = Ridge(RATING_REGULARIZATION).fit(scaler.transform(inputs), targets)
    return scaler, [regression.coef_.T], [regression.intercept_]


def compute_held_out_outputs(recordings, train_layers):
    """Return each recording's outputs from layers that were not trained on its speaker, as at runtime."""
    layers = [train_layers([item for item in recordings if item.fold != fold]) for fold in range(FOLD_COUNT)]
    return [compute_outputs(item.states.astype(np.float32), *layers[item.fold]) for item in recordings]


def add_phone_emissions(recordings):
    speakers = sorted({recording.speaker for recording in recordings if recording.path})
    speakers += sorted({recording.speaker for recording in recordings if not recording.path} - {"noise"})
    for recording in recordings:
        recording.fold = [*speakers, "noise"].index(recording.speaker) % FOLD_COUNT
    for recording, logits in zip(recordings, compute_held_out_outputs(recordings, train_phone_recognizer), strict=True):
        recording.phones = log_softmax(logits)


def add_frame_ratings(recordings):
    for recording in recordings:
        if recording.path or (recording.script and len(recording.script.errors) == 1):
            recording.emissions = CtcEmissions(recording.letters, np.pad(recording.phones, [(0, 0), (0, 2)]))
            if features := recording.extract_features(recording.words):
                spans = [pad_span(*span) for span in features.word_spans]
                recording.word_states = np.array([recording.states[span].mean(0, np.float32) for span in spans])
    for recording, ratings in zip(
        recordings, compute_held_out_outputs(recordings, train_rating_regressor), strict=True
    ):
        recording.emissions = CtcEmissions(recording.letters, np.hstack([recording.phones, ratings], dtype=np.float32))


def iter_confusable_phones(phones):
    """Yield phone sequences of which `phones` may be a variant."""
    for index, phone in enumerate(phones):
        for substitutes in SUBSTITUTIONS.values():
            for expected in (key for key, value in substitutes.items() if strip_stress(phone) in value.split()):
                yield [*phones[:index], phone.replace(strip_stress(phone), expected), *phones[index + 1 :]]
        if phone + STRESS_SUFFIX in PHONES:
            yield [strip_stress(item) + STRESS_SUFFIX * (other == index) for other, item in enumerate(phones)]
    yield from ([*phones, ending] for ending in ("S", "Z", "T", "D") if ending != phones[-1])


def iter_variant_rows(recording, features, rng):
    """Yield (features, whether that variant was said). The experts' ratings do not say what was said instead."""
    for index, (variants, rows) in enumerate(zip(features.variants, features.variant_features, strict=True)):
        if recording.script:
            yield from (
                (row, item == recording.script.errors.get(index)) for item, row in zip(variants, rows, strict=True)
            )
        elif recording.word_ratings[index] > 6:
            # The emissions of a weak speaker are noisy, so a variant needs more evidence there.
            yield from [(row, False) for row in rows] * (1 if recording.sentence_rating >= GOOD_MIN_RATING else 3)
    if recording.script or recording.sentence_rating < GOOD_MIN_RATING:
        return
    # Simulate an error in real speech: change one word's expected phones, so that the spoken ones are a variant.
    spoken_phones, index = recording.spoken_phones, rng.randrange(len(recording.words))
    candidates = list(iter_confusable_phones(spoken_phones[index]))
    expected_phones = [*spoken_phones[:index], rng.choice(candidates), *spoken_phones[index + 1 :]]
    if recording.word_ratings[index] == 10 and (
        changed := extract_pronunciation_features(recording.emissions, recording.words, expected_phones)
    ):
        for variant, row in zip(changed.variants[index], changed.variant_features[index], strict=True):
            yield row, variant.apply_to(expected_phones[index]) == spoken_phones[index]


def iter_mismatched_scripts(words, scripts, rng):
    """Yield scripts that do not match a reading of `words`: one random, one half-overlapping."""
    half, other_script = (len(words) + 1) // 2, rng.choice(scripts)
    yield rng.choice(scripts)
    if len(words) > 3:
        spliced_scripts = [words[:half] + other_script[-len(words) + half - 1 :], other_script[:half] + words[half:]]
        yield rng.choice(spliced_scripts)


def build_datasets(recordings):
    """Return (inputs, targets, folds) per network. Synthetic rows add `FOLD_COUNT` to the fold."""
    rng, rows, clean_features_by_path = random.Random(0), defaultdict(list), {}
    scripts = [recording.words for recording in recordings]
    phones_by_word = {word: phonemize_words([word])[0] for script in scripts for word in script if len(word) > 2}

    @cache
    def find_minimal_pairs(word):
        return [
            candidate
            for candidate in phones_by_word
            if Levenshtein.distance(phones_by_word[candidate], phones_by_word[word]) == 1
        ]

    for recording in recordings:
        words, fold = recording.words, recording.fold + FOLD_COUNT * (recording.is_degraded or not recording.path)
        if not (extracted := recording.extract_features(words)):
            continue
        if not recording.sentence_rating:
            rows["attempt"].append((extracted.sentence_features, False, fold))
            continue
        rows["variant"] += [(*row, fold) for row in iter_variant_rows(recording, extracted, rng)]
        if recording.script:
            if len(recording.script.errors) > 2:
                continue
            errors = recording.script.errors
            clear_rows = [row for index, row in enumerate(extracted.word_features) if index not in errors]
            rows["outlier"] += [(row, False, fold) for row in clear_rows]
        else:
            for row, rating in zip(extracted.word_features, recording.word_ratings, strict=True):
                rows["word"].append((row, rating <= 6, fold))
                rows["outlier"].append((row, rating <= 6, fold))
        if recording.path or len(errors) == 1:
            rating = recording.sentence_rating if recording.path else SYNTHETIC_RATING
            rows["sentence"].append((extracted.sentence_features, rating / 10, fold))
        if (
            recording.path
            and (clean_features := clean_features_by_path.setdefault(recording.path, extracted)) is not extracted
        ):
            rows["sentence"].append(
                (
                    CHANNEL_INVARIANCE_WEIGHT * (clean_features.sentence_features - extracted.sentence_features),
                    np.nan,
                    fold,
                )
            )
        rows["attempt"].append((extracted.sentence_features, True, fold))
        for script in iter_mismatched_scripts(words, scripts, rng):
            if script != words and (extracted := recording.extract_features(script)):
                rows["attempt"].append((extracted.sentence_features, False, fold))
        # Proficient speakers rarely mispronounce, so simulate errors by substituting a script word.
        word_indices = [index for index, word in enumerate(words) if word in phones_by_word]
        for is_minimal_pair in (
            (True, False) if recording.sentence_rating >= EXCELLENT_MIN_RATING and word_indices else ()
        ):
            index = rng.choice(word_indices)
            substitute = rng.choice((is_minimal_pair and find_minimal_pairs(words[index])) or list(phones_by_word))
            script = [*words[:index], substitute, *words[index + 1 :]]
            if script != words and (extracted := recording.extract_features(script)):
                is_attempt = substitute in find_minimal_pairs(words[index]) or len(words) >= 5
                rows["outlier"].append((extracted.word_features[index], True, recording.fold + FOLD_COUNT))
                rows["attempt"].append((extracted.sentence_features, is_attempt, recording.fold + FOLD_COUNT))
    return {name: tuple(map(np.array, zip(*network_rows, strict=True))) for name, network_rows in rows.items()}


def train_network(name, inputs, targets):
    scaler = StandardScaler().fit(inputs)
    if name == "word":
        classifier = LogisticRegression(C=0.03).fit(scaler.transform(inputs), targets)
        return scaler, [classifier.coef_.T], [classifier.intercept_]
    if name != "sentence":
        network = MLPClassifier((32,), alpha=1 if name == "outlier" else 0.3, learning_rate_init=2e-3, random_state=0)
        network.fit(scaler.transform(inputs), targets)
        return scaler, network.coefs_, network.intercepts_
    # A NaN target marks a clean-minus-degraded feature difference, which is regressed to 0.
    is_difference = np.isnan(targets)
    scaler, mean = StandardScaler().fit(inputs[~is_difference]), targets[~is_difference].mean()
    rows = np.where(is_difference[:, None], inputs / scaler.scale_, scaler.transform(inputs))
    regression = Ridge(10, fit_intercept=False).fit(rows, np.where(is_difference, 0, targets - mean))
    return scaler, [regression.coef_[:, None]], [np.array([mean])]


def compute_outputs(inputs, scaler, weights, biases):
    values = scaler.transform(inputs) @ weights[0] + biases[0]
    return np.maximum(values, 0) @ weights[1] + biases[1] if weights[1:] else values


def cross_validate(name, inputs, targets, folds):
    predictions = np.zeros(len(targets))
    for fold in range(FOLD_COUNT):
        layers = train_network(name, inputs[folds % FOLD_COUNT != fold], targets[folds % FOLD_COUNT != fold])
        predictions[folds == fold] = compute_outputs(inputs[folds == fold], *layers)[:, 0]
    predictions, targets = predictions[folds < FOLD_COUNT], targets[folds < FOLD_COUNT]
    if name == "sentence":
        return f"r = {np.corrcoef(predictions, targets)[0, 1]:.3f}"
    is_predicted_positive = 1 / (1 + np.exp(-predictions)) >= THRESHOLDS[name]
    precision = targets[is_predicted_positive].mean()
    return f"precision {precision:.3f}, recall {is_predicted_positive[targets].mean():.3f}"


def main(data_directory, cache_directory):
    with Pool() as workers:
        recordings = workers.starmap(
            add_acoustic_outputs,
            [(recording, data_directory, cache_directory) for recording in iter_recordings(data_directory)],
            8,
        )
    add_phone_emissions(recordings)
    add_frame_ratings(recordings)
    for name, (inputs, targets, folds) in build_datasets(recordings).items():
        print(name, cross_validate(name, inputs, targets, folds), flush=True)
        save_network(f"pronunciation_{name}", *train_network(name, inputs, targets))
    save_network("pronunciation_phones", *train_phone_recognizer(recordings))
    save_network("pronunciation_ratings", *train_rating_regressor(recordings))
    print(f"Saved in {MODELS_DIRECTORY}.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(sys.argv[1]), Path([*sys.argv[2:], temporary_directory][0]))
