"""Tests the switch between headset mode and echo cancellation."""

import numpy as np
import pytest

from tests.support.lessons import build_clip, scale_to_dbfs, synthesize_speech
from voice_tutor.speech.audio import FRAME_S, SAMPLE_RATE, split_frames
from voice_tutor.speech.vad.echo_cancellation import EchoSuppressor

HEADSET_DETECTION_S = 2.0


@pytest.fixture(scope="module")
def playback():
    return synthesize_speech("You have just arrived at a hotel, and you walk up to the desk. You can say: I'd like to.")


def list_filtered_times_s(captured, playback):
    """Return the times after `HEADSET_DETECTION_S` at which a frame of `captured` is modified or untrusted."""
    suppressor, times_s = EchoSuppressor(), []
    for index, (frame, reference) in enumerate(zip(split_frames(captured), split_frames(playback), strict=False)):
        filtered_frame, is_trusted = suppressor.suppress_echo(frame, reference)
        if index * FRAME_S >= HEADSET_DETECTION_S and not (is_trusted and np.array_equal(filtered_frame, frame)):
            times_s.append(index * FRAME_S)
    return times_s


def test_headset_speech_is_not_detected_as_echo_at_any_offset(playback):
    speech = synthesize_speech("Could you say that again more slowly?", "john")
    start_times_s = np.arange(HEADSET_DETECTION_S, len(playback) / SAMPLE_RATE, 2 * FRAME_S).tolist()
    assert [start_s for start_s in start_times_s if list_filtered_times_s(build_clip(start_s, speech), playback)] == []


@pytest.mark.parametrize(("echo_dbfs", "max_delay_s"), [(-35, 1.0), (-65, 2.0)])
def test_echo_is_detected_after_headset_is_unplugged(playback, echo_dbfs, max_delay_s):
    echo = scale_to_dbfs(build_clip(0.11, playback), echo_dbfs)
    echo[: int(HEADSET_DETECTION_S * SAMPLE_RATE)] = 0
    noise = scale_to_dbfs(np.random.default_rng(0).normal(size=len(echo)), -55)
    assert list_filtered_times_s(echo + noise, playback)[0] < HEADSET_DETECTION_S + max_delay_s
