"""Plans today's practice as a pure function of the learner's records: a review, a scene, then a conversation."""

import random
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, get_args

from voice_tutor.domain.learner_profile import LEVEL_CONFIGS, Level
from voice_tutor.domain.scene_outline import SceneOutline

PartType = Literal["review", "scene", "talk"]
PART_TYPES: tuple[PartType, ...] = get_args(PartType)
PRACTICE_S = 900
# No review step starts after this much review in a day. Even a slow last step and the summary end within 10 minutes.
DAILY_REVIEW_S = 300
CARD_S = 48  # the planned duration of a card's two steps
MIN_TALK_S = 180
MAX_TALK_S = 420
# A scene's cost is the number of its past lessons, plus these.
MASTERED_COST = 4.0
MASTERED_WITH_OPEN_GOALS_COST = 2.5  # a mastered scene has no sentence frames, so its goals are easier to reach
HARDER_LEVEL_COST = 2.0  # per level
EASIER_LEVEL_COST = 1.5
RECENT_TRACK_COSTS = 1.2, 0.6  # for the track of the latest scene, and of the one before
RECENT_SCENE_COST = 6.0
RECENT_SCENE_COUNT = 2
UNELICITED_ERRORS_COST = 0.5  # if its steps elicit none of the error types under review


@dataclass(frozen=True)
class PastLesson:
    activity: str  # "scene" or "talk"
    subject_id: str  # the scene, or the conversation's first topic
    seed: int = 0
    duration_s: float = 0
    is_answered: bool = True
    is_mastered: bool = False
    is_interrupted: bool = False  # it is the learner's last lesson, and can be resumed
    was_stopped_today: bool = False  # with a checkpoint


@dataclass(frozen=True)
class LearnerHistory:
    level: Level
    lessons: list[PastLesson] = field(default_factory=list)  # oldest first
    assigned_ids: list[str] = field(default_factory=list)  # of the scenes still to do, earliest due date first
    review_types: frozenset[str] = frozenset()
    unaided_steps: dict[str, list[str]] = field(default_factory=dict)  # by scene id
    due_count: int = 0
    review_today_s: float = 0
    assigned_topic_ids: list[str] = field(default_factory=list)  # as `assigned_ids`


@dataclass(frozen=True)
class PracticePart:
    type: PartType
    subject_id: str = ""  # the scene or the topic
    duration_s: float = 0  # of a review or a conversation


def plan_next_part(
    history: LearnerHistory, scenes: list[SceneOutline], topic_ids: list[str], earliest: PartType | None = None
) -> PracticePart:
    """Return the first part, from `earliest` on, that has content. None starts or resumes a practice."""
    scene_ids, last_lessons = [scene.id for scene in rank_scenes(history, scenes)], history.lessons[-2:]
    assigned_ids = [scene_id for scene_id in scene_ids if scene_id in history.assigned_ids]
    interrupted = next((lesson for lesson in last_lessons if lesson.is_interrupted), None)
    if interrupted and interrupted.activity == "talk":
        if earliest == "talk" or (not earliest and last_lessons[0].activity == "scene"):
            return PracticePart("talk", interrupted.subject_id, _compute_talk_duration(history))
    elif interrupted and interrupted.subject_id in scene_ids:
        is_preferred = (
            not earliest and interrupted.is_answered and interrupted.subject_id in (assigned_ids or scene_ids)
        )
        if earliest == "scene" or is_preferred:
            return PracticePart("scene", interrupted.subject_id)
    review_s = DAILY_REVIEW_S - history.review_today_s
    if earliest in (None, "review") and history.due_count and review_s >= CARD_S:
        return PracticePart("review", duration_s=review_s)
    if earliest == "talk" or not scene_ids:
        return PracticePart("talk", _select_topic(history, scenes, topic_ids), _compute_talk_duration(history))
    last_scenes = _list_lessons(history, "scene")[-1:]
    stopped_ids = [lesson.subject_id for lesson in last_scenes if lesson.was_stopped_today]
    return PracticePart("scene", next(filter(scene_ids.__contains__, assigned_ids + stopped_ids + scene_ids)))


def get_following_part(activity: str) -> PartType | None:
    return next((following for part_type, following in pairwise(PART_TYPES) if part_type == activity), None)


def rank_scenes(history: LearnerHistory, scenes: list[SceneOutline]) -> list[SceneOutline]:
    """Sort `scenes` with assignments first, then by cost, then least recently played."""
    lessons, levels = _list_lessons(history, "scene"), list(LEVEL_CONFIGS)
    played_ids, tracks = [lesson.subject_id for lesson in lessons], {scene.id: scene.track for scene in scenes}
    lesson_counts, mastered_ids = Counter(played_ids), {lesson.subject_id for lesson in lessons if lesson.is_mastered}
    recency = {scene_id: index for index, scene_id in enumerate(played_ids)}

    def compute_cost(scene: SceneOutline) -> float:
        level_difference = levels.index(scene.level or history.level) - levels.index(history.level)
        has_open_goals = not all(goal.is_reached(history.unaided_steps.get(scene.id, [])) for goal in scene.can_do)
        track_costs = zip(RECENT_TRACK_COSTS, reversed(played_ids), strict=False)
        return (
            lesson_counts[scene.id]
            + (scene.id in mastered_ids) * (MASTERED_WITH_OPEN_GOALS_COST if has_open_goals else MASTERED_COST)
            + max(level_difference * HARDER_LEVEL_COST, -level_difference * EASIER_LEVEL_COST)
            + sum(cost for cost, scene_id in track_costs if tracks.get(scene_id) == scene.track)
            + (scene.id in played_ids[-RECENT_SCENE_COUNT:]) * RECENT_SCENE_COST
            + history.review_types.isdisjoint(scene.elicited_types) * UNELICITED_ERRORS_COST
        )

    def get_sort_key(scene: SceneOutline) -> tuple[int, float, int]:
        return [*history.assigned_ids, scene.id].index(scene.id), compute_cost(scene), recency.get(scene.id, -1)

    return sorted(scenes, key=get_sort_key)


def _list_lessons(history: LearnerHistory, activity: str) -> list[PastLesson]:
    return [lesson for lesson in history.lessons if lesson.activity == activity and lesson.is_answered]


def _select_topic(history: LearnerHistory, scenes: list[SceneOutline], topic_ids: list[str]) -> str:
    """Return an assigned topic, or the least recent of those that least often followed the last scene's version."""
    if assigned_id := next(filter(topic_ids.__contains__, history.assigned_topic_ids), None):
        return assigned_id
    version_counts = {scene.id: scene.version_count for scene in scenes}
    practice_counts: Counter[tuple[str, int, str]] = Counter()
    scene_id, version, recency = "", 0, {}
    for index, lesson in enumerate(history.lessons):
        if lesson.activity == "scene":
            scene_id, version = lesson.subject_id, lesson.seed % version_counts.get(lesson.subject_id, 1)
        else:
            practice_counts[scene_id, version, lesson.subject_id] += 1
            recency[lesson.subject_id] = index
    # The first lesson's seed is random, so learners get the topics in different orders.
    shuffled_ids = random.Random(sum(lesson.seed for lesson in history.lessons[:1])).sample(topic_ids, len(topic_ids))
    return min(shuffled_ids, key=lambda topic: (practice_counts[scene_id, version, topic], recency.get(topic, -1)))


def _compute_talk_duration(history: LearnerHistory) -> float:
    scene_s = sum(lesson.duration_s for lesson in _list_lessons(history, "scene")[-1:])
    return min(max(PRACTICE_S - history.review_today_s - scene_s, MIN_TALK_S), MAX_TALK_S)
