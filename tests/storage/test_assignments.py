"""Tests the status that is derived from stored lessons, and the migration of released assignments."""

import itertools
from dataclasses import replace
from datetime import datetime

import pytest
from sqlite_utils import Database

from tests.support.talk import TalkDriver
from tests.support.transcripts import ADVANCED_ANSWERS
from voice_tutor.content.topics import load_topics
from voice_tutor.dialogue.daily_practice import plan_next_part
from voice_tutor.domain.assignment import Assignment
from voice_tutor.domain.lesson import LessonConfig
from voice_tutor.storage import assignments, learners
from voice_tutor.storage.assignment_work import list_learner_work
from voice_tutor.storage.connection import open_database
from voice_tutor.storage.migrations import m019_assignments, migrations
from voice_tutor.storage.practice_history import load_history

START = datetime(2027, 3, 1).timestamp()
DEADLINE = datetime(2027, 3, 9).timestamp()  # the end of `DUE_DATE`
DUE_DATE = "2027-03-08"


@pytest.fixture
def db():
    with open_database(None) as db:
        learners.get_or_create_learner(db, "mei", 0)
        yield db


def insert_lesson(db, updated, **columns):
    defaults = {"learner_id": 1, "kind": "scene", "scene": "hotel", "seed": 0, "trap_for": "", "completed": 1}
    db["lessons"].insert(defaults | {"started": updated, "updated": updated} | columns)


def hold_conversation(db, lines, **options):
    """Type each of `lines` 40 s after the previous one."""
    timestamps = [START]
    driver = TalkDriver(db, clock=lambda: timestamps[-1], **options)
    driver.type_from_iterator(timestamps.append(timestamps[-1] + 40) or line for line in lines)


@pytest.mark.parametrize(
    ("requires_mastery", "lessons", "expected"),
    [
        (False, [], ("not_started", True)),
        (False, [{"updated": START - 1}, {"updated": START, "scene": "train"}], ("not_started", True)),
        (False, [{"updated": START, "completed": 0}], ("started", True)),
        (False, [{"updated": DEADLINE - 1}, {"updated": DEADLINE + 1}], ("done", False)),
        (False, [{"updated": DEADLINE}], ("done", True)),
        (False, [{"updated": START, "handed_in_at": DEADLINE}], ("done", True)),
        (False, [{"updated": START, "handed_in_at": DEADLINE}, {"updated": START + 1}], ("done", False)),
        (True, [{"updated": START}], ("started", True)),
        (True, [{"updated": START}, {"updated": DEADLINE, "mastered": 1}], ("done", True)),
    ],
)
def test_status_and_lateness_follow_from_lessons(db, requires_mastery, lessons, expected):
    assignments.create_assignment(db, Assignment("scene", "hotel", START, DUE_DATE, requires_mastery, learner_id=1))
    for columns in lessons:
        insert_lesson(db, **columns)
    [work] = list_learner_work(db, 1, DEADLINE + 9)
    assert (work.status, work.is_late) == expected
    assert work.is_handed_in == any("handed_in_at" in columns for columns in lessons)
    assert replace(work, now=DEADLINE - 1).is_late == (expected == ("done", True))


def test_talk_minutes_add_up_only_for_answers_on_the_assigned_topic(db):
    assignments.create_assignment(db, Assignment("topic", "food", START, minutes=2, learner_id=1))
    answers, statuses = ["I like noodles with beef.", "I cook at home every day."], []
    for subject, lines in ("travel", answers * 2), ("food", ["Skip."] * 12), ("food", answers), ("food", answers):
        history = load_history(db, learners.find_learner(db, "mei"), LessonConfig(), START + 86_400)
        assert plan_next_part(history, [], list(load_topics()), "talk").subject_id == "food"
        hold_conversation(db, lines, subject=subject)
        [work] = list_learner_work(db, 1, START)
        statuses.append((work.status, work.conversation_minutes))
    assert statuses == [("not_started", 0), ("skipped", 0), ("started", 1), ("done", 2)]


def test_placement_is_done_only_with_enough_words_for_a_level(db):
    assignments.create_assignment(db, Assignment("placement", "", START, learner_id=1))
    statuses = []
    for lines in ["I live in Wuhan.", *["Skip."] * 14], itertools.chain(ADVANCED_ANSWERS[:6], ["Goodbye."]):
        hold_conversation(db, lines, is_placement=True)
        [work] = list_learner_work(db, 1, START)
        statuses.append((work.attempts[-1].completed, work.status))
    assert statuses == [(True, "skipped"), (True, "done")]


def test_planner_gets_started_assignments_by_due_date(db):
    for subject, assigned_at, due_date in (
        ("train", START, ""),
        ("airport", DEADLINE, ""),
        ("hotel", START, "2027-03-02"),
        ("pharmacy", START + 1, DUE_DATE),
    ):
        assignments.create_assignment(db, Assignment("scene", subject, assigned_at, due_date, learner_id=1))
    insert_lesson(db, START)
    history = load_history(db, learners.find_learner(db, "mei"), LessonConfig(), START + 9)
    assert history.assigned_ids == ["pharmacy", "train"]


def test_released_assignments_become_individual_and_keep_their_status():
    migrations.apply(db := Database(memory=True), stop_before=m019_assignments.__name__)
    db["learners"].insert({"key": "mei", "name": "Mei", "last_seen": 1})
    db["assignments"].insert_all({"learner_id": 1, "scene": scene, "at": START} for scene in ("hotel", "train"))
    insert_lesson(db, START + 1)
    insert_lesson(db, START - 1, scene="train")
    migrations.apply(db)
    assert [(work.assignment, work.status) for work in list_learner_work(db, 1, DEADLINE)] == [
        (Assignment("scene", "hotel", START, learner_id=1, id=1), "done"),
        (Assignment("scene", "train", START, learner_id=1, id=2), "not_started"),
    ]
