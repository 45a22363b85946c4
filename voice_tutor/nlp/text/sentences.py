"""The word tokenizer and sentence splitter. Words keep their character offsets."""

import re
from dataclasses import dataclass
from itertools import pairwise

from voice_tutor.domain.grammar_errors import is_sentence_end
from voice_tutor.nlp.text.normalization import FILLER_PATTERN

# A hyphen separates words, so that "round-trip" and "round trip" are equal.
_WORD_PATTERN = re.compile(r"No\. ?\d+|[$£€#]?\w+(?:(?:['’]|(?<=\d)[.,:](?=\d))\w+)*%?|&")
_TERMINATOR_PATTERN = re.compile(r"(?<!\.)\.(?!\.)|[?!]")


@dataclass(frozen=True)
class Word:
    text: str
    start: int
    end: int
    punctuation: str = ""  # the characters up to the next word, without spaces

    @property
    def lower(self) -> str:
        return self.text.lower().replace("’", "'")

    @property
    def is_filler(self) -> bool:
        """A single letter or an acronym, as in "p.m." or "the ER", is not a filler."""
        return len(self.text) > 1 and not self.text.isupper() and bool(FILLER_PATTERN.fullmatch(self.lower))


Sentence = tuple[Word, ...]


def parse_sentences(text: str) -> list[Sentence]:
    """Return the sentences of `text`, with all of their words, including fillers."""
    matches = list(_WORD_PATTERN.finditer(text))
    sentences: list[list[Word]] = [[]]
    for index, match in enumerate(matches, start=1):
        gap_end = matches[index].start() if index < len(matches) else len(text)
        sentences[-1].append(Word(match[0], *match.span(), text[match.end() : gap_end].replace(" ", "")))
        terminators = _TERMINATOR_PATTERN.finditer(text, match.end(), gap_end)
        if " " in text[match.end() : gap_end] and any(is_sentence_end(text, mark.start()) for mark in terminators):
            sentences.append([])
    return [tuple(sentence) for sentence in sentences if sentence]


def parse_words(text: str) -> Sentence:
    """Return the words of all sentences of `text`."""
    return tuple(word for sentence in parse_sentences(text) for word in sentence)


def is_capitalized(sentence: Sentence, index: int) -> bool:
    """Return whether capitalization marks the word at `index` as a name."""
    word = sentence[index]
    is_mixed_case = any(other_word.text.islower() for other_word in sentence)
    return index > 0 and is_mixed_case and word.text[0].isupper() and word.lower.partition("'")[0] != "i"


def split_at_commas(sentence: Sentence) -> list[Sentence]:
    ends = [index for index, word in enumerate(sentence[:-1], start=1) if word.punctuation == ","]
    return [sentence[start:end] for start, end in pairwise([0, *ends, len(sentence)])]
