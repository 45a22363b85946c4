"""Extracts pronunciation features by CTC forced alignment of a sentence's letters and phones."""

from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from voice_tutor.speech.asr.ctc import (
    CTC_ALPHABET,
    MIN_FRAME_LOG_PROBABILITY,
    SPACE_ID,
    CtcEmissions,
    build_ctc_states,
    compute_ctc_log_likelihoods,
    find_viterbi_path,
)
from voice_tutor.speech.pronunciation.g2p import BASE_PHONES, PHONES, VOWELS, strip_stress
from voice_tutor.speech.pronunciation.variants import ERROR_KINDS, Variant, list_variants

FloatArray = npt.NDArray[np.float32]
# CTC spikes occur early and last only one or two frames, so aligned spans are padded.
LEFT_PADDING_FRAMES = 1
RIGHT_PADDING_FRAMES = 2
MAX_PAUSE_FRAMES = 25
LOW_POSTERIOR_THRESHOLD = 0.5
# The penalty is in nats per frame.
MIN_EXTRA_LETTERS = 3
GARBAGE_PENALTY = 3.0
MAX_RATIO = 40.0  # in nats


@dataclass(frozen=True)
class PronunciationFeatures:
    word_features: FloatArray  # one row per word, ending with `sentence_features`
    sentence_features: FloatArray
    word_spans: list[tuple[int, int]]  # (start, end) frame indices
    weakest_phones: list[tuple[str, float]]  # (phone, log probability) per word
    variants: list[list[Variant]]  # per word
    variant_features: list[FloatArray]  # per word: one row per variant


@dataclass(frozen=True)
class _Alignment:
    word_features: FloatArray
    sentence_features: list[float]
    word_spans: list[tuple[int, int]]
    unit_log_probabilities: list[FloatArray]  # per word: the peak of each letter or phone


def extract_pronunciation_features(
    emissions: CtcEmissions, words: list[str], phones_by_word: list[list[str]]
) -> PronunciationFeatures | None:
    """Align `words` to the letter and phone emissions. Return None if those are too short."""
    phone_ids = [[PHONES.index(strip_stress(phone)) for phone in phones] for phones in phones_by_word]
    letter_ids = [[CTC_ALPHABET.index(letter) for letter in word] for word in words]
    start, end = _find_sentence_span(emissions.character_emissions, letter_ids)
    phone_emissions, frame_ratings = np.hsplit(emissions.phone_emissions[start:end], [len(PHONES)])
    base_emissions = _merge_stress(phone_emissions)
    letter_alignment = _align_words(emissions.character_emissions[start:end], letter_ids, [SPACE_ID])
    phone_alignment = _align_words(base_emissions, phone_ids, [])
    if not (letter_alignment and phone_alignment):
        return None
    starts, ends = np.array(letter_alignment.word_spans).T
    pauses = np.minimum(starts - [starts[0], *ends[:-1]], MAX_PAUSE_FRAMES)
    ratings = [frame_ratings[pad_span(*span)].mean(axis=0) for span in letter_alignment.word_spans]
    word_rows = np.column_stack(
        [letter_alignment.word_features, phone_alignment.word_features, np.log1p(pauses), ratings]
    )
    sentence_features = np.array(
        [*word_rows.mean(axis=0), *letter_alignment.sentence_features, *phone_alignment.sentence_features], np.float32
    )
    weakest_phones = [
        (PHONES[word_phone_ids[log_probabilities.argmin()]], float(log_probabilities.min()))
        for word_phone_ids, log_probabilities in zip(phone_ids, phone_alignment.unit_log_probabilities, strict=True)
    ]
    variants, variant_features = list_variants(words, phones_by_word), []
    # A word's window includes the gaps on both sides, where an added sound would be.
    boundaries = [0, *np.ravel(phone_alignment.word_spans), len(phone_emissions)]
    for index, phones in enumerate(phones_by_word):
        window = slice(boundaries[2 * index], boundaries[2 * index + 3])
        rows = _compare_variants(phone_emissions[window], base_emissions[window], phones, variants[index])
        context = [*word_rows[index, :5], *phone_alignment.sentence_features, *np.mean(ratings, axis=0)]
        variant_features.append(np.column_stack([rows, np.tile(context, (len(rows), 1))]).astype(np.float32))
    word_features = np.column_stack(
        [
            word_rows,
            [rows[:, 0].max(initial=-3) for rows in variant_features],
            np.tile(sentence_features, (len(word_rows), 1)),
        ]
    ).astype(np.float32)
    word_spans = [(start + word_start, start + word_end) for word_start, word_end in letter_alignment.word_spans]
    return PronunciationFeatures(
        word_features, sentence_features, word_spans, weakest_phones, variants, variant_features
    )


def pad_span(start: int, end: int) -> slice:
    return slice(max(start - LEFT_PADDING_FRAMES, 0), end + RIGHT_PADDING_FRAMES)


def _merge_stress(phone_emissions: FloatArray) -> FloatArray:
    """Return emissions over `BASE_PHONES`, in which a vowel includes its stressed form."""
    merged, vowel_ids = phone_emissions[:, : len(BASE_PHONES)].copy(), list(map(PHONES.index, VOWELS))
    merged[:, vowel_ids] = np.logaddexp(merged[:, vowel_ids], phone_emissions[:, len(BASE_PHONES) :])
    return merged


