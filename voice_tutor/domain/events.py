"""Defines the input events and output responses of the dialogue state machine."""

from dataclasses import dataclass, field
from typing import Literal, Self

from voice_tutor.domain.dialogue_acts import QUESTION_TYPES, ActType, DialogueAct, Quantities
from voice_tutor.domain.grammar_errors import ErrorType, GrammarError, SentenceCorrection
from voice_tutor.domain.placement import PlacementResult
from voice_tutor.domain.scene import strip_pause_markers
from voice_tutor.domain.speech_metrics import PracticeWord, PronunciationResult
from voice_tutor.domain.talk import GeneratedTurn, TalkTurn
from voice_tutor.domain.vocabulary import DictionaryEntry

Action = Literal["open", "command", "clarify", "model", "correct", "repeat", "continue", "scene_end"]
Phase = Literal["guided", "semi_free", "free"]
# "reaction" is the only part that an LLM may reword. "facts" is scripted content that is spoken verbatim.
ResponsePart = Literal["feedback", "reaction", "facts", "prompt", "hint"]
Command = Literal[
    "again",
    "slower",
    "faster",
    "help",
    "meaning",
    "wait",
    "skip",
    "withdraw",
    "pause",
    "resume",
    "stop",
    "facts",
    "practise",
    "query",  # only about a word or the learner's English: see `Assessment.acts`
    "crisis",  # in a free conversation, a sign that the learner is in danger
]


@dataclass(frozen=True)
class AnswerMatch:
    step_id: str
    answer_index: int
    is_reply_suitable: bool = True  # if not, the tutor gives a neutral reaction


@dataclass(frozen=True)
class Assessment:
    """The NLU, grammar and scoring results for one complete learner turn."""

    text: str  # without fillers and restarts
    is_intelligible: bool = True
    is_other_language: bool = False
    is_blocked_input: bool = False  # abuse or prompt injection
    command: Command | None = None
    polarity: Literal["yes", "no"] | None = None
    matches: list[AnswerMatch] = field(default_factory=list)
    # In the order spoken. Each needs a reply of its own, except that "answer" marks the position of `matches`.
    acts: list[DialogueAct] = field(default_factory=list)
    slot_values: dict[str, str] = field(default_factory=dict)
    quantities: Quantities = field(default_factory=dict)
    is_slot_correction: bool = False  # such as "No, I said two"
    repeats_target: bool = False  # matches the sentence that the learner was asked to say
    errors: list[GrammarError] = field(default_factory=list)  # in descending teaching priority
    error_excerpt: str = ""  # the learner's words around `errors[0]`
    corrected_text: str = ""  # only the sentence that contains `errors[0]`
    # No correction is trustworthy: `errors` is empty and `corrected_text` is an example from the scene.
    needs_rewrite: bool = False
    recast: str = ""  # with no errors, the whole question that a fragment stands for
    used_targets: list[str] = field(default_factory=list)
    correct_constructions: list[ErrorType] = field(default_factory=list)
    score: int | None = None
    pronunciation: PronunciationResult | None = None  # set only in a pronunciation drill
    disfluent_text: str = ""  # what was said, if that differs from `text`
    talk: TalkTurn | None = None  # set only in a free conversation, for the learner's own words
    generated_turn: GeneratedTurn | None = None  # an LLM's validated response, in a free conversation

    @classmethod
    def from_command(cls, command: Command) -> Self:
        """Return the assessment for a `command` given by key or button."""
        return cls(f"[{command}]", command=command)

    @property
    def verbatim_text(self) -> str:
        return self.disfluent_text or self.text

    @property
    def correction(self) -> SentenceCorrection:
        return SentenceCorrection(self.text, self.corrected_text, self.errors)

    @property
    def is_answer(self) -> bool:
        """Whether this is an intelligible English answer, relevant or not."""
        return self.is_intelligible and not (self.command or self.is_other_language or self.is_blocked_input)

    @property
    def is_grammatical(self) -> bool:
        """Whether no grammar error was detected."""
        return not (self.errors or self.needs_rewrite)

    @property
    def has_question(self) -> bool:
        return any(act.type in QUESTION_TYPES for act in self.acts)

    @property
    def has_unanswered_question(self) -> bool:
        """Whether it asks something that only an LLM could answer."""
        return any(act.type in QUESTION_TYPES and not act.is_resolved for act in self.acts)

    @property
    def is_resolved(self) -> bool:
        """Whether the tutor has a specific reply. A generic one would also suit misrecognized or incomplete speech."""
        has_reply = self.matches or any(act.is_resolved for act in self.acts)
        return bool(self.command or has_reply or self.is_slot_correction or self.repeats_target)

    @property
    def is_unsure(self) -> bool:
        """Whether some part of the turn has only a generic reply, so that an LLM's acts may improve on it."""
        return not self.is_resolved or self.has_unanswered_question

    @property
    def is_understood(self) -> bool:
        return self.is_resolved or bool(self.acts)


