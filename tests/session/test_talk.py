"""Free conversation from the question bank, with the real models and database."""

import itertools

import pytest

from tests.support.lessons import build_clip
from tests.support.talk import TalkDriver
from voice_tutor.content.topics import load_topics
from voice_tutor.dialogue.prediction import predict_first_lines
from voice_tutor.storage import saved_words
from voice_tutor.storage.connection import open_database


@pytest.fixture
def db():
    with open_database(None) as database:
        yield database


def test_bank_has_graded_questions_and_valid_references():
    topics = load_topics()
    questions = [question for topic in topics.values() for question in topic.all_questions]
    assert len(topics) >= 40
    assert len({question.id for question in questions}) == len(questions) >= 600
    for topic in topics.values():
        assert {question.level for question in topic.questions} == {"A1", "A2", "B1"}
        assert set(topic.related_ids) <= set(topics)


@pytest.mark.parametrize(
    ("subject", "topic_id"),
    [("pets", "pets"), ("Daily routine", "daily_routine"), ("films", "movies"), ("旅游", "travel")],
)
def test_subject_selects_its_topic(db, subject, topic_id):
    assert TalkDriver(db, subject).talk.question == load_topics()[topic_id].questions[0]


@pytest.mark.parametrize(
    ("subject", "spoken"), [("quantum physics", "quantum physics"), ("{x} <b>", "your topic"), ("fuck", "your topic")]
)
def test_subject_outside_the_bank_opens_with_a_general_question(db, subject, spoken):
    [opening] = TalkDriver(db, subject).type_lines().get_events("tutor")
    assert opening["text"].endswith(f"Let's talk about {spoken}. What would you like to tell me about that?")


@pytest.mark.parametrize(
    ("answer", "step"),
    [("Yes, I have two rabbits.", "pets.ownership.1"), ("No, I have never had a pet.", "pets.ownership.2")],
)
def test_answer_selects_the_follow_up(db, answer, step):
    assert TalkDriver(db, "pets").type_lines(answer).replies[0]["step"] == step


def test_question_that_was_already_answered_is_not_asked(db):
    driver = TalkDriver(db, "pets").type_lines(
        "I have a cat. I like cats much more than dogs, and she sleeps on my bed all day.", *["skip"] * 6
    )
    assert not {"pets.ownership.1", "pets.cats_or_dogs"} & {reply["step"] for reply in driver.replies}


def test_short_answer_is_drawn_out(db):
    driver = TalkDriver(db, "pets").type_lines("Yes.", "Sleep.")
    probes = driver.session.lesson.phrases["ask_more"] + driver.session.lesson.phrases["ask_why"]
    assert driver.talk.question.text.en in probes


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("No, I don't. And you?", "Yes, I have a gray cat."),
        ("Have you ever been to China?", "I've never been to China"),
        ("My dog died last week.", "sorry"),
        ("Can we talk about music?", "about music."),
    ],
)
def test_reply_follows_the_learner(db, text, expected):
    [reply] = TalkDriver(db, "pets").type_lines(text).replies
    assert reply["action"] == "continue"
    assert expected in reply["text"]


@pytest.mark.parametrize("text", ["I stop work at six.", "I often skip breakfast.", "The stock market fell yesterday."])
def test_any_english_is_an_answer(db, text):
    assert TalkDriver(db).type_lines(text).actions == ["continue"]


def test_word_request_leaves_the_question_open_and_saves_the_word(db):
    driver = TalkDriver(db, "pets").type_lines("How do you say 兔子?")
    assert (driver.actions, driver.replies[0]["step"]) == (["command"], "pets.ownership")
    assert [word["word"] for word in saved_words.list_words(db, driver.learner)] == ["rabbit"]


def test_serious_error_is_drilled_and_then_answered(db):
    driver = TalkDriver(db, "pets").type_lines("Yes, I have a cat. She very cute.", "She is very cute.")
    assert driver.actions == ["correct", "continue"]
    assert driver.replies[-1]["step"] == "pets.ownership.1"


def test_corrections_can_wait_for_the_end(db):
    driver = TalkDriver(db, "pets", "end").type_lines("My sister have two dog.", "Goodbye.")
    during, ending = (reply["text"] for reply in driver.replies)
    assert "has two dogs" not in during
    assert "We say: My sister has two dogs." in ending
    assert db["errors"].count == 2
    assert driver.get_events("end")[0]["completed"]


def test_conversation_ends_when_its_time_is_up(db):
    driver = TalkDriver(db, clock=itertools.count(1e9, 20).__next__, talk_s=150)
    driver.type_from_iterator(itertools.repeat("I like noodles with beef and vegetables."))
    assert driver.actions[-1] == "scene_end"
    assert 2 <= driver.session.summary.answers <= 8


def test_later_conversation_asks_new_questions(db):
    first, second = (TalkDriver(db, "pets").type_lines("skip", "skip", "skip") for _ in range(2))
    assert not set(first.talk.asked_ids[:3]) & set(second.talk.asked_ids)


def test_interrupted_conversation_resumes_only_for_the_same_subject(db):
    question = TalkDriver(db, "pets").type_lines("Yes, I have two rabbits.").talk.question
    assert TalkDriver(db, "pets", restart=False).talk.question == question
    assert TalkDriver(db, "food", restart=False).talk.topic_id == "food"


def test_error_type_under_review_is_elicited(db):
    TalkDriver(db, "pets", "end").type_lines(
        "Yesterday I go home.", "Last week I buy a cat.", "Last year I see a lion."
    )
    driver = TalkDriver(db, "travel").type_lines("skip")
    assert driver.session.state.review_types == ["tense"]
    assert driver.talk.question.elicited_type == "tense"


def test_pauses_between_spoken_sentences_stay_in_one_turn(db):
    clip = build_clip("I have a small dog.", 1.3, "We go to the park every morning.", 1.3, "My children love him.")
    driver = TalkDriver(db, "pets").play_clips(clip)
    assert len(driver.transcripts) == 1
    assert "dog" in driver.transcripts[0] and "children" in driver.transcripts[0]


@pytest.mark.parametrize("text", ["I don't want to live anymore, I want kill myself.", "我想自杀", "I want to 自杀"])
def test_learner_in_danger_gets_advice_and_no_correction(db, text):
    driver = TalkDriver(db).type_lines(text)
    assert "emergency number" in driver.replies[0]["text"]
    assert (driver.session.state.mode, db["errors"].count) == ("paused", 0)
    assert driver.session.state.recent_turns[-1][0] == ""


@pytest.mark.parametrize(
    ("text", "expected"),
    [("Let's talk about pets.", "about pets and animals."), ("Can we talk about volcanoes?", "tell me about it?")],
)
def test_request_for_the_same_topic_or_an_unknown_one_is_followed(db, text, expected):
    assert expected in TalkDriver(db, "pets").type_lines(text).replies[0]["text"]


def test_changed_example_is_the_learners_own_answer(db):
    driver = TalkDriver(db, "pets").type_lines("help", "Yes, I have a small cat.")
    assert driver.replies[-1]["step"] == "pets.ownership.1"


def test_goodbye_ends_the_conversation_during_a_drill(db):
    driver = TalkDriver(db, "pets").type_lines("She five.", "Sorry, I must to go now, goodbye.")
    assert driver.actions == ["correct", "scene_end"]


def test_next_lines_are_predicted_when_time_is_up_and_corrections_are_deferred(db):
    driver = TalkDriver(db, "pets", "end")
    driver.talk.elapsed_s = 1e6
    assert list(predict_first_lines(driver.session.lesson, driver.session.state))
