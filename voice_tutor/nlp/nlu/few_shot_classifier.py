"""Few-shot intent matching for steps with too few examples for nearest-neighbour search.

The step's question, goal and content words supplement its examples.
"""

import re
from functools import cache

import numpy as np

from voice_tutor.domain.grammar_errors import is_question
from voice_tutor.domain.scene import Step, render_template, split_sentences
from voice_tutor.inference.mlp import Mlp
from voice_tutor.nlp.embedder import Vector
from voice_tutor.nlp.nlu.intent_index import IntentIndex
from voice_tutor.nlp.text.lexicon import extract_content_words
from voice_tutor.nlp.text.normalization import NUMBER_PATTERN, detect_polarity, is_bare_yes_or_no, normalize_text

FEW_SHOT_EXAMPLE_LIMIT = 15
MAX_CONTENT_WORDS = 12
BASE_EXPONENT = 0.4
EXPONENT_PER_EXAMPLE = 0.02
OFF_TOPIC_MIN_SIMILARITY = 0.5
_POLAR_QUESTION = re.compile(
    r"(?:(?:and|so|now|okay) )?(?:do|does|did|is|are|was|were|have|has|can|could|may|shall|will"
    r"|would|any\w*)\b(?!.* or )"
)
# Topic-independent features that an answer often shares with the reference answer.
_SURFACE_FEATURE_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        rf"\b(?:{NUMBER_PATTERN}|\d+|hundred)\b",
        r"\b(?:(?:day|night|week|month|year|hour|minute)s?|\w+day|tomorrow|tonight|o'clock)\b",
        r"\b(?:i|we|my|our|me|us)\b",
        r"\b(?:please|like|want|need|have|take|prefer|get)\b",
        r"^(?:it|that|this|here|they)\b",
        r"\b(?:was|were|did|had|\w{3,}ed)\b",
    )
]


@cache
def _load_classifier() -> Mlp:
    return Mlp("few_shot_classifier")


class FewShotClassifier:
    def __init__(self, intent_index: IntentIndex) -> None:
        self._intent_index, self._embedder = intent_index, intent_index.embedder
        self._cached_step_embeddings = cache(self._embed_step)

    def has_few_examples(self, step_index: int) -> bool:
        return len(self._intent_index.intents[step_index].examples) < FEW_SHOT_EXAMPLE_LIMIT

    def compute_probability(self, text: str, step_index: int) -> float:
        """Return the match probability. More examples and `step.off_topic` make it stricter."""
        normalized_text, step = normalize_text(text), self._intent_index.scene.steps[step_index]
        if is_bare_yes_or_no(normalized_text):
            return float(self._is_polar_question(step))
        embedding = self._embedder.embed_text(normalized_text)
        max_similarity = self._intent_index.compute_similarities(normalized_text, step_index).max()
        off_topic_similarities = (
            self._embedder.embed_text(normalize_text(example)) @ embedding for example in step.off_topic
        )
        if max(off_topic_similarities, default=0) > max(float(max_similarity), OFF_TOPIC_MIN_SIMILARITY):
            return 0.0
        probability = float(_load_classifier().compute_probabilities(self.compute_features(text, step_index)))
        return float(
            probability ** (BASE_EXPONENT + EXPONENT_PER_EXAMPLE * len(self._intent_index.intents[step_index].examples))
        )

    def _is_polar_question(self, step: Step) -> bool:
        return bool(_POLAR_QUESTION.match(normalize_text(self._get_question(step))))

    def compute_features(self, text: str, step_index: int) -> Vector:
        normalized_text, step = normalize_text(text), self._intent_index.scene.steps[step_index]
        embedding = self._embedder.embed_text(normalized_text)
        reference_answer = self._intent_index.intents[step_index].examples[0]
        centroids = [
            self._cached_step_embeddings(other_index)[0][-1]
            for other_index in range(len(self._intent_index.scene.steps))
        ]
        step_similarities = np.stack(centroids) @ embedding
        step_embeddings, step_word_embeddings = self._cached_step_embeddings(step_index)
        word_similarities = (self._embed_content_words(normalized_text) @ step_word_embeddings.T).max(axis=1)
        surface_features: list[tuple[object, object]]
        surface_features = [
            (is_question(text), is_question(reference_answer)),
            (detect_polarity(normalized_text), self._is_polar_question(step)),
        ]
        surface_features += [
            (pattern.search(normalized_text), pattern.search(reference_answer)) for pattern in _SURFACE_FEATURE_PATTERNS
        ]
        few_shot_features = [
            *(step_embeddings @ embedding),
            np.delete(step_similarities, step_index).max(initial=0),
            step_similarities.mean(),
            word_similarities.max(),
            word_similarities.mean(),
            len(normalized_text.split()) <= 3,
            np.log(len(self._intent_index.intents[step_index].examples)),
            *(
                feature
                for in_text, in_reference in surface_features
                for feature in (bool(in_text), bool(in_reference), bool(in_text and in_reference))
            ),
        ]
        return np.append(self._intent_index.compute_features(text)[step_index], few_shot_features).astype(np.float32)

    def _get_question(self, step: Step) -> str:
        return "".join(split_sentences(render_template(step.ask[0], self._intent_index.scene.get_version(0)))[-1:])

    def _embed_step(self, step_index: int) -> tuple[Vector, Vector]:
        """Return the step's (question, goal, centroid) embeddings and its word embeddings."""
        step = self._intent_index.scene.steps[step_index]
        texts = [
            normalize_text(self._get_question(step)),
            normalize_text(step.goal.en),
            *self._intent_index.intents[step_index].examples,
        ]
        embeddings = np.stack([self._embedder.embed_text(text) for text in texts[:FEW_SHOT_EXAMPLE_LIMIT]])
        centroid = embeddings[:2].sum(axis=0) + 2 * embeddings[2:].mean(axis=0)
        step_embeddings = np.stack([*embeddings[:2], centroid / np.linalg.norm(centroid)])
        return step_embeddings, np.concatenate(
            [self._embed_content_words(text) for text in texts[:FEW_SHOT_EXAMPLE_LIMIT]]
        )

    def _embed_content_words(self, normalized_text: str) -> Vector:
        words = sorted(extract_content_words(normalized_text))[:MAX_CONTENT_WORDS] or [normalized_text]
        return np.stack([self._embedder.embed_text(word) for word in words])
