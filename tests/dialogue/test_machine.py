"""Tests the dialogue state machine with constructed assessments."""

from dataclasses import replace
from typing import get_args

import pytest

from tests.support.dialogue import OFF_TOPIC, UNINTELLIGIBLE, DialogueDriver
from voice_tutor.dialogue.state import get_response_timeout_s
from voice_tutor.domain.dialogue_acts import DialogueAct
from voice_tutor.domain.events import (
    Assessment,
    Command,
    LateErrorsFound,
    PronunciationScored,
    ReplyGenerated,
    ReplyRejected,
    ResponseTimeout,
    Resumed,
)
from voice_tutor.domain.grammar_errors import GrammarError
from voice_tutor.domain.speech_metrics import PracticeWord, PronunciationResult, ScoredWord

pytestmark = pytest.mark.fast


def test_phases_are_five_guided_then_semi_free_then_two_free():
    driver, phases = DialogueDriver(), []
    while not driver.state.has_ended:
        phases.append(driver.phase)
        driver.send_command("again")
        driver.send_answer(
            used_targets=[target.say for target in driver.lesson.scene.targets] * (driver.phase == "free")
        )
    assert phases == ["guided"] * 5 + ["semi_free"] * (len(phases) - 7) + ["free"] * 2
    assert driver.response.action == "scene_end"
    assert driver.response.summary.mastered


def test_frames_stop_after_two_consecutive_unaided_answers():
    driver = DialogueDriver()
    driver.send_answer()
    driver.send_command("help")
    driver.send_answer()
    driver.send_answer()
    assert "You can say" in driver.response.text
    driver.send_answer()
    assert "You can say" not in driver.response.text


def test_mastered_scene_starts_without_frames():
    driver = DialogueDriver(was_mastered=True)
    assert driver.phase == "semi_free"
    assert "You can say" not in driver.response.text


def test_unintelligible_input_gets_clarification_then_reference_answer_then_ungraded_skip():
    driver = DialogueDriver()
    assert [driver.send_event(UNINTELLIGIBLE) for _ in range(3)] == ["clarify", "model", "continue"]
    assert (driver.state.step_id, driver.state.answer_count, driver.response.score) == ("reservation", 0, None)


def test_reference_answer_allows_two_retries_then_advances():
    driver = DialogueDriver()
    assert [driver.send_event(OFF_TOPIC) for _ in range(3)] == ["model", "model", "continue"]
    assert "I'd like to check in." in driver.response.text
    assert driver.state.step_id == "reservation"


def test_reference_answer_sets_guided_phase_and_native_help():
    driver = DialogueDriver(was_mastered=True)
    driver.send_event(OFF_TOPIC)
    assert driver.phase == "guided"
    assert "入住" in driver.response.native_help


@pytest.mark.parametrize(
    ("score", "expected_action"), [(49, "model"), (50, "correct"), (74, "correct"), (75, "continue")]
)
def test_score_selects_correction_action(score, expected_action):
    assert DialogueDriver().send_error(score=score) == expected_action


def test_minor_error_is_recast_implicitly():
    driver = DialogueDriver()
    driver.send_error()
    assert driver.response.text.startswith("Ah, fixed. ")
    assert driver.response.correction


def test_correction_allows_two_retries_and_is_stored_once():
    driver = DialogueDriver()
    assert [driver.send_error(score=60) for _ in range(3)] == ["correct", "correct", "continue"]
    assert (len(driver.state.corrections), driver.state.answer_count, driver.state.step_id) == (1, 1, "reservation")


def test_review_type_error_gets_cue_before_explicit_correction():
    driver = DialogueDriver(review_types=["plural"])
    assert driver.send_error() == "repeat"
    assert "answers" not in driver.response.text
    assert driver.send_error() == "correct"
    assert "Fixed." in driver.response.text


def test_cue_is_limited_to_twice_per_30_minutes():
    driver, actions = DialogueDriver(review_types=["plural"]), []
    for driver.timestamp in 0, 600, 1200, 1801:
        actions.append(driver.send_error())
        if driver.state.retry:
            driver.send_answer()
    assert actions == ["repeat", "repeat", "continue", "repeat"]


def test_three_errors_of_one_type_add_it_to_review_types():
    driver = DialogueDriver()
    assert [driver.send_error() for _ in range(4)] == ["continue"] * 3 + ["repeat"]


def test_three_unprompted_target_uses_jump_to_closing_steps():
    driver = DialogueDriver(was_mastered=True)
    for _ in range(3):
        assert driver.phase != "free"
        driver.send_answer(used_targets=["I'd like…"])
    assert driver.phase == "free"


def test_repeating_reference_answer_is_not_target_use():
    driver = DialogueDriver(was_mastered=True)
    for _ in range(3):
        driver.send_command("help")
        driver.send_answer(used_targets=["I'd like…"], repeats_target=True)
    assert driver.phase != "free"


