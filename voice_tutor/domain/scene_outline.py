"""Defines the part of a scene that menus, reports and the practice planner need."""

from dataclasses import dataclass
from typing import Self, get_args

from voice_tutor.domain.learner_profile import Level
from voice_tutor.domain.scene import PLACEHOLDER_PATTERN, CanDoGoal, LocalizedText, Scene, Track

TRACKS: list[Track | None] = [*get_args(Track), None]


@dataclass(frozen=True)
class SceneOutline:
    id: str
    name: str  # as the tutor speaks it
    title: LocalizedText
    other_names: list[str]
    track: Track | None
    level: Level | None
    can_do: list[CanDoGoal]
    targets: list[str]
    version_count: int
    opening_goal: str  # "" if it has a placeholder
    elicited_types: frozenset[str]  # the error types that its regular steps elicit

    @classmethod
    def from_scene(cls, scene: Scene) -> Self:
        opening_goal = scene.steps[0].goal.en
        return cls(
            scene.id,
            scene.name,
            scene.title,
            scene.names,
            scene.track,
            scene.level,
            scene.can_do,
            [target.say for target in scene.targets],
            len(scene.versions),
            "" if PLACEHOLDER_PATTERN.search(opening_goal) else opening_goal,
            frozenset(error_type for step in scene.steps for error_type in step.invites),
        )


def get_course_position(scene: Scene | SceneOutline) -> tuple[int, str, str]:
    """Return a sort key of `scene`: its track, its level, then its id."""
    return TRACKS.index(scene.track), scene.level or "", scene.id
