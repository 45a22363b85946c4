"""Semantic end-of-turn detection. Whisper adds a full stop even to an incomplete sentence."""

import re
from typing import Literal

import numpy as np

from voice_tutor.inference.mlp import Mlp
from voice_tutor.inference.transformer import FloatArray
from voice_tutor.nlp.language_model import LanguageModel, SentenceScore
from voice_tutor.nlp.text.normalization import FILLER_PATTERN, normalize_text
from voice_tutor.nlp.text.sentences import parse_sentences

# An "opener", such as "Yes" or "Hello", is complete but is often followed by more speech.
EndOfTurn = Literal["complete", "opener", "uncertain", "incomplete"]

# Thresholds on the probability that the utterance continues.
UNCERTAIN_MIN_PROBABILITY = 0.3
INCOMPLETE_MIN_PROBABILITY = 0.9
INCOMPLETE_STRICT_MIN_PROBABILITY = 0.98
SHORT_UTTERANCE_WORDS = 3
LONG_UTTERANCE_WORDS = 7
# Endings that are incomplete in any context. The "a" of a spelled word is not an article.
INCOMPLETE_ENDING = re.compile(
    r"(?<!\b\w )(?<!gate )(?<!line )(?<!plan )\ba$"
    r"|\b(?:an|the|my|your|our|their|and|or|but|because|if|than|very"
    r"|i'm|i'd|i'll|i've|we're|we'd|we'll|it's|there's)$"
    r"|^(?:i|we) would$"
    r"|^(?:(?:yes|no|well|so|hello|hi|sorry|excuse me) )*(?:i|we|(?:i|we) (?:want|need)"
    r"|(?:i|we)(?: would|'d) like|(?:could|can|may) (?:i|we)(?: have| get)?)$"
)
# A subject without a verb, or a subordinate clause without its main clause.
INCOMPLETE_CLAUSE = re.compile(
    r".*\band i$"
    r"|(?:because|if|although|since|when(?= (?:i|we|you|the|my) )) \S+ (?!.*\b(?:i|we|please)\b)"
)
OPENING_PHRASE = re.compile(
    r"(?:(?:yes|yeah|no|sure|of course|ok|okay|well|oh|sorry|i'm sorry|excuse me|thank you|thanks"
    r"|hello|hi|good (?:morning|afternoon|evening)) ?)+"
)


def has_incomplete_ending(normalized_text: str) -> bool:
    return bool(INCOMPLETE_ENDING.search(normalized_text))


def compute_end_of_turn_features(sentence_score: SentenceScore) -> FloatArray:
    """Return the last hidden state, followed by the log probability of ending the sentence."""
    return np.append(sentence_score.last_hidden_state, np.float32(sentence_score.end_log_probability))


class EndOfTurnDetector:
    def __init__(self, language_model: LanguageModel) -> None:
        self._language_model, self._classifier = language_model, Mlp("end_of_turn")

    def classify_text(self, text: str, verbatim_text: str, is_understood: bool, is_known_complete: bool) -> EndOfTurn:
        """`text` is `verbatim_text` without disfluencies. `is_known_complete` skips the classifier."""
        normalized_text = normalize_text(text)
        if has_incomplete_ending(normalized_text):
            return "incomplete"
        continuation_probability = 0.0
        if not is_known_complete and (parsed_sentences := parse_sentences(text)):
            sentence_score = self._language_model.score_sentence(parsed_sentences[-1])
            continuation_probability = float(
                self._classifier.compute_probabilities(compute_end_of_turn_features(sentence_score))
            )
        # A false "incomplete" leaves both sides waiting, so be strict: a short understood answer
        # may be complete, and a long unmatched one is more likely misrecognized.
        word_count = len(normalized_text.split())
        if (
            is_understood
            and continuation_probability >= INCOMPLETE_STRICT_MIN_PROBABILITY
            and word_count >= SHORT_UTTERANCE_WORDS
        ):
            return "incomplete"
        min_probability = (
            INCOMPLETE_MIN_PROBABILITY if word_count <= SHORT_UTTERANCE_WORDS else INCOMPLETE_STRICT_MIN_PROBABILITY
        )
        if not is_understood and continuation_probability >= min_probability and word_count < LONG_UTTERANCE_WORDS:
            return "incomplete"
        last_words = re.findall(r"[a-z-]+", verbatim_text.lower())[-1:]
        has_continuation_cue = verbatim_text.endswith(("...", ",", "-")) or any(
            map(FILLER_PATTERN.fullmatch, last_words)
        )
        is_incomplete_clause = not is_known_complete and INCOMPLETE_CLAUSE.match(normalized_text)
        return (
            "uncertain"
            if continuation_probability >= UNCERTAIN_MIN_PROBABILITY or has_continuation_cue or is_incomplete_clause
            else "complete"
        )
