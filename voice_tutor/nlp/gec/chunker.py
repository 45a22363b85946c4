"""Shallow parsing (chunking) of noun phrases and subjects, shared by the grammar rules."""

from dataclasses import dataclass
from typing import Literal

from voice_tutor.nlp.text.clause import Clause
from voice_tutor.nlp.text.lexicon import is_comparative, is_superlative, may_be_nominal

Person = Literal["first", "third", "plural"]

_PRONOUN_PERSON: dict[str, Person] = {
    "i": "first",
    **dict.fromkeys(("he", "she", "it", "this", "that"), "third"),
    **dict.fromkeys(("you", "we", "they"), "plural"),
}
BE_BY_PERSON: dict[Person, str] = {"first": "am", "third": "is", "plural": "are"}


@dataclass(frozen=True)
class Subject:
    start: int
    end: int  # exclusive
    person: Person


def find_head(clause: Clause, index: int) -> int | None:
    """Return the index of the last word of the noun and adjective sequence at `index`, or None.

    The match is greedy, so the head of "two night stay" is "stay".
    """
    end = index
    while may_be_nominal(clause[end]) or (clause[end] == "very" and end == index):
        if end > index and (clause.is_number(end) or _is_postmodifier(clause, end)):
            break
        end += 1
    is_possessive = clause[end] == "'s"
    return None if end == index or is_possessive or clause.is_proper_noun(end - 1) else end - 1


def _is_postmodifier(clause: Clause, index: int) -> bool:
    follows_noun = clause.has_class(index - 1, "noun") or clause.is_plural_of(index - 1, "noun")
    return follows_noun and clause[index] in {"nearby", "available", "upstairs", "downstairs", "included"}


def is_modifier(clause: Clause, index: int) -> bool:
    is_graded = is_comparative(clause[index]) or is_superlative(clause[index])
    return is_graded or clause[index] == "very" or clause.has_class(index, "adjective", "compound_modifier", "ordinal")


def find_simple_head(clause: Clause, index: int) -> int | None:
    """Like `find_head`, but return None unless all words before the head are common modifiers."""
    head_index = find_head(clause, index)
    if head_index is None:
        return None
    for other_index in range(index, head_index):
        if not is_modifier(clause, other_index) or (
            clause.is_proper_noun(other_index) and not clause.has_class(other_index, "language")
        ):
            return None
    return head_index


def skip_determiners(clause: Clause, index: int) -> int:
    index += clause.has_class(index, "determiner")
    return index + clause.is_number(index)


def get_noun_person(clause: Clause, head_index: int) -> Person | None:
    """Return None for an unknown noun, or one with variable agreement ("my family is/are")."""
    if clause[head_index] in {"family", "company", "fish", "shrimp"} or clause.is_plural_of(head_index, "unit"):
        return None
    if clause[head_index] in {"parents", "lights"} or clause.has_class(head_index, "plural_only"):
        return "plural"
    if clause.is_plural_of(head_index, "countable"):
        return "plural"
    return "third" if clause.has_class(head_index, "noun") else None


def parse_subject_phrase(clause: Clause, index: int) -> Subject | None:
    """Parse a pronoun, or a determiner and a known noun, at `index` as a candidate subject."""
    word = clause[index]
    if clause.has_class(index, "subject"):
        return Subject(index, index + 1, _PRONOUN_PERSON[word])
    if word in {"breakfast", "lunch", "dinner"} and clause.get_lemma(index + 1) in {"be", "start"}:
        return Subject(index, index + 1, "third")
    if word not in {"the", "this", "that", "these", "those"} and not clause.has_class(index, "possessive"):
        return None
    head_index = index + 1 + clause.has_phrase(index + 1, "last name")
    while is_modifier(clause, head_index) and (
        clause.has_class(head_index + 1, "noun") or clause.is_plural_of(head_index + 1, "noun")
    ):
        if (
            clause.get_verb(head_index + 1)
            and clause.has_class(head_index, "noun")
            and not clause.has_class(head_index + 1, "noun")
        ):
            break
        head_index += 1
    head_index += clause.has_phrase(head_index, "air conditioner", "air conditioning")
    if clause.is_proper_noun(head_index):
        return None
    if person := get_noun_person(clause, head_index):
        return Subject(index, head_index + 1, person)
    is_pronoun = word in {"this", "that"} and (clause.has_class(index + 1, "auxiliary") or clause[index + 1] == "cost")
    return Subject(index, index + 1, "third") if is_pronoun else None


