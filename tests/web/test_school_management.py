"""Renaming, moving, merging and archiving learners and classes, on a running kiosk."""

import csv
import io
import re
from collections import Counter

import pytest

from tests.support.cli import query_database
from tests.support.kiosk import get_learner_id
from tests.support.lesson_files import insert_learner
from voice_tutor.storage import merging
from voice_tutor.storage.connection import open_database
from voice_tutor.storage.learners import get_or_create_learner
from voice_tutor.storage.recordings import RecordingStore
from voice_tutor.storage.store import DatabaseError

TWO_ERRORS = "I want check in with two bag."


def create_class(teacher, name):
    return teacher.post("/teacher/classes", data={"name": name}).headers["location"]


def enroll_learner(kiosk, name, class_name=""):
    """Return the learner's signed-in client and id."""
    return kiosk.sign_in_learner(name, class_name), get_learner_id(kiosk, name)


def can_sign_in(kiosk, name, pin="2468"):
    return kiosk.create_client().post("/api/sign-in", json={"name": name, "pin": pin}).is_success


def export_record(teacher, learner_id):
    [record] = teacher.get(f"/teacher/learners/{learner_id}/export.json").json()
    return record


def test_rename_keeps_the_pin_and_rejects_conflicting_or_stale_forms(kiosk):
    teacher, (_, learner_id) = kiosk.sign_in_teacher(), enroll_learner(kiosk, "Rename Lii")
    path, form = f"/teacher/learners/{learner_id}/rename", {"previous_name": "Rename Lii", "student_id": "０７1"}
    assert [teacher.post(path, data=form | {"name": "Rename Li"}).status_code for _ in range(2)] == [303, 303]
    assert (can_sign_in(kiosk, "Rename Li"), can_sign_in(kiosk, "Rename Lii")) == (True, False)
    stale_response = teacher.post(path, data=form | {"name": "Rename <Lee>"})
    assert re.search('value="Rename &lt;Lee&gt;".*changed on another page', stale_response.text, re.S)
    other_path = f"/teacher/learners/{enroll_learner(kiosk, 'Rename Bo')[1]}/rename"
    for fields in {"name": "rename li"}, {"name": "Rename Bo", "student_id": "071"}, {"name": " "}:
        assert teacher.post(other_path, data=fields | {"previous_name": "Rename Bo"}).status_code == 400
    namesake_form = {"previous_name": "Rename Bo", "name": "Rename Li", "student_id": "072"}
    assert teacher.post(other_path, data=namesake_form).status_code == 303
    assert can_sign_in(kiosk, "072")
    assert "Rename Li" in teacher.get("/teacher/learners", params={"q": "071"}).text
    assert teacher.get(path).headers["location"] == f"/teacher/learners/{learner_id}"


def test_restoring_a_class_keeps_individually_archived_learners_archived(kiosk):
    teacher, names = kiosk.sign_in_teacher(), ["Archive An", "Archive Bo", "Archive Cy"]
    (_, an_id), (bo, bo_id), (_, cy_id) = (enroll_learner(kiosk, name, "Archive class") for name in names)
    class_path = create_class(teacher, "Archive class")
    teacher.post("/teacher/learners/archive", data={"learner": an_id})
    with kiosk.open_text_lesson(bo) as lesson:
        teacher.post(f"{class_path}/archive")
        assert lesson.receive_message()["type"] == "signed_out"
    assert bo.get("/api/me").status_code == 401
    assert not can_sign_in(kiosk, "Archive Bo")
    assert "Archive Bo" not in teacher.get("/teacher").text
    assert teacher.post("/teacher/learners/restore", data={"learner": bo_id}).status_code == 409
    move_form = {"learner": [cy_id], "class_id": class_path.rpartition("/")[2]}
    assert teacher.post("/teacher/learners/move", data=move_form).status_code == 409
    assert teacher.post("/teacher/learners/move", data={"learner": [cy_id, 999999], "class_id": 0}).status_code == 409
    assert not can_sign_in(kiosk, "Archive Cy")
    teacher.post("/teacher/learners/move", data=move_form | {"class_id": 0})
    assert can_sign_in(kiosk, "Archive Cy")
    teacher.post(f"{class_path}/restore")
    assert [can_sign_in(kiosk, name) for name in names[:2]] == [False, True]


