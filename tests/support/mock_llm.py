"""A mock OpenAI-compatible server on loopback, whose responses come from a test's handler."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.lessons import LessonDriver, load_validator
from tests.support.talk import TalkDriver
from voice_tutor.bootstrap import create_llm_router
from voice_tutor.config import Settings
from voice_tutor.inference.scheduler import get_scheduler
from voice_tutor.llm.client import WARM_UP_MESSAGES
from voice_tutor.session.llm_turn import LlmAssistant
from voice_tutor.storage import learners, llm_calls
from voice_tutor.storage.connection import open_database
from voice_tutor.storage.store import Store

DEFAULT_REPLY = "That sounds lovely to me."
API_KEY = "sk-test-0123456789abcdef"


def build_reply_json(
    reply_text=DEFAULT_REPLY, errors=(), intent="answer", action="continue", score=100, scene_completed=False
):
    errors = [dict(zip(("type", "wrong", "right"), error, strict=True)) for error in errors]
    analysis = {"intent": intent, "score": score, "errors": errors}
    decision = {"teaching_action": action, "scene_completed": scene_completed}
    return json.dumps({"student_analysis": analysis, **decision, "coach_reply": reply_text})


class MockLlmRequest(BaseHTTPRequestHandler):
    """One chat completion request, with the methods that a handler uses to respond."""

    def do_POST(self):
        self.body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.body["messages"] == WARM_UP_MESSAGES:
            self.server.warm_up_requests.append(self.body)
            with suppress(ConnectionError):
                self.server.warm_up_handler(self)
            return
        self.server.requests.append(self.body)
        self.server.headers.append(self.headers)
        with suppress(ConnectionError):
            self.server.handler(self)

    def log_message(self, *_):
        pass

    def send_body(self, status, body, content_type="application/json", **headers):
        self.send_response(status)
        for name, value in {"content-type": content_type, **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    def send_api_error(self, status, message, **headers):
        self.send_body(status, {"error": {"message": message}}, **headers)

    def start_stream(self):
        self.send_body(200, "", "text/event-stream")

    def send_event(self, data):
        self.wfile.write(f"data: {json.dumps(data)}\n\n".encode())

    def send_text_chunks(self, text):
        for offset in range(0, len(text), 5):
            self.send_event({"choices": [{"index": 0, "delta": {"content": text[offset : offset + 5]}}]})

    def send_reasoning(self, field_name="reasoning", chunk_count=2, interval_s=0):
        for _ in range(chunk_count):
            self.send_event({"choices": [{"index": 0, "delta": {"content": "", field_name: "Hm. "}}]})
            time.sleep(interval_s)

    def finish_stream(self, finish_reason="stop"):
        self.send_event({"choices": [{"index": 0, "delta": {}, "finish_reason": finish_reason}]})
        self.send_event({"choices": [], "usage": {"prompt_tokens": 700, "completion_tokens": 50}})
        self.wfile.write(b"data: [DONE]\n\n")

    def stream_completion(self, text, finish_reason="stop"):
        self.start_stream()
        self.send_text_chunks(text)
        self.finish_stream(finish_reason)

    def send_tool_call(self, name, arguments, has_reasoning=False):
        self.start_stream()
        self.send_reasoning("reasoning_content", 2 * has_reasoning)
        parts = [{"name": name, "arguments": arguments[:4]}, {"arguments": arguments[4:]}]
        for part in parts:
            tool_calls = [{"index": 0, "id": "call_1", "function": part}]
            self.send_event({"choices": [{"index": 0, "delta": {"tool_calls": tool_calls}}]})
        self.finish_stream("tool_calls")

    def send_keep_alives(self):
        self.start_stream()
        for _ in range(100):
            self.wfile.write(b": keep-alive\n\n")
            time.sleep(0.1)

    @property
    def tool_results(self):
        return [message["content"] for message in self.body["messages"] if message["role"] == "tool"]


def make_reply_handler(*arguments, **fields):
    """Return a handler that streams `build_reply_json(*arguments, **fields)`."""
    return lambda request: request.stream_completion(build_reply_json(*arguments, **fields))


@contextmanager
def serve_mock_llm(handler):
    """Warm-up requests go to `warm_up_handler` and `warm_up_requests`, so that `handler` sees only real ones."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), MockLlmRequest)
    server.handler, server.requests, server.headers = handler, [], []
    server.warm_up_handler, server.warm_up_requests = make_reply_handler(), []
    server.url = f"http://127.0.0.1:{server.server_port}/v1"
    server.env = {"VOICE_TUTOR_LLM_URL": server.url, "VOICE_TUTOR_LLM_MODEL": "mock"}
    server.env["VOICE_TUTOR_LLM_KEY"] = API_KEY
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    with server:
        yield server
        server.shutdown()


class MockLlmHarness:
    """Creates lessons that use a mock LLM server, and exposes their requests and calls."""

    def __init__(self, server, db, strong_model, limits):
        self.server, self.requests, self.db, self.notices = server, server.requests, db, []
        llm_settings = {"llm_model": "mock", "llm_strong_model": strong_model, "llm_key": API_KEY}
        self._settings = Settings(llm_url=server.url, llm={"deadline_s": 60} | limits, **llm_settings)

    def create_lesson(self, scene, step=None, learner_name="mei", answers=9, **state_fields):
        """Create a `LessonDriver`. By default it starts after the guided phase."""
        self.learner = learners.get_or_create_learner(self.db, learner_name, time.time())
        call_repository = llm_calls.LlmCallRepository(Store(self.db), self.learner, time.time)
        llm = create_llm_router(self._settings, self.notices.append)
        llm_assistant = LlmAssistant(llm, load_validator(scene), call_repository, get_scheduler())
        return LessonDriver(scene, step, llm_assistant=llm_assistant, answer_count=answers, **state_fields)

    def create_talk(self, **options):
        driver = TalkDriver(self.db, llm=create_llm_router(self._settings, self.notices.append), **options)
        self.learner = driver.learner
        return driver

    def get_reply(self, scene, step, text, **state_fields):
        return self.create_lesson(scene, step, **state_fields).type_lines(text).replies[0]

    @property
    def recorded_calls(self):
        return llm_calls.list_recent_calls(self.db, self.learner, 1000)


@contextmanager
def open_llm_harness(handler, strong_model="", **limits):
    with serve_mock_llm(handler) as server, open_database(None) as db:
        yield MockLlmHarness(server, db, strong_model, limits)
