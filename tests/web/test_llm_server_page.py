"""Tests the teacher's LLM server page and learners' drafts on a running kiosk, and the saved server's precedence."""

import io
from zipfile import ZipFile

import pytest

from tests.support.cli import wait_until
from tests.support.mock_drafts import DESCRIPTION, RECORDING, SCENE_ID, make_draft_handler
from tests.support.mock_llm import API_KEY, make_reply_handler, serve_mock_llm
from tests.support.mock_llm_faults import FAULT_HANDLERS
from voice_tutor.config import SAVED_SERVER_NAME, SavedServer, load_settings
from voice_tutor.errors import UserError
from voice_tutor.web.llm_server import validate_server

PAGE_PATH = "/teacher/language-model"
SAVED_URL, OTHER_URL = "http://127.0.0.1:1/saved", "http://127.0.0.1:1/other"


@pytest.fixture
def teacher(kiosk):
    yield (client := kiosk.sign_in_teacher())
    client.post(f"{PAGE_PATH}/remove").raise_for_status()


def ask_side_question(kiosk):
    with kiosk.open_text_lesson(kiosk.sign_in_learner()) as lesson:
        lesson.send_answer("Where can I buy postcards?")


def test_saved_server_is_used_by_new_lessons_until_removed(kiosk, teacher):
    with serve_mock_llm(make_reply_handler(intent="side_question")) as server:
        responses = [teacher.post(PAGE_PATH, data={"url": server.url, "model": "mock", "key": API_KEY})]
        assert (kiosk.data_directory / SAVED_SERVER_NAME).stat().st_mode & 0o777 == 0o600
        responses.append(teacher.post(PAGE_PATH, data={"url": server.url + "/", "model": "renamed"}))
        # On a loaded machine, a turn's LLM deadline may expire before its request is sent.
        wait_until(lambda: ask_side_question(kiosk) or server.requests, 60)
        assert {request["model"] for request in server.requests} == {"renamed"}
        assert server.headers[0]["authorization"] == f"Bearer {API_KEY}"
        responses.append(teacher.post(f"{PAGE_PATH}/test"))
        assert "answers in" in responses[-1].text
        server.handler = FAULT_HANDLERS["401"]
        responses += [teacher.post(f"{PAGE_PATH}/test"), teacher.get(PAGE_PATH)]
        assert "refused the key" in responses[-2].text
        assert not any(API_KEY in response.text for response in responses)
        with ZipFile(io.BytesIO(teacher.get("/teacher/backup").content)) as archive:
            assert not any(API_KEY.encode() in archive.read(name) for name in archive.namelist())

        teacher.post(f"{PAGE_PATH}/remove")
        server.requests.clear()
        ask_side_question(kiosk)
        assert server.requests == []
    assert not (kiosk.data_directory / SAVED_SERVER_NAME).exists()


def test_drafted_scene_is_visible_only_to_its_learner(kiosk, teacher):
    author, other_learner = kiosk.sign_in_learner(), kiosk.sign_in_learner()
    result = author.post("/api/drafts", json={"about": "ordering dinner"}).json()
    assert (result["reason"], result["nearest"]["scene"]) == ("no_model", "restaurant")
    assert author.post("/api/drafts", json={"about": " "}).status_code == 400
    assert kiosk.create_client().post("/api/drafts", json={"about": DESCRIPTION}).status_code == 401
    short_draft = RECORDING["reply"] | {"steps": [step | {"examples": []} for step in RECORDING["reply"]["steps"][:3]]}
    with serve_mock_llm(make_draft_handler(short_draft)) as server:
        teacher.post(PAGE_PATH, data={"url": server.url, "model": "mock"})
        assert (reference := author.post("/api/drafts", json={"about": DESCRIPTION}).json()) == {"scene": SCENE_ID}
        teacher.post(f"{PAGE_PATH}/remove")
    assert author.post("/api/drafts/keep", json=reference).status_code == 204
    assert other_learner.post("/api/drafts/keep", json=reference).status_code == 409
    assert other_learner.post("/api/drafts/delete", json=reference).status_code == 404
    assert [scene["id"] for scene in author.get("/api/me").json()["scenes"] if scene["is_kept"]] == [SCENE_ID]
    other_pages = other_learner.get("/api/me").text + teacher.get("/teacher").text
    assert SCENE_ID not in other_pages
    assert RECORDING["reply"]["title"] not in other_pages
    with kiosk.open_text_lesson(other_learner, SCENE_ID) as lesson:
        assert lesson.first_message["type"] == "failed"
    with kiosk.open_text_lesson(author, SCENE_ID) as lesson:
        assert "Who is calling" in str(lesson.first_message)
    assert author.post("/api/drafts/delete", json=reference).status_code == 204
    assert author.get("/api/me").status_code == 200


