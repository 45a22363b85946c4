"""Holds placement interviews on the real models, and rates transcripts with the command."""

import json
from itertools import count

import pytest

from tests.support.cli import run_cli
from tests.support.talk import TalkDriver
from tests.support.transcripts import ADVANCED_ANSWERS, BEGINNER_ANSWERS
from voice_tutor.storage import learners
from voice_tutor.storage.connection import open_database


@pytest.fixture
def db():
    with open_database(None) as db:
        yield db


def get_level(db):
    return learners.find_learner(db, "mei").profile.level


def test_interview_gets_harder_ends_on_time_and_sets_the_level(db):
    clock = count(0, 30).__next__
    driver = TalkDriver(db, clock=clock, is_placement=True).type_lines(*ADVANCED_ANSWERS)
    session = driver.session
    assert session.state.mode == "completed"
    assert session.state.answer_count < len(ADVANCED_ANSWERS)
    stages = [[question.text.en for question in stage] for stage in session.lesson.placement.stages]
    stage_indices = [index for text in driver.talk.asked_texts for index, stage in enumerate(stages) if text in stage]
    assert stage_indices == sorted(stage_indices)
    assert stage_indices[-1] > stage_indices[0] == 0
    for expected_text in "Your level is", "B1", "probably", "long sentences", "not an exam":
        assert expected_text in driver.replies[-1]["text"]
    assert get_level(db) == "B1"


def test_too_few_words_keep_the_level_and_corrections_come_last(db):
    driver = TalkDriver(db, is_placement=True).type_lines("I have two dog.", "Help")
    driver.type_lines(driver.session.state.retry.target_sentence, "Goodbye.")
    assert "dogs" not in " ".join(reply["text"] for reply in driver.replies[:-1])
    for expected_text in "and I have 4.", "has not changed", "I have two dogs.":
        assert expected_text in driver.replies[-1]["text"]
    assert get_level(db) == "A2"


def test_interview_and_conversation_resume_separately(db):
    TalkDriver(db, is_placement=True).type_lines("I live in Chengdu with my family.")
    assert TalkDriver(db, "", restart=False).type_lines().talk.asked_ids
    resumed = TalkDriver(db, restart=False, is_placement=True)
    assert resumed.talk.unaided_answers == ["I live in Chengdu with my family."]


def test_json_has_one_line_for_each_file_and_stores_nothing(tmp_path, data_directory):
    paths = [tmp_path / f"{name}.txt" for name in ("beginner", "empty", "missing", "advanced")]
    paths[0].write_text("\n".join(BEGINNER_ANSWERS), "utf-8")
    paths[1].touch()
    paths[3].write_text("\r\n".join(ADVANCED_ANSWERS), "utf-16")
    result = run_cli("placement", "--json", *paths)
    ratings = list(map(json.loads, result.stdout.splitlines()))
    assert [rating["level"] for rating in ratings] == ["A1", None, None, "B1"]
    assert all(list(rating) == ["level", "score"] for rating in ratings)
    assert ratings[0]["score"] < ratings[3]["score"]
    assert result.returncode == 1
    assert [path.name in result.stderr for path in paths] == [False, True, True, False]
    assert not (data_directory / "tutor.db").exists()
