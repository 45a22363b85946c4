"""Measure any voice program's latency from the end of input speech to the start of its reply.

    python virtual_audio.py --wav a.wav b.wav -- COMMAND...

COMMAND gets a virtual microphone and speaker as its default audio devices, and must speak first.
Each WAV (16 kHz mono) is then played to it. Standard output is one JSON line per turn and a
summary; COMMAND's output goes to standard error. A reply that starts before the input ends is a
cut-off: its latency is negative and is excluded from the percentiles. Only timing is observed, so
a late reply to half a sentence counts as a reply to all of it; raise --quiet to keep a second
reply out of the next turn.

    with VirtualAudioServer() as audio_server:
        process = subprocess.Popen(command, env=os.environ | audio_server.env)
        ...
        start_s, end_s = audio_server.play_to_microphone(samples)
        latency_s = audio_server.wait_for_sound(15, since_s=start_s) - end_s

The microphone and speaker are the left and right channels of one null sink in a private PulseAudio
daemon, so one stereo recording times both. Times are seconds into that recording; "sound" is a
5 ms frame above -40 dBFS. Requires pulseaudio, pactl, pacat, parec and ALSA's pulse plugin.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
import numpy.typing as npt
import soundfile

SAMPLE_RATE = 16_000
FRAME_SAMPLES = 80  # 5 ms
MIN_AUDIBLE_RMS = 0.01  # -40 dBFS
TURN_END_SILENCE_S = 1.5
CUT_OFF_SILENCE_S = 6.0  # longer, because a second reply may follow a cut-off
RAW_PCM_OPTIONS = ["--raw", "--format=float32le", f"--rate={SAMPLE_RATE}", "--channels=2"]
MONO_REMAP_OPTIONS = "channels=1 channel_map=mono remix=no master_channel_map"
PULSE_MODULES = [
    f"module-null-sink sink_name=desk format=float32le rate={SAMPLE_RATE} channels=2 norewinds=1",
    f"module-remap-source source_name=microphone master=desk.monitor {MONO_REMAP_OPTIONS}=front-left",
    f"module-remap-sink sink_name=speaker master=desk {MONO_REMAP_OPTIONS}=front-right",
]
DAEMON_COMMAND = (
    "pulseaudio -n --daemonize=no --exit-idle-time=-1 --use-pid-file=no --disable-shm=yes"
    " --realtime=no --high-priority=no --log-target=stderr --log-level=error"
)


@contextmanager
def run_process(command: list[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Start `command`. On exit, terminate it, and kill it if it is still running after 5 s."""
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(5)
            except subprocess.TimeoutExpired:
                process.kill()


class VirtualAudioServer:
    """A virtual microphone and speaker. Add `env` to a child process's environment to use them."""

    def __init__(self) -> None:
        self.env: dict[str, str] = {}
        # `_wait_until` raises RuntimeError if one of these exits.
        self.monitored_processes: list[subprocess.Popen[bytes]] = []
        self._now_s = 0.0
        self._microphone_times_s: list[float] = []  # start times of the audible frames
        self._speaker_times_s: list[float] = []

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            runtime_directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="desk-")))
            socket_path, alsa_config_path = (runtime_directory / "socket", runtime_directory / "alsa.conf")
            alsa_config_path.write_text("pcm.default { type pulse }\nctl.default { type pulse }\n")
            self.env = {
                "ALSA_CONFIG_PATH": str(alsa_config_path),
                "PULSE_SERVER": f"unix:{socket_path}",
                "PULSE_COOKIE": str(runtime_directory / "cookie"),
                "PULSE_SOURCE": "microphone",
                "PULSE_SINK": "speaker",
            }
            daemon_env = dict.fromkeys(("HOME", "XDG_RUNTIME_DIR"), str(runtime_directory))
            daemon_env |= {"PATH": os.environ["PATH"], "DBUS_SESSION_BUS_ADDRESS": "disabled:"}
            socket_module = f"module-native-protocol-unix socket={socket_path} auth-anonymous=1"
            daemon_command = [
                *DAEMON_COMMAND.split(),
                *(f"--load={module}" for module in [*PULSE_MODULES, socket_module]),
            ]
            self.monitored_processes = [stack.enter_context(run_process(daemon_command, env=daemon_env))]
            env = os.environ | self.env
            # The socket file exists before the daemon accepts connections.
            if not self._wait_until(
                lambda: not subprocess.run(["pactl", "info"], env=env, capture_output=True).returncode, 20
            ):
                raise RuntimeError("PulseAudio did not start")
            # This recorder's latency request also keeps the null sink's latency low.
            record_command = ["parec", "--device=desk.monitor", "--latency-msec=10", *RAW_PCM_OPTIONS]
            recorder = stack.enter_context(run_process(record_command, env=env, stdout=subprocess.PIPE))
            self.monitored_processes.append(recorder)
            reader_thread = threading.Thread(target=self._read_recording, args=[recorder.stdout], daemon=True)
            reader_thread.start()
            stack.callback(reader_thread.join, 5)
            stack.callback(recorder.terminate)
            if not self._wait_until(lambda: self._now_s > 0.2, 10):
                raise RuntimeError("the recording did not start")
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    def play_to_microphone(self, samples: npt.NDArray[np.floating[Any]]) -> tuple[float, float]:
        """Play 16 kHz mono `samples` in [-1, 1], and return the start and end times of speech."""
        start_s = self._now_s
        stereo = np.column_stack([samples, np.zeros_like(samples)]).astype("<f4")
        play_command = ["pacat", "--device=desk", *RAW_PCM_OPTIONS]
        subprocess.run(play_command, input=stereo.tobytes(), env=os.environ | self.env, check=True)
        playback_end_s = max(self._now_s, start_s + len(samples) / SAMPLE_RATE)
        self._wait_until(lambda: self._now_s > playback_end_s + 0.1, 5)  # recording lag
        audible_times_s = [time_s for time_s in self._microphone_times_s if time_s >= start_s]
        if not audible_times_s:
            raise RuntimeError("nothing audible reached the microphone")
        return audible_times_s[0], audible_times_s[-1] + FRAME_SAMPLES / SAMPLE_RATE

    def wait_for_sound(self, timeout_s: float, since_s: float | None = None) -> float | None:
        """Return the time of the first output after `since_s` (default now); None on timeout."""
        start_s = self._now_s if since_s is None else since_s
        self._wait_until(lambda: bool(self._speaker_times_s) and self._speaker_times_s[-1] >= start_s, timeout_s)
        return next((time_s for time_s in self._speaker_times_s if time_s >= start_s), None)

    def wait_for_silence(self, duration_s: float, timeout_s: float) -> bool:
        """Wait for `duration_s` of continuous speaker silence. Return False on timeout."""
        start_s = self._now_s
        return self._wait_until(
            lambda: self._now_s - max([start_s, *self._speaker_times_s[-1:]]) >= duration_s, timeout_s
        )

    def _read_recording(self, pipe: IO[bytes]) -> None:
        frame_count = 0
        while len(data := pipe.read(FRAME_SAMPLES * 8)) == FRAME_SAMPLES * 8:
            levels = np.sqrt(np.square(np.frombuffer(data, "<f4").reshape(-1, 2)).mean(axis=0))
            for level, audible_times_s in zip(levels, (self._microphone_times_s, self._speaker_times_s), strict=True):
                if level > MIN_AUDIBLE_RMS:
                    audible_times_s.append(self._now_s)
            frame_count += 1
            self._now_s = frame_count * FRAME_SAMPLES / SAMPLE_RATE

    def _wait_until(self, predicate: Callable[[], bool], timeout_s: float) -> bool:
        deadline = time.monotonic() + timeout_s
        while not predicate():
            for process in self.monitored_processes:
                if process.poll() is not None:
                    raise RuntimeError(f"{process.args!r} exited with {process.returncode}")
            if time.monotonic() > deadline:
                return False
            time.sleep(0.02)
        return True


