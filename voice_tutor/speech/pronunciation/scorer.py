"""Scores pronunciation with small networks trained on expert ratings and synthetic mispronunciations."""

import re
from functools import cache

import numpy as np

from voice_tutor.domain.pronunciation_advice import SOUNDS
from voice_tutor.domain.speech_metrics import PronunciationResult, ScoredWord
from voice_tutor.inference.mlp import Mlp
from voice_tutor.nlp.text.verbalization import verbalize_sentences
from voice_tutor.speech.asr.ctc import CtcEmissions, to_ctc_text
from voice_tutor.speech.audio import FRAME_S
from voice_tutor.speech.pronunciation.features import FloatArray, PronunciationFeatures, extract_pronunciation_features
from voice_tutor.speech.pronunciation.g2p import phonemize_words
from voice_tutor.speech.pronunciation.other_words import align_spoken_words

MISPRONUNCIATION_THRESHOLD = 0.5  # probability of an expert rating of 6/10 or less
# The rated readings rarely have one wrong word in a clear sentence, so two more networks detect that.
OUTLIER_THRESHOLD = 0.8  # probability of any error, simulated ones included
VARIANT_FLAG_THRESHOLD = 0.75  # probability that a specific variant was said
VARIANT_NAME_THRESHOLD = 0.4  # the same, for a word that is already flagged
MISPRONUNCIATION_PENALTY = 70  # out of 100, because such words average 3/10
SENTENCE_PENALTY_WEIGHT = 0.8
MAX_DISAMBIGUATED_NUMBERS = 8
ATTEMPT_MIN_PROBABILITY = 0.3
MAX_NON_ATTEMPT_SCORE = 35
LEADING_SILENCE_S = 0.1  # prepended to the acoustic model's input
TIP_MAX_LOG_PROBABILITY = -5.0  # of a word's weakest phone
# The phones for which the expert ratings mostly agreed with the weakest phone.
TIP_PHONES = {"TH", "DH", "R", "ER", "L", "N", "SH", "Z", "IH", "IY", "EH", "AE", "EY"}
WORD_PATTERN = re.compile(r"\$?[^\W_]+(?:(?:['-]|(?<=\d)[.:,](?=\d))[^\W_]+)*%?")


def split_pronounceable_words(text: str) -> list[str]:
    """Return the words of `text` that have an English pronunciation."""
    return [word for word in WORD_PATTERN.findall(text) if to_ctc_text(word)]


@cache
def _load_network(name: str) -> Mlp:
    return Mlp(f"pronunciation_{name}")


def log_softmax(logits: FloatArray) -> FloatArray:
    return np.asarray(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))


def build_emissions(letter_emissions: FloatArray, hidden_states: FloatArray) -> CtcEmissions:
    """Compute each frame's phone log probabilities, then its two ratings. `hidden_states` are too large to keep."""
    phone_logits, ratings = (_load_network(name).compute_outputs(hidden_states) for name in ("phones", "ratings"))
    return CtcEmissions(letter_emissions, np.hstack([log_softmax(phone_logits), ratings]))


def _choose_spoken_forms(emissions: CtcEmissions, words: list[str]) -> list[str]:
    """Verbalize `words`. For a number such as "305", `emissions` select one of three readings."""
    spoken_forms = [to_ctc_text(" ".join(verbalize_sentences(word))) or to_ctc_text(word) for word in words]
    for index in [index for index, word in enumerate(words) if word.isdigit()][:MAX_DISAMBIGUATED_NUMBERS]:
        paired_form = " ".join(verbalize_sentences(f"room {words[index]}")).removeprefix("room ")
        candidates = [spoken_forms[index], to_ctc_text(paired_form), to_ctc_text(" ".join(words[index]))]
        ratios = emissions.compute_log_likelihood_ratios(
            [" ".join([*spoken_forms[:index], candidate, *spoken_forms[index + 1 :]]) for candidate in candidates]
        )
        spoken_forms[index] = candidates[int(ratios.argmin())]
    return spoken_forms


def score_pronunciation(emissions: CtcEmissions | None, text: str) -> PronunciationResult:
    """Score a reading of `text` from 0 to 100. `emissions` is None if no speech was detected."""
    words = split_pronounceable_words(text)
    unscored_words = [ScoredWord(word, 0, flagged=False) for word in words]
    if not (emissions and words):
        return PronunciationResult(False, 0, unscored_words)
    # Align what was really said, so that an added word does not distort its neighbours.
    spoken_forms = _choose_spoken_forms(emissions, words)
    spoken_words, word_indices = map(
        list, zip(*align_spoken_words(spoken_forms, emissions.greedy_transcript), strict=True)
    )
    phones_by_word = phonemize_words(spoken_words)
    if not (features := extract_pronunciation_features(emissions, spoken_words, phones_by_word)):
        return PronunciationResult(False, 0, unscored_words)
    # A word stays unscored if an unrelated word replaced it.
    scored_words, error_probabilities = list(unscored_words), np.ones(len(words))
    for spoken_index, index in enumerate(word_indices):
        if index is not None:
            scored_words[index], error_probabilities[index] = _score_word(
                words[index], phones_by_word[spoken_index], features, spoken_index
            )
    # Cap the score, because the training data rarely has one bad word in a clear sentence.
    max_score = 1 - SENTENCE_PENALTY_WEIGHT * np.mean(np.square(error_probabilities))
    score = round(
        100 * float(np.clip(_load_network("sentence").compute_logits(features.sentence_features), 0, max_score))
    )
    if _load_network("attempt").compute_probabilities(features.sentence_features) < ATTEMPT_MIN_PROBABILITY:
        return PronunciationResult(False, min(score, MAX_NON_ATTEMPT_SCORE), unscored_words)
    # A repetition or a false start repeats words of the sentence.
    other_words = [word for word in spoken_words if word not in spoken_forms]
    return PronunciationResult(True, score, scored_words, other_words=other_words)


def _score_word(word: str, phones: list[str], features: PronunciationFeatures, index: int) -> tuple[ScoredWord, float]:
    """Return the result for row `index` of `features`, and the probability that it is mispronounced."""
    error_probability = float(_load_network("word").compute_probabilities(features.word_features[index]))
    variant_probabilities = _load_network("variant").compute_probabilities(features.variant_features[index])
    variant_probability = float(variant_probabilities.max(initial=0))
    outlier_probability = float(_load_network("outlier").compute_probabilities(features.word_features[index]))
    for probability, threshold in (
        (variant_probability, VARIANT_FLAG_THRESHOLD),
        (outlier_probability, OUTLIER_THRESHOLD),
    ):
        if probability >= threshold:
            error_probability = max(error_probability, probability)
    is_flagged = error_probability >= MISPRONUNCIATION_THRESHOLD and not any(map(str.isdigit, word))
    sound = expected = heard_as = ""
    weakest_phone, log_probability = features.weakest_phones[index]
    if is_flagged and variant_probability >= VARIANT_NAME_THRESHOLD:
        sound, expected, heard_as = features.variants[index][variant_probabilities.argmax()].describe_error(phones)
    elif is_flagged and weakest_phone in TIP_PHONES and log_probability < TIP_MAX_LOG_PROBABILITY:
        sound = SOUNDS[weakest_phone][0]
    start_s, end_s = (frame * FRAME_S - LEADING_SILENCE_S for frame in features.word_spans[index])
    score = round(100 - MISPRONUNCIATION_PENALTY * error_probability)
    return ScoredWord(word, score, is_flagged, sound, start_s, end_s, expected, heard_as), error_probability
