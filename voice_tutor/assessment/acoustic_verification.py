"""Verifies grammar errors. An error in speech counts only if the CTC emissions support it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from voice_tutor.assessment.homophones import are_homophones
from voice_tutor.assessment.hypotheses import generate_hypotheses
from voice_tutor.assessment.utterance import Utterance
from voice_tutor.domain.grammar_errors import GrammarError, apply_corrections
from voice_tutor.nlp.gec.corrector import TextCorrection
from voice_tutor.nlp.gec.rule_engine import apply_rules
from voice_tutor.nlp.language_model import LanguageModel
from voice_tutor.nlp.text.disfluency import remove_words
from voice_tutor.nlp.text.lexicon import WORD_CLASSES, get_singular
from voice_tutor.nlp.text.normalization import is_chinese, is_gibberish, normalize_text, split_words
from voice_tutor.speech.asr import confidence
from voice_tutor.speech.asr.ctc import CtcEmissions, to_ctc_text

# Minimum CTC log-likelihood ratios, in nats: transcript over each correction, hypothesis over a
# transcript without errors, and hypothesis over a transcript with errors.
CONFIRM_ERROR_MIN_RATIO = 1.5
REPLACE_TRANSCRIPT_MIN_RATIO = 4.0
DISMISS_ERROR_MIN_RATIO = 2.5
NON_INFLECTION_ERROR_MIN_RATIO = 6.0  # higher, since accented speech often reduces function words
# Maximum language model log-likelihood loss of a hypothesis against the transcript, in nats.
MAX_LIKELIHOOD_LOSS = 2.0
MAX_LIKELIHOOD_LOSS_WITH_ERRORS = 14.0
# Maximum CTC log-likelihood ratios of the greedy transcript over a text, in nats per character.
CLEAR_MAX_RATIO = 1.0
VERY_CLEAR_MAX_RATIO = 0.3
VERBATIM_MAX_RATIO = 0.1
TARGET_MAX_RATIO = 2.7
EXPECTED_MAX_RATIO = 1.2
TARGET_RATIO_TOLERANCE = 1.3
MAX_MATCH_CHARACTERS = 120
MAX_RESCORED_WORDS = 25
MAX_HYPOTHESES = 3


CorrectionFunction = Callable[[str], TextCorrection]


@dataclass(frozen=True)
class VerificationResult:
    status: Literal["ok", "error", "unsure"]
    correction: TextCorrection  # of the verified text, which may differ from the transcript

    @classmethod
    def without_errors(cls, status: Literal["ok", "unsure"], text: str) -> Self:
        return cls(status, TextCorrection(remove_words(text)))

    @property
    def text(self) -> str:
        return self.correction.fluent.verbatim_text


def verify_grammar(utterance: Utterance, correct_text: CorrectionFunction, model: LanguageModel) -> VerificationResult:
    """Correct `utterance`. If it has emissions, they choose its wording and must support each edit."""
    text, emissions = utterance.text, utterance.emissions
    if not to_ctc_text(text) or not split_words(text) or is_chinese(text) or is_gibberish(text):
        return VerificationResult.without_errors("unsure", text)
    if emissions is None:
        correction = correct_text(text)
        return VerificationResult(
            "error" if correction.errors else "unsure" if correction.is_uncorrectable else "ok", correction
        )

    def correct_audible_errors(candidate: str) -> TextCorrection:
        correction = correct_text(candidate)
        homophones = [
            error for error in correction.verbatim_errors if are_homophones(error.original, error.replacement)
        ]
        return correct_text(apply_corrections(candidate, homophones)) if homophones else correction

    correction = correct_audible_errors(_disambiguate_two(text, emissions, correct_text, model))
    utterance = replace(utterance, text=correction.fluent.verbatim_text)
    return _verify_hypotheses(utterance, emissions, correction, correct_audible_errors, model) or _verify_transcript(
        utterance, emissions, correction, correct_audible_errors
    )


def _verify_hypotheses(
    utterance: Utterance,
    emissions: CtcEmissions,
    correction: TextCorrection,
    correct_text: CorrectionFunction,
    model: LanguageModel,
) -> VerificationResult | None:
    """Return the result for a wording that `emissions` prefer to the transcript, or None if none is credible."""
    text, errors = utterance.text, correction.verbatim_errors
    for hypothesis, margin in _rank_hypotheses(
        utterance, emissions, DISMISS_ERROR_MIN_RATIO if errors else REPLACE_TRANSCRIPT_MIN_RATIO
    ):
        likelihood_loss = model.compute_log_likelihood(text) - model.compute_log_likelihood(hypothesis)
        if likelihood_loss > MAX_LIKELIHOOD_LOSS_WITH_ERRORS or are_homophones(hypothesis, text):
            continue
        rival = correct_text(hypothesis)
        rival_errors = rival.verbatim_errors
        is_plausible = not (rival_errors or rival.is_uncorrectable) and likelihood_loss <= MAX_LIKELIHOOD_LOSS
        if is_plausible and (errors or to_ctc_text(hypothesis) == emissions.greedy_transcript):
            return VerificationResult.without_errors(
                "ok", _choose_error_free_text(text, errors, hypothesis, emissions) if errors else text
            )
        is_inflection = all(error.type in ("plural", "agreement", "tense") for error in rival_errors)
        # The model flags any misrecognized text, so require a faulty form of the same sentence, or a rule's error.
        is_same_sentence = normalize_text(rival.corrected_text) == normalize_text(correction.corrected_text)
        max_ratio = VERY_CLEAR_MAX_RATIO if is_inflection and (is_same_sentence or errors) else VERBATIM_MAX_RATIO
        if (
            ((is_same_sentence and _adds_no_words(hypothesis, text)) or apply_rules(hypothesis) != hypothesis)
            and margin >= (REPLACE_TRANSCRIPT_MIN_RATIO if is_inflection else NON_INFLECTION_ERROR_MIN_RATIO)
            and not any(_is_suffix_masked(rival.fluent.verbatim_text, error) for error in rival_errors)
            and _are_errors_supported(rival.fluent.verbatim_text, rival_errors, emissions, max_ratio)
        ):
            return VerificationResult("error", rival)
    return None


def _verify_transcript(
    utterance: Utterance, emissions: CtcEmissions, correction: TextCorrection, correct_text: CorrectionFunction
) -> VerificationResult:
    text, errors, ratio = (
        utterance.text,
        correction.verbatim_errors,
        emissions.compute_ratio_per_character(utterance.text),
    )
    if not errors:
        # Whisper often transcribes a correct sentence as an ungrammatical one.
        if (
            correction.is_uncorrectable
            and utterance.has_min_confidence(confidence.EVIDENCE_MIN_CONFIDENCE)
            and ratio <= VERY_CLEAR_MAX_RATIO
        ):
            return VerificationResult("unsure", correction)
        is_intelligible = (
            utterance.has_min_confidence(confidence.VERIFIED_MIN_CONFIDENCE) or ratio <= CLEAR_MAX_RATIO / 2
        )
        return VerificationResult.without_errors("ok" if is_intelligible else "unsure", text)
    if is_confirmed_by_audio(utterance, *errors):
        return VerificationResult("error", correction)
    # The learner may have said some edits correctly. Those join the transcript, and the others remain errors.
    margins = _compute_edit_margins(text, errors, emissions)
    unsupported = [error for error, margin in zip(errors, margins, strict=True) if margin < CONFIRM_ERROR_MIN_RATIO]
    if 0 < len(unsupported) < len(errors):
        revised = correct_text(apply_corrections(text, unsupported))
        if is_confirmed_by_audio(replace(utterance, text=revised.fluent.verbatim_text), *revised.verbatim_errors):
            return VerificationResult("error", revised)
    corrected_text = apply_corrections(text, errors)
    transcript_ratio, corrected_ratio = emissions.compute_log_likelihood_ratios([text, corrected_text])
    if corrected_ratio < transcript_ratio:
        return VerificationResult.without_errors("ok", corrected_text)
    return VerificationResult.without_errors("unsure", text)


def is_confirmed_by_audio(utterance: Utterance, *errors: GrammarError) -> bool:
    """Return whether the transcript is confident and its emissions support `errors`."""
    if utterance.emissions is None or not utterance.has_min_confidence(confidence.EVIDENCE_MIN_CONFIDENCE):
        return False
    return _are_errors_supported(utterance.text, list(errors), utterance.emissions, CLEAR_MAX_RATIO)


def match_expected_sentence(
    utterance: Utterance, emissions: CtcEmissions, target_sentence: str, expected_sentences: list[str]
) -> str:
    """Return `target_sentence` or the best expected sentence if `emissions` match it, else ""."""
    if len(emissions.greedy_transcript) > MAX_MATCH_CHARACTERS:
        return ""
    transcript_ratio = emissions.compute_ratio_per_character(utterance.text)
    if target_sentence and emissions.compute_ratio_per_character(target_sentence) <= min(
        TARGET_MAX_RATIO, transcript_ratio + TARGET_RATIO_TOLERANCE
    ):
        return target_sentence
    sentence = expected_sentences[int(emissions.compute_log_likelihood_ratios(expected_sentences).argmin())]
    is_match = emissions.compute_ratio_per_character(sentence) <= min(EXPECTED_MAX_RATIO, transcript_ratio)
    return sentence if is_match else ""


def _disambiguate_two(
    text: str, emissions: CtcEmissions, correct_text: CorrectionFunction, model: LanguageModel
) -> str:
    """Change "to towel" to "two towel" if the acoustic and language models support it."""

    def score_after_correction(candidate: str) -> float:
        plural_errors = [error for error in correct_text(candidate).verbatim_errors if error.type == "plural"]
        return model.compute_log_likelihood(apply_corrections(candidate, plural_errors))

    for match in re.finditer(r"\b[Tt]oo?(?= (\w+))", text):
        if get_singular(match[1].lower()) in WORD_CLASSES["countable"] | WORD_CLASSES["portion"]:
            hypothesis = f"{text[: match.start() + 1]}wo{text[match.end() :]}"
            transcript_ratio, hypothesis_ratio = emissions.compute_log_likelihood_ratios([text, hypothesis])
            if (
                hypothesis_ratio - transcript_ratio < REPLACE_TRANSCRIPT_MIN_RATIO
                and score_after_correction(hypothesis) > score_after_correction(text) + MAX_LIKELIHOOD_LOSS
            ):
                return hypothesis
    return text


def _choose_error_free_text(text: str, errors: list[GrammarError], hypothesis: str, emissions: CtcEmissions) -> str:
    """Prefer the corrected transcript to `hypothesis`, since Whisper spells more reliably."""
    transcript_ratio, corrected_ratio = emissions.compute_log_likelihood_ratios(
        [text, corrected_text := apply_corrections(text, errors)]
    )
    return corrected_text if transcript_ratio - corrected_ratio >= DISMISS_ERROR_MIN_RATIO else hypothesis


def _adds_no_words(hypothesis: str, text: str) -> bool:
    """Learners omit words; an extra word is usually an epenthetic vowel from their accent."""
    return len(hypothesis.split()) <= len(text.split())


def _is_suffix_masked(text: str, error: GrammarError) -> bool:
    """Return whether the next word's onset masks the missing suffix: "it's Shao", "booked two"."""
    following_text = text[error.end :].lstrip().lower()
    missing_suffix = error.replacement.lower().removeprefix(error.original.lower())
    if missing_suffix in ("s", "'s"):
        return following_text.startswith(("s", "z", "sh"))
    return missing_suffix in ("d", "ed", "'d") and following_text.startswith(("t", "d"))


