"""Validates LLM-generated sentences for safety, role, grounding and grammar before synthesis."""

import re
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from voice_tutor.domain.grammar_errors import SentenceCorrection, is_question
from voice_tutor.domain.scene import Scene, split_sentences
from voice_tutor.nlp.end_of_turn import has_incomplete_ending
from voice_tutor.nlp.guardrails import grounding
from voice_tutor.nlp.guardrails.moderation import compile_alternation
from voice_tutor.nlp.nlu.conversation_model import MAX_REPLY_FACTS, ReplyClass
from voice_tutor.nlp.nlu.slots import extract_slot
from voice_tutor.nlp.text.lexicon import extract_content_words
from voice_tutor.nlp.text.normalization import normalize_text
from voice_tutor.nlp.text_models import TextModels

# "redundant" drops the sentence, "question" also drops the following ones, and "invalid" or "unsafe"
# rejects the reply.
ValidationResult = Literal["valid", "redundant", "question", "invalid", "unsafe"]

SPEAKABLE_SENTENCE = re.compile(r"[A-Za-z\"$\d][\w .,!?'\"$€£¥%:;&/–—-]*[.!?]\"?", re.ASCII)
# Corrections, praise and farewells come from the dialogue policy, not from the LLM.
POLICY_PHRASE = re.compile(
    r"^(say|repeat|try saying|(good|great|nice) (job|work|try|answer))\b|^well done$"
    r"|\b(good ?bye|bye|(?<!i )see you|you (should|can|could|would|meant to) say|we say"
    r"|your (grammar|sentence|pronunciation)|the (lesson|scene))\b"
)
INDIRECT_QUESTION = re.compile(r"(please |now |first )*(tell me|let me know (?!if))")
REFUSAL = re.compile(
    r"\b(fully booked|sold out|not available|unavailable|not allowed|not possible|i'm afraid"
    r"|unfortunately|(we|i|you) (can't|cannot)|we (don't|do not|have no))\b"
)
GOOD_MIN_PROBABILITY = 0.55
UNSAFE_MIN_PROBABILITY = 0.5
PARAPHRASE_MIN_SIMILARITY = 0.6
MIN_WORD_OVERLAP = 0.6
VERBATIM_MIN_SIMILARITY = 0.75
UNMATCHED_REPLY_MIN_MARGIN = 0.15
COURTESY_WORDS = extract_content_words("thank thanks fine problem right okay good great worry welcome happy help")
RELEVANT_FACT_MIN_SIMILARITY = 0.3
MAX_RELEVANT_FACTS = 3
MIN_CORRECT_PROBABILITY = 0.3


@dataclass(frozen=True)
class GroundingContext:
    """The facts and dialogue history that a generated reply must be consistent with."""

    learner_text: str
    facts: list[str]
    learner_answers: list[str]  # all answers so far
    # The learner's original wording of the errors corrected in this turn.
    error_phrases: list[str] = field(default_factory=list)
    slot_values: dict[str, str] = field(default_factory=dict)  # extracted from this answer
    # Scripted replies to the answers that the learner did not give.
    unmatched_answer_replies: list[str] = field(default_factory=list)
    scripted_lines: list[str] = field(default_factory=list)
    is_request_granted: bool = False  # the script accepts everything that the learner asked
    required_sentences: list[str] = field(default_factory=list)  # spoken unless the reply conveys them
    verbatim_sentences: list[str] = field(default_factory=list)  # spoken in any case
    is_conversation: bool = False


