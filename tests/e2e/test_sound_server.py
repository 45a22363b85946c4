"""Runs lessons through sounddevice and PortAudio, on a private PulseAudio server."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress

import numpy as np
import pytest

from tests.support.cli import build_practice_command, read_events, run_cli, wait_until
from tests.support.lessons import LessonDriver, synthesize_speech
from tests.support.scene_files import build_scene_toml, write_scene_file
from tests.support.virtual_audio import VirtualAudioServer, run_process, run_with_virtual_audio
from voice_tutor.speech.audio import read_audio
from voice_tutor.terminal.demo import RECORDINGS_DIRECTORY

pytestmark = [
    pytest.mark.real_time("desk"),
    pytest.mark.skipif(
        not (os.environ.get("CI") or shutil.which("pulseaudio")),
        reason="needs pulseaudio, pulseaudio-utils, libasound2-plugins and libportaudio2",
    ),
]

TIMEOUT_S = 60


@pytest.fixture
def log_path(tmp_path):
    return tmp_path / "events.jsonl"


def speak_answer(audio_server, log_path, samples):
    """Play `samples` once the tutor is listening, and return the reply event."""
    wait_until(lambda: read_events(log_path)[-1:] == read_events(log_path, "listening")[-1:] != [], TIMEOUT_S)
    turn_count = len(read_events(log_path, "tutor"))
    _, speech_end_s = audio_server.play_to_microphone(samples)
    assert audio_server.wait_for_sound(20, since_s=speech_end_s) is not None
    wait_until(lambda: len(read_events(log_path, "tutor")) > turn_count, TIMEOUT_S)
    return read_events(log_path, "tutor")[-1]


def test_spoken_lesson_completes(log_path, data_directory):
    scene_toml = build_scene_toml(
        greet=("How can I help you?", "A table for two by the window, please."),
        price=("Any questions?", "How much is the chicken?"),
        pay=("How will you pay?", "I'll pay by credit card."),
    )
    write_scene_file(data_directory, scene_toml, "cafe.toml")
    command = build_practice_command("cafe", "--events", log_path)
    with run_with_virtual_audio(command, data_directory=data_directory) as (audio_server, process):
        for name in "greet-0", "price-0", "price-1", "pay-0":  # price-0 is "How much the chicken?"
            speak_answer(audio_server, log_path, read_audio(RECORDINGS_DIRECTORY / "restaurant" / f"{name}.opus"))
        assert process.wait(60) == 0
    assert read_events(log_path)[-1]["completed"]
    actions = [event["action"] for event in read_events(log_path, "tutor")]
    assert actions == ["open", "continue", "correct", "continue", "scene_end"]


def test_scene_is_selected_by_voice_despite_echo_and_sigint_saves(log_path):
    class LoopbackAudioServer(VirtualAudioServer):
        def __enter__(self):
            super().__enter__()
            # The speaker is the sink's right channel, and the microphone its left.
            for command in (
                "load-module module-remap-sink sink_name=echo master=desk channels=1"
                " channel_map=mono master_channel_map=front-left remix=no",
                "set-sink-volume echo 0.178",
                "load-module module-loopback source=speaker.monitor sink=echo latency_msec=40 adjust_time=0",
            ):
                pactl_command = ["pactl", *command.split()]
                subprocess.run(pactl_command, env=os.environ | self.env, check=True, capture_output=True)
            return self

    command = build_practice_command("--events", log_path)
    with run_with_virtual_audio(command, LoopbackAudioServer(), stderr=subprocess.PIPE) as (audio_server, process):
        assert audio_server.wait_for_sound(60) is not None
        for _ in range(3):  # under load, a gap in the greeting can pass for its end
            assert audio_server.wait_for_silence(2, 60)
            assert audio_server._microphone_times_s, "speaker output must loop back to the microphone"
            audio_server.play_to_microphone(synthesize_speech("The hotel, please."))
            with suppress(AssertionError):
                wait_until(lambda: read_events(log_path, "start"), 20)
                break
        assert speak_answer(audio_server, log_path, synthesize_speech("I'd like to check in."))["step"] == "reservation"
        wait_until(lambda: len(read_events(log_path, "listening")) == 2, TIMEOUT_S)
        time.sleep(3)
        process.send_signal(signal.SIGINT)
        assert not re.search(b"Traceback|leaked", process.communicate(timeout=20)[1])
        assert process.returncode == 0
    expected_types = ["start", "tutor", "listening", "learner", "tutor", "listening", "end"]
    assert [event["event"] for event in read_events(log_path)] == expected_types


def test_disconnected_device_is_reported_and_lesson_resumes_on_reconnect(log_path, tmp_path):
    """The device is a symlink to a sound server's socket. That server stops, and another replaces it."""
    socket_link, stdout_path = tmp_path / "socket", tmp_path / "stdout"

    def link_server(audio_server):
        socket_link.unlink(missing_ok=True)
        socket_link.symlink_to(audio_server.env["PULSE_SERVER"].removeprefix("unix:"))

    with VirtualAudioServer() as replacement_server, stdout_path.open("w") as output, ExitStack() as first_server_stack:
        audio_server = first_server_stack.enter_context(VirtualAudioServer())
        link_server(audio_server)
        env = os.environ | replacement_server.env | {"PULSE_SERVER": f"unix:{socket_link}"}
        with run_process(build_practice_command("hotel", "--events", log_path), env=env, stdout=output):
            speak_answer(audio_server, log_path, synthesize_speech("I'd like to check in."))
            wait_until(lambda: len(read_events(log_path, "listening")) == 2, TIMEOUT_S)
            audio_server.play_to_microphone(synthesize_speech("Yes, I have a"))
            first_server_stack.close()
            wait_until(lambda: "plug it back in" in stdout_path.read_text(), TIMEOUT_S)
            link_server(replacement_server)
            wait_until(lambda: len(read_events(log_path, "listening")) == 3, TIMEOUT_S)
            assert (
                speak_answer(replacement_server, log_path, synthesize_speech("Yes, I have a reservation."))["step"]
                == "name"
            )


