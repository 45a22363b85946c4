"""Evaluate `check` on synthetic speech with errors, and accented readings of correct scripts.

    python -m benchmarks.spoken_grammar DATASET_DIRECTORY [--dev-split] [--only errors|accents]

Thresholds were tuned on the development split (--dev-split). The default is the test split.
"""

import argparse
import json
import random
from collections import Counter
from pathlib import Path

from benchmarks.grammar import load_scene_errors
from tests.support.lessons import check_grammar, recognize_speech, synthesize_speech
from voice_tutor.assessment.acoustic_verification import match_expected_sentence
from voice_tutor.nlp.text.normalization import normalize_text
from voice_tutor.speech.audio import read_audio

VOICES = ("kristin", "john", "ljspeech")
GOOD_SPEAKER_MIN_SCORE = 7  # expert score, out of 10


def generate_synthetic_cases(dataset_directory, use_dev_split):
    for index, (text, question, reference) in enumerate(load_scene_errors(dataset_directory, use_dev_split)):
        yield (recognize_speech(synthesize_speech(text, VOICES[index // 2 % len(VOICES)])), question, text, reference)


def generate_accented_cases(dataset_directory, use_dev_split, limit):
    directory = dataset_directory / "accented-speech"
    rows = [json.loads(line) for line in (directory / "manifest.jsonl").read_text().splitlines()]
    speakers = sorted({row["speaker"] for row in rows})[not use_dev_split :: 2]
    rows = [row for row in rows if row["speaker"] in speakers]
    for row in random.Random(0).sample(rows, min(limit, len(rows))):
        yield (recognize_speech(read_audio(directory / row["file"])), row["text"].lower(), row["sentence"]["total"])


def measure_error_detection(cases):
    counts = Counter()
    for utterance, question, text, reference in cases:
        result = check_grammar(utterance, question)
        counts[f"{'incorrect' if reference else 'correct'}_{result.status}"] += 1
        if reference:
            counts["incorrect_transcribed_verbatim"] += normalize_text(utterance.text) == normalize_text(text)
            matches_reference = normalize_text(result.correction.corrected_text) == normalize_text(reference)
            counts["incorrect_same_fix_as_reference"] += matches_reference and bool(result.correction.errors)
    return dict(sorted(counts.items()))


def measure_accent_robustness(cases):
    """Count results, and CTC matches with each recording's script and with an unrelated one."""
    counts, cases = Counter(), list(cases)
    for index, (utterance, script, score) in enumerate(cases):
        group = "good" if score >= GOOD_SPEAKER_MIN_SCORE else "weak"
        result = check_grammar(utterance)
        outcome = "uncorrectable" if result.correction.is_uncorrectable else result.status
        counts[f"{group}_{outcome}"] += 1
        if group == "good" and outcome in ("error", "uncorrectable"):
            print(script, result.text, result.correction.corrected_text, sep=" | ")
        for name, expected in ("own", script), ("other", cases[index - 37][1]):
            is_accepted = (
                utterance.emissions
                and match_expected_sentence(utterance, utterance.emissions, expected, ["-"]) == expected
            )
            counts[f"{group}_passes_as_{name}_script"] += bool(is_accepted)
    return dict(sorted(counts.items()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset_directory", type=Path)
    parser.add_argument("--dev-split", action="store_true")
    parser.add_argument("--only", choices=["errors", "accents"])
    parser.add_argument("--limit", type=int, default=1000, help="the number of accented readings")
    args = parser.parse_args()
    if args.only != "accents":
        print(
            json.dumps(measure_error_detection(generate_synthetic_cases(args.dataset_directory, args.dev_split))),
            flush=True,
        )
    if args.only != "errors":
        print(
            json.dumps(
                measure_accent_robustness(generate_accented_cases(args.dataset_directory, args.dev_split, args.limit))
            )
        )


if __name__ == "__main__":
    main()
