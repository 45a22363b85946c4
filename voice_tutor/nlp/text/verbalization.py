"""Verbalizes numbers, symbols and abbreviations for TTS, since Piper reads them literally."""

import re
import unicodedata
from collections.abc import Callable

from voice_tutor.nlp.text.abbreviations import INNER_PERIOD, MONTH_PATTERN, expand_abbreviations
from voice_tutor.nlp.text.normalization import spell_number

MONTHS = MONTH_PATTERN.split("|")
CURRENCIES = {
    "$": ("dollar", "dollars", "cent", "cents"),
    "€": ("euro", "euros", "cent", "cents"),
    "£": ("pound", "pounds", "penny", "pence"),
    "¥": ("yuan", "yuan", "fen", "fen"),
}
SYMBOLS = {"&": " and ", "%": " percent", "’": "'", "—": ", ", "–": ", ", "−": "-", "\u2044": "/"}
UNITS = {
    "km": "kilometer", "m": "meter", "cm": "centimeter", "mm": "millimeter", "mi": "mile", "ft": "foot",
    "kg": "kilogram", "g": "gram", "mg": "milligram", "lb": "pound", "lbs": "pound", "oz": "ounce",
    "l": "liter", "L": "liter", "ml": "milliliter", "mL": "milliliter", "tsp": "teaspoon", "tbsp": "tablespoon",
    "h": "hour", "hr": "hour", "hrs": "hour", "min": "minute", "mins": "minute", "sec": "second",
    "mph": "mile per hour", "kph": "kilometer per hour", "m2": "square meter", "MB": "megabyte", "GB": "gigabyte",
    "°C": "degree Celsius", "°F": "degree Fahrenheit", "°": "degree",
}  # fmt: skip
_UNIT = "|".join(UNITS)
_NUMBER = r"\d+(?:,\d{3})*(?:\.\d+)?"
_YEAR = r"(?:1[1-9]|20)\d\d"
# Rejects a number that continues with a decimal part or a counted noun, as in "in 1500 meters".
_NO_QUANTITY = r"\b(?![.,]\d| (?:people|yuan|yen|feet|percent|(?!(?:was|is|has|as|this|his|its)\b)[a-z]+s)\b)"
_RATE_UNIT = "night|day|week|month|year|hour|minute|person|adult|child|guest|room|head|piece|item|bag|kilo|mile|ticket"
_CODE_LABEL = (
    r"\b(?i:zip|postcode|code|pin|passcode|password|account|phone|telephone|mobile|reference|confirmation|ID|"
    r"(?:booking|reservation|order|card|passport|ticket|tracking|tag|policy|member|membership|my|your) number|"
    r"call|dial|(?:call|text|reach) \w+ (?:at|on))(?i: (?:number|code))?(?: is|'s| was| ends in| ending in|:)? "
)


def _verbalize_number(digits: str) -> str:
    digits = digits.replace(",", "")
    if len(digits) > 12 or re.match(r"0\d", digits):
        return _verbalize_digits(digits)
    integer_part, _, fraction = digits.partition(".")
    words = spell_number(int(integer_part)).replace(",", "")
    return f"{words} point {_verbalize_digits(fraction)}" if fraction else words


def _verbalize_digits(digits: str) -> str:
    return " ".join("oh" if digit == "0" else spell_number(int(digit)) for digit in digits if digit.isdigit())


def _verbalize_digit_pairs(digits: str) -> str:
    """For rooms, flights and years: 305 is "three oh five", 1420 is "fourteen twenty"."""
    head, tail = digits[:-2], digits[-2:]
    if not head or digits.endswith("000"):
        return _verbalize_number(digits)
    return f"{_verbalize_number(head)} {'hundred' if tail == '00' else _verbalize_number(tail)}"


def _verbalize_quantity(digits: str, singular: str, plural: str) -> str:
    return f"{_verbalize_number(digits)} {singular if digits == '1' else plural}"


