"""Extracts slot values from an answer: choices, numbers, durations and names."""

import re
from functools import cache

from voice_tutor.domain.scene import SlotDefinition
from voice_tutor.nlp.nlu.quantities import PERSON_PATTERN, count_days, count_people
from voice_tutor.nlp.text.lexicon import COUNTRY_BY_NATIONALITY, WORD_CLASSES, is_english_word
from voice_tutor.nlp.text.normalization import (
    NUMBER_PATTERN,
    get_number_values,
    is_negation,
    normalize_text,
    spell_number,
    tokenize_text,
)

# Units that show that a number is not the slot's value: "for seven o'clock", "two weeks".
_OTHER_UNIT = (
    r" (?:o'clock|p ?m|a ?m|thirty|fifteen|forty|hundred|thousand|dollars?|(?:night|day|week|month"
    r"|year|hour|minute|room|bed|adult|kid)s?|child|children|people|persons?)\b"
)
_DURATION = rf"(half a|a couple of|a few|a|{NUMBER_PATTERN})( and a half)? (day|night|week|month|year)s?( and a half)?"
_REVISION_MARKER = re.compile(
    r"^ $|\b(no|not|sorry|wait|mean|actually|but|so|instead|then|maybe|rather|or|make|change|now|ok|okay)\b"
)
_REPLACEMENT_MARKER = re.compile(r"\b(wait|actually)( ,)? (maybe|make it|how about)\b")
_LIST_MARKER = re.compile(
    r"\b(and|(?:s?he|my \w+)(?:'ll| wants?| will| would| likes?))\b"
)  # a second person's order too
NEGATION_WINDOW_WORDS = 4
_NEGATION_BOUNDARIES = {",", "but", "so", "just", "only", "i", "i'll", "i'd", "we", "please", "give"}
_NAME_INTRODUCTION = re.compile(
    r"\b(?:(?P<sure>(?:my|the) (?:\w+ )?name(?: is|'s)?|under the name(?: of)?|in the name of"
    r"|call me)|under|i am|i'm|this is|it's|it is) (?P<name>[^\W\d_][\w' -]*)",
    re.IGNORECASE,
)
_NAME_TERMINATORS = {"and", "i", "for", "from", "with", "please", "thanks", "thank", "sir", "here", "is"}
MAX_NAME_WORDS = 4
Span = tuple[int, int, str]  # start, end, value


def extract_slot(slot: SlotDefinition, text: str, is_requested: bool) -> str | None:
    """Return the first value from `extract_values`."""
    return next(iter(extract_values(slot, text, is_requested)), None)


def extract_values(slot: SlotDefinition, text: str, is_requested: bool) -> dict[str, int]:
    """Return the non-negated value of `slot` in `text`, with its number. A self-correction wins.

    `is_requested` means that the tutor asked for this slot, so a bare number or name counts.
    A slot with prices may have several values, each with the quantity that was ordered.
    """
    if slot.kind == "name":
        return dict.fromkeys(filter(None, [_extract_name(text, is_requested)]), 1)
    tokenized_text = " ".join(tokenize_text(text))
    spans = [
        span
        for span in find_value_spans(slot, tokenized_text, is_requested)
        if not _is_negated(tokenized_text[: span[0]].split(), slot)
    ]
    if not spans:
        return {}
    is_list = spans[0][2] != spans[-1][2] and _LIST_MARKER.search(tokenized_text[spans[0][0] : spans[-1][0]])
    if (
        spans[0][2] != spans[-1][2]
        and re.search(r"\bor\b", tokenized_text[spans[-2][1] : spans[-1][0]])
        and slot.prices
    ):
        return {}  # the learner has not chosen yet
    chosen = spans[0]
    for span in spans[1:]:  # a later value without a marker is only mentioned, as in "Tea, because coffee is bitter"
        chosen = span if _REVISION_MARKER.search(tokenized_text[chosen[1] : span[0]]) else chosen
    if _REPLACEMENT_MARKER.search(tokenized_text[spans[-1][1] :]):
        return {}  # the learner has withdrawn it for a value that the slot lacks
    if slot.prices:
        return {value: _parse_quantity(tokenized_text[:start]) for start, _, value in (spans if is_list else [chosen])}
    value = chosen[2]
    number = get_number_values().get(value.split()[0].replace("-", " "), 1) if slot.kind == "number" else 1
    return {} if is_list else {value: number}  # no value is better than a partial one


