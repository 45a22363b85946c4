"""Defines an estimate of a learner's level, and the placement interview that produces one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from voice_tutor.domain.learner_profile import Level, get_level_for_score
from voice_tutor.domain.scene import LocalizedText
from voice_tutor.domain.talk import TalkQuestion

Measure = Literal["sentence_length", "vocabulary", "linking"]
MIN_PLACEMENT_WORDS = 100
ABOVE_B1_SCORE = 7.5
RANGE_Z_SCORE = 1.28  # the range is an 80% interval


@dataclass(frozen=True)
class LevelEstimate:
    score: float  # on the examiners' scale of 1 to 9
    standard_error: float
    word_count: int  # without fillers and repetitions
    measure_levels: dict[Measure, Level]  # the level of which each measure's value is typical

    @property
    def level(self) -> Level:
        return get_level_for_score(self.score)

    @property
    def score_range(self) -> tuple[float, float]:
        margin = RANGE_Z_SCORE * self.standard_error
        return self.score - margin, self.score + margin

    @property
    def has_enough_words(self) -> bool:
        return self.word_count >= MIN_PLACEMENT_WORDS


@dataclass(frozen=True)
class PlacementResult:
    """An estimate in the learner's words."""

    level: Level | None  # None if there were too few words
    headline: LocalizedText
    level_range: LocalizedText | None
    reasons: list[LocalizedText]  # those that agree with `level` come first
    disclaimer: LocalizedText

    @property
    def texts(self) -> list[LocalizedText]:
        return [self.headline, *filter(None, [self.level_range]), *self.reasons, self.disclaimer]


@dataclass(frozen=True)
class PlacementInterview:
    stages: list[list[TalkQuestion]]  # easiest first
    rate_answers: Callable[[list[str]], PlacementResult]  # a pure function of the learner's unaided answers
