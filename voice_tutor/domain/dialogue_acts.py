"""Defines dialogue acts: what each part of a learner's turn does. models/dialogue_acts.txt has labelled examples."""

from dataclasses import dataclass, field
from typing import Literal, get_args

from voice_tutor.domain.scene import DescriptiveAttribute, Sentiment
from voice_tutor.domain.vocabulary import DictionaryEntry

# "correct" changes an earlier value, and "reject" rules out an option. "off" is unrelated to the scene.
StatementType = Literal["answer", "correct", "reject", "unsure", "complain", "remark", "social", "command", "off"]
ComparisonType = Literal["cheaper", "faster", "difference"]
# "confirm" checks what the tutor said, "personal" is about the tutor, and "question" is any other.
QuestionType = Literal[
    DescriptiveAttribute, ComparisonType, "price", "total", "available", "options", "recommend",
    "confirm", "personal", "question", "request", "bargain", "unanswered",
]  # fmt: skip
WordRequestType = Literal["meaning", "spelling", "translation"]
ActType = Literal[StatementType, QuestionType, WordRequestType, "feedback"]

QUESTION_TYPES = frozenset(get_args(QuestionType))
WORD_REQUEST_TYPES = frozenset(get_args(WordRequestType))

# By slot name: the count of each option that was ordered, or the number in the value of a number slot.
Quantities = dict[str, dict[str, int]]


@dataclass(frozen=True)
class DialogueAct:
    """A part of a turn, with what the scene or the dictionary has to say about it."""

    type: ActType
    text: str = ""
    sentiment: Sentiment | None = None
    replies: list[str] = field(default_factory=list)  # variants of the scene's reply
    things: list[str] = field(default_factory=list)  # keys of `Scene.things`, whose attributes are the reply
    step_id: str = ""  # the matched step whose scripted reply those attributes replace
    rejected_options: list[str] = field(default_factory=list)  # of the current step's slot
    entry: DictionaryEntry | None = None
    is_guess: bool = False  # `entry` only resembles what the learner described
    translated_sentence: str = ""  # the learner's sentence, with `entry` in place of the Chinese

    @property
    def is_resolved(self) -> bool:
        """Whether there is a specific reply, and not only a generic one for `type`."""
        return bool(self.replies or self.things or self.rejected_options or self.entry)
