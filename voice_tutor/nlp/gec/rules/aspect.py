"""Rules for the perfect and progressive aspects."""

from voice_tutor.nlp.gec.chunker import BE_BY_PERSON, parse_subject, starts_object
from voice_tutor.nlp.gec.rules.tense import get_verb_scope
from voice_tutor.nlp.text.clause import Clause, TokenEdit
from voice_tutor.nlp.text.lexicon import is_comparative

_CLOCK_TIME_WORDS = {"o'clock", "pm", "this", "in"}
_QUESTION_EMBEDDING_WORDS = {"know", "ask", "tell", "see", "check", "wonder", "sure", "say", "idea", "confirm"}
_QUESTION_EMBEDDING_WORDS |= {"decide", "find", "let", "show", "explain"}
_PLURAL_KIN = {"brothers", "sisters", "sons", "daughters"}


def _is_temporal_since(clause: Clause, index: int) -> bool:
    """Return whether the "since" before `index` is temporal rather than causal."""
    if clause.has_phrase(index, "i was"):
        is_age = clause.is_number(index + 2) and clause.ends_at(index + 3)
        return is_age or clause.has_phrase(index + 2, "born", "a child", "a kid", "a little girl", "a little boy")
    if any(
        clause.has_class(other_index, "auxiliary") or clause.get_verb(other_index, "third", "past")
        for other_index in range(index, len(clause))
    ):
        return False
    is_date = clause.has_class(index, "weekday", "month") or clause[index] in {"last", "yesterday", "childhood"}
    has_time_unit = (
        clause.is_number(index + 1) or clause[index + 1] in _CLOCK_TIME_WORDS or clause.is_plural_of(index + 1, "unit")
    )
    is_time = clause.is_number(index) and (clause.ends_at(index + 1) or has_time_unit)
    return is_date or is_time or clause.has_phrase(index, "this morning")


def check_present_with_since(clause: Clause, index: int) -> TokenEdit | None:
    """Require the perfect in "I live here since 2019" and "We are here for ten years now"."""
    if clause[index] not in {"i", "we", "he", "she", "they"} or not (subject := parse_subject(clause, index)):
        return None
    verb_index = index + 1
    is_be = clause[verb_index] in {"am", "is", "are"}
    scope = get_verb_scope(clause, index, verb_index + bool(is_be and clause.get_verb(verb_index + 1)))
    end = scope.stop
    is_ongoing = clause[end] == "since" and _is_temporal_since(clause, end + 1)
    is_ongoing |= clause[end - 4] == "for" and clause.has_phrase(end - 2, "years now", "years already")
    if not is_ongoing or clause[verb_index + 1] in {"not", "got"} or clause[index - 1] in {"if", "when"}:
        return None
    have = "has" if subject.person == "third" else "have"
    if is_be:
        is_change = any(
            is_comparative(clause[other_index]) or clause[other_index] in {"better", "more"} for other_index in scope
        )
        return None if is_change else clause.replace_tokens("tense", verb_index, f"{have} been")
    verb = clause.get_verb(verb_index, "base", "third")
    if verb and verb.base in {"wait", "learn", "study", "stay"}:
        return clause.replace_tokens("tense", verb_index, f"{have} been {verb.ing}")
    is_possessed = clause.get_lemma(verb_index) == "have" and starts_object(clause, verb_index + 1)
    if verb and (is_possessed or verb.base in {"live", "work", "know", "love"}):
        return clause.replace_tokens("tense", verb_index, f"{have} {verb.participle}")
    return None


def check_stative_progressive(clause: Clause, index: int) -> TokenEdit | None:
    """Correct "I am knowing" and "I am having two sons". Accept "I'm wanting", "I'm loving"."""
    subject = parse_subject(clause, index)
    if not subject or clause[subject.end] != BE_BY_PERSON[subject.person]:
        return None
    is_negative = clause[subject.end + 1] == "not"
    verb_index = subject.end + 1 + is_negative
    verb = clause.get_verb(verb_index, "ing")
    has_kin = clause.is_number(verb_index + 1) and clause[verb_index + 2] in _PLURAL_KIN
    if not verb or not (
        verb.base in {"know", "belong"} or (verb.base == "have" and has_kin and clause[verb_index + 3] in {"", "and"})
    ):
        return None
    is_third = subject.person == "third"
    if is_negative:
        return clause.replace_tokens(
            "tense", subject.end, f"{'does' if is_third else 'do'} not {verb.base}", verb_index
        )
    return clause.replace_tokens("tense", subject.end, verb.third if is_third else verb.base, verb_index)


RULES = (check_present_with_since, check_stative_progressive)
