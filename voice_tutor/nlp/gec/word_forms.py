"""Spelling variants, lemmas and capitalization of single words, for aligning and classifying edits."""

import re
from functools import lru_cache

from voice_tutor.nlp.text.lexicon import WORD_CLASSES, get_analyses, is_english_word
from voice_tutor.nlp.text.normalization import spell_number

_CONTRACTION_PATTERN = re.compile(
    r"(do|does|did|is|are|was|were|have|has|had|ca|wo|could|would|should|must)(n'?t)|(can)(not)|(i)(m)"
    r"|(\w+)'(m|re|ve|ll|d)|(it|he|she|that|there|here|what|where|who|how|when)'(s)"
)
_FULL_FORMS = {"ca": "can", "wo": "will", "n't": "not", "nt": "not", "m": "am", "re": "are", "s": "is"}
_FULL_FORMS |= {"ve": "have", "ll": "will", "d": "would"}
_NUMBER_PATTERN = re.compile(r"([$£€]?)([0-9]{1,9})(?:(st|nd|rd|th)|:([0-9]{2}))?(%?)")
_UNITS = {"$": "dollars", "£": "pounds", "€": "euros", "%": "percent", "": ""}
_PARADIGMS = (
    "be am are", "a an", "this these", "that those", "i me my mine", "he him his", "she her hers",
    "we us our ours", "they them their theirs", "you your yours", "can could", "will would",
)  # fmt: skip
_LEMMA_BY_FUNCTION_WORD = {word: words.split()[0] for words in _PARADIGMS for word in words.split()}
_NAME_CLASSES = ("bare_name", "country", "language", "weekday", "month")
_NAMES = frozenset().union(*(WORD_CLASSES[name] for name in _NAME_CLASSES)) - {"may", "march", "turkey"}


def expand_contraction(word: str) -> list[str]:
    match = _CONTRACTION_PATTERN.fullmatch(word)
    return [_FULL_FORMS.get(part, part) for part in match.groups() if part] if match else [word]


@lru_cache(maxsize=4096)
def get_spellings(word: str) -> frozenset[str]:
    """Return the spellings of `word` that count as equal, without apostrophes and spaces."""
    stem, _, suffix = word.rpartition("'")
    spellings = {word, "".join(expand_contraction(word))}
    spellings |= {
        stem + full
        for full in {"s": ("is", "has", "us"), "d": ("had",)}.get(suffix, ())
        if stem in WORD_CLASSES["closed"]
    }
    if match := _NUMBER_PATTERN.fullmatch(word.replace(",", "")):
        number = spell_number(int(match[2]), "ordinal" if match[3] else "cardinal")
        number += (spell_number(int(match[4])) if int(match[4] or 0) else "") + _UNITS[match[1] or match[5]]
        spellings |= {number, number.replace(" and ", "")}
    return frozenset(re.sub(r"[' ,-]", "", spelling) for spelling in spellings)


@lru_cache(maxsize=4096)
def get_lemmas(word: str) -> frozenset[str]:
    """Return every possible lemma of `word`, or of its first part if it is a contraction or possessive."""
    word = expand_contraction(word)[0].removesuffix("'s")
    return frozenset({_LEMMA_BY_FUNCTION_WORD.get(word, word), *(lemma for lemma, _ in get_analyses(word))})


def is_derivation(first: str, second: str) -> bool:
    """Return whether two words probably share a root, as "slow" and "slowly" do."""
    length = max(min(len(first), len(second)) - 2, 4)
    return first[:length] == second[:length]


def normalize_case(word: str, is_sentence_initial: bool = False) -> str:
    """Return `word` as it is written inside a sentence: only "I" and names are capitalized."""
    stem = expand_contraction(word.lower().replace("’", "'"))[0].removesuffix("'s")
    if stem == "i" or stem in _NAMES:
        return word[0].upper() + word[1:]
    is_common = is_english_word(stem) or bool(get_analyses(stem))
    return word.lower() if is_sentence_initial and is_common and word[1:] == word[1:].lower() else word