def parse_subject(clause: Clause, index: int) -> Subject | None:
    """Parse a declarative subject at `index`, unless it is inverted or conjoined ("my wife and I")."""
    if clause[index] in {"i", "he", "she", "we", "they"}:
        if clause.has_class(index - 1, "auxiliary") and not _ends_short_answer(clause, index - 1):
            return None
        if clause[index - 1] == "not" and clause.has_class(index - 2, "auxiliary"):
            return None
        if clause[index - 1] in {"and", "or"} and _is_second_conjunct(clause, index):
            return None
    elif not clause.starts_clause(index):
        return None
    return parse_subject_phrase(clause, index)


def _ends_short_answer(clause: Clause, index: int) -> bool:
    return clause[index - 1] == "i" and clause[index - 2] in {"yes", "no"}


def _is_second_conjunct(clause: Clause, index: int) -> bool:
    """Return True for the "I" of "my wife and I", but not the second of "I am here and I…"."""
    has_preceding_verb = any(
        clause.has_class(other_index, "auxiliary") or clause.get_verb(other_index)
        for other_index in range(1, index - 1)
    )
    is_person = (
        clause.has_class(index - 2, "relative", "subject")
        or clause[index - 3] == "my"
        or clause.is_proper_noun(index - 2)
    )
    return index > 1 and (not has_preceding_verb or is_person or clause.has_class(0, "auxiliary"))


def find_finite_verb(clause: Clause, subject: Subject) -> int | None:
    """Return the index of the verb of `subject`, or None if it may be a noun ("the bus stop")."""
    index = clause.skip_adverbs(subject.end)
    if clause.has_class(index, "be", "modal") or clause[index] in {"has", "does", "did"}:
        return index
    if not clause.get_verb(index):
        return None
    if (
        clause.has_class(subject.start, "subject")
        or clause[index] in {"have", "want"}
        or clause.has_phrase(index, "do not")
    ):
        return None if clause[index] == "like" and clause[subject.start] in {"it", "you"} else index
    if clause.has_class(index + 1, "auxiliary") or clause[index + 1] == "i":
        return None
    is_person = clause[subject.start] in {"my", "our"} and clause.has_class(subject.end - 1, "kin")
    is_schedule_verb = clause.get_lemma(index) in {"leave", "arrive", "start", "open", "close", "go", "come"}
    is_schedule_verb &= (
        clause[index + 1] in {"at", "from"}
        or (clause[index + 1] == "on" and clause.has_class(index + 2, "weekday"))
        or clause.has_phrase(index, "go to", "goes to")
    )
    is_perception_verb = clause.get_lemma(index) in {"taste", "smell", "look"} and clause.has_class(index + 1, "state")
    return index if is_person or is_schedule_verb or is_perception_verb else None


def starts_question(clause: Clause, index: int) -> bool:
    """Return whether an auxiliary at `index` would be the first verb of a direct question."""
    return clause.starts_clause(index) or any(
        get_wh_length(clause, start) == index - start and clause.starts_clause(start) for start in range(index)[-3:]
    )


def get_wh_length(clause: Clause, index: int) -> int:
    """Return the word count of the wh-phrase at `index`: 1 for "where", 3 for "how many nights"."""
    if clause.has_phrase(index, "how many") and clause.is_plural_of(index + 2, "countable"):
        return 3
    if clause.has_phrase(index, "how much", "how many", "how long", "how far", "how often", "what time"):
        return 2
    if clause[index] in {"which", "what"} and clause.has_class(index + 1, "countable", "label"):
        return 2
    return int(clause[index] in {"what", "where", "when", "why", "how"})


def parse_inverted_subject(clause: Clause, index: int) -> Subject | None:
    """Parse the subject that follows the auxiliary at `index` in a question."""
    if not clause.has_class(index, "auxiliary") or not starts_question(clause, index):
        return None
    if clause.has_phrase(index, "is i") and clause.get_verb(
        index + 2, "base", "past"
    ):  # a stray copula: "today is I feel…"
        return None
    return parse_subject_phrase(clause, index + 1 + (clause[index + 1] == "not"))


def starts_object(clause: Clause, index: int) -> bool:
    """Return whether the word at `index` can only begin a noun phrase."""
    return (
        clause[index] in {"a", "an", "the", "some", "another"}
        or clause.has_class(index, "possessive")
        or clause.is_number(index)
    )