def test_stored_key_is_deleted_when_url_changes(teacher):
    with serve_mock_llm(make_reply_handler()) as server:
        teacher.post(PAGE_PATH, data={"url": f"{server.url}/first", "model": "mock", "key": API_KEY})
        assert "key was deleted" in teacher.post(PAGE_PATH, data={"url": server.url, "model": "mock"}).text
        teacher.post(f"{PAGE_PATH}/test")
    assert {headers["authorization"] for headers in server.headers} == {"Bearer none"}


def test_page_rejects_learners_other_origins_and_invalid_fields(kiosk, teacher):
    fields, guest = {"url": SAVED_URL, "model": "mock", "key": API_KEY}, kiosk.sign_in_learner()
    for path in PAGE_PATH, f"{PAGE_PATH}/test", f"{PAGE_PATH}/remove":
        assert guest.post(path, data=fields).status_code == 401
        assert teacher.post(path, data=fields, headers={"origin": "https://example.com"}).status_code == 403
    for invalid_fields in {"url": API_KEY}, {"url": f"{SAVED_URL}?key={API_KEY}"}, {"model": " "}, {"key": "密钥"}:
        response = teacher.post(PAGE_PATH, data=fields | invalid_fields)
        assert response.status_code == 400
        assert API_KEY not in response.text
    assert teacher.post(f"{PAGE_PATH}/test").status_code == 400
    assert not (kiosk.data_directory / SAVED_SERVER_NAME).exists()


@pytest.mark.fast
def test_key_for_remote_http_url_is_invalid():
    with pytest.raises(UserError, match="unencrypted"):
        validate_server(SavedServer(url="http://example.com/v1", model="mock", key=API_KEY))


@pytest.mark.fast
@pytest.mark.parametrize(
    ("saved_key", "config_url", "variables", "expected_settings"),
    [
        ("saved", OTHER_URL, {}, (SAVED_URL, "saved", "")),
        ("", OTHER_URL, {}, (SAVED_URL, "", "")),
        ("", SAVED_URL, {}, (SAVED_URL, "config", "strong")),
        ("saved", OTHER_URL, {"URL": OTHER_URL}, (OTHER_URL, "config", "strong")),
        ("saved", OTHER_URL, {"URL": SAVED_URL}, (SAVED_URL, "saved", "")),
        ("saved", OTHER_URL, {"KEY": "variable"}, (SAVED_URL, "saved", "")),
        ("saved", SAVED_URL, {"KEY": "variable"}, (SAVED_URL, "variable", "strong")),
    ],
)
def test_keys_stay_with_their_urls(data_directory, monkeypatch, saved_key, config_url, variables, expected_settings):
    saved_server = SavedServer(url=SAVED_URL, model="mock", key=saved_key)
    (data_directory / SAVED_SERVER_NAME).write_text(saved_server.serialize_with_key())
    config = f'llm_url = "{config_url}"\nllm_key = "config"\nllm_strong_model = "strong"'
    (data_directory / "config.toml").write_text(config)
    for name, value in variables.items():
        monkeypatch.setenv(f"VOICE_TUTOR_LLM_{name}", value)
    settings = load_settings()
    assert (settings.llm_url, settings.llm_key.get_secret_value(), settings.llm_strong_model) == expected_settings


@pytest.mark.fast
def test_corrupt_saved_server_is_reported_without_its_content(data_directory):
    (data_directory / SAVED_SERVER_NAME).write_text(f'{{"key": "{API_KEY}"')
    with pytest.raises(UserError, match="Delete it") as error:
        load_settings()
    assert API_KEY not in str(error.value)
