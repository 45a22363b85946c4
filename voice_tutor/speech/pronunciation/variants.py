"""Lists the typical mispronunciations of a word, as edits of its phones."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from voice_tutor.domain.pronunciation_advice import SOUNDS
from voice_tutor.speech.pronunciation.g2p import STRESS_SUFFIX, VOWELS, strip_stress

# Function words that native speakers also reduce.
UNSTRESSED_WORDS = {"the", "and", "for", "are", "was", "our", "you", "your", "can", "has", "had", "have"}
MIN_WORD_LETTERS = 3
# Error kind -> expected phone -> the phones that learners substitute.
SUBSTITUTIONS = {
    "th": {"TH": "S F T", "DH": "D Z"},
    "v_w": {"V": "W F B", "W": "V"},
    "l_n_r": {"L": "N R", "N": "L", "R": "L W"},
    "vowel_length": {"IY": "IH", "IH": "IY", "UW": "UH", "UH": "UW"},
    "other_sound": {"SH": "S", "EH": "AE EY IH", "AE": "EH", "EY": "EH"},
}
ERROR_KINDS = [*SUBSTITUTIONS, "ending", "added_vowel", "silent_letter", "stress"]
# (spelling pattern, the phone of the silent letter, adjacent phones, 0 to insert before one or 1 after)
SILENT_LETTERS = [
    ("al[mfk]|ould$|olk", "L", "M F K D", 0),
    ("eipt", "P", "T", 0),
    ("^a?isl", "Z", "L AH", 0),
    ("bt", "B", "T", 0),
    ("mb(s|ed|ers?|ing)?$", "B", "M", 1),
    ("[ai]st(en|le)", "T", "S", 1),
    ("^kn", "K", "N", 0),
    ("^(hour|honest|honou?r)", "HH", "AW1 AA1", 0),
    ("ign(s|ed|ers?|ing)?$", "G", "N", 0),
    ("answ|sword", "W", "S", 1),
    ("^wedn", "D", "N", 0),
]
OBSTRUENTS = {"P", "B", "T", "D", "K", "G", "F", "V", "S", "Z", "TH", "SH", "CH", "JH"}
# A final consonant merges with a following consonant of its group, as in "bad day".
MERGING_GROUPS = [{"T", "D", "TH", "DH", "CH", "JH"}, {"S", "Z", "SH"}, {"P", "B"}, {"K", "G"}, {"F", "V"}]


@dataclass(frozen=True)
class Variant:
    """The mispronunciation that replaces a word's `phones[start:end]` with `replacement`."""

    kind: str  # one of `ERROR_KINDS`
    start: int
    end: int
    replacement: tuple[str, ...]

    def apply_to(self, phones: list[str]) -> list[str]:
        return [*phones[: self.start], *self.replacement, *phones[self.end :]]

    def describe_error(self, phones: list[str]) -> tuple[str, str, str]:
        """Return the `sound`, `expected` and `heard_as` of a `ScoredWord` whose correct phones are `phones`."""
        if self.kind == "stress":
            return self.kind, _find_stressed_syllable(phones), _find_stressed_syllable(self.apply_to(phones))
        expected, heard = (
            " ".join(map(strip_stress, part)) for part in (phones[self.start : self.end], self.replacement)
        )
        if self.kind == "silent_letter":
            return self.kind, "", "S" if heard == "Z" else heard[0]
        return SOUNDS[expected][0] if self.kind in SUBSTITUTIONS else self.kind, expected, heard


def _find_stressed_syllable(phones: list[str]) -> str:
    return str([phone.endswith(STRESS_SUFFIX) for phone in phones if _is_vowel(phone)].index(True) + 1)


def list_variants(words: list[str], phones_by_word: list[list[str]]) -> list[list[Variant]]:
    """Return the variants of each of the lowercase `words`, except those that native speakers also produce."""
    next_phones = [*(phones[0] for phones in phones_by_word[1:]), ""]
    return [
        []
        if len(word) < MIN_WORD_LETTERS or word in UNSTRESSED_WORDS or " " in word
        else [
            *_iter_substitutions(phones),
            *_iter_ending_errors(phones, next_phone),
            *_iter_spoken_silent_letters(word, phones),
            *_iter_stress_shifts(phones),
        ]
        for word, phones, next_phone in zip(words, phones_by_word, next_phones, strict=True)
    ]


def _is_vowel(phone: str) -> bool:
    return strip_stress(phone) in VOWELS


def _iter_substitutions(phones: list[str]) -> Iterator[Variant]:
    for index, (phone, next_phone) in enumerate(zip(phones, [*phones[1:], ""], strict=True)):
        base_phone = strip_stress(phone)
        # Unstressed vowels, vowels before R, and L, N and R after a vowel all vary between native accents.
        if base_phone in VOWELS and (phone == base_phone or next_phone in ("R", "NG")):
            continue
        if phone in ("L", "N", "R") and not _is_vowel(next_phone):
            continue
        for kind, substitutes in SUBSTITUTIONS.items():
            for substitute in substitutes.get(base_phone, "").split():
                if phone != "V" or substitute == ("W" if _is_vowel(next_phone) else "B") or index == 0:
                    yield Variant(kind, index, index + 1, (phone.replace(base_phone, substitute),))


def _iter_ending_errors(phones: list[str], next_phone: str) -> Iterator[Variant]:
    count, last_phone = len(phones), phones[-1]
    if count < 2 or last_phone not in OBSTRUENTS:
        return
    is_merged = any({last_phone, next_phone} <= group for group in MERGING_GROUPS)
    # Native speakers drop T and D between consonants, as in "last night".
    is_elided = last_phone in ("T", "D") and next_phone and not (_is_vowel(phones[-2]) or _is_vowel(next_phone))
    if count > 3 and phones[-2] == "IH" and last_phone in ("D", "Z"):
        yield Variant("ending", count - 2, count, ())
    elif not (is_merged or is_elided):
        yield Variant("ending", count - 1, count, ())
    if not _is_vowel(next_phone):
        yield Variant("added_vowel", count, count, ("AH",))


def _iter_spoken_silent_letters(word: str, phones: list[str]) -> Iterator[Variant]:
    for pattern, spoken_phone, adjacent_phones, offset in SILENT_LETTERS:
        indices = [index + offset for index, phone in enumerate(phones) if phone in adjacent_phones.split()]
        if indices and re.search(pattern, word) and spoken_phone not in phones[max(indices[0] - 1, 0) : indices[0] + 1]:
            yield Variant("silent_letter", indices[0], indices[0], (spoken_phone,))


def _iter_stress_shifts(phones: list[str]) -> Iterator[Variant]:
    stressed_indices = [index for index, phone in enumerate(phones) if phone.endswith(STRESS_SUFFIX)]
    if len(stressed_indices) != 1:
        return
    for index, phone in enumerate(phones):
        if phone in VOWELS and abs(index - stressed_indices[0]) > 1:
            shifted_phones = list(map(strip_stress, phones))
            shifted_phones[index] += STRESS_SUFFIX
            yield Variant("stress", 0, len(phones), tuple(shifted_phones))