def test_merged_class_exports_only_its_learners_and_escapes_its_name(kiosk):
    teacher, (client, _) = kiosk.sign_in_teacher(), enroll_learner(kiosk, "Export An", "Export source")
    with kiosk.open_text_lesson(client) as lesson:
        lesson.send_answer("I would like to check in.")
    source_path, target_path = (create_class(teacher, name) for name in ("Export source", "=Export target"))
    assert teacher.get(f"{target_path}/export.json").json() == []
    form = {"target_id": target_path.rpartition("/")[2]}
    assert teacher.post(f"{source_path}/merge", data=form).status_code == 400
    assert teacher.post(f"{target_path}/merge", data=form | {"sure": "on"}).status_code == 409
    assert [teacher.post(f"{source_path}/merge", data=form | {"sure": "on"}).status_code for _ in range(2)] == [303] * 2
    rows = csv.DictReader(io.StringIO(teacher.get(f"{target_path}/export.csv").content.decode("utf-8-sig")))
    assert {(row["learner"], row["class"], row["student_id"]) for row in rows} == {("Export An", "'=Export target", "")}
    response = teacher.get(source_path, headers={"referer": f"{kiosk.url}{target_path}?page=1"})
    assert f'href="{target_path}?page=1">Back' in response.text
    assert 'href="/teacher">Back' in teacher.get(source_path, headers={"referer": "https://example.com/teacher/x"}).text


def test_merged_learner_has_both_histories_and_is_erased_from_copies(kiosk):
    teacher, learner_ids = kiosk.sign_in_teacher(), []
    for name in "Merge Li", "Merge Lee":
        client, learner_id = enroll_learner(kiosk, name)
        learner_ids.append(learner_id)
        with kiosk.open_text_lesson(client) as lesson:
            lesson.send_answer(TWO_ERRORS)
    target_id, source_id = learner_ids
    query = "SELECT folder, day, turns.id FROM turns JOIN learners ON learners.id = learner_id WHERE learner_id = ?"
    directory, day, turn_id = query_database(kiosk.data_directory, query, source_id)[0]
    (recording_path := kiosk.data_directory / f"recordings/{directory}/{day}/{turn_id}.opus").parent.mkdir(parents=True)
    recording_path.write_bytes(b"voice")
    (copy_directory := kiosk.data_directory / "copies" / "before-merge").mkdir(parents=True)
    query_database(kiosk.data_directory, "VACUUM INTO ?", str(copy_directory / "tutor.db"))

    form = {"learner": learner_ids, "keep": target_id}
    assert teacher.post("/teacher/merge", data=form).status_code == 400
    assert [teacher.post("/teacher/merge", data=form | {"sure": "on"}).status_code for _ in range(2)] == [303, 303]
    assert teacher.post("/teacher/merge", data=form | {"sure": "on", "keep": source_id}).status_code == 409
    record = export_record(teacher, target_id)
    assert (len(record["dialogues"]), len(record["cards"])) == (2, 1)
    assert [error["count"] for error in record["errors"]] == [2, 2]
    assert teacher.get(f"/teacher/learners/{target_id}/recordings/{turn_id}").content == b"voice"
    assert client.get("/api/me").status_code == 401
    teacher.post(f"/teacher/learners/{target_id}/delete", data={"sure": "on"})
    assert not recording_path.exists()
    assert b"Merge L" not in (copy_directory / "tutor.db").read_bytes()


