"""Loads the text models, which all lessons share."""

from dataclasses import dataclass
from typing import Any, Self

from voice_tutor.domain.config_sections import SafetyConfig
from voice_tutor.domain.scene import Scene
from voice_tutor.inference.model_store import ModelStore
from voice_tutor.nlp.embedder import Embedder, Vector
from voice_tutor.nlp.gec.corrector import GrammarCorrector
from voice_tutor.nlp.gec.model import CorrectionModel
from voice_tutor.nlp.language_model import LanguageModel
from voice_tutor.nlp.nlu.act_model import DialogueActModel
from voice_tutor.nlp.nlu.conversation_model import ConversationModel
from voice_tutor.nlp.text.normalization import normalize_text, split_words

MAX_REVIEW_SENTENCE_WORDS = 20


@dataclass(frozen=True)
class TextModels:
    embedder: Embedder
    act_model: DialogueActModel
    conversation_model: ConversationModel
    language_model: LanguageModel
    corrector: GrammarCorrector
    safety: SafetyConfig

    def analyze_review_sentence(self, sentence: str) -> tuple[Vector, bool]:
        """Return a corrected sentence's embedding, and whether it is short enough for a review card."""
        return self.embedder.embed_text(normalize_text(sentence)), len(
            split_words(sentence)
        ) <= MAX_REVIEW_SENTENCE_WORDS

    def compute_scene_embeddings(self, scene: Scene) -> Vector:
        """Return the embeddings of the scene's reference answers."""
        reference_answers = [
            reference_answer.en for step in scene.steps for answer in step.answers for reference_answer in answer.models
        ]
        return self.embedder.embed_examples(list(map(normalize_text, reference_answers)))

    @classmethod
    def from_store(cls, store: ModelStore, safety: dict[str, Any]) -> Self:
        embedder = Embedder(embedder_directory := store.ensure_model("meaning"))
        tokenizer_path = embedder_directory / "tokenizer.json"  # all three have BERT's vocabulary
        cross_encoders = DialogueActModel(tokenizer_path), ConversationModel(tokenizer_path)
        directory = store.ensure_model("language")
        corrector = GrammarCorrector(CorrectionModel(directory))
        return cls(embedder, *cross_encoders, LanguageModel(directory), corrector, SafetyConfig(**safety))
