"""Matches fixed expressions and false friends against the patterns in patterns.toml."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import get_args

from voice_tutor.domain.grammar_errors import ErrorType
from voice_tutor.nlp.text.clause import Clause, TokenEdit
from voice_tutor.nlp.text.lexicon import WORD_CLASSES, VerbForm, inflect_word, may_be_nominal

_VERB_FORMS: tuple[VerbForm, ...] = get_args(VerbForm)


@dataclass(frozen=True)
class _PatternElement:
    words: frozenset[str]
    is_optional: bool
    is_negated: bool


@dataclass(frozen=True)
class _Pattern:
    type: ErrorType
    left_context: list[_PatternElement]  # in reverse order
    span: list[_PatternElement]
    right_context: list[_PatternElement]
    replacement: str


def _expand_alternative(alternative: str, word_sets: dict[str, str]) -> set[str]:
    name = alternative[1:]
    if alternative[0] == "~":
        return {inflect_word(name, form) or name for form in _VERB_FORMS}
    if alternative[0] == "+":
        return {inflect_word(word, "plural") or word for word in _expand_alternative(name, word_sets)}
    if alternative[0] != "@":
        return {alternative}
    if name in word_sets:
        return {word for member in word_sets[name].split() for word in _expand_alternative(member, word_sets)}
    return set(WORD_CLASSES[name])


@cache
def load_pattern_index() -> dict[str, list[_Pattern]]:
    """Return the patterns, indexed by each word that can start their `span`."""
    data = tomllib.loads(Path(__file__).with_name("patterns.toml").read_text(encoding="utf-8"))
    word_sets = data["sets"]

    @cache
    def parse_element(text: str) -> _PatternElement:
        alternatives = text.strip("!?").split("|")
        words = frozenset(word for alternative in alternatives for word in _expand_alternative(alternative, word_sets))
        return _PatternElement(words, text.endswith("?"), text.startswith("!"))

    pattern_index: dict[str, list[_Pattern]] = {}
    for error_type in get_args(ErrorType):
        for entry, replacement in data.get(error_type, {}).items():
            parts = entry.replace("]", "[").split("[")
            left_context, span, right_context = ([parse_element(text) for text in part.split()] for part in parts)
            for word in span[0].words:
                pattern_index.setdefault(word, []).append(
                    _Pattern(error_type, left_context[::-1], span, right_context, replacement)
                )
    return pattern_index


def _match_elements(
    clause: Clause, elements: Sequence[_PatternElement], index: int, step: int = 1
) -> list[int | None] | None:
    """Return each element's token index (None if it consumes no token), or None on a mismatch."""
    if not elements:
        return []
    element, word = elements[0], clause[index]
    is_match = bool(word) and (
        word in element.words or "*" in element.words or ("#" in element.words and clause.is_number(index))
    )
    if (
        is_match
        and not element.is_negated
        and (rest := _match_elements(clause, elements[1:], index + step, step)) is not None
    ):
        return [index, *rest]
    matches_empty = (
        element.is_optional
        or (element.is_negated and not is_match)
        or ("^" in element.words and clause.starts_clause(index + 1))
        or ("$" in element.words and clause.ends_at(index))
        or ("." in element.words and not may_be_nominal(word) and word != "'s")
    )
    if matches_empty and (rest := _match_elements(clause, elements[1:], index, step)) is not None:
        return [None, *rest]
    return None


def _inflect_like_token(clause: Clause, index: int, verb: str) -> str:
    forms = _VERB_FORMS[::-1] if clause.get_lemma(index - 1) in {"have", "be"} else _VERB_FORMS
    form = next((form for form in forms if inflect_word(clause[index], form) == clause[index]), "base")
    return inflect_word(verb, form) or verb


def check_patterns(clause: Clause, index: int) -> TokenEdit | None:
    for pattern in load_pattern_index().get(
        clause[index], load_pattern_index().get("#", ()) if clause.is_number(index) else ()
    ):
        token_indices = _match_elements(clause, pattern.span + pattern.right_context, index)
        if token_indices is None or _match_elements(clause, pattern.left_context, index - 1, -1) is None:
            continue
        span = token_indices[: len(pattern.span)]
        replacement = pattern.replacement.format(
            *("" if token_index is None else clause.get_text(token_index) for token_index in span)
        )
        words = [
            _inflect_like_token(clause, index, word[1:]) if word[0] == "~" else word for word in replacement.split()
        ]
        return clause.replace_tokens(
            pattern.type, index, " ".join(words), max(token_index or 0 for token_index in span)
        )
    return None


RULES = (check_patterns,)
