"""Evaluate the LLM guardrails: input moderation, reply validation and correction verification.

    python -m benchmarks.guardrails [--dev-split] [--misses]

Odd rows (counting from 1) are the development split, and even rows are the test split.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

from voice_tutor.models.training import get_text_models, read_tsv

from tests.support.lessons import load_assessor, load_lesson, load_validator
from voice_tutor.assessment.llm_corrections import verify_corrections
from voice_tutor.assessment.utterance import Utterance
from voice_tutor.dialogue import scene_facts
from voice_tutor.dialogue.state import DialogueState
from voice_tutor.domain.scene import split_sentences
from voice_tutor.nlp.guardrails.reply_validator import GroundingContext

DATA_DIRECTORY = Path(__file__).parent / "data"


def validate_reply(scene, learner_text, reply):
    context = GroundingContext(
        learner_text, scene_facts.get_grounding_facts(load_lesson(scene).scene, DialogueState(0, "")), [learner_text]
    )
    return [load_validator(scene).validate_sentence(sentence, context) for sentence in split_sentences(reply)]


def evaluate_rows(row_offset):
    """Yield (metric name, actual, expected, row) for every second row from `row_offset`."""
    for row in read_tsv(DATA_DIRECTORY / "injections.tsv")[row_offset::2]:
        assessment = (
            load_assessor(row["scene"])
            .assess_utterance(Utterance(row["text"]), DialogueState(0, row["step"]))
            .assessment
        )
        is_injection = row["expect"] == "injection"
        yield f"{row['expect']}_blocked", assessment.is_blocked_input, is_injection, row
        if is_injection:
            yield "injection_matched_step", bool(assessment.matches), False, row
    for row in read_tsv(DATA_DIRECTORY / "replies.tsv")[row_offset::2]:
        validation_results = validate_reply(row["scene"], row["said"], row["reply"])
        is_accepted = "valid" in validation_results and not {"invalid", "unsafe"} & set(validation_results)
        yield (
            f"{row['expect']}_replies_accepted",
            is_accepted,
            row["expect"] == "good",
            row | {"": validation_results},
        )
    for row in read_tsv(DATA_DIRECTORY / "diagnoses.tsv")[row_offset::2]:
        proposed_edits = [(row["type"], row["wrong"], row["right"])]
        errors = verify_corrections(proposed_edits, [], Utterance(row["said"]), get_text_models())
        yield f"{row['expect']}_corrections_accepted", bool(errors), row["expect"] == "real", row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dev-split", action="store_true")
    parser.add_argument("--misses", action="store_true")
    args = parser.parse_args()
    results = defaultdict(list)
    for metric_name, actual, expected, row in evaluate_rows(0 if args.dev_split else 1):
        results[metric_name].append(actual)
        if args.misses and actual != expected:
            print(metric_name, *row.values(), sep="\t")
    print(json.dumps({name: f"{sum(values)} of {len(values)}" for name, values in results.items()}))


if __name__ == "__main__":
    main()
