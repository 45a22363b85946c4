"""Tests how stored grammar errors drive elicitation, cues, review cards and mastery across lessons."""

import sqlite3

import pytest

from tests.support.learner import REFERENCE_ANSWER, ScriptedLearner

VERB_FORM_ERROR = "I want pay by card."
PREPOSITION_ERRORS = [
    "I am allergic with peanuts.",
    "I am allergic on seafood.",
    "Can I pay with credit card at Monday?",
]


@pytest.fixture
def learner():
    return ScriptedLearner()


def load_error_counts(learner):
    return {entry["type"]: entry["count"] for entry in learner.load_progress()["errors"]}


def test_recurring_error_is_elicited_cued_mastered_and_reopened(learner):
    for day, answer in enumerate(PREPOSITION_ERRORS, start=1):
        assert learner.set_day(day).type_answers("restaurant", REFERENCE_ANSWER, answer).review == []
    assert load_error_counts(learner)["preposition"] == 3

    def answer_incorrectly(minute):
        return learner.set_day(4, minute).type_answers(
            "hotel", REFERENCE_ANSWER, "I arrived at Monday.", REFERENCE_ANSWER
        )

    first_events = answer_incorrectly(0)
    elicitation = first_events.filter_events("tutor")[1]
    assert first_events.review == ["preposition"]
    assert "preposition" in learner.session.lesson.scene.get_step(elicitation["step"]).invites
    assert elicitation["phase"] == "guided"
    assert "You can say" not in elicitation["text"]
    cue = first_events.filter_events("tutor")[2]
    assert cue["action"] == "repeat"
    assert "on Monday" not in cue["text"]
    later_actions = [answer_incorrectly(minute).actions[1] for minute in (10, 20, 29, 31)]
    assert later_actions == ["repeat", "continue", "continue", "repeat"]

    def answer_correctly(day, minute=0):
        return learner.set_day(day, minute).type_answers("hotel", REFERENCE_ANSWER, "I arrived on Sunday.").review

    assert [answer_correctly(4, 60), answer_correctly(4, 70), answer_correctly(4, 80)] == [["preposition"]] * 3
    assert answer_correctly(5) == ["preposition"]  # mastery needs correct uses on two days
    mastered_events = learner.set_day(5, 10).type_answers("hotel", REFERENCE_ANSWER)
    assert (mastered_events.review, mastered_events.steps) == ([], ["greet", "reservation"])
    assert learner.load_progress()["errors"][0]["status"] == "mastered"

    learner.set_day(9).type_answers("restaurant", REFERENCE_ANSWER, PREPOSITION_ERRORS[0])
    assert learner.set_day(10).type_answers("hotel").review == ["preposition"]


def test_expired_and_infrequent_errors_are_not_reviewed(learner):
    for answer in PREPOSITION_ERRORS:
        learner.type_answers("restaurant", answer)
    for _ in range(2):
        learner.set_day(30).type_answers("hotel", VERB_FORM_ERROR)
    assert learner.set_day(30, 60).type_answers("hotel").review == ["preposition"]
    events = learner.set_day(32).type_answers(
        "hotel", REFERENCE_ANSWER, PREPOSITION_ERRORS[0].replace("peanuts", "cats")
    )
    assert (events.review, events.steps[1]) == ([], "reservation")
    assert "repeat" not in events.actions


def test_aided_answer_does_not_count_towards_mastery(learner):
    for answer in PREPOSITION_ERRORS:
        learner.type_answers("restaurant", answer)
    for day in 2, 3, 4:
        learner.set_day(day).type_answers("hotel", "I'd like to check in for two nights.", "Help", REFERENCE_ANSWER)
    assert learner.load_progress()["errors"][0]["right_uses"] == 0


