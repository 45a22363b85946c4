"""Trains level_estimator.npz on the `train` speakers of learner-speech.tsv, and prints its cross-validation.

    uv run --with wordfreq python -m voice_tutor.models.train_level_estimator DATA_DIRECTORY

The transcripts and the examiners' levels are the NICT JLE Corpus (Izumi, Uchimoto and Isahara, 2004), as adapted by
Skidmore and Moore. Word frequencies are from wordfreq (Robyn Speer). Both are share-alike, so the weights are offered
under CC BY-SA 4.0. They hold no sentence, only patterns of up to three tokens that `MIN_SPEAKERS` speakers used.
"""

import random
import re
import sys
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import numpy.typing as npt
from voice_tutor.models.training import MODELS_DIRECTORY, read_tsv

from voice_tutor.domain.learner_profile import LEVEL_CONFIGS, get_level_for_score
from voice_tutor.nlp.level import features
from voice_tutor.nlp.level.estimator import WINDOW_WORDS, expand_percentile, split_windows
from voice_tutor.nlp.level.features import FUNCTION_TAG, Vocabulary, WordEntry
from voice_tutor.nlp.text.lexicon import COUNTRY_BY_NATIONALITY, WORD_CLASSES, get_analyses
from voice_tutor.nlp.text.transcripts import Words, split_fluent_sentences

Array = npt.NDArray[np.float64]
VOCABULARY_SIZE = 20_000
MIN_LEXICALIZED_ZIPF = 4.6
MIN_LEXICALIZED_NOUN_ZIPF = 5.3  # nouns carry the topic
TAGGED_FORMS = "ing", "past", "participle", "comparative", "est", "adj", "adv", "plural", "third"  # by precedence
MIN_SPEAKERS = 4
MIN_WINDOW_WORDS = 200
FIRST_WINDOW_WEIGHT = 3.0  # an interview opens with small talk, as a placement does
MAX_JOINED_WORDS = 30
NGRAM_SCALE = 0.5
RATIO_SCALE = 0.05
RIDGE_PENALTY = 0.9
FOLD_COUNT = 10
CALIBRATION_WORD_COUNTS = 25, 50, 100, 200, 300, 600


def load_speakers(data_directory: Path, split: str) -> list[tuple[int, list[str]]]:
    """Return the examiners' level and the verbatim utterances of each speaker in `split`."""
    speakers: dict[str, tuple[int, list[str]]] = {}
    for row in read_tsv(data_directory / "learner-speech.tsv"):
        if row["split"] == split:
            speakers.setdefault(row["id"].partition(":")[0], (int(row["level"]), []))[1].append(row["verbatim"])
    return list(speakers.values())


def take_words(sentences: list[Words], word_count: int) -> list[Words]:
    """Return the first `sentences`, up to the one that reaches `word_count`."""
    return sentences[: int(np.searchsorted(np.cumsum(list(map(len, sentences))), word_count)) + 1]


