"""Extracts prices, times, numbers and directions, and checks them against scene facts."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from voice_tutor.nlp.text.lexicon import extract_content_words
from voice_tutor.nlp.text.normalization import NUMBER_PATTERN, get_number_values

Quantity = tuple[str, str]  # (quantity type, value)
_AMOUNT = r"\d+(?:\.\d+)?"
QUANTITY_PATTERNS = [
    (
        "price",
        rf"[$€£¥] ?({_AMOUNT})|\b({_AMOUNT}) (?:dollars?|bucks?|euros?|pounds|yuan|cents?)\b"
        rf"|\b({_AMOUNT}) (?=(?:a|per) (?:night|day|person)\b)",
    ),
    (
        "price",
        r"(?<!feel )(?<!-)(?<!tables )(?<!are you )(?<!you're )(?<!you are )"
        r"\b(free(?! (?:tables?|seats?|time|to|rooms?)\b)|complimentary"
        r"|on the house|no (?:extra )?(?:charge|cost)|costs? nothing|include[sd]?)\b",
    ),
    ("price", r"\b(half price|discount)"),
    (
        "turning",
        r"\b(?:turn|go|(?:take|make) a|(?:on|to) (?:your|the)) (left|right)\b"
        r"(?! (?:away|ahead|now|up|in|place))"
        r"|\b(left|right) (?:onto|turn)\b",
    ),
    ("line", r"\b(red|blue|green|yellow|orange|purple|silver|brown) line\b"),
    (
        "place",
        r"\b(first|second|third|fourth|fifth|sixth|\w+nth|eighth|top|ground|\d+(?:st|nd|rd|th))"
        r" (?:floor|stop)\b",
    ),
    ("number", rf"\b({_AMOUNT}|noon|midnight)\b"),
]
ZERO_PRICE_PREFIXES = ("free", "complimentary", "on the house", "no ", "cost", "include")
_SPELLED_NUMBER = re.compile(rf"\b(?:(a|{NUMBER_PATTERN}) (hundred|thousand)(?: and)? ?)?({NUMBER_PATTERN})?\b")
_UNIT_AFTER_ONE = r" (?:dollar|night|day|week|hour|minute|block|mile|person|o'clock|[ap]\.?m|\w+ty)"
# Words that do not identify the item that a price or time refers to.
GENERIC_WORDS = frozenset(
    re.findall(r"\w+", "around almost nearly now take night day per each tonight today expensive get")
)


@dataclass(frozen=True)
class Claim:
    quantities: frozenset[Quantity]
    words: frozenset[str]
    line_words: frozenset[str]  # content words of the whole source line


def _convert_to_digits(text: str) -> str:
    def convert_match(match: re.Match[str]) -> str:
        if not match[0] or (match[0] == "one" and not re.match(_UNIT_AFTER_ONE, text[match.end() :])):
            return match[0]
        large_part = get_number_values()[match[1]] * (100 if match[2] == "hundred" else 1000) if match[1] else 0
        return f"{large_part + get_number_values().get(match[3], 0)}{' ' * match[0].endswith(' ')}"

    text = re.sub(r"(?<=ty)-|(?<=\d),(?=\d{3})", lambda separator: " " * (separator[0] == "-"), text.lower())
    text = _SPELLED_NUMBER.sub(convert_match, text)
    text = re.sub(r"\b(\d+) dollars? (?:and )?(\d\d)(?: cents)?\b", r"$\1.\2", text)
    text = re.sub(r"\bhalf past (\d+)", r"\1.30", text)
    return re.sub(r"\b(\d\d?)[: ](00|15|30|45|50)\b(?! min)", r"\1.\2", text)


def extract_quantities(text: str) -> frozenset[Quantity]:
    text, quantities = _convert_to_digits(text), set()
    for quantity_type, pattern in QUANTITY_PATTERNS:
        for match in re.finditer(pattern, text):
            value = next(filter(None, match.groups()))
            value = "0" if value.startswith(ZERO_PRICE_PREFIXES) else value
            quantities.add((quantity_type, f"{float(value):g}" if re.fullmatch(_AMOUNT, value) else value))
        text = re.sub(pattern, " ", text)
    return frozenset(quantities)


@lru_cache(maxsize=2048)
def _extract_claims(line: str) -> list[Claim]:
    """Split `line` into claims. A clause with no quantity is joined to the next clause."""
    claims_in_line, pending_text, digit_text = [], "", _convert_to_digits(line)
    for part in re.split(r"[.!?;,] |\n| (?:and|or|but|while) ", digit_text):
        pending_text += f" {part}"
        if quantities := extract_quantities(part):
            claims_in_line.append(
                Claim(quantities, extract_content_words(pending_text), extract_content_words(digit_text))
            )
            pending_text = ""
    return claims_in_line


def _extract_counts(text: str) -> set[tuple[str, str]]:
    """Return (number, unit) pairs; the unit is "" if no content word follows the number."""
    matches = re.findall(rf"(?<![$\d.])({_AMOUNT})(?=((?:[ -][a-z]+){{0,2}}))", _convert_to_digits(text))
    return {
        (f"{float(number):g}", unit)
        for number, following_text in matches
        for unit in extract_content_words(following_text) or [""]
    }


def is_grounded(sentence: str, context: str, facts: Iterable[str], learner_statements: Iterable[str]) -> bool:
    """Return whether each quantity in `sentence` matches the most relevant of `facts`.

    `context` resolves references such as "It's $24". `learner_statements` can support a count, but
    never a price.
    """
    fact_claims = [fact_claim for line in facts for fact_claim in _extract_claims(line)]
    learner_counts = {count for line in learner_statements for count in _extract_counts(line)}
    learner_quantities = {
        ("number", number)
        for number, unit in _extract_counts(sentence)
        if any(
            number == learner_number and (unit == learner_unit or not (unit and learner_unit))
            for learner_number, learner_unit in learner_counts
        )
    }
    context_words = extract_content_words(context)
    return all(
        _has_supporting_fact(quantity, claim, context_words, fact_claims)
        for claim in _extract_claims(sentence)
        for quantity in claim.quantities - learner_quantities
    )


def _has_supporting_fact(
    quantity: Quantity, claim: Claim, context_words: frozenset[str], fact_claims: list[Claim]
) -> bool:
    def compute_relevance(fact: Claim) -> int:
        extended_words = claim.line_words | context_words
        clause_overlap, line_overlap = len(extended_words & fact.words), len(extended_words & fact.line_words)
        return 4 * len(claim.words & fact.words) + 2 * clause_overlap + line_overlap

    same_type_facts = [
        fact for fact in fact_claims if any(quantity_type == quantity[0] for quantity_type, _ in fact.quantities)
    ]
    supporting_facts = [fact for fact in same_type_facts if quantity in fact.quantities]
    if quantity[0] == "price" and (item_words := claim.words - GENERIC_WORDS or context_words - GENERIC_WORDS):
        supporting_facts = [fact for fact in supporting_facts if item_words & fact.line_words]
    best_relevance = max(map(compute_relevance, supporting_facts), default=-1)
    return best_relevance >= bool(claim.words - GENERIC_WORDS) and all(
        compute_relevance(fact) <= best_relevance for fact in same_type_facts
    )
