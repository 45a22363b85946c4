"""SQLite durability under SIGKILL, concurrent writers, full disks and file corruption."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.support.cli import CLI_COMMAND, REPOSITORY_ROOT, run_cli
from tests.support.learner import REFERENCE_ANSWER, ScriptedLearner
from tests.support.lessons import synthesize_speech

posix_only = pytest.mark.skipif(os.name == "nt", reason="needs fork, mode bits or file size limits")
INCORRECT_SENTENCE = "I want pay by card."


def start_turn_writer(data_directory, *arguments):
    command = [sys.executable, "-m", "tests.support.turn_writer", data_directory / "tutor.db", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, cwd=REPOSITORY_ROOT)


def load_error_counts(data_directory):
    """Check the database's integrity, and return the number of errors for each turn's text."""
    with closing(sqlite3.connect(data_directory / "tutor.db")) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert db.execute("PRAGMA foreign_key_check").fetchall() == []
        query = "SELECT turns.said, count(errors.id) FROM turns LEFT JOIN errors"
        return dict(db.execute(f"{query} ON turn_id = turns.id GROUP BY turns.id"))


@posix_only
def test_200_sigkills_lose_no_acknowledged_turn(data_directory):
    acknowledged_texts = start_turn_writer(data_directory, "kill-writers", 200).communicate()[0].decode().split()
    error_counts = load_error_counts(data_directory)
    assert len(acknowledged_texts) >= 200
    assert set(acknowledged_texts) <= set(error_counts)
    assert set(error_counts.values()) == {1}  # each turn has exactly one error row


def test_concurrent_writers_on_new_database_lose_no_turn(data_directory):
    writers = [start_turn_writer(data_directory, "write-turns", 300) for _ in range(2)]
    acknowledged_texts = [text for process in writers for text in process.communicate()[0].decode().split()]
    assert len(acknowledged_texts) == 600
    assert load_error_counts(data_directory) == dict.fromkeys(acknowledged_texts, 1)


def test_killed_lesson_resumes_at_same_step():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*CLI_COMMAND, "practice", "hotel", "--text"], **pipes) as process:
        print("I'd like to check in.\nNo, I don't.", file=process.stdin, flush=True)
        goals = (line for line in process.stdout if line.startswith("Goal"))
        goal = [next(goals) for _ in range(3)][-1]
        process.kill()
    resumed_output = run_cli("practice", "--text").stdout
    assert "Welcome back" in resumed_output
    assert goal in resumed_output


@posix_only
@pytest.mark.parametrize("max_file_bytes", [0, 60_000])
def test_lesson_continues_with_one_warning_when_disk_is_full(data_directory, max_file_bytes):
    import resource

    ScriptedLearner().type_answers("hotel", INCORRECT_SENTENCE)
    process = subprocess.run(
        [*CLI_COMMAND, "practice", "hotel", "--text", "--fresh"],
        input="I'd like to check in.\nNo, I don't.\nTwo nights.\n",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes)),
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0
    assert process.stderr == ""
    assert process.stdout.count("Tutor:") == 4
    assert process.stdout.count("not being saved") == 1
    assert "Saved:" not in process.stdout
    assert load_error_counts(data_directory)[INCORRECT_SENTENCE] == 1


def test_saving_resumes_when_database_becomes_writable():
    def set_query_only(setting):
        return lambda session: session.turn_repository.db.execute(f"PRAGMA query_only = {setting}") and ()

    (learner := ScriptedLearner()).type_answers(
        "hotel", set_query_only("ON"), REFERENCE_ANSWER, REFERENCE_ANSWER, set_query_only("OFF"), INCORRECT_SENTENCE
    )
    assert len(learner.notices) == 1
    assert len(learner.load_progress()["errors"]) == 1


def test_recording_write_failure_sends_one_notice(data_directory):
    (data_directory / "recordings").touch()
    (learner := ScriptedLearner()).speak_answers(
        "hotel", synthesize_speech("I'd like to check in."), synthesize_speech("No, I don't.")
    )
    assert [notice.split(":")[0] for notice in learner.notices] == ["Your recordings are not being saved"]


CORRUPTIONS = {
    "garbage": lambda data: b"not a database" * 100,
    "truncated": lambda data: data[: len(data) // 2],
    "overwritten page": lambda data: data[:-4096] + b"\xff" * 4096,
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corrupt_database_is_reported_and_not_modified(data_directory, corruption):
    ScriptedLearner().type_answers("hotel", INCORRECT_SENTENCE)
    (path := data_directory / "tutor.db").write_bytes(corrupt_content := CORRUPTIONS[corruption](path.read_bytes()))
    for command in ["practice", "hotel", "--text"], ["progress"]:
        process = run_cli(*command, stdin=INCORRECT_SENTENCE)
        assert process.returncode == 1
        assert "is damaged" in process.stderr
    assert path.read_bytes() == corrupt_content


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        (
            "INSERT INTO _sqlite_migrations (migration_set, name) VALUES ('voice_tutor', 'm999')",
            "newer Voice Tutor (format m999)",
        ),
        ("DROP TABLE _sqlite_migrations", "not a Voice Tutor database"),
    ],
)
def test_newer_or_foreign_database_is_rejected_with_its_path(data_directory, statement, message):
    run_cli("learners", "Mei")
    with closing(sqlite3.connect(path := data_directory / "tutor.db")) as db, db:
        db.execute(statement)
    original_content, process = path.read_bytes(), run_cli("practice", "hotel", "--text")
    assert message in process.stderr
    assert str(path) in process.stderr
    assert path.read_bytes() == original_content
