"""Soak test: run hours of lessons with noise and device failures, to detect resource leaks.

    python -m benchmarks.endurance DATASET_DIRECTORY [--minutes N]

The terminal's audio loop, models, database and recordings run on the audio clock with fake devices.
Reply latency is CPU time from the learner's last frame until the reply is proposed. The learner's
speech is synthesized in a subprocess, so that its memory is not counted.
"""

import argparse
import asyncio
import itertools
import json
import os
import random
import tempfile
import threading
import time
from collections import Counter, deque
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import psutil
from voice_tutor.models.training import get_text_models, read_tsv

from tests.support.lessons import load_speech_models, scale_to_dbfs, synthesize_speech
from voice_tutor.cli.lesson_runner import LessonRequest, open_lesson_runner
from voice_tutor.config import load_settings
from voice_tutor.dialogue.state import get_accepted_sentence
from voice_tutor.session.lesson import SessionObserver
from voice_tutor.session.speech_engines import tune_interpreter_for_real_time
from voice_tutor.speech.audio import FRAME_S, make_silence, read_audio, split_frames
from voice_tutor.terminal.live_audio import LiveAudioLoop

DATA_DIRECTORY = Path(__file__).parent / "data"
SCENES = "hotel", "airport", "restaurant", "directions"
SPEECH_DBFS = -24
NOISE_DBFS = -44
NOISE_CHANGE_INTERVAL_S = 75
UNPLUG_INTERVAL_S = 290
MUTE_INTERVAL_S = 410
MUTE_DURATION_S = 20
ERROR_PROBABILITY = 0.2
SILENCE_PROBABILITY = 0.05
REPORT_COUNT = 6


class DurationElapsedError(Exception):
    pass


class SimulatedLearner(SessionObserver):
    """A session observer that answers each prompt, and acts as the microphone and speaker."""

    def __init__(self, noises, duration_s):
        self._noises, self._duration_s, self._rng = noises, duration_s, random.Random(0)
        self._answers = [row for row in read_tsv(DATA_DIRECTORY / "answers.tsv") if row["expect"] == "fits"]
        self._incorrect_answers = [
            row | {"text": row["wrong"]} for row in read_tsv(DATA_DIRECTORY / "scene_errors.tsv")
        ]
        self._speech_frames, self._frame_count, self._speech_end_time = deque(), 0, None
        self._synthesis_executor = ProcessPoolExecutor(1, get_context("spawn"))
        self.voice_session, self.is_active = None, True
        self.counts, self.reply_latencies_ms = Counter(), []

    def open(self):
        self.is_active = True

    def close(self):
        self._speech_frames.clear()
        self._speech_end_time = None

    def discard_backlog(self):
        pass

    def on_listening(self, now_s):
        session, rng = self.voice_session.session, self._rng
        rows = self._incorrect_answers if rng.random() < ERROR_PROBABILITY else self._answers
        step_key = session.lesson.scene.id, session.state.step_id
        step_answers = [row["text"] for row in rows if (row["scene"], row["step"]) == step_key]
        is_free_answer = step_answers and not session.state.retry and session.state.mode == "open"
        text = rng.choice(step_answers) if is_free_answer else get_accepted_sentence(session.lesson, session.state)
        if session.state.mode == "paused" or rng.random() > SILENCE_PROBABILITY:
            speech = scale_to_dbfs(self._synthesis_executor.submit(synthesize_speech, text).result(), SPEECH_DBFS)
            self._speech_frames = deque(split_frames(np.concatenate([make_silence(rng.uniform(0.5, 3)), speech])))

    def on_turn_proposed(self, turn_result):
        if turn_result and self._speech_end_time:
            self.reply_latencies_ms.append(1000 * (time.process_time() - self._speech_end_time))
            self._speech_end_time = None

    def on_turn_committed(self, turn_result):
        self.counts[turn_result.response.action] += 1

    async def read_frame(self):
        voice_session = self.voice_session
        await voice_session.wait_until_idle()
        self._frame_count += 1
        if self._frame_count % round(self._duration_s / REPORT_COUNT / FRAME_S) == 0:
            self._print_metrics()
        if self._frame_count % round(UNPLUG_INTERVAL_S / FRAME_S) == 0:
            self.is_active = False
            self.counts["device_disconnects"] += 1
        now_s = self._frame_count * FRAME_S
        if voice_session.session.state.mode == "paused" and not (
            self._speech_frames or voice_session.is_tutor_speaking
        ):
            self.on_listening(now_s)
        noise = self._noises[int(now_s / NOISE_CHANGE_INTERVAL_S) % len(self._noises)]
        frame = noise[self._frame_count % len(noise)]
        if self._speech_frames:
            frame = frame + self._speech_frames.popleft()
            self._speech_end_time = None if self._speech_frames else time.process_time()
        if now_s % MUTE_INTERVAL_S > MUTE_INTERVAL_S - MUTE_DURATION_S:
            frame, self._speech_end_time = make_silence(FRAME_S), None
        return frame

    def _print_metrics(self):
        process, minutes = psutil.Process(), self._frame_count * FRAME_S / 60
        heap = psutil.heap_info()  # RSS also includes freed memory that the allocator retains
        metrics = {
            "minutes": round(minutes),
            "memory_mb": process.memory_info().rss >> 20,
            "allocated_mb": (heap.heap_used + heap.mmap_used) >> 20,
            "open_file_count": process.num_fds(),
            "threads": threading.active_count(),
            "replies": len(self.reply_latencies_ms),
            "median_reply_ms": round(np.median(self.reply_latencies_ms)),
            "p25_reply_ms": round(np.percentile(self.reply_latencies_ms, 25)),
        }
        print(json.dumps(metrics), flush=True)
        self.reply_latencies_ms = []
        if minutes * 60 >= self._duration_s - 1:
            raise DurationElapsedError


async def run_lessons(learner):
    live_audio = LiveAudioLoop(None, None)
    live_audio.microphone = live_audio.speaker = learner
    for scene in itertools.cycle(SCENES):
        with open_lesson_runner(LessonRequest(load_settings(), scene, "Mei")) as lessons:
            lessons.models = get_text_models()
            for session in lessons.iter_sessions(learner):
                with load_speech_models().create_voice_session(session) as learner.voice_session:
                    tune_interpreter_for_real_time()
                    await live_audio.run_session(learner.voice_session, lambda: "")
        learner.counts["lessons"] += 1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset_directory", type=Path)
    parser.add_argument("--minutes", type=float, default=120)
    args = parser.parse_args()
    noise_names = "cafe", "rain", "city", "clock", "train"
    noises = [
        split_frames(scale_to_dbfs(read_audio(args.dataset_directory / "noise" / f"{name}.flac"), NOISE_DBFS))
        for name in noise_names
    ]
    learner = SimulatedLearner(noises, args.minutes * 60)
    with tempfile.TemporaryDirectory() as data_directory, suppress(DurationElapsedError):
        os.environ["VOICE_TUTOR_HOME"] = data_directory
        asyncio.run(run_lessons(learner))
    print(json.dumps(learner.counts))


if __name__ == "__main__":
    main()
