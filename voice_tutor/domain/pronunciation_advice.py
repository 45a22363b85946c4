"""Builds the explanation of a mispronunciation: what was heard, how to say it, and minimal pairs."""

from collections.abc import Mapping
from dataclasses import dataclass

from voice_tutor.domain.scene import render_template
from voice_tutor.domain.speech_metrics import PracticeWord, ScoredWord

# ARPAbet phone -> (tip name, a word that starts with that consonant or has that vowel).
SOUNDS = {
    **{"TH": ("th", "think"), "DH": ("th", "this"), "V": ("v", "van"), "W": ("w", "wet"), "R": ("r", "red")},
    **{"ER": ("r", "her"), "L": ("l", "let"), "N": ("n", "no"), "SH": ("sh", "she"), "Z": ("z", "zoo")},
    **{"S": ("", "see"), "F": ("", "fun"), "T": ("", "top"), "D": ("", "day"), "B": ("", "boy")},
    **{"IH": ("short_i", "sit"), "IY": ("long_e", "see"), "UH": ("short_oo", "book"), "UW": ("long_oo", "food")},
    **{"EH": ("short_e", "bed"), "AE": ("short_a", "bag"), "EY": ("long_a", "day")},
}
# Keyed by the two contrasted phones in either order, or by a tip name.
MINIMAL_PAIRS = {
    "TH S": "think, sink; thick, sick; mouth, mouse",
    "TH F": "three, free; thirst, first; thin, fin",
    "TH T": "three, tree; thank, tank; both, boat",
    "DH D": "they, day; then, den; breathe, breed",
    "DH Z": "then, zen; breathe, breeze; clothing, closing",
    "V W": "vest, west; vet, wet; vine, wine",
    "V F": "van, fan; view, few; leave, leaf",
    "V B": "vote, boat; very, berry; curve, curb",
    "R L": "right, light; rock, lock; grass, glass",
    "L N": "light, night; low, no; line, nine",
    "R W": "red, wed; right, white; rest, west",
    "SH S": "she, see; sheet, seat; shave, save",
    "Z S": "zoo, sue; eyes, ice; prize, price",
    "IY IH": "sheep, ship; seat, sit; feel, fill",
    "UW UH": "fool, full; pool, pull; Luke, look",
    "EH AE": "bed, bad; men, man; pen, pan",
    "EH EY": "let, late; pen, pain; test, taste",
    "EH IH": "pen, pin; bell, bill; desk, disk",
    "ending": "cold, coal; seat, sea; books, book",
    "added_vowel": "sit, sitter; big, bigger; fast, faster",
}


@dataclass(frozen=True)
class Advice:
    english: str
    native: str
    minimal_pairs: str  # such as "think, sink; thick, sick", or ""


def build_advice(
    word: ScoredWord | PracticeWord, phrases: Mapping[str, list[str]], translations: Mapping[str, str]
) -> Advice | None:
    """Return None if `word.sound` is unknown. A word from the review has no `expected` or `heard_as`."""
    if not word.sound:
        return None
    values, keys = {"expected": word.expected, "heard": word.heard_as}, [f"tip_{word.sound}"]
    if word.expected in SOUNDS and word.heard_as in SOUNDS:
        values = {name: SOUNDS[phone][1] for name, phone in values.items()}
        keys.insert(0, "heard_vowel" if word.expected[0] in "AEIOU" else "heard_consonant")
    elif word.expected or word.heard_as:
        keys.insert(0, f"heard_{word.sound}")
    return Advice(
        " ".join(render_template(phrases[key][0], values) for key in keys),
        " ".join(render_template(translations[key], values) for key in keys if key in translations),
        _find_minimal_pairs(word),
    )


def _find_minimal_pairs(word: ScoredWord | PracticeWord) -> str:
    contrast = {word.expected, word.heard_as}
    tip_phones = {phone for phone, (tip_name, _) in SOUNDS.items() if tip_name == word.sound} | {word.sound}
    candidates = [key for key in MINIMAL_PAIRS if tip_phones & set(key.split())]
    return MINIMAL_PAIRS.get(max(candidates, key=lambda key: set(key.split()) == contrast, default=""), "")
