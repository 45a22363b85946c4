"""Generates alternative ASR hypotheses for rescoring with the acoustic model."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from voice_tutor.nlp.text.lexicon import INFLECTION_FORMS, WORD_CLASSES, inflect_word, is_english_word
from voice_tutor.speech.asr.ctc import to_ctc_text

# Function words that Whisper's language prior inserts where the learner omitted them.
OFTEN_INSERTED_WORDS = {"a", "an", "the", "to", "is", "am", "are", "do", "does", "for", "at", "in", "on", "of"}
CONFUSION_SETS = [
    group.split()
    for group in [
        "a an",
        "is are",
        "was were",
        "has have",
        "do does",
        "don't doesn't",
        "in on at",
        "this these",
        "i i'm i'd i'll i've",
        "it it's",
        "we we're we'd we'll",
        "there there's",
        "that that's",
        "what what's",
        "he she",
        "me my",
        "too two",
        "to two",
        "for four",
    ]
]
WORD_PATTERN = re.compile(r"[\w']+")


def generate_hypotheses(text: str, greedy_transcript: str) -> list[str]:
    """Return single-edit variants of `text`, and `greedy_transcript` if all its words are valid."""
    words = list(WORD_PATTERN.finditer(text))
    hypotheses = [
        _replace_span(text, word.start(), word.end(), substitution)
        for word in words
        for substitution in _generate_substitutions(word[0].lower())
    ]
    greedy_words = greedy_transcript.split()
    opcodes = SequenceMatcher(None, [to_ctc_text(word[0]) for word in words], greedy_words).get_opcodes()
    for operation, source_start, source_end, greedy_start, greedy_end in opcodes:
        if (
            operation != "equal"
            and max(source_end - source_start, greedy_end - greedy_start) <= 3
            and all(map(_is_valid_word, greedy_words[greedy_start:greedy_end]))
        ):
            start = words[source_start].start() if source_start < len(words) else words[-1].end()
            end = words[source_end - 1].end() if source_end > source_start else start
            hypotheses.append(_replace_span(text, start, end, f" {' '.join(greedy_words[greedy_start:greedy_end])} "))
    if all(map(_is_valid_word, greedy_words)):
        hypotheses.append(_replace_span(text, 0, words[-1].end(), greedy_transcript))
    return [
        hypothesis for hypothesis in dict.fromkeys(hypotheses) if to_ctc_text(hypothesis) not in ("", to_ctc_text(text))
    ]


def _is_valid_word(word: str) -> bool:
    return is_english_word(word.split("'")[0]) and (len(word) > 1 or word in "ai")


def _generate_substitutions(word: str) -> Iterator[str]:
    if word in OFTEN_INSERTED_WORDS:
        yield ""
    yield from (substitution for group in CONFUSION_SETS if word in group for substitution in group)
    if word not in WORD_CLASSES["closed"]:
        yield from filter(None, (inflect_word(word, form) for form in INFLECTION_FORMS))


def _replace_span(text: str, start: int, end: int, replacement: str) -> str:
    edited_text = re.sub(r" (?=[,.?!])", "", " ".join(f"{text[:start]}{replacement}{text[end:]}".split()))
    return re.sub(r"\bi\b", "I", edited_text[:1].upper() + edited_text[1:])
