"""Compares the short-clip decoder with faster-whisper's decoder on the same weights."""

import numpy as np
import pytest

from tests.support.lessons import build_clip, load_speech_models, synthesize_speech
from voice_tutor.nlp.text.normalization import split_words
from voice_tutor.speech.asr.whisper import MAX_SHORT_CLIP_S
from voice_tutor.speech.audio import SAMPLE_RATE


@pytest.fixture
def whisper():
    return load_speech_models().recognizers.whisper


@pytest.mark.parametrize("text", ["Yes, please.", "My brother collects old maps, and he keeps them under the stairs."])
def test_short_clip_decoder_matches_full_window_decoder(whisper, text):
    samples = build_clip(0.3, text, 0.1)
    actual = whisper.transcribe_audio(samples)
    expected = whisper._decode_full_window(samples, allow_captions=False)
    assert split_words(actual.text) == split_words(expected.text) == split_words(text)
    assert actual.confidence == pytest.approx(expected.confidence, abs=0.25)


@pytest.mark.parametrize("duration_s", [MAX_SHORT_CLIP_S, MAX_SHORT_CLIP_S + 4])
def test_end_of_long_clip_is_transcribed(whisper, duration_s):
    first_clip, last_clip = (synthesize_speech("We came here by train."), synthesize_speech("Now we need a room."))
    silence = np.zeros(duration_s * SAMPLE_RATE - len(first_clip) - len(last_clip), np.float32)
    transcript = whisper.transcribe_audio(np.concatenate([silence, first_clip, last_clip])).text
    assert split_words(transcript)[-5:] == split_words("now we need a room")
