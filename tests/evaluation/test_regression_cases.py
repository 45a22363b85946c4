"""Tests the regression conversations and their scoring."""

import json
import re
import tomllib
from collections import Counter
from functools import cache
from importlib.resources import files

import pytest
from num2words import num2words
from voice_tutor.models.training import get_text_models

from tests.support.cli import run_cli
from tests.support.learner import ScriptedLearner
from tests.support.lessons import LessonDriver
from tests.support.mock_llm import make_reply_handler, serve_mock_llm
from voice_tutor.cli.evaluation_runner import run_evaluation
from voice_tutor.content.scene_catalog import SceneCatalog
from voice_tutor.domain.events import ResponseLine
from voice_tutor.evaluation.cases import EvaluationCase, load_cases
from voice_tutor.evaluation.simulated_learner import SimulatedLearner
from voice_tutor.evaluation.topic_filter import TopicFilter

pytestmark = pytest.mark.slow

# Words that a recast adds, and words too common to link a clause to the learner's.
STOP_WORDS = {"a", "ah", "an", "are", "is", "so", "the", "you", "your", "you'd", "you'll", "you're"}
NUMBER_PATTERN = re.compile(r"\$?\d+(?:[:.]\d+)?")
# A total is computed, so it is in no file. The cases' `mentions` check its value.
TOTAL_PATTERN = re.compile(r"(?:comes to|total is|that's) \$[\d.]+")


