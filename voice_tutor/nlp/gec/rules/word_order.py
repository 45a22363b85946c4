"""Rules for word order in questions and noun phrases."""

from voice_tutor.nlp.gec.chunker import (
    Subject,
    find_head,
    get_wh_length,
    parse_subject_phrase,
)
from voice_tutor.nlp.text.clause import Clause, TokenEdit
from voice_tutor.nlp.text.lexicon import get_singular, inflect_word

_SCHEDULE_VERBS = {"cost", "leave", "start", "open", "close", "arrive", "take"}


def _add_do_support(clause: Clause, subject: Subject, verb_index: int) -> str | None:
    """Return the inversion of `subject` and the verb at `verb_index`, such as "does the bus leave"."""
    verb = clause.get_verb(verb_index, "base", "third", "past")
    if not verb:
        return None
    auxiliary = "does" if subject.person == "third" else "do"
    if not clause.get_verb(verb_index, "base", "third"):
        auxiliary = "did"
    return f"{auxiliary} {clause.get_text(subject.start, subject.end - 1)} {verb.base}"


def _parse_open_subject_phrase(clause: Clause, index: int) -> Subject | None:
    """Like `parse_subject_phrase`, but also accept an unlisted noun at the end of the clause."""
    if clause[index] == "this" and clause.has_class(index + 1, "plural_only"):  # correct it to "these" first
        return None
    if clause[index] in {"this", "that"} and clause.ends_at(index + 1):
        return Subject(index, index + 1, "third")
    known_subject = parse_subject_phrase(clause, index)
    head_index = find_head(clause, index + 1) if clause[index] in {"the", "this", "a", "my"} else None
    if (
        head_index is None
        or not clause.ends_at(head_index + 1)
        or not inflect_word(get_singular(clause[head_index]), "plural")
    ):
        return known_subject
    if known_subject and not clause.has_class(head_index, "noun") and head_index >= known_subject.end:
        return known_subject
    if any(clause.get_verb(other_index) for other_index in range(index + 2, head_index + 1)) or (
        known_subject and known_subject.end == head_index + 1
    ):
        return known_subject
    return Subject(
        index, head_index + 1, "third" if get_singular(clause[head_index]) == clause[head_index] else "plural"
    )


def _is_direct_question(clause: Clause, index: int, verb_index: int) -> bool:
    """Return whether the clause is a question, unlike "Where I live is quiet", "When I go, …"."""
    if clause.end_punctuation == "," or not clause.is_main or not clause.starts_clause(index):
        return False
    if index > 1 and clause.has_class(index - 1, "conjunction"):
        return False
    if clause[index] in {"when", "what"} and clause[index + 1] != "time" and clause.end_punctuation != "?":
        return clause[verb_index] in {"can", "should"} and clause[index] == "when" and len(clause) - verb_index <= 4
    later_indices = range(verb_index + 2, len(clause))
    return not any(
        clause.has_class(other_index, "auxiliary") or clause[other_index] in {"i", "we", "you"}
        for other_index in later_indices
    ) and not clause.has_class(verb_index + 1, "be")


def check_direct_question(clause: Clause, index: int) -> TokenEdit | None:
    """Correct "Where I can buy…?", "What time the bus leaves?" and "How much it costs?"."""
    length = get_wh_length(clause, index)
    subject = parse_subject_phrase(clause, index + length) if length else None
    if not subject or not _is_direct_question(clause, index, subject.end):
        return None
    verb_index = subject.end
    if clause[verb_index + 1] == "not":
        return None
    if clause.has_class(verb_index, "be", "modal") and not clause.tokens[verb_index].is_clitic:
        return clause.replace_tokens(
            "word_order",
            subject.start,
            f"{clause.get_text(verb_index)} {clause.get_text(subject.start, verb_index - 1)}",
            verb_index,
        )
    is_verb = clause.has_class(subject.start, "subject") or clause.get_lemma(verb_index) in _SCHEDULE_VERBS | {
        "go",
        "come",
    }
    # Without a question mark, "Where I live" may be a relative clause that is used as a short answer.
    if clause[index] == "where" and clause.end_punctuation != "?" and clause[subject.start] != "you":
        return None
    # Accept the informal "What you got?" and "How you doing?".
    is_informal = clause[subject.start] == "you" and clause[verb_index] in {"got", "been", "doing"}
    is_perfect = clause.get_lemma(verb_index) == "have" and (
        clause[verb_index + 1] == "been" or clause.get_verb(verb_index + 1, "participle")
    )
    has_do_support = clause.has_class(verb_index, "do") and clause.get_verb(verb_index + 1)
    replacement = _add_do_support(clause, subject, verb_index)
    if is_verb and replacement and not (is_informal or is_perfect or has_do_support):
        return clause.replace_tokens("missing_word", subject.start, replacement, verb_index)
    return None


def check_embedded_question(clause: Clause, index: int) -> TokenEdit | None:
    """Undo the inversion in "Can you tell me where is the station?"."""
    length = get_wh_length(clause, index)
    is_embedded = clause.has_phrase(index - 3, "you tell me") or clause.has_phrase(
        index - 2, "you know", "to know", "not know"
    )
    is_embedded |= clause.has_phrase(index - 3, "you show me", "you tell us", "have any idea", "am not sure")
    is_embedded |= clause.has_phrase(index - 2, "i wonder", "was wondering", "not remember", "you remember")
    if not length or not is_embedded or (clause[index - 2] == "you" and clause[index - 3] != "do"):
        return None
    verb_index = index + length
    if (
        (clause[index] == "what" and length == 1 and clause.has_class(verb_index, "be"))
        or not clause[verb_index]
        or clause.tokens[verb_index].is_clitic
    ):
        return None
    subject = _parse_open_subject_phrase(clause, verb_index + 1)
    if not subject:
        return None
    subject_text = clause.get_text(subject.start, subject.end - 1)
    if (clause.has_class(verb_index, "be") and clause.ends_at(subject.end)) or (
        clause.has_class(verb_index, "modal") and clause.get_verb(subject.end, "base")
    ):
        return clause.replace_tokens(
            "word_order", verb_index, f"{subject_text} {clause.get_text(verb_index)}", subject.end - 1
        )
    verb = clause.get_verb(subject.end, "base")
    if (
        clause.has_class(verb_index, "do")
        and verb
        and (clause.has_class(verb_index + 1, "subject") or not clause.get_verb(subject.end + 1))
    ):
        form = {"do": verb.base, "does": verb.third, "did": verb.past}[clause[verb_index]]
        return clause.replace_tokens("word_order", verb_index, f"{subject_text} {form}", subject.end)
    return None


def check_adjective_after_noun(clause: Clause, index: int) -> TokenEdit | None:
    """Move the adjective before the noun in "I'd like a room double"."""
    if (
        clause[index - 1] == "a"
        and clause[index] in {"room", "bed"}
        and clause[index + 1] in {"double", "single", "big", "quiet"}
    ) and (clause.ends_at(index + 2) or (clause[index + 2] in {"for", "with"} and clause[index + 1] != "big")):
        return clause.replace_tokens(
            "word_order", index, f"{clause.get_text(index + 1)} {clause.get_text(index)}", index + 1
        )
    return None


RULES = (check_embedded_question, check_direct_question, check_adjective_after_noun)
