"""The kiosk with its models on a local Ray cluster of two replicas."""

import os
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support.cli import REPOSITORY_ROOT, run_cli, wait_until
from tests.support.kiosk import KioskProcess, run_spoken_lesson
from tests.support.lessons import synthesize_speech
from tests.support.ray_cluster import LocalRayCluster

pytestmark = [
    pytest.mark.real_time("kiosk"),
    pytest.mark.skipif(not (find_spec("ray") or os.environ.get("CI")), reason="needs the extra `cluster`"),
]
ANSWERS = ["I'd like a cup of coffee.", "I'd like to pay by card.", "No, thank you."]
SCENE_TOML = "".join(
    f'[[steps]]\nask = "{question}"\ngoal = "Answer."\nmodel = "{answer}"\n'
    for question, answer in zip(["To drink?", "And to pay?", "A bag?"], ANSWERS, strict=True)
)


@pytest.fixture(autouse=True)
def network_log(tmp_path, monkeypatch):
    """Block non-loopback connections in Python subprocesses. Return the path of the log of blocked hosts."""
    (log_path := tmp_path / "network.log").touch()
    monkeypatch.setenv("NETWORK_LOG", str(log_path))
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY_ROOT / "tests/support/network_recorder"))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)  # a proxy on loopback would bypass the recorder
    return log_path


def test_network_recorder_blocks_and_logs_http_request(network_log):
    code = "import requests; requests.get('http://recorder.invalid/')"
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "blocked by the network recorder" in process.stderr
    assert network_log.read_text().split() == ["recorder.invalid"]


def test_local_cluster_sends_no_external_request(data_directory, network_log):
    with KioskProcess(data_directory, "--cluster", "local") as kiosk:
        wait_until(lambda: kiosk.create_client().get("/health").json()["status"] == "ok", timeout_s=400)
    assert network_log.read_text() == ""


def test_lessons_complete_after_replica_failure_and_cluster_restart(data_directory, network_log):
    (data_directory / "scenes").mkdir()
    (data_directory / "scenes" / "cafe.toml").write_text(SCENE_TOML)
    clips = list(map(synthesize_speech, ANSWERS))
    config = "[kiosk]\nreplica_cores = 1\n[lesson]\nhesitation_s = 600"
    with (
        LocalRayCluster(cpu_count=2) as ray,
        KioskProcess(data_directory, "--cluster", ray.address, config=config) as kiosk,
    ):

        def get_status():
            return kiosk.create_client().get("/health").json()["status"]

        websocket_options = [kiosk.get_websocket_options(kiosk.sign_in_learner(name)) for name in ("Ann", "Bo")]
        wait_until(lambda: get_status() == "ok" and len(ray.find_replica_processes()) == 2)
        assert [address for address in ray.get_listening_addresses() if not address.is_loopback] == []
        assert "_raylet" not in Path(f"/proc/{kiosk.process.pid}/maps").read_text()

        def restart_cluster():
            ray.kill()
            wait_until(lambda: get_status() == "waiting")
            time.sleep(3)
            ray.start()

        with ThreadPoolExecutor(4) as executor:
            faults_by_answer_count = {1: ray.kill_busy_replica, 2: restart_cluster}
            fault_futures = []

            def inject_fault(answer_count):
                if answer_count in faults_by_answer_count:
                    fault_futures.append(executor.submit(faults_by_answer_count[answer_count]))

            first_future = executor.submit(run_spoken_lesson, websocket_options[0], clips, inject_fault, scene="cafe")
            second_future = executor.submit(run_spoken_lesson, websocket_options[1], clips, scene="cafe")
            lesson_messages = first_future.result(), second_future.result()
            assert len([future.result() for future in fault_futures]) == 2

        unavailable_flags = [
            message["is_unavailable"] for message in lesson_messages[0] if message["type"] == "model_status"
        ]
        assert unavailable_flags[0] is True
        assert unavailable_flags[-1] is False
        assert get_status() == "ok"
        rows = sqlite3.connect(data_directory / "tutor.db").execute(
            "SELECT name, completed, group_concat(step) FROM turns"
            " JOIN lessons ON lessons.id = lesson_id"
            " JOIN learners ON learners.id = turns.learner_id"
            " WHERE said NOT NULL GROUP BY name"
        )
        assert rows.fetchall() == [(name, 1, "step_1,step_2,step_3") for name in ("Ann", "Bo")]
        assert "Traceback" not in kiosk.error_log
    assert network_log.read_text() == ""


def test_ray_is_not_imported_without_cluster_option():
    code = "import sys, voice_tutor.cli.kiosk_runner; sys.exit('ray' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_invalid_cluster_address_is_rejected():
    process = run_cli("kiosk", "--cluster", "http://somewhere")
    assert process.returncode == 1
    assert "HOST:PORT" in process.stderr
