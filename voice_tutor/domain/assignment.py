"""Defines assignments, and derives the status of a learner's work on one from their lessons."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from itertools import accumulate
from typing import Literal

from voice_tutor.domain.placement import MIN_PLACEMENT_WORDS

AssignmentKind = Literal["scene", "topic", "placement"]
WorkStatus = Literal["done", "started", "skipped", "not_started"]


@dataclass(frozen=True)
class Assignment:
    kind: AssignmentKind
    subject: str  # the id of the scene or topic; "" for the placement
    assigned_at: float  # a lesson that ended earlier does not count
    due_date: str = ""  # YYYY-MM-DD, or "" for none
    requires_mastery: bool = False  # only for a scene
    minutes: int = 0  # of conversation; only for a topic
    class_id: int | None = None
    learner_id: int | None = None  # set instead of `class_id` for an individual assignment
    id: int = 0
    version: int = 0  # incremented by each edit

    @property
    def due_at(self) -> float:
        """The timestamp of the local midnight that ends `due_date`."""
        return (datetime.fromisoformat(self.due_date) + timedelta(1)).timestamp() if self.due_date else float("inf")


@dataclass(frozen=True)
class Attempt:
    """A lesson on an assignment's subject."""

    lesson_id: int
    updated: float
    handed_in_at: float | None  # set if it was imported from a lesson file
    completed: bool
    mastered: bool
    answer_count: int
    skip_count: int
    unaided_word_count: int
    conversation_s: float  # the time spent on the questions that were answered

    @property
    def submitted_at(self) -> float:
        return self.handed_in_at or self.updated


@dataclass(frozen=True)
class Mark:
    value: str = ""
    comment: str = ""
    marked_at: float = 0


@dataclass(frozen=True)
class Work:
    """One learner's work on one assignment, at the time `now`."""

    assignment: Assignment
    learner_id: int
    learner_name: str
    student_id: str
    is_assigned: bool  # False if only a mark remains, because the learner has left the class
    now: float
    mark: Mark | None = None
    attempts: list[Attempt] = field(default_factory=list)  # sorted by `submitted_at`

    @cached_property
    def done_at(self) -> float | None:
        """The submission time of the first attempt with which the requirement was met."""
        assignment = self.assignment
        totals_s = accumulate(attempt.conversation_s for attempt in self.attempts)
        for attempt, total_s in zip(self.attempts, totals_s, strict=True):
            is_done = {
                "scene": attempt.mastered if assignment.requires_mastery else attempt.completed,
                "topic": total_s >= 60 * assignment.minutes,
                "placement": attempt.completed and attempt.unaided_word_count >= MIN_PLACEMENT_WORDS,
            }
            if is_done[assignment.kind]:
                return attempt.submitted_at
        return None

    @property
    def status(self) -> WorkStatus:
        """The status is "skipped" if there is a skip, and no attempt has more answers than skips."""
        if self.done_at is not None:
            return "done"
        has_answers = any(attempt.answer_count > attempt.skip_count for attempt in self.attempts)
        if not has_answers and any(attempt.skip_count for attempt in self.attempts):
            return "skipped"
        return "started" if self.attempts else "not_started"

    @property
    def is_pending(self) -> bool:
        return self.is_assigned and self.done_at is None

    @property
    def is_late(self) -> bool:
        return (self.now if self.is_pending else self.done_at or 0) >= self.assignment.due_at

    @property
    def is_handed_in(self) -> bool:
        return any(attempt.handed_in_at for attempt in self.attempts)

    @property
    def conversation_minutes(self) -> int:
        return int(sum(attempt.conversation_s for attempt in self.attempts) // 60)
