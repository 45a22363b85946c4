"""Indexes the example embeddings of a scene's intents, and computes classifier features."""

from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby, pairwise
from typing import Literal

import numpy as np

from voice_tutor.domain.events import Command
from voice_tutor.domain.scene import Scene, SideQuestion, Step, StrictModel
from voice_tutor.nlp.embedder import Embedder, Vector
from voice_tutor.nlp.nlu.slots import extract_slot
from voice_tutor.nlp.text.normalization import detect_polarity, is_chinese, normalize_text

MAX_ANSWERS_PER_BATCH = 11
FEATURE_CACHE_SIZE = 512  # learners in a class often give the same answers
SMALL_TALK_MIN_SIMILARITY = 0.7


class CommonIntents(StrictModel):
    """Intents that all scenes share, from prompts/common_intents.toml."""

    off_topic: list[str]
    commands: dict[Command, list[str]]
    small_talk: list[SideQuestion]


@dataclass(frozen=True)
class Intent:
    kind: Literal["step", "aside", "small_talk", "command"]
    examples: list[str]  # normalized text
    step: Step | None = None
    answer_indices: tuple[int, ...] = ()  # for each example, its index in `step.answers`
    replies: tuple[str, ...] = ()
    command: Command | None = None


def _build_step_intent(scene: Scene, step: Step) -> Intent:
    answer_indices: dict[str, int] = {}
    for index, answer in enumerate(step.answers):
        for text in [*scene.get_correct_answers(answer), *(incorrect_text for incorrect_text, _ in answer.wrong)]:
            answer_indices.setdefault(normalize_text(text), index)
    return Intent("step", list(answer_indices), step, tuple(answer_indices.values()))


def _build_side_question_intent(side_question: SideQuestion, kind: Literal["aside", "small_talk"] = "aside") -> Intent:
    return Intent(kind, [normalize_text(text) for text in side_question.examples], replies=tuple(side_question.reply))


def _split_examples(intent: Intent) -> list[list[str]]:
    """Return the batches in which embeddings are cached. The scene menu reorders its many answers, so each has one."""
    if len(set(intent.answer_indices)) <= MAX_ANSWERS_PER_BATCH:
        return [intent.examples]
    groups = groupby(zip(intent.answer_indices, intent.examples, strict=True), key=lambda pair: pair[0])
    return [[example for _, example in group] for _, group in groups]


def _extract_bigrams(normalized_text: str) -> list[str]:
    return [" ".join(pair) for pair in pairwise(["^", *normalized_text.split()])]


