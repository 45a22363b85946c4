"""Tests the choice between the coach's voice and the role's, and their loudness."""

import asyncio
from concurrent.futures import Future

import numpy as np
import pytest

from tests.support.lessons import load_speech_models
from voice_tutor.config import Settings
from voice_tutor.domain.events import ResponseLine
from voice_tutor.inference.scheduler import get_scheduler
from voice_tutor.speech.audio import SAMPLE_RATE, compute_level_db, split_frames
from voice_tutor.speech.tts.role_voice import RoleVoiceLoader
from voice_tutor.speech.tts.synthesis import CachedSynthesizer

TEXT = "How many nights will you be with us?"


def list_loud_frames(samples):
    return [frame for frame in split_frames(samples) if compute_level_db(frame) > -40]


def is_male_voice(samples):
    """Return whether the median pitch, by autocorrelation, is under 160 Hz."""
    correlations = (np.correlate(frame, frame, "full")[len(frame) - 1 :] for frame in list_loud_frames(samples))
    return SAMPLE_RATE / np.median([45 + correlation[45:220].argmax() for correlation in correlations]) < 160


def test_only_role_lines_of_a_scene_change_voice_once_it_is_loaded_and_loudness_matches():
    engines, loader = load_speech_models().engines, RoleVoiceLoader(None, "john")
    loader.future = Future()
    synthesizer = CachedSynthesizer(get_scheduler(), *engines.synthesizers.result(), 10, loader)

    def synthesize_line(line_type, has_role=True, part="feedback"):
        return asyncio.run(synthesizer.synthesize_line(ResponseLine(TEXT, line_type, part), 1.0, has_role))

    assert not is_male_voice(synthesize_line("role"))
    loader.future.set_result(engines.role_voice.get_synthesizer())
    clips = [*map(synthesize_line, ("role", "coach", "model")), synthesize_line("role", has_role=False)]
    assert list(map(is_male_voice, clips)) == [True, False, False, False]
    assert is_male_voice(synthesize_line("coach", part="reaction"))
    assert np.ptp([compute_level_db(np.concatenate(list_loud_frames(clip))) for clip in clips]) < 2.5


@pytest.mark.parametrize(("voice", "expected_voice"), [("ljspeech", "john"), ("john", "ljspeech")])
def test_default_role_voice_differs_from_voice(voice, expected_voice):
    assert Settings(voice=voice).get_required_models()[-2:] == [f"voice-{voice}", f"voice-{expected_voice}"]


def test_equal_settings_require_one_voice():
    assert Settings(role_voice=" LJSpeech").get_required_models()[-2:] == ["whisper-base", "voice-ljspeech"]
