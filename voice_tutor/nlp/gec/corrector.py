"""Grammatical error correction by rules and a model. A correction must be whole and keep the meaning."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import compress, groupby

from rapidfuzz.distance import Levenshtein

from voice_tutor.domain.grammar_errors import Explanation, GrammarError, SentenceCorrection, apply_corrections
from voice_tutor.nlp.gec.alignment import derive_errors
from voice_tutor.nlp.gec.guards import (
    is_rewording,
    list_lost_content_words,
    preserves_meaning,
    replaces_noun_or_adjective,
)
from voice_tutor.nlp.gec.model import CorrectionModel, ModelInput
from voice_tutor.nlp.gec.rule_engine import apply_rules
from voice_tutor.nlp.gec.word_forms import expand_contraction
from voice_tutor.nlp.text.disfluency import FluentText, remove_words
from voice_tutor.nlp.text.lexicon import WORD_CLASSES, get_lemma
from voice_tutor.nlp.text.normalization import MAX_WORD_LENGTH, is_chinese, is_negation, split_words
from voice_tutor.nlp.text.sentences import Sentence, Word, is_capitalized, parse_sentences, parse_words, split_at_commas

MAX_SENTENCE_WORDS = 48
# Thresholds on `Detection.disfluency_probabilities`.
SPAN_MIN_PROBABILITY = 0.35  # adjacent words above it are kept or removed together
DISFLUENT_MIN_PROBABILITY = 0.5  # their mean, to remove them
POSSIBLY_DISFLUENT_MIN_PROBABILITY = 0.1  # to let the correction remove a word
# Thresholds on `Detection.correct_probability`.
DISFLUENT_CORRECT_MIN_PROBABILITY = 0.7  # a disfluent sentence is then not corrected
CORRECT_MIN_PROBABILITY = 0.7  # the model does not correct such a sentence
UNCORRECTABLE_MAX_PROBABILITY = 0.02
# Thresholds on `compute_error_score`.
CERTAIN_MAX_SCORE = -1.5  # below it, no further edit is looked for
CORRECT_MAX_SCORE = 1.0  # of a sentence that is taught
TRUSTED_MAX_SCORE = 2.5  # of the rules' result if the model has no better one, or of a very confident correction
CORRECTION_MIN_SCORE = 3.5  # plus twice the log of the correction's confidence
UNCORRECTABLE_MIN_SCORE = 5.5
CLAUSE_MAX_SCORE = 1.0  # of a clause that needs no edit
# Thresholds on the confidence from `generate_correction`.
MIN_CONFIDENCE = 0.25
FURTHER_EDIT_MIN_CONFIDENCE = 0.8  # of an edit to a result that already reads as correct
REWORDING_MIN_CONFIDENCE = 0.35
TRUSTED_MIN_CONFIDENCE = 0.9  # such a correction counts as much as the result of a rule
MAX_ROUNDS = 2
REPEATED_PHRASE = re.compile(r"\b(\S+(?: \S+){1,5}) \1\b")
# The fluent words, and the corrected words: () if there is no error, None if the sentence is uncorrectable.
type _Result = tuple[Sentence, tuple[str, ...] | None]


@dataclass(frozen=True)
class TextCorrection:
    fluent: FluentText
    errors: list[GrammarError] = field(default_factory=list)  # with offsets in `fluent.text`
    is_uncorrectable: bool = False  # clearly ungrammatical, but no correction is trustworthy

    @property
    def corrected_text(self) -> str:
        return apply_corrections(self.fluent.text, self.errors)

    @property
    def verbatim_errors(self) -> list[GrammarError]:
        return [self.fluent.locate_in_verbatim(error) for error in self.errors]


def compare_texts(text: str, corrected_text: str) -> list[GrammarError]:
    """Return the explained edits that turn `text` into `corrected_text`."""
    return derive_errors(text, parse_words(text), [word.lower for word in parse_words(corrected_text)])


def add_explanations(correction: SentenceCorrection) -> SentenceCorrection:
    """Explain the errors of a stored `correction`. One that no longer aligns as a single edit stays unexplained."""
    text = correction.learner_text
    explanations = {
        apply_corrections(text, [error]): error.explanation
        for error in compare_texts(text, apply_corrections(text, correction.errors))
    }
    errors = [
        replace(error, explanation=explanations.get(apply_corrections(text, [error]), Explanation()))
        for error in correction.errors
    ]
    return replace(correction, errors=errors)


def _build_input(words: Sentence, sentence: Sentence, question: str) -> ModelInput:
    """A question sets no tense for a state that it does not ask about: "Where did you go?" "I have a cold." """
    lowercase_words = tuple(word.lower for word in words)
    states = {get_lemma(word) for word in lowercase_words} & WORD_CLASSES["stative"]
    is_unrelated = states - set(split_words(question)) and "did" in split_words(question)
    return ModelInput(lowercase_words, "?" in sentence[-1].punctuation, "" if is_unrelated else question)


def _is_supported(sentence: Sentence) -> bool:
    has_foreign_word = any(is_chinese(word.text) or len(word.text) > MAX_WORD_LENGTH for word in sentence)
    return 1 < len(sentence) <= MAX_SENTENCE_WORDS and not has_foreign_word


def _is_meaningful_span(sentence: Sentence, span: list[int]) -> bool:
    """Return whether the words at the indices `span`, which look like a restart, may be data or an item of a list."""
    words, later_words = [sentence[index].lower for index in span], [word.lower for word in sentence[span[-1] + 1 :]]
    is_list_item = sentence[span[-1]].punctuation == "," and not sentence[span[-1] + 1].is_filler
    return all(_is_data_word(sentence, index) for index in span) or (
        is_list_item and bool(list_lost_content_words(words, later_words))
    )


def _is_data_word(sentence: Sentence, index: int) -> bool:
    """Return whether the word at `index` is a number, a name or a spelled letter, which may rightly repeat."""
    word = sentence[index].lower
    is_letter = len(word) == 1 and (word not in "ai" or sentence[index].punctuation == "-")
    return (
        is_letter or is_capitalized(sentence, index) or word in WORD_CLASSES["number"] or bool(re.search(r"\d", word))
    )


class GrammarCorrector:
    def __init__(self, model: CorrectionModel) -> None:
        self._model = model
        # Cached, because learners in a class often give the same answers.
        self._correct_cached = lru_cache(maxsize=4096)(self._correct_sentence)

    def remove_disfluencies(self, text: str, question: str = "") -> FluentText:
        """Return `text` without fillers and restarts. `question` is the tutor's line that it answers."""
        sentences = parse_sentences(text)
        fluent_words = {word for sentence in sentences for word in self._select_fluent_words(sentence, question)}
        return _keep_words(text, sentences, fluent_words)

    def correct_text(self, text: str, question: str = "") -> TextCorrection:
        """Correct each sentence of `text`, which may be disfluent. `question` is the tutor's line that it answers."""
        sentences = parse_sentences(text)
        results = [self._correct_cached(text, sentence, question) for sentence in sentences]
        fluent = _keep_words(text, sentences, {word for words, _ in results for word in words})
        starts, errors = {verbatim_start: start for start, verbatim_start in enumerate(fluent.offsets)}, []
        for words, corrected_words in results:
            if corrected_words:
                located_words = tuple(_locate_word(word, fluent.text, starts[word.start]) for word in words)
                errors += derive_errors(fluent.text, located_words, list(corrected_words))
        return TextCorrection(fluent, errors, not errors and any(corrected is None for _, corrected in results))

    def compute_correct_probability(self, text: str, question: str = "") -> float:
        """Return the probability that the least grammatical sentence of `text` is correct."""
        inputs = [
            _build_input(sentence, sentence, question) for sentence in parse_sentences(text) if _is_supported(sentence)
        ]
        return min((self._model.detect_errors(source).correct_probability for source in inputs), default=1.0)

    def is_correct(self, text: str, question: str = "") -> bool:
        """Return whether `text` may be taught, which is stricter than finding no error."""
        sentences = parse_sentences(text)
        is_fluent = all(self._select_fluent_words(sentence, question) == sentence for sentence in sentences)
        inputs = [_build_input(sentence, sentence, question) for sentence in sentences if _is_supported(sentence)]
        return (
            is_fluent
            and apply_rules(text, question) == text
            and not is_chinese(text)
            and all(self._model.compute_error_score(source) <= CORRECT_MAX_SCORE for source in inputs)
        )

    def _select_fluent_words(self, sentence: Sentence, question: str) -> Sentence:
        if not _is_supported(sentence):
            return tuple(word for word in sentence if not word.is_filler)
        probabilities = self._model.detect_errors(_build_input(sentence, sentence, question)).disfluency_probabilities
        indices = [index for index, word in enumerate(sentence) if not word.is_filler]
        words: list[Word] = []
        for _, group in groupby(indices, lambda index: probabilities[index] > SPAN_MIN_PROBABILITY):
            span = list(group)
            is_abandoned = probabilities[span].mean() > DISFLUENT_MIN_PROBABILITY
            # Nothing replaces a final span, which shows that the turn is incomplete.
            if not is_abandoned or span[-1] == indices[-1] or _is_meaningful_span(sentence, span):
                words += [sentence[index] for index in span]
        return tuple(words)

    def _correct_sentence(self, text: str, sentence: Sentence, question: str) -> _Result:
        """The model sees no commas, so it may edit a correct clause to join it to the next. Then correct each alone."""
        words, corrected_words = result = self._correct_words(text, sentence, question)
        if not corrected_words or len(clauses := split_at_commas(words)) == 1:
            return result
        edits = [edit for edit in derive_errors(text, words, list(corrected_words)) if edit.type != "tense"]
        if not any(
            any(edit.start < clause[-1].end and clause[0].start < edit.end for edit in edits)
            and self._is_correct_clause(text, clause, question)
            for clause in clauses
        ):
            return result
        results = [self._correct_words(text, clause, question) for clause in clauses]
        if any(corrected is None for _, corrected in results) or not any(corrected for _, corrected in results):
            return words, ()
        return (
            tuple(word for kept, _ in results for word in kept),
            tuple(word for kept, corrected in results for word in corrected or (word.lower for word in kept)),
        )

    def _is_correct_clause(self, text: str, clause: Sentence, question: str) -> bool:
        clause_text = text[clause[0].start : clause[-1].end]
        return len(clause) == 1 or (
            apply_rules(clause_text, question) == clause_text
            and self._model.compute_error_score(_build_input(clause, clause, question)) <= CLAUSE_MAX_SCORE
        )

    def _correct_words(self, text: str, sentence: Sentence, question: str) -> _Result:
        words = self._select_fluent_words(sentence, question)
        if not (_is_supported(sentence) and _is_supported(words)):
            return words, ()
        # The verbatim reading does not depend on which words were removed, so it counts as well.
        verbatim_detection = self._model.detect_errors(_build_input(sentence, sentence, question))
        is_uncertain = verbatim_detection.disfluency_probabilities > POSSIBLY_DISFLUENT_MIN_PROBABILITY
        if is_uncertain.any() and verbatim_detection.correct_probability > DISFLUENT_CORRECT_MIN_PROBABILITY:
            return words, ()
        source = _build_input(words, sentence, question)
        probability = (
            self._model.detect_errors(source).correct_probability + verbatim_detection.correct_probability
        ) / 2
        fluent_text = remove_words(text, set(parse_words(text)) - set(words)).text
        for candidate in filter(None, self._generate_candidates(source, fluent_text, probability)):
            if candidate == source.words:  # the model has undone a rule's edit
                continue
            if REPEATED_PHRASE.search(" ".join(candidate)):  # an untagged restart, whose second attempt was right
                return words, ()
            revised_words = _revise_fluent_words(sentence, words, tuple(compress(sentence, is_uncertain)), candidate)
            if preserves_meaning(revised_words, candidate):
                return revised_words, _expand_added_contractions(source.words, candidate)
        is_wrong = (
            probability < UNCORRECTABLE_MAX_PROBABILITY
            and self._model.compute_error_score(source) >= UNCORRECTABLE_MIN_SCORE
        )
        return words, None if is_wrong else ()

    def _generate_candidates(
        self, source: ModelInput, text: str, correct_probability: float
    ) -> Iterator[tuple[str, ...] | None]:
        """Yield corrections of `source`, whose punctuated form is `text`, the most trustworthy first."""
        rule_result = replace(
            source, words=tuple(word.lower for word in parse_words(apply_rules(text, source.question)))
        )
        rule_score = self._model.compute_error_score(rule_result) if rule_result != source else math.inf
        if rule_score <= CORRECT_MAX_SCORE:
            yield self._complete_correction(rule_result, rule_result, 1.0)
        if correct_probability < CORRECT_MIN_PROBABILITY:
            min_confidence = math.exp((CORRECTION_MIN_SCORE - self._model.compute_error_score(source)) / 2)
            if min_confidence < 1 and (
                generated := self._model.generate_correction(source, max(min_confidence, MIN_CONFIDENCE))
            ):
                yield self._complete_correction(source, replace(source, words=generated[0]), generated[1])
        if CORRECT_MAX_SCORE < rule_score < math.inf:
            yield self._complete_correction(rule_result, rule_result, 1.0)

    def _complete_correction(
        self, source: ModelInput, corrected: ModelInput, confidence: float
    ) -> tuple[str, ...] | None:
        """Edit `corrected` until the model reads it as correct, and has no confident edit left. None if that fails."""
        for remaining_count in reversed(range(MAX_ROUNDS)):
            score = self._model.compute_error_score(corrected) if corrected.words else math.inf
            is_acceptable = score <= (TRUSTED_MAX_SCORE if confidence >= TRUSTED_MIN_CONFIDENCE else CORRECT_MAX_SCORE)
            if score <= CERTAIN_MAX_SCORE or not (remaining_count and corrected.words):
                break
            min_confidence = FURTHER_EDIT_MIN_CONFIDENCE if is_acceptable else MIN_CONFIDENCE / confidence
            if not (generated := self._model.generate_correction(corrected, min_confidence)):
                break
            corrected, confidence = replace(source, words=generated[0]), confidence * generated[1]
        is_unsure = confidence < REWORDING_MIN_CONFIDENCE and is_rewording(source.words, corrected.words)
        is_unsafe = is_unsure or replaces_noun_or_adjective(source.words, corrected.words)
        return corrected.words if is_acceptable and not is_unsafe else None


