"""Time every command and front end on a small and a large input, and print a Markdown table.

    python -m benchmarks.speed [--only WORD]

Times include process startup. Fast commands run several times, and the median is reported.
Each case is (name, input sizes, action for the small input, action for the large input).
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

from voice_tutor.models.training import read_tsv

from benchmarks import footprint
from benchmarks.history import populate_database
from tests.support.kiosk import KioskProcess, import_class_list
from tests.support.learner import ScriptedLearner
from tests.support.lessons import build_clip, synthesize_speech
from voice_tutor.speech.audio import encode_wav

ANSWERS = read_tsv(Path(__file__).parent / "data" / "answers.tsv")
TIME_BUDGET_S = 4
MAX_RUN_COUNT = 7
HISTORY_SIZES_LABEL = "one lesson; 100,000 turns"


def measure_median_s(action):
    durations_s = []
    while sum(durations_s) < TIME_BUDGET_S and len(durations_s) < MAX_RUN_COUNT:
        start_time = time.perf_counter()
        action()
        durations_s.append(time.perf_counter() - start_time)
    return median(durations_s)


def make_cli_action(data_directory, *arguments, lines=(), may_fail=False):
    return partial(
        subprocess.run,
        [sys.executable, "-m", "voice_tutor", *map(str, arguments)],
        env=os.environ | {"VOICE_TUTOR_HOME": str(data_directory)},
        input="\n".join(lines).encode(),
        capture_output=True,
        check=not may_fail,
    )


def generate_database_cases(data_directories, work_directory):
    for name, *arguments in [
        ("a typed lesson's first line", "practice", "hotel", "--text", "--fresh"),
        ("the typed choice of a scene", "practice", "--text", "--fresh"),
        ("`review --text`, first line", "review", "--text"),
        ("`progress`", "progress"),
        ("`progress --html`", "progress", "--html", work_directory / "page.html"),
        ("`export` to CSV", "export", work_directory / "all.csv"),
        ("`export` to JSON", "export", work_directory / "all.json"),
        ("`export` to Anki", "export", work_directory / "all.txt"),
        ("`learners`", "learners"),
        ("`traces`", "traces"),
    ]:
        yield (
            name,
            HISTORY_SIZES_LABEL,
            *(make_cli_action(data_directory, *arguments) for data_directory in data_directories),
        )
    yield (
        "`doctor`",
        HISTORY_SIZES_LABEL,
        *(make_cli_action(data_directory, "doctor", may_fail=True) for data_directory in data_directories),
    )


def generate_input_cases(work_directory):
    make_action = partial(make_cli_action, work_directory / "other")
    valid_rows = [row for row in ANSWERS if row["expect"] == "fits"]
    texts = [row["text"] for row in valid_rows]
    hotel_answers = [*{row["step"]: row["text"] for row in valid_rows if row["scene"] == "hotel"}.values()]
    wav_paths = [work_directory / f"{index}.wav" for index in range(10)]
    for wav_path, text in zip(wav_paths, hotel_answers, strict=False):
        wav_path.write_bytes(encode_wav(synthesize_speech(text)))
    (long_wav_path := work_directory / "long.wav").write_bytes(
        encode_wav(build_clip(*(part for answer in hotel_answers[:10] for part in (answer, 0.4))))
    )
    list_path = work_directory / "list.tsv"
    list_path.write_text("".join(f"{path}\t{text}\n" for path, text in zip(wav_paths, hotel_answers, strict=False)))
    make_practice_action = partial(make_action, "practice", "hotel", "--fresh", "--seed", 0)
    make_action("scenes", "new", "starter")()

    yield "`--help`; `scenes`", "", make_action("--help"), make_action("scenes")
    yield (
        "`practice --text`",
        "1 answer; 10",
        *(make_practice_action("--text", lines=hotel_answers[:count]) for count in (1, 10)),
    )
    audio_arguments = [
        [argument for wav_path in wav_paths[:count] for argument in ("--audio-in", wav_path)] for count in (1, 10)
    ]
    yield (
        "`practice --audio-in`",
        "1 answer; 10",
        *(make_practice_action(*arguments) for arguments in audio_arguments),
    )
    yield ("`check`, typed", "10 lines; 100", *(make_action("check", lines=texts[:count]) for count in (10, 100)))
    yield (
        "`check`, recorded",
        "1 sentence; 10 in one file",
        make_action("check", wav_paths[0]),
        make_action("check", long_wav_path),
    )
    pronounce_single_file = make_action("pronounce", "--say", hotel_answers[0], wav_paths[0])
    yield ("`pronounce`", "1 recording; 10", pronounce_single_file, make_action("pronounce", "--list", list_path))
    yield (
        "`scenes check`",
        "the starter; hotel",
        *(make_action("scenes", "check", scene) for scene in ("starter", "hotel")),
    )
    yield (
        "`demo`; `eval`",
        "a lesson; 60",
        make_action("demo", "--audio-out", work_directory / "demo.wav"),
        make_action("eval"),
    )


def generate_kiosk_cases(kiosks):
    teachers, learners = [kiosk.sign_in_teacher() for kiosk in kiosks], []
    for kiosk, teacher in zip(kiosks, teachers, strict=True):
        import_class_list(teacher, b"Name,PIN\nMei,2468\n")
        learners.append(kiosk.create_client())
        learners[-1].post("/api/sign-in", json={"name": "Mei", "pin": "2468"}).raise_for_status()

    def make_page_action(client, path):
        return lambda: client.get(path).raise_for_status()

    def start_lesson(kiosk, learner):
        with kiosk.open_text_lesson(learner):
            pass

    def upload_roster(learner_count):
        rows = "Name\n" + "".join(f"Learner {time.time()} {index}\n" for index in range(learner_count))
        import_class_list(teachers[0], rows.encode())

    yield (
        "kiosk: a learner's home",
        HISTORY_SIZES_LABEL,
        *(make_page_action(learner, "/api/me") for learner in learners),
    )
    start_actions = (partial(start_lesson, *pair) for pair in zip(kiosks, learners, strict=True))
    yield "kiosk: a lesson's first line", HISTORY_SIZES_LABEL, *start_actions
    for name, path in ("overview", ""), ("report", "/learners/1"), ("charts", "/learners/1/charts"):
        yield (
            f"kiosk: the teacher's {name}",
            HISTORY_SIZES_LABEL,
            *(make_page_action(teacher_client, f"/teacher{path}") for teacher_client in teachers),
        )
    yield ("kiosk: a class list", "30 learners; 300", partial(upload_roster, 30), partial(upload_roster, 300))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="just the rows whose name has this")
    name_filter = parser.parse_args().only

    def print_cases(cases, measure=measure_median_s):
        for name, sizes, *actions in cases:
            if name_filter in name:
                cells = " | ".join(f"{measure(action):.2f} s" for action in actions)
                print(f"| {name} | {sizes} | {cells} |", flush=True)

    def measure_once_s(action):
        start_time = time.perf_counter()
        action()
        return time.perf_counter() - start_time

    with tempfile.TemporaryDirectory() as temp_directory:
        work_directory = Path(temp_directory)
        data_directories = work_directory / "small", work_directory / "large"
        os.environ["VOICE_TUTOR_HOME"] = str(data_directories[0])
        ScriptedLearner().type_answers("hotel", "I want check in.")
        os.environ["VOICE_TUTOR_HOME"] = str(data_directories[1])
        print(populate_database(data_directories[1]), file=sys.stderr)
        print("| | small; large | small | large |\n|---|---|---|---|")
        print_cases(generate_input_cases(work_directory))
        print_cases(generate_database_cases(data_directories, work_directory))
        if name_filter in "kiosk":
            kiosks = [KioskProcess(data_directory) for data_directory in data_directories]
            print_cases([("kiosk: start", HISTORY_SIZES_LABEL, *(kiosk.__enter__ for kiosk in kiosks))], measure_once_s)
            try:
                print_cases(generate_kiosk_cases(kiosks))
            finally:
                for kiosk in kiosks:
                    kiosk.__exit__()
        forget_actions = (
            make_cli_action(data_directory, "forget", "--learner", "Mei", "--yes")
            for data_directory in data_directories
        )
        print_cases([("`forget`", HISTORY_SIZES_LABEL, *forget_actions)], measure_once_s)
    if name_filter in "desk":
        first_sound_s = round(median(footprint.measure_first_audio_s() for _ in range(3)), 2)
        print("At the desk:", {"first_sound_s": first_sound_s} | footprint.measure_idle_usage())


if __name__ == "__main__":
    main()
