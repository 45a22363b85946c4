"""Defines the scene schema (see docs/scenes.md) and renders its text templates."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, model_validator

from voice_tutor.domain.grammar_errors import ErrorType

PLACEHOLDER_PATTERN = re.compile(r"\{(\w+)\}")
PAUSE_MARKER = " | "
MAX_LINE_LENGTH = 600
MAX_STEPS = 60
SENTENCE_BOUNDARY_PATTERN = re.compile(
    r"""(?<!\bM[rs]\.)(?<!\bMrs\.)(?<!\b[DS][rt]\.)(?:(?<=[.!?])|(?<=[.!?]")) (?![a-z])"""
)

TemplateValues = Mapping[str, str]
NonEmptyText = Annotated[str, Field(min_length=1, max_length=MAX_LINE_LENGTH)]
Variants = Annotated[list[NonEmptyText], Field(min_length=1)]
CoercedString = Annotated[str, Field(coerce_numbers_to_str=True)]
Sentiment = Literal["positive", "negative"]
Track = Literal["travel", "daily_life", "work"]
DescriptiveAttribute = Literal["contents", "time", "duration", "size", "place"]


class StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class LocalizedText(StrictModel):
    """English text with its native-language translation."""

    en: Annotated[str, Field(max_length=MAX_LINE_LENGTH)]
    native: str = Field(default="", alias="zh")

    @model_validator(mode="before")
    @classmethod
    def _coerce_string(cls, value: object) -> object:
        return {"en": value} if isinstance(value, str) else value


class TargetExpression(StrictModel):
    say: str
    forms: list[str]


class CanDoGoal(StrictModel):
    """An ability that a learner demonstrates by answering each of `steps` unaided."""

    goal: LocalizedText
    steps: Variants  # step ids

    def is_reached(self, unaided_step_ids: Sequence[str]) -> bool:
        return set(self.steps) <= set(unaided_step_ids)


class SlotRefusal(StrictModel):
    options: list[str]
    say: Variants


class SlotDefinition(StrictModel):
    kind: Literal["choice", "number", "duration", "name"]
    options: dict[str, list[str]] = {}
    prices: dict[str, float] = {}
    refuse: list[SlotRefusal] = []
    unit: tuple[str, str] = ("", "")
    cues: list[str] = []
    phrases: dict[str, int] = {}
    echo: list[str] = []
    words: list[str] = []  # each names any of the slot's things, such as "room"
    multiplies: bool | dict[str, float] = False  # the total, by the number or by the option's factor


class Thing(StrictModel):
    """Something in the scene that a learner may order or ask about. Each `DescriptiveAttribute` is a sentence."""

    name: NonEmptyText
    words: list[NonEmptyText]
    plural: str
    detail: str = ""  # the slot that has `option` as a value
    option: str
    price: CoercedString = ""  # an amount, or a placeholder of the versions
    per: str = ""
    contents: str = ""
    time: str = ""
    duration: str = ""
    size: str = ""
    place: str = ""

    @property
    def descriptions(self) -> dict[str, str]:
        return {name: text for name in get_args(DescriptiveAttribute) if (text := getattr(self, name))}


class AnswerDefinition(StrictModel):
    """One intent that a step accepts, with its examples and replies."""

    means: Literal["yes", "no"] | None = None
    sentiment: Sentiment | None = None
    sets: dict[str, CoercedString] = {}
    stay: bool = False
    models: list[LocalizedText] = []
    reply: list[str] = []
    examples: list[NonEmptyText] = []
    wrong: list[tuple[str, str]] = []


class Step(StrictModel):
    id: str
    ask: Variants
    meaning: LocalizedText | None = None
    goal: LocalizedText
    frame: str = ""
    when: dict[str, list[str]] = {}
    detail: str = ""
    also: list[str] = []
    learner_leads: bool = False
    only_when_asked: bool = False
    closing: bool = False
    invites: list[ErrorType] = []
    answers: Annotated[list[AnswerDefinition], Field(min_length=1)]
    off_topic: list[str] = []

    @property
    def is_open_ended(self) -> bool:
        """Whether any on-topic answer is accepted."""
        return self.closing or bool(self.invites)

    @property
    def is_polar(self) -> bool:
        """Whether there is an answer for yes and one for no."""
        return {"yes", "no"} <= {answer.means for answer in self.answers}

    def is_enabled(self, values: TemplateValues) -> bool:
        return all(
            values.get(key, "") in (render_template(option, values) for option in options)
            for key, options in self.when.items()
        )


class SideQuestion(StrictModel):
    examples: Variants
    reply: Variants


class Scene(StrictModel):
    id: str
    title: LocalizedText
    role: str
    setting: LocalizedText = LocalizedText(en="")
    track: Track | None = None
    level: Literal["A1", "A2", "B1"] | None = None
    can_do: list[CanDoGoal] = []
    names: list[str] = []
    targets: list[TargetExpression] = []
    versions: Annotated[list[dict[str, CoercedString]], Field(min_length=1)] = [{}]
    facts: list[LocalizedText] = []
    shortcut: list[str] = []
    goodbye: list[str] = []
    details: dict[str, SlotDefinition] = {}
    things: dict[str, Thing] = {}
    steps: Annotated[list[Step], Field(min_length=1, max_length=MAX_STEPS)]
    traps: list[Step] = []
    side_questions: list[SideQuestion] = []
    trusted: list[str] = []  # known false positives of the grammar corrector

    @property
    def name(self) -> str:
        """The scene name as the tutor speaks it."""
        return humanize_id(self.id) if self.id.isascii() else next(iter(self.names), self.title.en)

    def get_step(self, step_id: str) -> Step:
        return next(step for step in self.steps if step.id == step_id)

    def get_version(self, seed: int) -> dict[str, str]:
        """Return the values that are known at the start: those of the version, and each thing's price."""
        version = self.versions[seed % len(self.versions)]
        return version | {f"{key}_price": format_price(price) for key, price in self.get_prices(seed).items()}

    def get_prices(self, seed: int) -> dict[str, float]:
        """Return the price of each thing that has one, by its key in `things`."""
        version = self.versions[seed % len(self.versions)]
        prices = {key: parse_price(render_template(thing.price, version)) for key, thing in self.things.items()}
        return {key: price for key, price in prices.items() if price is not None}

    def find_thing(self, slot_name: str, option: str) -> str | None:
        """Return the key in `things` of the slot's `option`."""
        keys = (key for key, thing in self.things.items() if (thing.detail, thing.option) == (slot_name, option))
        return next(keys, None)

    def insert_elicitation_step(self, step_id: str) -> Self:
        """Return a copy with `step_id` as step 2. Other elicitation steps are hidden from NLU."""
        first_step, *later_steps = self.steps
        selected_steps = [step for step in self.traps if step.id == step_id]
        return self.model_copy(update={"steps": [first_step, *selected_steps, *later_steps], "traps": []})

    def get_correct_answers(self, answer: AnswerDefinition) -> list[str]:
        reference_answers = [
            render_template(strip_pause_markers(reference.en), self.get_version(seed))
            for reference in answer.models
            for seed in range(len(self.versions) if "{" in reference.en else 1)
        ]
        return [*reference_answers, *answer.examples, *(corrected_text for _, corrected_text in answer.wrong)]

    def get_correct_sentences(self) -> list[str]:
        """Return every learner sentence that the scene declares to be grammatical."""
        answers = [answer for step in self.steps + self.traps for answer in step.answers]
        side_examples = [text for side_question in self.side_questions for text in side_question.examples]
        correct_answers = [text for answer in answers for text in self.get_correct_answers(answer)]
        return correct_answers + side_examples + self.trusted


def render_template(template: str, values: TemplateValues) -> str:
    """Substitute `values` into `template`, capitalizing a value that starts a sentence."""

    def render_placeholder(match: re.Match[str]) -> str:
        text = values.get(match[1], "")
        prefix = template[: match.start()]
        starts_sentence = prefix.endswith((". ", "? ", "! ")) or (not prefix and match[0] != template)
        return text[:1].upper() + text[1:] if starts_sentence else text

    return PLACEHOLDER_PATTERN.sub(render_placeholder, template)


def parse_price(text: str) -> float | None:
    match = re.fullmatch(r"\$?(-?\d{1,9}(?:\.\d+)?)", re.sub(r",(?=\d{3})", "", text))
    return float(match[1]) if match else None


def format_price(price: float) -> str:
    return f"${price:.2f}".removesuffix(".00")


def humanize_id(scene_id: str) -> str:
    return re.sub("[_-]", " ", scene_id)


def escape_template_text(text: str) -> str:
    """Replace the placeholder braces and pause markers in untrusted `text`."""
    return text.translate(str.maketrans("{}|", "(),"))


def filter_renderable(variants: Sequence[str], values: TemplateValues) -> list[str]:
    """Return the `variants` whose placeholders are all in `values`."""
    return [line for line in variants if set(PLACEHOLDER_PATTERN.findall(line)) <= set(values)]


def split_sentences(text: str) -> list[str]:
    return SENTENCE_BOUNDARY_PATTERN.split(text) if text else []


def list_statements(text: str) -> list[str]:
    """Return the sentences of the scripted `text` that are not questions."""
    return [sentence for sentence in split_sentences(text) if not sentence.endswith("?")]


def strip_pause_markers(sentence: str) -> str:
    return sentence.replace(PAUSE_MARKER, " ")
