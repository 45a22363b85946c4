"""Tests `read_audio` on channel layouts, unusual WAV headers and duration limits."""

import struct
import wave

import av
import numpy as np
import pytest

from voice_tutor.errors import UserError
from voice_tutor.speech import audio

pytestmark = pytest.mark.fast

TONE = (np.sin(np.arange(8000) * 0.2) * 10_000).astype("<i2")


def write_wav(path, *channels):
    with wave.open(str(path), "wb") as file:
        file.setparams((len(channels), 2, audio.SAMPLE_RATE, 0, "NONE", ""))
        file.writeframes(np.stack(channels).T.astype("<i2").tobytes())
    return path


@pytest.mark.parametrize("gains", [[1], [1, 1], [0, 1], [1, -1], [0, 0, 0, 1, 0, 0], [1] * 6, [0] * 8 + [1]], ids=str)
def test_downmix_preserves_signal_for_any_channel_layout(tmp_path, gains):
    path = write_wav(tmp_path / "录音 1.wav", *(gain * TONE for gain in gains))
    assert np.allclose(audio.read_audio(path), TONE / 32768, atol=1e-4)


def test_gbk_title_tag_does_not_prevent_decoding(tmp_path):
    content, title = write_wav(tmp_path / "a.wav", TONE).read_bytes(), "我的录音".encode("gbk")
    tags = b"LIST" + struct.pack("<I8sI", 12 + len(title), b"INFOINAM", len(title)) + title
    body = content[8:36] + tags + content[36:]
    (path := tmp_path / "b.wav").write_bytes(b"RIFF" + struct.pack("<I", len(body)) + body)
    assert np.allclose(audio.read_audio(path), TONE / 32768, atol=1e-4)


def test_downmix_keeps_distinct_signals_from_both_channels(tmp_path):
    path = write_wav(tmp_path / "a.wav", np.r_[TONE, 0 * TONE], np.r_[0 * TONE, TONE // 2])
    assert all(audio.compute_level_db(half) > -30 for half in np.split(audio.read_audio(path), 2))


@pytest.mark.parametrize("size", [0, 0x7FFFFFFF, 0xFFFFFFFF])
def test_placeholder_size_in_wav_header_is_ignored(tmp_path, size):
    content = bytearray(write_wav(tmp_path / "a.wav", TONE).read_bytes())
    content[4:8] = content[40:44] = struct.pack("<I", size)
    (path := tmp_path / "a.wav").write_bytes(content)
    assert len(audio.read_audio(path, 60)) == len(TONE)


def test_file_over_max_duration_is_rejected_before_decoding(tmp_path, monkeypatch):
    assert len(audio.read_audio(write_wav(tmp_path / "a.wav", np.tile(TONE, 120)), 60)) == 60 * audio.SAMPLE_RATE
    monkeypatch.delattr(av, "AudioResampler")
    with pytest.raises(UserError, match="is over 1 minutes long"):
        audio.read_audio(write_wav(tmp_path / "a.wav", np.tile(TONE, 124)), 60)
