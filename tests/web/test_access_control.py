"""Authentication, authorization and input validation on a running kiosk."""

import json
import re
import sqlite3

import httpx2
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.support.kiosk import get_learner_id, wait_for_slips
from voice_tutor.storage import learners
from voice_tutor.storage.connection import open_database
from voice_tutor.web import learner_routes
from voice_tutor.web.teacher import routers

PUBLIC_PATHS = {"/api/kiosk", "/api/sign-in", "/api/guest", "/api/sign-out"}
JSON_HEADERS = {"content-type": "application/json"}
HTML_PAYLOAD = "<img src=x onerror=alert(1)>"


def iter_protected_routes(router):
    for route in router.routes:
        if route.path not in PUBLIC_PATHS and hasattr(route, "methods"):
            path = re.sub(r"\{\w+_id\}|\{name\}", "1", route.path).replace("{kind}", "csv")
            yield next(iter(route.methods)), path


def create_client_with_token(kiosk, cookie_name, client):
    """Return a new client that sends the token of `client` in the cookie `cookie_name`."""
    [token] = client.cookies.values()
    (new_client := kiosk.create_client()).headers["cookie"] = f"{cookie_name}={token}"
    return new_client


def test_teacher_routes_reject_all_other_clients(kiosk):
    mei, routes = (
        kiosk.sign_in_learner("Mei"),
        [route for router in routers.PROTECTED_ROUTERS for route in iter_protected_routes(router)],
    )
    unauthorized_clients = (
        kiosk.create_client(),
        mei,
        kiosk.sign_in_learner(),
        create_client_with_token(kiosk, "teacher", mei),
    )
    assert len(routes) > 12
    for client in unauthorized_clients:
        assert {client.request(*route).status_code for route in routes} == {401}
        assert "Mei" not in client.get("/teacher").text
    assert {route.path for route in routers.PUBLIC_ROUTER.routes} == {
        "/teacher",
        "/teacher/sign-in",
        "/teacher/sign-out",
        "/teacher/language/{language}",
    }


def test_learner_routes_reject_clients_without_learner_session(kiosk):
    teacher, signed_out_client, routes = (
        kiosk.sign_in_teacher(),
        kiosk.sign_in_learner("Bo"),
        list(iter_protected_routes(learner_routes.router)),
    )
    stale_client = create_client_with_token(kiosk, "learner", signed_out_client)
    signed_out_client.post("/api/sign-out")
    assert len(routes) >= 4
    for client in kiosk.create_client(), teacher, create_client_with_token(kiosk, "learner", teacher), stale_client:
        assert {client.request(*route).status_code for route in routes} == {401}
        headers = {"cookie": client.headers.get("cookie", "")}
        with pytest.raises(InvalidStatus):
            connect(**kiosk.get_websocket_options(client, **headers))


def test_learner_cannot_read_another_learners_text_or_audio(kiosk):
    ann, ben = kiosk.sign_in_learner("Ann"), kiosk.sign_in_learner("Ben")
    with kiosk.open_text_lesson(ann) as lesson:
        clip_path = f"/api/clips/{lesson.send_answer('I want check in with my aunt.')['reference_clip']}"
    assert ann.get(clip_path).content[:4] == b"RIFF"
    assert ben.get(clip_path).status_code == 404
    assert "aunt" in ann.get("/api/me").text
    assert "aunt" not in ben.get("/api/me").text
    with kiosk.open_text_lesson(ben) as lesson:
        assert lesson.lesson_message["stored_turns"] == []


def test_tapped_word_is_validated_and_saved_only_for_its_learner(kiosk):
    guest, other_guest = kiosk.sign_in_learner(), kiosk.sign_in_learner()

    def post_word(text):
        return guest.post("/api/words", content=json.dumps({"text": text, "offset": 0}), headers=JSON_HEADERS)

    texts = "Receipts", "receipt", "Zorblat", "receipt " * 100, "\ud800"
    assert [post_word(text).status_code for text in texts] == [200, 200, 404, 400, 400]
    assert guest.get(f"/api/clips/{post_word('receipt').json()['clip']}").content[:4] == b"RIFF"
    assert [client.get("/api/me").json()["saved_words_due"] for client in (guest, other_guest)] == [1, 0]


def test_learner_created_by_cli_can_sign_in_only_after_pin_is_set(kiosk):
    kiosk.sign_in_learner("Enrolled Qi")
    with open_database(kiosk.data_directory / "tutor.db") as db:
        assert learners.find_learner(db, None).name != "Enrolled Qi"  # an enrolled learner never becomes the default
        cli_learner = learners.get_or_create_learner(db, "From the CLI", 1.0)

    def post_sign_in(pin):
        return kiosk.create_client().post("/api/sign-in", json={"name": "from THE cli ", "pin": pin})

    assert [post_sign_in(pin).status_code for pin in ("", "0000")] == [401, 401]
    teacher = kiosk.sign_in_teacher()
    pin = re.search(
        r"<code>(\d+)", wait_for_slips(teacher, teacher.post(f"/teacher/learners/{cli_learner.id}/pin")).text
    )[1]
    full_width_pin = pin.translate({ord("0") + digit: ord("０") + digit for digit in range(10)})
    assert re.search("HttpOnly.*SameSite=strict", post_sign_in(full_width_pin).headers["set-cookie"])


