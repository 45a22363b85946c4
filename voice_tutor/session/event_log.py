"""Writes session events as JSON Lines for `--events FILE`. See docs/commands.md for the format."""

import json
from dataclasses import asdict
from typing import TextIO

from voice_tutor.dialogue.state import get_accepted_sentence, get_phase
from voice_tutor.domain.events import ResponseTimeout
from voice_tutor.session.lesson import LessonSession, SessionObserver
from voice_tutor.session.turn_result import TurnResult


class EventLog(SessionObserver):
    def __init__(self, file: TextIO) -> None:
        self._file = file

    def on_session_started(self, session: LessonSession) -> None:
        self._lesson = session.lesson
        learner_name = session.turn_repository.learner.name if session.turn_repository else "demo"
        self._write_event(
            0, "start", scene=session.lesson.scene.id, learner=learner_name, review=session.state.review_types
        )

    def on_turn_committed(self, turn_result: TurnResult) -> None:
        response, state = turn_result.response, turn_result.state
        if isinstance(turn_result.event, ResponseTimeout):
            self._write_event(turn_result.event_time_s, "hesitation")
        if assessment := turn_result.assessment:
            errors = [error.to_json() for error in response.correction.errors] if response.correction else []
            pronunciation = turn_result.pronunciation or assessment.pronunciation
            self._write_event(
                turn_result.event_time_s,
                "learner",
                text=assessment.verbatim_text,
                score=response.score if turn_result.is_verified else None,
                errors=errors,
                fluency=turn_result.fluency and asdict(turn_result.fluency),
                pronunciation=pronunciation and pronunciation.to_json(),
            )
        if response.lines:
            self._write_event(
                turn_result.reply_start_s,
                "tutor",
                text=response.text,
                step=state.step_label,
                phase=get_phase(self._lesson, state),
                action=response.action,
                model_sentence=get_accepted_sentence(self._lesson, state),
            )

    def on_listening(self, now_s: float) -> None:
        self._write_event(now_s, "listening")

    def on_session_ended(self, session: LessonSession) -> None:
        self._write_event(session.last_event_time_s, "end", completed=session.state.mode == "completed")

    def _write_event(self, now_s: float, event: str, **fields: object) -> None:
        print(json.dumps({"t": round(now_s, 2), "event": event, **fields}), file=self._file, flush=True)
