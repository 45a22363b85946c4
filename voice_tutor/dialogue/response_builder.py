"""Builds a `TutorResponse` while updating a copy of the `DialogueState`."""

import re
from copy import deepcopy
from dataclasses import replace
from typing import Literal

from voice_tutor.dialogue.state import DialogueState, Retry, get_phase, get_template_values, select_variant
from voice_tutor.domain.events import Action, ResponseLine, ResponsePart, TutorResponse
from voice_tutor.domain.lesson import LessonDefinition
from voice_tutor.domain.scene import Step, render_template, split_sentences, strip_pause_markers
from voice_tutor.domain.speech_metrics import PracticeWord

RequiredContent = Literal["nothing", "details", "news"]
MIN_FACT_WORDS = 5


def _get_word_set(sentence: str) -> set[str]:
    return set(re.findall(r"[\w']+", sentence.lower()))


def _extract_required_text(variant: str, required_content: RequiredContent) -> str:
    """Return the sentences of `variant` whose content a generated reply must preserve.

    "details" keeps those with a placeholder, digit or question mark. "news" also keeps the
    others, except the first of several, which is only a courtesy.
    """
    sentences = split_sentences(variant)
    if required_content == "nothing":
        return ""
    return " ".join(
        sentence
        for index, sentence in enumerate(sentences)
        if re.search(r"[{\d?]", sentence) or (required_content == "news" and (index or len(sentences) == 1))
    )


