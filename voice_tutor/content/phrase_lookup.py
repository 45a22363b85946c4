"""Looks up the word or phrase at a character offset in a line of English."""

import re

from voice_tutor.content.dictionary import MAX_PHRASE_WORDS, look_up_english
from voice_tutor.domain.vocabulary import DictionaryEntry
from voice_tutor.nlp.gec.word_forms import expand_contraction


def look_up_at_offset(text: str, offset: int, scene_id: str) -> DictionaryEntry | None:
    """Return the entry for the longest phrase in `text` that covers the word at `offset`."""
    text = text.replace("’", "'")
    words = list(re.finditer(r"[^\W_]+(?:'[^\W_]+)*", text))
    index = next((index for index, word in enumerate(words) if word.start() <= offset < word.end()), None)
    if index is None:
        return None
    phrases = [
        text[words[start].start() : words[start + length - 1].end()]
        for length in range(MAX_PHRASE_WORDS, 0, -1)
        for start in range(max(index - length + 1, 0), min(index, len(words) - length) + 1)
    ]
    for phrase in *phrases, expand_contraction(words[index][0].lower())[0].removesuffix("'s"):
        if (entry := look_up_english(phrase, scene_id)) and _has_same_word_boundaries(phrase, entry.word):
            return entry
    return None


def _has_same_word_boundaries(phrase: str, headword: str) -> bool:
    """`look_up_english` ignores spaces and punctuation, so it maps "a round" to "around" and "I'll" to "ill"."""
    has_same_punctuation = set(re.findall(r"[^\w -]", phrase)) <= set(headword)
    return has_same_punctuation and len(phrase.split()) <= len(re.split("[ -]", headword))
