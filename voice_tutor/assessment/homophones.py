"""Compares homophones, and replaces Whisper's spelling with the one that the scene uses."""

import re

from voice_tutor.domain.scene import Scene
from voice_tutor.nlp.text.normalization import split_words

HOMOPHONE_GROUPS = [
    group.split("/")
    for group in re.findall(
        r"\S+",
        """steak/stake week/weak night/knight nights/knights meat/meet
        fare/fair aisle/isle check/czech plane/plain right/write/rite wait/weight way/weigh
        whole/hole tea/tee sea/see buy/bye road/rode route/root sail/sale flour/flower pear/pair
        hour/our mail/male cash/cache beach/beech wine/whine peace/piece
        sights/sites cereal/serial chili/chilly""",
    )
]
CANONICAL_SPELLINGS = {"their": "there", "theyre": "there", "youre": "your", "too": "to", "two": "to"}


def are_homophones(first: str, second: str) -> bool:
    """Return whether the texts differ only in spelling, which cannot be a spoken error."""

    def build_phonetic_key(text: str) -> str:
        stripped_words = (word.replace("'", "") for word in split_words(text))
        return "".join(CANONICAL_SPELLINGS.get(word, word) for word in stripped_words)

    return build_phonetic_key(first) == build_phonetic_key(second)


class HomophoneNormalizer:
    def __init__(self, scene: Scene) -> None:
        scene_vocabulary = {word for text in scene.get_correct_sentences() for word in split_words(text)}
        self._replacements = {
            word: scene_word
            for group in HOMOPHONE_GROUPS
            for word in group
            for scene_word in group
            if scene_word in scene_vocabulary and word not in scene_vocabulary
        }
        slot_units = [slot.unit[1] for slot in scene.details.values() if slot.kind == "number"]
        units = "|".join(map(re.escape, [*slot_units, "weeks", "days", "months"]))
        self._two_pattern = re.compile(rf"(?<=\bfor )too?\b|^too?\b(?=\W*(please\W*)?$| ({units})\b)", re.I)

    def __call__(self, text: str, is_polar_question: bool) -> str:
        if is_polar_question and split_words(text) in (["now"], ["know"]):
            return "No."
        text = self._two_pattern.sub("two", text)
        return re.sub("[A-Za-z]+", lambda match: self._replacements.get(match[0].lower(), match[0]), text)