def find_value_spans(slot: SlotDefinition, tokenized_text: str, is_requested: bool) -> list[Span]:
    """Return the values in `tokenized_text` in order, negated or not, except those inside a longer match."""
    finder = {"choice": _find_choices, "number": _find_numbers, "duration": _find_durations}[slot.kind]
    spans = finder(slot, tokenized_text, is_requested)
    return sorted(
        (start, end, value)
        for start, end, value in spans
        if value  # an unnamed option only masks its phrases
        and not any(
            other_start <= start and end <= other_end and other_end - other_start > end - start
            for other_start, other_end, _ in spans
        )
    )


def _parse_quantity(preceding_text: str) -> int:
    match = re.search(rf"\b({NUMBER_PATTERN})(?: (?!and\b|the\b|an?\b)\w+){{0,2}} $", preceding_text)
    is_label = match and re.search(r"\b(size|number|an?|age|i'm|am) $", preceding_text[: match.start()])
    is_other_number = is_label or (match and re.match(_OTHER_UNIT, preceding_text[match.end(1) :]))
    return get_number_values()[match[1]] if match and not is_other_number else 1


def _is_negated(preceding_tokens: list[str], slot: SlotDefinition) -> bool:
    if re.search(
        r"\b(instead of|rather than|allergic to|anything but|except)( the| an?)?$", " ".join(preceding_tokens)
    ):
        return True
    for distance, word in enumerate(reversed(preceding_tokens[-NEGATION_WINDOW_WORDS:])):
        if word in _NEGATION_BOUNDARIES:
            return False
        if word == "no":  # "no fish", but not an unpunctuated "no the fish" or "no two nights"
            return slot.kind == "choice" and distance == 0
        if is_negation(word):
            return True
    return False


@cache
def _compile_phrase(phrase: str) -> re.Pattern[str]:
    parts = [f"({NUMBER_PATTERN})" if part == "#" else re.escape(normalize_text(part)) for part in phrase.split()]
    return re.compile(rf"\b{' '.join(parts)}(?:e?s)?\b")


def _find_choices(slot: SlotDefinition, tokenized_text: str, is_requested: bool) -> list[Span]:
    return [
        (*match.span(), option)
        for option, phrases in slot.options.items()
        for phrase in phrases
        for match in _compile_phrase(phrase).finditer(tokenized_text)
    ]


def _find_numbers(slot: SlotDefinition, tokenized_text: str, is_requested: bool) -> list[Span]:
    singular, plural = slot.unit
    compute_count = {"people": count_people, "nights": count_days, "days": count_days}.get(plural)
    if (
        compute_count
        and (total := compute_count(tokenized_text))
        and (is_requested or (plural == "people" and " with " not in tokenized_text))
    ):
        return [(0, len(tokenized_text), f"{spell_number(total)} {singular if total == 1 else plural}")]
    counts = [
        (*match.span(), spell_number(count))
        for phrase, count in slot.phrases.items()
        for match in _compile_phrase(phrase).finditer(tokenized_text)
        if not re.search(r"\b(and|with|plus) (my|our|the)\b", tokenized_text[match.end() :])
    ]
    counts += [
        (*match.span(), match[1])
        for cue in [f"# {singular}", f"# {plural}", *slot.cues]
        for match in _compile_phrase(cue).finditer(tokenized_text)
        if not (cue.endswith("#") and re.match(_OTHER_UNIT, tokenized_text[match.end() :]))
    ]
    if len(re.findall(rf"\b(?:{NUMBER_PATTERN})\b", tokenized_text)) > 1 and " and " in tokenized_text:
        counts = [count for count in counts if not is_requested]  # "two adults and two children"
    elif is_requested and (not counts or re.search(r"\b(not|mean|sorry)\b", tokenized_text)):
        bare_number_pattern = (
            rf"(?<!\bat )(?<!\bthis )(?<!\bthat )\b({NUMBER_PATTERN})\b(?!{_OTHER_UNIT}| {PERSON_PATTERN})"
        )
        counts += [
            (*match.span(), match[1])
            for match in re.finditer(bare_number_pattern, tokenized_text)
            if not WORD_CLASSES["month"].intersection(tokenized_text[: match.start()].split()[-1:])  # a date
        ]
    return [
        (start, end, f"{count.replace(' ', '-')} {singular if count == 'one' else plural}")
        for start, end, count in counts
    ]


