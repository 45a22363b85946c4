"""Profiles without a PIN, and the routes for a learner's settings, PIN, export and deletion."""

import time

import pytest

from tests.support.kiosk import get_learner_id, read_database_bytes
from tests.web.test_access_control import iter_protected_routes
from voice_tutor.cli.kiosk_runner import LOOPBACK_HOSTS, Listener
from voice_tutor.config import KioskConfig
from voice_tutor.storage import accounts
from voice_tutor.storage.connection import open_database
from voice_tutor.storage.learners import get_or_create_learner
from voice_tutor.storage.store import Store
from voice_tutor.web import settings_routes
from voice_tutor.web.authentication import Authenticator


def create_profile(kiosk, name):
    (client := kiosk.create_client()).post("/api/profiles", json={"name": name}).raise_for_status()
    return client


def open_profile(kiosk, name):
    return kiosk.create_client().post("/api/profiles/open", json={"id": get_learner_id(kiosk, name)}).status_code


def test_profile_routes_never_open_an_enrolled_or_terminal_learner(kiosk):
    kiosk.sign_in_learner("Enrolled Ye")
    with open_database(kiosk.data_directory / "tutor.db") as db:
        get_or_create_learner(db, "Terminal Ye", 0, as_default=False)
    create_profile(kiosk, "Home Ye")
    client = kiosk.create_client()
    listed_names = [profile["name"] for profile in client.get("/api/kiosk").json()["profiles"]]
    for name in "Enrolled Ye", "Terminal Ye":
        assert name not in listed_names
        assert open_profile(kiosk, name) == 404
        assert client.post("/api/profiles", json={"name": name.upper()}).status_code == 409
    assert client.post("/api/profiles", json={"name": "x" * 81}).status_code == 400
    assert client.post("/api/profiles", json={}, headers={"origin": "http://example.com"}).status_code == 403
    assert {client.request(*route).status_code for route in iter_protected_routes(settings_routes.router)} == {401}
    assert "Home Ye" in listed_names
    assert open_profile(kiosk, "Home Ye") == 204


@pytest.mark.fast
@pytest.mark.parametrize(
    ("is_network_exposed", "extra_hosts", "guests", "expected"),
    [
        (False, {"127.0.0.2"}, True, True),
        (True, set(), True, False),
        (False, {"lab.test"}, True, False),
        (False, set(), False, False),
    ],
)
def test_profile_session_never_idles_and_is_valid_only_on_a_local_kiosk(
    data_directory, is_network_exposed, extra_hosts, guests, expected
):
    listener = Listener(None, "", LOOPBACK_HOSTS | extra_hosts, is_network_exposed, None, None)
    with open_database(data_directory / "tutor.db") as db:
        token = accounts.create_profile(db, "", time.time() - 86_400 * expected)
        authenticator = Authenticator(Store(db), KioskConfig(guests=guests), listener.is_local)
        assert authenticator.allows_profiles == expected
        assert bool(authenticator.get_learner_session(token)) == expected


def test_pin_protects_a_profile_and_a_teachers_pin_cannot_be_removed(kiosk):
    client = create_profile(kiosk, "Pin Qiu")

    def change_pin(current_pin, new_pin):
        return client.post("/api/pin", json={"current_pin": current_pin, "new_pin": new_pin}).status_code

    assert [change_pin("", "12"), change_pin("", "１３５７"), open_profile(kiosk, "Pin Qiu")] == [400, 204, 404]
    assert [change_pin("0000", ""), change_pin("1357", ""), open_profile(kiosk, "Pin Qiu")] == [403, 204, 204]
    client = kiosk.sign_in_learner("Pin Qiu")
    assert [change_pin("2468", ""), change_pin("2468", "9753")] == [400, 204]
    assert client.post("/api/sign-in", json={"name": "Pin Qiu", "pin": "9753"}).status_code == 204


def test_invalid_or_disabled_settings_are_refused(kiosk):
    guest = kiosk.sign_in_learner()
    for changes in {"speed": 9}, {"level": "Z9"}, {"language": "../x"}, {"pin_hash": ""}, {"corrections": "some"}:
        assert guest.post("/api/settings", json=changes).status_code == 400
    assert guest.post("/api/settings", json={"recordings": True}).status_code == 403
    assert guest.post("/api/pin", json={"new_pin": "1357"}).status_code == 403


def test_export_and_deletion_cover_only_the_learners_own_records(kiosk):
    client, other_client = kiosk.sign_in_learner("Export Du"), create_profile(kiosk, "Export Fu")
    client.post("/api/settings", json={"level": "B1", "corrections": "end"}).raise_for_status()
    with kiosk.open_text_lesson(client) as lesson:
        assert lesson.lesson_message["level"] == "B1"
        assert lesson.send_answer("I want check in with my numbat.")["correction"] is None
    with kiosk.open_text_lesson(client) as lesson:
        assert not any(turn.get("correction") for turn in lesson.lesson_message["stored_turns"])
    for kind in "csv", "json", "html":
        assert "numbat" in client.get(f"/api/export.{kind}").text
        assert "numbat" not in other_client.get(f"/api/export.{kind}").text
    assert client.get("/api/me").json()["errors"][0]["explanations"][0]["native"]
    assert "各类错误" in client.get("/api/export.html").text
    assert client.post("/api/me/delete", json={"current_pin": "0000"}).status_code == 403
    assert client.post("/api/me/delete", json={"current_pin": "2468"}).status_code == 204
    assert b"numbat" not in read_database_bytes(kiosk)
    assert [client.get("/api/me").status_code, other_client.get("/api/me").status_code] == [401, 200]


def test_stopped_scene_resumes_after_any_delay_unless_restarted(kiosk):
    client = create_profile(kiosk, "Stop Gao")
    with kiosk.open_text_lesson(client) as lesson:
        for command in "skip", "stop", "stop":
            time.sleep(0.12)  # the rate limit for commands
            last_turn = lesson.send_message(type="command", command=command)
    assert last_turn["mode"] == "stopped"
    learner_id = get_learner_id(kiosk, "Stop Gao")
    with open_database(kiosk.data_directory / "tutor.db") as db, db.atomic():
        db.execute("UPDATE lessons SET updated = 0 WHERE learner_id = ?", [learner_id])
    assert client.get("/api/me").json()["scenes"][0]["unfinished"]
    with kiosk.open_text_lesson(client) as lesson:
        assert (lesson.first_message["step"], lesson.first_message["mode"]) == (last_turn["step"], "open")
    with kiosk.open_text_lesson(client, should_restart=True) as lesson:
        assert lesson.first_message["progress"][0] == 0
