"""Load test one kiosk over loopback. The clients share CPU cores with the server.

    python -m benchmarks.seats speaking 16 [--seconds 150]
    python -m benchmarks.seats typing 120 [--seconds 60] [--replay]

Speaking clients stream synthetic 48 kHz audio and answer every 15 s, or when the tutor finishes.
One answer in five has a grammar error. Typing clients send a line every 3 s with TTS enabled, and
a quarter of their lines are unique. A client that receives "at_capacity" does not reconnect.
"""

import argparse
import asyncio
import itertools
import json
import random
import re
import sqlite3
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import psutil
import soxr
from voice_tutor.models.training import get_text_models, read_tsv
from websockets.asyncio.client import connect

from tests.support.kiosk import KioskProcess, import_class_list
from tests.support.lessons import synthesize_speech
from voice_tutor.domain.lesson import LessonConfig
from voice_tutor.session.factory import SessionFactory
from voice_tutor.speech.audio import SAMPLE_RATE, encode_pcm
from voice_tutor.storage import learners
from voice_tutor.storage.connection import open_database
from voice_tutor.storage.store import Store
from voice_tutor.terminal import text_input

DATA_DIRECTORY = Path(__file__).parent / "data"
SCENES = "hotel", "airport", "restaurant", "directions"
BROWSER_SAMPLE_RATE = 48_000
BLOCK_S = 0.02
BLOCK_BYTES = 2 * round(BROWSER_SAMPLE_RATE * BLOCK_S)
SPEECH_INTERVAL_S = 15
TYPING_INTERVAL_S = 3
ERROR_PROBABILITY = 0.2
UNSEEN_TEXT_PROBABILITY = 0.25
SLOW_REPLY_THRESHOLD_S = 2.5
SUFFIX_WORDS = itertools.product(
    ["with", "for", "because of", "like", "after"],
    ["my", "our", "his", "her", "their"],
    ["old", "new", "best", "young", "kind", "tall", "busy", "dear", "shy", "funny"],
    ["friend", "boss", "aunt", "uncle", "cousin", "teacher", "doctor", "driver", "nephew", "niece"],
)
BACKGROUND_NOISE_PCM = encode_pcm(np.random.default_rng(0).normal(0, 1e-3, BROWSER_SAMPLE_RATE).astype(np.float32))


def load_answers():
    """Return the correct and incorrect answers, each keyed by (scene, step)."""
    correct_answers, incorrect_answers = defaultdict(list), defaultdict(list)
    for row in read_tsv(DATA_DIRECTORY / "answers.tsv"):
        correct_answers[row["scene"], row["step"]] += [row["text"]] * (row["expect"] == "fits")
    for row in read_tsv(DATA_DIRECTORY / "scene_errors.tsv"):
        correct_answers[row["scene"], row["step"]].append(row["right"])
        incorrect_answers[row["scene"], row["step"]].append(row["wrong"])
    return correct_answers, incorrect_answers


class Workload:
    def __init__(self, is_speaking):
        self.is_speaking, self.rng = is_speaking, random.Random(1)
        self.correct_answers, self.incorrect_answers = load_answers()
        self.latencies_s, self.counts, self.clips = [], Counter(), {}
        self.unique_suffixes = iter(self.rng.sample([" ".join(words) for words in SUFFIX_WORDS], 2500))
        for answers_by_step, max_count in (self.correct_answers, 3), (self.incorrect_answers, 1):
            for texts in answers_by_step.values():
                texts[:] = self.rng.sample(texts, min(len(texts), max_count))
        if is_speaking:
            for text in itertools.chain(
                *self.correct_answers.values(), *self.incorrect_answers.values(), ["Skip this."]
            ):
                samples = synthesize_speech(text, self.rng.choice(["kristin", "john"]))
                self.clips[text] = encode_pcm(soxr.resample(samples, SAMPLE_RATE, BROWSER_SAMPLE_RATE))

    def choose_answer(self, scene, turn):
        step_key = scene, turn["step"]
        use_incorrect_answer = (
            self.rng.random() < ERROR_PROBABILITY and not turn["target_sentence"] and self.incorrect_answers[step_key]
        )
        text = self.rng.choice(
            (self.incorrect_answers if use_incorrect_answer else self.correct_answers)[step_key] or ["Skip this."]
        )
        if self.is_speaking:
            return text
        if self.rng.random() < UNSEEN_TEXT_PROBABILITY:
            return re.sub(
                r"[.?!]*$", lambda punctuation: f" {next(self.unique_suffixes)}{punctuation[0]}", text, count=1
            )
        return turn["target_sentence"] or text


