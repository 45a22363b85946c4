"""Tests model downloads against a loopback mirror that serves the real files."""

import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.cli import CLI_COMMAND, run_cli
from voice_tutor.config import Settings, get_models_directory
from voice_tutor.inference.model_store import MANIFEST_FILENAME, ModelStore, load_model_sources
from voice_tutor.speech.tts.role_voice import RoleVoiceLoader

MODEL_FILE = "model_quantized.onnx"


class MirrorRequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests.append(self)
        body = server.corrupt_body or (server.source_directory / self.path.rsplit("/", 1)[1]).read_bytes()
        byte_range = server.accepts_ranges and self.headers["range"]
        offset = int(byte_range.removeprefix("bytes=").rstrip("-")) if byte_range else 0
        self.send_response(206 if offset else 200)
        self.send_header("Content-Length", str(len(body) - offset))
        self.end_headers()
        self.wfile.write(body[offset : server.truncate_offset])

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), MirrorRequestHandler) as server:
        server.source_directory = ModelStore(get_models_directory()).ensure_model("meaning")
        server.requests, server.corrupt_body = [], b""
        server.truncate_offset, server.accepts_ranges = None, True
        server.store = ModelStore(tmp_path / "模型 copy")
        server.env = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}/",
            "HF_TOKEN": "hf_secret",
            "HF_HUB_ETAG_TIMEOUT": "1500000000",
            "VOICE_TUTOR_MODELS": str(server.store.root),
        }
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def download_model(mirror):
    code = (
        "from voice_tutor.config import get_models_directory;"
        "from voice_tutor.inference.model_store import ModelStore;"
        "ModelStore(get_models_directory()).ensure_model('meaning')"
    )
    return subprocess.run([sys.executable, "-c", code], env=os.environ | mirror.env).returncode


def assert_model_is_complete(mirror):
    downloaded = mirror.store.root / "meaning" / MODEL_FILE
    assert downloaded.read_bytes() == (mirror.source_directory / MODEL_FILE).read_bytes()


@pytest.mark.parametrize("accepts_ranges", [True, False])
def test_interrupted_download_resumes_at_pinned_revision_and_sends_no_token(mirror, accepts_ranges):
    mirror.truncate_offset, mirror.accepts_ranges = 5_000_000, accepts_ranges
    assert download_model(mirror) != 0
    assert not mirror.store.has_model("meaning")
    mirror.truncate_offset, earlier_count = None, len(mirror.requests)
    assert download_model(mirror) == 0
    assert_model_is_complete(mirror)
    assert mirror.requests[earlier_count].headers["range"] == "bytes=5000000-"
    for request in mirror.requests:
        assert load_model_sources()["meaning"].revision in request.path
        assert "hf_secret" not in str(request.headers)


@pytest.mark.parametrize("size", [1000, load_model_sources()["meaning"].files[f"onnx/{MODEL_FILE}"]["size"]])
def test_download_with_wrong_hash_is_rejected_and_discarded(mirror, size):
    mirror.corrupt_body = b"x" * size
    process = run_cli("practice", "hotel", "--text", env=mirror.env)
    assert "wrong SHA-256" in process.stderr
    assert not mirror.store.has_model("meaning")
    mirror.corrupt_body = b""
    assert download_model(mirror) == 0
    assert_model_is_complete(mirror)


def test_corrupt_partial_download_is_replaced(mirror):
    (directory := mirror.store.root / "meaning.partial/onnx").mkdir(parents=True)
    (directory / MODEL_FILE).write_bytes(b"x" * 1000)
    assert download_model(mirror) == 0
    assert_model_is_complete(mirror)


def test_corrupt_file_with_matching_manifest_is_rejected(mirror):
    model_directory = shutil.copytree(mirror.source_directory, mirror.store.root / "meaning")
    (model_directory / MODEL_FILE).write_bytes(b"x" * 1000)
    manifest = json.loads((model_directory / MANIFEST_FILENAME).read_text())
    manifest["sizes"][MODEL_FILE] = 1000
    (model_directory / MANIFEST_FILENAME).write_text(json.dumps(manifest))
    assert not mirror.store.has_model("meaning")


@pytest.mark.parametrize(("timeout", "message"), [("1", "ReadTimeout"), ("3000", "No answer yet")])
def test_unresponsive_hub_prints_mirror_hint_for_any_read_timeout(mirror, timeout, message):
    with socket.create_server(("127.0.0.1", 0)) as unresponsive_hub:
        endpoint = f"http://127.0.0.1:{unresponsive_hub.getsockname()[1]}"
        env = os.environ | mirror.env | {"HF_ENDPOINT": endpoint}
        env["HF_HUB_DOWNLOAD_TIMEOUT"] = timeout
        command = [*CLI_COMMAND, "practice", "hotel", "--text"]
        with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as process:
            _, cause, hint = (process.stderr.readline() for _ in range(3))
            process.kill()
    assert message in cause
    assert "https://hf-mirror.com" in hint


def test_truncated_model_is_downloaded_again(mirror):
    model_directory = shutil.copytree(mirror.source_directory, mirror.store.root / "meaning")
    os.truncate(model_directory / "model_quantized.onnx", 1000)
    assert not mirror.store.has_model("meaning")
    assert download_model(mirror) == 0
    assert mirror.store.has_model("meaning")


def test_copied_models_directory_runs_lesson_without_requests(mirror):
    for name in Settings().get_required_models():
        shutil.copytree(ModelStore(get_models_directory()).ensure_model(name), mirror.store.root / name)
    result = run_cli("practice", "hotel", "--audio-in", "recordings/hotel/greet-0.opus", env=mirror.env)
    assert "check in" in result.stdout.split("You:")[1].replace("-", " ")
    assert mirror.requests == []


def test_role_voice_is_downloaded_on_first_need_and_neither_outcome_prints(mirror, monkeypatch, capfd):
    mirror.source_directory = ModelStore(get_models_directory()).ensure_model("voice-john")
    monkeypatch.setenv("HF_ENDPOINT", mirror.env["HF_ENDPOINT"])
    capfd.readouterr()
    failing_loader, loader = (RoleVoiceLoader(ModelStore(mirror.store.root, is_quiet=True), "john") for _ in range(2))
    loader.preload_voice()
    assert mirror.requests == []
    mirror.corrupt_body = b"Sign in to this network."
    assert failing_loader.future.result() is None
    mirror.corrupt_body = b""
    assert loader.future.result().synthesize_text("Hello.").samples.any()
    assert capfd.readouterr() == ("", "")


def test_offline_download_error_names_hf_endpoint(mirror):
    result = run_cli("practice", "hotel", "--text", env=mirror.env | {"HF_HUB_OFFLINE": "1"})
    assert result.returncode == 1
    assert "HF_ENDPOINT" in result.stderr
