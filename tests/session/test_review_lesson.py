"""Tests spaced-repetition review of a learner's corrected sentences."""

import numpy as np
import pytest

from tests.support.learner import REFERENCE_ANSWER, ScriptedLearner, generate_reference_answers
from tests.support.lessons import synthesize_speech
from voice_tutor.cli.lesson_runner import NoReviewDueError
from voice_tutor.domain.scene import strip_pause_markers
from voice_tutor.nlp.text.lexicon import get_singular
from voice_tutor.reports.service import open_record_service
from voice_tutor.speech.asr.whisper import Transcript, WhisperRecognizer
from voice_tutor.storage.connection import SECONDS_PER_DAY, open_database

INCORRECT, CORRECT = "I would like two towel.", "I would like two towels."


@pytest.fixture
def learner():
    """Return a learner with one review card, for `INCORRECT`."""
    learner = ScriptedLearner()
    learner.type_answers("hotel", INCORRECT)
    return learner


@pytest.fixture
def get_days_until_due(data_directory, learner):
    def get_days():
        """Return the days until the card is due, which is 0 if it was not rated."""
        with open_database(data_directory / "tutor.db") as db:
            [card] = db["cards"].rows_where("better = ?", [CORRECT])
        return round((card["due"] - learner.now) / SECONDS_PER_DAY)

    return get_days


def build_singular_answer(session):
    """Return an on-topic answer to the current step that contains no plural."""
    step = session.lesson.scene.get_step(session.state.step_id)
    reference_answer = strip_pause_markers(step.answers[0].models[0].en)
    noun = next(word for word in reference_answer.rstrip(".").split() if get_singular(word) != word)
    return f"Only one {get_singular(noun)}."


def test_review_cues_without_answer_then_asks_transfer_question(learner):
    events = learner.type_answers(None, CORRECT, "I have three brothers.", is_review=True)
    cue, transfer_question, end = events.filter_events("tutor")
    assert '"I would like two towel"' in cue["text"]
    assert "towels" not in cue["text"]
    assert "plural" in learner.session.lesson.scene.get_step(transfer_question["step"]).invites
    assert end["action"] == "scene_end"
    assert learner.load_progress()["errors"][0]["right_uses"] == 1


def test_interval_grows_on_recall_and_shrinks_after_lapse(learner, get_days_until_due):
    day, intervals = 1, []
    for answer in CORRECT, CORRECT, CORRECT, INCORRECT:
        learner.set_day(day, len(intervals) + 5).type_answers(None, answer, "Skip", "Skip", is_review=True)
        intervals.append(get_days_until_due())
        day += intervals[-1]
    assert 1 < intervals[0] < intervals[1] < intervals[2] > intervals[3]
    with pytest.raises(NoReviewDueError, match="The next is due on"):
        learner.type_answers(None, is_review=True)


@pytest.mark.parametrize(
    ("answers", "expected_days"),
    [
        (["i would like two towels"], 2),
        (["Could I have two towels, please?"], 2),
        ([INCORRECT, CORRECT], 1),
        (["What do I say?", CORRECT], 1),
        (["Towels.", CORRECT], 1),
        (["Skip"], 0),
        ([INCORRECT, "That's not what I said.", CORRECT], 0),
        (["Help", *["That's not what I said."] * 2, CORRECT], 0),
        ([INCORRECT, "Skip"], 1),
    ],
)
def test_card_rating_depends_on_first_attempt(learner, get_days_until_due, answers, expected_days):
    assert learner.type_answers(None, *answers, is_review=True).steps[-1].startswith("new_")
    assert get_days_until_due() == expected_days


def test_failed_card_gets_no_praise_and_lapses_when_review_stops(learner, get_days_until_due):
    assert (
        "That's" not in learner.type_answers(None, INCORRECT, "Skip", is_review=True).filter_events("tutor")[-1]["text"]
    )
    learner.set_day(3).type_answers(None, INCORRECT, "Stop", "Yes", is_review=True)
    assert get_days_until_due() == 1


def test_withdrawn_error_keeps_card_schedule(learner, get_days_until_due):
    learner.type_answers(None, CORRECT, is_review=True)
    learner.type_answers("hotel", INCORRECT, "That's not what I said.")
    assert get_days_until_due() == 2