class LoadTestClient:
    def __init__(self, workload, websocket_options, index):
        self.workload, self.websocket_options, self.index = workload, websocket_options, index
        self.last_turn = self.active_speaker = self.sent_time = self.sent_text = None
        self.has_reply = self.is_heard = False

    async def run_lessons(self, start_time, end_time):
        interval_s = SPEECH_INTERVAL_S if self.workload.is_speaking else TYPING_INTERVAL_S
        await asyncio.sleep(start_time + self.workload.rng.random() * SPEECH_INTERVAL_S - time.monotonic())
        self.next_answer_time = time.monotonic() + interval_s * self.workload.rng.random()
        self.answer_interval_s = interval_s
        for scene in itertools.islice(itertools.cycle(SCENES), self.index % 4, None):
            async with connect(**self.websocket_options, compression=None) as socket:
                sample_rate = BROWSER_SAMPLE_RATE if self.workload.is_speaking else None
                await socket.send(json.dumps({"type": "start", "scene": scene, "sample_rate": sample_rate}))
                self.last_turn = self.active_speaker = None
                send_answers = self.stream_audio if self.workload.is_speaking else self.send_typed_answers
                tasks = [
                    asyncio.create_task(coroutine)
                    for coroutine in (self.receive_messages(socket), send_answers(socket, scene, end_time))
                ]
                done, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                for task in pending:
                    task.cancel()
                if "disconnected" in [task.result() for task in done] or time.monotonic() > end_time:
                    return

    def record_latency(self):
        self.workload.latencies_s.append(time.monotonic() - self.sent_time)
        if self.workload.latencies_s[-1] > SLOW_REPLY_THRESHOLD_S:
            latency_text = f"{self.workload.latencies_s[-1]:.1f} s"
            print(latency_text, self.last_turn["action"], repr(self.sent_text), file=sys.stderr)
        self.sent_time = None

    async def receive_messages(self, socket):
        async for data in socket:
            if isinstance(data, bytes):
                self.workload.counts["audio_messages"] += 1
                if self.sent_time and self.has_reply and self.workload.is_speaking:
                    self.record_latency()
                continue
            message = json.loads(data)
            if message["type"] == "speaker_status":
                self.active_speaker = message["active_speaker"]
            elif message["type"] == "turn":
                self.last_turn, self.has_reply = message, True
                self.workload.counts["final_turn_messages"] += "is_final" in message
                if self.sent_time and not self.workload.is_speaking:
                    self.record_latency()
                if "summary" in message:
                    return None
            elif message["type"] in ("at_capacity", "rejected", "failed"):
                self.workload.counts[message["type"]] += 1
                if message["type"] != "rejected":
                    return "disconnected"
                self.sent_time = None
        return None

    def is_ready(self):
        is_due = self.last_turn and not self.sent_time and time.monotonic() >= self.next_answer_time
        return is_due and (self.active_speaker == "open" or not self.workload.is_speaking)

    async def send_typed_answers(self, socket, scene, end_time):
        while time.monotonic() < end_time or self.sent_time:
            await asyncio.sleep(max(self.next_answer_time - time.monotonic(), 0.05))
            if self.is_ready() and time.monotonic() < end_time:
                self.sent_time = time.monotonic()
                self.next_answer_time = self.sent_time + self.answer_interval_s
                self.sent_text = self.workload.choose_answer(scene, self.last_turn)
                await socket.send(json.dumps({"type": "answer", "text": self.sent_text}))

    async def stream_audio(self, socket, scene, end_time):
        block_time, speech_pcm = time.monotonic(), b""
        for offset in itertools.cycle(range(0, len(BACKGROUND_NOISE_PCM), BLOCK_BYTES)):
            if not speech_pcm and not self.sent_time and block_time > end_time:
                return
            if not speech_pcm and self.is_ready():
                self.sent_text = self.workload.choose_answer(scene, self.last_turn)
                speech_pcm = self.workload.clips[self.sent_text]
                self.next_answer_time = block_time + self.answer_interval_s
            block, speech_pcm = speech_pcm[:BLOCK_BYTES], speech_pcm[BLOCK_BYTES:]
            await socket.send(block + BACKGROUND_NOISE_PCM[offset + len(block) : offset + BLOCK_BYTES])
            if block and not speech_pcm:
                self.sent_time, self.has_reply = time.monotonic(), False
            block_time += BLOCK_S
            await asyncio.sleep(block_time - time.monotonic())


def read_resource_usage(kiosk):
    """Return the kiosk's RSS in MB, and CPU seconds by component (kiosk, driver, replicas, ray)."""
    kiosk_process, cpu_times_s = psutil.Process(kiosk.process.pid), Counter()
    for process in kiosk_process, *kiosk_process.children(recursive=True):
        command_line = " ".join(process.cmdline())
        component = (
            "driver" if "cluster.driver" in command_line else "replicas" if "ServeReplica" in command_line else "ray"
        )
        cpu_times_s["kiosk" if process is kiosk_process else component] += sum(process.cpu_times()[:2])
    return kiosk_process.memory_info().rss / 2**20, cpu_times_s


