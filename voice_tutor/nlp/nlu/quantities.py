"""Works out numbers that a learner gives as a sum or a range. Each function takes the output of `tokenize_text`."""

import calendar
import re

from voice_tutor.nlp.text.normalization import NUMBER_PATTERN, get_number_values, spell_number

_SINGULAR_PERSON = (
    r"adult|child|kid|baby|son|daughter|boy|girl|wife|husband|partner|girlfriend|boyfriend|friend|colleague|coworker"
    r"|classmate|student|boss|client|mother|father|mom|mum|dad|brother|sister|cousin|uncle|aunt|parent|grandparent"
    r"|grandmother|grandfather|grandson|granddaughter|couple(?! of)|other"
)
PERSON_PATTERN = rf"(?:(?:{_SINGULAR_PERSON})s?|children|family)\b"
_GROUP = re.compile(
    rf"\b(?:(?P<number>{NUMBER_PATTERN}) (?:of )?)?(?:(?:an?|my|our|his|her|more|other|old|young|little|small) )*"
    rf"(?P<noun>{PERSON_PATTERN})(?!'| (?:discount|card|id|price|seat|menu))"
)
_SPEAKER = re.compile(
    r"\b(?:(?:me|i|myself) (?:, .* )?(?:and|plus) |(?:and|plus) (?:me|i|myself)\b(?! \w)|and i (?:are|both)"
    rf"|with (?:\w+ ){{0,3}}{PERSON_PATTERN})"
)
_STATED_TOTAL = re.compile(
    rf"\b(?:so (?:that's |it's )?|total(?:ly| of| is)? )({NUMBER_PATTERN})\b"
    rf"|\b({NUMBER_PATTERN}) (?:of us|people|persons?|tickets|in total|in all|altogether)\b"
)
_WEEKDAYS = "monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"
MAX_COUNT = 99


def count_people(tokenized_text: str) -> int | None:
    """Return the size of a party that is listed, as in "me and three friends". None if none is, or it is uncertain."""
    groups, numbers = list(_GROUP.finditer(tokenized_text)), get_number_values()
    if not groups:
        return None
    if totals := _STATED_TOTAL.findall(tokenized_text):
        return None if re.search(r"\b(and|plus) (\w+ )?(more|other)", tokenized_text) else numbers["".join(totals[-1])]
    count = 0
    for group in groups:
        noun = group["noun"]
        is_plural = noun in ("children", "family") or (noun.endswith("s") and noun != "boss")
        if is_plural and not (group["number"] or noun.endswith("parents")):
            return None
        count += numbers.get(group["number"], 1 + is_plural) * (2 if noun.startswith("couple") else 1)
    if " more " in groups[-1][0] and (
        first := re.search(rf"\bfor ({NUMBER_PATTERN})\b", tokenized_text[: groups[0].start()])
    ):
        count += numbers[first[1]]
    elif re.search(rf"\bfor ({NUMBER_PATTERN})\b(?! {PERSON_PATTERN})", tokenized_text):
        return None  # the list only explains that number
    elif not groups[0]["noun"].startswith(("adult", "couple")):  # which would include the speaker
        if not _SPEAKER.search(tokenized_text):
            return None
        count += 1
    return count if count <= MAX_COUNT else None


def count_days(tokenized_text: str) -> int | None:
    """Return the length of a range such as "Monday to Thursday" or "from the 3rd to the 6th", or None."""
    text = re.sub(r"\b(\d\d?)(?:st|nd|rd|th)\b", lambda match: spell_number(int(match[1]), "ordinal"), tokenized_text)
    dates = tuple(spell_number(day, "ordinal").replace("-", " ") for day in range(1, 32))
    month_count = sum(month.lower() in text.split() for month in calendar.month_name)
    for names in _WEEKDAYS, dates:
        name = "|".join(reversed(names))
        if match := re.search(
            rf"\b({name})(?: \w+){{0,2}}? (?:to|until|till) (?:the )?({name})\b", text.replace("-", " ")
        ):
            day_count = names.index(match[2]) - names.index(match[1])
            day_count = day_count % 7 if names is _WEEKDAYS else day_count * (month_count < 2)
            return day_count if day_count > 0 else None
    return None
