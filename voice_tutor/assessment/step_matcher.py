"""Matches text to the scene's examples: as a command, answers with slot values, a slot correction or a repeat."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np
from rapidfuzz import fuzz

from voice_tutor.assessment.utterance import Utterance
from voice_tutor.dialogue.state import DialogueState, get_template_values
from voice_tutor.domain.dialogue_acts import DialogueAct, Quantities
from voice_tutor.domain.events import AnswerMatch, Assessment, Command
from voice_tutor.domain.scene import Step, strip_pause_markers
from voice_tutor.nlp.nlu.act_model import Segment
from voice_tutor.nlp.nlu.intent_classifier import IntentClassifier, IntentMatch
from voice_tutor.nlp.nlu.intent_index import IntentIndex
from voice_tutor.nlp.nlu.slots import MAX_NAME_WORDS, extract_slot, extract_values
from voice_tutor.nlp.text.normalization import detect_polarity, has_negation, normalize_text, split_words
from voice_tutor.speech.asr import confidence

# Thresholds on fuzz.ratio with the target sentence, 0 to 100.
TYPED_REPEAT_MIN_SIMILARITY = 90
SPOKEN_REPEAT_MIN_SIMILARITY = 75
# Lower ASR confidence requires a higher match probability: ASR errors can match by chance.
MIN_PROBABILITY_RANGE = (0.85, 0.0)
# Stricter, since an ASR error could match any of the other steps.
OTHER_STEP_MIN_PROBABILITY_RANGE = 0.99, 0.0
SLOT_CORRECTION_PREFIX = re.compile(
    r"^(?:(?:no|sorry|oh|wait|actually)\W+)*"
    r"(?:i (?:said|say|mean|meant|asked for|ordered)|make (?:it|that)|change (?:it|that) to)\W+",
    re.IGNORECASE,
)
REVISION_MARKER = re.compile(r"^(no|sorry|wait)\b|\b(actually|instead|rather|my mind|after all)\b")
CONTRAST_MARKER = re.compile(r"(?i)\b(but|too|no|not|\w+n't|last time|usually)\b")
ADDITION_MARKER = re.compile(r"\b(also|too(?: please)?$|as well|(?P<increment>another|add|one more))\b")
POSSIBLE_ANSWER_TYPES = {"answer", "remark", "complain", "correct", "social", "request", "available", "question"}
MAX_IMPLICIT_CORRECTION_WORDS = 6
MAX_NAME_ANSWER_WORDS = 8


@dataclass(frozen=True)
class TurnInput:
    """The text to interpret, with its context."""

    utterance: Utterance
    state: DialogueState
    learner_name: str = ""
    segments: tuple[Segment, ...] = ()  # of which `utterance.text` consists, once the act model has run

    def select_segments(self, segments: list[Segment]) -> Self:
        text = " ".join(segment.text for segment in segments)
        return replace(self, utterance=replace(self.utterance, text=text), segments=tuple(segments))

    def remove_excluded_phrases(self, text: str) -> str:
        for phrase in (phrase for segment in self.segments for phrase in segment.excluded_phrases):
            text = re.sub(rf"\b{re.escape(phrase)}\b", ",", text, count=1)
        return text


class StepMatcher:
    def __init__(self, intent_index: IntentIndex, use_few_shot: bool) -> None:
        self._scene, self.classifier = intent_index.scene, IntentClassifier(intent_index, use_few_shot)

    def match_text(self, turn: TurnInput, is_llm_confirmed: bool = False) -> Assessment:
        """Return an assessment with intent and slot values. `is_llm_confirmed` means that `turn` answers its step."""
        return self.match_slot_correction(turn) or self.match_examples(turn, is_llm_confirmed)

    def match_examples(self, turn: TurnInput, is_llm_confirmed: bool = False) -> Assessment:
        """Like `match_text`, but do not check whether `turn` corrects a slot value."""
        utterance, state = turn.utterance, turn.state
        current_step, normalized_text = self._scene.get_step(state.step_id), normalize_text(utterance.text)
        base_assessment = Assessment(utterance.text, polarity=detect_polarity(normalized_text))
        content_text = SLOT_CORRECTION_PREFIX.sub("", utterance.text)
        template_values = get_template_values(self._scene, state)
        intent_matches = self.classifier.classify_utterance(content_text, current_step, template_values)
        intent_matches = [match for match in intent_matches if is_probable(match, current_step, utterance)]
        if is_llm_confirmed:
            intent_matches = self.classifier.match_llm_confirmed_step(content_text, current_step)
        target_sentence = get_target_sentence(state)
        is_drilled = state.retry is not None and state.retry.reason != "translation"
        repeats_target = is_drilled and _repeats_target(normalized_text, normalize_text(target_sentence), utterance)
        step_matches = [intent_match for intent_match in intent_matches if intent_match.intent.step]
        is_revision = content_text != utterance.text or REVISION_MARKER.search(normalized_text)
        if not is_revision and any(match.intent.step is current_step for match in step_matches):
            step_matches = [
                match
                for match in step_matches
                if match.intent.step
                and (match.intent.step.learner_leads or match.intent.step.id not in state.completed_step_ids)
            ]
        if repeats_target and state.retry and state.retry.reason == "model" and not step_matches:
            step_matches = [IntentMatch(self.classifier.get_step_intent(current_step), target_sentence)]
        elif not intent_matches and self._is_name_answer(content_text, utterance, current_step):
            step_matches = [IntentMatch(self.classifier.get_step_intent(current_step), content_text)]
        if (command := _find_command(intent_matches, normalized_text)) and not step_matches and not repeats_target:
            return replace(base_assessment, command=command)
        side_intents = [match.intent for match in intent_matches if match.intent.kind == "aside"]
        acts = [DialogueAct("question", replies=list(intent.replies)) for intent in side_intents]
        if not step_matches:
            small_talk = [match.intent for match in intent_matches if match.intent.kind == "small_talk"]
            acts += [DialogueAct("social", replies=list(intent.replies)) for intent in small_talk]
        assessment = replace(base_assessment, acts=acts[:1], repeats_target=repeats_target)
        assessment = self.add_matches(assessment, step_matches, turn)
        is_completed = all(match.step_id in state.completed_step_ids for match in assessment.matches)
        return replace(assessment, is_slot_correction=bool(is_revision and assessment.matches and is_completed))

    def match_slot_correction(self, turn: TurnInput) -> Assessment | None:
        """Return the new slot value if `turn` corrects one, as "No, I said two" does."""
        text = turn.utterance.text
        content_text = SLOT_CORRECTION_PREFIX.sub("", text)
        is_explicit = content_text != text or {segment.type for segment in turn.segments} == {"correct"}
        for candidate in dict.fromkeys([turn.remove_excluded_phrases(content_text), content_text]):
            if values := self._extract_slot_correction(candidate, turn.state, is_explicit):
                corrected = Assessment(text, polarity=detect_polarity(normalize_text(text)), is_slot_correction=True)
                return self._add_slots(corrected, values, turn)
        return None

    def is_lenient_match(self, turn: TurnInput, step: Step) -> bool:
        """Return whether `turn` is a bare name, or suits a step that has too few examples to refuse it."""
        text, types = turn.utterance.text, {segment.type for segment in turn.segments}
        if types & {"off", "command", "reject", "unsure"} or not (step.learner_leads or types & POSSIBLE_ANSWER_TYPES):
            return False
        return self.classifier.is_few_shot_match(text, step) or self._is_name_answer(text, turn.utterance, step)

    def add_matches(self, assessment: Assessment, step_matches: list[IntentMatch], turn: TurnInput) -> Assessment:
        """Add `step_matches`, and the slot values in their texts, to `assessment`."""
        matches, values = list(assessment.matches), {}
        for intent_match in step_matches:
            step = intent_match.intent.step
            assert step
            matches.append(AnswerMatch(step.id, intent_match.answer_index, intent_match.is_reply_suitable))
            text = turn.remove_excluded_phrases(intent_match.text)
            for name in filter(None, [*step.also, step.detail] * (not step.answers[intent_match.answer_index].stay)):
                counts = extract_values(self._scene.details[name], text, is_requested=name == step.detail)
                # Without a contrast, the only value in an answer is not an excluded one.
                if not counts and name == step.detail and not CONTRAST_MARKER.search(intent_match.text):
                    counts = extract_values(self._scene.details[name], intent_match.text, is_requested=True)
                if counts:
                    addition = self._scene.details[name].prices and ADDITION_MARKER.search(normalize_text(text))
                    earlier, new = Counter(turn.state.quantities.get(name, {}) if addition else {}), Counter(counts)
                    values[name] = dict(earlier + new if addition and addition["increment"] else earlier | new)
        return self._add_slots(replace(assessment, matches=matches), values, turn)

    def _add_slots(self, assessment: Assessment, values: Quantities, turn: TurnInput) -> Assessment:
        """A spoken name may be misrecognized, so unless it is the learner's own it only completes its step."""
        matches, slot_values, quantities = (
            list(assessment.matches),
            dict(assessment.slot_values),
            dict(assessment.quantities),
        )
        # In "two first-class tickets", the quantity is the number of people, which already multiplies the total.
        is_per_person = any(slot.multiplies and slot.unit[1] == "people" for slot in self._scene.details.values())
        for name, counts in values.items():
            slot, value = self._scene.details[name], next(iter(counts))
            if (
                slot.kind == "name"
                and turn.utterance.is_spoken
                and set(split_words(value)) - set(split_words(turn.learner_name))
            ):
                step_ids = {step.id for step in self._scene.steps if step.detail == name} - {
                    match.step_id for match in matches
                }
                matches += [AnswerMatch(step_id, 0) for step_id in sorted(step_ids)]
            else:
                slot_values[name], quantities[name] = value, {value: 1} if is_per_person and slot.prices else counts
        return replace(assessment, matches=matches, slot_values=slot_values, quantities=quantities)

    def _extract_slot_correction(self, text: str, state: DialogueState, is_explicit: bool) -> Quantities:
        """Return the slot value that "No, I said two" corrects, trying recent slots first."""
        normalized_text = normalize_text(text)
        if not is_explicit and (
            detect_polarity(normalized_text) != "no" or len(normalized_text.split()) > MAX_IMPLICIT_CORRECTION_WORDS
        ):
            return {}
        completed_steps = [self._scene.get_step(step) for step in reversed(state.completed_step_ids) if is_explicit]
        slot_names = [*state.last_filled_slots, *(step.detail for step in completed_steps if step.detail)]
        # A value that names its slot ("two nights") is more certain than a bare number.
        for is_requested, slot_name in product((False, True), slot_names):
            slot, previous_value = self._scene.details[slot_name], state.slot_values.get(slot_name, "")
            if slot.kind == "name" and not (is_explicit and slot_name in state.last_filled_slots):
                continue
            counts = extract_values(slot, text, is_requested)
            if not counts and is_requested and slot.kind == "duration" and previous_value:
                # Reuse the unit of the previous value.
                counts = extract_values(slot, f"{normalized_text} {previous_value.split()[-1]}", is_requested)
            if counts and (is_explicit or previous_value not in counts):
                return {slot_name: counts}
        return {}

    def _is_name_answer(self, text: str, utterance: Utterance, current_step: Step) -> bool:
        """Detect a name by form: it matches no example, and Whisper's spelling is unreliable."""
        slot, word_count = self._scene.details.get(current_step.detail), len(split_words(text))
        if not slot or slot.kind != "name" or word_count > MAX_NAME_ANSWER_WORDS:
            return False
        return (utterance.is_spoken and 1 < word_count < MAX_NAME_WORDS) or bool(
            extract_slot(slot, text, is_requested=True)
        )


