"""Time every teacher's page for a large school, and the replies of a typed lesson that runs meanwhile.

    python -m benchmarks.teacher_pages [--learners 2000] [--turns 500000] [--filter TEXT]

The history is synthetic and all within the last 30 days, which is the worst case for the pages' statistics.
"""

import argparse
import itertools
import random
import re
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import get_args

import psutil

from benchmarks.seats import SCENES, load_answers
from tests.support.kiosk import KioskProcess, wait_for_slips
from tests.support.lesson_files import RECORDING, build_manifest, zip_manifest
from voice_tutor.domain.grammar_errors import ErrorType
from voice_tutor.storage.connection import SECONDS_PER_DAY, format_day, open_database
from voice_tutor.storage.learners import get_learner
from voice_tutor.storage.recordings import RecordingStore
from voice_tutor.web.teacher import routers

CLASS_SIZE = 40
TURNS_PER_LESSON = 10
HISTORY_DAYS = 29
ERROR_PROBABILITY = 0.3
SAVED_WORD_PROBABILITY = 0.05
IDLE_S = 6
ASSIGNMENTS_PER_CLASS = 12
HAND_IN_INTERVAL = 7  # in lessons
QUERIES = {
    "/teacher/merge": ["?learner=1&learner=2"],
    "/teacher/learners": ["", "?q=19"],
    "/teacher/classes/{class_id}/teach-next": ["", "?days=365"],
    "/teacher/scenes/{scene_id}/edit": ["", "?section=file"],
}
ANSWERS = "Hello, I would like to check in.", "Could you repeat that?", "I have a reservation.", "Skip this."


def generate_lesson_rows(rng, learner_id, lesson_id, started_at, sentence_pairs):
    """Yield (table, row) for one finished lesson of `TURNS_PER_LESSON` spoken turns."""
    owner, scene = {"learner_id": learner_id}, rng.choice(SCENES)
    lesson = {"id": lesson_id, "kind": "scene", "scene": scene, "seed": 0, "trap_for": "", "completed": 1}
    lesson["handed_in_at"] = None if lesson_id % HAND_IN_INTERVAL else started_at + 600
    yield "lessons", owner | lesson | {"started": started_at, "updated": started_at + 300, "answered": 1}
    for index in range(TURNS_PER_LESSON):
        turn_id, at = lesson_id * TURNS_PER_LESSON + index, started_at + 30 * index
        (step, incorrect, correct), has_error = rng.choice(sentence_pairs[scene]), rng.random() < ERROR_PROBABILITY
        common, said = owner | {"at": at, "day": format_day(at)}, incorrect if has_error else correct
        turn = {"id": turn_id, "lesson_id": lesson_id, "step": step, "said": said, "words": len(said.split())}
        grade = {"score": 90, "first_try_score": 90, "spoken_s": 3, "model_sentence": correct, "is_unaided": 1}
        yield "turns", common | turn | grade | {"action": "continue", "reply": "Thank you. And what else do you need?"}
        fluency = {"own": 1, "start_s": 1.2, "words": turn["words"], "talk_s": 3, "pauses": 1, "longest_run": 4}
        yield "deliveries", common | fluency | {"turn_id": turn_id, "pronunciation": 80, "flagged": "[]"}
        if has_error:
            typed = {"id": turn_id, "type": rng.choice(get_args(ErrorType))}
            card = {"better": f"{correct} {turn_id}", "meaning": bytes(768), "drillable": 1, "missed": at, "due": at}
            yield "cards", owner | typed | card
            edit = {"wrong": said.split()[0], "right": correct.split()[-1], "start": 0, "said": said, "question": ""}
            yield "errors", common | typed | edit | {"turn_id": turn_id, "card_id": turn_id}
        if rng.random() < SAVED_WORD_PROBABILITY:
            entry = {"word": rng.choice(correct.split()), "definition": "a word", "chinese": "词", "example": correct}
            yield "saved_words", owner | entry | {"turn_id": turn_id, "at": at, "due": at}


