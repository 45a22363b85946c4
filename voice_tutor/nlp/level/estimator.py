"""Estimates a level from a transcript, with the ridge regression that models/train_level_estimator.py fits."""

from functools import cache
from importlib.resources import files

import numpy as np

from voice_tutor.domain.learner_profile import LEVEL_CONFIGS
from voice_tutor.domain.placement import LevelEstimate
from voice_tutor.nlp.level.features import (
    WordEntry,
    compute_measures,
    compute_ratios,
    count_ngrams,
    weight_ngrams,
)
from voice_tutor.nlp.text.transcripts import Words, split_fluent_sentences

WINDOW_WORDS = 300
MIN_SCORE = 1.0
MAX_SCORE = 9.0
# The regression predicts a percentile from 0 to 1. Levels are closer together above this one.
HINGE_PERCENTILE = 0.65


def split_windows(sentences: list[Words]) -> list[list[Words]]:
    """Divide `sentences` into equal runs of about `WINDOW_WORDS`, the length that the regression is trained on."""
    word_count = sum(map(len, sentences))
    window_count, offset = max(1, round(word_count / WINDOW_WORDS)), 0
    windows: list[list[Words]] = [[] for _ in range(window_count)]
    for sentence in sentences:
        windows[offset * window_count // word_count].append(sentence)
        offset += len(sentence)
    return [window for window in windows if window]


def expand_percentile(percentile: float) -> list[float]:
    """Return the inputs of the piecewise linear map from `percentile` to a score."""
    return [1.0, percentile, max(percentile - HINGE_PERCENTILE, 0.0)]


class LevelEstimator:
    def __init__(self) -> None:
        with (files("voice_tutor.models") / "level_estimator.npz").open("rb") as file:
            self._arrays = arrays = dict(np.load(file))
        entries = map(WordEntry, *(arrays[name].tolist() for name in ("tags", "zipf", "is_lexicalized")), strict=True)
        self._vocabulary = dict(zip(arrays["words"].tolist(), entries, strict=True))
        self._idf, self._weights = (
            dict(zip(arrays["ngrams"].tolist(), arrays[name].tolist(), strict=True)) for name in ("idf", "weights")
        )

    def _predict_percentile(self, window: list[Words]) -> float:
        features = weight_ngrams(count_ngrams(window, self._vocabulary), self._idf)
        ratio_term = self._arrays["ratio_weights"] @ compute_ratios(window, self._vocabulary)
        ngram_term = sum(self._weights[ngram] * value for ngram, value in features.items())
        return float(self._arrays["bias"] + ratio_term + ngram_term)

    def estimate_level(self, answers: list[str]) -> LevelEstimate:
        sentences = split_fluent_sentences(answers)
        if not any(word in self._vocabulary for sentence in sentences for word in sentence):
            return LevelEstimate(MIN_SCORE, MAX_SCORE - MIN_SCORE, 0, {})
        word_count = sum(map(len, sentences))
        percentile = float(np.mean([self._predict_percentile(window) for window in split_windows(sentences)]))
        # Each row is a word count, the map's three coefficients at that count, and the cross-validated error.
        word_counts, *columns = self._arrays["calibration"].T
        *coefficients, standard_error = (np.interp(word_count, word_counts, column) for column in columns)
        score = float(np.clip(np.dot(coefficients, expand_percentile(percentile)), MIN_SCORE, MAX_SCORE))
        measures = compute_measures(sentences, self._vocabulary)
        measure_levels = {
            measure: list(LEVEL_CONFIGS)[int(np.searchsorted(thresholds, value))]
            for (measure, value), thresholds in zip(measures.items(), self._arrays["measure_thresholds"], strict=True)
        }
        return LevelEstimate(score, float(standard_error), word_count, measure_levels)


_get_estimator = cache(LevelEstimator)


def estimate_level(answers: list[str]) -> LevelEstimate:
    """Rate one learner's `answers`, typed, recognized or verbatim. `word_count` is 0 if they have no English."""
    return _get_estimator().estimate_level(answers)