def _find_durations(slot: SlotDefinition, tokenized_text: str, is_requested: bool) -> list[Span]:
    spans = []
    for match in re.finditer(rf"\b{_DURATION}\b(?! (?:ago|old|later))", tokenized_text):
        count, half, unit, final_half = match[1], match[2] or "", match[3], match[4] or ""
        is_singular = count in ("a", "one", "half a") and not half
        count = re.sub(r"(?<=ty) ", "-", count)
        spans.append((*match.span(), f"{count}{half} {unit}{'' if is_singular else 's'}{final_half}"))
    if not spans and is_requested and (day_count := count_days(tokenized_text)):
        return [(0, len(tokenized_text), f"{spell_number(day_count)} day{'s' * (day_count > 1)}")]
    is_range = re.search(rf"\b(?:{NUMBER_PATTERN}) (?:or|to) (?:{NUMBER_PATTERN})\b", tokenized_text)
    is_sum = re.search(r"\b(and(?! a half)|then|another)\b", tokenized_text) and (
        len(spans) > 1 or "another" in tokenized_text
    )
    return [] if is_range or is_sum else spans


def _extract_name(text: str, is_requested: bool) -> str | None:
    text = re.sub(r"(?i)\b(Mr|Mrs|Ms|Dr)\.? ", r"\1_", text)  # a title's full stop does not end the name
    text = re.sub(r"\b([A-Z]\w+(?: [A-Z]\w+)?) is my (?:\w+ )?(?:sur)?name", r"my name is \1", text)
    for match in sorted(_NAME_INTRODUCTION.finditer(text), key=lambda match: not match["sure"]):
        name = _extract_leading_name(match["name"], is_explicit=bool(match["sure"]))
        # "I'm Wen" and "This is Zhao" introduce the speaker, but "It's Monday" and "I'm Ready" do not.
        is_introduction = match[0].lower().startswith(("i am", "i'm", "this is")) and match["name"][0].isupper()
        is_name_like = is_introduction and name and not all(map(is_english_word, name.split()))
        if name and (is_requested or match["sure"] or is_name_like or match[0].lower().startswith("under")):
            return name
    bare_name_match = re.fullmatch(r"(?:(?:yes|sure|ok|okay|oh|um|uh)\W+)*([^\W\d_][\w' -]*)(?:[,.!].*)?", text, re.I)
    if is_requested and bare_name_match and len(bare_name_match[1].split()) <= MAX_NAME_WORDS:
        name = _extract_leading_name(bare_name_match[1], is_explicit=False)
        is_full_match = name and len(name.split()) == len(bare_name_match[1].split())
        return (
            name if is_full_match and (" " in bare_name_match[1] or not is_english_word(bare_name_match[1])) else None
        )
    return None


def _extract_leading_name(text: str, is_explicit: bool) -> str | None:
    """Dictionary words count as a name only if capitalized or `is_explicit` ("my name is")."""
    parts: list[str] = []
    for word in text.split()[:MAX_NAME_WORDS]:
        is_common_word = is_english_word(word.split("'")[0]) and not word[0].isupper()
        is_nationality = word.lower() in COUNTRY_BY_NATIONALITY
        if (
            word.lower() in _NAME_TERMINATORS
            or is_nationality
            or (is_common_word and not (is_explicit and len(parts) < 2))
        ):
            break
        parts.append(word.capitalize() if word.islower() or word.isupper() else word)
    return " ".join(parts).replace("_", ". ") or None