def collect_strings(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [text for item in value for text in collect_strings(item)]
    return [value] if isinstance(value, str) else []


def split_clauses(text):
    """Return lowercase clauses without punctuation. Placeholders are preserved."""
    parts = re.split(r"""[.?!:…]"?(?: |$)""", text.lower())
    return [" ".join(words) for part in parts if (words := re.findall(r"[\w{}']+", part))]


def extract_stems(clause):
    return {word.removesuffix("s") for word in clause.split() if word not in STOP_WORDS}


def find_unsourced_content(case, turns):
    """Return the clauses and numbers of the replies that have no source in the case.

    The sources are the scene's TOML file in the version of `case.seed`, the tutor's stock phrases
    and the learner's words. This oracle shares no code with the filters that `eval` counts with.
    """
    scene = tomllib.loads((files("voice_tutor.scenes") / f"{case.scene}.toml").read_text("utf-8"))
    phrases = tomllib.loads((files("voice_tutor.prompts") / "phrases.toml").read_text("utf-8"))
    glossary_rows = (files("voice_tutor.prompts") / "glossary.tsv").read_text("utf-8").splitlines()
    reply_text = " ".join(turn["reply"] for turn in turns).lower()
    definitions = [text for row in glossary_rows for text in row.split("\t")[:2] if text.lower() in reply_text]
    versions = scene.pop("versions")
    version = versions[case.seed % len(versions)]
    # An answer's `sets` can override a version's value, so those placeholders stay unfilled.
    answers = [answer for step in scene["steps"] for answer in [step, *step.get("answers", [])]]
    overridable_keys = {key for answer in answers for key in answer.get("sets", {})}
    constants = {key: value for key, value in version.items() if key not in overridable_keys}
    constants |= {
        f"{key}_price": f"${thing['price']}"
        for key, thing in scene["things"].items()
        if isinstance(thing.get("price"), int)
    }
    option_names = collect_strings([[*detail.get("options", [])] for detail in scene["details"].values()])
    option_names += [thing.get("name", key) for key, thing in scene["things"].items()]
    option_stems = extract_stems(" ".join(option_names).replace("_", " ").lower()) | {"or"}
    lines = [
        re.sub(r"\{(\w+)\}", lambda match: constants.get(match[1], match[0]), line)
        for line in collect_strings([scene, phrases, version, definitions])
    ]
    templates = {clause for line in lines for clause in split_clauses(line)}
    patterns = [
        re.sub(r"\{\w+\}", ".+", template)
        for template in templates
        if "{" in template and re.sub(r"\{\w+\}| ", "", template)
    ]
    known_numbers = {f"${thing['price']}" for thing in scene["things"].values() if "price" in thing}
    known_numbers.update(NUMBER_PATTERN.findall(" ".join(lines)))

    unsourced, learner_clauses = [], []
    for turn in turns:
        known_numbers.update(NUMBER_PATTERN.findall(turn["said"]))
        learner_clauses += [extract_stems(clause) for clause in split_clauses(turn["said"])]
        known_numbers.update(str(count) for count in range(2, 10) if num2words(count) in turn["said"].lower())
        reply = TOTAL_PATTERN.sub("", turn["reply"])
        unsourced += [item for item in NUMBER_PATTERN.findall(reply) if item not in known_numbers]
        for clause in split_clauses(turn["reply"]):
            if clause in templates or any(re.fullmatch(pattern, clause) for pattern in patterns):
                continue
            # A correction or recast repeats at least half of its words from one learner clause.
            words = extract_stems(clause)
            is_spelling = clause.replace(" ", "") in definitions and len(clause.split()[0]) == 1
            if (
                not is_spelling
                and words - option_stems
                and not any(2 * len(words & source) >= len(words) for source in learner_clauses)
            ):
                unsourced.append(clause)
    return unsourced


def test_last_case_of_each_persona_meets_accuracy_thresholds(data_directory, tmp_path, monkeypatch, capsys):
    """All cases take four minutes of the suite's time, so they are left to `voice-tutor eval` (see CONTRIBUTING.md)."""
    cases = {name: case for name, case in load_cases().items() if name.endswith("/3")}
    monkeypatch.setattr("voice_tutor.cli.evaluation_runner.load_cases", lambda: cases)
    run_evaluation(None, False, True, tmp_path / "run.json", None, True)
    report = json.loads(capsys.readouterr().out)
    assert (report["cases"], report["completed"]) == (23, 23)
    assert report["action_accuracy"] >= 0.98, report["faults"]
    assert report["errors_caught"] >= 0.95 * report["errors"], report["faults"]
    zero_count_metrics = "false_corrections", "repeated_questions", "wrong_content", "left_scene", "invented_facts"
    assert [report[key] for key in zero_count_metrics] == [0] * 5, report["faults"]
    assert not list(data_directory.iterdir())
    conversations = json.loads((tmp_path / "run.json").read_text("utf-8"))["conversations"]
    unsourced_by_case = {
        name: unsourced
        for name, case in cases.items()
        if (unsourced := find_unsourced_content(case, conversations[name]["turns"]))
    }
    assert unsourced_by_case == {}
    # The oracle must report another scene's topic, and a price from another version of this scene.
    control_turn = {"said": "Where is the gym?", "reply": "The steak is hot. Parking is $20."}
    unsourced = find_unsourced_content(EvaluationCase(scene="hotel", seed=0, steps={}), [control_turn])
    assert {"the steak is hot", "$20"} <= set(unsourced)


def test_personas_have_three_cases_each_with_valid_step_ids():
    assert list(Counter(name.split("/")[0] for name in load_cases()).values()) == [3] * 23
    for name, case in load_cases().items():
        covered = {step for turns in case.steps.values() for turn in turns for step in turn.covers}
        assert {*case.steps, *covered} <= {step.id for step in SceneCatalog().load_scene(case.scene).steps}, name


@cache
def load_hotel_topic_filter():
    catalog, models = SceneCatalog(), get_text_models()
    return TopicFilter(catalog.load_scene("hotel"), catalog.load_track("travel"), models.embedder)


def evaluate_first_turn(appended_sentence="", **turn):
    """Return the faults of the first hotel turn, with `appended_sentence` added to its reply."""
    learner = SimulatedLearner(
        EvaluationCase(scene="hotel", seed=0, steps={"greet": [turn]}), load_hotel_topic_filter()
    )
    on_turn_committed = learner.on_turn_committed

    def append_sentence_and_commit(turn_result):
        turn_result.response.lines.append(ResponseLine(appended_sentence))
        on_turn_committed(turn_result)

    learner.on_turn_committed = append_sentence_and_commit
    lesson = LessonDriver("hotel")
    lesson.session.observers = [learner]
    lesson.type_from_iterator(learner.get_next_line() for _ in range(1))
    return learner.turns[0].faults


def test_each_fault_type_is_detected():
    valid_turn = {"say": "I'd like to check in.", "expect": "continue"}
    assert evaluate_first_turn(**valid_turn) == []
    assert evaluate_first_turn(**valid_turn | {"expect": "model"}) == ["action"]
    assert evaluate_first_turn(**valid_turn, errors=["tense"]) == ["missed_error"]
    assert evaluate_first_turn(**valid_turn | {"say": "I want check in."}) == ["false_correction"]
    assert evaluate_first_turn(**valid_turn, covers=["reservation"]) == ["repeated_question"]
    assert evaluate_first_turn("The steak comes with potatoes.", **valid_turn) == ["left_scene"]
    assert evaluate_first_turn("Parking is $99 a night.", **valid_turn) == ["invented_fact"]


def test_compare_reports_llm_changes_against_saved_run(tmp_path, long_llm_deadline):
    case_arguments, baseline_path = ("--only", "rambling/1"), tmp_path / "before.json"
    assert "Right teaching action" in run_cli("eval", *case_arguments, "--save", baseline_path).stdout
    with serve_mock_llm(make_reply_handler()) as server:
        report = json.loads(
            run_cli("eval", *case_arguments, "--json", "--compare", baseline_path, env=server.env).stdout
        )
    assert report["rounds"] == len(server.requests)
    assert report["tokens"] == len(server.requests) * 750
    assert any("sounds lovely" in change["after"]["reply"] for change in report["changes"])
    assert report["before"]["cases"] == 1
    assert "tokens" not in report["before"]
    baseline_path.write_text("my notes")
    assert "not a run" in run_cli("eval", *case_arguments, "--save", baseline_path).stderr


def test_case_runs_with_spoken_input(capsys):
    run_evaluation(
        "all_at_once/1", is_spoken=True, is_local_only=True, save_path=None, baseline_path=None, as_json=True
    )
    report = json.loads(capsys.readouterr().out)
    assert report["input"] == "spoken"
    assert report["completed"] == 1
    assert report["turns"] > 3


def test_sample_option_prints_stored_lessons():
    ScriptedLearner("Mei").type_answers("hotel", "I want check in.")
    ScriptedLearner("Bo").type_answers("train", "A ticket to Boston, please.")
    assert len(json.loads(run_cli("eval", "--sample", "5", "--json").stdout)) == 2
    stdout = run_cli("eval", "--sample", "1", "--learner", "mei").stdout
    assert "[want check → want to check]" in stdout
    assert "Boston" not in stdout
