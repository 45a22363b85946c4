"""Tests hearing in babble, beside a neighbor and with short answers, on the real models and synthetic speech."""

import numpy as np
import pytest
import soxr
from voice_tutor.models.classroom_audio import build_babble, build_monologue

from tests.support.lessons import (
    LessonDriver,
    SimulatedRoom,
    build_clip,
    load_assessor,
    scale_to_dbfs,
    synthesize_speech,
)
from voice_tutor.assessment.step_matcher import TurnInput
from voice_tutor.assessment.utterance import Utterance
from voice_tutor.nlp.text.normalization import normalize_text
from voice_tutor.speech.audio import SAMPLE_RATE
from voice_tutor.speech.vad.personal_vad import BAND_COUNT, VoiceProfile

LEARNER_DBFS = -24
OTHER_ANSWERS = "I'd like to stay for three nights.", "Could I have a quiet room, please?", "Yes, I booked it online."


def synthesize_answer(text, voice="kristin", level_db=0):
    return scale_to_dbfs(synthesize_speech(text, voice), LEARNER_DBFS + level_db)


def test_answer_in_babble_is_heard_and_babble_alone_is_no_turn():
    talkers = [
        [soxr.resample(synthesize_answer(text, "john"), SAMPLE_RATE, SAMPLE_RATE * ratio) for text in OTHER_ANSWERS]
        for ratio in (0.7, 0.8, 0.9, 1.1)
    ]
    babble = scale_to_dbfs(build_babble(talkers, 16, 1000, np.random.default_rng(0)), LEARNER_DBFS - 6)
    room = SimulatedRoom((0, "ends", 8, synthesize_answer("I would like to stay for one week, please.")), noise=babble)
    driver = LessonDriver("hotel", "nights").run_in_room(16, room)
    assert len(driver.transcripts) == 1
    assert "like to stay for" in driver.transcripts[0]


def test_neighbor_is_no_turn_and_does_not_delay_the_reference_answer_once_the_learner_has_spoken():
    profile = VoiceProfile()
    first_room = SimulatedRoom((0, "ends", 1, synthesize_answer("Hello, I'd like to check in.")))
    LessonDriver("hotel").run_in_room(7, first_room, voice_profile=profile)
    sentences = [synthesize_answer(text, "john", -12) for text in OTHER_ANSWERS]
    room = SimulatedRoom(noise=build_monologue(sentences, 30 * SAMPLE_RATE, np.random.default_rng(0), 1))
    driver = LessonDriver("hotel", "nights").run_in_room(17, room, voice_profile=profile)
    assert (driver.transcripts, driver.actions) == ([], ["model"])
    assert driver.replies[0]["t"] - driver.get_events("listening")[0]["t"] == pytest.approx(15, abs=0.3)


@pytest.mark.parametrize("pause_s", [0.15, 1.0])
def test_soft_end_of_a_sentence_stays_in_the_turn(pause_s):
    profile = VoiceProfile()
    first_room = SimulatedRoom((0, "ends", 1, synthesize_answer("Hello, I'd like to check in.")))
    LessonDriver("hotel").run_in_room(7, first_room, voice_profile=profile)
    clip = build_clip(synthesize_answer("I'd like to stay for"), pause_s, synthesize_answer("five days.", level_db=-9))
    driver = LessonDriver("hotel", "nights")
    driver.run_in_room(10, SimulatedRoom((0, "ends", 1, clip)), voice_profile=profile)
    assert list(map(normalize_text, driver.transcripts)) == [normalize_text("I'd like to stay for five days.")]


@pytest.mark.parametrize("text", ["By card.", "Cash.", "No.", "Nope."])
def test_short_answer_is_heard_once(text):
    room = SimulatedRoom((0, "ends", 1, synthesize_answer(text)))
    transcripts = LessonDriver("hotel", "nights").run_in_room(7, room).transcripts
    assert list(map(normalize_text, transcripts)) == [normalize_text(text)]


def test_transcript_without_fluent_words_answers_nothing():
    turn = TurnInput(Utterance("", -0.5, 1.0), LessonDriver("hotel", "nights").session.state, "")
    assert load_assessor("hotel")._analyzer.interpreter.interpret_utterance(turn).matches == []


def test_profile_follows_the_louder_of_two_talkers_and_ignores_one_shout():
    profile = VoiceProfile()
    for level_db in -36, -24:
        profile.add_answer(level_db, np.full(BAND_COUNT, level_db))
    assert (profile.level_db, profile.reference[0]) == (-24, -24)
    for level_db in -26, -10:
        profile.add_answer(level_db, np.full(BAND_COUNT, level_db))
    assert (profile.level_db, profile.reference[0]) == (-24, -25)
