"""Test helpers: a kiosk subprocess, its HTTP and WebSocket clients, and Chromium."""

import json
import os
import re
import shutil
import ssl
import subprocess
import sys
import time
from collections import deque
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
from websockets.sync.client import connect

from voice_tutor.speech.audio import FRAME_S, SAMPLE_RATE, encode_pcm, make_silence, split_frames
from voice_tutor.storage.connection import open_database
from voice_tutor.storage.learners import find_learner

MAX_LESSON_DURATION_S = 240


class KioskProcess:
    """A context manager that runs `voice_tutor kiosk` in a subprocess."""

    def __init__(self, data_directory, *options, config=""):
        self.data_directory, self._options, self.port = Path(data_directory), options, 0
        (self.data_directory / "config.toml").write_text(config)

    def __enter__(self):
        """Start the kiosk. A restart reuses the same port."""
        command = [sys.executable, "-m", "voice_tutor", "kiosk", "--port", str(self.port)]
        env = os.environ | {"VOICE_TUTOR_HOME": str(self.data_directory)}
        with (self.data_directory / "errors.log").open("a") as log_file:
            self.process = subprocess.Popen(
                [*command, *self._options], env=env, stdout=subprocess.PIPE, stderr=log_file, text=True
            )
        self.startup_output = ""
        while "Teacher:" not in self.startup_output:
            self.startup_output += (line := self.process.stdout.readline())
            if not line:
                raise RuntimeError(self.error_log)
        scheme, self.port = re.search(r"Learners: (\w+)://.*:(\d+)/", self.startup_output).groups()
        self.url = f"{scheme}://127.0.0.1:{self.port}"
        if password_match := re.search(r"password.*: (\S+)", self.startup_output):
            self.password = password_match[1]
        self.ssl_context = ssl.create_default_context(cafile=next(self.data_directory.glob("*.crt"), None))
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.communicate()

    @property
    def error_log(self):
        """The kiosk's stderr, without model download messages."""
        return re.sub(r"(?m)^Downloading .*\n", "", (self.data_directory / "errors.log").read_text())

    def create_client(self):
        return httpx2.Client(base_url=self.url, verify=self.ssl_context, trust_env=False, timeout=120)

    def sign_in_teacher(self):
        client = self.create_client()
        assert client.post("/teacher/sign-in", data={"password": self.password}).status_code == 303
        return client

    def sign_in_learner(self, name=None, class_name=""):
        """Enroll `name` and return a signed-in client. If `name` is None, sign in as a guest."""
        client = self.create_client()
        if name is None:
            client.post("/api/guest").raise_for_status()
            return client
        fields = {"name": name, "class_name": class_name, "pin": "2468", "move": "on"}
        teacher = self.sign_in_teacher()
        wait_for_slips(teacher, teacher.post("/teacher/learners", data=fields))
        client.post("/api/sign-in", json={"name": name, "pin": "2468"}).raise_for_status()
        return client

    def get_websocket_options(self, client, **headers):
        cookie = "; ".join(f"{name}={value}" for name, value in client.cookies.items())
        tls_options = {"ssl": self.ssl_context} if self.url.startswith("https") else {}
        return tls_options | {
            "uri": f"{self.url.replace('http', 'ws')}/api/lesson",
            "additional_headers": {"cookie": cookie, **headers},
            "proxy": None,
            "max_size": None,
            "open_timeout": 120,
        }

    @contextmanager
    def open_text_lesson(self, client, scene="hotel", **start_fields):
        with connect(**self.get_websocket_options(client)) as socket:
            lesson_client = TextLessonClient(socket)
            lesson_client.first_message = lesson_client.send_message(
                type="start", scene=scene, is_audio_enabled=False, **start_fields
            )
            yield lesson_client