class ResponseBuilder:
    def __init__(self, lesson: LessonDefinition, state: DialogueState, response: TutorResponse | None) -> None:
        """Start from copies of `state` and `response`, or from an empty response if `response` is None."""
        self.lesson, self.scene, self.config = lesson, lesson.scene, lesson.config
        self.state = deepcopy(state)
        self.response = replace(response, lines=list(response.lines)) if response else TutorResponse()

    @property
    def current_step(self) -> Step:
        return self.scene.get_step(self.state.step_id)

    @property
    def template_values(self) -> dict[str, str]:
        return get_template_values(self.scene, self.state)

    def _add_unique_line(self, line: ResponseLine) -> None:
        """Add `line` without the sentences that the response already has, alone or within a longer statement."""
        spoken_sentences = {sentence for spoken in self.response.lines for sentence in split_sentences(spoken.text)}
        statements = [_get_word_set(sentence) for sentence in spoken_sentences if sentence.endswith(".")]

        def is_new(sentence: str) -> bool:
            words = _get_word_set(sentence)
            is_fact = line.part == "reaction" and sentence.endswith(".") and len(words) >= MIN_FACT_WORDS
            return sentence not in spoken_sentences and not (is_fact and any(words <= other for other in statements))

        if sentences := list(filter(is_new, split_sentences(line.text))):
            self.response.lines.append(replace(line, text=" ".join(sentences)))

    def add_role_line(self, variants: list[str], part: ResponsePart = "facts", variant_offset: int = 0) -> None:
        """Add one of `variants`, to be spoken verbatim."""
        variant = select_variant(self.scene, self.state, variants, variant_offset)
        self._add_unique_line(ResponseLine(render_template(variant, self.template_values), part=part))

    def add_reaction(self, variants: list[str], required_content: RequiredContent, variant_offset: int = 0) -> None:
        """Add one of `variants`, which an LLM may reword if it preserves `required_content`."""
        variant, values = select_variant(self.scene, self.state, variants, variant_offset), self.template_values
        required_text = render_template(_extract_required_text(variant, required_content), values)
        self._add_unique_line(ResponseLine(render_template(variant, values), "role", "reaction", required_text))

    def _select_phrase(self, phrase_key: str) -> str:
        """Rotate through the phrase's variants by turn."""
        variants = self.lesson.phrases[phrase_key]
        return variants[(self.state.seed + self.state.turn_count) % len(variants)]

    def add_pattern(self, phrase_key: str, part: ResponsePart = "reaction", /, **template_values: str) -> None:
        """Add the phrase `phrase_key` in the role's voice. An LLM may reword a reaction, but not drop its facts."""
        template = self._select_phrase(phrase_key)
        text = render_template(template, self.template_values | template_values)
        self._add_unique_line(ResponseLine(text, "role", part, text if "{" in template else ""))

    def add_system_phrase(self, phrase_key: str, part: ResponsePart = "feedback", /, **template_values: str) -> None:
        """Add the phrase `phrase_key` in the teacher's voice."""
        template = self._select_phrase(phrase_key)
        self.response.lines.append(ResponseLine(render_template(template, template_values), "coach", part))

    def add_native_help(self, text: str) -> None:
        self.response.native_help = text
        if text and self.lesson.profile.language == "zh":
            self.response.lines.append(ResponseLine(text, "native"))

    def get_translation(self, phrase_key: str) -> str:
        return self.lesson.translations.get(phrase_key, "")

    def add_prompt(self, is_reprompt: bool = False) -> None:
        """Add the current step's question, with the guidance that the phase allows."""
        step, state = self.current_step, self.state
        if word := self.lesson.words_by_step.get(step.id):
            self._add_word_prompt(word)
            return
        variants = step.ask
        if is_reprompt and step.id not in self.lesson.cards_by_step:  # drop the lead-in
            last_sentences = [split_sentences(variant)[-1] for variant in variants]
            questions = [
                sentence for sentence in last_sentences if sentence.endswith("?") and len(sentence.split()) > 3
            ]
            variants = questions or ([] if step.learner_leads else variants)
        self.add_role_line(variants, "prompt", len(state.completed_step_ids) + state.step_turn_count)
        if (card := self.lesson.cards_by_step.get(step.id)) and not self.response.native_help:
            self.response.native_help = self.get_translation(f"hint_{card.correction.errors[0].type}")
        if step.learner_leads:
            goal = render_template(step.goal.en, self.template_values)
            self.response.lines.append(ResponseLine(goal, "coach", "prompt"))
        should_speak_frame = state.speaks_frames and get_phase(self.lesson, state) == "guided"
        if step.frame and (should_speak_frame or state.was_helped) and not step.closing:
            state.was_frame_spoken = True
            self.add_system_phrase("frame", "hint", frame=render_template(step.frame, self.template_values))

    def _add_word_prompt(self, word: PracticeWord) -> None:
        if word.word:
            self.add_role_line(self.current_step.ask, "prompt")
            if word.end_s:
                self.add_own_recording(word.phrase)
            self.add_pronunciation_tip(word.sound)
            self.add_system_phrase("word_model", "prompt")
        self.response.lines.append(ResponseLine(word.phrase, "model", "prompt"))
        self.state.retry = Retry("model", word.phrase)

    def add_own_recording(self, phrase: str) -> None:
        self.add_system_phrase("word_own")
        self.response.lines.append(ResponseLine(phrase, "own"))

    def add_pronunciation_tip(self, phoneme: str) -> None:
        if phoneme:
            self.add_system_phrase(f"tip_{phoneme}")
            self.add_native_help(self.get_translation(f"tip_{phoneme}"))

    def repeat_pending_prompt(self, is_reprompt: bool = False) -> None:
        """Prompt again for the pending retry, or else for the current step."""
        retry = self.state.retry
        if retry and retry.reason == "cue":
            self.response.lines += self.state.prompt_lines
        elif retry:
            self.add_system_phrase("say_after_me", "prompt")
            self.response.lines.append(ResponseLine(retry.target_sentence, "model", "prompt"))
        else:
            self.add_prompt(is_reprompt)

    def request_repetition(self, action: Action, retry: Retry) -> None:
        """End the response with `retry.target_sentence` for the learner to repeat."""
        self.response.action = action
        self.response.lines.append(ResponseLine(retry.target_sentence, "model", "prompt"))
        self.state.retry, self.state.practice_sentence = retry, retry.target_sentence
        self.state.prompt_lines = list(self.response.lines)

    def add_example_sentence(self, phrase_key: str, sentence: str) -> None:
        self.add_system_phrase(phrase_key)
        self.response.lines.append(ResponseLine(strip_pause_markers(sentence), "model"))