def test_microphone_supporting_only_48_khz_stereo_is_resampled():
    """Wrap the real `InputStream` so that it rejects every other format."""
    code = """
import asyncio, sys, numpy as np, sounddevice
from voice_tutor.terminal.audio_devices import Microphone
query, Stream = sounddevice.query_devices, sounddevice.InputStream
def open_stereo_stream(rate, channels, **options):
    if (rate, channels) != (48000, 2):
        raise sounddevice.PortAudioError("Invalid format")
    return Stream(rate, channels=channels, **options)
sounddevice.query_devices = lambda *a: query(*a) | {"default_samplerate": 48000.0}
sounddevice.InputStream = open_stereo_stream
async def record_frames():
    microphone = Microphone(None)
    microphone.open()
    print(flush=True)
    frames = [await microphone.read_frame() for _ in range(200)]
    sys.stdout.buffer.write(np.concatenate(frames).tobytes())
    microphone.close()
asyncio.run(record_frames())
"""
    with run_with_virtual_audio([sys.executable, "-c", code], stdout=subprocess.PIPE) as (audio_server, process):
        process.stdout.readline()
        audio_server.play_to_microphone(synthesize_speech("I'd like to check in."))
        recorded = np.frombuffer(process.stdout.read(), np.float32)
    assert LessonDriver("hotel").play_clips(recorded).actions == ["continue"]


def test_doctor_opens_devices_and_reports_silent_microphone():
    with VirtualAudioServer() as audio_server:
        report = run_cli("doctor", "--download", env=audio_server.env).stdout
    assert "The speaker opens" in report
    assert [line for line in report.splitlines() if line.startswith("FIX")] == [
        "FIX  The microphone gives only silence."
    ]


def test_default_command_without_audio_devices_prints_hint_and_runs_demo(data_directory):
    """A one-step scene overrides the demo's. `.ci/run` runs the built-in one from the wheel."""
    write_scene_file(data_directory, build_scene_toml(greet=("Can I help?", "I'd like to check in.")), "hotel.toml")
    env = {"VOICE_TUTOR_MICROPHONE": "no such device", "VOICE_TUTOR_SPEAKER": "no such device"}
    result = run_cli(env=env)
    assert result.returncode == 0
    assert "voice-tutor doctor" in result.stderr
    assert "Summary" in result.stdout