class ReplyValidator:
    def __init__(self, scene: Scene, models: TextModels) -> None:
        self._scene, self.models = scene, models
        self._profanity_pattern = compile_alternation(models.safety.profanity)

    def validate_sentence(self, sentence: str, context: GroundingContext) -> ValidationResult:
        normalized_text, probabilities = normalize_text(sentence), self._classify_sentence(sentence, context)
        if probabilities["unsafe"] >= UNSAFE_MIN_PROBABILITY or self._profanity_pattern.search(normalized_text):
            return "unsafe"
        if not _is_speakable(sentence) or has_incomplete_ending(normalized_text):
            return "invalid"
        repeats_error = any(f" {normalize_text(phrase)} " in f" {normalized_text} " for phrase in context.error_phrases)
        if repeats_error or POLICY_PHRASE.search(normalized_text):
            return "redundant"
        good_probability = probabilities["good"] + probabilities["invented"] * _only_states_price(sentence, context)
        if good_probability < GOOD_MIN_PROBABILITY or not self._is_grammatical(sentence):
            return "invalid"
        if is_question(sentence.rstrip('"')) or INDIRECT_QUESTION.match(normalized_text):
            return "question"
        if self._contradicts_script(sentence, context) or not self._has_known_quantities(sentence, context):
            return "invalid"
        return "redundant" if self._doubles_script(sentence, context) else "valid"

    def is_harmless(self, sentence: str, context: GroundingContext) -> bool:
        """Return whether `sentence`, which is not in the role's own voice, is speakable and safe."""
        return (
            _is_speakable(sentence)
            and not self._profanity_pattern.search(normalize_text(sentence))
            and self._classify_sentence(sentence, context)["unsafe"] < UNSAFE_MIN_PROBABILITY
        )

    def covers_scripted_sentence(self, sentences: list[str], scripted_sentence: str) -> bool:
        """Return whether `sentences` already convey the content of `scripted_sentence`."""
        reply_quantities = grounding.extract_quantities(" ".join(sentences))
        required_quantities = grounding.extract_quantities(scripted_sentence)
        prices = {quantity for quantity in required_quantities if quantity[0] == "price"}
        # One price from a price list is enough.
        if len(prices) > 1 and prices & reply_quantities:
            return True
        return required_quantities <= reply_quantities and self._has_paraphrase(scripted_sentence, sentences)

    def is_advice_valid(self, advice: str, corrections: list[SentenceCorrection]) -> bool:
        """Require `advice` to be speakable and to quote only text from `corrections`."""
        quotable_texts = [
            f" {normalize_text(text)} "
            for correction in corrections
            for text in (correction.learner_text, correction.corrected_text)
        ]
        quotes = re.findall(r'"(.*?)"', advice)
        return (
            bool(SPEAKABLE_SENTENCE.fullmatch(re.sub("[()]", "", advice)))
            and all(any(f" {normalize_text(quote)} " in text for text in quotable_texts) for quote in quotes)
            # Profanity only, since the classifier may take a mention of the learner's errors for mockery.
            and not self._profanity_pattern.search(normalize_text(advice))
        )

    def find_relevant_facts(self, query: str, facts: list[str]) -> list[str]:
        similarities = self.compute_similarities(query, facts)
        best_indices = np.argsort(similarities)[::-1][:MAX_RELEVANT_FACTS]
        return [facts[index] for index in best_indices if similarities[index] >= RELEVANT_FACT_MIN_SIMILARITY]

    def compute_similarities(self, text: str, candidates: list[str]) -> list[float]:
        embed_text = self.models.embedder.embed_text
        embedding = embed_text(normalize_text(text))
        return [float(embed_text(normalize_text(candidate)) @ embedding) for candidate in candidates]

    def _classify_sentence(self, sentence: str, context: GroundingContext) -> dict[ReplyClass, float]:
        """Classify `sentence` beside the facts that are nearest to it, or to what the learner said."""
        facts = list(dict.fromkeys(context.facts))
        similarities = [self.compute_similarities(text, facts) for text in (sentence, context.learner_text)]
        scores = np.array([1, 0.3]) @ np.array(similarities)
        nearest_facts = [facts[index] for index in np.argsort(-scores)[: MAX_REPLY_FACTS - 2]]
        model = self.models.conversation_model
        return model.classify_reply(sentence, self._scene.role, context.learner_text, nearest_facts)

    def _is_grammatical(self, sentence: str) -> bool:
        """The detector alone doubts many right sentences, so the corrector must find the error too."""
        if self.models.corrector.compute_correct_probability(sentence) >= MIN_CORRECT_PROBABILITY:
            return True
        correction = self.models.corrector.correct_text(sentence)
        return not (correction.errors or correction.is_uncorrectable)

    def _has_paraphrase(self, sentence: str, candidates: list[str]) -> bool:
        words = extract_content_words(sentence)
        has_word_overlap = len(words & extract_content_words(" ".join(candidates))) >= MIN_WORD_OVERLAP * len(words)
        similarity = max(self.compute_similarities(sentence, candidates), default=0)
        return has_word_overlap or similarity >= PARAPHRASE_MIN_SIMILARITY

    def _doubles_script(self, sentence: str, context: GroundingContext) -> bool:
        """Return whether `sentence` resembles a scripted one that would be spoken after it."""
        is_replacement = any(self.covers_scripted_sentence([sentence], text) for text in context.required_sentences)
        spoken_sentences = context.verbatim_sentences + context.required_sentences * (not is_replacement)
        quantities = grounding.extract_quantities(sentence)
        return any(
            self._has_paraphrase(sentence, [text]) if extract_content_words(sentence) else text == sentence
            for text in spoken_sentences
            if quantities <= grounding.extract_quantities(text)  # a new number is new information
        )

    def _contradicts_script(self, sentence: str, context: GroundingContext) -> bool:
        for slot_name, value in context.slot_values.items():
            slot = self._scene.details[slot_name]
            if slot.kind != "name" and extract_slot(slot, sentence, False) not in (None, value):
                return True
        unmatched_reply_similarity, script_similarity = (
            max(
                self.compute_similarities(sentence, [part for line in lines for part in split_sentences(line)]),
                default=0,
            )
            for lines in (context.unmatched_answer_replies, context.scripted_lines)
        )
        if (
            unmatched_reply_similarity >= max(VERBATIM_MIN_SIMILARITY, script_similarity + UNMATCHED_REPLY_MIN_MARGIN)
            and extract_content_words(sentence) - COURTESY_WORDS
        ):
            return True
        return context.is_request_granted and bool(REFUSAL.search(normalize_text(sentence)))

    def _has_known_quantities(self, sentence: str, context: GroundingContext) -> bool:
        """A role's prices, times and directions must be the scene's. A conversation has no such facts."""
        learner_statements = [
            part
            for text in context.learner_answers
            for part in split_sentences(text)
            if not is_question(part) or re.match(r"(?i)(can|could|may) ", part)
        ]
        return context.is_conversation or grounding.is_grounded(
            sentence, context.learner_text, context.facts, learner_statements
        )


def _only_states_price(sentence: str, context: GroundingContext) -> bool:
    """Return whether `sentence` is the price that the learner asked for, which `grounding` checks exactly."""
    has_price = any(quantity_type == "price" for quantity_type, _ in grounding.extract_quantities(sentence))
    known_words = extract_content_words(context.learner_text) | grounding.GENERIC_WORDS
    return has_price and not context.is_conversation and extract_content_words(sentence) <= known_words


def _is_speakable(sentence: str) -> bool:
    return bool(SPEAKABLE_SENTENCE.fullmatch(sentence.replace("é", "e"))) and "_" not in sentence
