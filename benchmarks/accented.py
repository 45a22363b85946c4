"""Compare word error rate on accented recordings between a lesson and stock faster-whisper.

    python -m benchmarks.accented DATASET_DIRECTORY [--seed N] [--clips N] [--noise-db SNR]

No recording is a valid answer to any step, so each accepted recording is a false pass.
"""

import argparse
import json
import random
from collections import Counter
from pathlib import Path

import numpy as np
from faster_whisper import WhisperModel
from rapidfuzz.distance import Levenshtein

from tests.support.lessons import LessonDriver, SimulatedRoom, load_lesson, scale_to_dbfs
from voice_tutor.config import get_models_directory
from voice_tutor.content.scene_catalog import SceneCatalog
from voice_tutor.inference.model_store import ModelStore
from voice_tutor.nlp.text.normalization import split_words
from voice_tutor.speech.audio import SAMPLE_RATE, compute_level_db, read_audio


def load_recordings(dataset_directory, seed, clip_count):
    directory = dataset_directory / "accented-speech"
    rows = [json.loads(line) for line in (directory / "manifest.jsonl").read_text().splitlines()]
    return [(row, read_audio(directory / row["file"])) for row in random.Random(seed).sample(rows, clip_count)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset_directory", type=Path)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--clips", type=int, default=300)
    parser.add_argument("--noise-db", type=float, help="speech over café noise")
    parser.add_argument("--verbose", action="store_true")
    args = parser.parse_args()
    whisper_directory = ModelStore(get_models_directory()).ensure_model("whisper-base")
    stock_whisper = WhisperModel(str(whisper_directory), "cpu", compute_type="int8")
    steps = [(scene_id, step.id) for scene_id in SceneCatalog().scene_ids for step in load_lesson(scene_id).scene.steps]
    cafe_noise = read_audio(args.dataset_directory / "noise" / "cafe.flac")
    totals, action_counts = Counter(), Counter()
    for index, (row, samples) in enumerate(load_recordings(args.dataset_directory, args.seed, args.clips)):
        driver = LessonDriver(*steps[index % len(steps)])
        if args.noise_db is None:
            driver.play_clips(samples)
        else:
            noise = scale_to_dbfs(np.roll(cafe_noise, index * SAMPLE_RATE), compute_level_db(samples) - args.noise_db)
            driver.run_in_room(len(samples) / SAMPLE_RATE + 20, SimulatedRoom((0, "ends", 0, samples), noise=noise))
            samples = samples + np.resize(noise, len(samples))
        reference_words, tutor_words = split_words(row["text"]), split_words(" ".join(driver.transcripts))
        stock_words = split_words(" ".join(segment.text for segment in stock_whisper.transcribe(samples)[0]))
        is_false_pass = any((event["score"] or 0) >= 50 for event in driver.get_events("learner"))
        totals.update(
            words=len(reference_words),
            tutor=Levenshtein.distance(tutor_words, reference_words),
            stock=Levenshtein.distance(stock_words, reference_words),
            false_passes=is_false_pass,
            no_transcript=not tutor_words,
            split_turns=len(driver.transcripts) > 1,
            no_reply=not driver.replies,
        )
        action_counts[driver.actions[0]] += 1
        if is_false_pass or (args.verbose and (len(driver.transcripts) != 1 or "command" in driver.actions)):
            print(steps[index % len(steps)], row["file"], row["text"], driver.transcripts, driver.actions)
    error_rates = {
        f"{recognizer_name}_word_error_rate": round(totals[recognizer_name] / totals["words"], 3)
        for recognizer_name in ("tutor", "stock")
    }
    counts = {key: totals[key] for key in ("false_passes", "no_transcript", "split_turns", "no_reply")}
    print(json.dumps(error_rates | counts | {"first_actions": action_counts}))


if __name__ == "__main__":
    main()