def _compare_variants(
    phone_emissions: FloatArray, base_emissions: FloatArray, phones: list[str], variants: list[Variant]
) -> FloatArray:
    """Return a row per variant: its log-likelihood ratios over `phones` and over the best path, and its kind."""
    if not variants:
        return np.zeros((0, 4 + len(ERROR_KINDS)), np.float32)
    candidates, columns = [phones, *(variant.apply_to(phones) for variant in variants)], []
    for emissions, normalize_phone in (base_emissions, strip_stress), (phone_emissions, str):
        lattices = [
            build_ctc_states([[PHONES.index(normalize_phone(phone)) for phone in item]], []) for item in candidates
        ]
        scores = compute_ctc_log_likelihoods(np.maximum(emissions, MIN_FRAME_LOG_PROBABILITY), lattices)
        columns += [scores[1:] - scores[0], scores[1:] - emissions.max(axis=1).sum()]
    ratios = np.arcsinh(np.clip(np.column_stack(columns), -MAX_RATIO, MAX_RATIO) / 2)
    kinds = np.eye(len(ERROR_KINDS))[[ERROR_KINDS.index(variant.kind) for variant in variants]]
    return np.column_stack([ratios, kinds]).astype(np.float32)


def _find_sentence_span(letter_emissions: FloatArray, letter_ids: list[list[int]]) -> tuple[int, int]:
    """Return the sentence's frame range, excluding fillers, false starts and trailing words."""
    states, onsets = build_ctc_states(letter_ids, [SPACE_ID]), _find_onsets(letter_emissions)
    garbage_scores = np.maximum(letter_emissions[:, 0], letter_emissions.max(axis=1) - GARBAGE_PENALTY)
    surplus_letter_count = int(onsets.sum()) - len(states) // 2
    states[[0, -1]] = letter_emissions.shape[1]
    emissions = np.column_stack([np.maximum(letter_emissions, MIN_FRAME_LOG_PROBABILITY), garbage_scores])
    if surplus_letter_count < MIN_EXTRA_LETTERS or (path := find_viterbi_path(emissions, states)) is None:
        return 0, len(letter_emissions)
    start, end = map(int, np.searchsorted(path, [1, len(states) - 1]))
    extra_letter_count = int(onsets[:start].sum() + onsets[end:].sum())
    if not MIN_EXTRA_LETTERS <= extra_letter_count <= min(surplus_letter_count + MIN_EXTRA_LETTERS, len(states) // 2):
        return 0, len(letter_emissions)
    return max(start - LEFT_PADDING_FRAMES, 0), end + RIGHT_PADDING_FRAMES


def _find_onsets(emissions: FloatArray) -> npt.NDArray[np.bool_]:
    """Return a mask of the frames in which greedy CTC decoding starts a new unit."""
    best_ids = emissions.argmax(axis=1)
    return np.asarray((best_ids > 0) & (np.diff(best_ids, prepend=0) != 0))


def _align_words(emissions: FloatArray, words: list[list[int]], separator: list[int]) -> _Alignment | None:
    emissions, states = np.maximum(emissions, MIN_FRAME_LOG_PROBABILITY), build_ctc_states(words, separator)
    if (path := find_viterbi_path(emissions, states)) is None:
        return None
    path_scores = emissions[np.arange(len(emissions)), states[path]]
    score_gaps, entropy = emissions.max(axis=1) - path_scores, -(np.exp(emissions) * emissions).sum(axis=1)
    peaks = np.full(len(states), MIN_FRAME_LOG_PROBABILITY, np.float32)
    np.maximum.at(peaks, path, path_scores)
    rows, spans, peaks_by_word, first_state = [], [], [], 1
    for word in words:
        last_state = first_state + 2 * len(word) - 2
        start, end = map(int, np.searchsorted(path, [first_state, last_state + 1]))
        word_peaks = peaks[first_state : last_state + 1 : 2]
        window = pad_span(start, end)
        total_gap, frames_per_unit = score_gaps[window].sum(), (end - start) / len(word)
        confidence_features = [
            np.exp(word_peaks).mean(),
            word_peaks.mean(),
            word_peaks.min(),
            total_gap / len(word),
            np.log1p(total_gap),
        ]
        rows.append([*confidence_features, entropy[window].mean(), np.log(len(word)), np.log(frames_per_unit)])
        spans.append((start, end))
        peaks_by_word.append(word_peaks)
        first_state = last_state + 2 + 2 * len(separator)
    word_features, onsets, unit_count = np.array(rows, np.float32), _find_onsets(emissions), len(states) // 2
    sentence_features = [
        float(np.log1p(score_gaps.sum() / unit_count)),
        np.log((onsets.sum() + 1) / (unit_count + 1)),
        float(np.mean(word_features[:, 0] < LOW_POSTERIOR_THRESHOLD)),
        float(entropy[onsets].sum()) / max(int(onsets.sum()), 1),
    ]
    return _Alignment(word_features, sentence_features, spans, peaks_by_word)