def _verbalize_price(match: re.Match[str]) -> str:
    singular, plural, minor_singular, minor_plural = CURRENCIES[match[1]]
    integer_part, cents = match[2], (match[3] or "").ljust(2, "0").lstrip("0")
    if not cents:
        return _verbalize_quantity(integer_part, singular, plural)
    minor_amount = _verbalize_quantity(cents, minor_singular, minor_plural)
    return (
        minor_amount
        if integer_part == "0"
        else f"{_verbalize_quantity(integer_part, singular, plural)} and {minor_amount}"
    )


def _verbalize_time(match: re.Match[str]) -> str:
    hour, minutes, meridiem = _verbalize_number(str(int(match[1]))), match[2] or "00", match[3]
    if minutes != "00":
        hour += f" {_verbalize_number(minutes)}"
    elif not meridiem:
        hour += " o'clock" if 0 < int(match[1]) <= 12 else " hundred"
    return f"{hour} {meridiem.upper()}M" if meridiem else hour


def _verbalize_ordinal(digits: str) -> str:
    return spell_number(int(digits), "ordinal")


def _verbalize_code(match: re.Match[str]) -> str:
    letters = "-".join(match[2] or "")
    separator = "-" if letters == "A" else " "  # the hyphen distinguishes the letter from the article
    return f"{match[1] or ''}{letters}{separator}{_verbalize_digit_pairs(match[3])} {match[4] or ''}"


def _spell_code(code: str) -> str:
    """Read `code` character by character, with a comma between its groups."""
    groups = (re.findall(r"[A-Z]+|\d+", group) for group in re.findall(r"\w+", code))
    words = ", ".join(" ".join(_verbalize_digits(run) or "-".join(run) for run in runs) for runs in groups)
    return ("plus " if code.startswith("+") else "") + re.sub(r"^A ", "A-", words)


def _verbalize_year(digits: str) -> str:
    return spell_number(int(digits), "year" if len(digits) == 4 else "cardinal")


def _rewrite_numeric_date(match: re.Match[str]) -> str:
    """Name the month in "25/12/2026" or "12/25/2026". If the field order is ambiguous, keep the numbers."""
    month, day = sorted((int(match[1]), int(match[2])))
    if 1 <= month <= 12 < day <= 31:
        return f"{MONTHS[month - 1]} {day}, {match[3]}"
    return f"{match[1]}, {match[2]}, {_verbalize_year(match[3])}"


def _verbalize_measurement(match: re.Match[str]) -> str:
    article, digits, unit = match[1] or "", match[2], UNITS[match[3]]
    plural = "feet" if unit == "foot" else re.sub(r"^(?:square )?\w+", r"\g<0>s", unit)
    return article + _verbalize_quantity(digits, unit, unit if article else plural)  # "a five kilometer walk"


def _verbalize_fraction(match: re.Match[str]) -> str:
    whole, numerator, denominator, unit = match[1], int(match[2]), int(match[3]), match[4]
    following_text = match.string[match.end() :]
    is_date = not unit and re.search(r"\b(?i:on|until|since) $", match.string[: match.start()])
    if numerator >= denominator or is_date or re.match(" (?:stars|points)", following_text):
        return match[0]
    name = {2: "half", 4: "quarter"}.get(denominator) or _verbalize_ordinal(match[3])
    words = f"{numerator} {name}s" if numerator > 1 else f"{'an' if denominator == 8 else 'a'} {name}"
    unit = UNITS.get(unit, unit)
    if whole:
        return f"{whole} and {words}" + (f" {unit.removesuffix('s')}s" if unit else "")
    article = f"{'an' if unit in ('hour', 'ounce', 'inch') else 'a'} {unit}" if unit else ""
    if denominator == 2:
        return f"half {article}" if unit or re.match(" [a-z]", following_text) else "one half"
    return f"{words} of {article}" if unit or re.match(r" (?:an?|the)\b", following_text) else words


