"""Finds words that were added to a sentence, or said in place of an unrelated word."""

from itertools import combinations

from rapidfuzz.distance import Indel, Levenshtein

from voice_tutor.nlp.text.lexicon import is_english_word
from voice_tutor.speech.pronunciation.g2p import phonemize_words, strip_stress

# With fewer matching words, the greedy transcript is too unreliable to name any.
MIN_MATCHED_FRACTION = 0.6
MIN_PHONE_SIMILARITY = 0.3  # of a mispronunciation to its word, from 0 to 1
# The acoustic model transcribes an added vowel, or a released consonant, as one of these.
VOWEL_LIKE_WORDS = {"a", "ah", "are", "i", "her", "of", "oh", "or", "the", "to"}


def align_spoken_words(words: list[str], greedy_transcript: str) -> list[tuple[str, int | None]]:
    """Return what was said, as (word, index in `words`). The index is None for an added or unrelated word."""
    heard_words = greedy_transcript.split()
    blocks = Indel.opcodes(words, heard_words).as_matching_blocks()
    spoken_words: list[tuple[str, int | None]] = [(word, index) for index, word in enumerate(words)]
    if sum(block.size for block in blocks) < MIN_MATCHED_FRACTION * len(words):
        return spoken_words
    gap_starts = [(0, 0), *((block.a + block.size, block.b + block.size) for block in blocks)]
    for (start, heard_start), block in reversed(list(zip(gap_starts, blocks, strict=False))):
        gap_words = heard_words[heard_start : block.b]
        if not gap_words or block.a - start > 1 or any(" " in word for word in words[start : block.a]):
            continue
        first, last = _find_similar_span(words[start], gap_words) if block.a > start else (0, 0)
        preceding, following = gap_words[:first], gap_words[last:]
        if all(map(_is_nameable, preceding + following)) and set(preceding + following) - VOWEL_LIKE_WORDS:
            spoken_words[start : block.a] = [
                *((word, None) for word in preceding),
                *(spoken_words[start : block.a] if last else []),
                *((word, None) for word in following),
            ]
    return spoken_words


def _is_nameable(word: str) -> bool:
    return any(map(is_english_word, (word.partition("'")[0], word.removesuffix("n't"))))


def _find_similar_span(word: str, heard_words: list[str]) -> tuple[int, int]:
    """Return the longest range of `heard_words` that sounds most like `word`, or (0, 0) if none is similar."""
    expected_phones, *heard_phones = (
        list(map(strip_stress, phonemize_words([text])[0])) for text in (word, *heard_words)
    )
    similarity, _, span = max(
        (
            Levenshtein.normalized_similarity(
                expected_phones, [phone for item in heard_phones[start:end] for phone in item]
            ),
            end - start,
            (start, end),
        )
        for start, end in combinations(range(len(heard_words) + 1), 2)
    )
    return span if similarity >= MIN_PHONE_SIMILARITY else (0, 0)
