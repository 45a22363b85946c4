"""Measure pronunciation scores on held-out speakers, under perturbations, and on synthetic mispronunciations.

python -m benchmarks.pronunciation DATASET_DIRECTORY
"""

import json
import sys
from functools import cache
from multiprocessing import Pool
from pathlib import Path

import numpy as np
from voice_tutor.models.readings import apply_band_pass, load_readings
from voice_tutor.models.synthetic_mispronunciations import iter_scripts, synthesize_script

from tests.support.lessons import scale_to_dbfs
from voice_tutor.cli.pronounce_runner import compute_speech_emissions
from voice_tutor.config import get_models_directory
from voice_tutor.domain.pronunciation_advice import SOUNDS
from voice_tutor.inference.model_store import ModelStore
from voice_tutor.speech.asr.ctc import to_ctc_text
from voice_tutor.speech.asr.wav2vec2 import Wav2Vec2Model
from voice_tutor.speech.audio import read_audio
from voice_tutor.speech.pronunciation.g2p import phonemize_words
from voice_tutor.speech.pronunciation.scorer import score_pronunciation
from voice_tutor.speech.pronunciation.variants import ERROR_KINDS

PERTURBATIONS = {
    "30 dB quieter, in 16 bits": lambda x: np.round(x * 0.0316 * 32768) / 32768,
    "12 dB louder, and clipped": lambda x: (x * 4).clip(-1, 1),
    "sampled at 8 kHz": lambda x: apply_band_pass(x, 0, 3800),
    "telephone band": lambda x: apply_band_pass(x, 300, 3400),
}
PERTURBATION_INTERVAL = 28
SYNTHETIC_SENTENCE_COUNT = 180


@cache
def load_acoustic_model():
    return Wav2Vec2Model(ModelStore(get_models_directory()).ensure_model("acoustic"), thread_count=1)


def compute_clip_emissions(samples):
    return compute_speech_emissions(load_acoustic_model(), samples)


def score_recording(index, row, other_text):
    """Return the results for the correct text and `other_text`, and the perturbed scores."""
    samples = read_audio(row["path"])
    emissions = compute_clip_emissions(samples)
    perturbations = {} if index % PERTURBATION_INTERVAL else PERTURBATIONS
    perturbed_scores = {
        name: score_pronunciation(compute_clip_emissions(perturb(samples)), row["text"]).score
        for name, perturb in perturbations.items()
    }
    return (score_pronunciation(emissions, row["text"]), score_pronunciation(emissions, other_text), perturbed_scores)


def score_synthetic_speech(script, other_text):
    emissions = compute_clip_emissions(synthesize_script(script))
    return score_pronunciation(emissions, script.text), score_pronunciation(emissions, other_text)


def format_proportion(flags):
    flags = list(flags)
    return f"{sum(flags)} of {len(flags)} ({np.mean(flags):.1%})"


def measure_expert_agreement(rows, results):
    scores = [sentence_result.score for sentence_result in results]
    expert_scores = [row["sentence"]["total"] for row in rows]
    speakers = np.array([row["speaker"] for row in rows])
    centered_scores = [
        values - np.array([np.mean(values, where=speakers == item) for item in speakers])
        for values in (scores, expert_scores)
    ]
    word_pairs = [
        pair for row, result in zip(rows, results, strict=True) for pair in zip(result.words, row["words"], strict=True)
    ]

    def is_mispronounced(scored_word, annotation):
        """Return whether the experts marked down the phone that the tip is about."""
        tip_phones = {phone for phone, (tip_name, _) in SOUNDS.items() if tip_name == scored_word.sound}
        phone_scores = zip(annotation["phones"], annotation["phone_scores"], strict=True)
        return any(phone in tip_phones and phone_score < 1.5 for phone, phone_score in phone_scores)

    phone_tips = {tip_name for tip_name, _ in SOUNDS.values() if tip_name}
    return {
        "readings": f"{len(rows)} by {len(set(speakers))} speakers",
        "r": round(np.corrcoef(scores, expert_scores)[0, 1], 3),
        "r within a speaker": round(np.corrcoef(*centered_scores)[0, 1], 3),
        "attempts detected": format_proportion(sentence_result.is_attempt for sentence_result in results),
        "flagged words that are wrong": format_proportion(
            annotation["accuracy"] <= 6 for item, annotation in word_pairs if item.flagged
        ),
        "wrong words that are flagged": format_proportion(
            item.flagged for item, annotation in word_pairs if annotation["accuracy"] <= 6
        ),
        "right words that are flagged": format_proportion(
            item.flagged for item, annotation in word_pairs if annotation["accuracy"] > 6
        ),
        "tips confirmed by experts": format_proportion(
            is_mispronounced(item, annotation) for item, annotation in word_pairs if item.sound in phone_tips
        ),
        "readings with another word named": format_proportion(bool(result.other_words) for result in results),
    }


def measure_synthetic_errors(scripts, results):
    errors, clear_words = [], []
    for script, result in zip(scripts, results, strict=True):
        [(index, variant)] = script.errors.items()
        word, phones = result.words[index], phonemize_words(to_ctc_text(script.text).split())[index]
        errors.append(
            (variant.kind, word.flagged, (word.sound, word.expected, word.heard_as) == variant.describe_error(phones))
        )
        clear_words += result.words[:index] + result.words[index + 1 :]
    return {
        "synthetic errors flagged": format_proportion(is_flagged for _, is_flagged, _ in errors),
        **{
            f"synthetic errors flagged: {kind}": format_proportion(error[1] for error in errors if error[0] == kind)
            for kind in ERROR_KINDS
        },
        "flagged synthetic errors named exactly": format_proportion(
            is_named for _, is_flagged, is_named in errors if is_flagged
        ),
        "synthetic clear words flagged": format_proportion(word.flagged for word in clear_words),
    }


def main(dataset_directory):
    rows = [row for row in load_readings(dataset_directory) if row["is_held_out"]]
    scripts = list(iter_scripts(SYNTHETIC_SENTENCE_COUNT, is_held_out=True))
    with Pool() as workers:
        jobs = [(index, row, rows[index - 1]["text"]) for index, row in enumerate(rows)]
        results, mismatched_results, perturbed_scores = zip(*workers.starmap(score_recording, jobs, 4), strict=True)
        jobs = [(script, scripts[index - 1].text) for index, script in enumerate(scripts)]
        synthetic_results, synthetic_mismatched_results = zip(
            *workers.starmap(score_synthetic_speech, jobs), strict=True
        )
    report = measure_expert_agreement(rows, results) | measure_synthetic_errors(scripts, synthetic_results)
    for name in PERTURBATIONS:
        score_changes = [
            abs(scores[name] - result.score) for result, scores in zip(results, perturbed_scores, strict=True) if scores
        ]
        report[name] = f"{np.mean(score_changes):.1f} points, over {len(score_changes)}"
    noises = [scale_to_dbfs(read_audio(path)[: 5 * 16000], -25) for path in sorted(dataset_directory.glob("noise/*"))]
    report |= {
        "false attempts on another text": format_proportion(result.is_attempt for result in mismatched_results),
        "synthetic false attempts on another text": format_proportion(
            result.is_attempt for result in synthetic_mismatched_results
        ),
        "false attempts in noise": format_proportion(
            score_pronunciation(compute_clip_emissions(noise), script.text).is_attempt
            for noise in noises
            for script in scripts[:3]
        ),
    }
    print(json.dumps(report, indent=1))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
