"""Tests checkpoints, learner profiles and scene selection across sessions."""

import pytest

from tests.support.cli import run_cli
from tests.support.learner import REFERENCE_ANSWER, ScriptedLearner, generate_reference_answers
from tests.support.lessons import synthesize_speech
from voice_tutor.config import get_database_path
from voice_tutor.storage import learners
from voice_tutor.storage.connection import open_database


@pytest.fixture
def learner():
    return ScriptedLearner()


def test_skipping_all_steps_does_not_master_scene(learner):
    assert learner.type_answers("hotel", *["Skip"] * 14).filter_events("end")[0]["completed"]
    progress = learner.load_progress()
    assert (progress["scenes"], progress["days"], progress["lessons"], progress["answered_lessons"]) == ([], [], 0, 0)


@pytest.mark.parametrize("answer", ["I don't want the hotel.", "The museum please", "Bananas are nice."])
def test_refused_or_unknown_scene_lists_available_scenes(learner, answer):
    events = learner.type_answers(None, answer)
    assert len(events.filter_events("start")) == 1
    assert "The scenes are" in events.tutor_text


@pytest.mark.parametrize(
    ("minute", "skip_resume", "expected_step"), [(9, False, "reservation"), (11, False, "greet"), (0, True, "greet")]
)
def test_interrupted_lesson_resumes_within_ten_minutes(learner, minute, skip_resume, expected_step):
    learner.type_answers("hotel", REFERENCE_ANSWER)
    assert learner.set_day(1, minute).type_answers("hotel", skip_resume=skip_resume).steps == [expected_step]


@pytest.mark.parametrize("checkpoint", ["{broken", '{"seed": 1, "step": "gone"}', '{"seed": 1, "step_id": "gone"}'])
def test_invalid_checkpoint_restarts_scene(learner, data_directory, checkpoint):
    learner.type_answers("hotel", REFERENCE_ANSWER)
    with open_database(data_directory / "tutor.db") as db:
        db.execute("UPDATE lessons SET checkpoint = ?", [checkpoint])
    assert learner.type_answers("hotel", skip_resume=False).steps == ["greet"]


def test_second_lesson_uses_different_scene_facts(learner):
    first_facts, second_facts = (
        learner.type_answers("hotel", "What's on the menu?").filter_events("tutor")[1]["text"] for _ in range(2)
    )
    assert "Single room: $" in first_facts
    assert "Single room: $" in second_facts
    assert first_facts.partition(" a night")[0] != second_facts.partition(" a night")[0]


def test_level_sets_guided_answer_count(learner):
    def count_guided_turns(level, scene, answer_count):
        with open_database(get_database_path()) as db:
            learners.update_learner(db, learners.get_or_create_learner(db, learner.name, 0), 0, level=level)
        events = learner.type_answers(scene, *[REFERENCE_ANSWER] * answer_count)
        return [event["phase"] for event in events.filter_events("tutor")].count("guided")

    assert count_guided_turns("A1", "restaurant", 9) > 5
    assert count_guided_turns("B1", "directions", 4) == 2


def test_slower_command_persists_per_learner(learner):
    learner.type_answers("hotel", "Slower, please.")
    learner.set_day(2).type_answers("airport")
    (other_learner := ScriptedLearner("Bo")).type_answers("airport")
    assert learner.session.state.speed < other_learner.session.state.speed == 1


def test_patience_option_scales_response_timeout(learner):
    run_cli("learners", "Mei", "--patience", 1.4)
    events = learner.speak_answers("hotel", synthesize_speech("Hello.")[:10] * 0)
    delay_s = events.filter_events("hesitation")[0]["t"] - events.filter_events("listening")[0]["t"]
    assert delay_s == pytest.approx(21, abs=0.1)


def test_continuous_mode_reports_due_cards_and_chains_lessons(learner):
    learner.type_answers("airport", "I want pay by card.", generate_reference_answers)
    answers = [
        "The review, please.",
        generate_reference_answers,
        "Yes.",
        generate_reference_answers,
        "That's all for today.",
    ]
    events = learner.set_day(2).type_answers(None, *answers, is_continuous=True)
    scenes = [event["scene"] for event in events.filter_events("start")]
    assert scenes == ["lobby", "review", "lobby", "bank_account", "lobby"]
    assert events.tutor_text.startswith("Welcome back, Mei! You have one sentence to review.")
    assert events.tutor_text.count("I suggest the bank account scene") == 2
    assert events.tutor_text.count("See you next time") == 1
