"""Text lessons over the WebSocket of a running kiosk."""

import sqlite3
import time
from contextlib import closing

from tests.support.cli import query_database, wait_until
from tests.support.kiosk import read_database_bytes
from tests.support.transcripts import ADVANCED_ANSWERS
from voice_tutor.storage.connection import open_database
from voice_tutor.storage.erasure import delete_learner
from voice_tutor.storage.learners import find_learner


def test_typed_answer_resumes_paused_lesson(kiosk):
    with kiosk.open_text_lesson(kiosk.sign_in_learner()) as lesson:
        assert lesson.send_message(type="command", command="pause")["mode"] == "paused"
        assert lesson.send_answer("I'd like to check in.")["action"] == "continue"


def test_completed_lesson_has_summary_and_its_error_is_reviewed(kiosk):
    learner = kiosk.sign_in_learner("Fei")
    with kiosk.open_text_lesson(learner) as lesson:
        turn = lesson.send_answer("I want check in.")
        assert ["new", "to"] in turn["correction"]["changes"]
        while "summary" not in turn:
            time.sleep(0.11)
            turn = lesson.send_message(type="command", command="skip")
        assert len(turn["summary"]["corrections"]) == 1
        assert lesson.receive_message() == {"type": "end"}
    with kiosk.open_text_lesson(learner, is_resuming=True) as lesson:
        assert lesson.first_message == {"type": "end"}
    with kiosk.open_text_lesson(learner, scene=None) as lesson:
        assert "I want check in" in str(lesson.first_message["lines"])


def test_second_connection_takes_over_lesson(kiosk):
    learner = kiosk.sign_in_learner("Gao")
    with kiosk.open_text_lesson(learner) as first_lesson:
        step = first_lesson.send_answer("I'd like to check in.")["step"]
        with kiosk.open_text_lesson(learner) as second_lesson:
            assert first_lesson.receive_message()["type"] == "elsewhere"
            assert second_lesson.first_message["step"] == step


def test_external_write_lock_delays_only_saving(kiosk):
    learner, other_learner, teacher = kiosk.sign_in_learner("Lan"), kiosk.sign_in_learner(), kiosk.sign_in_teacher()
    answer = "I want check in before the lock ends."
    with (
        kiosk.open_text_lesson(learner) as lesson,
        closing(sqlite3.connect(kiosk.data_directory / "tutor.db", timeout=60)) as other_program,
    ):
        other_program.execute("BEGIN IMMEDIATE")
        turn = lesson.send_answer(answer)
        assert turn["is_save_unconfirmed"]
        assert "is_final" not in turn
        assert [learner.get(path).status_code for path in ("/", "/api/me")] == [200, 200]
        assert teacher.get("/teacher").status_code == 200
        with kiosk.open_text_lesson(other_learner) as other_lesson:
            assert other_lesson.send_answer("I'd like to check in.")["action"] == "continue"
        other_program.rollback()
        wait_until(lambda: query_database(kiosk.data_directory, "SELECT 1 FROM turns WHERE said = ?", answer), 30)
        assert lesson.send_answer("Yes, I have a reservation.")["is_final"]


def test_resumed_lesson_has_every_turn_with_its_correction_and_help(kiosk):
    learner = kiosk.sign_in_learner("Ning")
    with kiosk.open_text_lesson(learner) as lesson:
        turns = [lesson.first_message, lesson.send_answer("Hello there. I want check in.")]
        for command in ["meaning", *["again"] * 9]:
            time.sleep(0.11)
            turns.append(lesson.send_message(type="command", command=command))
    assert turns[1]["correction"]
    assert turns[2]["help"]
    for _ in range(2):  # the first resume's greeting must not appear in the second
        with kiosk.open_text_lesson(learner) as lesson:
            restored_turns = lesson.lesson_message["stored_turns"]
        for field in "learner_text", "correction", "help", "reference_clip":
            assert [turn.get(field) for turn in restored_turns] == [turn.get(field) for turn in turns]


def test_guest_is_erased_on_sign_out(kiosk):
    guest = kiosk.sign_in_learner()
    with kiosk.open_text_lesson(guest) as lesson:
        lesson.send_answer("I want check in with my quokka.")
        assert b"quokka" in read_database_bytes(kiosk)
        guest.post("/api/sign-out")
        assert lesson.receive_message() == {"type": "signed_out"}
    assert b"quokka" not in read_database_bytes(kiosk)


def test_learner_deleted_by_another_process_is_signed_out(kiosk):
    with (
        kiosk.open_text_lesson(kiosk.sign_in_learner("Han")) as lesson,
        open_database(kiosk.data_directory / "tutor.db") as db,
    ):
        delete_learner(db, find_learner(db, "Han"))
        assert lesson.receive_message() == {"type": "signed_out"}


def test_placement_ends_with_a_level_in_both_languages(kiosk):
    learner = kiosk.sign_in_learner("Ping")
    with kiosk.open_text_lesson(learner, scene=None, talk={"is_placement": True}) as lesson:
        lesson.send_answer(" ".join(ADVANCED_ANSWERS[:2]))
        lesson.send_answer(" ".join(ADVANCED_ANSWERS[2:4]))
        placement = lesson.send_answer("Goodbye.")["summary"]["placement"]
    assert placement["level"] == learner.get("/api/me").json()["level"] == "B1"
    assert all(text["en"] and text["native"] for text in placement["texts"])
