"""Tests the status panel of the live terminal view."""

import io

import pytest
from rich.console import Console

from tests.support.lessons import load_lesson
from voice_tutor.dialogue.state import DialogueState, Retry
from voice_tutor.session.lesson import LessonSession, MeterState
from voice_tutor.terminal.live_view import LiveView

pytestmark = pytest.mark.fast

TARGET_SENTENCE = "I want to check in."


@pytest.mark.parametrize(
    ("retry_reason", "expected_labels"), [(None, ["Goal", "Try"]), ("correct", ["Goal", "Say"]), ("cue", ["Goal"])]
)
def test_panel_shows_target_sentence_only_for_uncued_retry(retry_reason, expected_labels):
    state = DialogueState(0, "greet", retry=retry_reason and Retry(retry_reason, TARGET_SENTENCE))
    view = LiveView(Console(file=(output := io.StringIO()), force_terminal=True, color_system=None), has_keyboard=False)
    with LessonSession(load_lesson("hotel"), state, None, None, [view]):
        view.on_meter_updated(MeterState(-30, "open", None))
    assert [label for label in ("Goal", "Say", "Try") if f" {label}  " in output.getvalue()] == expected_labels
    assert (TARGET_SENTENCE in output.getvalue()) == ("Say" in expected_labels)
