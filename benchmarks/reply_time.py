"""Measure reply latency through PulseAudio, against pipecat with the same models and clips.

    python -m benchmarks.reply_time PIPECAT_PYTHON [--kind right|slip] [--page]

PIPECAT_PYTHON is the interpreter of an environment with pipecat (see pipecat_baseline.py), or "-" to time
Voice Tutor alone. The learner's speech is synthesized from data/conversations.toml.
With --page, each scene also runs in Chromium, and the latencies are compared per answer.
"""

import argparse
import json
import sys
import tempfile
import time
import tomllib
from pathlib import Path

import numpy as np

from tests.support.cli import build_practice_command
from tests.support.kiosk import KioskProcess, launch_chromium
from tests.support.lessons import get_voice_path, synthesize_speech
from tests.support.virtual_audio import VirtualAudioServer, run_with_virtual_audio
from voice_tutor.config import get_models_directory
from voice_tutor.inference.model_store import ModelStore

BENCHMARK_DIRECTORY = Path(__file__).parent


def read_events(path, event_type):
    lines = path.read_text().splitlines() if path.exists() else []
    return [event for event in map(json.loads, lines) if event["event"] == event_type]


def measure_latency_ms(audio_server, samples):
    speech_start_s, speech_end_s = audio_server.play_to_microphone(samples)
    reply_start_s = audio_server.wait_for_sound(15, since_s=speech_start_s)
    audio_server.wait_for_silence(1.5, 60)
    return None if reply_start_s is None else round((reply_start_s - speech_end_s) * 1000)


def time_terminal(scene, answers, voice):
    with tempfile.TemporaryDirectory() as temp_directory:
        event_log_path = Path(temp_directory) / "events.jsonl"
        with run_with_virtual_audio(build_practice_command(scene, "--events", event_log_path)) as (audio_server, _):
            audio_server.wait_for_sound(120)
            audio_server.wait_for_silence(1.5, 60)
            return time_turns(audio_server, answers, voice, lambda: read_events(event_log_path, "tutor")[-1])


def time_page(scene, answers, voice):
    """Time `scene` in Chromium. Stops early at a step not in `answers`, such as a complication."""
    with (
        tempfile.TemporaryDirectory() as data_directory,
        KioskProcess(data_directory) as kiosk,
        VirtualAudioServer() as audio_server,
        launch_chromium("--use-fake-ui-for-media-stream", env=audio_server.env) as browser,
    ):
        page, turns = browser.new_page(), []

        def record_turn(data):
            turns.extend([json.loads(data)] if '"type": "turn"' in str(data[:2000]) else [])

        page.on("websocket", lambda socket: socket.on("framereceived", record_turn))
        page.goto(kiosk.url)
        for button_name in "guest", "Continue":
            page.get_by_role("button", name=button_name).click()
        page.locator(f"[data-scene={scene}]").click()
        audio_server.wait_for_sound(120)
        audio_server.wait_for_silence(1.5, 60)

        def get_latest_turn():
            page.wait_for_timeout(50)  # lets Playwright dispatch pending events
            return turns[-1]

        return time_turns(audio_server, answers, voice, get_latest_turn)


def time_turns(audio_server, answers, voice, get_latest_turn):
    """Return (latency in ms, samples) per first attempt. `answers` maps a step to its attempts."""
    remaining_answers, measurements = {step: list(texts) for step, texts in answers.items()}, []
    while remaining_answers.get(step := get_latest_turn()["step"]):
        is_first_attempt = len(remaining_answers[step]) == len(answers[step])
        samples = synthesize_speech(text := remaining_answers[step].pop(0), voice)
        time.sleep(0.3)
        latency_ms = measure_latency_ms(audio_server, samples)
        print(latency_ms, get_latest_turn()["action"], text, file=sys.stderr)
        measurements += [(latency_ms, samples)] if is_first_attempt else []
    return measurements


def time_pipecat(python_path, clips):
    whisper_directory = ModelStore(get_models_directory()).ensure_model("whisper-base")
    command = [python_path, BENCHMARK_DIRECTORY / "pipecat_baseline.py", whisper_directory, get_voice_path("ljspeech")]
    with run_with_virtual_audio(command) as (audio_server, _):
        audio_server.wait_for_sound(120)
        audio_server.wait_for_silence(1.5, 60)
        return [measure_latency_ms(audio_server, samples) for samples in clips]


def summarize_latencies(latencies_ms):
    valid_latencies_ms = [latency_ms for latency_ms in latencies_ms if latency_ms is not None and latency_ms >= 0]
    percentiles = {f"p{percentile}_ms": round(np.percentile(valid_latencies_ms, percentile)) for percentile in (50, 95)}
    return percentiles | {
        "turns": len(latencies_ms),
        "false_endpoint_or_no_reply": len(latencies_ms) - len(valid_latencies_ms),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pipecat_python")
    parser.add_argument("--kind", default="right")
    parser.add_argument("--voice", default="kristin")
    parser.add_argument("--scenes", nargs="*")
    parser.add_argument("--page", action="store_true")
    args = parser.parse_args()
    script = tomllib.loads((BENCHMARK_DIRECTORY / "data" / "conversations.toml").read_text())[args.kind]
    scenes = args.scenes or script
    measurements, browser_latencies_ms, differences_ms = [], [], []
    for scene in scenes:
        measurements += (terminal_measurements := time_terminal(scene, script[scene], args.voice))
        if args.page:
            browser_latencies_ms += (
                scene_latencies_ms := [latency_ms for latency_ms, _ in time_page(scene, script[scene], args.voice)]
            )
            pairs = zip(scene_latencies_ms, (latency_ms for latency_ms, _ in terminal_measurements), strict=False)
            differences_ms += [
                browser_ms - terminal_ms for browser_ms, terminal_ms in pairs if browser_ms and terminal_ms
            ]
    latencies_ms, clips = zip(*measurements, strict=True)
    result = {"voice_tutor": summarize_latencies(latencies_ms)}
    if args.page:
        result["page"] = summarize_latencies(browser_latencies_ms) | {
            "p50_later_than_desk_ms": round(np.median(differences_ms))
        }
    if args.pipecat_python != "-":
        result["pipecat"] = summarize_latencies(time_pipecat(args.pipecat_python, clips))
        result["ratio"] = round(result["voice_tutor"]["p50_ms"] / result["pipecat"]["p50_ms"], 3)
    print(json.dumps(result))


if __name__ == "__main__":
    main()
