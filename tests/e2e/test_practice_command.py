"""Runs lessons through the `practice` command in a subprocess."""

import os
import signal
import subprocess

import numpy as np
import pytest
import soundfile
import soxr

from tests.support.cli import CLI_COMMAND, read_events, run_cli
from tests.support.lessons import synthesize_speech
from voice_tutor.speech.audio import SAMPLE_RATE, compute_level_db, read_audio


def test_text_mode_events_match_documented_format(tmp_path):
    log_path = tmp_path / "events.jsonl"
    run_cli("practice", "hotel", "--text", "--learner", "mei", "--events", log_path, stdin="I want check in.\n")
    start, opening, _, learner, reply, _, end = events = read_events(log_path)
    expected_types = ["start", "tutor", "listening", "learner", "tutor", "listening", "end"]
    assert [event["event"] for event in events] == expected_types
    assert (start["scene"], start["learner"], start["review"]) == ("hotel", "mei", [])
    assert (opening["step"], opening["phase"], opening["action"]) == ("greet", "guided", "open")
    assert learner["errors"] == [{"type": "verb_form", "wrong": "want check", "right": "want to check"}]
    assert (learner["score"], reply["action"]) == (80, "continue")
    assert end["completed"] is False


def test_text_mode_handles_bom_markup_invalid_bytes_and_long_lines():
    stdin_bytes = "\ufeffI’d like to check in.\r\n\r\n[bold]x[/red]\r\n".encode() + b"\xff\r\n" + b"a" * 10**6
    result = run_cli("practice", "hotel", "--text", stdin=stdin_bytes)
    assert "You: I'd like to check in.\n" in result.stdout
    assert "[bold]x[/red]" in result.stdout
    assert "over 1000 characters" in result.stdout


def test_scene_is_selected_from_free_text(tmp_path):
    log_path = tmp_path / "events.jsonl"
    run_cli("practice", "--text", "--events", log_path, stdin="Can we do the restaurant one?\n")
    assert read_events(log_path, "start")[0]["scene"] == "restaurant"


def test_audio_in_accepts_stereo_44_khz_file(tmp_path):
    input_path, log_path, output_path = tmp_path / "回答 1.flac", tmp_path / "log", tmp_path / "both.wav"
    resampled = soxr.resample(synthesize_speech("I'd like to check in."), SAMPLE_RATE, 44_100)
    soundfile.write(input_path, np.column_stack([resampled, resampled]), 44_100, "PCM_24")
    run_cli("practice", "hotel", "--audio-in", input_path, "--audio-out", output_path, "--events", log_path)
    assert [event["action"] for event in read_events(log_path, "tutor")] == ["open", "continue"]
    mixed_audio = read_audio(output_path)
    turn_start_index = int(read_events(log_path, "listening")[0]["t"] * SAMPLE_RATE)
    assert compute_level_db(mixed_audio[:turn_start_index]) > -35
    assert compute_level_db(mixed_audio[turn_start_index : turn_start_index + SAMPLE_RATE]) > -35


@pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")
@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGTERM"])
def test_signal_saves_checkpoint_and_exits_cleanly(signal_name, tmp_path):
    log_path = tmp_path / "events.jsonl"
    command = [*CLI_COMMAND, "practice", "hotel", "--text", "--events", log_path]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as process:
        print("I'd like to check in.", file=process.stdin, flush=True)
        next(line for line in process.stdout if "Goal: Say whether" in line)
        process.send_signal(getattr(signal, signal_name))
        assert (process.wait(20), process.stderr.read()) == (0, "")
    assert read_events(log_path)[-1]["completed"] is False
    run_cli("practice", "hotel", "--text", "--events", log_path)
    assert read_events(log_path, "tutor")[0]["step"] == "reservation"
