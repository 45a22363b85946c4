"""Kiosk availability: capacity, health checks, request timeouts and failed accepts."""

import asyncio
import socket
import sys
from asyncio.proactor_events import BaseProactorEventLoop
from contextlib import ExitStack
from types import SimpleNamespace

import psutil
import pytest

from tests.support.kiosk import KioskProcess
from voice_tutor.web.http_transport import retry_failed_accepts


@pytest.mark.skipif(sys.platform != "linux", reason="changes a running process's file size limit")
def test_enrolled_learner_evicts_idle_guest_and_health_reports_full_disk(data_directory):
    with KioskProcess(data_directory, config="kiosk.typing_seats = 2") as kiosk, ExitStack() as stack:
        active_lesson, idle_lesson = (
            stack.enter_context(kiosk.open_text_lesson(kiosk.sign_in_learner())) for _ in range(2)
        )
        active_lesson.send_answer("I'd like to check in.")
        assert stack.enter_context(kiosk.open_text_lesson(kiosk.sign_in_learner("Mei"))).first_message["type"] == "turn"
        assert idle_lesson.receive_message() == {"type": "at_capacity"}
        assert stack.enter_context(kiosk.open_text_lesson(kiosk.sign_in_learner())).first_message == {
            "type": "at_capacity"
        }
        assert active_lesson.send_answer("No, I don't.")["type"] == "turn"

        process = psutil.Process(kiosk.process.pid)
        limits = process.rlimit(psutil.RLIMIT_FSIZE)
        process.rlimit(psutil.RLIMIT_FSIZE, (0, limits[1]))
        response = kiosk.create_client().get("/health")
        assert response.status_code == 503
        assert response.json()["status"] == "disk_full"
        process.rlimit(psutil.RLIMIT_FSIZE, limits)
        assert kiosk.create_client().get("/health").json()["status"] == "ok"


def test_incomplete_request_times_out_and_lesson_websocket_stays_open(kiosk):
    request_head = b"POST /api/sign-in HTTP/1.1\r\nhost: localhost\r\n"
    with ExitStack() as stack:
        lesson, connections = stack.enter_context(kiosk.open_text_lesson(kiosk.sign_in_learner())), []
        for partial_request in b"", request_head, request_head + b"content-length: 50\r\n\r\n{":
            connections.append(socket.create_connection(("127.0.0.1", kiosk.port), timeout=120))
            stack.enter_context(connections[-1]).sendall(partial_request)
        assert [connection.recv(1) for connection in connections] == [b""] * 3
        assert lesson.send_answer("I'd like to check in.")["action"] == "continue"


@pytest.mark.fast
def test_proactor_loop_keeps_listening_after_failed_accept():
    """Runs CPython's own accept loop, with a fake for the Windows completion port."""
    outcomes, accepted_peers = [OSError(64, "The network name is no longer available"), ("peer", "")], []

    async def accept(listener):
        if not outcomes:
            await asyncio.Event().wait()
        if isinstance(outcome := outcomes.pop(0), OSError):
            raise outcome
        return outcome

    async def serve_until_accepted(listener):
        retry_failed_accepts(proactor := SimpleNamespace(accept=accept))
        is_accepted = asyncio.Event()
        loop = SimpleNamespace(
            _proactor=proactor,
            _accept_futures={},
            _debug=False,
            is_closed=lambda: False,
            call_soon=asyncio.get_running_loop().call_soon,
            _make_socket_transport=lambda peer, *_, **__: (accepted_peers.append(peer), is_accepted.set()),
        )
        BaseProactorEventLoop._start_serving(loop, asyncio.Protocol, listener)
        await asyncio.wait_for(is_accepted.wait(), 60)
        return listener.fileno()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert asyncio.run(serve_until_accepted(listener)) != -1
    assert accepted_peers == ["peer"]
