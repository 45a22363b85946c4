"""Tests the migration of stored checkpoints, learners and lessons."""

import json

import pytest
from sqlite_utils import Database

from voice_tutor.domain.dialogue_acts import DialogueAct
from voice_tutor.domain.learner_profile import LearnerProfile
from voice_tutor.storage import accounts, learners
from voice_tutor.storage.lessons import CHECKPOINT_ADAPTER
from voice_tutor.storage.migrations import m010_dialogue_acts, m013_learner_settings, m014_earned_progress, migrations

pytestmark = pytest.mark.fast


@pytest.mark.parametrize(
    ("replies", "is_remark", "expected"),
    [
        (["It is $5."], False, [DialogueAct("question", replies=["It is $5."])]),
        ([], True, [DialogueAct("question")]),
        ([], False, []),
    ],
)
def test_pending_side_question_becomes_dialogue_act(replies, is_remark, expected):
    pending = {"text": "How much it is?", "side_question_replies": replies, "is_unscripted_remark": is_remark}
    retry = {"reason": "correct", "target_sentence": "How much is it?", "pending_assessment": pending}
    db = Database(memory=True)
    checkpoints = json.dumps({"seed": 0, "step_id": "pay", "retry": retry}), "{broken", None
    db["lessons"].insert_all({"checkpoint": checkpoint} for checkpoint in checkpoints)
    m010_dialogue_acts(db)
    migrated, *others = (row["checkpoint"] for row in db["lessons"].rows)
    assert CHECKPOINT_ADAPTER.validate_json(migrated).retry.pending_assessment.acts == expected
    assert others == ["{broken", None]


def test_existing_learner_keeps_their_profile_and_still_needs_a_pin():
    migrations.apply(db := Database(memory=True), stop_before=m013_learner_settings.__name__)
    db["learners"].insert({"key": "mei", "name": "Mei", "last_seen": 1, "speed": 0.8})
    migrations.apply(db)
    learner = learners.find_learner(db, "Mei")
    assert learner.profile == LearnerProfile(speed=0.8, corrections="normal", recordings=True)
    assert accounts.open_profile(db, learner.id, 0) is None


def test_earlier_lessons_keep_mastery_and_count_only_with_an_answer():
    db, checkpoint = Database(memory=True), json.dumps({"seed": 0, "step_id": "pay", "answer_count": 4})
    lessons = [(1, 1, None), (1, 0, None), (0, 0, checkpoint), (0, 0, "{broken")]
    db["lessons"].insert_all(
        (dict(zip(("completed", "mastered", "checkpoint"), row, strict=True)) for row in lessons),
        pk="id",
        columns={"id": int},
    )
    turns = [
        (1, "Two.", 100, "continue"),
        (2, "Skip", None, "scene_end"),
        (3, "Two bag.", None, "correct"),
        (4, "Hi.", 90, "model"),
    ]
    db["turns"].insert_all(
        dict(zip(("lesson_id", "said", "score", "action"), row, strict=True), learner_id=1, at=0) for row in turns
    )
    m014_earned_progress(db)
    rows = db.execute("SELECT answered, completed, mastered FROM lessons").fetchall()
    assert rows == [(1, 1, 1), (0, 0, 0), (1, 0, 0), (1, 0, 0)]
    state = CHECKPOINT_ADAPTER.validate_json(db["lessons"].get(3)["checkpoint"])
    assert (state.has_answered, state.first_try_count) == (True, 4)
    assert db["turns"].count_where("is_unaided") == 0
