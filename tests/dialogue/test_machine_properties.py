"""Property tests of the dialogue state machine's invariants and termination."""

from copy import deepcopy
from itertools import cycle, islice
from typing import get_args

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.support.dialogue import OFF_TOPIC, UNINTELLIGIBLE, YES, DialogueDriver
from voice_tutor.content.scene_catalog import SceneCatalog
from voice_tutor.dialogue.state import get_accepted_sentence
from voice_tutor.domain.dialogue_acts import DialogueAct
from voice_tutor.domain.events import (
    Assessment,
    Command,
    ErrorRetracted,
    IncompleteUtterance,
    LessonOpened,
    ResponseTimeout,
)
from voice_tutor.domain.grammar_errors import GrammarError
from voice_tutor.storage.lessons import CHECKPOINT_ADAPTER

RETRACTION = ErrorRetracted("An answer.", GrammarError("plural", "answer", "answers", 3, 9))
INPUTS = st.one_of(
    st.integers(0, 5),
    st.sampled_from(get_args(Command)),
    st.sampled_from(
        [OFF_TOPIC, UNINTELLIGIBLE, ResponseTimeout(), IncompleteUtterance(), LessonOpened(), 90.0, 60.0, "rewrite"]
    ),
)
LEARNER_INPUTS = st.one_of(
    INPUTS.filter(lambda value: not isinstance(value, LessonOpened | IncompleteUtterance)),
    st.sampled_from(
        [
            Assessment("No.", polarity="no", score=20),
            Assessment("You are stupid.", is_blocked_input=True, score=20),
            Assessment("Is there Wi-Fi?", acts=[DialogueAct("question", replies=["There is."])], score=100),
            Assessment("No, I said two.", is_slot_correction=True, score=100),
        ]
    ),
)


def send_input(driver, value):
    """Send `value`: an answer index (int), an error's score (float), "rewrite", a command name or an event."""
    if isinstance(value, int):
        driver.send_answer(value % len(driver.lesson.scene.get_step(driver.state.step_id).answers))
    elif isinstance(value, float):
        driver.send_error(score=int(value))
    elif value == "rewrite":
        driver.send_answer(score=55, needs_rewrite=True, corrected_text="Put another way.")
    elif isinstance(value, str):
        driver.send_command(value)
    else:
        driver.send_event(value)


@settings(max_examples=120)
@given(st.sampled_from(SceneCatalog().scene_ids), st.integers(0, 8), st.lists(INPUTS, min_size=10, max_size=60))
def test_any_input_sequence_preserves_invariants(scene, seed, inputs):
    driver = DialogueDriver(scene, seed)
    for value in inputs:
        previous_state, snapshot = driver.state, deepcopy(driver.state)
        send_input(driver, value)
        assert previous_state == snapshot
        assert (
            driver.state.completed_step_ids[: len(previous_state.completed_step_ids)]
            == previous_state.completed_step_ids
        )
        assert "{" not in driver.response.text + driver.response.native_help
        assert driver.response.lines or previous_state.mode == "paused"
        assert CHECKPOINT_ADAPTER.validate_json(CHECKPOINT_ADAPTER.dump_json(driver.state)) == driver.state
        if driver.state.has_ended:
            break
        assert driver.state.step_id not in driver.state.completed_step_ids
        assert get_accepted_sentence(driver.lesson, driver.state)


@settings(max_examples=80)
@given(st.sampled_from(SceneCatalog().scene_ids), st.integers(0, 8), st.lists(LEARNER_INPUTS, min_size=1, max_size=6))
@example("hotel", 0, ["stop", ResponseTimeout()])
@example("train", 1, [ResponseTimeout(), ResponseTimeout(), "again"])
def test_repeated_input_ends_or_pauses_scene_within_turn_limit(scene, seed, inputs):
    driver = DialogueDriver(scene, seed)
    config, step_count = driver.lesson.config, len(driver.lesson.scene.steps)
    # Each of a step's turns may follow `silences_to_pause - 1` timeouts.
    max_turn_count = step_count * (config.turns_per_step + 2) * config.silences_to_pause
    for value in islice(cycle(inputs), max_turn_count):
        send_input(driver, value)
        if driver.state.has_ended or driver.state.mode == "paused":
            return
    pytest.fail(f"Still at {driver.state.step_id} after {max_turn_count} turns.")


@pytest.mark.fast
@settings(max_examples=40, derandomize=True)
@given(st.lists(st.sampled_from([0, 90.0, 60.0, "withdraw", "help", YES, RETRACTION]), min_size=10, max_size=25))
def test_responses_report_every_change_to_corrections(inputs):
    driver, expected_count = DialogueDriver(), 0
    for value in inputs:
        send_input(driver, value)
        response = driver.response
        expected_count += bool(response.correction or response.restored_correction)
        expected_count -= expected_count if value is RETRACTION else bool(response.withdrawn_correction)
        assert len(driver.state.corrections) == expected_count
