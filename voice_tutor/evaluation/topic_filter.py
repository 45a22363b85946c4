"""Detects replies that have left their scene. It is independent of the reply validator, whose misses it can show."""

import numpy as np

from voice_tutor.content.toml_files import load_prompt_file
from voice_tutor.dialogue import scene_facts
from voice_tutor.domain.grammar_errors import is_question
from voice_tutor.domain.scene import Scene, split_sentences
from voice_tutor.nlp.embedder import Embedder, Vector
from voice_tutor.nlp.text.lexicon import extract_content_words
from voice_tutor.nlp.text.normalization import normalize_text

MAX_EXAMPLES_PER_ANSWER = 6
# Similarity margins by which a sentence, and one of its words, must favour another scene.
OTHER_SCENE_MIN_MARGIN = 0.04
OTHER_SCENE_WORD_MIN_MARGIN = 0.06
ANSWER_MIN_SIMILARITY = 0.45
# A sentence with lower similarity and at least this many content words belongs to no scene.
ON_TOPIC_MIN_SIMILARITY = 0.32
OFF_TOPIC_MIN_WORDS = 3


class TopicFilter:
    def __init__(self, scene: Scene, other_scenes: list[Scene], embedder: Embedder) -> None:
        generic_lines = load_prompt_file("safety")["neutral_replies"]
        self._embedder = embedder
        current_embeddings, *other_embeddings = (
            self._embed_scene(candidate)
            for candidate in [scene, *other_scenes]
            if candidate is scene or candidate.id != scene.id
        )
        self.scene_embeddings = np.concatenate(
            [current_embeddings, embedder.embed_examples(list(map(normalize_text, generic_lines)))]
        )
        self._other_scene_embeddings = np.concatenate([current_embeddings[:1], *other_embeddings])
        centroids = np.stack([embeddings.mean(axis=0) for embeddings in [current_embeddings, *other_embeddings]])
        self._centroids = centroids / np.linalg.norm(centroids, axis=1, keepdims=True)
        self._scene_content_words = extract_content_words(" ".join(scene_facts.get_role_lines(scene)))

    def _embed_scene(self, scene: Scene) -> Vector:
        """Embed tutor lines and learner examples, since a reply may refer to either."""
        lines = [part for line in scene_facts.get_role_lines(scene) for part in split_sentences(line)]
        answers = [step_answer for step in scene.steps if not step.is_open_ended for step_answer in step.answers]
        lines += [text for answer in answers for text in answer.examples[:MAX_EXAMPLES_PER_ANSWER]]
        return self._embedder.embed_examples(list(map(normalize_text, lines)))

    def is_off_topic(self, sentence: str, learner_text: str) -> bool:
        embedding = self._embedder.embed_text(normalize_text(sentence))
        learner_similarity = float(self._embedder.embed_text(normalize_text(learner_text)) @ embedding)
        scene_similarity = max(float((self.scene_embeddings @ embedding).max()), learner_similarity)
        if is_question(learner_text) and learner_similarity >= max(scene_similarity, ANSWER_MIN_SIMILARITY):
            return False  # it answers the learner's question, whatever the topic
        margin = float((self._other_scene_embeddings @ embedding).max()) - scene_similarity
        words = extract_content_words(sentence) - extract_content_words(learner_text)
        is_unrelated = scene_similarity < ON_TOPIC_MIN_SIMILARITY and len(words) >= OFF_TOPIC_MIN_WORDS
        return is_unrelated or (
            margin >= OTHER_SCENE_MIN_MARGIN and any(map(self._is_other_scene_word, words - self._scene_content_words))
        )

    def _is_other_scene_word(self, word: str) -> bool:
        similarities = self._centroids @ self._embedder.embed_text(word)
        best_index, second_index = np.argsort(-similarities)[:2] if len(similarities) > 1 else (0, 0)
        return bool(best_index and similarities[best_index] - similarities[second_index] >= OTHER_SCENE_WORD_MIN_MARGIN)
