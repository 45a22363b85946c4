"""Erasure of learners from all files and copies, and isolation of each learner's rows."""

import re
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlite_utils import Database

from tests.support.cli import find_files_containing, list_recordings, query_database, run_cli, run_cli_json, wait_until
from tests.support.kiosk import KioskProcess
from tests.support.learner import ScriptedLearner
from tests.support.lessons import synthesize_speech
from tests.support.mock_llm import make_reply_handler, open_llm_harness
from voice_tutor.domain.events import ReviewOutcome
from voice_tutor.storage import auth_sessions, erasure, learners, review_cards
from voice_tutor.storage.connection import open_database
from voice_tutor.storage.migrations import migrations
from voice_tutor.storage.recordings import RecordingStore

PRIVATE_WORDS = "Zebulon", "quokka"


def create_old_database(data_directory, stop_before="m005_stable_ids"):
    with closing(Database(data_directory / "tutor.db")) as db:
        migrations.apply(db, stop_before=stop_before)
        for name in "Zebulon", "Bo":
            db["learners"].insert({"key": name.lower(), "name": name, "last_seen": 1})


@pytest.mark.parametrize("migration", ["m002_calls", "m003_kiosk", "m005_stable_ids"])
def test_migration_keeps_copy_in_old_schema(data_directory, migration):
    create_old_database(data_directory, migration)
    assert "Zebulon" in run_cli("learners").stdout
    run_cli("learners")
    [copy_directory] = data_directory.glob("copies/*")
    assert query_database(copy_directory, "SELECT count(*) FROM learners") == [(2,)]
    query = "SELECT count(*) FROM _sqlite_migrations WHERE name = ?"
    assert query_database(copy_directory, query, migration) == [(0,)]
    assert query_database(data_directory, query, migration) == [(1,)]


def test_delete_during_export_erases_learner_from_every_file_and_copy(data_directory, tmp_path):
    create_old_database(data_directory)
    ScriptedLearner("Zebulon").speak_answers("hotel", synthesize_speech("I'd like to check in."))
    for index in range(5):
        ScriptedLearner("Zebulon").type_answers("hotel", f"I want pay by quokka {index}.")
        ScriptedLearner("Bo").type_answers("hotel", f"I want pay by card {index}.")
    run_cli("backup", archive := tmp_path / "backup.zip")
    run_cli("restore", archive, "--yes")
    assert len(find_files_containing(data_directory, *PRIVATE_WORDS)) == 3
    with KioskProcess(data_directory) as kiosk, ThreadPoolExecutor(1) as executor:
        with closing(sqlite3.connect(data_directory / "tutor.db")) as reader:
            reader.execute("BEGIN")  # a read transaction, as a long export holds
            reader.execute("SELECT count(*) FROM turns").fetchall()
            delete_future = executor.submit(
                kiosk.sign_in_teacher().post, "/teacher/learners/1/delete", data={"sure": "on"}
            )
            wait_until(lambda: query_database(data_directory, "SELECT name FROM learners") == [("Bo",)])
        assert delete_future.result().status_code == 303
        assert find_files_containing(data_directory, *PRIVATE_WORDS) == []
        assert list(data_directory.rglob("*.opus")) == []
    assert len(find_files_containing(data_directory, "by card 4")) == 2


def test_interrupted_erasure_is_finished_by_next_lesson(data_directory):
    ScriptedLearner("Zebulon").speak_answers("hotel", synthesize_speech("I'd like to check in."))
    with open_database(data_directory / "tutor.db") as db:
        erasure.delete_learner(db, learners.find_learner(db, "Zebulon"))
    assert len(list(data_directory.rglob("*.opus"))) == 1
    ScriptedLearner("Bo").type_answers("hotel")
    assert list(data_directory.rglob("*.opus")) == []
    assert query_database(data_directory, "SELECT * FROM erasures") == []


def test_forget_erases_learner_who_exists_only_in_copy(data_directory, tmp_path):
    run_cli("learners", "Bo")
    run_cli("backup", archive := tmp_path / "backup.zip")
    ScriptedLearner("Zebulon").type_answers("hotel", "I want pay by quokka.")
    run_cli("restore", archive, "--yes")
    assert run_cli("forget", "--learner", "zebulon", "--yes").returncode == 0
    assert find_files_containing(data_directory, *PRIVATE_WORDS) == []
    assert query_database(data_directory, "SELECT name FROM learners") == [("Bo",)]


def test_queued_recording_is_not_written_after_erasure(data_directory):
    with open_database(None) as db:
        learner = learners.get_or_create_learner(db, "Mei", 1.0)
    with closing(RecordingStore(data_directory / "recordings")) as recordings:
        recordings._writer.submit((is_erased := threading.Event()).wait)
        recordings.save_recording(learner, "2027-01-01", 1, synthesize_speech("Hello."))
        RecordingStore(data_directory / "recordings").delete_directory(learner.recording_directory)
        is_erased.set()
    assert list((data_directory / "recordings").iterdir()) == []
    assert recordings.last_error is None


