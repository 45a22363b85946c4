"""The correction model: SmolLM2 with a LoRA adapter, trained by models/train_corrector.py.

One bidirectional pass over a sentence tags its disfluencies and detects errors. Only a sentence with
an error is then decoded, speculatively, with its own words as the draft.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from voice_tutor.inference.mlp import compute_log_odds
from voice_tutor.inference.transformer import FloatArray, KeyValueCache, Transformer
from voice_tutor.nlp.gec.encoding import SentenceEncoder
from voice_tutor.nlp.text.lexicon import INFLECTION_FORMS, inflect_word

MAX_DECODING_PASSES = 14
CERTAINLY_CORRECT_PROBABILITY = 0.97  # above it, no decoder pass is spent on detection


@dataclass(frozen=True)
class ModelInput:
    words: tuple[str, ...]  # lower case
    has_question_mark: bool
    question: str  # the tutor's line that `words` answer


@dataclass(frozen=True)
class Detection:
    disfluency_probabilities: FloatArray  # per word: is a filler or is abandoned
    # Of the sentence without its disfluencies. The other classes are an error, and a broken-off or garbled sentence.
    correct_probability: float


class CorrectionModel:
    def __init__(self, directory: Path) -> None:
        self._encoder = SentenceEncoder(directory / "tokenizer.json")
        self._transformer = Transformer(directory / "corrector.onnx")
        self._vocabulary: list[int] = np.load(directory / "vocabulary.npy").tolist()
        self._vocabulary_indices = {token: index for index, token in enumerate(self._vocabulary)}
        # A key-value cache takes 46 kB a token, so few are kept. Detections are small.
        self._encode_question = lru_cache(maxsize=32)(self._run_question_pass)
        self._encode_source = lru_cache(maxsize=4)(self._run_source_pass)
        self._list_output_tokens = lru_cache(maxsize=4)(self._collect_output_tokens)
        self._decode_copy = lru_cache(maxsize=2)(self._run_copy_pass)
        self.compute_error_score = lru_cache(maxsize=4096)(self._compute_error_score)
        self.detect_errors = lru_cache(maxsize=4096)(lambda source: self._encode_source(source)[0])

    def _run_pass(
        self, tokens: list[int], cache: KeyValueCache, extra_tokens: list[int], is_causal: bool = True
    ) -> tuple[FloatArray, FloatArray, KeyValueCache]:
        mask = np.tri(len(tokens), dtype=bool) | (not is_causal)
        log_probabilities, class_logits, *arrays = self._transformer.run_forward_pass(
            tokens, mask, cache, extra_tokens=extra_tokens
        )
        return log_probabilities, class_logits, KeyValueCache(*arrays)

    def _run_question_pass(self, question: str) -> KeyValueCache:
        return self._run_pass(self._encoder.encode_question(question), self._transformer.empty_cache, [])[2]

    def _run_source_pass(self, source: ModelInput) -> tuple[Detection, KeyValueCache, int]:
        """Also return the cache up to the separator token, and that token, from which decoding starts."""
        tokens, word_indices = self._encoder.encode_source(source.words, source.has_question_mark)
        _, logits, cache = self._run_pass(tokens, self._encode_question(source.question), [], is_causal=False)
        correct_probability = math.exp(logits[-1, 2] - np.logaddexp.reduce(logits[-1, 2:]))
        detection = Detection(0.5 + 0.5 * np.tanh(logits[word_indices, 0] / 2), correct_probability)
        return detection, cache.truncate_positions(len(cache) - 1), tokens[-1]

    def _collect_output_tokens(self, source: ModelInput) -> tuple[list[int], list[int], dict[int, int]]:
        """Return the tokens that copy `source`, those to add to the output vocabulary, and each output index."""
        copy = [*self._encoder.encode_words(source.words), self._encoder.end_token]
        # The output vocabulary lacks rare words, so the tokens of the source words and their forms are added.
        inflections = [form for word in source.words for name in INFLECTION_FORMS if (form := inflect_word(word, name))]
        extra_tokens = sorted({*copy, *self._encoder.encode_words(inflections)} - self._vocabulary_indices.keys())
        extra_indices = {token: index for index, token in enumerate(extra_tokens, len(self._vocabulary))}
        return copy, extra_tokens, self._vocabulary_indices | extra_indices

    def _run_copy_pass(self, source: ModelInput) -> tuple[FloatArray, KeyValueCache]:
        """Return the decoder's predictions when it is made to copy `source`."""
        (_, cache, last_token), (copy, extra_tokens, _) = self._encode_source(source), self._list_output_tokens(source)
        log_probabilities, _, copy_cache = self._run_pass([last_token, *copy[:-1]], cache, extra_tokens)
        return log_probabilities, copy_cache

    def _compute_error_score(self, source: ModelInput) -> float:
        """Return the classifier's log odds of an error, plus the surprisal of the token least likely to be copied."""
        probability = self.detect_errors(source).correct_probability
        log_odds = -compute_log_odds(probability, 1e-4)
        if probability > CERTAINLY_CORRECT_PROBABILITY:
            return log_odds
        copy, _, indices = self._list_output_tokens(source)
        copy_scores = _score_draft(self._decode_copy(source)[0], [indices[token] for token in copy])[0]
        return log_odds - float(copy_scores.min())

    def generate_correction(self, source: ModelInput, min_confidence: float) -> tuple[tuple[str, ...], float] | None:
        """Return an output that differs from `source.words`, and its probability among all that differ.

        The greedy output is tried first, then the next likeliest departure. None if both are under `min_confidence`.
        """
        copy, _, indices = self._list_output_tokens(source)
        copy_scores, _, other_scores = _score_draft(self._decode_copy(source)[0], [indices[token] for token in copy])
        margins = other_scores - copy_scores
        greedy_position = int((margins > 0).argmax() if margins.max() > 0 else margins.argmax())
        # A missing word may not be the best token where it belongs, and then shows only at the word after it.
        departure_scores = np.cumsum(copy_scores) - copy_scores + other_scores
        departure_scores[greedy_position] = -np.inf
        log_difference = math.log(max(-math.expm1(copy_scores.sum()), 1e-4))
        positions = greedy_position, int(departure_scores.argmax())
        results = (self._decode_from(source, position, -log_difference, min_confidence) for position in positions)
        return next(filter(None, results), None)

    def _decode_from(
        self, source: ModelInput, position: int, log_confidence: float, min_confidence: float
    ) -> tuple[tuple[str, ...], float] | None:
        """Decode greedily, after departing from the copy at the token `position` with `log_confidence` so far."""
        (_, cache, last_token), (log_probabilities, draft_cache) = (
            self._encode_source(source),
            self._decode_copy(source),
        )
        draft, extra_tokens, indices = self._list_output_tokens(source)
        tokens_by_index = self._vocabulary + extra_tokens
        output: list[int] = []
        for pass_index in range(MAX_DECODING_PASSES):
            if pass_index:
                log_probabilities, _, draft_cache = self._run_pass([last_token, *draft[:-1]], cache, extra_tokens)
            draft_scores, other_indices, other_scores = _score_draft(
                log_probabilities, [indices[token] for token in draft]
            )
            if pass_index:
                position = int(np.append(other_scores > draft_scores, True).argmax())
            output += draft[:position]
            log_confidence += float(draft_scores[:position].sum())
            if position < len(draft):
                output.append(last_token := tokens_by_index[other_indices[position]])
                log_confidence += float(other_scores[position])
            if log_confidence < math.log(min_confidence):
                break
            if output[-1] == self._encoder.end_token:
                return tuple(self._encoder.decode_words(output)), math.exp(log_confidence)
            cache = draft_cache.truncate_positions(len(cache) + position + 1)
            draft = self._update_draft(draft[position:], last_token, was_rejected=pass_index > 0 and not position)
        return None

    def _update_draft(self, draft: list[int], new_token: int, was_rejected: bool) -> list[int]:
        """Guess what follows `new_token`, which the model preferred to `draft[0]`. This affects only speed."""
        if new_token in draft[:6]:  # a move, or a deletion if the model had skipped `draft[0]` before
            index = draft.index(new_token)
            return draft[:index] * (not was_rejected) + draft[index + 1 :]
        old_word, new_word = ("".join(self._encoder.decode_words([token])) for token in (draft[0], new_token))
        return draft[1:] if len(draft) > 1 and old_word[:2] == new_word[:2] else draft


def _score_draft(log_probabilities: FloatArray, draft_indices: list[int]) -> tuple[FloatArray, list[int], FloatArray]:
    """Return, for each position, the draft's score, and the output index and the score of the best other token."""
    draft_positions, others = (np.arange(len(draft_indices)), draft_indices), log_probabilities.copy()
    others[draft_positions] = -np.inf
    return log_probabilities[draft_positions], others.argmax(axis=1).tolist(), others.max(axis=1)
