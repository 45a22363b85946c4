"""The teacher's enrollment, assignment, export and deletion routes on a running kiosk."""

import re
import time

import pytest

from tests.support.cli import query_database
from tests.support.kiosk import assign_to_class, get_learner_id, import_class_list, read_database_bytes
from voice_tutor.storage import auth_sessions
from voice_tutor.storage.connection import open_database


def test_teacher_imports_assigns_monitors_deletes_error_exports_and_deletes_learner(kiosk):
    teacher = kiosk.sign_in_teacher()
    roster = "学号;姓名;班级\r\n1;王小明;夜校一班\r\n2;李华;夜校一班\r\n".encode("gbk")
    pins = re.findall(r"<code>(\d+)", import_class_list(teacher, roster).text)
    assert re.findall(r"<code>(\d+)", import_class_list(teacher, roster).text) == pins
    assign_to_class(kiosk, "夜校一班", subject="scene:hotel")
    (ming := kiosk.create_client()).post("/api/sign-in", json={"name": "王小明", "pin": pins[0]})
    assert [scene["to_do"] for scene in ming.get("/api/me").json()["scenes"]] == [1] + [0] * 23
    with kiosk.open_text_lesson(ming) as lesson:
        lesson.send_answer("I want check in with two cousin.")
        assert re.search("王小明.*At the hotel.*typing", teacher.get("/teacher/now").text, re.S)
    heatmap_row = re.search("<th>夜校一班</th>(.*?)</tr>", teacher.get("/teacher").text, re.S)[1]
    assert re.findall(r">([\d.]*)</td>", heatmap_row) == ["", "", "", "", "14.3", "14.3", "", "", "", ""]

    learner_path = f"/teacher/learners/{get_learner_id(kiosk, '王小明')}"
    delete_error_path = re.search(r'action="([^"]*strike)">\s*<span><del>cousin', teacher.get(learner_path).text)[1]
    other_learner_path = delete_error_path.replace(learner_path, f"/teacher/learners/{get_learner_id(kiosk, '李华')}")
    assert teacher.post(other_learner_path).status_code == 404
    assert [teacher.post(delete_error_path).status_code for _ in range(2)] == [303, 303]
    [record] = teacher.get(f"{learner_path}/export.json").json()
    assert [error["type"] for error in record["errors"]] == ["verb_form"]
    assert [card["better"] for card in record["cards"]] == ["I want to check in with two cousin."]
    assert "王小明" in teacher.get("/teacher/export.csv").content.decode("utf-8-sig")

    assert teacher.post(f"{learner_path}/delete").status_code == 400
    teacher.post(f"{learner_path}/delete", data={"sure": "on"})
    assert ming.get("/api/me").status_code == 401
    assert not re.search("王小明|two cousin".encode(), read_database_bytes(kiosk))


def test_reenrollment_keeps_session_and_assignments_and_rejects_duplicate_name(kiosk):
    teacher, wei = kiosk.sign_in_teacher(), kiosk.sign_in_learner("Wei", "A")
    learner_path = f"/teacher/learners/{get_learner_id(kiosk, 'Wei')}"
    teacher.post(f"{learner_path}/assignments", data={"subject": "scene:airport"})
    assign_to_class(kiosk, "A", subject="scene:hotel")
    assert "<code>2468" in import_class_list(teacher, b"Name,Class,PIN\nWei,A,2468").text
    assert "The same person as Wei · A" in import_class_list(teacher, b"Name,Class\nWei,B").text
    assert sum(scene["to_do"] for scene in wei.get("/api/me").json()["scenes"]) == 2
    form = {"replacing": re.search('"replacing" value="(.*?)"', teacher.get(learner_path).text)[1]}
    assert len({teacher.post(f"{learner_path}/pin", data=form).headers["location"] for _ in range(2)}) == 1
    teacher.post("/api/guest")
    assert teacher.get(learner_path).status_code == 401


@pytest.mark.parametrize(
    ("path", "request_options"),
    [
        ("roster", {"files": {"file": "姓名\n王伟\n新同学".encode()}}),
        ("roster", {"files": {"file": "姓名,班级\n王伟,二班\n新同学,二班".encode()}}),
        ("learners", {"data": {"name": "王伟"}}),
        ("learners", {"data": {"name": "王伟", "class_name": "一班", "pin": "2468"}}),
    ],
)
def test_duplicate_name_is_rejected_until_confirmed_as_same_person(kiosk, path, request_options):
    kiosk.sign_in_learner("王伟", "一班")
    query = "SELECT key, c.name, pin_hash FROM learners LEFT JOIN classes c ON c.id = class_id"
    query += " WHERE key IN ('王伟', '新同学')"
    original_rows = query_database(kiosk.data_directory, query)
    response = kiosk.sign_in_teacher().post(f"/teacher/{path}", **request_options, follow_redirects=True)
    assert "The same person as 王伟 · 一班" in response.text
    assert query_database(kiosk.data_directory, query) == original_rows


def test_idle_teacher_session_expires(kiosk):
    with open_database(kiosk.data_directory / "tutor.db") as db:
        token, deadline = auth_sessions.create_session(db, None, now=1.0), time.monotonic() + 30
        while auth_sessions.find_session(db, token):
            assert time.monotonic() < deadline
            time.sleep(0.1)
