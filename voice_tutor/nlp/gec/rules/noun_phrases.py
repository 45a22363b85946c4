"""Rules for noun number, ordinals, and the choice of "a" or "an"."""

from voice_tutor.nlp.gec.chunker import find_simple_head
from voice_tutor.nlp.text.clause import Clause, TokenEdit
from voice_tutor.nlp.text.lexicon import (
    WORD_CLASSES,
    get_indefinite_article,
    get_singular,
    is_english_word,
    may_be_nominal,
)
from voice_tutor.nlp.text.normalization import spell_number

_ONE_SPELLINGS = {"one", "1"}


def check_singular_determiner(clause: Clause, index: int) -> TokenEdit | None:
    """Correct "a tickets", "one nights", "this shoes" and "an information". Accept "a friendly people"."""
    if clause[index] not in {"a", "an", "one", "1", "every", "each", "another", "this"}:
        return None
    head_index = find_simple_head(clause, index + 1)
    if (
        head_index is None
        or clause.is_proper_noun(index)
        or clause.is_number(index - 1)
        or clause.has_class(index - 1, "label")
    ):
        return None
    # In "I bought a tickets" and "this shirts", the intended number is unknown unless the context implies it.
    is_request = clause.get_lemma(index - 1) in {"want", "need", "like", "me"} or clause.has_class(index - 3, "modal")
    is_singular = clause[index] not in {"a", "an"} or is_request or clause[index - 1] in {"", "is", "for", "with"}
    is_singular &= clause[head_index] != "people" or clause[index] not in {"a", "an"}
    is_plural = clause.is_plural_of(head_index, "countable", "portion")
    if clause[index] == "this":
        is_verb = clause.get_verb(head_index, "third") and not clause.has_class(head_index + 1, "be")
        is_plural &= clause[head_index + 1] in {"are", "were"} or clause[index - 1] in {"are", "were"}
        if (is_plural or clause.has_class(head_index, "plural_only")) and not is_verb and clause[index - 1] != "is":
            return (
                None if clause.is_plural_of(head_index, "unit") else clause.replace_tokens("agreement", index, "these")
            )
    elif clause[index] in {"a", "an"} and clause.has_class(head_index, "uncountable", "plural_only"):
        if clause[index + 1] != "little":
            return clause.replace_tokens("article", index, f"some {clause.get_text(index + 1, head_index)}", head_index)
    elif (
        is_plural
        and is_singular
        and not (clause.get_verb(head_index) and (head_index > index + 1 or clause[index] in _ONE_SPELLINGS | {"each"}))
    ):
        return clause.replace_tokens("plural", head_index, get_singular(clause[head_index]))
    return None


def check_missing_ordinal(clause: Clause, index: int) -> TokenEdit | None:
    """Replace the cardinal with an ordinal in "on the three floor"."""
    if clause[index - 1] != "the" or clause[index + 1] not in {"row", "floor"} or may_be_nominal(clause[index + 2]):
        return None
    number = next((value for value in range(2, 21) if clause[index] == spell_number(value)), None)
    return clause.replace_tokens("word_choice", index, spell_number(number, "ordinal")) if number else None


def check_uncountable_noun(clause: Clause, index: int) -> TokenEdit | None:
    """Correct "informations" and "two luggage"."""
    noun = clause[index].removesuffix("s")
    if noun not in WORD_CLASSES["uncountable"] or may_be_nominal(clause[index + 1]):
        return None
    if clause.is_number(index - 1) and noun in {"luggage", "baggage"} and not clause.has_class(index - 2, "label"):
        pieces = "piece" if clause[index - 1] in _ONE_SPELLINGS else "pieces"
        return clause.replace_tokens("plural", index, f"{pieces} of {noun}")
    return clause.replace_tokens("plural", index, noun) if noun != clause[index] else None


def check_indefinite_article(clause: Clause, index: int) -> TokenEdit | None:
    word = clause[index + 1]
    if (
        clause[index] not in {"a", "an"}
        or clause.is_proper_noun(index)
        or clause.is_number(index - 1)
        or len(clause[index - 1]) == 1 < index
    ):
        return None
    if clause.has_class(index - 1, "label") and not clause.get_verb(index - 1):
        return None
    if len(word) < 3 or not is_english_word(word) or not may_be_nominal(word):
        return None
    replacement = get_indefinite_article(word)
    if replacement in {None, clause[index]} or (clause.get_text(index + 1).isupper() and word != "atm"):
        return None
    return clause.replace_tokens("article", index, f"{replacement} {clause.get_text(index + 1)}", index + 1)


RULES = (check_uncountable_noun, check_missing_ordinal, check_singular_determiner, check_indefinite_article)
