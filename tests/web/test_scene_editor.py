"""HTTP tests of the scene editor: drafts, conflicts, publishing and its effect on lessons."""

import html
import io
import re
import secrets
from pathlib import Path
from zipfile import ZipFile

import pytest

from tests.support.kiosk import get_learner_id
from tests.support.scene_files import BANK_SCENE, write_scene_file
from voice_tutor.storage import teacher_drafts
from voice_tutor.storage.backup import write_backup
from voice_tutor.storage.connection import open_database


@pytest.fixture
def teacher(kiosk):
    """Yield the teacher's client, then remove the test's scene files from the shared kiosk."""
    existing_paths = set(kiosk.data_directory.glob("scenes/*"))
    yield kiosk.sign_in_teacher()
    for path in set(kiosk.data_directory.glob("scenes/*")) - existing_paths:
        path.unlink()


def read_hidden_fields(page_text):
    return dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page_text))


def open_editor(teacher, scene_id, section="scene"):
    """Load the editor page, and return a function that posts its form."""
    url = f"/teacher/scenes/{scene_id}/edit"
    fields = read_hidden_fields(teacher.get(url, params={"section": section}).text)
    return lambda values=None, **keys: teacher.post(url, data=fields | (values or {}) | keys)


def get_removal_fields(teacher, scene_id):
    return read_hidden_fields(teacher.get("/teacher/scenes").text.split(f"/{scene_id}/remove")[1].split("</form>")[0])


def remove_scene(teacher, scene_id, action, fields=None):
    fields = fields or get_removal_fields(teacher, scene_id)
    return teacher.post(f"/teacher/scenes/{scene_id}/remove", data=fields | {"action": action})


def test_title_gives_a_safe_unused_id_and_a_repeated_request_creates_one_draft(kiosk, teacher, tmp_path):
    def create_scene(title, page_token=None):
        fields = {"title": title, "page_token": page_token or secrets.token_hex(4)}
        return teacher.post("/teacher/scenes", data=fields).headers.get("location", "///").split("/")[3]

    titles = "../../config", "C:\\x", "Hotel", "CON", "???", " ", "x" * 101
    assert list(map(create_scene, titles)) == ["config", "c_x", "hotel_2", "con_2", "scene", "", ""]
    assert create_scene("Twice", "token") == create_scene("Twice", "token") == "twice"
    assert open_editor(teacher, "twice")(action="publish").status_code == 400
    assert not (kiosk.data_directory / "scenes" / "twice.toml").exists()
    assert teacher.post("/teacher/scenes/..%2Fconfig/edit").status_code == 404
    assert teacher.post("/teacher/scenes/hotel/edit").status_code == 409
    write_backup(kiosk.data_directory, archive := io.BytesIO())
    with open_database(Path(ZipFile(archive).extract("tutor.db", tmp_path))) as db:
        assert 'title = "Twice"' in teacher_drafts.get_draft(db, "twice").text


def test_built_in_scene_is_shown_as_a_script_and_its_copy_in_every_kind_of_section(teacher):
    script = teacher.get("/teacher/scenes/coffee_shop").text
    assert "Coffee $3, latte $4" in script and "Sure, [drink]." in script
    teacher.post("/teacher/scenes", data={"title": "Tea house", "source": "coffee_shop", "page_token": "copy"})
    for section in "scene", "steps.0", "traps.0", "side_questions", "file":
        page_text = teacher.get("/teacher/scenes/tea_house/edit", params={"section": section}).text
        assert read_hidden_fields(page_text)["section"] == section


def test_published_scene_links_to_the_assignment_form_and_a_draft_does_not(kiosk, teacher):
    teacher.post("/teacher/classes", data={"name": "Script readers"})
    link_pattern = r'href="([^"#]+)#assignment-form">Script readers<'
    [path] = re.findall(link_pattern, teacher.get("/teacher/scenes/hotel").text)
    assert re.findall(r'<option value="([^"]+)"[^>]* selected', teacher.get(path).text) == ["scene:hotel"]
    teacher.post("/teacher/scenes", data={"title": "Hostel", "source": "hotel", "page_token": "hostel"})
    draft_text = teacher.get("/teacher/scenes/hostel").text
    assert "Step 1" in draft_text and not re.search(link_pattern, draft_text)


