"""Classifies speech that overlaps playback as echo, backchannel, continuation or barge-in."""

import re
from typing import TYPE_CHECKING

from rapidfuzz import fuzz

from voice_tutor.domain.events import TutorResponse
from voice_tutor.nlp.text.normalization import normalize_text

if TYPE_CHECKING:  # this module imports the model wrappers
    from voice_tutor.assessment.utterance import UtteranceAnalysis

BACKCHANNEL = re.compile(r"(?:(?:yes|yeah|ok|okay|oh|right|all right|sure|i see|good) ?)+")
ECHO_MIN_SIMILARITY = 85
INTERRUPTION_MIN_WORDS = 3


def is_echo(analysis: UtteranceAnalysis, reply: TutorResponse | None) -> bool:
    if not reply or len(analysis.words) < 2:
        return False
    return fuzz.partial_ratio(" ".join(analysis.words), normalize_text(reply.text)) >= ECHO_MIN_SIMILARITY


def is_continuation(analysis: UtteranceAnalysis) -> bool:
    """Return whether the speech extends the learner's last answer, rather than a backchannel."""
    normalized_text = " ".join(analysis.words)
    return bool(normalized_text) and analysis.assessment.is_intelligible and not BACKCHANNEL.fullmatch(normalized_text)


def is_interruption(analysis: UtteranceAnalysis) -> bool:
    is_intentional = analysis.assessment.is_understood or len(analysis.words) >= INTERRUPTION_MIN_WORDS
    return is_intentional and is_continuation(analysis)