def test_erasing_placeholder_learner_deletes_no_recording(data_directory):
    ScriptedLearner().speak_answers("hotel", synthesize_speech("I'd like to check in."))
    RecordingStore(data_directory / "recordings").delete_directory(learners.PLACEHOLDER_LEARNER.recording_directory)
    assert len(list(data_directory.rglob("*.opus"))) == 1


def test_guests_are_erased_on_kiosk_shutdown(data_directory):
    with KioskProcess(data_directory) as kiosk, kiosk.open_text_lesson(kiosk.sign_in_learner()) as guest_lesson:
        guest_lesson.send_answer("I want check in with my quokka.")
        assert find_files_containing(data_directory, "quokka") != []
    assert find_files_containing(data_directory, "quokka") == []
    assert kiosk.error_log == ""


def test_read_only_commands_do_not_delete_expired_recordings(data_directory, tmp_path):
    ScriptedLearner().set_day(-100).speak_answers("hotel", synthesize_speech("I'd like to check in."))
    for command in ["progress"], ["learners"], ["traces"], ["export", tmp_path / "a.csv"]:
        assert run_cli(*command).returncode == 0
    assert len(list(data_directory.rglob("*.opus"))) == 1


def test_row_ids_are_not_reused_after_erasure(data_directory):
    def get_ids():
        tables = "lessons", "turns", "cards", "errors"
        return {
            (table, row_id)
            for table in tables
            for (row_id,) in query_database(data_directory, f"SELECT id FROM {table}")
        }

    ScriptedLearner("Zebulon").type_answers("hotel", "I want pay by card.")
    old_ids = get_ids()
    run_cli("forget", "--learner", "Zebulon", "--yes")
    ScriptedLearner("Bo").type_answers("hotel", "I want pay by card.")
    assert len(get_ids()) == len(old_ids) == 5
    assert get_ids() & old_ids == set()


def test_card_statements_do_not_modify_another_learners_rows(data_directory):
    ScriptedLearner("Mei").type_answers("hotel", "I want pay by card.")
    original_rows = query_database(data_directory, "SELECT * FROM cards JOIN errors")
    [(card_id, turn_id)] = query_database(data_directory, "SELECT card_id, turn_id FROM errors")
    with open_database(data_directory / "tutor.db") as db:
        other_learner = learners.get_or_create_learner(db, "Bo", 1.0)
        with db.atomic():
            review_cards.record_review(db, other_learner, ReviewOutcome(card_id, "remembered"), 2.0)
            review_cards.record_review(db, other_learner, ReviewOutcome(card_id, "disputed"), 2.0)
            review_cards.delete_turn_errors(db, other_learner, turn_id)
    assert query_database(data_directory, "SELECT * FROM cards JOIN errors") == original_rows


def test_forget_erases_learner_and_keeps_other_learners(data_directory):
    ScriptedLearner("Zebulon").speak_answers("hotel", synthesize_speech("I want book an umbrella."))
    ScriptedLearner("Zebulon").type_answers("hotel", "I want pay by quokka.")
    ScriptedLearner("Bo").speak_answers("hotel", synthesize_speech("I want pay by credit card."))
    assert run_cli("forget", "--learner", "zebulon").returncode == 1  # not confirmed
    assert len(list_recordings(data_directory)) == 2
    assert run_cli("forget", "--learner", "zebulon", stdin="y\n").returncode == 0
    remaining_bytes = b"".join(path.read_bytes() for path in data_directory.rglob("*") if path.is_file()).lower()
    assert not re.search(b"zebulon|quokka|umbrella", remaining_bytes)
    assert len(list_recordings(data_directory)) == 1
    assert run_cli_json("progress")["errors"][0]["count"] == 1


def test_llm_quotas_are_shared_and_not_reset_by_erasing_guests(monkeypatch):
    with open_llm_harness(make_reply_handler(), calls_per_day=2, total_calls_per_day=5) as harness:

        def sign_in_as_guest(db, _name, now):
            token = auth_sessions.create_guest_session(db, now)
            return learners.get_learner(db, auth_sessions.find_session(db, token).learner_id)

        with monkeypatch.context() as patch:
            patch.setattr(learners, "get_or_create_learner", sign_in_as_guest)
            for _ in range(4):
                harness.get_reply("hotel", "nights", "Three nights, please.")
                erasure.delete_learner(harness.db, harness.learner)
        assert len(harness.requests) == 2
        for name in "abcdef":
            harness.get_reply("hotel", "nights", "Three nights, please.", learner_name=name)
        assert len(harness.requests) == 5