def test_merge_covers_new_tables_and_rolls_back_on_failure(tmp_path):
    with open_database(tmp_path / "tutor.db") as db:
        source, target = (get_or_create_learner(db, name, 1) for name in ("Source", "Target"))
        (path := (recordings := RecordingStore(tmp_path)).get_path(source, "2027-01-01", 1)).parent.mkdir(parents=True)
        path.touch()
        db.executescript(f"""
            CREATE TABLE notes (id INTEGER PRIMARY KEY, learner_id REFERENCES learners ON DELETE CASCADE, topic,
                UNIQUE (learner_id, topic));
            CREATE TABLE replies (note_id REFERENCES notes ON DELETE CASCADE);
            INSERT INTO notes VALUES (1, {source.id}, 'a'), (2, {source.id}, 'b'), (3, {target.id}, 'a');
            INSERT INTO replies VALUES (1), (2), (3);
            INSERT INTO drafted_scenes (learner_id, scene, text)
                VALUES ({source.id}, 'x', 'a'), ({target.id}, 'x', 'b');
            CREATE TRIGGER fail BEFORE INSERT ON merged_learners BEGIN SELECT raise(ABORT, 'injected'); END;
        """)
        original_dump = list(db.iterdump())
        with pytest.raises(DatabaseError, match="injected"):
            merging.merge_learners(db, source.id, target.id, recordings)
        assert (list(db.iterdump()), list(tmp_path.rglob("*.opus"))) == (original_dump, [path])
        db.execute("DROP TRIGGER fail")
        merging.merge_learners(db, source.id, target.id, recordings)
        assert db.execute("SELECT id, learner_id FROM notes ORDER BY id").fetchall() == [(2, target.id), (3, target.id)]
        assert Counter(row["note_id"] for row in db["replies"].rows) == {2: 1, 3: 2}
        assert {row["text"] for row in db["drafted_scenes"].rows} == {"a", "b"}


def test_undoing_strikes_in_any_order_restores_the_record_and_the_card_schedule(kiosk):
    import fsrs

    teacher, (client, learner_id) = kiosk.sign_in_teacher(), enroll_learner(kiosk, "Strike An")
    with kiosk.open_text_lesson(client) as lesson:
        lesson.send_answer(TWO_ERRORS)
    schedule = fsrs.Scheduler().review_card(fsrs.Card(), fsrs.Rating.Easy)[0]
    with open_database(kiosk.data_directory / "tutor.db") as db, db.atomic():
        query = "UPDATE cards SET reviews = 1, schedule = ?, due = ? WHERE learner_id = ?"
        db.execute(query, [schedule.to_json(), schedule.due.timestamp(), learner_id])
    original_record = export_record(teacher, learner_id)
    page = teacher.get(f"/teacher/learners/{learner_id}").text
    assert "<b>At the hotel</b>" in page
    first_path, second_path = re.findall(r'action="([^"]*)/strike"', page)
    for undo_paths in [first_path, first_path, second_path], [second_path, first_path]:
        for path in first_path, second_path:
            teacher.post(f"{path}/strike")
        assert export_record(teacher, learner_id)["cards"] == []
        assert {teacher.post(f"{path}/undo").status_code for path in undo_paths} == {303}
        assert export_record(teacher, learner_id) == original_record
    assert "在酒店" in teacher.get(f"/teacher/learners/{learner_id}/charts", headers={"accept-language": "zh"}).text


def test_teacher_frees_a_seat_and_unlocks_a_learner(kiosk):
    teacher, (client, learner_id) = kiosk.sign_in_teacher(), enroll_learner(kiosk, "Seat An")
    with kiosk.open_text_lesson(client) as lesson:
        path = f"/teacher/seats/{learner_id}/free"
        form = {"connection_id": re.search(rf'{path}.*? value="(\d+)"', teacher.get("/teacher/now").text)[1]}
        assert teacher.post(path, data={"connection_id": "1"}).status_code == 409
        assert [teacher.post(path, data=form).status_code for _ in range(2)] == [303, 303]
        assert lesson.receive_message()["type"] == "signed_out"
    assert client.get("/api/me").status_code == 401
    unlock_path = f"/teacher/learners/{learner_id}/unlock"
    for _ in range(5):
        assert unlock_path not in teacher.get("/teacher/now").text
        can_sign_in(kiosk, "Seat An", "0000")
    assert not can_sign_in(kiosk, "Seat An")
    assert unlock_path in teacher.get("/teacher/now").text
    teacher.post(unlock_path)
    assert can_sign_in(kiosk, "Seat An")


def test_class_page_is_sorted_by_student_number(kiosk):
    with open_database(kiosk.data_directory / "tutor.db") as db:
        for name, student_id in ("Sorted A", "S10"), ("Sorted B", "S9"), ("Sorted C", "S8"):
            _, class_id = insert_learner(db, name, "Numbered", student_id)
    page_text = kiosk.sign_in_teacher().get(f"/teacher/classes/{class_id}").text
    assert re.findall(r">Sorted (\w)<", page_text) == ["C", "B", "A"]
