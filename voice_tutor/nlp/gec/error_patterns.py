"""Classifies and explains an edit with the first matching pattern in patterns.toml, which documents the syntax."""

import re
import tomllib
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

from voice_tutor.domain.grammar_errors import ErrorType, Explanation
from voice_tutor.nlp.gec.word_forms import expand_contraction, get_lemmas, is_derivation, normalize_case
from voice_tutor.nlp.text.lexicon import WORD_CLASSES, get_analyses, get_common_verb, get_indefinite_article
from voice_tutor.nlp.text.sentences import Sentence, parse_words

_SYNTAX_PATTERN = re.compile(r"\((\w+):|<([^<>]+)>|([a-z']+|,)|\([!=>]?|[_\s]")
_OPERATORS = {"(": "(?:", "(!": "(?!", "(=": "(?=", "(>": "(?>", "_": r" [^\s>]++"}
_Rule = tuple[re.Pattern[str], ...]  # for the edit, its right context and its left context


@dataclass(frozen=True)
class ErrorPattern:
    id: str
    type: ErrorType
    en: str
    zh: str
    rules: list[_Rule]
    exceptions: list[_Rule]
    examples: list[list[str]]


@lru_cache(maxsize=4096)
def get_tags(word: str) -> frozenset[str]:
    """Return the lexicon classes and possible forms of `word`. A function word is also its own tag."""
    parts = expand_contraction(word)
    if len(parts) > 1:
        return get_tags(parts[0]) | get_tags(parts[1])
    analyses = get_analyses(word)
    tags = {name for name, words in WORD_CLASSES.items() if word in words} | {form for _, form in analyses}
    conditions = {
        word: "closed" in tags,
        "article": word in ("a", "an", "the"),
        "auxiliary": word in ("be", "been"),
        "lexical_verb": get_common_verb(word) is not None,
        "noun": any(lemma in WORD_CLASSES["noun"] for lemma, form in analyses if form == "plural"),
        "number": word.isdigit(),
        "unknown": not analyses and word.isalpha() and not tags,
        "ly": word.endswith("ly"),
        f"takes_{get_indefinite_article(word)}": True,
    }
    return frozenset(tags | {tag for tag, is_met in conditions.items() if is_met})


def _translate_syntax(match: re.Match[str]) -> str:
    """Translate one element of a rule to a regex over tokens encoded as " word|/tag/tag/"."""
    if match[1]:
        return f"(?P<{match[1]}>"
    if match[2]:
        tests = (rf"(?!\S*/{tag[1:]}/)" if tag[0] == "!" else rf"(?=\S*/{tag}/)" for tag in match[2].split())
        return rf"(?: {''.join(tests)}[^\s>]++)"
    if match[3]:
        return rf"(?: (?i:{match[3]})\|\S*+)"
    return f"(?:{_OPERATORS['_']})" if match[0] == "_" else _OPERATORS.get(match[0], "")


def _compile_rule(rule: str, macros: dict[str, str]) -> _Rule:
    while "@" in rule:
        rule = re.sub(r"@(\w+)", lambda match: f"({macros[match[1]]})", rule)
    left, old, new, right = (_SYNTAX_PATTERN.sub(_translate_syntax, part) for part in re.split(r"[\[\]]|->", rule))
    return re.compile(f"(?:{old}) >(?:{new})$"), re.compile(right), re.compile(f"(?:{left})$")


@cache
def load_patterns() -> list[ErrorPattern]:
    """Return the patterns in priority order."""
    data = tomllib.loads(Path(__file__).with_name("patterns.toml").read_text(encoding="utf-8"))
    macros, patterns = data.pop("macros"), []
    for name, entry in data.items():
        rules, exceptions = ([_compile_rule(rule, macros) for rule in entry.get(key, ())] for key in ("if", "unless"))
        patterns.append(
            ErrorPattern(name, entry["type"], entry["en"], entry["zh"], rules, exceptions, entry["examples"])
        )
    return patterns


