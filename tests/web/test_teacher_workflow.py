"""Workflows that span enrollment, classes, the scene editor, assignments and lesson files."""

import html
import io
import re
import sqlite3
from contextlib import closing
from zipfile import ZipFile

from python_calamine import CalamineWorkbook

from tests.support.cli import query_database
from tests.support.kiosk import assign_to_class, get_class_id, get_learner_id, read_database_bytes, wait_for_slips
from tests.support.lesson_files import build_manifest, zip_manifest
from tests.web.test_hand_in import upload_files

HOTEL_FORM = {"subject": "scene:hotel", "start_date": "2020-01-01"}


def create_learner_with_hand_in(kiosk, name, class_name):
    kiosk.sign_in_learner(name, class_name)
    teacher, learner_id = kiosk.sign_in_teacher(), get_learner_id(kiosk, name)
    teacher.post(upload_files(teacher, zip_manifest(build_manifest(name))), data={"learner_0": learner_id})
    return learner_id


def test_marks_and_hand_ins_survive_merging_and_archiving_until_erasure(kiosk, tmp_path):
    teacher = kiosk.sign_in_teacher()
    learner_ids = [create_learner_with_hand_in(kiosk, f"Term Wu {key}", f"Term {key}") for key in "AB"]
    source_class_id, class_id = (get_class_id(kiosk, f"Term {key}") for key in "AB")
    for key, learner_id in zip("AB", learner_ids, strict=True):
        path = assign_to_class(kiosk, f"Term {key}", **HOTEL_FORM)
        assert re.search("1 of 1.*Handed in", teacher.get(path).text, re.S)
        teacher.post(f"{path}/learners/{learner_id}", data={"value": key, "comment": f"Term comment {key}."})
    assign_to_class(kiosk, "Term A", subject="scene:train")

    teacher.post(f"/teacher/classes/{source_class_id}/merge", data={"target_id": class_id, "sure": "on"})
    assert re.search("2 of 2.*>A</a>.*>B</a>", teacher.get(path).text, re.S)
    teacher.post("/teacher/merge", data={"learner": learner_ids, "keep": learner_id, "sure": "on"})
    teacher.post(f"/teacher/classes/{class_id}/archive")
    [record] = teacher.get(f"/teacher/learners/{learner_id}/export.json").json()
    assert [(item["subject"], item["mark"], item["comment"]) for item in record["assignments"]] == [
        ("hotel", "B", "Term comment B.\n(A) Term comment A."),
        ("train", "", ""),
    ]
    assert [bool(lesson["handed_in_at"]) for lesson in record["dialogues"]] == [True, True]
    workbook = CalamineWorkbook.from_filelike(
        io.BytesIO(teacher.get(f"/teacher/classes/{class_id}/grades.xlsx").content)
    )
    assert workbook.get_sheet_by_name("Marks", load_merged_cells=False).to_python()[1:] == [
        ["", "Term Wu B", "B", "Not started"]
    ]
    assert "1 of 1" in teacher.get(f"/teacher/classes/{class_id}/teach-next").text

    backup_path = ZipFile(io.BytesIO(teacher.get("/teacher/backup").content)).extract("tutor.db", tmp_path)
    with closing(sqlite3.connect(backup_path)) as backup:
        assert backup.execute("SELECT value FROM marks WHERE learner_id = ?", [learner_id]).fetchall() == [("B",)]

    slips_redirect = teacher.post("/teacher/learners", data={"name": "Term Wu B", "pin": "9753", "move": "on"})
    assert "Term Wu B" in wait_for_slips(teacher, slips_redirect).text
    query = "SELECT class_id, is_archived FROM learners WHERE id = ?"
    assert query_database(kiosk.data_directory, query, learner_id) == [(None, 0)]
    teacher.post(f"/teacher/learners/{learner_id}/delete", data={"sure": "on"})
    assert "Term Wu B" not in wait_for_slips(teacher, slips_redirect).text
    assert not re.search(b"Term Wu|Term comment", read_database_bytes(kiosk))


def test_every_link_from_a_class_opens_in_chinese_and_shows_titles(kiosk):
    teacher, learner_id = kiosk.sign_in_teacher(), create_learner_with_hand_in(kiosk, "Link Xu", "Links")
    class_path = f"/teacher/classes/{get_class_id(kiosk, 'Links')}"
    assignment_path = assign_to_class(kiosk, "Links", **HOTEL_FORM)
    own_paths = class_path, assignment_path, f"/teacher/learners/{learner_id}", "/teacher/scenes/hotel"
    teacher.headers["accept-language"] = "zh"
    pending_paths, visited_paths = {"/teacher"}, set()
    while pending_paths:
        visited_paths.add(path := pending_paths.pop())
        response = teacher.get(path).raise_for_status()
        if path.endswith("/charts") or not response.headers["content-type"].startswith("text/html"):
            continue
        assert '<html lang="zh">' in response.text, path
        assert not re.search(r">\s*hotel\b", response.text), path
        links = set(map(html.unescape, re.findall(r'(?:href|src)="(/(?:teacher|static)[^"#]*)', response.text)))
        for link in links - visited_paths:
            row_path = re.match(r"/teacher/(classes|assignments|learners|scenes)/[^/?]+", link)
            if not row_path or row_path[0] in own_paths:  # other tests' rows are skipped
                pending_paths.add(link)
    expected_paths = {f"{class_path}/{name}" for name in ("assignments", "teach-next", "slips", "grades.xlsx")}
    assert {
        *own_paths,
        *expected_paths,
        f"{assignment_path}/learners/{learner_id}",
        "/teacher/hand-in",
    } <= visited_paths


def test_infrequent_error_that_is_due_is_not_described_as_excluded_from_review(kiosk):
    learner_id = create_learner_with_hand_in(kiosk, "Rare Ma", "Rare")
    page = kiosk.sign_in_teacher().get(f"/teacher/learners/{learner_id}").text
    assert re.search("<b>1</b>to review.*<td>only occasionally</td>", page, re.S)
