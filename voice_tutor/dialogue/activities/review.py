"""Builds scenes for spaced-repetition review and pronunciation drills."""

from dataclasses import asdict, dataclass
from typing import Any

from voice_tutor.domain.lesson import ReviewCard
from voice_tutor.domain.scene import (
    MAX_STEPS,
    AnswerDefinition,
    LocalizedText,
    Scene,
    Step,
    escape_template_text,
    strip_pause_markers,
)
from voice_tutor.domain.speech_metrics import PracticeWord
from voice_tutor.domain.vocabulary import SavedWord


@dataclass(frozen=True)
class TransferQuestion:
    """A question that makes the learner use a card's structure in a new sentence."""

    step: Step
    patterns: set[str]  # of the errors that it elicits


def build_review_scene(
    template: dict[str, Any],
    questions: list[TransferQuestion],
    cards: list[ReviewCard],
    words: list[PracticeWord],
    phrases: dict[str, list[str]],
    saved_words: list[SavedWord],
) -> Scene:
    """Build a correction step and a transfer question per card, and one step per saved word and practice word.

    `template` is the parsed prompts/review.toml. `phrases` has the hint for each error type.
    """
    steps: list[Step] = []
    used_questions: list[Step] = []
    for card in cards:
        used_questions.append(_select_transfer_question(questions, card, used_questions))
        variants = [f"{lead_in} {prompt}" for lead_in in template["new"] for prompt in used_questions[-1].ask]
        transfer_step = used_questions[-1].model_copy(update={"id": card.transfer_step_id, "ask": variants})
        steps += [_build_correction_step(template, card, phrases), transfer_step]
    steps += [_build_saved_word_step(template, word) for word in saved_words]
    steps += [_build_word_step(template, word) for word in words]
    setting = template["saved_word" if saved_words and not cards else "scene"]["setting"]
    return Scene.model_validate(template["scene"] | {"steps": steps, "setting": setting})


def build_word_drill_scene(template: dict[str, Any], words: list[PracticeWord]) -> Scene:
    steps = [_build_word_step(template, word) for word in words]
    return Scene.model_validate(template["words"] | {"steps": steps})


def build_shadowing_scene(template: dict[str, Any], sentences: list[str]) -> Scene:
    steps = [
        Step(
            id=f"line_{index}",
            ask=[text],
            goal=template["shadowing_goal"],
            answers=[AnswerDefinition(models=[LocalizedText(en=text)])],
        )
        for index, text in enumerate(map(escape_template_text, sentences[:MAX_STEPS]))
    ]
    return Scene.model_validate(template["shadowing"] | {"steps": steps})


def _build_word_step(template: dict[str, Any], word: PracticeWord) -> Step:
    goal = {key: line.format(word.word) for key, line in template["word_goal"].items()}
    answer = AnswerDefinition(models=[LocalizedText(en=escape_template_text(word.phrase))])
    prompt = template["word"].format(word.word)
    return Step(id=word.step_id, ask=[prompt], goal=LocalizedText(**goal), answers=[answer])


def _build_saved_word_step(template: dict[str, Any], word: SavedWord) -> Step:
    """Answer 0 is a sentence that contains the word. The last answer is the word alone."""
    fields = {name: escape_template_text(text) for name, text in asdict(word.entry).items()}
    lines, prefix = template["saved_word"], "" if word.entry.definition else "chinese_"
    goal, meaning = (
        LocalizedText(**{language: line.format(**fields) for language, line in text.items()})
        for text in (lines[f"{prefix}goal"], lines["chinese_meaning" if prefix else "goal"])
    )
    bare_word = LocalizedText(en=fields["word"])
    answers = [AnswerDefinition(models=[LocalizedText(en=fields["example"] or bare_word.en)], reply=template["right"])]
    if word.entry.example:
        replies = [lines["example"].format(right=right, **fields) for right in template["right"]]
        answers.append(AnswerDefinition(models=[bare_word], reply=replies))
    cue = lines[f"{prefix}cue"].format(**fields)
    return Step(id=word.step_id, ask=[cue], goal=goal, meaning=meaning, answers=answers)


def _build_correction_step(template: dict[str, Any], card: ReviewCard, phrases: dict[str, list[str]]) -> Step:
    learner_text = escape_template_text(card.correction.learner_text).rstrip(".?! ")
    corrected_text = escape_template_text(card.correction.corrected_text)
    error_type = card.correction.errors[0].type
    # A tense error is often apparent only with the original question.
    cue = template["cue_in_context" if error_type == "tense" and card.question else "cue"]
    prompt = cue.format(
        said=learner_text, question=escape_template_text(card.question), hint=phrases[f"hint_{error_type}"][0]
    )
    answer = AnswerDefinition(models=[LocalizedText(en=corrected_text)], reply=template["right"])
    return Step(id=card.step_id, ask=[prompt], goal=template["goal"], answers=[answer])


def _select_transfer_question(questions: list[TransferQuestion], card: ReviewCard, used_questions: list[Step]) -> Step:
    """Prefer an unused question, then one for the same pattern, then one whose answer has the corrected words."""
    error = card.correction.errors[0]
    corrected_words = set(error.replacement.lower().split()) - set(error.original.lower().split())
    corrected_words = corrected_words if error.type != "verb_form" else set(error.replacement.lower().split())
    candidates = [question for question in questions if error.type in question.step.invites]
    rotation = (card.id + card.review_count) % len(candidates)

    def count_shared_words(question: Step) -> int:
        return len(corrected_words & set(strip_pause_markers(question.answers[0].models[0].en).lower().split()))

    return min(
        candidates[rotation:] + candidates[:rotation],
        key=lambda candidate: (
            used_questions.count(candidate.step),
            error.explanation.pattern not in candidate.patterns,
            -count_shared_words(candidate.step),
        ),
    ).step