def test_newer_work_is_never_overwritten_silently(kiosk, teacher):
    notepad_text = "# 备注\n" + BANK_SCENE.replace('"Show your passport."', "“Show your passport.”")
    path = write_scene_file(kiosk.data_directory, notepad_text.replace("\n", "\r\n").encode("gbk"), "Notes.toml.txt")
    first_tab, second_tab = open_editor(teacher, "notes"), open_editor(teacher, "notes")
    stale_removal_fields = get_removal_fields(teacher, "notes")
    responses = first_tab(role="Clerk"), first_tab(role="Teller"), second_tab(role="Guard")
    assert [response.status_code for response in responses] == [200, 200, 409]
    assert remove_scene(teacher, "notes", "delete", stale_removal_fields).status_code == 409
    assert [first_tab(action="add_side_question").status_code for _ in range(2)] == [200, 409]
    assert open_editor(teacher, "notes", "side_questions")(action="remove:side_questions.0").status_code == 200
    editor = open_editor(teacher, "notes")
    path.write_text(BANK_SCENE + "# newer", "utf-8")
    assert editor(action="publish").status_code == remove_scene(teacher, "notes", "unpublish").status_code == 409
    assert path.read_text("utf-8").endswith("# newer")
    digest = re.search(r'name="replaced_digest" value="(\w+)"', teacher.get("/teacher/scenes/notes/edit").text)[1]
    assert editor(action="publish", replaced_digest=digest).status_code == 200
    assert re.search(r'# 备注.*role = "Teller"', path.read_text("utf-8"), re.DOTALL)


def test_broken_file_is_listed_with_chinese_findings_and_can_be_repaired(kiosk, teacher):
    path = write_scene_file(kiosk.data_directory, BANK_SCENE.replace('passport?"', "passport?"), "broken.toml")
    write_scene_file(kiosk.data_directory, b"PK\x03\x04", "word.toml")
    write_scene_file(
        kiosk.data_directory, 'title = 5\ntraps = "x"\n[[steps]]\nask = { a = 1 }\nanswers = 3', "odd.toml"
    )
    teacher.headers["accept-language"] = "zh"
    page_text = html.unescape(teacher.get("/teacher/scenes").text)
    assert "第 9 行： 文字没有闭合" in page_text and "ord.toml 不是可读取的纯文本" in page_text
    paths = "odd", "word", "broken", "odd/edit", "odd/edit?section=steps.0", "odd/findings"
    assert {teacher.get(f"/teacher/scenes/{path}").status_code for path in paths} == {200}
    assert open_editor(teacher, "odd", "steps.0")(action="add_answer").status_code == 400
    assert open_editor(teacher, "broken")(text=BANK_SCENE, action="publish").status_code == 200
    assert path.read_text("utf-8") == BANK_SCENE


def test_running_lesson_and_records_survive_publishing_and_deletion(kiosk, teacher):
    write_scene_file(kiosk.data_directory, BANK_SCENE, "exchange_desk.toml")
    with kiosk.open_text_lesson(kiosk.sign_in_learner("Editor Wu"), "exchange_desk") as lesson:
        open_editor(teacher, "exchange_desk", "steps.1")(action="remove:steps.1").raise_for_status()
        open_editor(teacher, "exchange_desk")(action="publish").raise_for_status()
        assert "passport" in str(lesson.send_answer("I'd like to change some money."))
        fields = get_removal_fields(teacher, "exchange_desk")
        assert [remove_scene(teacher, "exchange_desk", "unpublish", fields).status_code for _ in range(2)] == [303] * 2
        assert "large or small" in str(lesson.send_answer("Yes, here is my passport."))
    assert "large or small" in teacher.get("/teacher/scenes/exchange_desk").text
    remove_scene(teacher, "exchange_desk", "delete")
    assert teacher.get("/teacher/scenes/exchange_desk").status_code == 404
    learner_url = f"/teacher/learners/{get_learner_id(kiosk, 'Editor Wu')}"
    assert "here is my passport" in teacher.get(learner_url).text
    response = teacher.post("/teacher/scenes", data={"title": "Exchange desk", "page_token": "reused title"})
    assert "/exchange_desk_2/" in response.headers["location"]
