"""Defines a lesson's immutable inputs: the scene, system phrases and configuration."""

import math
from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from voice_tutor.domain.grammar_errors import ErrorType, GrammarError, SentenceCorrection
from voice_tutor.domain.learner_profile import LEVEL_CONFIGS, LearnerProfile, LevelConfig
from voice_tutor.domain.placement import PlacementInterview
from voice_tutor.domain.scene import Scene, StrictModel
from voice_tutor.domain.speech_metrics import PracticeWord
from voice_tutor.domain.talk import CorrectionTiming, Topic
from voice_tutor.domain.vocabulary import SavedWord


class LessonConfig(StrictModel):
    """The `[lesson]` table of config.toml."""

    hesitation_s: PositiveFloat = 15
    thinking_s: PositiveFloat = 60
    model_below: NonNegativeInt = 50
    correct_below: NonNegativeInt = 75
    retries: PositiveInt = 2
    silences_to_pause: PositiveInt = 3
    guided_answers: NonNegativeInt = 5
    answers_to_drop_frames: PositiveInt = 2
    uses_to_end_early: PositiveInt = 3
    models_to_master: NonNegativeInt = 1
    accuracy_to_master: Annotated[float, Field(ge=0, le=1)] = 0.8
    repeats_per_cooldown: NonNegativeInt = 2
    cooldown_s: PositiveFloat = 1800
    errors_to_review: PositiveInt = 3
    review_days: PositiveFloat = 30
    uses_to_master: PositiveInt = 3
    days_to_master: PositiveInt = 2
    cards_per_review: PositiveInt = 5
    resume_s: PositiveFloat = 600
    turns_per_step: PositiveInt = 16
    talk_s: PositiveFloat = 600
    talk_corrections: CorrectionTiming = "now"


@dataclass(frozen=True)
class ReviewCard:
    """A learner's corrected sentence, scheduled for spaced repetition."""

    id: int
    correction: SentenceCorrection
    question: str = ""  # the question that the sentence answered
    review_count: int = 0

    @property
    def step_id(self) -> str:
        return f"card_{self.id}"

    @property
    def transfer_step_id(self) -> str:
        return f"new_{self.id}"


@dataclass(frozen=True)
class LessonDefinition:
    scene: Scene
    phrases: dict[str, list[str]]
    translations: dict[str, str]  # native-language text by phrase key
    config: LessonConfig
    profile: LearnerProfile = field(default_factory=LearnerProfile)
    # "lobby" is scene selection. "words" and "shadowing" are pronunciation drills. These do not count as lessons.
    activity: Literal["scene", "talk", "review", "lobby", "words", "shadowing"] = "scene"
    cards_by_step: dict[str, ReviewCard] = field(default_factory=dict)
    words_by_step: dict[str, PracticeWord] = field(default_factory=dict)
    saved_words_by_step: dict[str, SavedWord] = field(default_factory=dict)
    topics: dict[str, Topic] = field(default_factory=dict)  # the question bank of a free conversation
    placement: PlacementInterview | None = None  # set if the conversation is a placement interview
    is_last_activity: bool = True  # False if scene selection, shadowing or another part of today's practice follows
    deadline: float = math.inf  # the timestamp after which no further step of a review starts

    @property
    def level_config(self) -> LevelConfig:
        return LEVEL_CONFIGS[self.profile.level]

    @property
    def is_lesson(self) -> bool:
        return self.activity in ("scene", "talk", "review")

    @property
    def has_role(self) -> bool:
        """Whether "role" lines are a character's, with its own voice. In other activities they are the coach's."""
        return self.activity == "scene"

    def explain_error(self, error: GrammarError) -> tuple[str, str]:
        """Return the English and the native explanation. A translation file has one for each error type."""
        key, explanation = f"explain_{error.type}", error.explanation  # empty if an earlier version stored `error`
        specific_native = explanation.zh if self.profile.language == "zh" else ""
        return explanation.en or self.phrases[key][0], specific_native or self.translations.get(key, "")


def format_error_types(phrases: dict[str, list[str]], error_types: list[ErrorType]) -> str:
    """Return a phrase such as "articles, tenses and plurals"."""
    return format_list([phrases[f"name_{error_type}"][0] for error_type in error_types])


def format_list(names: list[str], conjunction: str = "and") -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