@contextmanager
def run_with_virtual_audio(command, audio_server=None, data_directory=None, **options):
    """Run `command` with virtual audio devices. `data_directory` defaults to a temporary directory."""
    with tempfile.TemporaryDirectory() as temporary_directory, audio_server or VirtualAudioServer() as audio_server:
        env = os.environ | audio_server.env | {"VOICE_TUTOR_HOME": str(data_directory or temporary_directory)}
        default_streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
        audio_server.launch_time_s = audio_server._now_s
        with run_process([*map(str, command)], env=env, **(default_streams | options)) as process:
            yield audio_server, process


def measure_latencies(wav_paths: list[Path], command: list[str], timeout_s: float, silence_s: float) -> None:
    """Play each of `wav_paths` to `command`, and print the reply latencies."""
    clips = [soundfile.read(wav_path, dtype="float32") for wav_path in wav_paths]
    if any(sample_rate != SAMPLE_RATE or samples.ndim != 1 for samples, sample_rate in clips):
        raise RuntimeError("every WAV must be 16 kHz mono")
    latencies_ms: list[int | None] = []
    with (
        VirtualAudioServer() as audio_server,
        run_process(command, env=os.environ | audio_server.env, stdin=subprocess.PIPE, stdout=sys.stderr) as process,
    ):
        audio_server.monitored_processes.append(process)
        if audio_server.wait_for_sound(120) is None or not audio_server.wait_for_silence(TURN_END_SILENCE_S, 60):
            raise RuntimeError("the program did not greet and then fall quiet")
        for wav_path, (samples, _) in zip(wav_paths, clips, strict=True):
            speech_start_s, speech_end_s = audio_server.play_to_microphone(samples)
            reply_start_s = audio_server.wait_for_sound(timeout_s, since_s=speech_start_s)
            latency_ms = None if reply_start_s is None else round((reply_start_s - speech_end_s) * 1000)
            is_cut_off = latency_ms is not None and latency_ms < 0
            latencies_ms.append(latency_ms)
            print(json.dumps({"wav": str(wav_path), "gap_ms": latency_ms, "cut_off": is_cut_off}), flush=True)
            if not audio_server.wait_for_silence(max(silence_s, CUT_OFF_SILENCE_S if is_cut_off else 0), 60):
                raise RuntimeError("the program did not stop talking")
    valid_latencies_ms = [latency_ms for latency_ms in latencies_ms if latency_ms is not None and latency_ms >= 0]
    summary = {
        f"p{percentile}_ms": round(np.percentile(valid_latencies_ms, percentile)) if valid_latencies_ms else None
        for percentile in (50, 95)
    }
    summary["cut_off"] = sum(latency_ms is not None and latency_ms < 0 for latency_ms in latencies_ms)
    print(json.dumps(summary | {"no_reply": latencies_ms.count(None), "turns": len(latencies_ms)}))


def main() -> None:
    parser = argparse.ArgumentParser(description="Time a voice program's replies.")
    parser.add_argument("--wav", type=Path, nargs="+", required=True, help="one file per turn")
    parser.add_argument("--timeout", type=float, default=15, help="seconds to wait for a reply")
    parser.add_argument("--quiet", type=float, default=TURN_END_SILENCE_S, help="silence between turns")
    parser.add_argument("command", nargs="+", help="the program to time, after --")
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # unwind to stop child processes
    try:
        measure_latencies(args.wav, args.command, args.timeout, args.quiet)
    except (RuntimeError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"virtual_audio: {error}")


if __name__ == "__main__":
    main()