def populate_school(data_directory, learner_count, turn_count):
    """Write the classes, learners, marks and lessons. Lessons are in time order, so a learner's rows are scattered."""
    rng, (correct_answers, incorrect_answers) = random.Random(0), load_answers()
    sentence_pairs = {scene: [] for scene in SCENES}
    for (scene, step), texts in incorrect_answers.items():
        pairs = zip(texts, correct_answers[scene, step][-len(texts) :], strict=True)
        sentence_pairs.setdefault(scene, []).extend((step, *pair) for pair in pairs)
    lesson_count, history_s = turn_count // TURNS_PER_LESSON, HISTORY_DAYS * SECONDS_PER_DAY
    first_assigned_at = time.time() - history_s - SECONDS_PER_DAY
    with open_database(data_directory / "tutor.db") as db, db.atomic():
        db.execute("PRAGMA cache_size = -300000")

        def insert_row(table, row):
            db.execute(
                f"INSERT OR IGNORE INTO {table} {tuple(row)} VALUES ({', '.join('?' * len(row))})", [*row.values()]
            )

        for index in range(learner_count):
            class_id, name = index // CLASS_SIZE + 1, f"Learner {index + 1}"
            insert_row("classes", {"id": class_id, "name": f"Class {class_id}"})
            enrollment = {"class_id": class_id, "student_id": str(20270001 + index), "last_seen": 0}
            insert_row("learners", {"key": name.casefold(), "name": name} | enrollment)
            for offset in range(ASSIGNMENTS_PER_CLASS):
                assignment_id = (class_id - 1) * ASSIGNMENTS_PER_CLASS + offset + 1
                assignment = {"id": assignment_id, "kind": "scene", "subject": SCENES[offset % len(SCENES)]}
                insert_row(
                    "assignments", assignment | {"class_id": class_id, "assigned_at": first_assigned_at + offset}
                )
                mark = {"value": "85", "comment": "Clear and polite.", "marked_at": time.time()}
                insert_row("marks", mark | {"assignment_id": assignment_id, "learner_id": index + 1})
        for index in range(lesson_count):
            started_at = time.time() - 3600 - history_s * (1 - index / lesson_count)
            for table, row in generate_lesson_rows(
                rng, index % learner_count + 1, index + 1, started_at, sentence_pairs
            ):
                insert_row(table, row)
        return {table: db[table].count for table in ("learners", "lessons", "turns", "errors", "assignments", "marks")}


def create_path_values(kiosk, teacher):
    """Create the previews, slips, scene draft and recording that routes need, and return their ids by parameter."""

    def post_form(path, segment_index=-1, **options):
        return teacher.post(path, **options).headers["location"].split("/")[segment_index]

    numbers = range(1, CLASS_SIZE + 1)
    class_list = "Name,Student number,Class\n" + "".join(f"Learner {n},{20270000 + n},Class 1\n" for n in numbers)
    lesson_files = [("files", (f"{n}.lesson", zip_manifest(build_manifest(f"Learner {n}")))) for n in numbers]
    version = re.search(r'"replacing" value="(\w+)"', teacher.get("/teacher/classes/1/slips").text)[1]
    slips_redirect = teacher.post("/teacher/classes/1/slips", data={"replacing": version, "scope": "all"})
    wait_for_slips(teacher, slips_redirect)
    with open_database(kiosk.data_directory / "tutor.db") as db:
        turn_id, day = db.execute("SELECT id, day FROM turns WHERE learner_id = 1 ORDER BY at DESC").fetchone()
        recording_path = RecordingStore(kiosk.data_directory / "recordings").get_path(get_learner(db, 1), day, turn_id)
    recording_path.parent.mkdir(parents=True, exist_ok=True)
    recording_path.write_bytes(RECORDING)
    return {
        "kind": ["csv", "json"],
        "turn_id": [turn_id],
        "job_id": [slips_redirect.headers["location"].rpartition("/")[2]],
        "draft_id": [post_form("/teacher/roster", files={"file": class_list.encode()})],
        "upload_id": [post_form("/teacher/hand-in", files=lesson_files)],
        "scene_id": [post_form("/teacher/scenes", -2, data={"page_token": "1", "title": "Inn", "source": "hotel"})],
    }