def _rank_hypotheses(utterance: Utterance, emissions: CtcEmissions, min_margin: float) -> list[tuple[str, float]]:
    """Return the best (hypothesis, margin) pairs that beat the transcript by `min_margin` nats."""
    if len(utterance.text.split()) > MAX_RESCORED_WORDS:
        return []
    hypotheses = [*utterance.alternatives, *generate_hypotheses(utterance.text, emissions.greedy_transcript)]
    transcript_ratio, *ratios = emissions.compute_log_likelihood_ratios([utterance.text, *hypotheses])
    margins = transcript_ratio - np.array(ratios)
    best_indices = np.argsort(ratios, kind="stable")[:MAX_HYPOTHESES]
    return [(hypotheses[index], margins[index]) for index in best_indices if margins[index] >= min_margin]


def _are_errors_supported(
    text: str, errors: list[GrammarError], emissions: CtcEmissions, max_ratio_per_character: float
) -> bool:
    """Return whether `emissions` match `text` closely and prefer it to each correction."""
    if not errors or emissions.compute_ratio_per_character(text) > max_ratio_per_character:
        return False
    return min(_compute_edit_margins(text, errors, emissions)) >= CONFIRM_ERROR_MIN_RATIO


def _compute_edit_margins(text: str, errors: list[GrammarError], emissions: CtcEmissions) -> list[float]:
    """Return by how many nats `emissions` prefer `text` to the correction of each of `errors`."""
    corrected_texts = [apply_corrections(text, [error]) for error in errors]
    transcript_ratio, *corrected_ratios = emissions.compute_log_likelihood_ratios([text, *corrected_texts])
    return [float(ratio - transcript_ratio) for ratio in corrected_ratios]
