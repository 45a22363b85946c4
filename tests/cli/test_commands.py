"""Tests the commands' imports, argument validation and messages."""

import re
import subprocess
import sys

import numpy as np
import pytest

from tests.support.cli import run_cli
from tests.support.lessons import synthesize_speech
from voice_tutor.cli.diagnostics import check_input_level
from voice_tutor.cli.export import export_records
from voice_tutor.cli.lesson_runner import LessonRequest
from voice_tutor.cli.practice import run_lessons
from voice_tutor.config import load_settings
from voice_tutor.errors import UserError
from voice_tutor.speech.audio import SAMPLE_RATE, encode_wav, make_silence, split_frames
from voice_tutor.storage.connection import open_database
from voice_tutor.storage.learners import get_or_create_learner


def test_help_and_text_mode_skip_heavy_imports():
    for arguments, forbidden_pattern in (
        (["--help"], "numpy|pydantic"),
        (["practice", "hotel", "--text"], "sounddevice|piper|ctranslate2|faster_whisper"),
    ):
        command = [sys.executable, "-X", "importtime", "-m", "voice_tutor", *arguments]
        result = subprocess.run(command, input="", capture_output=True, encoding="utf-8", check=True)
        assert "typer" in result.stderr
        assert not re.search(forbidden_pattern, result.stderr)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["practice", "moon", "--text"], "airport"),
        (["practice", "--colour"], "--colour"),
        (["practice", "hotel", "--seed", "x"], "--seed"),
        (["practice", "hotel", "--whisper", "huge"], "base"),
        (["practice", "hotel", "--voice", "nobody"], "ljspeech"),
        (["practice", "hotel", "--text", "--learner", " "], "name"),
        (["practice", "hotel", "--audio-in", "missing.wav"], "missing.wav"),
        (["practice", "hotel", "--audio-in", "README.md"], "not readable audio"),
        (["practice", "hotel", "--text", "--events", "no/such/log"], "log"),
        (["demo", "--audio-out", "no/such/demo.wav"], "demo.wav"),
    ],
)
def test_invalid_argument_prints_short_error(arguments, expected_message):
    result = run_cli(*arguments)
    assert result.returncode != 0
    assert expected_message in result.stderr
    assert len(result.stderr.splitlines()) <= 2


@pytest.mark.parametrize(("gain", "expected_message"), [(0, "Unmute"), (0.01, "closer"), (20, "down"), (1, "dBFS")])
def test_check_input_level_reports_advice_for_gain(gain, expected_message):
    speech = np.pad(synthesize_speech("This is a test."), SAMPLE_RATE)
    assert expected_message in check_input_level(split_frames((gain * speech).clip(-1, 1))).text


def test_review_reports_no_due_cards_and_rejects_unknown_learner():
    result = run_cli("review", "--text")
    assert result.returncode == 0
    assert "no sentences to review" in result.stdout
    result = run_cli("review", "--text", "--learner", "Nobody")
    assert result.returncode == 1
    assert "no learner 'Nobody'" in result.stderr


@pytest.mark.fast
def test_events_path_equal_to_audio_input_is_rejected(tmp_path):
    (audio_path := tmp_path / "a.wav").write_bytes(encode_wav(make_silence(0.5)))
    with pytest.raises(UserError, match="would overwrite"):
        run_lessons(LessonRequest(load_settings(), "hotel", events_path=audio_path), False, [audio_path], None)


@pytest.mark.fast
def test_export_to_directory_is_rejected_and_keeps_its_mode(tmp_path, data_directory):
    with open_database(data_directory / "tutor.db") as db:
        get_or_create_learner(db, "Mei", now=0)
    (directory := tmp_path / "records.csv").mkdir()
    mode = directory.stat().st_mode
    with pytest.raises(UserError, match="is a folder"):
        export_records(directory, include_all_learners=True)
    assert directory.stat().st_mode == mode
