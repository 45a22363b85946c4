"""Tests when a scene is finished or mastered, and which answers are unaided."""

import pytest

from tests.support.dialogue import DialogueDriver
from voice_tutor.domain.events import Assessment, LateErrorsFound
from voice_tutor.domain.grammar_errors import GrammarError

pytestmark = pytest.mark.fast


def play_scene(error_count=0, skip_count=0, target_count=3):
    """Use the first `target_count` target expressions in the closing steps."""
    driver = DialogueDriver()
    targets = [target.say for target in driver.lesson.scene.targets][:target_count]
    for _ in range(error_count):
        driver.send_error()
        if driver.state.retry:
            driver.send_answer()
    while not driver.state.has_ended:
        if driver.state.skipped_step_count < skip_count:
            driver.send_command("skip")
        else:
            driver.send_answer(used_targets=targets * (driver.phase == "free"))
    return driver


@pytest.mark.parametrize(
    ("options", "is_finished", "is_mastered"),
    [
        ({}, True, True),
        ({"error_count": 2}, True, True),
        ({"error_count": 3}, True, False),
        ({"target_count": 0}, True, False),
        ({"target_count": 1}, True, False),
        ({"skip_count": 4}, True, False),
        ({"skip_count": 8}, False, False),
        ({"skip_count": 99}, False, False),
    ],
    ids=str,
)
def test_scene_result_follows_skips_errors_and_targets(options, is_finished, is_mastered):
    response = play_scene(**options).response
    assert (response.summary.finished, response.summary.mastered) == (is_finished, is_mastered)
    assert ("To finish it" in response.text, "mastered" in response.text) == (not is_finished, is_mastered)


def test_late_error_can_prevent_mastery():
    driver = play_scene(error_count=2)
    driver.amend_turn(LateErrorsFound(Assessment("Two bag.", errors=[GrammarError("plural", "bag", "bags", 4, 7)])))
    assert not driver.response.summary.mastered


def test_answer_after_a_frame_or_help_is_not_unaided():
    guided_driver, driver = DialogueDriver(), DialogueDriver(was_mastered=True)
    guided_driver.send_answer()
    assert not guided_driver.response.is_unaided_answer
    driver.send_answer()
    assert driver.response.is_unaided_answer
    driver.send_command("help")
    driver.send_answer()
    assert not driver.response.is_unaided_answer
