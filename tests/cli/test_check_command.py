"""Tests the `check` command on text and audio input."""

import json

import soundfile

from tests.support.cli import run_cli
from tests.support.lessons import synthesize_speech
from voice_tutor.speech.audio import SAMPLE_RATE, make_silence


def test_check_prints_one_result_per_line_and_stores_nothing(data_directory):
    result = run_cli("check", "--json", stdin="\ufeffShe have two bag\r\nTwo weeks.\r\n\r\n你好\r\n")
    first_record, *other_records = map(json.loads, result.stdout.splitlines())
    assert first_record["verdict"] == "error"
    assert first_record["corrected"] == "She has two bags"
    assert [(error["type"], error["wrong"], error["right"]) for error in first_record["errors"]] == [
        ("agreement", "have", "has"),
        ("plural", "bag", "bags"),
    ]
    assert all(error["explanation"] and error["explanation_zh"] for error in first_record["errors"])
    assert [(record["verdict"], record["errors"]) for record in other_records] == [("ok", []), *[("unsure", [])] * 2]
    assert list(data_directory.iterdir()) == []


def test_check_reads_common_audio_formats_and_continues_after_invalid_file(tmp_path):
    paths = [tmp_path / name for name in ("error.mp3", "correct.ogg", "silent.wav", "long.flac")]
    clips = [
        synthesize_speech("I want pay by credit card."),
        synthesize_speech("Where is the station?"),
        make_silence(2),
        make_silence(121),
    ]
    for path, samples in zip(paths, clips, strict=True):
        soundfile.write(path, samples, SAMPLE_RATE)
    result = run_cli("check", "--json", *paths)
    verdicts = [json.loads(line)["verdict"] for line in result.stdout.splitlines()]
    assert verdicts == ["error", "ok", "unsure", "unsure"]
    assert result.returncode == 1
    assert "over 2 minutes" in result.stderr