def list_page_paths(path_values):
    """Return the overview's path and those of all GET routes. A parameter not in `path_values` is the row id 1."""
    paths = ["/teacher"]
    for route in (route for router in routers.PROTECTED_ROUTERS for route in router.routes if "GET" in route.methods):
        names = re.findall(r"\{(\w+)", route.path_format)
        for values in itertools.product(*(path_values.get(name, [1]) for name in names)):
            path = route.path_format.format(**dict(zip(names, values, strict=True)))
            paths += [path + query for query in QUERIES.get(route.path_format, [""])]
    return [*paths, "/teacher/scenes/hotel"]


def run_typed_lessons(kiosk, client, reply_intervals, stop_event):
    """Answer about once a second until `stop_event` is set. Append each reply's (start, end) to `reply_intervals`."""
    while not stop_event.is_set():
        with kiosk.open_text_lesson(client, should_restart=True) as lesson:
            for text in ANSWERS * 2:
                if stop_event.wait(1.05):
                    return
                start_time = time.monotonic()
                reply = lesson.send_message(type="answer", text=text)
                reply_intervals.append((start_time, time.monotonic()))
                if reply["type"] != "turn":
                    raise RuntimeError(f"The lesson replied with {reply}.")
                if "summary" in reply:
                    break


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--learners", type=int, default=2000)
    parser.add_argument("--turns", type=int, default=500_000)
    parser.add_argument("--filter", default="", help="a regular expression that selects paths")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        print(populate_school(Path(directory), arguments.learners, arguments.turns), flush=True)
        with KioskProcess(directory) as kiosk, ThreadPoolExecutor(1) as executor:
            teacher, process = kiosk.sign_in_teacher(), psutil.Process(kiosk.process.pid)
            teacher.timeout, reply_intervals, stop_event = None, [], threading.Event()
            paths = list_page_paths(create_path_values(kiosk, teacher))
            lessons = executor.submit(run_typed_lessons, kiosk, kiosk.sign_in_learner(), reply_intervals, stop_event)

            def wait_for_reply():
                reply_count = len(reply_intervals)
                while len(reply_intervals) == reply_count:
                    time.sleep(0.01)
                    if lessons.done():
                        lessons.result()

            def measure_worst_reply_s(start_time):
                wait_for_reply()
                return max(end - start for start, end in reply_intervals if end > start_time)

            try:
                wait_for_reply()
                idle_start_time = time.monotonic()
                time.sleep(IDLE_S)
                print(f"With no page loading, the worst reply takes {measure_worst_reply_s(idle_start_time):.2f} s.")
                print(f"{'status':6} {'worst s':>8} {'CPU s':>7} {'kB':>8} {'reply s':>8}  path")
                for path in filter(re.compile(arguments.filter).search, paths):
                    # The page is requested until a reply has overlapped it.
                    start_time, reply_count, durations_s = time.monotonic(), len(reply_intervals), []
                    start_cpu_s = sum(process.cpu_times()[:2])
                    while len(reply_intervals) == reply_count and not lessons.done():
                        request_time = time.monotonic()
                        with teacher.stream("GET", path) as response:
                            byte_count = sum(map(len, response.raise_for_status().iter_bytes()))
                        durations_s.append(time.monotonic() - request_time)
                    cpu_s = (sum(process.cpu_times()[:2]) - start_cpu_s) / max(len(durations_s), 1)
                    reply_s = measure_worst_reply_s(start_time)
                    figures = f"{max(durations_s):8.2f} {cpu_s:7.2f} {byte_count // 1000:8} {reply_s:8.2f}"
                    print(f"{response.status_code:<6} {figures}  {path}", flush=True)
            finally:
                stop_event.set()
            print(kiosk.error_log, end="")


if __name__ == "__main__":
    main()
