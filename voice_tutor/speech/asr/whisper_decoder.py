"""Whisper beam search for short clips, in under half of CTranslate2's time on a CPU.

It prunes unlikely beams, and reuses one cross-attention cache of silence for all clips.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from voice_tutor.inference.scheduler import THREAD_COUNT, create_onnx_session, yield_to_other_jobs
from voice_tutor.speech.audio import Samples

BEAM_SIZE = 4
BEAM_PRUNING_THRESHOLD = 3.0  # nats below the best beam
MASKED_LOGIT = -1e9
MAX_RANK = 500  # `score_texts` gives a less likely token the score of this rank
PUNCTUATION_PATTERN = re.compile("[.,?!。，？！]")

WhisperKeyValueCache = dict[str, Samples]  # each layer's keys and values, by ONNX tensor name


@dataclass(frozen=True)
class Beam:
    tokens: tuple[int, ...] = ()
    log_probability: float = 0.0
    cache_rows: tuple[int, ...] = ()  # this beam's path through the shared token tree
    token_log_probabilities: tuple[float, ...] = ()

    @property
    def mean_log_probability(self) -> float:
        return self.log_probability / max(len(self.tokens), 1)


def concatenate_caches(first: WhisperKeyValueCache, second: WhisperKeyValueCache, start: int) -> WhisperKeyValueCache:
    """Append `second`, from time step `start` onward, to `first`."""
    axes = {name: 2 if "_k" in name else 1 for name in first}  # keys are stored transposed
    return {
        name: np.concatenate([first[name], np.split(second[name], [start], axis)[1]], axis)
        for name, axis in axes.items()
    }


class WhisperDecoder:
    def __init__(self, directory: Path, tokenizer: Any) -> None:
        self._cross_attention_session, self._step_session = (
            create_onnx_session(directory / f"{name}.onnx", THREAD_COUNT) for name in ("sound", "step")
        )
        self._tokenizer, self._end_token = tokenizer, tokenizer.token_to_id("<|endoftext|>")
        config = json.loads((directory / "config.json").read_bytes())
        self._suppressed_first_tokens = config["suppress_ids_begin"]
        self.caption_tokens = [token for token in config["suppress_ids"] if token < self._end_token]
        shapes = {graph_input.name: graph_input.shape for graph_input in self._step_session.get_inputs()}
        self._empty_cache = {
            name: np.zeros([0 if size == "past" else size for size in shape], np.float32)
            for name, shape in shapes.items()
            if name.startswith("past")
        }
        # A multilingual model also outputs the start token and the language tokens, which are not text.
        self._text_bias = np.where(np.arange(*shapes["bans"]) > self._end_token, MASKED_LOGIT, 0).astype(np.float32)

    def compute_cross_cache(self, encoder_states: Samples) -> WhisperKeyValueCache:
        names = [output.name for output in self._cross_attention_session.get_outputs()]
        return dict(zip(names, self._cross_attention_session.run(None, {"states": encoder_states}), strict=True))

    def encode_text(self, text: str) -> tuple[int, ...]:
        return tuple(self._tokenizer.encode(text, add_special_tokens=False).ids)

    def decode_tokens(self, tokens: Sequence[int]) -> str:
        return str(self._tokenizer.decode(tokens))

    @cached_property
    def latin_tokens(self) -> list[int]:
        """The text tokens that have an ASCII letter, which the vocabulary spells as itself."""
        vocabulary = self._tokenizer.get_vocab().items()
        return [token for text, token in vocabulary if token < self._end_token and re.search("[A-Za-z]", text)]

    def run_beam_search(
        self,
        cross_cache: WhisperKeyValueCache,
        prompt: str,
        suppressed_tokens: Sequence[int],
        max_tokens: int,
        beam_size: int = BEAM_SIZE,
    ) -> list[Beam]:
        """Return up to `beam_size` continuations of `prompt`, best first."""
        tokens = self.encode_text(prompt)
        self_cache, active = self._empty_cache, [Beam(cache_rows=tuple(range(len(tokens))))]
        finished: list[Beam] = []
        attention_mask, logit_bias = np.tri(len(tokens), dtype=bool), self._text_bias.copy()
        logit_bias[suppressed_tokens] = MASKED_LOGIT
        first_bias = logit_bias.copy()
        first_bias[self._suppressed_first_tokens] = MASKED_LOGIT
        while active and len(finished) < beam_size and len(active[0].tokens) < max_tokens:
            scores, top_tokens, *next_cache = self._run_step(
                self_cache | cross_cache,
                tokens,
                attention_mask,
                logit_bias if active[0].tokens else first_bias,
                beam_size + 1,
            )
            self_cache = dict(zip(self_cache, next_cache, strict=True))
            active = self._expand_beams(
                active, finished, scores[-len(active) :], top_tokens[-len(active) :], attention_mask.shape[1], beam_size
            )
            tokens = tuple(beam.tokens[-1] for beam in active)
            attention_mask = np.zeros((len(active), attention_mask.shape[1] + len(active)), bool)
            for row, beam in zip(attention_mask, active, strict=True):
                row[list(beam.cache_rows)] = True
        return sorted(finished or active, key=lambda beam: -beam.mean_log_probability)[:beam_size]

    def score_texts(self, cross_cache: WhisperKeyValueCache, prompt: str, texts: list[str]) -> list[float]:
        """Return the log probability that each of `texts` is all that follows `prompt`. It takes one pass."""
        prompt_tokens = self.encode_text(prompt)
        paths = [(*prompt_tokens, *self.encode_text(text), self._end_token) for text in texts]
        prefixes = dict.fromkeys(path[:end] for path in paths for end in range(1, len(path)))
        rows = {prefix: row for row, prefix in enumerate(prefixes)}
        attention_mask = np.array([[prefix[: len(other)] == other for other in rows] for prefix in rows])
        scores, top_tokens, *_ = self._run_step(
            self._empty_cache | cross_cache, [prefix[-1] for prefix in rows], attention_mask, self._text_bias, MAX_RANK
        )

        def get_token_score(prefix: tuple[int, ...], token: int) -> float:
            row = rows[prefix]
            return float(scores[row][top_tokens[row] == token].max(initial=scores[row].min()))

        return [
            sum(get_token_score(path[:end], path[end]) for end in range(len(prompt_tokens), len(path)))
            for path in paths
        ]

    def compute_language_log_odds(self, cross_cache: WhisperKeyValueCache, language: str) -> float:
        """Return log P(`language`) - log P(English). It needs a multilingual model."""
        start_token, *language_tokens = self.encode_text(f"<|startoftranscript|><|{language}|><|en|>")
        logit_bias = np.full_like(self._text_bias, MASKED_LOGIT)
        logit_bias[language_tokens] = 0
        [scores], [top_tokens], *_ = self._run_step(
            self._empty_cache | cross_cache, [start_token], np.ones((1, 1), bool), logit_bias, 2
        )
        return float(scores[0] - scores[1]) * (1 if top_tokens[0] == language_tokens[0] else -1)

    def _run_step(
        self,
        cache: WhisperKeyValueCache,
        tokens: Sequence[int],
        attention_mask: npt.NDArray[np.bool_],
        logit_bias: Samples,
        top_count: int,
    ) -> Any:
        """Return the best `top_count` log probabilities after each of `tokens`, their tokens, and the next cache."""
        yield_to_other_jobs()
        inputs = {
            "tokens": np.array(tokens, np.int64),
            "positions": attention_mask.sum(axis=1, dtype=np.int64) - 1,
            "mask": np.where(attention_mask, 0, MASKED_LOGIT).astype(np.float32),
            "bans": logit_bias,
            "beams": np.array([top_count], np.int64),
        }
        return self._step_session.run(None, inputs | cache)

    def _expand_beams(
        self,
        active: list[Beam],
        finished: list[Beam],
        scores: Samples,
        top_tokens: Samples,
        row_count: int,
        beam_size: int,
    ) -> list[Beam]:
        """Return the next active beams. Beams that emit the end token are added to `finished`."""
        totals = scores + [[beam.log_probability] for beam in active]
        min_total = max([float(totals.max()), *(beam.log_probability for beam in finished)]) - BEAM_PRUNING_THRESHOLD
        expanded: dict[str, Beam] = {}
        for index in np.argsort(-totals, axis=None, kind="stable"):
            beam, token = active[int(index) // totals.shape[1]], int(top_tokens.flat[index])
            if (total := float(totals.flat[index])) < min_total or len(expanded) == beam_size:
                break
            if token == self._end_token:
                finished.append(replace(beam, log_probability=total))
                continue
            # Merge beams that differ only in case or punctuation, to keep hypotheses diverse.
            text = self.decode_tokens([*beam.tokens, token])
            is_partial = text.endswith("\N{REPLACEMENT CHARACTER}")  # a token can be part of a UTF-8 sequence
            normalized_text = str(index) if is_partial else PUNCTUATION_PATTERN.sub("", text).lower()
            row = row_count + len(expanded)
            token_scores = *beam.token_log_probabilities, float(scores.flat[index])
            expanded.setdefault(
                normalized_text, Beam((*beam.tokens, token), total, (*beam.cache_rows, row), token_scores)
            )
        return list(expanded.values())
