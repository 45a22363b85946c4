"""Measure the terminal app's time to first audio, and its idle CPU and memory. Linux only."""

import os
import pty
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from tests.support.cli import build_practice_command
from tests.support.lessons import scale_to_dbfs, synthesize_speech
from tests.support.virtual_audio import run_with_virtual_audio
from voice_tutor.speech.audio import SAMPLE_RATE

IDLE_DURATION_S = 10


def measure_first_audio_s():
    with run_with_virtual_audio(build_practice_command("hotel")) as (audio_server, _):
        return audio_server.wait_for_sound(60, since_s=audio_server.launch_time_s) - audio_server.launch_time_s


def read_cpu_time_s(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def drain_terminal(terminal_fd):
    with suppress(OSError):
        while os.read(terminal_fd, 1 << 16):
            pass


def measure_idle_usage():
    """Measure CPU and peak memory while background noise keeps the level meter redrawing."""
    os.environ["TERM"] = "xterm-256color"
    master_fd, slave_fd = pty.openpty()
    threading.Thread(target=drain_terminal, args=[master_fd], daemon=True).start()
    time_s = np.arange(IDLE_DURATION_S * SAMPLE_RATE) / SAMPLE_RATE
    noise = np.random.default_rng(0).normal(size=len(time_s)) * (1.5 + np.sin(9 * time_s))
    with run_with_virtual_audio(build_practice_command("hotel"), stdout=slave_fd) as (audio_server, process):
        audio_server.wait_for_sound(60)
        audio_server.wait_for_silence(1.5, 60)
        audio_server.play_to_microphone(synthesize_speech("I want check in to my room."))
        audio_server.wait_for_sound(15)
        audio_server.wait_for_silence(1.5, 60)
        start_cpu_s, start_time = read_cpu_time_s(process.pid), time.monotonic()
        audio_server.play_to_microphone(scale_to_dbfs(noise, -42))
        cpu_fraction = (read_cpu_time_s(process.pid) - start_cpu_s) / (time.monotonic() - start_time)
        status = Path(f"/proc/{process.pid}/status").read_text()
    peak_mb = int(status.split("VmHWM:")[1].split()[0]) // 1024
    return {"idle_cpu_fraction": round(cpu_fraction, 3), "peak_memory_mb": peak_mb}
