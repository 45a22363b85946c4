"""Measure recall, false positives and speed of grammatical error correction on typed text.

    python -m benchmarks.grammar DATASET_DIRECTORY [--dev-split] [--only SET ...] [--limit N] [--output DIRECTORY]

Thresholds were tuned on the development split (--dev-split). The default is the test split.
Each loader returns (text, question, reference) cases. `reference` is None for a correct sentence.
--limit measures a random sample of each larger set.
--output writes each set's sources, corrections and references as parallel files, to read or to give to ERRANT.
"""

import argparse
import json
import random
import re
import time
from pathlib import Path

import numpy as np
from voice_tutor.models import training
from voice_tutor.models.learner_speech import get_evaluation_split, load_learner_speech

from tests.support.lessons import check_grammar, load_lesson
from voice_tutor.assessment.utterance import Utterance
from voice_tutor.nlp.text.normalization import normalize_text, normalize_unicode

DATA_DIRECTORY = Path(__file__).parent / "data"
NON_GRAMMAR_EDIT_PATTERN = re.compile("PUNCT|ORTH|SPACE|SPELL|noop")


def list_clear_role_play_utterances(dataset_directory, use_dev_split):
    """Return the utterances that are clearly right or clearly wrong (model-labelled), with their references."""
    return [
        (utterance, None if utterance.label == utterance.fluent_text else utterance.label)
        for utterance in load_learner_speech(dataset_directory)
        if utterance.is_role_play
        and utterance.split == ("dev" if use_dev_split else "test")
        and len(utterance.label) > 1
    ]


def load_role_plays(dataset_directory, use_dev_split):
    pairs = list_clear_role_play_utterances(dataset_directory, use_dev_split)
    return [(utterance.fluent_text, "", reference) for utterance, reference in pairs]


def load_expert_corrections(dataset_directory, use_dev_split):
    return [
        (row["text"], "", row["corrected"] if row["corrected"] != row["text"] else None)
        for row in training.read_tsv(dataset_directory / "learner-speech-expert.tsv")
        if (get_evaluation_split(row["speaker"]) == "dev") == use_dev_split
    ]


def load_unusual_english(dataset_directory, use_dev_split):
    texts = (DATA_DIRECTORY / "unusual_english.txt").read_text("utf-8").splitlines()
    return [(text, "", None) for text in texts[not use_dev_split :: 2]]


def load_learner_answers(dataset_directory, use_dev_split):
    rows = map(json.loads, (dataset_directory / "learner-answers.jsonl").read_text().splitlines())
    return [(row["text"], "", row.get("corrected")) for row in rows][not use_dev_split :: 2]


def load_learner_chat(dataset_directory, use_dev_split):
    cases = []
    for block in re.split("\n{2,}", (dataset_directory / "learner-chat.m2").read_text().strip()):
        sentence, *annotations = block.splitlines()
        tokens = sentence[2:].split(" ")
        corrected_tokens, edits = list(tokens), [annotation[2:].split("|||") for annotation in annotations]
        for span, _, replacement, *_ in reversed(edits):
            start, end = map(int, span.split())
            corrected_tokens[start:end] = [replacement] if start >= 0 else corrected_tokens[start:end]
        has_error = any(not NON_GRAMMAR_EDIT_PATTERN.search(error_type) for _, error_type, *_ in edits)
        text, reference = (
            re.sub(r" (?=[,.?!]|'\w|n't)", "", normalize_unicode(" ".join(sentence_tokens)))
            for sentence_tokens in (tokens, corrected_tokens)
        )
        cases.append((text, "", reference if has_error else None))
    return cases[not use_dev_split :: 2]


def load_dialogue_turns(dataset_directory, use_dev_split):
    """Load turns that count as correct but are not proofread."""
    rows = training.read_tsv(dataset_directory / "dialogue-turns.tsv", ["source", "topic", "text"])
    texts = [row["text"] for row in rows if row["source"] == "sgd"][not use_dev_split :: 2]
    return [(text, "", None) for text in texts]


