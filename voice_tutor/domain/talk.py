"""Defines free conversation's question bank (prompts/topics/), and what a learner's turn means for it."""

from dataclasses import dataclass, field
from typing import Literal

from voice_tutor.domain.grammar_errors import ErrorType
from voice_tutor.domain.learner_profile import Level
from voice_tutor.domain.scene import LocalizedText

CorrectionTiming = Literal["now", "end"]
# "digression" is a statement that does not answer the question. "question" only asks the tutor something.
# "command" and "query" are left to the interpreter that scenes use, and "misuse" to moderation.
# "crisis" is a sign that the learner is in danger.
TalkIntent = Literal[
    "answer", "digression", "question", "command", "query", "misuse", "crisis",
    "change_topic", "farewell", "correct_now", "correct_end",
]  # fmt: skip
# Each has a `react_` phrase in prompts/talk.toml.
ReactionType = Literal[
    "neutral", "pleasant", "opinion", "plan", "achievement", "difficulty",
    "dislike", "mishap", "sad", "none", "unsure", "private",
]  # fmt: skip


@dataclass(frozen=True)
class TalkQuestion:
    id: str  # "TOPIC.NAME", or "TOPIC.NAME.NUMBER" for a follow-up; "" if it is not from the bank
    text: LocalizedText
    example: LocalizedText  # the answer that a learner is offered
    tutor_answer: str = ""  # for a learner who asks back
    level: Level = "A1"
    elicited_type: ErrorType | None = None
    # For a follow-up: the kind of answer to the parent question that it suits, and the reaction to that answer.
    trigger: str = ""
    reaction: str = ""
    follow_ups: tuple[TalkQuestion, ...] = ()


@dataclass(frozen=True)
class Topic:
    id: str
    title: LocalizedText
    name: str  # as the tutor says it
    keywords: list[str]
    related_ids: list[str]
    questions: list[TalkQuestion]  # the first opens the topic

    @property
    def all_questions(self) -> list[TalkQuestion]:
        return [question for parent in self.questions for question in (parent, *parent.follow_ups)]


@dataclass(frozen=True)
class TalkRequest:
    subject: str = ""  # as the learner typed it; "" lets the tutor choose
    correction_timing: CorrectionTiming | None = None  # None for the configured one
    is_placement: bool = False


@dataclass(frozen=True)
class TalkTurn:
    """What a learner's turn means for the conversation."""

    intent: TalkIntent = "answer"
    reaction: ReactionType = "neutral"
    follow_up_index: int | None = None  # in the open question's `follow_ups`
    answered_ids: list[str] = field(default_factory=list)  # questions that this turn or an earlier one answers
    topic_id: str = ""  # the topic that the learner asks for, or has turned to
    has_own_subject: bool = False  # the learner asks for a topic that the bank lacks
    is_short: bool = False
    has_question: bool = False
    tutor_answer: str = ""  # to the learner's question; "" if the tutor has none
    mirrored_id: str = ""  # the bank's question that the learner has asked the tutor


@dataclass(frozen=True)
class GeneratedTurn:
    """An LLM's response to a learner's turn. Any part may be empty."""

    sentences: list[str]  # the reaction, and the answer to the learner's question
    question: str
    example: str  # an answer to `question`
    more_natural: str  # a better wording of what the learner said
    facts: list[str]  # about the learner, to remember


def get_topic_id(question_id: str) -> str:
    return question_id.partition(".")[0]
