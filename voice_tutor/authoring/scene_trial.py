"""A typed conversation in a scene, for its author. It has no learner, storage or LLM."""

import random
import time
from typing import Self

from voice_tutor.assessment.utterance import Utterance
from voice_tutor.content.translations import build_lesson_definition
from voice_tutor.dialogue.state import DialogueState
from voice_tutor.domain.events import TutorResponse
from voice_tutor.domain.scene import Scene
from voice_tutor.inference.scheduler import Priority, get_scheduler
from voice_tutor.session.factory import SessionFactory, build_assessor
from voice_tutor.session.lesson import LessonSession

TRIAL_PRIORITY = Priority.VERIFICATION  # after learners' replies, and before the editor's check


class SceneTrial:
    def __init__(self, session: LessonSession) -> None:
        self.session = session

    @classmethod
    async def create(cls, scene: Scene, factory: SessionFactory) -> Self:
        lesson = build_lesson_definition(scene, factory.lesson_config)
        assessor = await get_scheduler().run_job(TRIAL_PRIORITY, lambda: build_assessor(lesson, factory.models))
        state = DialogueState(random.randrange(1000), scene.steps[0].id)
        return cls(LessonSession(lesson, state, assessor, None, []))

    async def run_turn(self, text: str | None) -> TutorResponse:
        """Return the response to the answer `text`, or the opening if it is None."""
        session = self.session
        if text is None:
            turn_result = session.propose_turn(session.opening_event, time.monotonic())
        else:
            analysis = await get_scheduler().run_job(
                TRIAL_PRIORITY, lambda: session.assessor.assess_utterance(Utterance(text), session.state)
            )
            turn_result = session.propose_turn(analysis.assessment, time.monotonic())
        session.commit_turn(turn_result)
        return turn_result.response
