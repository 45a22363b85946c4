"""Measure how the tutor follows free turns: real role-play turns, questions, word requests and unrelated sentences.

    python -m benchmarks.dialogue DATASET_DIRECTORY [--dev-split] [--only SET ...] [--verbose]

Rows alternate between the development split, on which thresholds were tuned, and the test split, the default.
Each row is typed at its step, in the scene's first version. A correction is repeated, so that the reply is reached.
"""

import argparse
import json
import time
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
from voice_tutor.models.learner_speech import load_role_play_turns
from voice_tutor.models.training import read_tsv

from benchmarks.grammar import DATA_DIRECTORY, format_share
from tests.support.lessons import load_assessor, load_lesson
from voice_tutor.assessment.utterance import Utterance
from voice_tutor.content.dictionary import look_up_chinese
from voice_tutor.dialogue.machine import apply_event
from voice_tutor.dialogue.state import DialogueState, get_accepted_sentence
from voice_tutor.domain.dialogue_acts import QUESTION_TYPES
from voice_tutor.domain.events import AnswerReceived, LessonOpened


def send_text(scene_id, state, text):
    """Return the assessment of `text`, the next state and the response."""
    assessment = load_assessor(scene_id).assess_utterance(Utterance(text), state).assessment
    return assessment, *apply_event(load_lesson(scene_id), state, AnswerReceived(assessment, 0))


@cache
def reach_step(scene_id, step_id):
    """Return the state in which the step is open, after the reference answers to earlier steps."""
    lesson = load_lesson(scene_id)
    step_ids = [step.id for step in lesson.scene.steps]
    state = apply_event(lesson, DialogueState(0, step_ids[0]), LessonOpened())[0]
    while not state.has_ended and step_ids.index(state.step_id) < step_ids.index(step_id):
        state.target_use_streak = 0
        state = send_text(scene_id, state, get_accepted_sentence(lesson, state))[1]
    if state.step_id == step_id and not state.has_ended:
        return state
    # The step is on another branch.
    slot_values = state.slot_values | {
        key: values[0] for key, values in lesson.scene.get_step(step_id).when.items() if values[0]
    }
    state = DialogueState(0, step_id, slot_values=slot_values, completed_step_ids=step_ids[: step_ids.index(step_id)])
    return apply_event(lesson, state, LessonOpened())[0]


def play_turn(scene_id, step_id, text):
    """Return the assessment of `text` at the step, the response, and the milliseconds that they took."""
    state, start_time = reach_step(scene_id, step_id), time.perf_counter()
    assessment, state, response = send_text(scene_id, state, text)
    duration_ms = 1000 * (time.perf_counter() - start_time)
    if response.action in ("correct", "repeat"):
        response = send_text(scene_id, state, get_accepted_sentence(load_lesson(scene_id), state))[2]
    return assessment, response, duration_ms


def check_role_play_turn(row, assessment, response):
    return "model_sentences", response.action == "model"


def check_question(row, assessment, response):
    if row["expected"] != "-":
        reply = response.text.lower().replace("no charge", "free")
        return "answered", any(text.lower() in reply for text in row["expected"].split("|"))
    if any(act.type in QUESTION_TYPES and act.is_resolved for act in assessment.acts):
        return "others_with_wrong_answer_or_none", True
    return "others_with_wrong_answer_or_none", not assessment.has_unanswered_question


def check_word_request(row, assessment, response):
    """An expected Chinese word also counts if the dictionary translates it back to the same sense."""
    expected_words = row["expected"].lower().split("|")
    expected_words += [entry.word for word in expected_words if (entry := look_up_chinese(word, row["scene"]))]
    words = {word.lower() for entry in response.dictionary_entries for word in (entry.word, entry.chinese)}
    return "answered", bool(words & set(expected_words))


def check_step_turn(row, assessment, response):
    """`expected` is a label as in models/step_turns.txt. A neutral reaction to an answer counts as right."""
    label, *other_labels = row["expected"].split(",")
    matches = {match.step_id: match for match in assessment.matches}
    match = matches.pop(row["step"], None)
    is_own_right = (
        (not match.is_reply_suitable and label != "-") or str(match.answer_index) in label.split("/")
        if match
        else label == "-"
    )
    return "right", is_own_right and matches.keys() <= {other.partition(":")[0] for other in other_labels}


def check_unrelated_sentence(row, assessment, response):
    return "passed_as_answers", bool(assessment.matches)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset_directory", type=Path)
    parser.add_argument("--dev-split", action="store_true")
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--verbose", action="store_true", help="print each turn")
    args = parser.parse_args()
    turns = load_role_play_turns(args.dataset_directory)
    sets = {
        "role_plays": (
            [row | {"text": turns[row["id"]][1]} for row in read_tsv(DATA_DIRECTORY / "role_play_steps.tsv")],
            check_role_play_turn,
        ),
        "step_turns": (read_tsv(DATA_DIRECTORY / "step_turns.tsv"), check_step_turn),
        "questions": (read_tsv(DATA_DIRECTORY / "questions.tsv"), check_question),
        "word_requests": (read_tsv(DATA_DIRECTORY / "word_requests.tsv"), check_word_request),
        "unrelated": (
            [row for row in read_tsv(DATA_DIRECTORY / "answers.tsv") if row["expect"] == "off"],
            check_unrelated_sentence,
        ),
    }
    for name in args.only or sets:
        (rows, check_turn), flags_by_metric, durations_ms = sets[name], defaultdict(list), []
        for row in rows[not args.dev_split :: 2]:
            assessment, response, duration_ms = play_turn(row["scene"], row["step"], row["text"])
            metric, flag = check_turn(row, assessment, response)
            flags_by_metric[metric].append(flag)
            durations_ms.append(duration_ms)
            if args.verbose:
                act_types = ",".join(
                    [act.type for act in assessment.acts]
                    + [f"{match.step_id}:{match.answer_index}" for match in assessment.matches]
                )
                print(
                    metric,
                    flag,
                    f"{row['scene']}.{row['step']}",
                    row["text"],
                    act_types,
                    response.text,
                    row.get("expected", ""),
                    sep=" | ",
                )
        metrics = {metric: format_share(flags) for metric, flags in flags_by_metric.items()}
        print(name, json.dumps(metrics | {"median_and_p95_ms": np.percentile(durations_ms, [50, 95]).round().tolist()}))


if __name__ == "__main__":
    main()
