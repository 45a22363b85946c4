"""Expands abbreviated titles, addresses, weekdays and months for verbalization."""

import re

from voice_tutor.nlp.text.lexicon import WORD_CLASSES

MONTH_PATTERN = "January|February|March|April|May|June|July|August|September|October|November|December"
WEEKDAY_PATTERN = "Monday|Tuesday|Wednesday|Thursday|Friday|Saturday|Sunday"
_CALENDAR_NAMES = {name[:3]: name for name in f"{MONTH_PATTERN}|{WEEKDAY_PATTERN}".split("|")}
_CALENDAR_ABBREVIATION = "|".join(["Sept", "Tues", "Weds", "Thurs?", *_CALENDAR_NAMES])
_CALENDAR_NAME = rf"\b(?:{MONTH_PATTERN}|{WEEKDAY_PATTERN}|{_CALENDAR_ABBREVIATION})\b"
_CALENDAR_SEPARATOR = r"\.?(?: ?[-/&,] ?| (?:(?:to|and|or|through) )?)"
# Abbreviations that are always followed by another word, so that their period never ends a sentence.
_PREFIXES = {
    "Mr": "Mister", "Mrs": "Missus", "Ms": "Miz", "Dr": "Doctor", "Prof": "Professor", "Mt": "Mount",
    "approx": "approximately", "Approx": "Approximately", "vs": "versus", "e.g": "for example", "i.e": "that is",
}  # fmt: skip
_SUFFIXES = {
    "St": "Street", "Ave": "Avenue", "Rd": "Road", "Blvd": "Boulevard", "Ln": "Lane", "Sq": "Square", "Pl": "Place",
    "Ct": "Court", "Hwy": "Highway", "Apt": "Apartment", "Bldg": "Building", "Rm": "Room", "Dept": "Department",
    "Jr": "Junior", "Sr": "Senior", "Ltd": "Limited", "Tel": "Telephone", "Ext": "Extension", "ext": "extension",
    "etc": "et cetera",
}  # fmt: skip
_NON_NAMES = WORD_CLASSES["closed"] | WORD_CLASSES["weekday"] | {"visit", "take", "see", "try", "ask", "call", "mount"}
INNER_PERIOD = r"(?:\.(?! [A-Z]|\s*$))?"  # an abbreviation's period, unless it also ends the sentence


def _expand_saint_or_drive(match: re.Match[str]) -> str:
    """Resolve "St." and "Dr." from the adjacent words. "Street" and "Doctor" are left to later rules."""
    previous_word, abbreviation, period = match[1] or "", match[2], match[3]
    follows_name = bool(re.match(r"[A-Z]|\d+[a-z]", previous_word)) and previous_word.lower().strip() not in _NON_NAMES
    precedes_name = re.match(r" [A-Z]", match.string[match.end() :])
    if abbreviation == "St":
        return f"{previous_word}Saint" if precedes_name and not follows_name else match[0]
    is_address = re.search(r"(?:\d|\b(?:on|at|onto|along|to)) (?:[A-Z]\w+ )?$", match.string[: match.start()])
    if follows_name and (is_address or not precedes_name):
        return f"{previous_word}Drive{period if precedes_name or match.end() == len(match.string) else ''}"
    return match[0]


def _expand_calendar_name(match: re.Match[str]) -> str:
    """Expand a weekday or month. One that is also a word or a name ("Sun", "Jan") needs a date context."""
    before, after = match.string[: match.start()], match.string[match.end(1) :]
    has_date_context = (
        re.match(rf"\.? \d|{_CALENDAR_SEPARATOR}{_CALENDAR_NAME}", after)
        or re.search(rf"(?:\d(?:st|nd|rd|th)?(?: of)? |{_CALENDAR_NAME}{_CALENDAR_SEPARATOR})$", before)
        or re.search(r"\b(?i:on|in|every|next|last|until|since|closed|open) $", before)
    )
    is_name = re.match(rf" (?!{_CALENDAR_NAME})[A-Z]", after)
    if match[1] in ("Mon", "Wed", "Sat", "Sun", "Jan", "Mar", "May", "Jun") and (is_name or not has_date_context):
        return match[0]
    return match[0] if match[1] == "May" else _CALENDAR_NAMES[match[1][:3]]


def expand_abbreviations(text: str) -> str:
    """Return `text` with its abbreviations expanded. A period is kept only where it ends a sentence."""
    text = re.sub(r"\b(\w+ )?(St|Dr)\b(\.?)", _expand_saint_or_drive, text)
    text = re.sub(rf"\b({'|'.join(map(re.escape, _PREFIXES))})\b\.?", lambda match: _PREFIXES[match[1]], text)
    text = re.sub(rf"\b({'|'.join(_SUFFIXES)})\b(?! Aviv){INNER_PERIOD}", lambda match: _SUFFIXES[match[1]], text)
    # "No. 4" is a number, but "No. 4 is too many" and "No. 2 nights" may be refusals.
    text = re.sub(r"(?<=\w )[Nn]o\. ?(?=\d)|\bNo\.(?=\d)|\bNo\. (?=\d+ (?:[A-Z]|bus\b))|# ?(?=\d)", "number ", text)
    text = re.sub(
        rf"\b({_CALENDAR_ABBREVIATION})\b(?:\.(?= {_CALENDAR_NAME})|{INNER_PERIOD})", _expand_calendar_name, text
    )
    text = re.sub(rf"({_CALENDAR_NAME}) ?/ ?(?={_CALENDAR_NAME})", r"\1 or ", text)
    return re.sub(rf"({_CALENDAR_NAME}(?: \d\d?)?) ?- ?(?={_CALENDAR_NAME})", r"\1 to ", text)