def _expand_added_contractions(words: tuple[str, ...], corrected_words: tuple[str, ...]) -> tuple[str, ...]:
    """Write an added "be" in full, because a learner who hears "I'm" for "I" may not notice the missing word."""
    expansions = {word: expand_contraction(word) for word in corrected_words if word not in words}
    expansions = {
        word: parts for word, parts in expansions.items() if parts[0] in words and parts[-1] in ("am", "is", "are")
    }
    return tuple(part for word in corrected_words for part in expansions.get(word, [word]))


def _keep_words(text: str, sentences: list[Sentence], kept_words: set[Word]) -> FluentText:
    """A text of only fillers is kept whole."""
    return remove_words(text, {word for sentence in sentences for word in sentence if kept_words} - kept_words)


def _locate_word(word: Word, text: str, start: int) -> Word:
    end = start + len(word.text)
    return Word(text[start:end], start, end, re.split(r"[\w$£€#&]", text[end:], maxsplit=1)[0].replace(" ", ""))


def _revise_fluent_words(
    sentence: Sentence, words: Sentence, uncertain_words: Sentence, corrected_words: tuple[str, ...]
) -> Sentence:
    """Keep or remove each of `uncertain_words`, whichever needs fewer edits, so that no restart is blamed."""
    for uncertain_word in uncertain_words:
        is_essential = is_negation(uncertain_word.lower) or _is_data_word(sentence, sentence.index(uncertain_word))
        if is_essential and uncertain_word in words and [word.lower for word in words].count(uncertain_word.lower) == 1:
            continue
        toggled = tuple(word for word in sentence if (word in words) != (word == uncertain_word))
        words = min(
            words, toggled, key=lambda kept: Levenshtein.distance([word.lower for word in kept], corrected_words)
        )
    return words
