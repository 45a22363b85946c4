"""The assignment, marking and grade sheet routes on a running kiosk."""

import io
import json
import re
import time
import zipfile

import pytest
from python_calamine import CalamineWorkbook

from tests.support.kiosk import assign_to_class, get_class_id, get_learner_id, read_database_bytes
from voice_tutor.content.scene_catalog import SceneCatalog
from voice_tutor.storage.connection import open_database
from voice_tutor.web.teacher.assignment_views import STATUS_LABELS
from voice_tutor.web.teacher.grade_sheet import DETAIL_HEADINGS
from voice_tutor.web.teacher.rendering import load_translations

PAST_DATES = {"start_date": "2020-01-01", "due_date": "2020-01-02"}


def execute_sql(kiosk, statement, *parameters):
    with open_database(kiosk.data_directory / "tutor.db") as db, db.atomic():
        db.execute(statement, parameters)


def insert_handed_in_lesson(kiosk, learner_id):
    """Insert a finished hotel lesson of 20 words in 10 s, which reaches the scene's first goal."""
    common = {"learner_id": learner_id, "at": (now := time.time()), "day": "2027-01-01", "words": 20}
    with open_database(kiosk.data_directory / "tutor.db") as db:
        lesson = {"learner_id": learner_id, "kind": "scene", "scene": "hotel", "seed": 0, "trap_for": ""}
        lesson |= {"started": now, "updated": now, "handed_in_at": now, "completed": 1, "answered": 1}
        turn = {"lesson_id": db["lessons"].insert(lesson).last_pk, "step": "greet", "said": "Hello.", "spoken_s": 12}
        turn |= {"model_sentence": "", "action": "scene_end", "reply": "Bye."}
        turn["unaided_steps"] = json.dumps(SceneCatalog().load_scene("hotel").can_do[0].steps)
        delivery = {"turn_id": db["turns"].insert(common | turn).last_pk, "own": 1, "start_s": 1, "talk_s": 10}
        db["deliveries"].insert(
            common | delivery | {"pauses": 1, "longest_run": 9, "pronunciation": 77, "flagged": "[]"}
        )


def list_assignments(client):
    return [(item["subject"], item["to_do"], item["mark"]) for item in client.get("/api/me").json()["assignments"]]


def test_assignment_follows_the_class_and_a_mark_survives_a_move_and_an_edit_until_erasure(kiosk):
    teacher, mover = kiosk.sign_in_teacher(), kiosk.sign_in_learner("Mover", "Move A")
    path = assign_to_class(kiosk, "Move A", subject="scene:hotel")
    assign_to_class(kiosk, "Move A", subject="scene:train")
    joiner = kiosk.sign_in_learner("Joiner", "Move A")
    assert list_assignments(joiner) == [("hotel", True, ""), ("train", True, "")]
    work_path = f"{path}/learners/{(mover_id := get_learner_id(kiosk, 'Mover'))}"
    assert teacher.post(work_path, data={"value": "A-", "comment": "Mind the vowels."}).status_code == 303
    assert teacher.post(path, data={"requirement": "mastered", **PAST_DATES}).status_code == 303
    stale_edit = teacher.post(path, data={"due_date": "2099-01-01"})
    assert (stale_edit.status_code, 'value="2099-01-01"' in stale_edit.text) == (409, True)

    kiosk.sign_in_learner("Stayer", "Move B")
    other_path = assign_to_class(kiosk, "Move B", subject="topic:food")
    assert teacher.get(f"{other_path}/learners/{mover_id}").status_code == 404
    execute_sql(kiosk, "UPDATE learners SET class_id = ? WHERE id = ?", get_class_id(kiosk, "Move B"), mover_id)
    assert list_assignments(mover) == [("hotel", False, "A-"), ("food", True, "")]
    assert re.search(r"0 of 1.*Mover.*Left the class", teacher.get(path).text, re.S)
    execute_sql(kiosk, "UPDATE learners SET is_archived = 1 WHERE name = 'Joiner'")
    assert "0 of 0" in teacher.get(path).text
    assert teacher.post(f"{path}/delete", data={"mark_count": 0}).status_code == 409
    assert mover.get("/api/export.json").json()[0]["assignments"][0]["comment"] == "Mind the vowels."

    teacher.post(f"/teacher/learners/{mover_id}/delete", data={"sure": "on"})
    assert b"Mind the vowels" not in read_database_bytes(kiosk)
    assert [teacher.post(f"{path}/delete").status_code for _ in range(2)] == [303, 303]
    assert teacher.get(path).status_code == 404


