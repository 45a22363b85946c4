"""Stored corrections, questions and review schedules match the dialogue."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.cli import query_database
from tests.support.learner import REFERENCE_ANSWER, ScriptedLearner, generate_reference_answers
from voice_tutor.domain.grammar_errors import GrammarError, group_errors_by_sentence

INCORRECT_SENTENCE = "I want pay by card."


@pytest.mark.parametrize(
    "ending",
    [
        "Dr. Wang.",
        "Mrs. Li and Mr. Li.",
        "St. Paul's Cathedral.",
        "Prof. Chen.",
        "dr. wang.",
        "J. K. Rowling.",
        "the U.S. embassy.",
        "room No. 5.",
        "Mt. Tai at 7 a.m. tomorrow.",
    ],
)
def test_abbreviation_does_not_end_corrected_sentence(data_directory, ending):
    ScriptedLearner().type_answers("hotel", f"Hello. I want see {ending} Thank you.")
    assert query_database(data_directory, "SELECT better FROM cards") == [(f"I want to see {ending}",)]


@pytest.mark.fast
@given(st.lists(st.sampled_from(["He go to Dr. Li.", "She go... home!", "We go at 7 p.m. today?"]), min_size=1))
def test_group_errors_by_sentence_returns_complete_sentences(sentences):
    text, errors, offset = " ".join(sentences), [], 0
    for sentence in sentences:
        start = offset + sentence.index("go")
        errors.append(GrammarError("tense", "go", "went", start, start + 2))
        offset += len(sentence) + 1
    assert [correction.learner_text for correction in group_errors_by_sentence(text, errors)] == sentences


@pytest.mark.parametrize("seed", range(3))
def test_stored_question_matches_spoken_prompt_after_help_command(data_directory, seed):
    def generate_errors_after_help(session):
        while not session.state.has_ended:
            yield from ("Help", "My brother want buy two dog.", REFERENCE_ANSWER)

    events = ScriptedLearner().type_answers("luggage", generate_errors_after_help, seed=seed)
    questions = [question for (question,) in query_database(data_directory, "SELECT question FROM errors")]
    assert len(set(questions)) > 4
    assert [question for question in questions if question not in events.tutor_text] == []


@pytest.mark.parametrize(("withdraw_commands", "is_lapse"), [([], True), (["That's not what I said."], False)])
def test_repeated_error_in_scene_is_lapse_unless_withdrawn(data_directory, withdraw_commands, is_lapse):
    learner = ScriptedLearner()
    (data_directory / "config.toml").write_text("lesson.uses_to_master = 99")

    def review_and_get_interval_days():
        learner.type_answers(None, generate_reference_answers, is_review=True)
        [(due_timestamp,)] = query_database(data_directory, "SELECT due FROM cards")
        return (due_timestamp - learner.now) / 86_400

    learner.type_answers("hotel", INCORRECT_SENTENCE)
    for _ in range(3):
        interval_days = review_and_get_interval_days()
        learner.now += interval_days * 86_400
    learner.type_answers("hotel", INCORRECT_SENTENCE, *withdraw_commands)
    assert interval_days > 20
    assert (review_and_get_interval_days() < 10) == is_lapse
