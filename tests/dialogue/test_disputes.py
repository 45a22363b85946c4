"""Tests a learner's dispute of a correction, its undo, and a teacher's retraction of an error."""

import pytest

from tests.support.dialogue import OFF_TOPIC, YES, DialogueDriver
from voice_tutor.domain.events import Assessment, ErrorRetracted, LateErrorsFound, LessonOpened, ResponseTimeout
from voice_tutor.domain.grammar_errors import GrammarError, SentenceCorrection

pytestmark = pytest.mark.fast

TEXT = "Hello. She have two bag."
SENTENCE = "She have two bag."
ERRORS = [GrammarError("agreement", "have", "has", 11, 15), GrammarError("plural", "bag", "bags", 20, 23)]
SENTENCE_ERRORS = [GrammarError("agreement", "have", "has", 4, 8), GrammarError("plural", "bag", "bags", 13, 16)]


def send_two_errors(driver, score=90):
    driver.send_answer(text=TEXT, score=score, errors=ERRORS, corrected_text="She has two bags.", recast="Two bags.")


def list_learner_texts(driver):
    return [correction.learner_text for correction in driver.state.corrections]


@pytest.fixture
def driver():
    """A lesson with an older correction of "An answer." and a newer correction of `TEXT`."""
    driver = DialogueDriver()
    driver.send_error()
    send_two_errors(driver)
    return driver


@pytest.mark.parametrize("command_count", [0, 3, 16])
def test_dispute_withdraws_and_names_latest_correction_after_any_number_of_commands(driver, command_count):
    for _ in range(command_count):
        driver.send_command("again")
    driver.send_command("withdraw")
    assert driver.response.withdrawn_correction.learner_text == TEXT
    assert '"have"' in driver.response.lines[0].text
    assert list_learner_texts(driver) == ["An answer."]


def test_dispute_withdraws_correction_after_timeout(driver):
    driver.send_event(ResponseTimeout())
    driver.send_command("withdraw")
    assert list_learner_texts(driver) == ["An answer."]


def test_repeated_disputes_keep_older_correction(driver):
    for _ in range(4):
        driver.send_command("withdraw")
    driver.send_answer()
    driver.send_command("withdraw")
    assert list_learner_texts(driver) == ["An answer."]
    assert driver.state.mode == "open"


@pytest.mark.parametrize(
    ("reply", "expected_texts"), [(YES, ["An answer.", TEXT]), (Assessment("No.", polarity="no"), ["An answer."])]
)
def test_second_dispute_restores_correction_if_confirmed(driver, reply, expected_texts):
    step_id = driver.state.step_id
    driver.send_command("withdraw")
    driver.send_command("withdraw")
    assert driver.response.text.endswith("Do you want it back?")
    driver.send_event(reply)
    assert bool(driver.response.restored_correction) == (reply is YES)
    assert list_learner_texts(driver) == expected_texts
    assert (driver.state.mode, driver.state.step_id, driver.state.retry) == ("open", step_id, None)


def test_withdrawal_is_final_in_resumed_lesson(driver):
    driver.send_command("withdraw")
    driver.send_event(LessonOpened())
    driver.send_command("withdraw")
    assert (driver.state.mode, list_learner_texts(driver)) == ("open", ["An answer."])


def test_dispute_of_misunderstood_answer_keeps_earlier_correction(driver):
    driver.send_event(OFF_TOPIC)
    driver.send_command("withdraw")
    assert list_learner_texts(driver) == ["An answer.", TEXT]


def test_dispute_of_rewrite_keeps_earlier_correction(driver):
    driver.send_answer(score=55, needs_rewrite=True, corrected_text="Put another way.")
    driver.send_command("withdraw")
    assert list_learner_texts(driver) == ["An answer.", TEXT]


def test_dispute_withdraws_late_correction():
    driver = DialogueDriver()
    driver.send_answer(text=TEXT)
    driver.amend_turn(LateErrorsFound(Assessment(TEXT, errors=ERRORS)))
    driver.send_command("withdraw")
    assert driver.response.withdrawn_correction.errors == ERRORS


def test_retraction_keeps_other_errors_of_turn_and_of_past_correction():
    driver = DialogueDriver(past_corrections=[SentenceCorrection(SENTENCE, "She has two bags.", SENTENCE_ERRORS)])
    driver.send_error()
    send_two_errors(driver)
    older_correction = driver.state.corrections[0]
    driver.send_event(ErrorRetracted(SENTENCE, SENTENCE_ERRORS[0]))
    assert driver.state.corrections == [older_correction, SentenceCorrection(TEXT, "She have two bags.", ERRORS[1:])]
    assert driver.state.past_corrections == [SentenceCorrection(SENTENCE, "She have two bags.", SENTENCE_ERRORS[1:])]
    driver.send_command("withdraw")
    assert driver.state.corrections == [older_correction]


@pytest.mark.parametrize(("score", "review_types"), [(60, []), (90, ["agreement"])])
def test_retraction_updates_pending_retry_and_cancels_it_with_last_error(score, review_types):
    driver = DialogueDriver(review_types=review_types)
    send_two_errors(driver, score)
    driver.send_event(ErrorRetracted(SENTENCE, SENTENCE_ERRORS[0]))
    assert driver.state.retry.pending_assessment.errors == ERRORS[1:]
    driver.send_command("again")
    assert driver.response.text == "Say it after me: She have two bags."
    driver.send_event(ErrorRetracted(SENTENCE, SENTENCE_ERRORS[1]))
    assert (driver.state.retry, driver.state.corrections, driver.state.practice_sentence) == (None, [], "")
    driver.send_command("again")
    assert driver.response.lines[0].part == "prompt"
    assert "bags" not in driver.response.text
