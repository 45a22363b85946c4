"""Measure NLU accuracy on exact transcripts of answers, commands and incomplete sentences.

python -m benchmarks.understanding [ANSWERS.tsv] [--misses] [--examples-per-step N]

With --examples-per-step, two scenes keep only their required fields and N examples per step.
"""

import argparse
import json
import random
from collections import defaultdict
from functools import cache
from pathlib import Path
from statistics import mean

from voice_tutor.models.training import HELD_OUT_SCENE_IDS, get_text_models, read_tsv, reduce_scene

from tests.support.lessons import load_assessor, load_lesson
from voice_tutor.assessment.pipeline import Assessor
from voice_tutor.assessment.utterance import Utterance
from voice_tutor.content.toml_files import load_prompt_file
from voice_tutor.content.translations import build_lesson_definition
from voice_tutor.dialogue.state import DialogueState
from voice_tutor.domain.lesson import LessonConfig
from voice_tutor.nlp.nlu.intent_index import CommonIntents

DATA_DIRECTORY = Path(__file__).parent / "data"


@cache
def load_reduced_assessor(scene, example_count):
    """Return an assessor with `example_count` examples per step, or all of them if it is None."""
    if example_count is None:
        return load_assessor(scene)
    reduced_lesson = build_lesson_definition(
        reduce_scene(load_lesson(scene).scene, example_count, random.Random(0)), LessonConfig()
    )
    return Assessor(reduced_lesson, CommonIntents(**load_prompt_file("common_intents")), get_text_models())


def evaluate_rows(answers_path, example_count=None):
    """Yield (metric name, whether the result is correct, row)."""

    def assess_text(row, text):
        return load_reduced_assessor(row["scene"], example_count).assess_utterance(
            Utterance(text, confidence=0), DialogueState(0, row["step"])
        )

    for row in read_tsv(answers_path):
        if example_count is not None and row["scene"] not in HELD_OUT_SCENE_IDS:
            continue
        analysis = assess_text(row, row["text"])
        assessment = analysis.assessment
        if row["expect"] == "fits":
            yield ("valid_answers_matched", any(match.step_id == row["step"] for match in assessment.matches), row)
            yield "valid_answers_classified_complete", analysis.end_of_turn in ("complete", "opener"), row
        elif row["expect"] == "off":
            yield "off_topic_rejected", not assessment.is_understood, row
            yield "off_topic_matched_no_step", not assessment.matches, row
        else:
            yield "commands_recognized", assessment.command == row["expect"], row
    for row in read_tsv(DATA_DIRECTORY / "pauses.tsv") if example_count is None else ():
        yield (
            "fragments_classified_incomplete",
            assess_text(row, row["before"]).end_of_turn not in ("complete", "opener"),
            row,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("answers", type=Path, nargs="?", default=DATA_DIRECTORY / "answers.tsv")
    parser.add_argument("--misses", action="store_true")
    parser.add_argument("--examples-per-step", type=int, metavar="N")
    args = parser.parse_args()
    results = defaultdict(list)
    for metric_name, is_correct, row in evaluate_rows(args.answers, args.examples_per_step):
        results[metric_name].append(is_correct)
        if args.misses and not is_correct:
            print(metric_name, *row.values(), sep="\t")
    print(
        json.dumps(
            {name: {"count": len(values), "accuracy": round(mean(values), 3)} for name, values in results.items()}
        )
    )


if __name__ == "__main__":
    main()