def load_scene_errors(dataset_directory, use_dev_split):
    """Load each incorrect sentence, followed by its correction as a correct case."""
    return [
        (text, load_lesson(row["scene"]).scene.get_step(row["step"]).ask[0], reference)
        for row in training.read_tsv(DATA_DIRECTORY / "scene_errors.tsv")[not use_dev_split :: 2]
        for text, reference in ((row["wrong"], row["right"]), (row["right"], None))
    ]


def load_transfer_errors(dataset_directory, use_dev_split):
    """Load cases where half of the incorrect texts have several errors or Chinese syntax."""
    rows = training.read_tsv(DATA_DIRECTORY / "transfer_errors.tsv")[not use_dev_split :: 2]
    return [(row["text"], "", row["fix"] or None) for row in rows]


def correct_text(text, question=""):
    return check_grammar(Utterance(normalize_unicode(text)), question).correction


def format_share(flags):
    flags = list(map(bool, flags))
    return f"{sum(flags)}/{len(flags)} ({sum(flags) / max(len(flags), 1):.1%})"


def measure_corrections(cases, output_stem):
    results, durations_ms = [], []
    for text, question, reference in cases:
        start_time = time.perf_counter()
        results.append((correct_text(text, question), reference))
        durations_ms.append(1000 * (time.perf_counter() - start_time))
    if output_stem:
        columns = {
            "source": [text for text, _, _ in cases],
            "corrected": [
                result.corrected_text if result.errors else result.fluent.verbatim_text for result, _ in results
            ],
            "reference": [reference or text for text, _, reference in cases],
        }
        for name, lines in columns.items():
            output_stem.with_suffix(f".{name}.txt").write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return {
        "corrected": format_share(result.errors for result, reference in results if reference),
        "same_as_reference": format_share(
            normalize_text(result.corrected_text) == normalize_text(reference)
            for result, reference in results
            if reference and result.errors
        ),
        "false_positives": format_share(result.errors for result, reference in results if not reference),
        "uncorrectable": [
            sum(result.is_uncorrectable for result, reference in results if bool(reference) == is_wrong)
            for is_wrong in (True, False)
        ],
        "median_and_p95_ms": np.percentile(durations_ms, [50, 95]).round().tolist(),
    }


def measure_restarts(dataset_directory, use_dev_split):
    """Compare each disfluent role-play utterance with its fluent form."""
    results = [
        (reference, correct_text(utterance.fluent_text).errors, correct_text(" ".join(utterance.verbatim_words)).errors)
        for utterance, reference in list_clear_role_play_utterances(dataset_directory, use_dev_split)
        if set(utterance.tags) != {"O"}
    ]
    return {
        "false_positives": format_share(errors for reference, _, errors in results if not reference),
        "still_found": format_share(
            errors for reference, fluent_errors, errors in results if reference and fluent_errors
        ),
    }


def main():
    real_sets = load_role_plays, load_expert_corrections, load_learner_answers, load_learner_chat, load_dialogue_turns
    written_sets = load_unusual_english, load_scene_errors, load_transfer_errors
    loaders = {loader.__name__.removeprefix("load_"): loader for loader in real_sets + written_sets}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset_directory", type=Path)
    parser.add_argument("--dev-split", action="store_true")
    parser.add_argument("--only", nargs="+", choices=[*loaders, "restarts"], default=[*loaders, "restarts"])
    parser.add_argument("--limit", type=int, default=1000)
    parser.add_argument("--output", type=Path)
    args = parser.parse_args()
    correct_text("Here come a first sentence.")
    for name in args.only:
        if name == "restarts":
            metrics = measure_restarts(args.dataset_directory, args.dev_split)
        else:
            cases = loaders[name](args.dataset_directory, args.dev_split)
            sample = random.Random(0).sample(cases, min(args.limit, len(cases)))
            metrics = measure_corrections(sample, args.output and args.output / name)
        print(name, json.dumps(metrics), flush=True)


if __name__ == "__main__":
    main()
