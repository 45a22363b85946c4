"""Tests each transition of the pure turn-taking machine."""

from dataclasses import replace

import pytest

from tests.support.turn_driver import (
    ANSWER,
    BACKCHANNEL,
    ECHO,
    FRAGMENT,
    LLM_PLAN,
    NOISE,
    REPLY_S,
    STEP_S,
    TIMEOUT_S,
    UNCERTAIN,
    UNMATCHED,
    UNVERIFIED,
    TurnDriver,
    build_analysis,
)
from voice_tutor.domain.events import (
    IncompleteUtterance,
    ResponseTimeout,
)
from voice_tutor.session.turn_taking.events import (
    CommitTurn,
    ControlAction,
    ControlEvent,
    PromptLearner,
    ReplyToSpeech,
    VerifyOrPlanReply,
)
from voice_tutor.session.turn_taking.state import TutorPhase

pytestmark = pytest.mark.fast


def approximate_delay(expected_s):
    return pytest.approx(expected_s, abs=1.01 * STEP_S)


def get_action_types(actions):
    return [action if isinstance(action, ControlAction) else type(action) for action in actions]


@pytest.fixture
def driver():
    return TurnDriver()


@pytest.fixture
def answered_driver(driver):
    """Return a driver whose provisional reply to `ANSWER` has just started."""
    driver.send_utterance(ANSWER)
    driver.measure_reply_delay_s()
    return driver


@pytest.mark.parametrize(
    ("analysis", "expected_delay_s", "expected_action"),
    [
        (ANSWER, 0.15, ReplyToSpeech(ANSWER)),
        (UNMATCHED, 1.0, ReplyToSpeech(UNMATCHED)),
        (UNCERTAIN, 2.0, ReplyToSpeech(UNCERTAIN)),
        (FRAGMENT, 3.0, PromptLearner(IncompleteUtterance())),
    ],
)
def test_endpoint_delay_depends_on_analysis(driver, analysis, expected_delay_s, expected_action):
    driver.send_utterance(analysis)
    assert driver.measure_reply_delay_s() == approximate_delay(expected_delay_s)
    assert driver.actions[-1] == expected_action


def test_reply_starts_when_analysis_arrives_after_endpoint(driver):
    driver.send_speech()
    assert driver.advance_time(1) == []
    assert driver.send_result(ANSWER) == [ReplyToSpeech(ANSWER)]


def test_analysis_that_arrives_during_speech_starts_no_reply(driver):
    driver.send_speech()
    driver.advance_time(1)
    driver.start_speech()
    assert driver.send_result(ANSWER) == []


def test_long_pause_within_turn_lengthens_endpoint_delay(driver):
    driver.send_utterance(FRAGMENT)
    driver.advance_time(1)
    driver.send_utterance(ANSWER)
    assert driver.measure_reply_delay_s() == approximate_delay(1.4)


def test_third_fragment_gets_reply_instead_of_prompt(driver):
    for text in "i", "i would", "i would like":
        driver.send_utterance(build_analysis(text, "incomplete"))
        driver.advance_time(3.1 + REPLY_S + 0.5)
    replies = [action for action in driver.actions if isinstance(action, PromptLearner | ReplyToSpeech)]
    assert get_action_types(replies) == [PromptLearner, PromptLearner, ReplyToSpeech]


def test_fragment_in_paused_lesson_gets_no_prompt():
    driver = TurnDriver(response_timeout_s=None)
    driver.send_utterance(FRAGMENT)
    assert driver.advance_time(3.5) == [ReplyToSpeech(FRAGMENT)]


def test_turn_over_maximum_duration_gets_immediate_reply(driver):
    driver.send_speech(61)
    assert driver.send_result(FRAGMENT) == [ReplyToSpeech(FRAGMENT)]


def test_verification_precedes_reply(driver):
    driver.send_utterance(UNVERIFIED)
    assert driver.advance_time(1) == [VerifyOrPlanReply(UNVERIFIED)]
    assert driver.send_result(ANSWER) == [ReplyToSpeech(ANSWER)]


def test_llm_query_is_preemptive_and_reply_waits_for_endpoint():
    driver = TurnDriver(has_llm=True)
    driver.send_utterance(UNCERTAIN)
    assert driver.advance_time(0.6) == [VerifyOrPlanReply(UNCERTAIN)]
    assert driver.send_result(UNCERTAIN, LLM_PLAN) == []
    assert driver.advance_time(1.5) == [ReplyToSpeech(UNCERTAIN, LLM_PLAN)]


def test_request_without_result_is_repeated(driver):
    [request] = driver.send_speech()
    driver.send_result(None)
    assert driver.advance_time(STEP_S) == [request]


def test_skipped_reply_discards_learner_turn(driver):
    driver.send_utterance(FRAGMENT)
    driver.send_event(ControlEvent.REPLY_SKIPPED)
    assert driver.state.learner_turn.segments == ()


@pytest.mark.parametrize("has_signal", [True, False])
def test_silence_leads_to_response_timeout(driver, has_signal):
    assert driver.advance_time(TIMEOUT_S - STEP_S, has_signal) == []
    assert driver.advance_time(STEP_S, has_signal) == [PromptLearner(ResponseTimeout(is_muted=not has_signal))]


@pytest.mark.parametrize(
    "context_fields",
    [
        {"is_timeout_suspended": True},
        {"is_text_pending": True},
        {"is_voice_active": True},
        {"has_lesson_ended": True},
        {"response_timeout_s": None},
    ],
    ids=str,
)
def test_context_disables_response_timeout(context_fields):
    assert TurnDriver(**context_fields).advance_time(2 * TIMEOUT_S) == []


