import re
from string import Formatter
from typing import get_args

import pytest

from voice_tutor.domain.grammar_errors import ErrorType, apply_corrections
from voice_tutor.nlp.gec.alignment import derive_errors
from voice_tutor.nlp.gec.error_patterns import load_patterns
from voice_tutor.nlp.text.lexicon import WORD_CLASSES
from voice_tutor.nlp.text.normalization import is_chinese
from voice_tutor.nlp.text.sentences import parse_words

pytestmark = pytest.mark.fast

PATTERNS = load_patterns()
EXAMPLES = [(pattern.id, wrong, right) for pattern in PATTERNS for wrong, right in pattern.examples]


def derive_from_texts(wrong, right):
    return derive_errors(wrong, parse_words(wrong), [word.lower for word in parse_words(right)])


@pytest.mark.parametrize(("pattern_id", "wrong", "right"), EXAMPLES)
def test_example_selects_its_pattern(pattern_id, wrong, right):
    errors = derive_from_texts(wrong, right)
    assert [error.explanation.pattern for error in errors] == [pattern_id]
    assert apply_corrections(wrong, errors) == right


def test_every_type_has_a_fallback_pattern():
    fallback_types = {pattern.type for pattern in PATTERNS if pattern.id == f"{pattern.type}_other"}
    assert fallback_types == {pattern.type for pattern in PATTERNS} == set(get_args(ErrorType))


def test_every_pattern_has_an_example_and_speakable_templates():
    for pattern in PATTERNS:
        assert pattern.examples, pattern.id
        assert re.fullmatch(r"""[A-Za-z ,.:'"{}]+\.""", pattern.en), pattern.id
        assert len(pattern.en.split()) <= 18, pattern.id
        assert is_chinese(pattern.zh), pattern.id


def test_every_tag_in_a_rule_is_defined():
    computed_tags = (
        "base third past participle ing overregularized singular plural adj comparative est adv "
        "article lexical_verb ly unknown takes_a takes_an name kept inflected derived"
    )
    regexes = (regex for pattern in PATTERNS for rule in pattern.rules + pattern.exceptions for regex in rule)
    tags = {tag for regex in regexes for tag in re.findall(r"/(\w+)/", regex.pattern)}
    assert tags - {*computed_tags.split(), *WORD_CLASSES, *WORD_CLASSES["closed"]} == set()


def test_every_rule_captures_the_fields_of_its_templates():
    for pattern in PATTERNS:
        fields = {field for _, field, _, _ in Formatter().parse(pattern.en + pattern.zh) if field}
        for rule in pattern.rules:
            captures = {name for regex in rule for name in regex.groupindex}
            assert fields <= captures | {"old", "new", "wrong", "right"}, pattern.id


@pytest.mark.parametrize(
    ("wrong", "right", "expected"),
    [
        ("I need a extra key.", "I need an extra key.", 'Use "an", because "extra" starts with a vowel sound.'),
        ("We very like it.", "We really like it.", '"Very" can\'t go before a verb: say "really like".'),
        ("He don't know.", "He doesn't know.", 'With "he", use "doesn\'t", not "don\'t".'),
        ("Thick tea, please.", "Strong tea, please.", 'Say "strong", not "thick".'),
    ],
)
def test_explanation_uses_the_learners_words(wrong, right, expected):
    assert [error.explanation.en for error in derive_from_texts(wrong, right)] == [expected]


@pytest.mark.parametrize(
    ("wrong", "right", "false_pattern_id"),
    [
        ("If I have time, I would go.", "If I had time, I would go.", "past_event"),
        ("The shops there is small.", "The shops there are small.", "agreement_there"),
        ("Tom and I is ready.", "Tom and I are ready.", "agreement_pronoun"),
        ("I need little milk.", "I need a little milk.", "article_missing_a"),
        ("You must change train.", "You must change trains.", "plural_noun"),
        ("I don't know when he will come.", "I don't know when he comes.", "future_clause"),
    ],
)
def test_pattern_is_not_selected_where_its_reason_is_false(wrong, right, false_pattern_id):
    (error,) = derive_from_texts(wrong, right)
    assert error.explanation.pattern != false_pattern_id