def compute_ranks(values: npt.ArrayLike) -> Array:
    """Return the percentile of each of `values`, from 0 to 1. Ties share their mean."""
    ordered = np.sort(values)
    return (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")) / (2 * len(ordered))


def compute_spearman(first: npt.ArrayLike, second: npt.ArrayLike) -> float:
    return float(np.corrcoef(compute_ranks(first), compute_ranks(second))[0, 1])


def _tag_word(word: str) -> str | None:
    stem, forms = word.partition("'")[0], {form for _, form in get_analyses(word)}
    if word in WORD_CLASSES["number"]:
        return "NUMBER"
    is_contraction = "'" in word and (stem in WORD_CLASSES["closed"] | {"let", "there"} or word.endswith("n't"))
    if word in WORD_CLASSES["closed"] or is_contraction:
        return FUNCTION_TAG
    if not forms or word in COUNTRY_BY_NATIONALITY:
        return None
    default_tag = "verb" if forms == {"base"} else "noun_or_verb" if "base" in forms else "noun"
    return next((form for form in TAGGED_FORMS if form in forms), default_tag).upper()


def build_vocabulary() -> dict[str, WordEntry]:
    from wordfreq import top_n_list, zipf_frequency

    vocabulary = {}
    for word in sorted(top_n_list("en", VOCABULARY_SIZE)):
        if re.fullmatch("[a-z']+", word) and (tag := _tag_word(word)):
            zipf = zipf_frequency(word, "en")
            min_zipf = MIN_LEXICALIZED_NOUN_ZIPF if tag in ("NOUN", "PLURAL") else MIN_LEXICALIZED_ZIPF
            vocabulary[word] = WordEntry(tag, zipf, tag == FUNCTION_TAG or (tag != "NUMBER" and zipf >= min_zipf))
    return vocabulary


def list_training_windows(sentences: list[Words]) -> list[list[Words]]:
    """Return windows of `WINDOW_WORDS` that overlap by half."""
    windows = [take_words(sentences, WINDOW_WORDS)]
    while sum(map(len, sentences := sentences[len(take_words(sentences, WINDOW_WORDS // 2)) :])) >= MIN_WINDOW_WORDS:
        windows.append(take_words(sentences, WINDOW_WORDS))
    return windows


def join_sentences(sentences: list[Words], probability: float, rng: random.Random) -> list[Words]:
    """Remove each sentence boundary with `probability`, as Whisper and typing learners do when they write a comma."""
    joined = [sentences[0]]
    for sentence in sentences[1:]:
        if len(joined[-1]) + len(sentence) <= MAX_JOINED_WORDS and rng.random() < probability:
            sentence = joined.pop() + sentence
        joined.append(sentence)
    return joined


class FeatureEncoder:
    """Selects the n-grams of the training `windows`, and standardizes their ratios. It never sees a level."""

    def __init__(self, windows: list[list[Words]], speaker_indices: list[int], vocabulary: Vocabulary) -> None:
        speakers, window_counts = defaultdict(set), Counter[str]()
        for window, speaker_index in zip(windows, speaker_indices, strict=True):
            for counts in features.count_ngrams(window, vocabulary):
                window_counts.update(counts.keys())
                for ngram in counts:
                    speakers[ngram].add(speaker_index)
        ngrams = sorted(ngram for ngram in speakers if len(speakers[ngram]) >= MIN_SPEAKERS)
        self.idf = {ngram: 1 + float(np.log(len(windows) / window_counts[ngram])) for ngram in ngrams}
        self._vocabulary, self._columns = vocabulary, {ngram: index for index, ngram in enumerate(ngrams)}
        ratio_deviations = np.std([features.compute_ratios(window, vocabulary) for window in windows], axis=0)
        self.scales = np.concatenate([np.full(len(ngrams), NGRAM_SCALE), RATIO_SCALE / ratio_deviations])

    def encode_window(self, window: list[Words]) -> npt.NDArray[np.float32]:
        row = np.zeros(len(self.scales))
        for ngram, value in features.weight_ngrams(features.count_ngrams(window, self._vocabulary), self.idf).items():
            row[self._columns[ngram]] = value
        row[len(self.idf) :] = features.compute_ratios(window, self._vocabulary)
        return (row * self.scales).astype(np.float32)


def fit_ridge(kernel: Array, targets: Array, sample_weights: Array, is_included: npt.NDArray[np.bool_]) -> Array:
    """Return the dual coefficients for the rows in `is_included`, and 0 for the others. `targets` are centred."""
    coefficients, penalties = np.zeros(len(targets)), np.diag(RIDGE_PENALTY / sample_weights[is_included])
    coefficients[is_included] = np.linalg.solve(
        kernel[np.ix_(is_included, is_included)] + penalties, targets[is_included]
    )
    return coefficients


def compute_measure_thresholds(transcripts: list[list[Words]], levels: Array, vocabulary: Vocabulary) -> Array:
    """Return, for each measure, the midpoints between the medians of adjacent CEFR levels."""
    values = np.array(
        [list(features.compute_measures(take_words(item, WINDOW_WORDS), vocabulary).values()) for item in transcripts]
    )
    cefr_levels = np.array(list(map(get_level_for_score, levels)))
    medians = np.array([np.median(values[cefr_levels == level], axis=0) for level in LEVEL_CONFIGS])
    print("Median measures by level:", medians.round(3).tolist())
    return (medians[:-1] + medians[1:]).T / 2


def main() -> None:
    speakers, vocabulary = load_speakers(Path(sys.argv[1]), "train"), build_vocabulary()
    levels = np.array([level for level, _ in speakers], float)
    transcripts = [split_fluent_sentences(utterances) for _, utterances in speakers]
    windows, speaker_indices, sample_weights, rng = [], [], [], random.Random(0)
    for speaker_index, transcript in enumerate(transcripts):
        for window_index, window in enumerate(list_training_windows(transcript)):
            # A first window is used both as it is and joined. The others alternate.
            versions = [window, join_sentences(window, rng.uniform(0.5, 1), rng)]
            for version in [versions[window_index % 2]] if window_index else versions:
                windows.append(version)
                speaker_indices.append(speaker_index)
                sample_weights.append(1.0 if window_index else FIRST_WINDOW_WEIGHT / 2)
    encoder = FeatureEncoder(windows, speaker_indices, vocabulary)
    inputs = np.array(list(map(encoder.encode_window, windows)))
    input_mean, targets = inputs.mean(axis=0), compute_ranks(levels)[speaker_indices]
    inputs -= input_mean
    kernel, folds = inputs @ inputs.T, np.random.default_rng(0).permutation(len(speakers)) % FOLD_COUNT

    def fit_without_fold(fold: int) -> tuple[Array, float]:
        is_included = folds[speaker_indices] != fold
        coefficients = fit_ridge(kernel, targets - targets.mean(), np.array(sample_weights), is_included)
        weights = coefficients.astype(np.float32) @ inputs
        return weights, float(targets.mean() - input_mean @ weights)

    fold_models, calibration = list(map(fit_without_fold, range(FOLD_COUNT))), []

    def predict_percentiles(word_count: int, join_probability: float = 0) -> list[float]:
        percentiles = []
        for transcript, fold in zip(transcripts, folds, strict=True):
            sentences = join_sentences(take_words(transcript, word_count), join_probability, rng)
            rows = list(map(encoder.encode_window, split_windows(sentences)))
            percentiles.append(float(np.mean(rows, axis=0) @ fold_models[fold][0]) + fold_models[fold][1])
        return percentiles

    for word_count in CALIBRATION_WORD_COUNTS:
        percentiles = predict_percentiles(word_count)
        expanded = np.array(list(map(expand_percentile, percentiles)))
        coefficients = np.linalg.lstsq(expanded, levels)[0]
        calibration.append([word_count, *coefficients, error := np.std(expanded @ coefficients - levels)])
        print(f"{word_count} words: Spearman {compute_spearman(percentiles, levels):.3f}, standard error {error:.2f}")
        if word_count == WINDOW_WORDS:
            joined = np.array(list(map(expand_percentile, predict_percentiles(word_count, join_probability=1))))
            shift, spearman = np.mean((joined - expanded) @ coefficients), compute_spearman(joined[:, 1], levels)
            print(f"  with sentences joined: Spearman {spearman:.3f}, mean shift {shift:+.2f}")
    weights, bias = fit_without_fold(-1)
    ngram_weights, ratio_weights = np.split(weights * encoder.scales, [len(encoder.idf)])
    tags, zipf, is_lexicalized = zip(*vocabulary.values(), strict=True)
    np.savez_compressed(
        MODELS_DIRECTORY / "level_estimator.npz",
        words=list(vocabulary),
        tags=tags,
        zipf=zipf,
        is_lexicalized=is_lexicalized,
        ngrams=list(encoder.idf),
        idf=np.array(list(encoder.idf.values()), np.float16),
        weights=ngram_weights.astype(np.float16),
        ratio_weights=ratio_weights,
        bias=bias,
        calibration=calibration,
        measure_thresholds=compute_measure_thresholds(transcripts, levels, vocabulary),
    )


if __name__ == "__main__":
    main()
