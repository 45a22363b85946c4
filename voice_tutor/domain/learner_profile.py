"""Defines the learner's profile and the lesson parameters for each CEFR level."""

from dataclasses import dataclass
from math import inf
from typing import Annotated, Literal

from pydantic import Field

from voice_tutor.domain.scene import StrictModel

Level = Literal["A1", "A2", "B1"]
MIN_SPEED = 0.55
MAX_SPEED = 1.25
HYSTERESIS_SCORE = 0.4
MAX_PROMOTION_ERROR_RATE = 0.8
MIN_DEMOTION_ERROR_RATE = 0.2


class LearnerProfile(StrictModel):
    level: Level = "A2"
    language: str = "zh"
    speed: Annotated[float, Field(ge=MIN_SPEED, le=MAX_SPEED)] = 1.0
    patience: Annotated[float, Field(ge=0.5, le=4)] = 1.0
    # "all" has every error repeated correctly, "normal" only a serious one, and "end" defers errors to the summary.
    corrections: Literal["all", "normal", "end"] = "normal"
    recordings: bool = True  # has no effect if the `recordings` setting is off


@dataclass(frozen=True)
class LevelConfig:
    guided_answer_offset: int
    framed_answer_offset: int
    speed_multiplier: float
    min_score: float  # on the level estimator's scale of 1 to 9


LEVEL_CONFIGS: dict[Level, LevelConfig] = {
    "A1": LevelConfig(3, 2, 0.88, -inf),
    "A2": LevelConfig(0, 0, 1.0, 3.5),
    "B1": LevelConfig(-3, -1, 1.08, 5.5),
}


def get_level_for_score(score: float) -> Level:
    return [level for level, config in LEVEL_CONFIGS.items() if score >= config.min_score][-1]


def select_next_level(level: Level, score: float, error_rate: float) -> Level:
    """Move `level` one step towards `score`, if that is at least `HYSTERESIS_SCORE` outside the level's band.

    `error_rate` is the share of the rated answers that had an error. It can only prevent a change: a scene calls for
    simple sentences, so simple correct ones do not lower the level, and long wrong ones do not raise it.
    """
    levels = list(LEVEL_CONFIGS)
    index = levels.index(level)
    if levels.index(get_level_for_score(score - HYSTERESIS_SCORE)) > index and error_rate <= MAX_PROMOTION_ERROR_RATE:
        return levels[index + 1]
    if levels.index(get_level_for_score(score + HYSTERESIS_SCORE)) < index and error_rate >= MIN_DEMOTION_ERROR_RATE:
        return levels[index - 1]
    return level
