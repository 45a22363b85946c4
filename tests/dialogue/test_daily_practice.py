"""Tests the planner of today's practice, and the review's deadline."""

import random
from dataclasses import replace
from itertools import pairwise

import pytest

from tests.support.dialogue import OFF_TOPIC, DialogueDriver
from voice_tutor.content.scene_catalog import SceneCatalog
from voice_tutor.content.topics import load_topics
from voice_tutor.dialogue.daily_practice import DAILY_REVIEW_S, LearnerHistory, PastLesson, plan_next_part
from voice_tutor.dialogue.machine import DEADLINE_GRACE_S

pytestmark = pytest.mark.fast
SCENES = SceneCatalog().load_outlines()[0]
SCENES_BY_ID = {scene.id: scene for scene in SCENES}
TOPIC_IDS = list(load_topics())


def plan_part(earliest=None, scenes=SCENES, **history_fields):
    part = plan_next_part(LearnerHistory("A2", **history_fields), scenes, TOPIC_IDS, earliest)
    return part.type, part.subject_id


def simulate_days(day_count, level, scenes, seed):
    """Return (scene id, version, topic) for each day. A third of the lessons are mastered."""
    rng, history, seeds, practices = random.Random(seed), LearnerHistory(level), {}, []
    for _ in range(day_count):
        scene_id = plan_next_part(history, scenes, TOPIC_IDS).subject_id
        seeds[scene_id] = seeds.get(scene_id, rng.randrange(1000)) + 1
        history.lessons.append(PastLesson("scene", scene_id, seeds[scene_id], is_mastered=rng.random() < 1 / 3))
        history.lessons.append(PastLesson("talk", plan_next_part(history, scenes, TOPIC_IDS, "talk").subject_id))
        practices.append((scene_id, seeds[scene_id] % 3, history.lessons[-1].subject_id))
    return practices


@pytest.mark.parametrize(("seed", "level"), list(enumerate(["A1", "A2", "B1"])))
def test_practices_never_repeat_start_at_the_level_and_rotate_tracks(seed, level):
    practices = simulate_days(200, level, SCENES, seed)
    scenes = [SCENES_BY_ID[scene_id] for scene_id, *_ in practices[:30]]
    assert len(set(practices)) == 200
    assert {scene.level for scene in scenes[:6]} == {level}
    assert len({scene.track for scene in scenes[:3]}) == 3
    assert sum(first.track == second.track for first, second in pairwise(scenes)) <= 3


def test_one_scene_without_track_or_level_gives_every_version_with_every_topic():
    scenes, day_count = [replace(SCENES_BY_ID["hotel"], track=None, level=None)], 3 * len(TOPIC_IDS)
    assert len(set(simulate_days(day_count, "A1", scenes, 0))) == day_count


def test_scene_choice_prefers_assigned_unmastered_and_eliciting_scenes():
    first, second = (replace(SCENES[0], id=name, elicited_types=frozenset([name])) for name in ("tense", "plural"))
    lessons = [PastLesson("scene", "tense", is_mastered=True), *(PastLesson("scene", name) for name in ["plural"] * 2)]
    lessons += [PastLesson("scene", "deleted")] * 2
    assert plan_part(scenes=[first, second]) == ("scene", "tense")
    assert plan_part(scenes=[first, second], review_types=frozenset(["plural"])) == ("scene", "plural")
    assert plan_part(scenes=[first, second], lessons=lessons) == ("scene", "plural")
    assert plan_part(scenes=[first, second], lessons=lessons, assigned_ids=["deleted", "tense"]) == ("scene", "tense")


def test_review_comes_first_until_its_time_is_used_and_an_interrupted_part_resumes():
    scene, talk = PastLesson("scene", "deadline"), PastLesson("talk", "pets", is_interrupted=True)
    assert plan_part(due_count=500)[0] == "review"
    assert plan_part(due_count=500, review_today_s=DAILY_REVIEW_S)[0] == "scene"
    assert plan_part(due_count=1, lessons=[replace(scene, is_interrupted=True)]) == ("scene", "deadline")
    assert plan_part("scene", lessons=[replace(scene, was_stopped_today=True)]) == ("scene", "deadline")
    assert plan_part(due_count=1, lessons=[scene, talk]) == ("talk", "pets")
    assert plan_part(due_count=1, lessons=[talk])[0] == "review"


def test_step_that_is_open_at_the_deadline_is_the_last_and_is_skipped_after_the_grace_period():
    driver = DialogueDriver()
    steps = [step for step in driver.lesson.scene.steps if not step.closing]  # as in a review
    driver.lesson = replace(driver.lesson, scene=driver.lesson.scene.model_copy(update={"steps": steps}), deadline=100)
    assert driver.send_answer() == "continue"
    driver.timestamp = 100
    assert driver.send_event(OFF_TOPIC) == "model"
    driver.timestamp += DEADLINE_GRACE_S
    assert driver.send_event(OFF_TOPIC) == "scene_end"
