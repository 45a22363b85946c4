"""Input and output types of the assessor."""

from dataclasses import dataclass
from typing import Literal

from voice_tutor.domain.events import Assessment
from voice_tutor.nlp.end_of_turn import EndOfTurn
from voice_tutor.speech.asr.ctc import CtcEmissions
from voice_tutor.speech.asr.whisper import WordScores

# Whether acoustic verification runs before the reply or after it starts; None if not needed.
VerificationTiming = Literal["before", "after"] | None


@dataclass(frozen=True)
class Utterance:
    text: str
    confidence: float | None = None  # Whisper's mean log probability; None if typed
    voiced_s: float = 0.0
    alternatives: tuple[str, ...] = ()
    emissions: CtcEmissions | None = None
    word_scores: WordScores = ()  # of Whisper's transcript, whatever replaces `text`
    has_speech_caption: bool = False

    @property
    def is_spoken(self) -> bool:
        return self.confidence is not None

    def has_min_confidence(self, min_confidence: float) -> bool:
        return self.confidence is None or self.confidence >= min_confidence


@dataclass(frozen=True)
class UtteranceAnalysis:
    utterance: Utterance
    assessment: Assessment
    end_of_turn: EndOfTurn
    words: list[str]  # empty for a filler or noise
    verification_timing: VerificationTiming = None
    # Set after verification: the unmodified transcript with its emissions.
    original_utterance: Utterance | None = None