def test_individual_assignment_is_withdrawn_unless_it_is_marked_or_unlisted(kiosk):
    teacher, solo = kiosk.sign_in_teacher(), kiosk.sign_in_learner("Solo")
    learner_path = f"/teacher/learners/{(learner_id := get_learner_id(kiosk, 'Solo'))}"
    for subject in "scene:hotel", "scene:hotel", "placement:", "topic:food":
        teacher.post(f"{learner_path}/assignments", data={"subject": subject})
    hotel_id, placement_id, _ = re.findall(r'name="listed" value="(\d+)"', teacher.get(learner_path).text)
    teacher.post(f"/teacher/assignments/{hotel_id}/learners/{learner_id}", data={"value": "9"})
    form = {"listed": [hotel_id, placement_id]}
    assert teacher.post(f"{learner_path}/assignments/withdraw", data=form).status_code == 409
    teacher.post(f"{learner_path}/assignments/withdraw", data=form | {f"keep_{hotel_id}": "hotel"})
    assert list_assignments(solo) == [("hotel", True, "9"), ("food", True, "")]


def test_form_errors_are_in_chinese_keep_the_input_and_store_nothing(kiosk):
    teacher, learner = kiosk.sign_in_teacher(), kiosk.sign_in_learner("Typo", "Typos")
    teacher.headers["accept-language"] = "zh"
    class_path = f"/teacher/classes/{get_class_id(kiosk, 'Typos')}/assignments"
    work_path = f"{assign_to_class(kiosk, 'Typos', subject='scene:hotel')}/learners/{get_learner_id(kiosk, 'Typo')}"
    for path, form, kept_text in (
        (class_path, {"subject": "scene:nowhere", "due_date": "2099-01-01"}, "2099-01-01"),
        (class_path, {"subject": "topic:food", "minutes": "²"}, 'data-kind="topic" selected'),
        (class_path, {"subject": "scene:train", "due_date": "9999-12-31"}, "9999-12-31"),
        (class_path, {"subject": "scene:train", "due_date": "2020-01-01"}, "2020-01-01"),
        (work_path, {"comment": "x" * 1001}, "x" * 1001),
    ):
        response = teacher.post(path, data=form)
        assert response.status_code == 400
        assert re.search('role="alert">[\u4e00-\u9fff]', response.text)
        assert kept_text in response.text
    assert list_assignments(learner) == [("hotel", True, "")]


@pytest.mark.fast
def test_labels_outside_templates_have_translations():
    assert {*STATUS_LABELS.values(), *DETAIL_HEADINGS} <= set(load_translations())


def test_grade_sheet_keeps_text_as_text_and_has_the_metrics(kiosk):
    teacher, formula = kiosk.sign_in_teacher(), '=HYPERLINK("x")'
    for name, student_id in ("欧阳娜", "0070"), (formula, "0071"):
        kiosk.sign_in_learner(name, "成绩/班")
        execute_sql(kiosk, "UPDATE learners SET student_id = ? WHERE name = ?", student_id, name)
    path = assign_to_class(kiosk, "成绩/班", subject="scene:hotel", **PAST_DATES)
    assign_to_class(kiosk, "成绩/班", subject="placement:")
    insert_handed_in_lesson(kiosk, learner_id := get_learner_id(kiosk, "欧阳娜"))
    teacher.post(f"{path}/learners/{learner_id}", data={"value": "85.5", "comment": "=1+1"})
    assert re.search(
        "120 words a minute.*77 / 100.*0 min 12 s", teacher.get(f"{path}/learners/{learner_id}").text, re.S
    )
    file = io.BytesIO(teacher.get(f"/teacher/classes/{get_class_id(kiosk, '成绩/班')}/grades.xlsx").content)
    workbook = CalamineWorkbook.from_filelike(file)
    assert workbook.get_sheet_by_name("Marks", load_merged_cells=False).to_python() == [
        ["Student number", "Name", "At the hotel\n2020-01-02", "Find your level"],
        ["0070", "欧阳娜", 85.5, "Not started"],
        ["0071", formula, "Not started · Late", "Not started"],
    ]
    details = workbook.get_sheet_by_name("Details", load_merged_cells=False).to_python()[1]
    goal_count = len(SceneCatalog().load_scene("hotel").can_do)
    assert (details[4], details[6:]) == ("Done · Late · Handed in", [85.5, "=1+1", 1, goal_count, 20, 0, 120, 77, 12])
    with zipfile.ZipFile(file) as archive:
        assert not any(b"<f>" in archive.read(name) for name in archive.namelist())