@dataclass(frozen=True)
class LlmAnalysis:
    """An LLM's analysis of an answer. It has no effect until the `Assessor` verifies it."""

    score: int
    errors: list[tuple[ErrorType, str, str]]  # (type, original, replacement)
    intent: Literal["answer", "side_question", "off_topic"] | None = None
    acts: list[tuple[ActType, str]] = field(default_factory=list)  # (type, the learner's words), in the order spoken


@dataclass(frozen=True)
class LessonOpened:
    is_first_lesson: bool = False


@dataclass(frozen=True)
class AnswerReceived:
    assessment: Assessment
    timestamp: float  # seconds since the epoch


@dataclass(frozen=True)
class ResponseTimeout:
    is_muted: bool = False  # every microphone sample was zero
    is_absent: bool = False  # only other people were heard, so the lesson pauses immediately


@dataclass(frozen=True)
class IncompleteUtterance:
    pass


@dataclass(frozen=True)
class Resumed:
    """Key or button input ends a pause, because unlike speech it is always meant for the tutor."""


@dataclass(frozen=True)
class LateErrorsFound:
    """Audio verification found errors too late for spoken feedback."""

    assessment: Assessment
    is_earlier_turn: bool = False  # its turn is already committed, so the correction is not displayed


@dataclass(frozen=True)
class PronunciationScored:
    result: PronunciationResult


@dataclass(frozen=True)
class ReplyGenerated:
    sentences: list[str]  # replace the scripted reaction
    covered_facts: list[str]  # required sentences whose content is in `sentences`


@dataclass(frozen=True)
class ReplyRejected:
    """The guardrails blocked the LLM's reply as unsafe."""


@dataclass(frozen=True)
class ErrorRetracted:
    """A teacher deleted a false positive. The offsets of `error` are relative to `sentence`."""

    sentence: str
    error: GrammarError


# A `DialogueEvent` starts a turn. An `AmendmentEvent` changes the state or the latest response without starting one.
DialogueEvent = LessonOpened | AnswerReceived | ResponseTimeout | IncompleteUtterance
AmendmentEvent = Resumed | LateErrorsFound | PronunciationScored | ReplyGenerated | ReplyRejected | ErrorRetracted


@dataclass(frozen=True)
class ResponseLine:
    """One line of a response. `line_type` determines how it is played.

    "role" is in character, "coach" is a system phrase, "model" is spoken slowly with pauses,
    "native" needs a Chinese voice, and "own" plays the learner's recording of `text`.
    """

    text: str
    line_type: Literal["role", "coach", "model", "native", "own"] = "role"
    part: ResponsePart = field(default="feedback", compare=False)
    required_text: str | None = field(default=None, compare=False)  # the facts in a "reaction" line

    @property
    def is_english(self) -> bool:
        """Whether the line is English that the tutor speaks."""
        return self.line_type not in ("native", "own")

    @property
    def is_in_character(self) -> bool:
        """Whether a scene's role says the line. A reaction may be a system phrase, such as "I see"."""
        return self.line_type == "role" or self.part == "reaction"


@dataclass(frozen=True)
class LessonSummary:
    answers: int
    mastered: bool
    corrections: list[SentenceCorrection]
    expressions: list[str]
    words: list[PracticeWord]
    finished: bool = False  # see `dialogue.progress.is_finished`
    placement: PlacementResult | None = None


@dataclass(frozen=True)
class ReviewOutcome:
    """The result of reviewing a card. Misrecognized or skipped answers produce none."""

    card_id: int
    outcome: Literal["remembered", "lapsed", "disputed"]
    is_word: bool = False  # `card_id` identifies a practice word
    is_saved_word: bool = False  # `card_id` identifies a `SavedWord`


@dataclass
class TutorResponse:
    """The tutor's response to one event. Empty `lines` means that the event was ignored."""

    action: Action = "command"
    lines: list[ResponseLine] = field(default_factory=list)
    reaction_index: int | None = None  # first line that an LLM may replace; None if none
    native_help: str = ""  # native-language text to display
    score: int | None = None
    correction: SentenceCorrection | None = None  # to persist
    hides_correction: bool = False  # the learner is cued to self-correct
    withdrawn_correction: SentenceCorrection | None = None
    restored_correction: SentenceCorrection | None = None  # undoes the latest `withdrawn_correction`
    # Error types under review that the learner used correctly without help.
    correct_constructions: list[ErrorType] = field(default_factory=list)
    is_unaided_answer: bool = False  # the learner's own words, which count towards their level
    unaided_step_ids: list[str] = field(default_factory=list)  # answered in this turn, for the can-do goals
    review_outcome: ReviewOutcome | None = None
    summary: LessonSummary | None = None
    dictionary_entries: list[DictionaryEntry] = field(default_factory=list)  # the words looked up, to persist
    learner_facts: list[str] = field(default_factory=list)  # to persist

    @property
    def reaction_lines(self) -> list[ResponseLine]:
        return [line for line in self.lines if line.part == "reaction"]

    @property
    def text(self) -> str:
        return " ".join(strip_pause_markers(line.text) for line in self.lines if line.is_english)
