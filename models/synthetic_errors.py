"""Transfers the edits of labelled sentence pairs to other correct sentences, for pretraining the corrector."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher

MAX_SPAN_WORDS = 3
SMOOTHING_COUNT = 5  # added to a context's count, so that an edit seen once is not applied every time
ERROR_COUNTS = (1, 1, 1, 2, 2, 3)

type Words = tuple[str, ...]
type Context = tuple[str, Words, str]  # a span of correct words, with its left or its right neighbor


def list_edits(words: Sequence[str], other_words: Sequence[str]) -> list[tuple[int, int, int, int]]:
    """Return (start, end, other start, other end) for each span in which the two differ."""
    return [opcode[1:] for opcode in SequenceMatcher(None, words, other_words).get_opcodes() if opcode[0] != "equal"]


def _list_contexts(words: Sequence[str], start: int, end: int) -> tuple[Context, Context]:
    span = tuple(words[start:end])
    return (words[start - 1] if start else "^", span, ""), ("", span, words[end] if end < len(words) else "$")


def _iter_contexts(words: Sequence[str]) -> Iterator[tuple[int, int, Context]]:
    for start in range(len(words) + 1):
        for end in range(start, min(start + MAX_SPAN_WORDS, len(words)) + 1):
            yield from ((start, end, context) for context in _list_contexts(words, start, end))


class ErrorGenerator:
    def __init__(self, pairs: Iterable[tuple[Sequence[str], Sequence[str]]]) -> None:
        """`pairs` are (the learner's words, the corrected words), including those that are equal."""
        self._context_counts = Counter[Context]()
        self._errors: dict[Context, list[Words]] = defaultdict(list)
        for words, target in pairs:
            self._context_counts.update(context for _, _, context in _iter_contexts(target))
            for start, end, target_start, target_end in _merge_adjacent_edits(list_edits(words, target)):
                error, span = tuple(words[start:end]), target[target_start:target_end]
                # An inserted word fits only where it was seen, and elsewhere often leaves the sentence correct.
                if len(error) <= len(span) + 1:
                    for context in _list_contexts(target, target_start, target_end):
                        self._errors[context].append(error)

    def add_errors(self, words: Sequence[str], rng: random.Random) -> list[str]:
        """Return `words` with up to three errors, each drawn by how often learners made it in that context."""
        candidates = [candidate for candidate in _iter_contexts(words) if candidate[2] in self._errors]
        weights = [
            len(self._errors[context]) / (self._context_counts[context] + SMOOTHING_COUNT) * (1 if end > start else 0.3)
            for start, end, context in candidates
        ]
        chosen = rng.choices(candidates, weights, k=rng.choice(ERROR_COUNTS)) if candidates else []
        result, previous_start = list(words), len(words) + 1
        for start, end, context in sorted(chosen, reverse=True):
            if end < previous_start:
                result[start:end], previous_start = rng.choice(self._errors[context]), start
        return result


def _merge_adjacent_edits(edits: list[tuple[int, int, int, int]]) -> list[tuple[int, int, int, int]]:
    """Join the edits that one word separates, which are usually the halves of a change in word order."""
    merged: list[tuple[int, int, int, int]] = []
    for start, end, target_start, target_end in edits:
        if merged and start - merged[-1][1] <= 1:
            start, _, target_start, _ = merged.pop()
        merged.append((start, end, target_start, target_end))
    return merged
