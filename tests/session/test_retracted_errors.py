"""An error that a teacher deletes does not return in a resumed lesson, an open review or cached audio."""

import pytest
from voice_tutor.models.training import get_text_models

from tests.support.learner import ScriptedLearner
from voice_tutor.config import get_data_directory, get_database_path
from voice_tutor.storage import learners, strikes
from voice_tutor.storage.connection import open_database
from voice_tutor.storage.recordings import REFERENCE_SUFFIX, RecordingStore


def create_recording_store():
    return RecordingStore(get_data_directory() / "recordings")


def delete_error(error_type):
    """Delete Mei's first error of `error_type` as the teacher's page does, and return the event."""
    with open_database(get_database_path()) as db:
        error_id = next(db["errors"].rows_where("type = ?", [error_type], order_by="id"))["id"]
        learner, analyze_sentence = learners.find_learner(db, "Mei"), get_text_models().analyze_review_sentence
        return strikes.strike_error(db, learner, error_id, analyze_sentence, create_recording_store())


def test_resumed_lesson_keeps_only_the_other_errors():
    learner = ScriptedLearner()
    learner.type_answers("hotel", "I want check in with two cousin.")
    delete_error("plural")
    learner.type_answers("hotel", skip_resume=False)
    [correction] = learner.session.state.corrections
    assert [error.type for error in correction.errors] == ["verb_form"]
    assert correction.corrected_text == "I want to check in with two cousin."


def test_retraction_survives_rollback_and_does_not_apply_to_later_answer():
    learner = ScriptedLearner()

    def generate_answers(session):
        yield "I would like two towel."
        earlier_state = session.state
        session.apply_amendment(delete_error("plural"))
        session.restore_state(earlier_state)
        assert session.state.corrections == []
        yield "I would like two towel."

    learner.type_answers("hotel", generate_answers)
    assert [correction.corrected_text for correction in learner.session.state.corrections] == [
        "I would like two towels."
    ]


@pytest.mark.parametrize("error_type", ["plural", "verb_form"], ids=["current card", "later card"])
def test_open_review_skips_the_card(error_type):
    learner = ScriptedLearner()
    for text in "I would like two towel.", "I want pay by card.":
        learner.type_answers("hotel", text)

    def generate_answers(session):
        session.apply_amendment(delete_error(error_type))
        yield "I would like two towel." if error_type == "plural" else "Skip."

    events = learner.type_answers(None, generate_answers, is_review=True)
    assert "correct" not in events.actions
    assert ("want pay" in events.tutor_text) == (error_type == "plural")
    assert error_type not in {error["type"] for error in learner.load_progress()["errors"]}


def test_cached_reference_audio_is_deleted():
    ScriptedLearner().type_answers("hotel", "I want check in with two cousin.")
    with open_database(get_database_path()) as db:
        row = next(db["errors"].rows)
        recording_path = create_recording_store().get_path(learners.find_learner(db, "Mei"), row["day"], row["turn_id"])
    recording_path.parent.mkdir(parents=True)
    (cache_path := recording_path.with_suffix(REFERENCE_SUFFIX)).write_bytes(b"audio")
    delete_error("plural")
    assert not cache_path.exists()
