"""Simulates a learner whose answers go through the dialogue machine, the database and the level estimator."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.dialogue import DialogueDriver
from tests.support.transcripts import ADVANCED_ANSWERS, BEGINNER_ANSWERS
from voice_tutor.domain.assignment import Assignment
from voice_tutor.domain.events import AnswerMatch, Assessment
from voice_tutor.domain.grammar_errors import GrammarError
from voice_tutor.domain.learner_profile import select_next_level
from voice_tutor.storage import assignment_work, assignments, learners, school_statistics
from voice_tutor.storage.connection import open_database
from voice_tutor.storage.store import Store
from voice_tutor.storage.turns import TurnRecord, TurnRepository

pytestmark = pytest.mark.fast


class SimulatedLearner:
    def __init__(self, db, level):
        self.db, self.timestamp, self.learner = db, 1.0, learners.get_or_create_learner(db, "mei", 0)
        learners.update_learner(db, self.learner, 0, level=level)

    def start_lesson(self):
        self.driver = DialogueDriver(was_mastered=True)
        self.repository = TurnRepository(
            Store(self.db), self.learner, self.driver.lesson, lambda _: (np.ones(384, np.float32), True)
        )

    def send_turn(self, assessment):
        state_before, self.timestamp = self.driver.state, self.timestamp + 60
        self.driver.send_event(assessment)
        record = TurnRecord(state_before, assessment, self.driver.response, self.driver.state, self.timestamp)
        assert self.repository.save_turn(record).result() == ""

    def practise_answers(self, answers, has_errors=False, asks_for_help=False):
        """Give each of `answers` in a lesson of its own, and return the levels that the learner had after them."""
        levels = []
        for text in answers:
            self.start_lesson()
            if asks_for_help:
                self.send_turn(Assessment.from_command("help"))
            answer = Assessment(text, matches=[AnswerMatch(self.driver.state.step_id, 0)], score=100)
            if has_errors:
                answer = replace(
                    answer, errors=[GrammarError("plural", text[0], "X", 0, 1)], corrected_text=text, score=90
                )
            self.send_turn(answer)
            levels.append(learners.get_learner(self.db, self.learner.id).profile.level)
        return list(dict.fromkeys(levels))


@pytest.fixture
def db():
    with open_database(None) as db:
        yield db


def test_level_rises_only_when_the_english_improves(db):
    learner = SimulatedLearner(db, "A1")
    assert learner.practise_answers(["Yes.", "Two nights.", "By card, please."] * 10) == ["A1"]
    assert learner.practise_answers(BEGINNER_ANSWERS) == ["A1"]
    assert learner.practise_answers(ADVANCED_ANSWERS, asks_for_help=True) == ["A1"]
    assert learner.practise_answers(ADVANCED_ANSWERS[:1] * 12) == ["A1"]
    assert learner.practise_answers(ADVANCED_ANSWERS * 2) in (["A1", "A2"], ["A1", "A2", "B1"])
    assert learner.practise_answers(ADVANCED_ANSWERS)[-1] == "B1"


@pytest.mark.parametrize(("has_errors", "expected_levels"), [(False, ["B1"]), (True, ["B1", "A2"])])
def test_simple_answers_lower_the_level_only_if_they_have_errors(db, has_errors, expected_levels):
    assert SimulatedLearner(db, "B1").practise_answers(BEGINNER_ANSWERS, has_errors) == expected_levels


@pytest.mark.parametrize(("later_score", "expected_levels"), [(4.5, ["A1"]), (5.0, ["A1", "A2"])])
def test_score_above_the_threshold_raises_a_set_level_only_after_a_gain(db, monkeypatch, later_score, expected_levels):
    def estimate_level(answers):
        return SimpleNamespace(score=later_score if "later" in answers[-1] else 4.0)

    monkeypatch.setattr("voice_tutor.storage.levels.estimate_level", estimate_level)
    answers = [f"{word} {'a' * length} " * 50 for word in ("first", "later") for length in range(1, 8)]
    learner = SimulatedLearner(db, "A1")
    learners.update_learner(db, learner.learner, learner.timestamp, level="A1")  # a timestamp of 0 means never set
    assert learner.practise_answers(answers) == expected_levels


def test_long_answers_that_all_have_errors_do_not_raise_the_level(db):
    assert SimulatedLearner(db, "A2").practise_answers(ADVANCED_ANSWERS, has_errors=True) == ["A2"]


@pytest.mark.parametrize(
    ("level", "score", "expected"),
    [("A2", 5.8, "A2"), ("A2", 6.0, "B1"), ("B1", 5.2, "B1"), ("B1", 1.0, "A2"), ("A1", 9.0, "A2"), ("B1", 9.0, "B1")],
)
def test_level_moves_one_step_and_only_beyond_the_hysteresis(level, score, expected):
    assert select_next_level(level, score, error_rate=0.5) == expected


@pytest.mark.parametrize(("answer_count", "is_finished"), [(0, False), (2, False), (8, True)])
def test_homework_is_done_only_if_most_steps_were_answered(db, answer_count, is_finished):
    learner = SimulatedLearner(db, "A2")
    assignments.create_assignment(db, Assignment("scene", "hotel", 0, learner_id=learner.learner.id))
    learner.start_lesson()
    while not (state := learner.driver.state).has_ended:
        answer = Assessment("An answer.", matches=[AnswerMatch(state.step_id, 0)], score=100)
        learner.send_turn(answer if state.answer_count < answer_count else Assessment.from_command("skip"))
    [work] = assignment_work.list_learner_work(db, learner.learner.id, learner.timestamp)
    assert work.status == ("done" if is_finished else "skipped")
    assert school_statistics.get_learner_statistics(db, learner.learner.id, 0)["finished"] == is_finished
    [row] = school_statistics.get_learner_rows(db, [learner.learner.id])
    assert bool(row["practised"]) == bool(answer_count)
