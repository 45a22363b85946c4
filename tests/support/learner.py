"""Test helper: a scripted learner with a fake clock, using the CLI's session setup."""

import asyncio
import io
import json
import pickle
import time
from contextlib import contextmanager
from dataclasses import replace
from inspect import isgenerator
from itertools import chain
from unittest.mock import patch

from cachetools import LRUCache, cached
from voice_tutor.models.training import get_text_models

from tests.support.lessons import load_speech_models
from voice_tutor.cli.lesson_runner import LessonRequest, open_lesson_runner
from voice_tutor.config import get_database_path, load_settings
from voice_tutor.dialogue.state import get_accepted_sentence
from voice_tutor.session import recorded_audio
from voice_tutor.session.event_log import EventLog
from voice_tutor.session.factory import build_assessor
from voice_tutor.session.lesson import SessionObserver
from voice_tutor.storage import learners
from voice_tutor.storage.connection import SECONDS_PER_DAY, open_database
from voice_tutor.storage.statistics import get_progress
from voice_tutor.terminal import text_input

# Sentinel answer, replaced by the sentence that the current dialogue state accepts.
REFERENCE_ANSWER = object()
# Names with spaces, CJK characters, quotes, path separators, a spreadsheet formula and HTML.
LEARNER_NAMES = ["Li Wei", "王小梅", 'O\'Neil "Jo"', "../../a/b\\c", "=cmd|'/c calc'!A1", "<b>x</b>"]


# Assessors are stateless, and building one takes longer than most typed lessons.
_build_cached_assessor = cached(LRUCache(32), key=lambda lesson, models: (pickle.dumps(lesson), id(models)))(
    build_assessor
)


class SessionEvents(list):
    """The logged events of one `type_answers` or `speak_answers` call."""

    def filter_events(self, event_type):
        return [event for event in self if event["event"] == event_type]

    @property
    def review(self):
        return self[0]["review"]

    @property
    def actions(self):
        return [event["action"] for event in self.filter_events("tutor")[1:]]

    @property
    def steps(self):
        return [event["step"] for event in self.filter_events("tutor")]

    @property
    def tutor_text(self):
        return " ".join(event["text"] for event in self.filter_events("tutor"))


class ScriptedLearner:
    def __init__(self, name="Mei"):
        self.name = name
        self._start_timestamp = self.now = time.mktime((*time.localtime()[:3], 12, 0, 0, 0, 0, -1))

    def set_day(self, day, minute=0):
        self.now = self._start_timestamp + (day - 1) * SECONDS_PER_DAY + minute * 60
        return self

    def tick_clock(self):
        self.now += 1
        return self.now

    def type_answers(self, scene, *answers, **request_fields):
        """Run a typed lesson. A callable in `answers` takes the session and yields answers."""

        def generate_lines():
            for answer in answers:
                for line in answer(self.session) if callable(answer) else [answer]:
                    session = self.session
                    yield (get_accepted_sentence(session.lesson, session.state) if line is REFERENCE_ANSWER else line)

        lines = generate_lines()
        with self._open_sessions(scene, request_fields | {"is_spoken": False}) as sessions:
            for self.session in sessions:
                with self.session:
                    text_input.run_text_session(self.session, lines)
        return self._parse_events()

    def speak_answers(self, scene, *clips, **request_fields):
        """Run a spoken lesson. Each item of `clips` is a sample array or a generator of them."""
        clip_iterator = chain.from_iterable(item if isgenerator(item) else [item] for item in clips)

        async def run_sessions(sessions):
            for self.session in sessions:
                with load_speech_models().create_voice_session(self.session) as voice_session:
                    await recorded_audio.run_recorded_session(voice_session, lambda: next(clip_iterator, None))

        with self._open_sessions(scene, request_fields) as sessions:
            asyncio.run(run_sessions(sessions))
        return self._parse_events()

    def load_progress(self):
        with open_database(get_database_path()) as db:
            return get_progress(db, learners.find_learner(db, self.name), load_settings().lesson, self.now)

    @contextmanager
    def _open_sessions(self, scene, request_fields):
        self._event_buffer, self.notices = io.StringIO(), []
        observer: SessionObserver = EventLog(self._event_buffer)
        observer.on_notice = self.notices.append
        request = LessonRequest(load_settings(), scene, self.name, skip_resume=True, clock=self.tick_clock)
        with (
            patch("voice_tutor.session.factory.build_assessor", _build_cached_assessor),
            open_lesson_runner(replace(request, **request_fields)) as lessons,
        ):
            lessons.models = get_text_models()
            yield lessons.iter_sessions(observer)

    def _parse_events(self):
        return SessionEvents(map(json.loads, self._event_buffer.getvalue().splitlines()))


def generate_reference_answers(session):
    while not session.state.has_ended:
        yield REFERENCE_ANSWER
