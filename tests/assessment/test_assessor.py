"""Tests the assessor on arbitrary text and on corrections that an LLM proposes."""

from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from tests.support.lessons import load_assessor, recognize_speech, synthesize_speech
from voice_tutor.assessment.utterance import Utterance
from voice_tutor.dialogue.state import DialogueState
from voice_tutor.domain.events import LlmAnalysis

UNDETECTED_ERROR_TEXT = "Could I have the recipe for my payment?"
LLM_CORRECTION = "word_choice", "recipe", "receipt"
WORD_STRATEGY = st.sampled_from(["no", "I said", "two", "my name is", "not", ".", ",", "?", "a", "{x}", "um", "room"])


def test_llm_correction_requires_acoustic_support():
    assessor = load_assessor("hotel")
    text, state = UNDETECTED_ERROR_TEXT, DialogueState(0, "pay")
    llm_analysis = LlmAnalysis(80, [LLM_CORRECTION], "side_question")
    error_counts = []
    for spoken_text in text, text.replace(*LLM_CORRECTION[1:]):
        emissions = recognize_speech(synthesize_speech(spoken_text)).emissions
        analysis = assessor.assess_utterance(Utterance(text), state)
        analysis = replace(analysis, utterance=Utterance(text, -0.2, 2.0, emissions=emissions))
        error_counts.append(len(assessor.merge_llm_analysis(analysis, state, llm_analysis).assessment.errors))
    assert error_counts == [1, 0]


@given(st.lists(WORD_STRATEGY | st.text(max_size=8), max_size=12), st.sampled_from(["name", "nights"]))
def test_arbitrary_text_is_scored_unless_command_or_unintelligible(parts, step):
    state = DialogueState(0, step, completed_step_ids=["room"], last_filled_slots=["room"])
    assessment = load_assessor("hotel").assess_utterance(Utterance(" ".join(parts)), state).assessment
    assert (assessment.score is None) == bool(assessment.command or not assessment.is_intelligible)
