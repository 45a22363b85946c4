"""Detects the grammatical constructions in a sentence, each labelled with its `ErrorType`."""

from collections.abc import Callable

from voice_tutor.domain.grammar_errors import ErrorType
from voice_tutor.nlp.text.clause import Clause, parse_clauses
from voice_tutor.nlp.text.lexicon import get_lemma, get_singular, has_verb_form, inflect_word, may_be_nominal

_PRONOUNS = {"he", "she", "him", "her", "his", "they", "them", "their", "us", "our", "mine"}
_PAST_AUXILIARIES = {"was", "were", "did", "had"}
_MIN_FULL_CLAUSE_WORDS = 4


def _follows_subject(clause: Clause, index: int) -> bool:
    index -= clause.has_class(index - 1, "mid_adverb")
    is_noun = may_be_nominal(clause[index - 1]) and not clause.is_number(index - 1)
    return is_noun or clause.has_class(index - 1, "subject") or clause[index - 1] in {"there", "that", "this"}


def _is_verb_in_form(clause: Clause, index: int, form: str) -> bool:
    return inflect_word(clause[index], form) == clause[index] and not clause.is_proper_noun(index)


def _uses_article(clause: Clause, index: int) -> bool:
    return clause[index] in {"a", "an", "the"} and bool(clause[index + 1])


def _uses_preposition(clause: Clause, index: int) -> bool:
    is_infinitive = (
        clause[index] == "to" and clause.get_verb(index + 1, "base") and clause[index + 1] not in {"work", "school"}
    )
    takes_noun = may_be_nominal(clause[index + 1]) or clause.has_class(
        index + 1, "determiner", "object", "month", "number"
    )
    return clause.has_class(index, "preposition") and clause[index] != "like" and takes_noun and not is_infinitive


def _uses_tense(clause: Clause, index: int) -> bool:
    is_past = (
        _is_verb_in_form(clause, index, "past")
        and not _is_verb_in_form(clause, index, "base")
        and _follows_subject(clause, index)
    )
    is_perfect = clause[index - 1 - clause.has_class(index - 1, "mid_adverb")] in {"have", "has"} and (
        clause[index] == "been" or has_verb_form(clause[index], "participle")
    )
    return clause[index] in _PAST_AUXILIARIES or is_past or is_perfect


def _uses_agreement(clause: Clause, index: int) -> bool:
    is_third_person = clause[index] in {"is", "has", "does"} or (
        _is_verb_in_form(clause, index, "third") and not clause.has_class(index, "noun")
    )
    is_plural_noun = (
        get_singular(clause[index]) != clause[index]
        and not clause.has_class(index - 1, "subject", "kin")
        and not clause[index + 1]
    )
    shows_agreement = (is_third_person and not is_plural_noun) or (
        clause[index] == "are" and clause[index - 1] != "you"
    )
    return shows_agreement and _follows_subject(clause, index) and not clause.has_class(index - 1, "adjective")


def _uses_plural(clause: Clause, index: int) -> bool:
    is_verb = clause.has_class(index - 1, "subject", "kin") and _is_verb_in_form(clause, index, "third")
    is_plural = get_singular(clause[index]) != clause[index] or clause.has_class(index, "plural_only")
    return is_plural and not (is_verb or clause.has_class(index, "closed") or clause.is_proper_noun(index))


def _uses_verb_form(clause: Clause, index: int) -> bool:
    previous_index = index - 1 - (clause[index - 1] == "not" or clause.has_class(index - 1, "mid_adverb"))
    if _is_verb_in_form(clause, index, "ing"):
        return clause.has_class(previous_index, "be") or bool(clause.get_verb(previous_index))
    is_base = clause[index] in {"be", "have", "do"} or _is_verb_in_form(clause, index, "base")
    follows_to = clause[previous_index] == "to" and get_lemma(clause[previous_index - 1]) not in {"go", "come", "back"}
    follows_modal = clause.has_class(previous_index, "modal") and clause[index] != "like"
    return is_base and (follows_modal or follows_to or clause.has_phrase(index - 2, "going to"))


def _uses_be(clause: Clause, index: int) -> bool:
    return clause.has_class(index, "be") and _follows_subject(clause, index) and bool(clause[index + 1])


def _uses_inversion(clause: Clause, index: int) -> bool:
    is_question = clause.starts_clause(index) or (
        any(clause.has_class(start, "wh") and clause.starts_clause(start) for start in range(index))
    )
    return clause.has_class(index, "auxiliary") and is_question and bool(clause[index + 1])


def _is_full_clause(clause: Clause, index: int) -> bool:
    return len(clause) >= _MIN_FULL_CLAUSE_WORDS and _follows_subject(clause, index)


_DETECTORS: dict[ErrorType, Callable[[Clause, int], bool]] = {
    "article": _uses_article,
    "preposition": _uses_preposition,
    "tense": _uses_tense,
    "agreement": _uses_agreement,
    "plural": _uses_plural,
    "verb_form": _uses_verb_form,
    "missing_word": _uses_be,
    "word_order": _uses_inversion,
    "pronoun": lambda clause, index: clause[index] in _PRONOUNS,
    "word_choice": _is_full_clause,
}


def detect_constructions(text: str) -> list[ErrorType]:
    positions = [(clause, index) for clause in parse_clauses(text) for index in range(len(clause))]
    return [
        error_type for error_type, detector in _DETECTORS.items() if any(detector(*position) for position in positions)
    ]


def detect_time_reference(text: str) -> set[str]:
    """Return which of "past" and "future" the verbs of `text` express. The perfect counts as past."""
    positions = [(clause, index) for clause in parse_clauses(text) for index in range(len(clause))]
    is_future = any(
        clause[index] == "will" or (clause.has_phrase(index, "going to") and clause.get_verb(index + 2, "base"))
        for clause, index in positions
    )
    return {
        name
        for name, is_present in (("past", any(_uses_tense(*position) for position in positions)), ("future", is_future))
        if is_present
    }
