"""Tests the invariants of the pure turn-taking machine over random input."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.turn_driver import (
    ANSWER,
    BACKCHANNEL,
    ECHO,
    FRAGMENT,
    LLM_PLAN,
    NOISE,
    TIMEOUT_S,
    UNCERTAIN,
    UNMATCHED,
    UNVERIFIED,
    TurnDriver,
)
from voice_tutor.domain.events import (
    ResponseTimeout,
)
from voice_tutor.session.turn_taking.events import (
    AnalysisReady,
    ControlEvent,
    PromptLearner,
    VerifyOrPlanReply,
)
from voice_tutor.session.turn_taking.machine import apply_turn_event

pytestmark = pytest.mark.fast

ANALYSES = st.sampled_from([ANSWER, UNVERIFIED, UNCERTAIN, FRAGMENT, UNMATCHED, BACKCHANNEL, ECHO, NOISE, None])
KEY_EVENTS = st.sampled_from([ControlEvent.COMMAND_SUBMITTED, ControlEvent.TALK_KEY_TOGGLED, ControlEvent.TURN_STOPPED])
DURATIONS_S = st.sampled_from([0.6, 0.1, 0.3, 1.2, 3.2])
# Each step toggles the speech, waits, completes up to two requests, waits again, and may press a key.
STEPS = st.tuples(DURATIONS_S, st.lists(ANALYSES, max_size=2), DURATIONS_S, st.none() | KEY_EVENTS)


def complete_request(driver, analysis):
    if isinstance(request := driver.state.request, VerifyOrPlanReply):
        driver.send_result(replace(request.analysis, verification_timing=None), LLM_PLAN)
    elif request:
        driver.send_result(analysis)


@settings(max_examples=60)
@given(st.booleans(), st.lists(STEPS, min_size=6, max_size=25))
def test_any_input_sequence_preserves_invariants(has_llm, steps):
    """`TurnDriver` also asserts that no reply starts during speech, and that each answer is resolved exactly once."""
    driver = TurnDriver(has_llm=has_llm)
    for latency_s, analyses, delay_s, key_event in steps:
        if driver.context.is_segment_open:
            driver.end_speech()
        else:
            driver.start_speech()
        driver.advance_time(latency_s)
        for analysis in analyses:
            complete_request(driver, analysis)
        driver.advance_time(delay_s)
        if key_event:
            driver.send_event(key_event)
        for stale_request in (request for request in driver.requests if request is not driver.state.request):
            state, actions = apply_turn_event(driver.state, AnalysisReady(stale_request, ANSWER), driver.context)
            assert state == driver.state
            assert actions == []

    if driver.context.is_segment_open:
        driver.end_speech()
    if driver.state.is_talk_key_active:
        driver.send_event(ControlEvent.TALK_KEY_TOGGLED)
    driver.actions.clear()
    deadline_s = driver.context.now_s + 2 * TIMEOUT_S
    while PromptLearner(ResponseTimeout()) not in driver.actions:
        assert driver.context.now_s < deadline_s
        complete_request(driver, UNMATCHED)
        driver.advance_time(0.5)
    assert not driver.is_answer_open
