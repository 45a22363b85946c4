"""Classifies an utterance into the intents of a scene."""

import re
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from voice_tutor.domain.scene import Step, TemplateValues, render_template, split_sentences
from voice_tutor.inference.mlp import Mlp
from voice_tutor.nlp.nlu.few_shot_classifier import FewShotClassifier
from voice_tutor.nlp.nlu.intent_index import Intent, IntentIndex
from voice_tutor.nlp.nlu.slots import extract_slot
from voice_tutor.nlp.text.normalization import (
    POLAR_ANSWER,
    detect_polarity,
    has_negation,
    is_bare_yes_or_no,
    normalize_text,
    split_clauses,
)

# Minimum match probabilities. Intents other than the current step need more evidence.
OPEN_ENDED_MIN_PROBABILITY = 0.2
CURRENT_STEP_MIN_PROBABILITY = 0.45
CLAUSE_MIN_PROBABILITY = 0.8
OTHER_INTENT_MIN_PROBABILITY = 0.7
LLM_CONFIRMED_MIN_PROBABILITY = 0.05
# Above this probability for the current step, another step needs `OVERRIDE_MIN_MARGIN`.
DOMINANT_MIN_PROBABILITY = 0.97
OVERRIDE_MIN_MARGIN = 0.2
UNCONTESTED_MIN_PROBABILITY = 0.999
# Minimum cosine similarities to the nearest example.
OTHER_INTENT_MIN_SIMILARITY = 0.55
AFFIRMATIVE_MIN_SIMILARITY = 0.62
SCRIPTED_CONTRAST_MIN_SIMILARITY = 0.88
STRONG_MATCH_MIN_SIMILARITY = 0.75
CURRENT_STEP_BONUS = 0.13
OPEN_ENDED_BONUS = 0.25
# The logit reflects word overlap, which distinguishes "too fast" from "faster".
LOGIT_WEIGHT = 0.015
OTHER_STEP_MIN_MARGIN = 0.04
NEGATION_MISMATCH_PENALTY = -0.15
POLARITY_MATCH_BONUS = 0.1
POLARITY_MISMATCH_PENALTY = -0.3
SLOT_VALUE_BONUS = 0.15
SLOT_CONFLICT_PENALTY = -1.0


@dataclass(frozen=True)
class IntentMatch:
    intent: Intent
    text: str  # the part of the utterance that matched
    answer_index: int = 0
    probability: float = 1.0
    is_reply_suitable: bool = True