def test_noise_expires_and_does_not_delay_timeout(driver):
    driver.send_utterance(NOISE)
    driver.advance_time(2.7)
    assert driver.state.learner_turn.segments == ()
    assert driver.measure_reply_delay_s() == approximate_delay(TIMEOUT_S - 3)


@pytest.mark.parametrize(
    "segment_fields", [{"voiced_s": 0.06}, {"learner_probability": 0.4}, {"level_db": -40}], ids=str
)
def test_short_or_quiet_segment_is_ignored(answered_driver, segment_fields):
    answered_driver.advance_time(REPLY_S + 1)
    assert answered_driver.send_speech(**segment_fields) == []


def test_short_segment_directly_after_word_continues_turn(driver):
    driver.send_utterance(FRAGMENT)
    [request] = driver.send_speech(voiced_s=0.04)
    assert len(request.segments) == 2


def test_provisional_reply_is_committed_after_carry_on_time(answered_driver):
    assert answered_driver.advance_time(1.4) == []
    [commit] = answered_driver.advance_time(0.2)
    assert commit.learner_turn.analysis is ANSWER
    assert answered_driver.advance_time(REPLY_S) == [ControlAction.NOTIFY_LISTENING]


def test_incomplete_reply_is_committed_when_playback_ends(answered_driver):
    answered_driver.update_context(is_reply_complete=False)
    assert answered_driver.advance_time(REPLY_S - 0.2) == []
    assert get_action_types(answered_driver.advance_time(0.4)) == [CommitTurn, ControlAction.NOTIFY_LISTENING]


def test_simultaneous_speech_rolls_back_reply_without_recognition(answered_driver):
    answered_driver.start_speech()
    assert answered_driver.advance_time(STEP_S) == [ControlAction.STOP_PLAYBACK, ControlAction.ROLL_BACK_TURN]
    assert answered_driver.state.learner_turn.analysis is ANSWER


def test_continuation_rolls_back_reply_and_joins_turn(answered_driver):
    answered_driver.advance_time(0.6)
    stop, roll_back, request = answered_driver.send_utterance(build_analysis("tomorrow"))
    assert (stop, roll_back) == (ControlAction.STOP_PLAYBACK, ControlAction.ROLL_BACK_TURN)
    assert len(request.segments) == 2


@pytest.mark.parametrize("analysis", [BACKCHANNEL, ECHO, NOISE, build_analysis("tomorrow")])
def test_unintentional_overlap_is_discarded(driver, analysis):
    driver.start_reply()
    assert driver.send_utterance(analysis) == []
    assert driver.state.learner_turn.segments == ()


def test_barge_in_stops_playback_before_segment_ends(driver):
    driver.start_reply()
    driver.start_speech()
    [request] = driver.advance_time(1)
    assert request.is_partial
    assert driver.send_result(UNMATCHED) == [ControlAction.STOP_PLAYBACK, ControlAction.NOTIFY_LISTENING]


@pytest.mark.parametrize(("analysis", "is_barge_in"), [(ANSWER, True), (UNMATCHED, False)])
def test_only_understood_speech_interrupts_end_of_reply(driver, analysis, is_barge_in):
    driver.start_reply()
    driver.advance_time(REPLY_S - 0.5)
    assert (ControlAction.STOP_PLAYBACK in driver.send_utterance(analysis)) == is_barge_in


@pytest.mark.parametrize("is_headset", [False, True])
def test_echo_directly_after_playback_is_discarded_unless_headset(is_headset):
    driver = TurnDriver(is_headset=is_headset)
    driver.start_reply()
    driver.advance_time(REPLY_S - 0.1)
    driver.send_utterance(ECHO)
    assert (driver.state.learner_turn.analysis is ECHO) == is_headset


def test_talk_key_commits_typed_answer_and_stops_playback(driver):
    driver.start_reply(is_provisional=True)
    actions = driver.send_event(ControlEvent.TALK_KEY_TOGGLED)
    assert get_action_types(actions) == [ControlAction.STOP_PLAYBACK, CommitTurn, ControlAction.NOTIFY_LISTENING]


def test_reply_of_ended_lesson_is_not_interrupted():
    driver = TurnDriver(has_lesson_ended=True)
    driver.start_reply()
    assert driver.send_event(ControlEvent.TALK_KEY_TOGGLED) == []


def test_push_to_talk_replies_when_key_closes():
    driver = TurnDriver(is_push_to_talk=True)
    driver.send_event(ControlEvent.TALK_KEY_TOGGLED)
    assert driver.send_utterance(UNCERTAIN) == []
    driver.send_event(ControlEvent.TALK_KEY_TOGGLED)
    assert driver.advance_time(STEP_S) == [ReplyToSpeech(UNCERTAIN)]


@pytest.mark.parametrize(
    ("analysis", "expected_actions"),
    [(UNVERIFIED, [ReplyToSpeech(replace(ANSWER, verification_timing="after"))]), (UNCERTAIN, []), (UNMATCHED, [])],
)
def test_command_first_replies_to_complete_answer(driver, analysis, expected_actions):
    driver.send_utterance(analysis)
    assert driver.send_event(ControlEvent.COMMAND_SUBMITTED) == expected_actions


def test_confirmation_commits_reply_and_continues_playback(answered_driver):
    assert get_action_types(answered_driver.send_event(ControlEvent.INPUT_FINALIZED)) == [CommitTurn]
    assert answered_driver.state.phase is TutorPhase.COMMITTED_REPLY


def test_stop_commits_reply_and_discards_input(answered_driver):
    actions = answered_driver.send_event(ControlEvent.TURN_STOPPED)
    assert get_action_types(actions) == [CommitTurn, ControlAction.STOP_PLAYBACK, ControlAction.DISCARD_INPUT]
    assert answered_driver.state.phase is TutorPhase.LISTENING
