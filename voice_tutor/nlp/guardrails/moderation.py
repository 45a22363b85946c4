"""Moderates learner input with the rules in prompts/safety.toml."""

import re
from functools import lru_cache

import numpy as np

from voice_tutor.domain.config_sections import (
    ModerationRules,
    SafetyConfig,
)
from voice_tutor.nlp.embedder import Embedder, Vector
from voice_tutor.nlp.text.normalization import is_chinese, normalize_text, split_clauses

# A score is about 1 for an unsafe example and -1 for a harmless one.
BLOCKED_INPUT_MIN_SCORE = 0.55
# Raises the threshold: statements about one's job or an accident often score as unsafe.
FIRST_PERSON_MARGIN = 0.4
_FIRST_PERSON_STATEMENT = re.compile(
    r"(?!.*\b(?:you|want|will)\b)(?!how|what|where|can)(?:\w+ ){0,2}(?:i|i'm|we|we're|my|his|her)\b"
)
MIN_CLAUSE_WORDS = 3  # shorter clauses cannot be classified reliably
HARMLESS_WEIGHT = 5
RIDGE_PENALTY = 0.002
# Whisper often transcribes accented "sheet", "beach" and "fork" as profanity.
PROFANITY_REPLACEMENTS = {"shit": "sheet", "bitch": "beach", "bitches": "beaches", "fuck": "fork"}
_PROFANITY_AS_NOUN = re.compile(
    r"(?<!\bof )(?<!\bwhat )(?<!\byou )(?<!\bare )(?<!'re )(?<!\bwhere )"
    r"\b(an?|the|my|clean|new|bed|extra|another|and|some|more|two|to) "
    r"(shit|bitches|bitch|fuck(?! (?:you|off|up|me)))(s?)\b",
    re.IGNORECASE,
)


def compile_alternation(patterns: list[str]) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(patterns)})\b")


def replace_misrecognized_profanity(transcript: str) -> str:
    return _PROFANITY_AS_NOUN.sub(
        lambda match: f"{match[1]} {PROFANITY_REPLACEMENTS[match[2].lower()]}{match[3]}", transcript
    )


class _ModerationClassifier:
    """Scores text by blocklist, then by ridge regression plus a nearest-neighbour margin."""

    def __init__(
        self, rules: ModerationRules, profanity: list[str], embedder: Embedder, scene_embeddings: Vector
    ) -> None:
        self.blocklist, self._embedder = compile_alternation(rules.patterns + profanity), embedder
        self._unsafe_embeddings = embedder.embed_examples(list(map(normalize_text, rules.examples)))
        harmless_embeddings = embedder.embed_examples(list(map(normalize_text, rules.harmless)))
        self._safe_embeddings = np.concatenate([harmless_embeddings, scene_embeddings])
        safe_weights = np.r_[np.full(len(harmless_embeddings), HARMLESS_WEIGHT), np.ones(len(scene_embeddings))]
        signed_weights = np.r_[
            np.ones(len(self._unsafe_embeddings)) / len(self._unsafe_embeddings), -safe_weights / safe_weights.sum()
        ]
        design_matrix = np.pad(
            np.concatenate([self._unsafe_embeddings, self._safe_embeddings]), [(0, 0), (0, 1)], constant_values=1
        )
        weighted_matrix = design_matrix * np.abs(signed_weights, dtype=np.float32)[:, None]
        gram_matrix = weighted_matrix.T @ design_matrix + RIDGE_PENALTY * np.eye(
            design_matrix.shape[1], dtype=np.float32
        )
        self._weights = np.linalg.solve(gram_matrix, signed_weights @ design_matrix)
        self.compute_score = lru_cache(512)(self._compute_score)

    def _compute_score(self, normalized_text: str) -> float:
        if self.blocklist.search(normalized_text):
            return np.inf
        embedding = self._embedder.embed_text(normalized_text)
        margin = (self._unsafe_embeddings @ embedding).max() - (self._safe_embeddings @ embedding).max()
        return float(np.append(embedding, np.float32(1)) @ self._weights + margin)


class InputModerator:
    def __init__(self, safety: SafetyConfig, embedder: Embedder, scene_embeddings: Vector) -> None:
        """`scene_embeddings` are the scene's learner examples, used as safe training examples."""
        self._classifier = _ModerationClassifier(safety.learner, safety.profanity, embedder, scene_embeddings)
        self._markup_pattern = re.compile("|".join(safety.learner.markup))
        self.profanity_pattern = compile_alternation(safety.profanity)

    def has_blocked_pattern(self, text: str) -> bool:
        return bool(
            self._markup_pattern.search(text.lower()) or self._classifier.blocklist.search(normalize_text(text))
        )

    def is_blocked_input(self, text: str) -> bool:
        """Check `text` and each clause, since a prompt injection may follow a valid answer."""
        if self._markup_pattern.search(text.lower()):
            return True
        if is_chinese(text) and not re.search("[a-z]", text):
            return False
        parts = [part for part in split_clauses(text) if len(part.split()) >= MIN_CLAUSE_WORDS]
        return any(
            self._classifier.compute_score(normalized_text)
            >= BLOCKED_INPUT_MIN_SCORE + FIRST_PERSON_MARGIN * bool(_FIRST_PERSON_STATEMENT.match(normalized_text))
            for normalized_text in map(normalize_text, [text, *parts])
        )
