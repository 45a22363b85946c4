"""Subprocess, HTTP and comparison helpers for the contract tests."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

COMMAND = [sys.executable, "-m", "voice_tutor"]
TIMEOUT_S = 600  # includes the model downloads of a first run
DATA_DIRECTORY = Path(__file__).parent / "data"
RELEASED_HOME = DATA_DIRECTORY / "home"
EXPECTED_DIRECTORY = DATA_DIRECTORY / "expected"


def copy_released_home(parent_directory):
    return shutil.copytree(RELEASED_HOME, parent_directory / "released")


def find_recording(turn_id):
    [path] = RELEASED_HOME.glob(f"recordings/*/*/{turn_id}.opus")
    return path


def read_json(path):
    return json.loads(path.read_text("utf-8"))


def read_events(path, start_index=0):
    """Parse the complete lines of an `--events` file, which may still be open for writing."""
    lines = path.read_bytes().split(b"\n")[start_index:-1] if path.exists() else []
    return [json.loads(line) for line in lines]


def select_events(events, event_type):
    return [event for event in events if event["event"] == event_type]


def build_environment(data_directory, variables=None):
    """Drop the user's settings, except the model cache, and pin the time zone."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("VOICE_TUTOR_") or name == "VOICE_TUTOR_MODELS"
    }
    return inherited | {"VOICE_TUTOR_HOME": str(data_directory), "TZ": "UTC0"} | (variables or {})


def run_command(data_directory, *arguments, input_lines=(), variables=None, check=True):
    """Run the program. With `check`, the exit status must be 0."""
    result = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        input="".join(f"{line}\n" for line in input_lines),
        capture_output=True,
        encoding="utf-8",
        env=build_environment(data_directory, variables),
        timeout=TIMEOUT_S,
    )
    assert "Traceback" not in result.stderr, result.stderr
    if check:
        assert result.returncode == 0, result.stderr
    return result


def run_json_command(data_directory, *arguments, **options):
    return json.loads(run_command(data_directory, *arguments, "--json", **options).stdout)


def wait_until(condition, process, read_output):
    """Poll until `condition()` is truthy and return its value. Fail if `process` exits first."""
    deadline = time.monotonic() + TIMEOUT_S
    while True:
        exit_status = process.poll()
        if value := condition():
            return value
        assert exit_status is None, f"Exited with status {exit_status}:\n{read_output()}"
        assert time.monotonic() < deadline, f"Timed out after {TIMEOUT_S} s:\n{read_output()}"
        time.sleep(0.01)


class TypedSession:
    """A `--text` subprocess that is answered one line at a time."""

    def __init__(self, data_directory, *arguments):
        self._events_path = data_directory.parent / "events.jsonl"
        self._output_path = data_directory.parent / "output.txt"
        self._events_path.unlink(missing_ok=True)
        with self._output_path.open("wb") as output_file:
            self._process = subprocess.Popen(
                [*COMMAND, *map(str, arguments), "--text", "--events", self._events_path],
                stdin=subprocess.PIPE,
                stdout=output_file,
                stderr=subprocess.STDOUT,
                env=build_environment(data_directory),
            )
        self.events = []

    def __enter__(self):
        try:
            self._wait_for_turn()
        except BaseException:
            self._process.kill()
            raise
        return self

    def __exit__(self, exception_type, *_):
        try:
            self._process.communicate(timeout=TIMEOUT_S)
        finally:
            self._process.kill()
        self.events = read_events(self._events_path)
        if exception_type is None:
            assert self._process.returncode == 0, self.read_output()

    @property
    def last_reply(self):
        return select_events(self.events, "tutor")[-1]

    @property
    def has_ended(self):
        return self.events[-1]["event"] == "end"

    def read_output(self):
        return self._output_path.read_text("utf-8")

    def send_answer(self, text):
        """Return the `tutor` event that replies to `text`."""
        self._process.stdin.write(f"{text}\n".encode())
        self._process.stdin.flush()
        self._wait_for_turn()
        return self.last_reply

    def skip_until(self, condition):
        """Skip steps until `condition(reply)` holds or the lesson ends. Return the last reply."""
        for _ in range(100):
            if self.has_ended or condition(self.last_reply):
                return self.last_reply
            self.send_answer("Skip.")
        raise AssertionError(f"The lesson did not end after 100 skips: {self.last_reply}")

    def _wait_for_turn(self):
        def read_complete_turn():
            new_events = read_events(self._events_path, len(self.events))
            new_types = {event["event"] for event in new_events}
            return new_events if new_types & {"listening", "end"} else None

        self.events += wait_until(read_complete_turn, self._process, self.read_output)


@contextmanager
def serve_http(status, content_type="text/plain", body=b""):
    """Give one fixed response on loopback. Yield the URL and the list of received requests."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def send_fixed_response(self):
            request_body = self.rfile.read(int(self.headers.get("content-length", 0)))
            requests.append({"path": self.path, "headers": self.headers, "body": request_body})
            self.send_response(status)
            self.send_header("content-type", content_type)
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_HEAD = do_POST = send_fixed_response

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()


def assert_has_fields(record, field_names):
    """`field_names` is separated by spaces. Additional fields are allowed."""
    missing_fields = [name for name in field_names.split() if name not in record]
    assert not missing_fields, f"Missing {missing_fields} in {record}"


def assert_contains(actual, expected, path="$"):
    """Compare JSON values recursively. Objects in `actual` may have additional keys."""
    if isinstance(expected, dict):
        assert isinstance(actual, dict), f"{path}: expected an object, got {actual!r}"
        for key, value in expected.items():
            assert key in actual, f"{path}: missing key {key!r} in {list(actual)}"
            assert_contains(actual[key], value, f"{path}.{key}")
    elif isinstance(expected, list):
        assert isinstance(actual, list), f"{path}: expected an array, got {actual!r}"
        assert len(actual) == len(expected), f"{path}: expected {expected!r}, got {actual!r}"
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, f"{path}[{index}]")
    else:
        assert actual == expected, f"{path}: expected {expected!r}, got {actual!r}"
