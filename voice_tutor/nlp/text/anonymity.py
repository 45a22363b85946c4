"""Decides whether a learner's sentence can be shown to a class without identifying anyone.

Transcripts and typed text are not reliably capitalized, so only words on an allowlist pass.
"""

import re
from collections.abc import Callable

from voice_tutor.nlp.text.lexicon import WORD_CLASSES, get_analyses, is_english_word

MAX_DIGITS = MAX_NUMBER_WORDS = 2
# Model-written: common words that are also given names, chosen English names, or pinyin syllables.
_NAME_HOMOGRAPHS = frozenset(
    """amber angel apple april august autumn baker ban bang bean bell berry bill bin bob brook brown candy carol chance
    cherry chase cliff coco cook cookie crystal daisy dan dawn dean die dong drew eve faith fan fang fox frank gang
    gene ginger glen grace grant green guy happy harry hazel heather holly honey hope hunter iris ivy jack jade jasmine
    jean jerry jimmy joy june king kitty lemon lily long lucky man mango mark mason matt max may melody mike miles
    miller nick olive pan pat patty peach pearl penny peter pin ping rain ran ray rich river rob robin rock rocky rose
    ruby run sally sandy sky smith snow song star stone sue summer sun sunny sunshine tan tang tiger tom victor violet
    ward white winter wolf wood young yuan""".split()  # noqa: SIM905
)
_NAMING_WORDS = frozenset({"name", "names", "named", "called", "surname", "nickname", "mr", "mrs", "ms", "dr"})
_PUBLIC_NAMES = (
    WORD_CLASSES["weekday"]
    | WORD_CLASSES["month"]
    | WORD_CLASSES["language"]
    | WORD_CLASSES["country"]
    | {"i", "ok", "tv"}
) - _NAME_HOMOGRAPHS
_NUMBER_WORDS = WORD_CLASSES["number"] | {"zero", "oh", "double"}
_COMMON_NOUN_MARKERS = {"a", "an", "the"} | WORD_CLASSES["possessive"]
_PLAIN_TEXT_PATTERN = re.compile(r"[A-Za-z0-9 ,.?!'’$:-]*")


def is_anonymous(text: str, known_names: frozenset[str], is_headword: Callable[[str], bool]) -> bool:
    """Return whether `text` has no name and no personal number. `known_names` holds lowercase words of real names."""
    tokens = re.findall(r"[A-Za-z]+(?:'[a-z]+)?|\d+", text.replace("’", "'"))
    words = [token.lower().replace("can't", "can").replace("won't", "will") for token in tokens]
    words = [re.sub(r"n't$|'.*", "", word) for word in words]
    number_word_count = sum(word in _NUMBER_WORDS or word.isdigit() for word in words)
    if not _PLAIN_TEXT_PATTERN.fullmatch(text) or re.search(r"(?i)\bcall (me|him|her) |\w\.\w", text):
        return False
    if sum(map(str.isdigit, text)) > MAX_DIGITS or number_word_count > MAX_NUMBER_WORDS or _NAMING_WORDS & set(words):
        return False

    def is_common_word(index: int, word: str) -> bool:
        if word.isdigit() or word in _PUBLIC_NAMES - known_names:
            return True
        if not tokens[index][1 if index == 0 else 0 :].islower() and tokens[index] != "A":
            return False
        if word in WORD_CLASSES["closed"] - known_names or (not index and word in WORD_CLASSES["subject"]):
            return True
        if word in _NAME_HOMOGRAPHS | known_names and not (index and words[index - 1] in _COMMON_NOUN_MARKERS):
            return False
        lemmas = word, *(lemma for lemma, _ in get_analyses(word))
        return any(is_english_word(lemma) and is_headword(lemma) for lemma in lemmas)

    return all(is_common_word(index, word) for index, word in enumerate(words))
