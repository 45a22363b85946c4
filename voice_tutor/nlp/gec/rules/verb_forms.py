"""Rules for auxiliaries, the form of the verb after one, and negation."""

from voice_tutor.nlp.gec.chunker import find_simple_head, parse_inverted_subject, parse_subject, skip_determiners
from voice_tutor.nlp.text.clause import Clause, TokenEdit

_RELATIVE_CLAUSE_HEADS = {"as", "all", "anything", "everything"}


def _find_main_verb(clause: Clause, index: int) -> int | None:
    """Return the expected index of the main verb if the auxiliary at `index` has a subject."""
    if subject := parse_inverted_subject(clause, index):
        if not clause.has_class(subject.start, "subject") and not clause.get_verb(subject.end, word_class="pure_verb"):
            return subject.end if clause[subject.end] in {"costs", "opens", "closes", "starts"} else None
        verb_index = subject.end
    elif clause.has_class(index - 1, "subject", "mid_adverb") or clause[index + 1] == "not":
        verb_index = index + 1 + (clause[index + 1] == "not")
    else:
        return None
    verb_index = clause.skip_adverbs(verb_index)
    return verb_index + (clause[verb_index] == "please")


def check_form_after_modal(clause: Clause, index: int) -> TokenEdit | None:
    """Require the base form in "can to go", "will staying", "Did you arrived?", "doesn't works"."""
    verb_index = _find_main_verb(clause, index) if clause.has_class(index, "modal", "do") else None
    if verb_index is None:
        return None
    word = clause[index]
    # "I'd booked" means "I had booked", and "do" can be the main verb: "I do cleaning".
    is_had = word == "would" and clause.tokens[index].is_clitic
    is_main = clause.has_class(index, "do") and verb_index == index + 1
    if (
        clause[verb_index] == "to"
        and clause.has_class(index, "modal")
        and word != "would"
        and clause.get_verb(verb_index + 1, "base")
    ):
        is_phrase_end = clause.has_class(index - 2, "wh") or clause[index - 2] in _RELATIVE_CLAUSE_HEADS
        return None if is_phrase_end else clause.delete_token("verb_form", verb_index)
    verb = clause.get_verb(verb_index)
    if (
        not verb
        or clause.get_verb(verb_index, "base")
        or is_main
        or (is_had and clause.get_verb(verb_index, "participle"))
    ):
        return None
    if clause.get_verb(verb_index, "ing") and (
        clause.has_class(index, "do") or not clause.has_class(verb_index - 1, "subject", "modal")
    ):
        return None
    if word in {"do", "does"} and clause.get_verb(verb_index, "past"):  # "don't decided" may mean "didn't" or "haven't"
        return None
    if clause[verb_index] in {"does", "did", "has"} and clause.has_class(verb_index + 1, "subject"):
        return None
    return clause.replace_tokens("verb_form", verb_index, verb.base)


def check_question_auxiliary(clause: Clause, index: int) -> TokenEdit | None:
    """Replace "be" with "do" in "Are you have…?" and "Is this bus go to…?"."""
    subject = parse_inverted_subject(clause, index) if clause[index] in {"is", "are"} else None
    if not subject or clause.tokens[index].is_clitic or clause[index + 1] == "not":
        return None
    main_verbs = ("have", "want", "know", "accept", "speak", "need", "serve", "allow", "sell", "go to")
    if clause.has_phrase(subject.end, *main_verbs):
        return clause.replace_tokens("verb_form", index, "does" if subject.person == "third" else "do")
    return None


def check_malformed_negation(clause: Clause, index: int) -> TokenEdit | None:
    """Correct "I don't a ticket", "I do no want" and "I have not ticket"."""
    if not clause.has_class(index - 1, "subject") or not parse_subject(clause, index - 1):
        return None
    if (
        clause.has_class(index, "do")
        and clause[index + 1] == "no"
        and clause.get_verb(index + 2, "base", word_class="pure_verb")
    ):
        return clause.replace_tokens("word_choice", index + 1, "not")
    if clause[index + 1] != "not":
        return None
    head_index = find_simple_head(clause, skip_determiners(clause, index + 2))
    if head_index is None or not clause.has_class(head_index, "thing") or clause.get_verb(index + 2):
        return None
    if clause.has_class(index, "do") and clause[index + 2] in {"a", "an", "any"}:
        return clause.insert_before("missing_word", index + 2, "have")
    word = clause[index]
    if word in {"have", "has"} and not clause.has_class(index + 2, "determiner") and not clause.is_number(index + 2):
        return clause.replace_tokens("verb_form", index, "don't have" if word == "have" else "doesn't have", index + 1)
    return None


RULES = (check_question_auxiliary, check_form_after_modal, check_malformed_negation)
