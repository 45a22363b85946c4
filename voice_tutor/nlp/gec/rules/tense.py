"""Rules for tense, applied only when a time expression or the tutor's prompt determines it."""

import re

from voice_tutor.nlp.gec.chunker import Subject, find_finite_verb, parse_subject, starts_object
from voice_tutor.nlp.gec.rules.polite_requests import HABIT_WORDS
from voice_tutor.nlp.text.clause import Clause, TokenEdit
from voice_tutor.nlp.text.lexicon import (
    WORD_CLASSES,
    find_overregularized_verb,
    get_singular,
    inflect_word,
    may_be_nominal,
)

_PAST_QUESTION_PATTERN = re.compile(r"\bdid you (\w+)")
_PERIOD_NOUNS = {"night", "week", "weekend", "month", "year", "time", "spring", "summer", "autumn", "winter"}
_REPORTING_VERBS = {"forget", "mention", "ask", "tell", "say", "drop"}
# After these words, a time expression modifies a noun or a period instead of the verb.
_NON_ADVERBIAL_MARKERS = {"since", "from", "for", "of", "than", "as", "until", "like", "the", "my", "on"}


def _is_past_time(clause: Clause, index: int) -> bool:
    word = clause[index]
    if word == "ago" and clause[index - 1] != "long":
        return clause[index - 3] not in _NON_ADVERBIAL_MARKERS and clause[index - 4] not in {"since", "from"}
    is_last = word == "last" and (clause[index + 1] in _PERIOD_NOUNS or clause.has_class(index + 1, "weekday", "month"))
    is_past = (word == "yesterday" or is_last) and clause[index - 1] not in {"about", "after", "to", "one"}
    is_possessor = "'s" in {clause[index + 1], clause[index + 2]}
    return is_past and not is_possessor and clause[index - 1] not in _NON_ADVERBIAL_MARKERS | {"our", "your"}


def get_verb_scope(clause: Clause, subject_index: int, verb_index: int) -> range:
    """Return the token indices around `verb_index`, up to where another verb or clause can begin."""
    end = verb_index + 1
    while clause[end] and not clause.has_class(end, "conjunction", "wh", "auxiliary") and clause[end] != "that":
        is_object = end == verb_index + 1 and (
            starts_object(clause, end + 1) or clause[end + 1] in {"about", "yesterday", "last"}
        )
        if clause[end] in {"i", "he", "she", "we", "they"} or (clause[end] == "you" and not is_object):
            break
        if clause.get_verb(end) and not clause.has_class(end - 1, "determiner") and not clause.has_class(end, "noun"):
            break
        end += 1
    # Without punctuation, a time word before a new subject may belong to the next clause.
    if clause.has_class(end, "subject"):
        end = verb_index + 1
    return range(0 if clause.starts_clause(subject_index) and subject_index <= 3 else subject_index, end)


def _answers_past_question(clause: Clause, verb_index: int, scope: range) -> bool:
    question_match = _PAST_QUESTION_PATTERN.search(clause.tutor_prompt)
    if (
        not question_match
        or not clause.get_verb(verb_index, word_class="event")
        or clause.get_lemma(verb_index) != question_match.group(1)
    ):
        return False
    non_past_words = {"usually", "always", "often", "never", "every", "tomorrow", "next", "tonight"}
    return not clause.has_phrase(verb_index, "come from", "comes from") and not non_past_words & {
        clause[other_index] for other_index in scope
    }


def _parse_subject_and_verb(clause: Clause, index: int) -> tuple[Subject, int] | None:
    """Return the subject at `index` and its verb's index, even if lexicon.toml lists neither word."""
    subject = parse_subject(clause, index)
    if subject and (verb_index := find_finite_verb(clause, subject)) is not None:
        return subject, verb_index
    is_possessed = clause[index] == "the" or clause.has_class(index, "possessive")
    next_word = clause[index + 1]
    if not subject and is_possessed and clause.starts_clause(index) and may_be_nominal(next_word):
        if not inflect_word(singular := get_singular(next_word), "plural") or clause.has_class(index + 1, "adjective"):
            return None
        subject = Subject(index, index + 2, "third" if singular == next_word else "plural")
    if not subject:
        return None
    verb_index = subject.end
    if clause.has_class(verb_index, "be") or (clause.has_class(verb_index, "do") and clause[verb_index + 1] == "not"):
        return subject, verb_index
    agrees = inflect_word(clause[verb_index], "third" if subject.person == "third" else "base") == clause[verb_index]
    has_other_verb = any(
        clause.has_class(other_index, "auxiliary") or clause.get_verb(other_index, "past")
        for other_index in range(verb_index + 1, len(clause))
    )
    is_compound = not clause.has_class(index, "subject") and (
        clause.has_class(verb_index, "noun") or clause.is_plural_of(verb_index, "noun")
    )
    is_verb = agrees and not has_other_verb and not is_compound and not clause.has_class(verb_index, "closed")
    return (subject, verb_index) if is_verb else None