def test_less_frequent_type_is_reviewed_only_in_related_scene(learner):
    for answer in ["She have a cat.", "I have two cat.", "I want buy a cat."] * 4:
        learner.type_answers("hotel", answer)
    for _ in range(3):
        learner.type_answers("restaurant", "I am allergic with peanuts.")
    assert "preposition" not in learner.set_day(2).type_answers("directions").review
    assert len(learner.type_answers("restaurant").review) == 4
    assert [correction.corrected_text for correction in learner.session.state.past_corrections] == [
        "I am allergic to peanuts."
    ]


def test_elicitation_steps_rotate_among_review_types(learner):
    for answer in ["She have a cat.", "I have two cat."] * 3:
        learner.type_answers("hotel", answer)
    elicited_types = []
    for day in 2, 3:
        learner.set_day(day).type_answers("airport", REFERENCE_ANSWER)
        elicited_types += learner.session.lesson.scene.steps[1].invites[:1]
    assert sorted(elicited_types) == ["agreement", "plural"]


def test_lesson_resumes_at_elicitation_step_without_scene_argument(learner):
    for answer in PREPOSITION_ERRORS:
        learner.type_answers("restaurant", answer)
    elicitation = learner.type_answers("hotel", REFERENCE_ANSWER).steps[-1]
    assert learner.type_answers(None, skip_resume=False).steps == [elicitation]
    assert learner.session.state.recent_turns[-1][0] == "I'd like to check in."


def test_turn_and_error_are_committed_before_next_turn(learner, data_directory):
    def read_committed_rows(session):
        with sqlite3.connect(data_directory / "tutor.db") as connection:
            query = "SELECT turns.said, type FROM turns JOIN errors ON turn_id = turns.id"
            rows.extend(connection.execute(query))
        yield from ()

    rows = []
    learner.type_answers("hotel", VERB_FORM_ERROR, read_committed_rows)
    assert rows == [(VERB_FORM_ERROR, "verb_form")]


@pytest.mark.parametrize("answer", [VERB_FORM_ERROR, "My cat have two kitten."])
def test_withdraw_command_deletes_error_and_card(learner, answer):
    learner.type_answers("hotel", "I want book a room.", answer, "That's not what I said.")
    progress = learner.load_progress()
    [entry] = progress["errors"]
    assert ([example["wrong"] for example in entry["examples"]], progress["due"]) == (["want book"], 1)


def test_undone_withdrawal_restores_error_card_and_word_count(learner):
    learner.type_answers("hotel", "I want book a room.", *["That's not what I said."] * 2, "Yes.")
    progress = learner.load_progress()
    assert (load_error_counts(learner), progress["due"], progress["words"]) == ({"verb_form": 1}, 1, 5)


def test_withdraw_command_keeps_error_from_several_turns_earlier(learner):
    learner.type_answers(
        "hotel", VERB_FORM_ERROR, REFERENCE_ANSWER, REFERENCE_ANSWER, REFERENCE_ANSWER, "That's not what I said."
    )
    assert load_error_counts(learner) == {"verb_form": 1}


@pytest.mark.parametrize(
    ("answer", "corrected_text"),
    [
        ("When I arrived I had two bag", "When I arrived I had two bags."),
        ("Do not worry, I have two bag", "Do not worry, I have two bags."),
        ("where can i leave my two bag", "Where can I leave my two bags?"),
        ("Yesterday I go to the park.", "Yesterday I went to the park."),
    ],
)
def test_card_stores_corrected_sentence_with_final_punctuation(learner, answer, corrected_text):
    learner.type_answers("hotel", answer)
    progress = learner.load_progress()
    assert (progress["errors"][0]["examples"][0]["better"], progress["due"]) == (corrected_text, 1)


def test_errors_in_two_sentences_create_two_cards(learner):
    learner.type_answers("hotel", "I want check in. I have two bag.")
    examples = [entry["examples"][0] for entry in learner.load_progress()["errors"]]
    assert sorted(example["better"] for example in examples) == ["I have two bags.", "I want to check in."]