def test_two_reference_answers_prevent_mastery():
    driver = DialogueDriver()
    driver.send_command("help")
    driver.send_event(ResponseTimeout())
    while not driver.state.has_ended:
        driver.send_answer()
    assert not driver.response.summary.mastered
    assert driver.response.summary.expressions


def test_three_timeouts_pause_until_resume_command():
    driver = DialogueDriver()
    assert [driver.send_event(ResponseTimeout()) for _ in range(3)] == ["model", "model", "command"]
    assert get_response_timeout_s(driver.lesson, driver.state) is None
    driver.send_answer()
    assert (driver.response.lines, driver.state.step_id) == ([], "greet")
    driver.send_command("resume")
    assert get_response_timeout_s(driver.lesson, driver.state) == 15


@pytest.mark.parametrize(("polarity", "has_ended"), [("yes", True), ("no", False)])
def test_stop_command_requires_confirmation(polarity, has_ended):
    driver = DialogueDriver()
    driver.send_command("stop")
    assert not driver.state.has_ended
    driver.send_event(Assessment(polarity, polarity=polarity))
    assert driver.state.has_ended == has_ended
    assert driver.state.step_id == "greet"


@pytest.mark.parametrize("command", get_args(Command))
def test_command_is_not_scored_or_counted(command):
    driver = DialogueDriver()
    assert driver.send_command(command) == ("model" if command in ("help", "practise") else "command")
    assert (driver.response.score, driver.state.answer_count) == (None, 0)
    assert driver.response.lines


def test_summary_lists_three_lowest_scoring_words_still_mispronounced():
    driver = DialogueDriver()
    practice_words = [
        PracticeWord(word, word, score) for score, word in enumerate(["one", "two", "six", "ten", "five"])
    ]
    driver.amend_turn(PronunciationScored(PronunciationResult(True, 50, [], practice_words)))
    driver.amend_turn(PronunciationScored(PronunciationResult(True, 90, [ScoredWord("Two", 99, False)])))
    while not driver.state.has_ended:
        driver.send_answer()
    assert driver.response.text.endswith('The words to practice are "one", "six" and "ten".')


def test_pronunciation_that_is_scored_after_the_last_reply_reaches_the_summary():
    driver, word = DialogueDriver(), PracticeWord("rice", "some rice", 40)
    while not driver.state.has_ended:
        driver.send_answer()
    driver.amend_turn(PronunciationScored(PronunciationResult(True, 50, [], [word])))
    assert driver.response.summary.words == [word]


def test_absence_pauses_immediately_and_resumed_event_reopens_without_a_turn():
    driver = DialogueDriver()
    driver.send_event(ResponseTimeout(is_absent=True))
    assert driver.state.mode == "paused"
    turn_count = driver.state.turn_count
    driver.send_event(Resumed())
    assert (driver.state.mode, driver.state.turn_count, driver.response.lines) == ("open", turn_count, [])


@pytest.mark.parametrize("is_earlier_turn", [False, True])
def test_late_errors_are_added_to_summary_without_changing_reply(is_earlier_turn):
    driver = DialogueDriver()
    while not driver.state.has_ended:
        driver.send_answer()
    original_response = driver.response
    assessment = Assessment("Two bag.", errors=[GrammarError("plural", "bag", "bags", 4, 7)], score=85)
    driver.amend_turn(LateErrorsFound(assessment, is_earlier_turn))
    assert driver.response.summary.corrections == [assessment.correction]
    assert driver.response.correction == (None if is_earlier_turn else assessment.correction)
    assert driver.response.text == original_response.text
    assert original_response.summary.corrections == []


@pytest.mark.parametrize(("covered_facts", "expected_facts"), [([], ["It is $5."]), (["It is $5."], [])])
def test_generated_reply_replaces_only_reaction_and_keeps_omitted_facts(covered_facts, expected_facts):
    driver = DialogueDriver()
    driver.send_event(Assessment("How much?", acts=[DialogueAct("price", replies=["Sure. It is $5."])], score=100))
    driver.response.lines[0] = replace(driver.response.lines[0], required_text="It is $5.")
    later_texts = [line.text for line in driver.response.lines[1:]]
    driver.amend_turn(ReplyGenerated(["Of course."], covered_facts))
    assert [line.text for line in driver.response.lines] == ["Of course.", *expected_facts, *later_texts]
    assert driver.state.recent_turns[-1] == ("How much?", driver.response.text)


def test_rejected_reply_replaces_hint_with_reference_answer_without_penalty():
    driver = DialogueDriver()
    driver.send_answer()
    assert driver.response.lines[-1].part == "hint"
    driver.amend_turn(ReplyRejected())
    assert "hint" not in [line.part for line in driver.response.lines]
    assert driver.response.lines[-1].text == driver.state.retry.target_sentence
    assert driver.state.reference_answer_count == 0
