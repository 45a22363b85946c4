"""Ranks a class's error patterns and words, without names or untrusted corrections."""

import re
import time

import pytest

from tests.support.lesson_files import CHECK_IN, build_manifest, import_file, insert_learner, zip_manifest
from voice_tutor.content.dictionary import look_up_english
from voice_tutor.domain.vocabulary import DictionaryEntry
from voice_tutor.nlp.gec.error_patterns import load_patterns
from voice_tutor.reports import teach_next
from voice_tutor.storage import learners, saved_words
from voice_tutor.storage.connection import open_database

pytestmark = pytest.mark.fast
TWO_BAGS = "I have two bag.", "I have two bags."


@pytest.fixture
def db():
    with open_database(None) as db:
        yield db


def add_learner(db, name, sentences, class_name="A", age_days=1):
    learner_id, _ = insert_learner(db, name, class_name)
    import_file(db, learner_id, zip_manifest(build_manifest(name, sentences, age_days=age_days)))
    return learners.get_learner(db, learner_id)


def build_report(db):
    return teach_next.build_teaching_report(db, 1, time.time() - 7 * 86_400, re.compile("stupid"))


def test_patterns_and_words_are_ranked_by_learner_count(db):
    mei = add_learner(db, "Mei", [TWO_BAGS] * 5 + [CHECK_IN])
    bo = add_learner(db, "Bo", [("We want buy a ticket.", "We want to buy a ticket.")])
    add_learner(db, "Old", [TWO_BAGS], age_days=8)
    add_learner(db, "Other", [TWO_BAGS], "B")
    learners.update_learner(db, add_learner(db, "Archived", [TWO_BAGS]), 0, is_archived=1)
    for learner, word in (mei, "aisle"), (mei, "receipt"), (bo, "receipt"):
        saved_words.save_word(db, learner, look_up_english(word), time.time())
    saved_words.save_word(db, bo, DictionaryEntry("Wang Wei", "", "王伟", ""), time.time())
    report = build_report(db)
    ranking = [
        (item.examples[0].explanation.pattern, item.learner_count, len(item.examples)) for item in report.patterns
    ]
    assert ranking == [("missing_to", 2, 2), ("plural_number", 1, 1)]
    assert [(entry["word"], entry["learner_count"]) for entry in report.words] == [("receipt", 2), ("aisle", 1)]


@pytest.mark.parametrize("statement", ["UPDATE cards SET drillable = 0", "UPDATE cards SET needs_recheck = 1"])
def test_untrusted_correction_is_left_out(db, statement):
    add_learner(db, "Mei", [CHECK_IN])
    db.execute(statement)
    assert build_report(db).patterns == []


@pytest.mark.parametrize(
    ("text", "is_shown"),
    [
        *((text, False) for text in ("Li Na", "wang wei", "tom", "lily", "Bill", "mark", "cloud", "王伟", "mr brown")),
        *((text, False) for text in ("13800138000", "one three eight", "a@b.cn", "room 305", "my stupid boss")),
        *(
            (text, True)
            for text in ("the bill", "my two children", "my Chinese friend on Monday", "a bag I can't carry")
        ),
    ],
)
def test_example_with_a_name_or_personal_number_is_replaced(db, text, is_shown):
    add_learner(db, "Cloud Xu", [(f"I want check in with {text}.", f"I want to check in with {text}.")])
    [example] = build_report(db).patterns[0].examples
    assert (text in example.said, bool(example.learner_id)) == (is_shown, is_shown)


def test_every_pattern_has_a_built_in_example():
    assert all(teach_next._get_built_in_example(pattern).explanation.en for pattern in load_patterns())


@pytest.mark.parametrize(("sentence_count", "expected_limit"), [(2, None), (3, 2)])
def test_only_the_newest_sentences_are_counted(db, monkeypatch, sentence_count, expected_limit):
    monkeypatch.setattr(teach_next, "MAX_SENTENCES", 2)
    add_learner(db, "Mei", [CHECK_IN, TWO_BAGS, TWO_BAGS][-sentence_count:])
    report = build_report(db)
    assert ([pattern.occurrence_count for pattern in report.patterns], report.sentence_limit) == ([2], expected_limit)