def _is_past_event(clause: Clause, verb_index: int, scope: range) -> bool:
    """Return whether "earlier", "just now" or "when I booked" marks a single past event."""
    if (HABIT_WORDS - {"when"}) & set(clause.words) or clause[scope.start - 1] == "if" or clause[0] == "if":
        return False
    end = scope.stop
    if clause.has_phrase(verb_index, "forget to ask earlier"):
        return True
    if clause[end] == "when" and clause[end + 1] in {"i", "we"} and clause.get_verb(end + 2, "past"):
        is_event = clause.get_verb(verb_index, word_class="event") or clause.get_lemma(verb_index) in {
            "choose",
            "bring",
        }
        return bool(is_event) and end > verb_index + 1 and not clause.get_verb(end + 2, "base")
    rest = " ".join(clause.words[verb_index:])
    is_recent = rest.endswith("just now") or (rest.endswith("earlier") and len(clause) - verb_index <= 6)
    is_recent &= end == len(clause) and clause[end - 2] != "from"
    return is_recent and clause.get_lemma(verb_index) in _REPORTING_VERBS


def check_past_tense(clause: Clause, index: int) -> TokenEdit | None:
    if not (statement := _parse_subject_and_verb(clause, index)):
        return None
    subject, verb_index = statement
    is_perfect = (
        clause.get_lemma(verb_index) == "have"
        and clause.get_verb(verb_index + 1, "participle")
        and clause[verb_index + 1] != "got"
    )
    scope = get_verb_scope(
        clause, index, verb_index + 1 if is_perfect or clause.has_phrase(verb_index + 1, "not") else verb_index
    )
    if clause.get_lemma(verb_index) == "do" and clause[verb_index + 1] == "not":
        scope = get_verb_scope(clause, index, verb_index + 2)
    has_time_reference = any(_is_past_time(clause, other_index) for other_index in scope)
    # In "I'm tired after the flight yesterday", the time word modifies the noun.
    if clause.has_class(verb_index, "be") or (clause.get_verb(verb_index, word_class="stative") and not is_perfect):
        has_time_reference &= not {"about", "after", "from", "with", "of", "for"} & set(
            clause.words[verb_index : scope.stop]
        )
    if is_perfect and has_time_reference and (main_verb := clause.get_verb(verb_index + 1)):
        return clause.replace_tokens("tense", verb_index, main_verb.past, verb_index + 1)
    if not has_time_reference and not (
        _answers_past_question(clause, verb_index, scope) or _is_past_event(clause, verb_index, scope)
    ):
        return None
    complement_index = verb_index + 1 + (clause[verb_index + 1] == "not")
    complement_index += clause[complement_index] in {"very", "too", "so", "really"}
    is_price = clause.is_number(complement_index) and clause.has_class(complement_index + 1, "currency")
    complement = clause[complement_index]
    is_described = clause.has_class(complement_index, "state") or complement in {"in", "here", "dry", "closed", "full"}
    is_described &= complement not in {"sorry", "sure", "afraid"}
    if clause[verb_index] in {"am", "is", "are"} and (is_described or is_price):
        return clause.replace_tokens("tense", verb_index, "were" if subject.person == "plural" else "was")
    base, past = inflect_word(clause[verb_index], "base"), inflect_word(clause[verb_index], "past")
    if (
        not past
        or clause[verb_index] not in {base, inflect_word(clause[verb_index], "third")}
        or clause[verb_index + 1] in {"been", "got"}
    ):
        return None
    is_cognition_verb = base in {"think", "know", "remember", "mean", "hope", "understand"}
    if not clause.get_verb(verb_index) and base not in WORD_CLASSES["happening"]:
        return None
    if past == clause[verb_index] or is_cognition_verb or clause.has_phrase(verb_index, "see that"):
        return None
    return clause.replace_tokens("tense", verb_index, past)


def check_future_tense(clause: Clause, index: int) -> TokenEdit | None:
    """Correct "I left tomorrow". Checks motion verbs only: "I booked tomorrow" is valid."""
    subject = parse_subject(clause, index)
    verb = clause.get_verb(subject.end, "past", word_class="needs_no_object") if subject else None
    if not subject or not verb or verb.base not in {"leave", "arrive", "go", "return", "fly"}:
        return None
    if not clause.starts_clause(index) or clause[index - 1] == "if":
        return None
    if clause.has_phrase(index - 1, "tomorrow") and index == 1 and clause[subject.end + 1] == "to":
        return clause.replace_tokens("tense", subject.end, f"will {verb.base}")
    time_index = subject.end + 1 + (clause[subject.end + 1] in {"home", "back", "there"})
    is_next = clause[time_index] == "next" and clause.has_class(time_index + 1, "weekday")
    if (
        is_next or clause.has_phrase(time_index, "tomorrow", "next week", "next month", "next year")
    ) and not clause.has_class(time_index + 1, "subject"):
        return clause.replace_tokens("tense", subject.end, f"will {verb.base}")
    return None


def check_overregularized_past(clause: Clause, index: int) -> TokenEdit | None:
    verb = (
        find_overregularized_verb(clause[index])
        if clause.follows_subject(index) and not clause.is_proper_noun(index)
        else None
    )
    if not verb or clause[index - 1] in {"to", "not"} or clause.has_class(index - 1, "modal", "do"):
        return None
    is_participle = any(clause.get_lemma(other_index) in {"have", "be"} for other_index in (index - 1, index - 2))
    return clause.replace_tokens("tense", index, verb.participle if is_participle else verb.past)


RULES = (check_overregularized_past, check_past_tense, check_future_tense)