def import_class_list(teacher, content):
    """Upload `content`, accept its preview, and return the page that follows."""
    preview = teacher.post("/teacher/roster", files={"file": content}, follow_redirects=True).raise_for_status()
    version = re.search(r'name="import" value="(\w+)"', preview.text)[1]
    return wait_for_slips(teacher, teacher.post(preview.url, data={"import": version}))


def wait_for_slips(teacher, redirect):
    """Follow the `redirect` of an enrollment or a PIN reset until its job has finished."""
    assert redirect.status_code == 303, redirect.text
    while "<progress" in (response := teacher.get(redirect.headers["location"])).text:
        pass  # each request waits for the job
    return response.raise_for_status()


def get_learner_id(kiosk, name):
    with open_database(kiosk.data_directory / "tutor.db") as db:
        return find_learner(db, name).id


def get_class_id(kiosk, name):
    with open_database(kiosk.data_directory / "tutor.db") as db:
        return next(db["classes"].rows_where("name = ?", [name]))["id"]


def assign_to_class(kiosk, class_name, **fields):
    """Post the assignment form with `fields`, and return the path of the assignment's page."""
    response = kiosk.sign_in_teacher().post(
        f"/teacher/classes/{get_class_id(kiosk, class_name)}/assignments", data=fields
    )
    return f"/teacher/assignments/{response.headers['location'].rpartition('-')[2]}"


def read_database_bytes(kiosk):
    return b"".join(path.read_bytes() for path in kiosk.data_directory.glob("tutor.db*"))


def run_spoken_lesson(websocket_options, clips, on_answer_sent=lambda count: None, **start_fields):
    """Stream `clips` over the lesson WebSocket in real time, and return the server's messages."""
    messages, speech_frames, sent_count, is_learner_turn = [], deque(), 0, False
    with connect(**websocket_options) as socket:
        socket.send(json.dumps({"type": "start", "sample_rate": SAMPLE_RATE, **start_fields}))
        for _ in range(round(MAX_LESSON_DURATION_S / FRAME_S)):
            reply_count = sum("is_final" in message for message in messages)
            if is_learner_turn and not speech_frames and sent_count < min(reply_count, len(clips)):
                speech_frames, sent_count = deque(split_frames(clips[sent_count])), sent_count + 1
            if len(speech_frames) == 1:
                on_answer_sent(sent_count)
            socket.send(encode_pcm(speech_frames.popleft() if speech_frames else make_silence(FRAME_S) + 1e-4))
            time.sleep(FRAME_S)
            with suppress(TimeoutError):
                while data := socket.recv(0):
                    messages += [json.loads(data)] if isinstance(data, str) else []
                    active_speaker = messages[-1].get("active_speaker")
                    is_learner_turn = active_speaker == "open" if active_speaker else is_learner_turn
                    if messages[-1].get("is_final") and messages[-1]["mode"] == "completed":
                        return messages
    raise TimeoutError(f"The lesson did not finish: {messages[-5:]}")


class TextLessonClient:
    def __init__(self, socket):
        self.socket, self._last_reply_time = socket, 0

    def send_message(self, **message):
        self.socket.send(json.dumps(message))
        return self.receive_message()

    def receive_message(self):
        while (message := json.loads(self.socket.recv(120)))["type"] == "lesson":
            self.lesson_message = message
        return message

    def send_answer(self, text):
        """Wait out the server's rate limit, send `text`, and return the reply."""
        time.sleep(max(self._last_reply_time + 1.05 - time.monotonic(), 0))
        reply = self.send_message(type="answer", text=text)
        self._last_reply_time = time.monotonic()
        return reply


@contextmanager
def launch_chromium(*flags, env=None):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=flags,
            ignore_default_args=["--mute-audio"] if env else [],
            env=os.environ | (env or {}),
        )


def get_fake_microphone_flags(wav_path):
    return (
        "--use-fake-device-for-media-stream",
        "--use-fake-ui-for-media-stream",
        f"--use-file-for-fake-audio-capture={wav_path}%noloop",
    )