def get_target_sentence(state: DialogueState) -> str:
    """Return the sentence that `state.retry` asks for, or "" if there is no retry."""
    return strip_pause_markers(state.retry.target_sentence) if state.retry else ""


def is_probable(intent_match: IntentMatch, current_step: Step, utterance: Utterance) -> bool:
    is_other_step = intent_match.intent.step and intent_match.intent.step is not current_step
    probability_range = OTHER_STEP_MIN_PROBABILITY_RANGE if is_other_step else MIN_PROBABILITY_RANGE
    min_probability = float(np.interp(utterance.confidence or 0, confidence.MATCH_CONFIDENCE_RANGE, probability_range))
    return intent_match.probability >= min_probability


def _find_command(intent_matches: list[IntentMatch], normalized_text: str) -> Command | None:
    command = next((match.intent.command for match in intent_matches if match.intent.command), None)
    # Embeddings do not distinguish who should repeat in "say that again".
    is_addressed_to_tutor = re.search(r"\byou\b", normalized_text) and not re.search(r"\b(i|me)\b", normalized_text)
    return "again" if command == "practise" and is_addressed_to_tutor else command


def _repeats_target(normalized_text: str, target_sentence: str, utterance: Utterance) -> bool:
    is_complete = (
        len(normalized_text.split()) >= len(target_sentence.split()) or normalized_text[-3:] == target_sentence[-3:]
    )
    is_similar = fuzz.ratio(normalized_text, target_sentence) >= (
        SPOKEN_REPEAT_MIN_SIMILARITY if utterance.is_spoken else TYPED_REPEAT_MIN_SIMILARITY
    )
    return is_complete and is_similar and has_negation(normalized_text) == has_negation(target_sentence)
