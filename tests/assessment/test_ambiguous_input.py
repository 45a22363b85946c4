"""Assessment of acoustically ambiguous and meaningless utterances."""

import pytest

from tests.support.lessons import LessonDriver, load_assessor
from voice_tutor.assessment.utterance import Utterance
from voice_tutor.dialogue.state import DialogueState


@pytest.mark.parametrize(
    ("scene", "step", "mode", "expected"),
    [
        ("train", "when", "open", "Now."),
        ("hotel", "greet", "open", "Now."),
        ("hotel", "reservation", "open", "No."),
        ("train", "when", "stopping", "No."),
    ],
)
def test_spoken_now_is_normalized_to_no_only_where_yes_or_no_is_expected(scene, step, mode, expected):
    analysis = load_assessor(scene).assess_utterance(Utterance("Now.", -0.2, 0.4), DialogueState(0, step, mode=mode))
    assert analysis.assessment.text == expected


@pytest.mark.parametrize("text", ["1" * 1000, "a" * 900, "1 " * 499, "ជំរាបសួរ", "Yes " + "7" * 200])
def test_gibberish_is_not_understood(text):
    for step in "greet", "nights":
        assert LessonDriver("hotel", step).type_lines(text).actions == ["model"]
