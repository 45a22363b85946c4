"""The `backup` and `restore` commands, and read-only data directories."""

import json
import os
import shutil
import sqlite3
import subprocess
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.support.cli import CLI_COMMAND, find_files_containing, query_database, run_cli, wait_until
from tests.support.learner import ScriptedLearner
from tests.support.lessons import synthesize_speech
from voice_tutor.storage import learners
from voice_tutor.storage.connection import open_database
from voice_tutor.storage.recordings import RecordingStore

INCORRECT_SENTENCE = "I want pay by card."
CLIENT_COUNT = 16


def export_records(data_directory, path):
    process = run_cli("export", path, "--all", env={"VOICE_TUTOR_HOME": str(data_directory)})
    assert process.returncode == 0, process.stderr
    return json.loads(path.read_bytes())


def read_user_files(data_directory):
    paths = [*data_directory.glob("recordings/*/*/*"), *data_directory.glob("*/*.toml"), *data_directory.glob("*.toml")]
    return {path.relative_to(data_directory): path.read_bytes() for path in paths}


def list_learner_names():
    return [learner["name"] for learner in json.loads(run_cli("learners", "--json").stdout)]


def test_restore_into_new_directory_reproduces_every_file(data_directory, tmp_path):
    ScriptedLearner("梅").speak_answers("hotel", synthesize_speech(INCORRECT_SENTENCE))
    run_cli("scenes", "new", "bank")
    (data_directory / "languages").mkdir()
    (data_directory / "languages/es.toml").write_text('summary = "Resumen"')
    (data_directory / "config.toml").write_text("recording_days = 90")
    assert run_cli("backup", archive := tmp_path / "备份.zip").returncode == 0
    target_directory = tmp_path / "new" / "data"
    assert run_cli("restore", archive, env={"VOICE_TUTOR_HOME": str(target_directory)}).returncode == 0
    assert len(read_user_files(data_directory)) == 4
    assert read_user_files(target_directory) == read_user_files(data_directory)
    assert export_records(target_directory, tmp_path / "a.json") == export_records(data_directory, tmp_path / "b.json")
    if os.name != "nt":
        assert {path.stat().st_mode & 0o077 for path in [archive, *target_directory.rglob("*")]} == {0}


@pytest.mark.parametrize("source", ["command", "page"])
def test_backup_during_lessons_has_every_acknowledged_turn_and_no_guest_data(kiosk, tmp_path, source):
    acknowledged_texts, is_stopped = [], threading.Event()

    def send_answers(index, client):
        with kiosk.open_text_lesson(client) as lesson:
            for turn_index in range(6):
                lesson.send_answer(text := f"My dog {source} {index} has {turn_index} fleas.")
                acknowledged_texts.append(text)
                if is_stopped.is_set():
                    return

    clients = [kiosk.sign_in_learner(f"Client {source} {index}") for index in range(CLIENT_COUNT)]
    with kiosk.open_text_lesson(kiosk.sign_in_learner()) as guest_lesson, ThreadPoolExecutor(CLIENT_COUNT) as executor:
        guest_lesson.send_answer("I want check in with my wombat.")
        results = executor.map(send_answers, range(CLIENT_COUNT), clients)
        wait_until(lambda: len(acknowledged_texts) >= CLIENT_COUNT)
        expected, archive = set(acknowledged_texts), tmp_path / "live.zip"
        if source == "page":
            archive.write_bytes(kiosk.sign_in_teacher().get("/teacher/backup").content)
        else:
            run_cli("backup", archive, env={"VOICE_TUTOR_HOME": str(kiosk.data_directory)})
        is_stopped.set()
        list(results)
    target_directory = tmp_path / "restored"
    run_cli("restore", archive, env={"VOICE_TUTOR_HOME": str(target_directory)})
    assert expected - {text for (text,) in query_database(target_directory, "SELECT said FROM turns")} == set()
    assert find_files_containing(target_directory, "wombat") == []


def test_backup_waits_for_pending_recording(data_directory, tmp_path):
    with open_database(data_directory / "tutor.db") as db:
        learner = learners.get_or_create_learner(db, "Mei", 1.0)
    with closing(RecordingStore(data_directory / "recordings")) as recordings:
        recordings._writer.submit(threading.Event().wait, 5)
        recordings.save_recording(learner, "2027-01-01", 7, synthesize_speech("Hello."))
        run_cli("backup", archive := tmp_path / "backup.zip")
    assert f"recordings/{learner.recording_directory}/2027-01-01/7.opus" in zipfile.ZipFile(archive).namelist()


