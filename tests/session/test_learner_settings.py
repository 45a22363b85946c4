"""A learner's stored settings take effect in terminal lessons."""

import time
from dataclasses import replace

import pytest

from tests.support.dialogue import DialogueDriver
from tests.support.learner import ScriptedLearner
from tests.support.lessons import synthesize_speech
from voice_tutor.domain.events import Assessment
from voice_tutor.domain.learner_profile import LearnerProfile
from voice_tutor.storage import learners
from voice_tutor.storage.connection import open_database


@pytest.mark.fast
@pytest.mark.parametrize(
    ("corrections", "expected_actions"),
    [("all", ["correct", "correct"]), ("normal", ["continue", "correct"]), ("end", ["continue", "continue"])],
)
def test_amount_of_correction_selects_the_response_to_light_and_serious_errors(corrections, expected_actions):
    for score, expected_action in zip((90, 60), expected_actions, strict=True):
        driver = DialogueDriver()
        driver.lesson = replace(driver.lesson, profile=LearnerProfile(corrections=corrections))
        assert driver.send_error(score) == expected_action
        assert driver.response.hides_correction == (corrections == "end")
        assert len(driver.state.corrections) == 1


@pytest.mark.fast
def test_button_presses_never_skip_the_step():
    driver = DialogueDriver()
    step_id = driver.state.step_id
    for command in ["again"] * 20 + ["slower", "faster", "meaning", "help"] * 5:
        driver.send_event(Assessment.from_command(command))
    assert driver.state.step_id == step_id


def test_learner_who_turned_recording_off_is_not_recorded(data_directory):
    with open_database(data_directory / "tutor.db") as db:
        learners.update_learner(db, learners.get_or_create_learner(db, "Mei", 0), time.time(), recordings=False)
    (learner := ScriptedLearner()).speak_answers("hotel", synthesize_speech("I'd like to check in."))
    assert learner.load_progress()["speaking_s"] > 0
    assert list(data_directory.glob("recordings/*/*/*")) == []


def test_review_hint_is_translated(data_directory):
    (learner := ScriptedLearner()).type_answers("hotel", "I have two bag.")
    learner.set_day(3).type_answers(None, is_review=True)
    with open_database(data_directory / "tutor.db") as db:
        assert list(db["turns"].rows)[-1]["native_help"] == "该用单数还是复数？"
