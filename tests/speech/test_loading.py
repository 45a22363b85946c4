"""Loading audio files and voices, and the default compute device."""

import json

import pytest

from tests.support.cli import run_cli
from tests.support.lessons import get_voice_path, synthesize_speech
from voice_tutor.config import Settings
from voice_tutor.errors import UserError
from voice_tutor.speech import audio


@pytest.mark.parametrize("suffix", ["wav", "mp3", "m4a", "ogg", "flac"])
def test_read_audio_accepts_complete_file_and_rejects_truncated_file(tmp_path, suffix):
    samples = synthesize_speech("I would like to check in, and I have a reservation for two nights.")
    writer = audio.AudioWriter(path := tmp_path / f"answer.{suffix}")
    writer.write(samples)
    writer.close()
    assert len(audio.read_audio(path)) == pytest.approx(len(samples), rel=0.05)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(UserError, match="cut short"):
        audio.read_audio(path)


def test_pinyin_voice_is_rejected_with_name_of_supported_voice(tmp_path):
    voice_path = get_voice_path("ljspeech")
    (model_path := tmp_path / "zh.onnx").symlink_to(voice_path)
    config = json.loads(voice_path.with_suffix(".onnx.json").read_bytes())
    model_path.with_suffix(".onnx.json").write_text(json.dumps(config | {"phoneme_type": "pinyin"}))
    env = {"VOICE_TUTOR_CHINESE_VOICE": str(model_path)}
    process = run_cli("demo", "--audio-out", tmp_path / "demo.wav", env=env)
    assert process.returncode == 1
    assert "zh_CN-huayan-medium" in process.stderr


@pytest.mark.fast
def test_compute_setting_defaults_to_cpu():
    assert Settings().compute == "cpu"
