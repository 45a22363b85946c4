"""Removes fillers and abandoned words from a text, and keeps the offsets of what remains."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import pairwise

from voice_tutor.domain.grammar_errors import GrammarError
from voice_tutor.nlp.text.lexicon import WORD_CLASSES, get_singular
from voice_tutor.nlp.text.sentences import Word, parse_sentences

_CLAUSE_STARTS = WORD_CLASSES["conjunction"] | WORD_CLASSES["subject"] | {"please"}


@dataclass(frozen=True)
class FluentText:
    verbatim_text: str
    text: str
    offsets: tuple[int, ...]  # in `verbatim_text`, of each character of `text`

    def locate_in_verbatim(self, error: GrammarError) -> GrammarError:
        """Convert the offsets of `error` from `text` to `verbatim_text`."""
        start, end = self.offsets[error.start], self.offsets[error.end - 1] + 1
        return replace(error, original=self.verbatim_text[start:end], start=start, end=end)


def _keeps_comma(word: Word, next_word: Word) -> bool:
    """Return whether a comma after `word` ends a clause or a list item, and does not only mark a hesitation."""
    is_list = all(get_singular(item.lower) in WORD_CLASSES["noun"] for item in (word, next_word))
    ends_clause = word.lower in WORD_CLASSES["opener"] or next_word.lower.partition("'")[0] in _CLAUSE_STARTS
    return word.punctuation == "," and (is_list or ends_clause)


def remove_words(text: str, removed_words: Collection[Word] = ()) -> FluentText:
    """Return `text` without `removed_words`, and without the punctuation that marks their hesitation."""
    characters, sentences = list(text), parse_sentences(text)

    def delete_span(start: int, end: int) -> None:
        characters[start:end] = [""] * (end - start)

    for sentence, next_start in zip(
        sentences, [*(sentence[0].start for sentence in sentences[1:]), len(text)], strict=False
    ):
        kept = [(index, word) for index, word in enumerate(sentence) if word not in removed_words]
        if not kept:
            delete_span(sentence[0].start, next_start)
            continue
        first_start = kept[0][1].start
        delete_span(sentence[0].start, first_start)
        if kept[0][0] and text[sentence[0].start].isupper():
            characters[first_start] = text[first_start].upper()[0]
        delete_span(kept[-1][1].end, sentence[-1].end)
        for (index, word), (next_index, next_word) in pairwise(kept):
            if next_index > index + 1 or re.fullmatch(r"\.{2,}", word.punctuation):
                delete_span(word.end + _keeps_comma(word, next_word), next_word.start)
                characters[next_word.start - 1] = " "
    offsets = tuple(offset for offset, character in enumerate(characters) if character)
    return FluentText(text, "".join(characters).rstrip(), offsets)