class IntentClassifier:
    def __init__(self, intent_index: IntentIndex, use_few_shot: bool) -> None:
        """With `use_few_shot`, a step with few examples accepts text that suits its question."""
        self._use_few_shot, self._cached_answer_fills_slot = use_few_shot, cache(self._answer_fills_slot)
        self._intent_index, self._match_classifier = intent_index, Mlp("intent_classifier")
        self._few_shot_classifier = FewShotClassifier(intent_index)

    def _answer_fills_slot(self, step_id: str, answer_index: int) -> bool:
        """Return whether any example of the answer fills the slot; "I'm not sure yet" does not."""
        scene = self._intent_index.scene
        step = scene.get_step(step_id)
        texts = scene.get_correct_answers(step.answers[answer_index])
        return any(extract_slot(scene.details[step.detail], text, is_requested=True) for text in texts)

    def get_step_intent(self, step: Step) -> Intent:
        return self._intent_index.intents[self._intent_index.scene.steps.index(step)]

    def classify_utterance(self, text: str, current_step: Step, template_values: TemplateValues) -> list[IntentMatch]:
        """Return all intents that `text` matches, with the match for `current_step` first."""
        match_intent = partial(self._match_intent, current_step=current_step, template_values=template_values)
        utterance_match = match_intent(text, is_clause=False)
        if utterance_match and normalize_text(text) in utterance_match.intent.examples:
            return [utterance_match]
        clause_matches = [match_intent(clause, is_clause=True) for clause in split_clauses(text)]
        matches_by_intent = {id(match.intent): match for match in clause_matches if match}
        if not all(clause_matches) and all(match.intent.kind == "small_talk" for match in matches_by_intent.values()):
            # Small talk ("I know", "Thanks") does not account for an unmatched clause.
            matches_by_intent = {}
        step_intent_ids = {key for key, match in matches_by_intent.items() if match.intent.step}
        first_sentence = "".join(split_sentences(text)[:1])
        if utterance_match and (not matches_by_intent or utterance_match.intent.step is current_step):
            if step_intent_ids <= {id(utterance_match.intent)} or id(utterance_match.intent) not in matches_by_intent:
                matches_by_intent[id(utterance_match.intent)] = utterance_match
        elif utterance_match and utterance_match.intent.command and not step_intent_ids:
            return [utterance_match]
        elif not matches_by_intent and first_sentence != text and is_bare_yes_or_no(normalize_text(first_sentence)):
            # A leading yes or no answers the step: "No. I like to travel light."
            polar_match = match_intent(first_sentence, is_clause=False)
            return [polar_match] if polar_match and polar_match.intent.step is current_step else []
        scene_matches = [match for match in matches_by_intent.values() if match.intent.kind in ("step", "aside")]
        if clause_matches and len(scene_matches) == 1 and scene_matches[0].intent.step:
            # The other clauses may still determine the answer index and the slot values.
            answer_index = self._classify_answer(self._intent_index.intents.index(scene_matches[0].intent), text)
            return [replace(scene_matches[0], text=text, answer_index=answer_index)]
        return sorted(matches_by_intent.values(), key=lambda match: match.intent.step is not current_step)

    def match_llm_confirmed_step(self, text: str, current_step: Step) -> list[IntentMatch]:
        """Match `current_step` at a lower threshold, since the LLM says that `text` answers it."""
        match = self.match_step(text, current_step)
        return [match] if match.probability >= LLM_CONFIRMED_MIN_PROBABILITY else []

    def has_few_examples(self, step: Step) -> bool:
        return self._few_shot_classifier.has_few_examples(self._intent_index.scene.steps.index(step))

    def is_few_shot_match(self, text: str, step: Step) -> bool:
        """Return whether `step` has few examples, and `text` suits its question."""
        intent_id = self._intent_index.scene.steps.index(step)
        return (
            self._use_few_shot
            and self.has_few_examples(step)
            and self._few_shot_classifier.compute_probability(text, intent_id) >= CURRENT_STEP_MIN_PROBABILITY
        )

    def match_step(self, text: str, step: Step) -> IntentMatch:
        """Return the best answer of `step` for `text`, however improbable it is."""
        answer_index = self._classify_answer(self._intent_index.scene.steps.index(step), text)
        return IntentMatch(self.get_step_intent(step), text, answer_index, self.compute_step_probability(text, step))

    def compute_step_probability(self, text: str, step: Step) -> float:
        """Return the probability that `text` is like the examples of `step`."""
        probabilities = self._match_classifier.compute_probabilities(self._intent_index.compute_features(text))
        return float(probabilities[self._intent_index.scene.steps.index(step)])

    def _match_intent(
        self, text: str, current_step: Step, template_values: TemplateValues, is_clause: bool
    ) -> IntentMatch | None:
        normalized_text, intents = normalize_text(text), self._intent_index.intents
        current_id = self._intent_index.scene.steps.index(current_step)
        answer_polarities = [answer.means for answer in current_step.answers]
        polarity = detect_polarity(normalized_text)
        if is_bare_yes_or_no(normalized_text) and polarity in answer_polarities and not is_clause:
            return IntentMatch(intents[current_id], text, answer_polarities.index(polarity))
        features = self._intent_index.compute_features(text)
        probabilities, max_similarities = self._match_classifier.compute_probabilities(features), features[:, 0]
        logits = self._match_classifier.compute_logits(features)
        rank_scores = 0.7 * max_similarities + 0.3 * features[:, 1] + LOGIT_WEIGHT * logits
        rank_scores[current_id] += OPEN_ENDED_BONUS if current_step.is_open_ended else CURRENT_STEP_BONUS
        step_probability = OPEN_ENDED_MIN_PROBABILITY if current_step.is_open_ended else CURRENT_STEP_MIN_PROBABILITY
        min_probability = CLAUSE_MIN_PROBABILITY if is_clause else step_probability
        is_current_dominant = (
            probabilities[current_id] >= DOMINANT_MIN_PROBABILITY
            and max_similarities.max() - max_similarities[current_id] < OVERRIDE_MIN_MARGIN
        )
        matches_examples = probabilities[current_id] >= min_probability
        if self._use_few_shot and not matches_examples and self._few_shot_classifier.has_few_examples(current_id):
            probabilities[current_id] = self._few_shot_classifier.compute_probability(text, current_id)
        matches_current_step = probabilities[current_id] >= min_probability
        for intent_id in map(int, np.argsort(-rank_scores)):
            intent, probability, similarity = intents[intent_id], probabilities[intent_id], max_similarities[intent_id]
            is_strong_match = similarity >= STRONG_MATCH_MIN_SIMILARITY
            if intent_id == current_id:
                if matches_examples:
                    break
            elif probability < OTHER_INTENT_MIN_PROBABILITY or similarity < OTHER_INTENT_MIN_SIMILARITY:
                continue
            elif (step := intent.step) is None:
                prefers_current_step = matches_examples if intent.command else matches_current_step
                is_long_small_talk = intent.kind == "small_talk" and len(normalized_text.split()) > 2
                if is_strong_match or not (is_clause or prefers_current_step or is_long_small_talk):
                    return IntentMatch(intent, text, probability=probability)
            elif not is_current_dominant and can_answer_unasked_step(step, normalized_text, template_values):
                step_scores = rank_scores[: len(self._intent_index.scene.steps)]
                is_contested = matches_current_step and probability < UNCONTESTED_MIN_PROBABILITY
                slot = self._intent_index.scene.details.get(step.detail)
                lacks_slot_value = slot and not extract_slot(slot, text, is_requested=False)
                needs_strong_match = is_clause or is_contested or lacks_slot_value or step.only_when_asked
                has_margin = rank_scores[intent_id] - np.delete(step_scores, intent_id).max() >= OTHER_STEP_MIN_MARGIN
                answer = self._classify_answer(intent_id, text)
                if has_margin and (is_strong_match or not needs_strong_match) and not step.answers[answer].stay:
                    return IntentMatch(intent, text, answer, probability)
        if not matches_current_step:
            return None
        answer = self._classify_answer(current_id, text)
        return IntentMatch(intents[current_id], text, answer, probabilities[current_id])

    def _classify_answer(self, intent_id: int, text: str) -> int:
        """Return the index of the step's best answer."""
        normalized_text, intent = normalize_text(text), self._intent_index.intents[intent_id]
        assert intent.step
        if normalized_text in intent.examples:
            return intent.answer_indices[intent.examples.index(normalized_text)]
        return int(np.argmax(self.score_answers(text, intent.step)))

    def score_answers(self, text: str, step: Step) -> list[float]:
        """Return the similarity of `text` to each answer's examples. Polarity is lexical: embeddings miss it."""
        intent_id = self._intent_index.scene.steps.index(step)
        normalized_text, intent = normalize_text(text), self._intent_index.intents[intent_id]
        # In "Not the subway, I prefer the bus", only the affirmative clause is compared.
        affirmative_text = " ".join(
            part for part in map(normalize_text, re.split(r"[,.;]| but ", text)) if not has_negation(part)
        )
        is_contrast = has_negation(normalized_text) and affirmative_text and not is_bare_yes_or_no(affirmative_text)
        is_choice = all(answer.means != "yes" for answer in step.answers)
        compute_similarities = partial(self._intent_index.compute_similarities, intent_id=intent_id)
        is_scripted = compute_similarities(normalized_text).max() >= SCRIPTED_CONTRAST_MIN_SIMILARITY
        if (
            is_contrast
            and is_choice
            and not is_scripted
            and compute_similarities(affirmative_text).max() >= AFFIRMATIVE_MIN_SIMILARITY
        ):
            normalized_text = f"no {affirmative_text}" if detect_polarity(normalized_text) == "no" else affirmative_text
        is_negated = has_negation(normalized_text)
        negation_mismatches = np.array([has_negation(example) != is_negated for example in intent.examples])
        similarities = compute_similarities(normalized_text) + NEGATION_MISMATCH_PENALTY * negation_mismatches
        slot = self._intent_index.scene.details.get(step.detail)
        slot_value = extract_slot(slot, text, is_requested=True) if slot else None
        polarity, scores = detect_polarity(normalized_text), []
        if not polarity and is_negated and not is_contrast and self._few_shot_classifier.has_few_examples(intent_id):
            polarity = "no"
        for answer_index, answer in enumerate(step.answers):
            nearest = np.sort(similarities[np.array(intent.answer_indices) == answer_index])[::-1]
            score = 0.7 * nearest[0] + 0.3 * nearest[:3].mean() if nearest.size else -1.0
            if polarity and answer.means and not answer.stay:
                score += POLARITY_MATCH_BONUS if answer.means == polarity else POLARITY_MISMATCH_PENALTY
            if slot_value and answer.sets.get(step.detail, slot_value) != slot_value:
                score += SLOT_CONFLICT_PENALTY
            elif slot_value and not answer.stay:
                fills_slot = not answer_index or self._cached_answer_fills_slot(step.id, answer_index)
                score += SLOT_VALUE_BONUS * fills_slot
            scores.append(score)
        return scores


def can_answer_unasked_step(step: Step, normalized_text: str, template_values: TemplateValues) -> bool:
    """A short polar answer, such as "Yes, I do", applies only to the current step."""
    polar_match = POLAR_ANSWER.match(normalized_text)
    if step.is_open_ended or (polar_match and len(normalized_text[polar_match.end() :].split()) < 4):
        return False
    default_values = {
        key: render_template(options[0], template_values)
        for key, options in step.when.items()
        if key not in template_values
    }
    needs_known_values = step.only_when_asked and not step.learner_leads
    return step.is_enabled(template_values if needs_known_values else {**template_values, **default_values})
