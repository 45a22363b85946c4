"""Normalizes and tokenizes typed or transcribed text, and detects its polarity."""

import re
import unicodedata
from functools import cache, lru_cache
from typing import Literal

# A Chinese ID number has 18 digits.
MAX_WORD_LENGTH = 30
MAX_DIGIT_COUNT = 20
FILLER_PATTERN = re.compile(r"u+[hr]*m+|u+h+|u+r{2,}|e+[hr]+m*|a+h+m*|m*h+m+|m+h*|huh|ahem|ugh|a+choo")
CHINESE_PATTERN = re.compile(r"[\u3400-\u9fff]+")
_ONES = "one|two|three|four|five|six|seven|eight|nine"
NUMBER_PATTERN = (
    rf"(?:twen|thir|for|fif|six|seven|eigh|nine)ty(?: (?:{_ONES}))?"
    rf"|(?:thir|four|fif|six|seven|eigh|nine)teen|ten|eleven|twelve|{_ONES}"
)
NEGATIONS = {"not", "no", "never", "nothing", "none", "without", "cannot", "nope", "neither"}
_YES = (
    r"yes|yeah|yep|yup|sure|of course(?! not)|certainly(?! not)|ok|okay|all right|alright"
    r"|absolutely(?! not)|definitely(?! not)|exactly|correct|no problem|no worries|that's right"
)
_NO = (
    r"no|nope|nah|not really|not yet|not at all|not a thing|of course not|absolutely not"
    r"|i'm afraid not"
)
_DISCOURSE_MARKERS = r"(?:(?:oh|well|so|sorry|actually|i'm sorry) )*"
_COURTESY_SUFFIX = r"(?: (?:please|thanks|thank you|sir|madam|ma'am|officer|yes|no))*"
POLAR_ANSWER = re.compile(rf"{_DISCOURSE_MARKERS}(?:(?P<yes>{_YES})|(?P<no>{_NO}))\b{_COURTESY_SUFFIX}\b")
SHORT_ANSWER = re.compile(rf"{POLAR_ANSWER.pattern} (?:i|we|it) (?P<verb>am|are|is|do)(?:n't| not)?\b")  # "Yes, I do"
# A trailing hedge is not a clause of its own.
HEDGE = re.compile(r"i (?:think|guess|suppose|believe|hope|mean)")
_MISSING_APOSTROPHE = re.compile(r"\b(do|does|did|is|are|have|has|was|ca|wo|could|would)nt\b")


def normalize_unicode(text: str) -> str:
    """Normalize full-width forms, curly quotes, spacing and control characters."""
    text = unicodedata.normalize("NFKC", re.sub("[‘’`´ʼ]", "'", text))
    text = re.sub(r"([,?!])(?=[A-Za-z])", r"\1 ", text.replace("。", ". ").replace("、", ", "))
    return "".join(character for character in " ".join(text.split()) if character.isprintable()).strip()


@lru_cache(maxsize=1024)
def spell_number(number: int, form: str = "cardinal") -> str:
    from num2words import num2words

    return str(num2words(number, to=form))


@cache
def get_number_values() -> dict[str, int]:
    return {spell_number(number).replace("-", " "): number for number in range(100)} | {"a": 1}


def tokenize_text(text: str) -> list[str]:
    """Return lowercase tokens, with numbers spelled out, no fillers, and "," for punctuation."""
    text = _MISSING_APOSTROPHE.sub(r"\1n't", text.lower())
    text = re.sub(r"\bim\b", "i'm", re.sub(r"\bid like\b", "i'd like", text))
    text = re.sub(r"\b[0-9]{1,2}\b", lambda match: spell_number(int(match[0])), text)
    tokens_with_fillers = re.findall(r"[^\W_]+(?:'[a-z]+)*|[,.;!?]", text)
    tokens_without_fillers = [
        token
        for token in tokens_with_fillers
        if not FILLER_PATTERN.fullmatch(token) or tokens_with_fillers == ["huh", "?"]
    ]
    return ["," if token in ".;!?" else token for token in tokens_without_fillers]


def split_words(text: str) -> list[str]:
    return [token for token in tokenize_text(text) if token != ","]


def normalize_text(text: str) -> str:
    return " ".join(split_words(text))


def is_negation(word: str) -> bool:
    return word in NEGATIONS or word.endswith("n't")


def has_negation(normalized_text: str) -> bool:
    """Ignore affirmative idioms such as "no problem"."""
    normalized_text = re.sub(r"\b(no problem|no worries|not a problem|why not|not bad)\b", "", normalized_text)
    return any(map(is_negation, normalized_text.split()))


def detect_polarity(normalized_text: str) -> Literal["yes", "no"] | None:
    match = POLAR_ANSWER.match(normalized_text)
    if not match:
        return None
    if match["no"]:
        return "no"
    # Chinese speakers use "yes" to confirm a negative: "Yes, I don't have one."
    is_denial = re.match(r" (i|we) (don't|do not|haven't) have\b", normalized_text[match.end() :])
    return None if is_denial else "yes"


def is_bare_yes_or_no(normalized_text: str) -> bool:
    return bool(POLAR_ANSWER.fullmatch(normalized_text))


def is_chinese(text: str) -> bool:
    return bool(CHINESE_PATTERN.search(text))


def is_gibberish(text: str) -> bool:
    """Return whether `text` has an overlong word, or neither a Latin letter nor a short number.

    The embedder reads all of these as its unknown token, which is close to most examples.
    """
    if any(len(word) > MAX_WORD_LENGTH for word in split_words(text)):
        return True
    digit_count = sum(character.isdecimal() for character in text)
    return not re.search("[A-Za-z]", text) and not 0 < digit_count <= MAX_DIGIT_COUNT


def split_clauses(text: str) -> list[str]:
    """Return the clauses that could each be an answer, or [] if there is only one."""
    parts: list[str] = []
    boundary_pattern = r"[.?!;]+ |,? (?:and|but|also) (?=(?:i|we|my|is|are|do|can|could|what|where|how)\b)"
    for part in re.split(rf"{boundary_pattern}|, (?=(?:i|we|my|is|do|can|could|where|how)\b)", text, flags=re.I):
        is_self_repair = re.match(r"(no )?(wait|sorry|i mean|actually) .", normalize_text(part))
        is_hedge = HEDGE.fullmatch(normalize_text(part))
        if parts and (is_self_repair or is_hedge or is_bare_yes_or_no(normalize_text(parts[-1]))):
            parts[-1] += f", {part}"
        elif split_words(part):
            parts.append(part)
    return parts if len(parts) > 1 else []