async def run_load_test(kiosk, workload, websocket_options, duration_s):
    start_time = time.monotonic()
    clients = [LoadTestClient(workload, item, index) for index, item in enumerate(websocket_options)]
    all_clients = asyncio.gather(*(item.run_lessons(start_time, start_time + duration_s) for item in clients))
    idle_mb, start_cpu_times_s = read_resource_usage(kiosk)
    await asyncio.sleep(duration_s)
    final_usage = read_resource_usage(kiosk)
    await all_clients
    admitted_count = len(websocket_options) - workload.counts["at_capacity"]
    return {
        "idle_mb": round(idle_mb),
        "memory_mb_per_client": round((final_usage[0] - idle_mb) / admitted_count, 1),
        "cores": {
            component: round(cpu_time_s / duration_s, 3)
            for component, cpu_time_s in (final_usage[1] - start_cpu_times_s).items()
        },
    }


def compare_with_idle_replay(data_directory):
    """Replay each stored typed lesson without load, and count the turns whose rows differ."""
    turns_query = (
        "SELECT said, score, first_try_score, action, (SELECT json_group_array("
        'json_array(type, wrong, "right")) FROM errors WHERE turn_id = turns.id)'
        " FROM turns WHERE lesson_id = ? AND said NOT NULL ORDER BY id"
    )
    counts = Counter(errors_stored=0, errors_in_replay=0, mismatched_turns=0)
    with open_database(data_directory / "tutor.db") as load_test_db, open_database(None) as replay_db:
        factory = SessionFactory(Store(replay_db), data_directory, LessonConfig(), time.time, get_text_models())
        for lesson_row in list(load_test_db["lessons"].rows_where(order_by="id")):
            learner = learners.get_or_create_learner(replay_db, str(lesson_row["learner_id"]), time.time())
            scene = factory.catalog.load_scene(lesson_row["scene"])
            plan = factory.plan_lesson(learner, scene, lesson_row["seed"], restart=True)
            session = factory.create_session(plan, factory.load_scene_models(plan), [])
            stored_turns = load_test_db.execute(turns_query, [lesson_row["id"]]).fetchall()
            with session, asyncio.Runner() as runner:
                text_input.run_text_session(session, (text for text, *_ in stored_turns), runner.run)
            replayed_turns = replay_db.execute(turns_query, [session.turn_repository.lesson_id]).fetchall()
            counts["mismatched_turns"] += sum(
                stored_turn != replayed_turn
                for stored_turn, replayed_turn in itertools.zip_longest(stored_turns, replayed_turns)
            )
        counts.update(errors_stored=load_test_db["errors"].count, errors_in_replay=replay_db["errors"].count)
    return dict(counts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["speaking", "typing"])
    parser.add_argument("learners", type=int)
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--seat-everyone", action="store_true", help="lift the limit on seats")
    parser.add_argument("--cluster", action="store_true", help="on a Ray of this machine's own")
    parser.add_argument("--replay", action="store_true", help="compare typed records with idle")
    args = parser.parse_args()
    workload = Workload(args.kind == "speaking")
    config = "[kiosk]\nspeaking_seats = 999\ntyping_seats = 999" * args.seat_everyone
    cluster_options = ["--cluster", "local"] * args.cluster
    with (
        tempfile.TemporaryDirectory() as data_directory,
        KioskProcess(data_directory, *cluster_options, config=config) as kiosk,
    ):
        while kiosk.create_client().get("/health").json()["status"] != "ok":
            time.sleep(1)
        names = [f"Learner {index}" for index in range(args.learners)]
        roster = "Name,PIN\n" + "".join(f"{name},2468\n" for name in names)
        import_class_list(kiosk.sign_in_teacher(), roster.encode())
        websocket_options = []
        for name in names:
            (client := kiosk.create_client()).post("/api/sign-in", json={"name": name, "pin": "2468"})
            websocket_options.append(kiosk.get_websocket_options(client))
        metrics = asyncio.run(run_load_test(kiosk, workload, websocket_options, args.seconds))
        [stored_turn_count] = (
            sqlite3.connect(f"{data_directory}/tutor.db").execute("SELECT count(*) FROM turns").fetchone()
        )
        metrics |= {
            f"p{percentile}_s": round(np.percentile(workload.latencies_s, percentile), 2)
            for percentile in (50, 95, 99, 100)
        }
        metrics["pending_verifications_at_end"] = kiosk.create_client().get("/health").json()["hurried"]
        ended_s = time.monotonic()
        while kiosk.create_client().get("/health").json()["hurried"]:
            time.sleep(1)
        metrics["verification_drain_s"] = round(time.monotonic() - ended_s)
        metrics |= {"answers": len(workload.latencies_s), "turns_stored": stored_turn_count, **workload.counts}
        metrics |= compare_with_idle_replay(Path(data_directory)) if args.replay else {}
        print(json.dumps(metrics | {"is_running": kiosk.process.poll() is None, "log": kiosk.error_log[-2000:]}))


if __name__ == "__main__":
    main()
