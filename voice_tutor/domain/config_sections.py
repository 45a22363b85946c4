"""The `[llm]` and `[timing]` sections of config.toml, and the moderation rules of prompts/safety.toml."""

from typing import Any, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from voice_tutor.domain.scene import StrictModel

TOTAL_CALLS_FACTOR = 10


class LlmConfig(StrictModel):
    deadline_s: PositiveFloat = 3.0  # from end of speech to the reply's first sentence
    summary_s: PositiveFloat = 10.0
    reply_tokens: PositiveInt = 400
    context_tokens: PositiveInt = 3000  # below Ollama's default, as it truncates silently
    calls_per_day: NonNegativeInt = 300  # per learner; all guests share one quota
    total_calls_per_day: PositiveInt | None = None  # None: TOTAL_CALLS_FACTOR * calls_per_day
    tool_rounds: NonNegativeInt = 2
    tool_s: PositiveFloat = 0.5
    failures_to_rest: PositiveInt = 3
    rest_s: PositiveFloat = 30.0
    trace_days: PositiveFloat = 30.0
    extra_body: dict[str, Any] = Field(default_factory=dict)


class EndpointingConfig(StrictModel):
    unfinished_s: PositiveFloat = 3.0  # silence before the "Go on" prompt
    doubtful_s: PositiveFloat = 2.0  # after an utterance that may be incomplete
    brief_s: PositiveFloat = 1.0  # after "Yes", "Hello" or an utterance with no matching intent
    whole_s: PositiveFloat = 0.15  # after a complete answer; exceeds silences within a word
    carry_on_s: PositiveFloat = 1.5  # speech this early in a reply continues the same answer
    longest_turn_s: PositiveFloat = 60.0
    neighbour_db: PositiveFloat = 18.0  # speech this far below the learner's level is ignored

    def scale_timeouts(self, multiplier: float) -> Self:
        """Return a copy scaled by `multiplier`. `whole_s` stays, so complete answers are fast."""
        field_names = ("unfinished_s", "doubtful_s", "brief_s")
        return self.model_copy(update={name: getattr(self, name) * multiplier for name in field_names})


class ModerationRules(StrictModel):
    markup: list[str]
    patterns: list[str]
    examples: list[str]
    harmless: list[str]


class SafetyConfig(StrictModel):
    profanity: list[str]
    crisis_pattern: str
    neutral_replies: list[str]
    learner: ModerationRules
