"""Rules for polite requests that lack the "would" or the "like" of "would like"."""

import re

from voice_tutor.nlp.gec.chunker import find_simple_head, skip_determiners, starts_object
from voice_tutor.nlp.text.clause import Clause, TokenEdit

HABIT_WORDS = {"usually", "always", "often", "never", "sometimes", "every", "normally", "when"}
HABIT_QUESTION_PATTERN = re.compile(r"\b(do|did) you (\w+ )?(like|prefer|enjoy)|usually|favou?rite")
_CONDITIONAL_WORDS = {"if", "but", "unless", "otherwise", "then", "because", "instead", "so"}
_BOOKABLE_NOUNS = {"ticket", "room", "suite", "table", "seat", "taxi"}


def _can_start_request(clause: Clause, index: int) -> bool:
    if (
        clause[index] not in {"i", "we"}
        or not clause.starts_clause(index)
        or HABIT_QUESTION_PATTERN.search(clause.tutor_prompt)
    ):
        return False
    return not (HABIT_WORDS | _CONDITIONAL_WORDS) & set(re.findall(r"\w+", clause.source_text.lower()))


def _is_booking(clause: Clause, index: int) -> bool:
    """Return whether the phrase at `index` is a specific booking: "a ticket to…", "a room for two"."""
    if clause[index] not in {"a", "an"} and not clause.is_number(index):
        return False
    head_index = find_simple_head(clause, index + 1)
    if head_index is None or clause.get_lemma(head_index) not in _BOOKABLE_NOUNS:
        return False
    if clause.get_lemma(head_index) == "ticket":
        return clause.ends_at(head_index + 1) or clause[head_index + 1] in {"to", "for"}
    return clause[head_index + 1] == "for" and (clause.is_number(head_index + 2) or clause[head_index + 2] == "tonight")


def check_non_habitual_like(clause: Clause, index: int) -> TokenEdit | None:
    """Insert "would" in "I like to leave tomorrow", "I like to have a room for three nights"."""
    if clause[index + 1] != "like" or not _can_start_request(clause, index):
        return None
    has_time_reference = any(
        clause[other_index] in {"tomorrow", "tonight", "today"}
        or clause.has_phrase(other_index, "next week", "this evening")
        for other_index in range(index + 4, min(len(clause), index + 8))
    )
    is_action = clause[index + 3] in {"pay", "buy", "book", "reserve", "order", "leave", "go", "sit", "have"}
    is_now = clause[index + 3] == "pay" and clause.has_phrase(index + 4, "now", "the bill now")
    is_planned = (
        clause[index + 2] == "to" and is_action and (has_time_reference or is_now or _is_booking(clause, index + 4))
    )
    is_menu = clause.has_phrase(index + 2, "the bill") and clause.ends_at(index + 4)
    is_menu |= clause[index + 2] == "the" and "menu" in clause.words[index:] and clause.words[-1] == "please"
    is_suite = clause.has_phrase(index + 2, "a suite", "a single room", "a double room") and len(clause) - index <= 5
    if is_planned or is_menu or is_suite or _is_booking(clause, index + 2):
        return clause.replace_tokens(
            "missing_word", index, f"{clause.get_text(index)}'d {clause.get_text(index + 1)}", index + 1
        )
    return None


def check_would_have(clause: Clause, index: int) -> TokenEdit | None:
    """Correct "I would have a ticket to London", unless `clause.tutor_prompt` is hypothetical."""
    if (
        not clause.has_phrase(index + 1, "would have")
        or not _can_start_request(clause, index)
        or not _is_booking(clause, index + 3)
    ):
        return None
    if re.search(r"\bif\b|would you (?!like)", clause.tutor_prompt):
        return None
    return clause.replace_tokens("word_choice", index + 2, "like")


def check_will_for_want(clause: Clause, index: int) -> TokenEdit | None:
    """Correct "I will a room", a transfer error from German "ich will"."""
    if (
        clause[index + 1] not in {"will", "would"}
        or not _can_start_request(clause, index)
        or clause.tokens[index + 1].is_clitic
    ):
        return None
    if clause[index - 1] in {"yes", "yeah"} or clause[index + 2] == "please":
        return None
    is_described = clause.has_class(index + 2, "colour")
    head_index = find_simple_head(clause, skip_determiners(clause, index + 2))
    if head_index is None or not (is_described or starts_object(clause, index + 2)):
        return None
    is_product = clause.has_class(head_index, "thing", "portion", "plural_only") or clause.is_plural_of(
        head_index, "thing"
    )
    if is_product and (clause.ends_at(head_index + 1) or clause[head_index + 1] in {"for", "to", "with"}):
        return clause.replace_tokens("word_choice", index + 1, "would like")
    return None


RULES = (check_non_habitual_like, check_would_have, check_will_for_want)
