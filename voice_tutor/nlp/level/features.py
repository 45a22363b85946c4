"""Extracts the level estimator's features. Only frequent words are lexicalized, so the topic matters little."""

from collections import Counter
from collections.abc import Mapping
from math import log, sqrt
from statistics import fmean
from typing import NamedTuple

from voice_tutor.domain.placement import Measure
from voice_tutor.nlp.text.transcripts import Words

FUNCTION_TAG = "FUNCTION"
MAX_SENTENCE_WORDS = 25  # a longer one probably lacks punctuation
SHORT_SENTENCE_WORDS = 3
LONG_SENTENCE_WORDS = 12
DIVERSITY_WINDOW_WORDS = 40
ZIPF_BANDS = (0.0, 4.0), (4.0, 4.7), (4.7, 5.4)
LINKING_WORDS = frozenset(
    "because when if that which who where while although though since unless until whether".split()  # noqa: SIM905
)
COMPLEX_VERB_TAGS = "PAST", "PARTICIPLE", "ING"
COMPLEX_VERB_WORDS = frozenset(
    "was were been had did didn't wasn't would could should might will won't i've i'd i'll".split()  # noqa: SIM905
)


class WordEntry(NamedTuple):
    tag: str  # `FUNCTION_TAG`, or a coarse part of speech such as "PAST"
    zipf: float  # log10 of its occurrences in a billion words of general English
    is_lexicalized: bool  # whether n-grams keep the word itself


Vocabulary = Mapping[str, WordEntry]
UNKNOWN_WORD = WordEntry("UNKNOWN", 0, False)  # a name, a typing error or another language


def count_ngrams(sentences: list[Words], vocabulary: Vocabulary) -> list[Counter[str]]:
    """Count four groups: word unigrams, word bigrams, tag bigrams and tag trigrams. A function word is its own tag."""
    groups: list[Counter[str]] = [Counter() for _ in range(4)]
    for words in sentences:
        entries = [(word, vocabulary.get(word, UNKNOWN_WORD)) for word in words]
        tokens = ["<", *(word if entry.is_lexicalized else entry.tag for word, entry in entries), ">"]
        tags = ["<", *(word if entry.tag == FUNCTION_TAG else entry.tag for word, entry in entries), ">"]
        for index, (items, size) in enumerate([(tokens[1:-1], 1), (tokens, 2), (tags, 2), (tags, 3)]):
            groups[index].update(
                f"{index} {' '.join(items[start : start + size])}" for start in range(len(items) - size + 1)
            )
    return groups


def weight_ngrams(groups: list[Counter[str]], idf: Mapping[str, float]) -> dict[str, float]:
    """Return the TF-IDF value of each n-gram that `idf` has. Each of `groups` is scaled to unit length."""
    features: dict[str, float] = {}
    for counts in groups:
        values = {ngram: sqrt(count) * idf[ngram] for ngram, count in counts.items() if ngram in idf}
        norm = sqrt(sum(value**2 for value in values.values()))
        features |= {ngram: value / norm for ngram, value in values.items()}
    return features


def compute_measures(sentences: list[Words], vocabulary: Vocabulary) -> dict[Measure, float]:
    """Return the measures that are reported as reasons. Each rises with proficiency. `sentences` must not be empty."""
    words = [word for sentence in sentences for word in sentence]
    known_words = [word for word in words if word in vocabulary]
    window_starts = range(0, max(1, len(known_words) - DIVERSITY_WINDOW_WORDS + 1), 5)
    windows = [known_words[start : start + DIVERSITY_WINDOW_WORDS] for start in window_starts]
    return {
        "sentence_length": log(fmean(min(len(sentence), MAX_SENTENCE_WORDS) for sentence in sentences)),
        "vocabulary": fmean(len(set(window)) / max(len(window), 1) for window in windows),
        "linking": fmean(word in LINKING_WORDS for word in words),
    }


def compute_ratios(sentences: list[Words], vocabulary: Vocabulary) -> list[float]:
    """Return the dense features: the measures, verb forms, sentence lengths, function words and frequency bands."""
    lengths = list(map(len, sentences))
    words, word_count = [word for sentence in sentences for word in sentence], sum(lengths)
    function_words = [word for word in words if vocabulary.get(word, UNKNOWN_WORD).tag == FUNCTION_TAG]
    frequencies = [vocabulary[word].zipf for word in set(words) if word in vocabulary]
    return [
        *compute_measures(sentences, vocabulary).values(),
        fmean(
            word in COMPLEX_VERB_WORDS or vocabulary.get(word, UNKNOWN_WORD).tag in COMPLEX_VERB_TAGS for word in words
        ),
        sum(length for length in lengths if length <= SHORT_SENTENCE_WORDS) / word_count,
        sum(length for length in lengths if length >= LONG_SENTENCE_WORDS) / word_count,
        len(function_words) / word_count,
        len(set(function_words)) / sqrt(word_count),
        *(sum(low <= zipf < high for zipf in frequencies) / word_count for low, high in ZIPF_BANDS),
    ]
