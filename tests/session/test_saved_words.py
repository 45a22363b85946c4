"""Tests the word book: storage, review, listing and export."""

import json
from contextlib import contextmanager

import pytest

from tests.support.cli import query_database, run_cli_json
from tests.support.learner import REFERENCE_ANSWER, ScriptedLearner
from tests.support.lessons import synthesize_speech
from voice_tutor.cli.lesson_runner import NoReviewDueError
from voice_tutor.config import get_database_path
from voice_tutor.domain.events import Assessment
from voice_tutor.domain.vocabulary import DictionaryEntry
from voice_tutor.reports.service import open_record_service
from voice_tutor.storage import learners, saved_words
from voice_tutor.storage.connection import SECONDS_PER_DAY, open_database

RECEIPT = DictionaryEntry("receipt", "a paper that shows you paid", "收据", "Can I have a receipt, please?")
TRY_ON = DictionaryEntry("try on", "to wear something to see if it fits", "试穿", "Can I try on this coat?")
HELP = DictionaryEntry("help", "to do something useful for someone", "帮助", "Can you help me?")
SOY_MILK = DictionaryEntry("soy milk", "", "豆浆", "")


@contextmanager
def open_learner(learner):
    with open_database(get_database_path()) as db:
        yield db, learners.get_or_create_learner(db, learner.name, learner.now)


def save_words(learner, *entries):
    with open_learner(learner) as (db, stored_learner):
        for entry in entries:
            saved_words.save_word(db, stored_learner, entry, learner.tick_clock())
    return learner


def commit_lookup(entry):
    """Return a scripted answer that commits a turn whose response has `entry`."""

    def commit_turn(session):
        turn_result = session.propose_turn(Assessment.from_command("again"), 0)
        turn_result.response.dictionary_entries = [entry]
        session.commit_turn(turn_result)
        return []

    return commit_turn


def list_days_until_due(data_directory, learner):
    rows = query_database(data_directory, "SELECT due FROM saved_words ORDER BY id")
    return [round((due - learner.now) / SECONDS_PER_DAY) for (due,) in rows]


@pytest.mark.parametrize(
    ("entry", "answers", "expected_action", "expected_days"),
    [
        (RECEIPT, ["I keep all my receipts."], "scene_end", 2),
        (RECEIPT, ["Can I have a bag, please?", REFERENCE_ANSWER], "model", 1),
        (RECEIPT, ["Skip"], "scene_end", 0),
        (RECEIPT, [commit_lookup(RECEIPT), "I need a receipt."], "command", 0),
        (TRY_ON, ["I tried it on yesterday."], "scene_end", 2),
        (HELP, ["Help."], "scene_end", 2),
        (SOY_MILK, ["soymilk"], "scene_end", 2),
        (SOY_MILK, ["I don't know.", "Soy milk."], "model", 1),
    ],
)
def test_review_rates_first_attempt(data_directory, entry, answers, expected_action, expected_days):
    learner = save_words(ScriptedLearner(), entry)
    events = learner.type_answers(None, *answers, is_review=True)
    cue = events.filter_events("tutor")[0]
    assert entry.definition in cue["text"]
    assert cue["model_sentence"] == (entry.example or entry.word)
    assert entry.chinese in learner.session.lesson.scene.steps[0].goal.native
    assert (events.actions[0], events.actions[-1]) == (expected_action, "scene_end")
    assert list_days_until_due(data_directory, learner) == [expected_days]


def test_spoken_bare_word_is_remembered_and_followed_by_example(data_directory):
    learner = save_words(ScriptedLearner(), RECEIPT)
    events = learner.speak_answers(None, synthesize_speech("A receipt."), is_review=True)
    assert RECEIPT.example in events.tutor_text
    assert list_days_until_due(data_directory, learner) == [2]


def test_review_takes_three_words_and_omits_chinese_for_other_languages():
    learner = save_words(ScriptedLearner(), RECEIPT, TRY_ON, HELP, SOY_MILK)
    with open_learner(learner) as (db, stored_learner):
        learners.update_learner(db, stored_learner, learner.now, language="en")
    learner.type_answers(None, *[REFERENCE_ANSWER] * 3, is_review=True)
    assert learner.session.lesson.scene.model_dump_json().isascii()
    assert learner.load_progress()["saved_words_due"] == 1
    learner.type_answers(None, REFERENCE_ANSWER, is_review=True)
    assert "豆浆" in learner.session.lesson.scene.steps[0].goal.en
    with pytest.raises(NoReviewDueError, match="The next is due on"):
        learner.type_answers(None, is_review=True)


def test_repeated_lookups_after_review_are_one_lapse(data_directory):
    def load_stability():
        [(schedule,)] = query_database(data_directory, "SELECT schedule FROM saved_words")
        return json.loads(schedule)["stability"]

    learner = save_words(ScriptedLearner(), RECEIPT)
    learner.type_answers(None, REFERENCE_ANSWER, is_review=True)
    reviewed_stability = load_stability()
    save_words(learner.set_day(2), RECEIPT)
    lapsed_stability = load_stability()
    save_words(learner, RECEIPT)
    assert load_stability() == lapsed_stability < reviewed_stability
    assert list_days_until_due(data_directory, learner) == [0]


def test_lookups_are_listed_exported_and_erased(data_directory):
    save_words(ScriptedLearner("Bo"), HELP)
    learner = save_words(ScriptedLearner(), DictionaryEntry("<b>tea</b>", "", "[sound:茶]", ""))
    learner.type_answers("hotel", commit_lookup(RECEIPT), commit_lookup(RECEIPT))
    assert [word["word"] for word in run_cli_json("words", "--learner", "Mei")] == ["receipt", "<b>tea</b>"]
    with open_record_service() as service:
        assert service.format_export("txt", [service.find_learner("Mei")]).splitlines()[-2:] == [
            "Say the word: a paper that shows you paid — 收据\treceipt — Can I have a receipt, please?\tword",
            "Say the word: (sound:茶)\t<b>tea</b>\tword",
        ]

    def discard_turns(session):
        session.turn_repository.discard_turns(0, None)
        return []

    learner.type_answers("hotel", commit_lookup(TRY_ON), discard_turns)
    assert len(learner.load_progress()["saved_words"]) == 2
    with open_record_service() as service:
        service.erase_learner(service.find_learner("Mei"))
    assert query_database(data_directory, "SELECT word FROM saved_words") == [("help",)]
