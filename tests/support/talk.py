"""Test helpers that hold free conversations on the real models and a real database."""

import io
import json
import time
from dataclasses import replace
from functools import cache
from pathlib import Path

from voice_tutor.models.training import get_text_models

from tests.support.lessons import LessonDriver
from voice_tutor.content.toml_files import load_prompt_file
from voice_tutor.content.translations import build_lesson_definition
from voice_tutor.domain.lesson import LessonConfig
from voice_tutor.domain.scene import Scene
from voice_tutor.domain.talk import TalkRequest
from voice_tutor.session.event_log import EventLog
from voice_tutor.session.factory import SceneModels, SessionFactory, build_assessor
from voice_tutor.storage import learners
from voice_tutor.storage.store import Store


@cache
def load_talk_assessor():
    lesson = build_lesson_definition(Scene.model_validate(load_prompt_file("talk")["scene"]), LessonConfig())
    return build_assessor(replace(lesson, activity="talk"), get_text_models())


def build_talk_json(reply, question="", example="", more_natural="", facts=()):
    fields = {"example": example, "more_natural": more_natural, "facts": list(facts)}
    return json.dumps({"reply": reply, "question": question, **fields})


class TalkDriver(LessonDriver):
    """Runs one conversation of the learner "mei" in `db`, and records its events."""

    def __init__(
        self,
        db,
        subject="food",
        corrections=None,
        llm=None,
        clock=time.time,
        restart=True,
        is_placement=False,
        **config_fields,
    ):
        self.learner = learners.get_or_create_learner(db, "mei", clock())
        factory = SessionFactory(
            Store(db), Path("/nonexistent"), LessonConfig(**config_fields), clock, get_text_models(), llm
        )
        plan = factory.plan_talk(self.learner, TalkRequest(subject, corrections, is_placement), seed=0, restart=restart)
        self._event_buffer = io.StringIO()
        observers = [EventLog(self._event_buffer)]
        self.session = factory.create_session(plan, SceneModels(None, load_talk_assessor()), observers)

    @property
    def talk(self):
        return self.session.state.talk