class IntentIndex:
    def __init__(self, scene: Scene, common_intents: CommonIntents, embedder: Embedder) -> None:
        self.scene, self.embedder = scene, embedder
        scene_intents = [_build_step_intent(scene, step) for step in scene.steps]
        scene_intents += map(_build_side_question_intent, scene.side_questions)
        shared_intents = [
            _build_side_question_intent(small_talk, "small_talk") for small_talk in common_intents.small_talk
        ]
        shared_intents += [
            Intent(
                "command", [normalize_text(example) for example in examples if not is_chinese(example)], command=command
            )
            for command, examples in common_intents.commands.items()
        ]
        self.intents = scene_intents + shared_intents
        off_topic_examples = [normalize_text(text) for text in common_intents.off_topic]
        batches = [*(batch for intent in self.intents for batch in _split_examples(intent)), off_topic_examples]
        self._embeddings = np.concatenate([embedder.embed_examples(batch) for batch in batches])
        offsets = np.cumsum([0, *(len(intent.examples) for intent in self.intents), len(off_topic_examples)])
        *self._intent_slices, self._off_topic_slice = map(slice, offsets, offsets[1:], strict=False)
        centroids = np.stack([self._embeddings[intent_slice].mean(axis=0) for intent_slice in self._intent_slices])
        self._centroids = centroids / np.linalg.norm(centroids, axis=1, keepdims=True)
        self._vocabularies = [
            {token for text in indexed_intent.examples for token in text.split()} for indexed_intent in self.intents
        ]
        self._bigrams = [
            {bigram for text in indexed_intent.examples for bigram in _extract_bigrams(text)}
            for indexed_intent in self.intents
        ]
        self._document_frequencies = Counter(word for vocabulary in self._vocabularies for word in vocabulary)
        self.compute_features = lru_cache(FEATURE_CACHE_SIZE)(self._compute_features)

    def get_example_embeddings(self, intent_id: int) -> Vector:
        return self._embeddings[self._intent_slices[intent_id]]

    def compute_similarities(self, normalized_text: str, intent_id: int) -> Vector:
        """Return the cosine similarity to each example of the intent."""
        similarities: Vector = self.get_example_embeddings(intent_id) @ self.embedder.embed_text(normalized_text)
        return similarities

    def has_example(self, normalized_text: str, current_step: Step) -> bool:
        """Return whether `normalized_text` is an example of `current_step`, or of an intent that is no step."""
        return any(normalized_text in intent.examples for intent in self.intents if intent.step in (None, current_step))

    def find_small_talk_replies(self, normalized_text: str) -> list[str]:
        """Return the replies of the small talk that is nearest to `normalized_text`, or [] if none is close."""
        similarity, replies = max(
            (float(self.compute_similarities(normalized_text, intent_id).max()), intent.replies)
            for intent_id, intent in enumerate(self.intents)
            if intent.kind == "small_talk"
        )
        return list(replies) if similarity >= SMALL_TALK_MIN_SIMILARITY else []

    def compute_command_similarity(self, normalized_text: str) -> float:
        command_ids = [intent_id for intent_id, intent in enumerate(self.intents) if intent.command]
        return max(float(self.compute_similarities(normalized_text, intent_id).max()) for intent_id in command_ids)

    @property
    def in_scope_embeddings(self) -> Vector:
        return self._embeddings[: self._off_topic_slice.start]

    def compute_off_topic_margin(self, normalized_text: str) -> float:
        similarities = self._embeddings @ self.embedder.embed_text(normalized_text)
        return float(similarities[self._off_topic_slice].max() - similarities[: self._off_topic_slice.start].max())

    def _compute_features(self, text: str) -> Vector:
        """Return one row per intent. Columns 0 and 1 are the top-1 and mean top-3 similarity."""
        normalized_text = normalize_text(text)
        embedding = self.embedder.embed_text(normalized_text)
        similarities = self._embeddings @ embedding
        sorted_similarities = [-np.sort(-similarities[rows]) for rows in [*self._intent_slices, self._off_topic_slice]]
        top_similarities = np.array([[row[0], row[:3].mean()] for row in sorted_similarities])
        centroid_similarities = self._centroids @ embedding
        words, bigrams = normalized_text.split() or [""], _extract_bigrams(normalized_text) or [""]
        word_weights = np.array([1 / np.sqrt(1 + self._document_frequencies[word]) for word in words])
        unknown_word_fraction = np.mean([word not in self._document_frequencies for word in words])
        text_polarity, rows = detect_polarity(normalized_text), []
        for intent_id, intent in enumerate(self.intents):
            step = intent.step
            slot = self.scene.details.get(step.detail) if step else None
            in_vocabulary = np.array([word in self._vocabularies[intent_id] for word in words])
            rows.append(
                [
                    *top_similarities[intent_id],
                    *top_similarities[-1],
                    np.delete(top_similarities[:-1, 1], intent_id).max(),
                    centroid_similarities[intent_id],
                    in_vocabulary @ word_weights / word_weights.sum(),
                    np.mean([bigram in self._bigrams[intent_id] for bigram in bigrams]),
                    bigrams[0] in self._bigrams[intent_id],
                    unknown_word_fraction,
                    np.log(len(words)),
                    bool(text_polarity and step and any(answer.means == text_polarity for answer in step.answers)),
                    bool(slot and extract_slot(slot, text, is_requested=True)),
                    bool(step and step.is_open_ended),
                ]
            )
        return np.array(rows, np.float32)
