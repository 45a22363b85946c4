"""Imports lesson files on a running kiosk."""

import time

from tests.support.cli import list_recordings, query_database, wait_until
from tests.support.lesson_files import RECORDING, build_manifest, insert_learner, zip_manifest
from voice_tutor.storage.connection import open_database
from voice_tutor.storage.recordings import RecordingStore


def upload_files(teacher, *contents):
    files = [("files", (f"<b>{index}.lesson", content)) for index, content in enumerate(contents)]
    return teacher.post("/teacher/hand-in", files=files).headers["location"]


def test_import_keeps_original_times_and_follows_retention_and_erasure(kiosk):
    teacher, directory = kiosk.sign_in_teacher(), kiosk.data_directory
    with open_database(directory / "tutor.db") as db:
        learner_id, _ = insert_learner(db, "<i>Home Lan")
        recording_directory = db["learners"].get(learner_id)["folder"]

    def list_own_recordings():
        return [path for path in list_recordings(directory) if recording_directory in path.parts]

    manifests = [build_manifest("<i>Home Lan", age_days=age_days) for age_days in (40, 20, 2, 1)]
    preview_path = upload_files(teacher, *map(zip_manifest, manifests))
    assert "&lt;i&gt;Home Lan" in (page := teacher.get(preview_path).text)
    assert "<i>" not in page
    assert "<b>" not in page
    query = "SELECT started, handed_in_at > updated, id FROM lessons WHERE learner_id = ? ORDER BY id"
    assert query_database(directory, query, learner_id) == []
    teacher.post(preview_path, data={f"learner_{index}": learner_id for index in range(4)})
    lessons = query_database(directory, query, learner_id)
    assert [row[:2] for row in lessons] == [(manifest["lesson"]["started"], 1) for manifest in manifests]
    wait_until(lambda: len(list_own_recordings()) == 3, 30)  # the oldest had expired
    assert (
        teacher.get(f"/teacher/learners/{learner_id}/recordings/{list_own_recordings()[0].stem}").content == RECORDING
    )
    RecordingStore(directory / "recordings").delete_expired(time.time(), 10)
    assert len(list_own_recordings()) == 2
    teacher.post(f"/teacher/hand-in/learners/{learner_id}/lessons/{lessons[-1][2]}/delete")
    assert (len(query_database(directory, query, learner_id)), len(list_own_recordings())) == (3, 1)
    teacher.post(f"/teacher/learners/{learner_id}/delete", data={"sure": "on"})
    assert list_own_recordings() == []
    teacher.post(preview_path, data={"learner_0": learner_id})
    assert "Choose the learner again." in teacher.get(preview_path).text


def test_invalid_uploads_get_messages_in_chinese(kiosk):
    teacher, valid_file = kiosk.sign_in_teacher(), zip_manifest(build_manifest())
    teacher.headers["accept-language"] = "zh"
    contents = valid_file[:-30], b"%PDF", zip_manifest(build_manifest(age_days=-3)), bytes(20_000_001)
    page = teacher.get(upload_files(teacher, *contents, zip_manifest(build_manifest() | {"version": 2}))).text
    assert all(text in page for text in ("已损坏", "这不是课程文件", "日期在未来", "超过了 20 MB", "更新版本"))
    assert "<select" not in page
    assert "请选择 1 到 200" in teacher.post("/teacher/hand-in").text
    assert "预览已过期" in teacher.post("/teacher/hand-in/expired").text


def test_dashboard_reports_class_membership(kiosk):
    clients = (
        kiosk.sign_in_learner("Class Member", "Members"),
        kiosk.sign_in_learner("No Member"),
        kiosk.sign_in_learner(),
    )
    assert [client.get("/api/me").json()["has_class"] for client in clients] == [True, False, False]


def test_learner_cannot_download_another_learners_lesson(kiosk):
    owner, other = kiosk.sign_in_learner("Home Owner"), kiosk.sign_in_learner()
    with kiosk.open_text_lesson(owner) as lesson:
        lesson.send_answer("I'd like to check in.")
    [lesson] = owner.get("/api/lessons").json()
    responses = [client.get(f"/api/lessons/{lesson['id']}/file") for client in (owner, other, kiosk.create_client())]
    assert [response.status_code for response in responses] == [200, 400, 401]
    assert "On record" in (teacher := kiosk.sign_in_teacher()).get(upload_files(teacher, responses[0].content)).text
