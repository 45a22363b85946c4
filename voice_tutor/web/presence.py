"""Detects that the learner has left while other people talk near the microphone."""

from collections import deque
from statistics import median

from voice_tutor.dialogue.state import DialogueState
from voice_tutor.domain.events import ResponseTimeout
from voice_tutor.session.lesson import LessonSession, SessionObserver
from voice_tutor.session.turn_result import TurnResult

LEVEL_HISTORY_LENGTH = 5
MAX_LEVEL_DROP_DB = 12  # below the median of the learner's levels
NEAR_FIELD_MIN_DB = -24  # dBFS; with no level history, louder speech counts as the learner's


class PresenceMonitor(SessionObserver):
    def __init__(self, levels_db: deque[float]) -> None:
        """`levels_db` holds the levels of the learner's latest answers, across lessons."""
        self._levels_db = levels_db
        self._unattributed_count = 0  # consecutive turns, including response timeouts
        self._is_rollback_due = self._was_absent = False

    @property
    def is_absent(self) -> bool:
        limit = self._session.lesson.config.silences_to_pause
        return self._is_rollback_due and self._unattributed_count >= limit

    def on_session_started(self, session: LessonSession) -> None:
        self._session = session
        self._create_savepoint()

    def on_turn_committed(self, turn_result: TurnResult) -> None:
        if not turn_result.response.lines:
            return
        # Reset the level history after an absence, because the microphone may have moved.
        if self._was_absent and turn_result.assessment:
            self._was_absent = False
            self._levels_db.clear()
        if turn_result.assessment and self._is_learner_speech(turn_result):
            self._unattributed_count, self._is_rollback_due = 0, False
        elif turn_result.assessment or isinstance(turn_result.event, ResponseTimeout):
            self._unattributed_count += 1
            self._is_rollback_due |= turn_result.assessment is not None
        if not self._is_rollback_due:
            self._create_savepoint()

    def on_session_ended(self, session: LessonSession) -> None:
        """If unattributed speech ended the lesson, discard those turns but keep it completed."""
        if self._is_rollback_due and self._levels_db and session.state.has_ended and session.turn_repository:
            session.turn_repository.discard_turns(self._savepoint_time, None)

    def roll_back(self) -> DialogueState:
        """Erase the turns that were not attributed to the learner. Return the state before them."""
        if turn_repository := self._session.turn_repository:
            turn_repository.discard_turns(self._savepoint_time, self._savepoint)
        self._unattributed_count, self._is_rollback_due, self._was_absent = 0, False, True
        return self._savepoint

    def _create_savepoint(self) -> None:
        self._savepoint, self._savepoint_time = self._session.state, self._session.clock()

    def _is_learner_speech(self, turn_result: TurnResult) -> bool:
        level_db, assessment = turn_result.level_db, turn_result.assessment
        if level_db is None or assessment is None:  # text input or a button press
            return True
        if self._levels_db and level_db < median(self._levels_db) - MAX_LEVEL_DROP_DB:
            return False
        if assessment.talk and assessment.talk.intent == "digression":  # a conversation accepts any English
            return bool(self._levels_db) or level_db > NEAR_FIELD_MIN_DB
        if assessment.matches or assessment.repeats_target:
            self._levels_db.append(level_db)
        return bool(self._levels_db or assessment.is_understood or level_db > NEAR_FIELD_MIN_DB)
