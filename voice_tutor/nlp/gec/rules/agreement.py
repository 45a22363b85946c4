"""Rules for subject-verb agreement in statements and questions."""

import re

from voice_tutor.nlp.gec.chunker import (
    BE_BY_PERSON,
    Person,
    find_finite_verb,
    parse_inverted_subject,
    parse_subject,
)
from voice_tutor.nlp.text.clause import Clause, TokenEdit
from voice_tutor.nlp.text.lexicon import may_be_nominal

# A verb or an adjective that takes a subjunctive, directly before the subject or its "that".
_MANDATIVE_PATTERN = re.compile(
    r"\b(?:(?:recommend|suggest|ask|insist|prefer|urg|demand|request|requir|propos|advis)(?:e|e?s|r?ed|r?ing)?"
    r"|important|essential|vital|necessary|best|fair)(?: that)?$"
)
_PREDICATE_VERBS = {"cost", "like", "need"}


def _get_agreeing_form(clause: Clause, index: int, person: Person) -> str | None:
    """Return the verb at `index` inflected for `person`, or None if it needs no agreement."""
    if clause[index] in {"am", "is", "are"}:
        return BE_BY_PERSON[person]
    if clause[index] == "was":
        return "were" if person == "plural" else "was"
    verb = clause.get_verb(index, "base", "third")
    if not verb or clause.get_verb(index, "past") or clause[index] == "cost":
        return None
    return verb.third if person == "third" else verb.base


def _correct_agreement(clause: Clause, index: int, person: Person) -> TokenEdit | None:
    replacement = _get_agreeing_form(clause, index, person)
    if replacement is None or replacement == clause[index]:
        return None
    if clause.has_phrase(index, "need not", "are not i"):  # "needn't" is a modal, and "aren't I" is standard
        return None
    if replacement == "am" and clause[index + 1] == "not" and clause.tokens[index + 1].is_clitic:
        return clause.replace_tokens("agreement", index, "am not", index + 1)
    return clause.replace_tokens("agreement", index, replacement)


def _is_simple_past(clause: Clause, index: int) -> bool:
    if clause.get_verb(index, "past") and not clause.get_verb(index, "base"):
        return clause.has_class(index - 1, "subject", "kin") or clause[index - 1] == "and"
    return clause[index] in {"was", "were"}


def check_subject_verb_agreement(clause: Clause, index: int) -> TokenEdit | None:
    subject = parse_subject(clause, index)
    verb_index = find_finite_verb(clause, subject) if subject else None
    if subject is None or verb_index is None or clause.tokens[verb_index].is_clitic:
        return None
    if (
        clause.has_class(verb_index, "be", "do")
        and clause[verb_index + 1] in {"i", "you", "we", "they", "he", "she", "there"}
        and clause[verb_index + 2]
    ):
        return None
    # Skip subjunctives: "I suggest she take a taxi".
    if _MANDATIVE_PATTERN.search(" ".join(clause.words[:index])):
        return None
    if clause[index] == "you" and clause[index - 1] in {"hello", "hi", "hey", "please"}:
        return None
    # In a past narrative ("she cook and waited"), the error is more likely to be the tense.
    if any(_is_simple_past(clause, other_index) for other_index in range(len(clause)) if other_index != verb_index):
        return None
    return _correct_agreement(clause, verb_index, subject.person)


def check_question_agreement(clause: Clause, index: int) -> TokenEdit | None:
    """Correct an inverted auxiliary: "Do the hotel have…", "Where is my bags?"."""
    if not clause.has_class(index, "be", "do") or clause.tokens[index].is_clitic:
        return None
    subject = parse_inverted_subject(clause, index)
    if subject is None or clause[subject.end] in {"and", "or", "'s", "of"}:
        return None
    predicate_index = clause.skip_adverbs(subject.end)
    if clause.has_class(index, "do") and not clause.get_verb(predicate_index):
        return None
    if not clause.has_class(subject.start, "subject"):
        has_predicate = (
            clause.get_verb(predicate_index, word_class="pure_verb") or clause[predicate_index] in _PREDICATE_VERBS
        )
        is_state = clause.has_class(predicate_index, "state") and not may_be_nominal(clause[predicate_index + 1])
        is_complete = is_state or clause.has_class(predicate_index, "closed") or clause.ends_at(predicate_index)
        if not has_predicate and not (is_complete or clause[predicate_index] in {"open", "included"}):
            return None
    elif (
        clause.has_class(index, "be")
        and (
            clause.get_verb(predicate_index, "base", word_class="pure_verb")
            or clause.has_class(predicate_index, "thing", "relative")
        )
    ) or (
        clause[subject.start] == "it"
        and clause.has_class(index, "do")
        and clause[index - 1] in {"please", "and", "then"}
    ):
        return None
    return _correct_agreement(clause, index, subject.person)


RULES = (check_subject_verb_agreement, check_question_agreement)