def _split_tokens(words: Sentence, is_sentence_initial: bool) -> list[str]:
    """Return `words` with contractions expanded, no fillers, and "," for punctuation other than a hyphen."""
    tokens = []
    for word in words:
        parts = expand_contraction(word.lower)
        texts = parts if len(parts) > 1 else [word.text.replace("’", "'")] * (not word.is_filler)
        tokens += [normalize_case(text, is_sentence_initial) for text in texts]
        tokens += [","] * bool(word.punctuation.strip("-'\""))
        is_sentence_initial = bool(re.search("[.?!]", word.punctuation))
    return tokens


def _encode_tokens(tokens: list[str], counterparts: list[str]) -> str:
    """Encode `tokens` with their tags, and their relation to the `counterparts` across the edit."""
    encoded, others = "", [counterpart.lower() for counterpart in counterparts]
    for token in tokens:
        word = token.lower()
        relations = {
            "kept": word in others,
            "inflected": any(word != other and get_lemmas(word) & get_lemmas(other) for other in others),
            "derived": any(word != other and is_derivation(word, other) for other in others),
            "name": token[0].isupper() and word != "i",
        }
        tags = [*get_tags(word), *(tag for tag, is_met in relations.items() if is_met)]
        encoded += f" {token}|/{'/'.join(tags)}/"
    return encoded


def _match_rules(rules: list[_Rule], edit: str, left: str, right: str) -> dict[str, str] | None:
    """Return the words captured by the first matching rule, or None."""
    for edit_regex, right_regex, left_regex in rules:
        if (core := edit_regex.match(edit)) and (after := right_regex.match(right)):  # noqa: SIM102
            if before := left_regex.search(left):
                groups = core.groupdict("") | after.groupdict("") | before.groupdict("")
                return {name: re.sub(r"\|\S*", "", tokens).strip() for name, tokens in groups.items()}
    return None


def classify_edit(original: str, corrected: Sentence, start: int, end: int) -> tuple[ErrorType, Explanation]:
    """Explain the edit that replaced `original` with the words of `corrected` at characters `start:end`."""
    preceding = tuple(word for word in corrected if word.start < start)
    replacement = tuple(word for word in corrected if start <= word.start < end)
    is_initial = not preceding or bool(re.search("[.?!]", preceding[-1].punctuation))
    tokens, left = _split_tokens(corrected, True), _split_tokens(preceding, True)
    old, new = _split_tokens(parse_words(original), is_initial), _split_tokens(replacement, is_initial)
    new = new[:-1] if new[-1:] == [","] else new
    right = tokens[len(left) + len(new) :]
    while old and new and old[0].lower() == new[0].lower():
        left, old, new = [*left, new[0]], old[1:], new[1:]
    while old and new and old[-1].lower() == new[-1].lower():
        right, old, new = [new[-1], *right], old[:-1], new[:-1]
    old, new = [token for token in old if token != ","], [token for token in new if token != ","]
    fields = {"old": " ".join(old), "new": " ".join(new)}
    for name, words in (("wrong", parse_words(original)), ("right", replacement)):
        texts = (normalize_case(word.text, is_initial and word is words[0]) for word in words)
        fields[name] = " ".join(texts)
    encoded = (
        f"{_encode_tokens(old, new)} >{_encode_tokens(new, old)}",
        *(_encode_tokens(side, []) for side in (left, right)),
    )
    for pattern in load_patterns():
        captures = _match_rules(pattern.rules, *encoded)
        if captures is not None and _match_rules(pattern.exceptions, *encoded) is None:
            en, zh = (template.format_map(fields | captures) for template in (pattern.en, pattern.zh))
            en = re.sub(r'(?:^|(?<=\. ))"[a-z]', lambda match: match[0].upper(), en)
            return pattern.type, Explanation(pattern.id, en, zh)
    raise AssertionError("the last pattern in patterns.toml must match every edit")
