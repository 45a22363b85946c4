"""Kiosk restart, capacity limits and TLS, each with a dedicated kiosk process."""

import json
from contextlib import ExitStack, closing

import httpx2
import pytest
from websockets.sync.client import connect

from tests.support.cli import run_cli
from tests.support.kiosk import KioskProcess, read_database_bytes


def test_restart_resumes_lessons_and_capacity_limits_are_enforced(data_directory):
    kiosk = KioskProcess(data_directory, config="[kiosk]\ntyping_seats = 2\nanswers_per_address = 3")
    with ExitStack() as stack, kiosk:
        learners = [kiosk.sign_in_learner("Mei"), kiosk.sign_in_learner()]
        lessons = [stack.enter_context(kiosk.open_text_lesson(learner)) for learner in learners]
        with kiosk.open_text_lesson(kiosk.sign_in_learner()) as queued_lesson:
            assert queued_lesson.first_message == {"type": "at_capacity"}
        turns = [lesson.send_answer("I want check in.") for lesson in lessons]
        steps = [turn["step"] for turn in turns]
        steps[0] = lessons[0].send_answer("Yes, I have a reservation.")["step"]
        assert lessons[1].send_answer("Yes.") == {"type": "rejected", "reason": "daily_cap"}
        assert kiosk.create_client().get("/health").json()["typing"] == 2
        kiosk.process.kill()
    with kiosk:
        assert "password" not in kiosk.startup_output
        assert learners[0].get(f"/api/clips/{turns[0]['reference_clip']}").content[:4] == b"RIFF"
        for learner, step in zip(learners, steps, strict=True):
            with kiosk.open_text_lesson(learner, is_resuming=True) as lesson:
                assert lesson.first_message["step"] == step
                assert "I want check in." in str(lesson.lesson_message["stored_turns"])
        port_conflict_process = run_cli("kiosk", "--port", kiosk.port)
        assert port_conflict_process.returncode == 1
        assert "Change --port" in port_conflict_process.stderr
    assert kiosk.error_log == ""
    assert kiosk.process.returncode == 0


def test_public_bind_address_uses_https_and_signs_out_idle_guest(data_directory):
    with KioskProcess(
        data_directory, "--host", "0.0.0.0", "--name", "Lab.Test", config="recordings = false\nkiosk.idle_s = 5"
    ) as kiosk:
        assert "Learners: https://lab.test:" in kiosk.startup_output
        assert (data_directory / "kiosk.pem").stat().st_mode & 0o077 == 0
        guest = kiosk.create_client()
        assert guest.get("/api/kiosk").json()["profiles"] is None
        assert guest.get("/kiosk.crt").text == (data_directory / "kiosk.crt").read_text()
        for path, body in ("/api/profiles", {}), ("/api/profiles/open", {"id": 1}):
            assert guest.post(path, json=body, headers={"host": "localhost"}).status_code == 403
        assert "Secure" in guest.post("/api/guest").headers["set-cookie"]
        with connect(**kiosk.get_websocket_options(guest)) as socket:
            socket.send(json.dumps({"type": "start", "scene": "hotel", "is_audio_enabled": False}))
            socket.send(json.dumps({"type": "answer", "text": "I want check in with my quokka."}))
            assert [json.loads(message)["type"] for message in socket][-2:] == ["turn", "signed_out"]
        assert guest.get("/api/me").status_code == 401
        assert b"quokka" not in read_database_bytes(kiosk)
        hosts = "lab.test", "10.1.2.3", "example.com"
        assert [guest.get("/", headers={"host": host}).status_code for host in hosts] == [200, 200, 400]
        with pytest.raises(httpx2.TransportError):
            guest.get(kiosk.url.replace("https", "http"))
        guest.close()
        with closing(kiosk.sign_in_learner("Mei")) as learner:
            assert learner.post("/api/settings", json={"recordings": True}).status_code == 403
    assert kiosk.error_log == ""


def test_invalid_certificate_is_reported(data_directory):
    (data_directory / "school.pem").write_text("not a certificate")
    process = run_cli("kiosk", "--port", "0", "--certificate", data_directory / "school.pem")
    assert process.returncode == 1
    assert "Cannot use the certificate" in process.stderr
