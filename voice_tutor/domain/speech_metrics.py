"""Defines pronunciation and fluency measurements. They never count as learner errors."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class ScoredWord:
    word: str
    score: int
    flagged: bool
    sound: str = ""  # the mispronounced phoneme, if known
    start_s: float = 0.0  # offset in the recording
    end_s: float = 0.0


@dataclass(frozen=True)
class PracticeWord:
    """A word flagged as mispronounced and selected for practice."""

    word: str  # "" in shadowing, which practises the whole of `phrase`
    phrase: str  # contains `word`, because TTS renders isolated words poorly
    score: int = 0
    sound: str = ""
    card: int = 0  # review card ID, or 0 if the word is not due for review
    start_s: float = 0.0  # offset of `phrase` in the recording
    end_s: float = 0.0  # 0 if there is no recording

    @property
    def step_id(self) -> str:
        return f"word_{self.word.lower()}"


@dataclass(frozen=True)
class PronunciationResult:
    is_attempt: bool  # whether the expected sentence was detected in the audio
    score: int
    words: list[ScoredWord]
    practice_words: list[PracticeWord] = field(default_factory=list)

    def to_json(self) -> dict[str, object]:
        words = [
            {"word": word.word, "score": word.score, "flagged": word.flagged}
            | ({"sound": word.sound} if word.sound else {})
            for word in self.words
        ]
        return {"heard": self.is_attempt, "score": self.score, "words": words}


@dataclass(frozen=True)
class FluencyMetrics:
    start_s: float  # latency from the tutor's last word to the learner's first
    words: int
    talk_s: float
    pauses: int  # count of mid-sentence pauses
    longest_run: int  # maximum word count between two pauses
