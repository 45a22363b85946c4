"""Test helper that drives the dialogue state machine with constructed assessments."""

from tests.support.lessons import load_lesson
from voice_tutor.dialogue.machine import apply_event
from voice_tutor.dialogue.state import DialogueState, get_phase
from voice_tutor.domain.events import AnswerMatch, AnswerReceived, Assessment, LessonOpened
from voice_tutor.domain.grammar_errors import GrammarError

OFF_TOPIC = Assessment("Cats are nice.", score=20)
UNINTELLIGIBLE = Assessment("...", is_intelligible=False)
YES = Assessment("Yes.", polarity="yes")


class DialogueDriver:
    """Holds the latest `state` and `response`. Each `send_*` method returns the response's action."""

    def __init__(self, scene="hotel", seed=0, **state_fields):
        self.lesson, self.timestamp = load_lesson(scene), 0.0
        self.state = DialogueState(seed, self.lesson.scene.steps[0].id, **state_fields)
        self.send_event(LessonOpened())

    @property
    def phase(self):
        return get_phase(self.lesson, self.state)

    def send_event(self, event):
        event = AnswerReceived(event, self.timestamp) if isinstance(event, Assessment) else event
        self.state, self.response = apply_event(self.lesson, self.state, event)
        return self.response.action

    def amend_turn(self, event):
        self.state, self.response = apply_event(self.lesson, self.state, event, self.response)

    def send_answer(self, answer_index=0, score=100, text="An answer.", **assessment_fields):
        matches = [AnswerMatch(self.state.step_id, answer_index)]
        return self.send_event(Assessment(text, matches=matches, score=score, **assessment_fields))

    def send_error(self, score=90):
        """Send a matching answer that contains one plural error."""
        errors = [GrammarError("plural", "answer", "answers", 3, 9)]
        return self.send_answer(score=score, errors=errors, corrected_text="Fixed.", recast="Ah, fixed.")

    def send_command(self, command):
        return self.send_event(Assessment(command, command=command))