def test_pin_reset_clears_sign_in_throttle_and_revokes_session(kiosk):
    cai, anonymous_client = kiosk.sign_in_learner("Cai"), kiosk.create_client()
    for name in "Cai", "Nobody at all":
        pins = ["1111"] * 5 + ["2468"]
        status_codes = [
            anonymous_client.post("/api/sign-in", json={"name": name, "pin": pin}).status_code for pin in pins
        ]
        assert status_codes == [401] * 5 + [429]
    with kiosk.open_text_lesson(cai) as lesson:
        teacher = kiosk.sign_in_teacher()
        page = wait_for_slips(teacher, teacher.post(f"/teacher/learners/{get_learner_id(kiosk, 'Cai')}/pin")).text
        assert lesson.receive_message() == {"type": "signed_out"}
    pin = re.search(r"<code>(\d+)", page)[1]
    assert cai.get("/api/me").status_code == 401
    assert cai.post("/api/sign-in", json={"name": "Cai", "pin": pin}).status_code == 204


def test_database_stores_no_plaintext_secret(kiosk):
    [token] = kiosk.sign_in_learner("Dee").cookies.values()
    dump = "\n".join(sqlite3.connect(kiosk.data_directory / "tutor.db").iterdump())
    for secret in token, kiosk.password, "'2468'":
        assert secret not in dump
    assert "$argon2id$" in dump


def test_foreign_host_or_origin_is_rejected(kiosk):
    eve, teacher = kiosk.sign_in_learner("Eve"), kiosk.sign_in_teacher()
    assert eve.get("/api/me", headers={"host": "example.com"}).status_code == 400
    for origin in "http://example.com", "null", "http://127.0.0.1:1":
        assert teacher.post("/teacher/assignments/999999/delete", headers={"origin": origin}).status_code == 403
        with pytest.raises(InvalidStatus):
            connect(**kiosk.get_websocket_options(eve, origin=origin))
    assert teacher.post("/teacher/assignments/999999/delete", headers={"origin": kiosk.url}).status_code == 303


def test_size_and_rate_limits_are_enforced(kiosk):
    guest = kiosk.sign_in_learner()
    assert guest.post("/api/sign-in", json={"name": "x" * 20_000, "pin": ""}).status_code == 413
    with kiosk.open_text_lesson(guest) as lesson:
        assert lesson.send_answer("word " * 300) == {"type": "rejected", "reason": "too_long"}
        for text in "I'd like to check in.", "Yes.":
            lesson.socket.send(json.dumps({"type": "answer", "text": text}))
        assert [lesson.receive_message().get("reason") for _ in range(2)] == [None, "rate_limited"]
        lesson.socket.send(bytes(100_000))
        with pytest.raises(ConnectionClosed, match="1009"):
            lesson.receive_message()


@pytest.mark.parametrize(
    "message", ["", "[1]", '{"type": "start", "sample_rate": 1}', '{"type": "start", "scene": "../config"}']
)
def test_invalid_websocket_message_gets_failed_response(kiosk, message):
    with connect(**kiosk.get_websocket_options(kiosk.sign_in_learner())) as socket:
        socket.send(message)
        assert json.loads(socket.recv(60))["type"] == "failed"


def test_invalid_http_request_gets_status_and_error_message(kiosk):
    teacher = kiosk.sign_in_teacher()
    responses = [
        teacher.post("/api/sign-in", content=b"\xff{", headers={"content-type": "application/json"}),
        teacher.post(
            "/api/sign-in",
            content=rb'{"name": "\ud83d", "pin": "\ud83d"}',
            headers={"content-type": "application/json"},
        ),
        teacher.get(f"/teacher/learners/{10**30}"),
        teacher.get("/teacher/learners/99999"),
        teacher.post("/teacher/roster"),
        teacher.post("/teacher/learners", data={"name": " "}),
    ]
    invalid_request = "Something that this needs is missing or wrong."
    expected_results = [
        (400, "error parsing the body"),
        (401, "That name and PIN do not match."),
        (400, invalid_request),
        (404, "There is no such learner."),
        (400, invalid_request),
        (400, "name"),
    ]
    for response, (status, expected_text) in zip(responses, expected_results, strict=True):
        if response.url.path.startswith("/api/"):
            message = response.json()["message"]
        else:
            message = " ".join(re.findall(r'role="alert">([^<]*)<', response.text))
        assert response.status_code == status, (response.url, message)
        assert expected_text in message, response.url


def test_teacher_pages_escape_learner_html(kiosk):
    learner, teacher = kiosk.sign_in_learner(HTML_PAYLOAD, f'"><b>{HTML_PAYLOAD}'), kiosk.sign_in_teacher()
    with kiosk.open_text_lesson(learner) as lesson:
        lesson.send_answer(f"I want check in. {HTML_PAYLOAD}")
        learner_path = f"/teacher/learners/{get_learner_id(kiosk, HTML_PAYLOAD)}"
        pages = [
            teacher.get(path).text for path in ("/teacher", "/teacher/now", learner_path, f"{learner_path}/charts")
        ]
    pages.append(wait_for_slips(teacher, teacher.post(f"{learner_path}/pin")).text)
    for page in pages:
        assert "&lt;img src=x" in page
        assert "<img src=x" not in page
    assert "<" not in teacher.get(f"{learner_path}/export.csv").headers["content-disposition"]


def test_repeated_wrong_teacher_password_is_throttled(kiosk):
    other_address_transport = httpx2.HTTPTransport(local_address="127.0.0.2")
    client = httpx2.Client(base_url=kiosk.url, transport=other_address_transport, trust_env=False)
    passwords = ["wrong"] * 10 + [kiosk.password]
    status_codes = [client.post("/teacher/sign-in", data={"password": password}).status_code for password in passwords]
    assert status_codes == [401] * 10 + [429]