_RULES: list[tuple[str, Callable[[re.Match[str]], str]]] = [
    (r"\bWi-?Fi\b", lambda _: "why-fye"),
    (r"\b24/7\b", lambda _: "twenty-four seven"),
    (r"\b(\d\d?)/(\d\d?)/((?:19|20)\d\d)\b", _rewrite_numeric_date),
    (r"\band/or\b", lambda _: "and or"),
    (r"\bw/(o\b)?", lambda match: "without" if match[1] else "with "),
    (
        rf"(\d(?: ?[A-Za-z]+)?) ?/ ?({_RATE_UNIT}|{_UNIT})\b(?:/({_RATE_UNIT})\b)?",
        lambda match: " per ".join([match[1], UNITS.get(match[2], match[2]), *filter(None, [match[3]])]),
    ),
    (
        rf"(?<![\d/.])(?:(\d+) +)?([1-9])/([2-68]|10)\b(?!/)(?: ({_UNIT}|cups?|tablets?|miles?|hours?|inch)\b)?",
        _verbalize_fraction,
    ),
    (r"(?<=\d)/(?=(?:5|10|100)\b(?!/))", lambda _: " out of "),
    (
        r"(?:(?<=\d)|(?<=[\d ][apAP][mM])|(?<=[ap]\.m\.))(?: - |-)(?=[$€£¥]|\d\d?(?::\d\d| ?[apAP]\.?[mM]\b))",
        lambda _: " to ",
    ),
    (r"(?<![\w.°-])-(?=[$€£¥]?\d)", lambda _: "minus "),
    (r"([$€£¥]) ?(\d+(?:,\d{3})*)(?:\.(\d\d?)\b)?", _verbalize_price),
    # A full stop after "a.m." stays only where it also ends the sentence.
    (rf"\b(\d\d?)(?:[:.](\d\d))? ?([apAP])\.?[mM]\b{INNER_PERIOD}", _verbalize_time),
    (r"\b(\d\d?):(\d\d)\b()", _verbalize_time),
    (r"\b(\d{4})-(0[1-9]|1[0-2])-(\d\d)\b", lambda match: f"{MONTHS[int(match[2]) - 1]} {int(match[3])}, {match[1]}"),
    (
        rf"\b({MONTH_PATTERN}) (\d\d?)-(\d\d?)\b",
        lambda match: f"{match[1]} {match[2]} to {_verbalize_ordinal(match[3])}",
    ),
    (
        rf"\b(?:the )?(\d\d?)-(?=\d\d? (?:{MONTH_PATTERN})\b)",
        lambda match: f"the {_verbalize_ordinal(match[1])} to ",
    ),
    (
        rf"\b((?:{MONTH_PATTERN})(?: \d\d?\w*)?,? )({_YEAR})\b",
        lambda match: match[1] + _verbalize_year(match[2]),
    ),
    (rf"\b({MONTH_PATTERN}) (\d\d?)(?:st|nd|rd|th)?\b", lambda match: f"{match[1]} {_verbalize_ordinal(match[2])}"),
    (
        rf"\b(?:the )?(\d\d?)\w* (?:of )?({MONTH_PATTERN})\b",
        lambda match: f"the {_verbalize_ordinal(match[1])} of {match[2]}",
    ),
    (r"\b(\d{1,4})(?:st|nd|rd|th)\b", lambda match: _verbalize_ordinal(match[1])),
    (
        rf"({_CODE_LABEL})((?:[A-Z]{{1,4}}[- ]?)?\+?\d{{3,}}(?:[- ]\d{{3,}})*){_NO_QUANTITY}",
        lambda match: match[1] + _spell_code(match[2]),
    ),
    (r"(?<=, [A-Z]{2} )\d{5}(?:-\d{4})?\b|(?<=number )\d{5,}\b", lambda match: _spell_code(match[0])),
    (
        rf"\b((?i:from|between) |(?=\d+-))((?:1[89]|20)\d\d)(-| to | and )((?:19|20)\d\d){_NO_QUANTITY}",
        lambda match: (
            f"{match[1]}{_verbalize_year(match[2])}{match[3].replace('-', ' to ')}{_verbalize_year(match[4])}"
        ),
    ),
    (
        rf"\b((?i:in|since|from|until|till|by|before|after|year|year is|of|early|late) )({_YEAR}){_NO_QUANTITY}",
        lambda match: match[1] + _verbalize_year(match[2]),
    ),
    (
        r"\b((?:1\d|20)\d0|[2-9]0)'?s\b",
        lambda match: re.sub("y$", "ie", _verbalize_year(match[1])) + "s",
    ),
    # Phone numbers, unlabelled digit strings, and codes that mix letters and digits.
    (
        r"(?<![\w.,])(?:\+\d{1,3}(?:[ -]?\d{2,}){2,}|\(\d{3,4}\) ?\d{3,4}[ -]\d{4}|\d{3,4}(?: \d{3,4})* \d{4}"
        r"|1[3-9]\d{9}|[1-9]\d{6,}(?<!000)|[A-Z]{1,4}-\d{4,}"
        r"|(?![A-Z]{1,3}\d{1,4}[A-Z]?\b|\d+[A-Z]+\b)(?=[A-Z]*\d)(?=\d*[A-Z])[A-Z\d]{4,})\b",
        lambda match: _spell_code(match[0]),
    ),
    (
        r"\b((?i:room|flight|gate|bus|number|route|line|seat|suite|extension)(?: number)?"
        r"(?: is|:)? )(?:([A-Z]{1,3}) ?)?(\d{1,4})([A-Z])?\b(?![.,]\d)",
        _verbalize_code,
    ),
    (r"\b()([A-Z]{1,3})(\d{1,4})([A-Z])?\b", _verbalize_code),
    (r"\b(?!\d+0-\d+0\b(?!-))(?:1-)?\d{3,4}(?:-\d{3,4})+\b", lambda match: _spell_code(match[0])),
    (r"(?<=\d)-(?=\d)", lambda _: " to "),
    (rf"\b([Aa]n? )?({_NUMBER})[ -]?({_UNIT})(?![\w'-])", _verbalize_measurement),
    (
        r"\b([1-9]\d\d\d?)(?= (?:[A-Z]\w+ )+(?:Street|Avenue|Road|Drive|Lane|Boulevard)\b)",
        lambda match: _verbalize_digit_pairs(match[1]),
    ),
    (_NUMBER, lambda match: f" {_verbalize_number(match[0])} "),
]


def verbalize_sentences(text: str) -> list[str]:
    """Verbalize `text` and split it into sentences. Drops emoji, Chinese and other symbols."""
    text = re.sub("(?=[¼-¾⅓-⅞])", " ", text).replace("º", "°")  # NFKD would turn "1½" into "11/2"
    text = "".join(
        character for character in unicodedata.normalize("NFKD", text) if not unicodedata.combining(character)
    )
    text = re.sub(r"(?<=[\w.])–(?=[A-Z])|–(?=[\d$€£¥])|(?<=\d) – (?=\d)", "-", text)  # a range or a minus sign
    for symbol, words in SYMBOLS.items():
        text = text.replace(symbol, words)
    text = expand_abbreviations(" ".join(text.split()))
    for pattern, verbalize in _RULES:
        text = re.sub(pattern, verbalize, text, flags=re.ASCII)
    # Dropping brackets also keeps text out of Piper's [[raw phoneme]] syntax.
    text = " ".join(re.sub(r"[^A-Za-z'.,!?:;-]", " ", text).split())
    text = re.sub(r" (?=[.,!?:;-])", "", text)
    return [part for part in re.split(r"(?<=[.!?]) ", text) if re.search("[A-Za-z]", part)]