def test_restore_requires_confirmation_keeps_replaced_data_and_ignores_stale_wal(data_directory, tmp_path):
    run_cli("learners", "Mei")
    run_cli("backup", archive := tmp_path / "backup.zip")
    with open_database(data_directory / "tutor.db") as db:
        learners.get_or_create_learner(db, "Later", 2.0)
        assert "is in use" in run_cli("restore", archive, "--yes").stderr
        stale_wal = (data_directory / "tutor.db-wal").read_bytes()
    (data_directory / "tutor.db-wal").write_bytes(stale_wal)
    assert "Nothing was restored" in run_cli("restore", archive, stdin="n\n").stderr
    assert run_cli("restore", archive, stdin="y\n").returncode == 0
    assert list_learner_names() == ["Mei"]
    [replaced_directory] = data_directory.glob("copies/*")
    assert query_database(replaced_directory, "SELECT name FROM learners ORDER BY id") == [("Mei",), ("Later",)]


def test_restore_replaces_corrupt_database(data_directory, tmp_path):
    run_cli("learners", "Mei")
    run_cli("backup", archive := tmp_path / "backup.zip")
    (data_directory / "tutor.db").write_bytes(corrupt_content := b"not a database" * 100)
    assert "is damaged" in run_cli("backup", archive).stderr
    assert run_cli("restore", archive, "--yes").returncode == 0
    assert list_learner_names() == ["Mei"]
    assert [path.read_bytes() for path in data_directory.glob("copies/*/tutor.db")] == [corrupt_content]


def write_zip(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


INVALID_ARCHIVES = {
    "truncated": (lambda path: os.truncate(path, path.stat().st_size // 2), "not a whole backup"),
    "corrupt bytes": (
        lambda path: path.write_bytes(path.read_bytes()[:99] + b"xx" + path.read_bytes()[101:]),
        "cannot be read",
    ),
    "other files": (lambda path: write_zip(path, {"notes.txt": "x"}), "not a whole backup"),
    "parent path": (lambda path: write_zip(path, {"tutor.db": "", "../escaped": "x"}), "not a whole backup"),
    "corrupt database": (lambda path: write_zip(path, {"tutor.db": "x" * 2000}), "is damaged"),
    "missing": (os.remove, "No such file"),
}


@pytest.mark.parametrize("name", INVALID_ARCHIVES)
def test_invalid_archive_is_rejected_without_changing_data(data_directory, tmp_path, name):
    corrupt_archive, message = INVALID_ARCHIVES[name]
    run_cli("learners", "Mei")
    run_cli("backup", archive := tmp_path / "backup.zip")
    corrupt_archive(archive)
    assert message in run_cli("restore", archive, "--yes").stderr
    assert list_learner_names() == ["Mei"]
    assert list(data_directory.glob("copies/*")) == []


@pytest.mark.skipif(os.name == "nt", reason="needs mode bits")
@pytest.mark.parametrize("has_wal", [False, True])
def test_read_only_directory_supports_progress_export_and_backup(data_directory, tmp_path, has_wal):
    ScriptedLearner().type_answers("hotel", "Hello.")
    with closing(sqlite3.connect(data_directory / "tutor.db")) as reader:
        if has_wal:  # an open connection keeps the next lesson in the write-ahead log
            reader.execute("SELECT count(*) FROM turns").fetchall()
        ScriptedLearner().type_answers("hotel", INCORRECT_SENTENCE)
        subprocess.run(["cp", "-r", data_directory, read_only_directory := tmp_path / "read-only"], check=True)
    (read_only_directory / "tutor.db-shm").unlink(missing_ok=True)
    subprocess.run(["chmod", "-R", "a-w", read_only_directory], check=True)
    prefix = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    if prefix and not shutil.which("setpriv"):
        pytest.skip("root can write anywhere")

    def run_command(*arguments):
        env = os.environ | {"VOICE_TUTOR_HOME": str(read_only_directory)}
        return subprocess.check_output([*prefix, *CLI_COMMAND, *arguments], env=env)

    names = sorted(path.name for path in read_only_directory.iterdir())
    assert json.loads(run_command("progress", "--json"))["lessons"] == 2
    run_command("export", tmp_path / "all.csv")
    assert INCORRECT_SENTENCE in (tmp_path / "all.csv").read_text("utf-8")
    run_command("backup", tmp_path / "backup.zip")
    run_cli("restore", tmp_path / "backup.zip", "--yes")
    assert query_database(data_directory, "SELECT count(*) FROM lessons") == [(2,)]
    assert sorted(path.name for path in read_only_directory.iterdir()) == names