def test_withdraw_command_in_review_deletes_card_and_error(learner):
    assert learner.type_answers(None, "That's not what I said.", is_review=True).filter_events("end")[0]["completed"]
    assert (learner.load_progress()["errors"], learner.load_progress()["due"]) == ([], 0)


def test_answer_without_construction_is_neither_credited_nor_corrected(learner):
    events = learner.type_answers(None, CORRECT, lambda session: [build_singular_answer(session)], is_review=True)
    assert "You could also say" in events.tutor_text
    assert events.actions[-1] == "scene_end"
    assert learner.load_progress()["errors"][0]["right_uses"] == 0


@pytest.mark.parametrize(("spoken_texts", "expected_days"), [([CORRECT], 2), ([INCORRECT, CORRECT], 1)])
def test_spoken_card_is_rated_from_audio_regardless_of_transcript(
    learner, get_days_until_due, monkeypatch, spoken_texts, expected_days
):
    transcript = INCORRECT if spoken_texts == [CORRECT] else CORRECT
    monkeypatch.setattr(WhisperRecognizer, "transcribe_audio", lambda *_: Transcript(transcript, -0.2))
    learner.speak_answers(None, *map(synthesize_speech, spoken_texts), is_review=True)
    assert get_days_until_due() == expected_days


def test_misrecognized_answer_is_not_lapse(learner, get_days_until_due):
    reversed_speech = np.ascontiguousarray(synthesize_speech("Please put the yellow lorry over there.")[::-1])
    events = learner.speak_answers(
        None,
        reversed_speech,
        synthesize_speech("The weather is lovely today."),
        synthesize_speech(CORRECT),
        is_review=True,
    )
    assert events.actions == ["clarify", "model", "continue"]
    assert (get_days_until_due(), learner.load_progress()["errors"][0]["count"]) == (0, 1)


def test_tense_card_includes_original_question():
    (learner := ScriptedLearner("Bo")).type_answers("hotel", "Yesterday I book a room.")
    assert "I once asked" in learner.type_answers(None, is_review=True).tutor_text


def test_braces_and_pause_markers_in_learner_text_are_escaped():
    (learner := ScriptedLearner("Bo {total}")).type_answers("hotel", "I have two bag | {hotel}")
    learner.type_answers(None, "Review", generate_reference_answers, is_continuous=True)
    assert learner.type_answers(None).tutor_text.startswith("Welcome back, Bo (total)!")


def test_review_is_limited_to_five_cards_with_distinct_questions(learner):
    for noun in "bag", "key", "pillow", "blanket", "room":
        learner.type_answers("hotel", f"I need three {noun}.")
    events = learner.type_answers(None, *[REFERENCE_ANSWER] * 10, is_review=True)
    assert (events.actions[-1], learner.load_progress()["due"]) == ("scene_end", 1)
    assert len({step.goal.en for step in learner.session.lesson.scene.steps[1:8:2]}) == 4


@pytest.mark.parametrize("attempt", ["I would like three towels.", "I would like two pillows.", "I wanted two towels."])
def test_attempt_that_changes_meaning_or_tense_is_not_accepted(learner, attempt):
    events = learner.type_answers(None, attempt, is_review=True)
    assert events.steps[-1] == events.steps[0]
    assert events.filter_events("tutor")[-1]["model_sentence"] == CORRECT


def test_half_corrected_card_is_kept_but_leaves_review_and_anki_export(data_directory, learner):
    half_corrected = "I would like two towels for my childrens."
    learner.type_answers("hotel", "I need two pillow.")
    with open_database(data_directory / "tutor.db") as db, db.atomic():
        db.execute("UPDATE cards SET better = ? WHERE better = ?", [half_corrected, CORRECT])
        db.execute("UPDATE cards SET needs_recheck = 1")
    with open_record_service() as service:
        anki_text = service.format_export("txt", service.list_learners())
    assert "I need two pillows." in anki_text
    assert half_corrected not in anki_text
    learner.type_answers(None, is_review=True)
    assert [card.correction.corrected_text for card in learner.session.lesson.cards_by_step.values()] == [
        "I need two pillows."
    ]
    with open_database(data_directory / "tutor.db") as db:
        assert db.execute("SELECT count(*), sum(needs_recheck) FROM cards").fetchone() == (2, 0)
