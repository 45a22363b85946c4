"""Predicts the tutor's next lines so that TTS can synthesize them in advance."""

from collections.abc import Iterator

from voice_tutor.dialogue.machine import apply_event
from voice_tutor.dialogue.state import DialogueState
from voice_tutor.domain.dialogue_acts import DialogueAct
from voice_tutor.domain.events import (
    AnswerMatch,
    AnswerReceived,
    Assessment,
    DialogueEvent,
    IncompleteUtterance,
    ResponseLine,
    ResponseTimeout,
)
from voice_tutor.domain.grammar_errors import GrammarError
from voice_tutor.domain.lesson import LessonDefinition


def predict_first_lines(lesson: LessonDefinition, state: DialogueState) -> Iterator[ResponseLine]:
    """Yield the first response line for each likely event, most likely first."""
    answer_indexes = range(len(lesson.scene.get_step(state.step_id).answers))
    correct_assessments = [
        Assessment("", matches=[AnswerMatch(state.step_id, answer_index)], repeats_target=not answer_index, score=100)
        for answer_index in answer_indexes
    ]
    placeholder_errors = [GrammarError("word_order", "Text", "Text", 0, 4)]
    other_assessments = [
        Assessment("", score=0),
        Assessment(
            "Text.", matches=correct_assessments[0].matches, errors=placeholder_errors, score=lesson.config.model_below
        ),
        Assessment("", matches=correct_assessments[0].matches, needs_rewrite=True, score=lesson.config.model_below),
        Assessment("", acts=[DialogueAct("question")], score=100),
        Assessment("", acts=[DialogueAct("remark")], score=100),
        Assessment("", is_intelligible=False),
        Assessment("", command="help"),
    ]
    events: list[DialogueEvent] = [
        AnswerReceived(assessment, 0) for assessment in correct_assessments + other_assessments
    ]
    for event in [*events, ResponseTimeout(), ResponseTimeout(is_muted=True), IncompleteUtterance()]:
        yield from apply_event(lesson, state, event)[1].lines[:1]
