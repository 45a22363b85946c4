"""Scores sentence likelihood with a small causal language model. It generates no text."""

import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from voice_tutor.inference.transformer import FloatArray, Transformer
from voice_tutor.nlp.text.normalization import spell_number
from voice_tutor.nlp.text.sentences import Sentence, parse_sentences

SENTENCE_PREFIX = '\n"'  # sentences are scored as quoted dialogue
END_PUNCTUATION = (".", "?", ",")
MAX_SENTENCE_WORDS = 40
MAX_WORD_TOKENS = 8
LENGTH_BONUS_PER_WORD = 2.0  # nats


@dataclass(frozen=True)
class SentenceScore:
    words_log_probability: float
    end_log_probability: float  # of any `END_PUNCTUATION` after the last word
    last_hidden_state: FloatArray


def _format_words(sentence: Sentence) -> list[str]:
    """Return the last `MAX_SENTENCE_WORDS` words with their leading separators, and with no fillers."""
    pieces: list[str] = []
    separator, is_uppercase = "", all(word.text == word.text.upper() for word in sentence)
    for word in sentence[-MAX_SENTENCE_WORDS:]:
        if word.is_filler:
            separator = " "
            continue
        text = re.sub(r"^i\b", "I", word.lower if is_uppercase else word.text)
        text = spell_number(int(text)) if re.fullmatch("[0-9]{1,2}", text) else text
        pieces.append(separator + text if pieces else text[0].upper() + text[1:])
        separator = {"-": "-", ",": ", "}.get(word.punctuation, " ")
    return pieces


class LanguageModel:
    def __init__(self, directory: Path) -> None:
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(str(directory / "tokenizer.json"))
        self._encode_text = lru_cache(maxsize=4096)(lambda text: tokenizer.encode(text).ids)
        self._transformer = Transformer(directory / "scorer.onnx")
        self._end_tokens = [self._encode_text(punctuation)[0] for punctuation in END_PUNCTUATION]
        self.score_sentence = lru_cache(maxsize=16)(self._score_sentence)

    def compute_log_likelihood(self, text: str) -> float:
        """Return the log likelihood of `text` in nats, plus `LENGTH_BONUS_PER_WORD` for each word."""
        return sum(
            score.words_log_probability
            + score.end_log_probability
            + LENGTH_BONUS_PER_WORD * len(_format_words(sentence))
            for sentence in parse_sentences(text)
            for score in [self.score_sentence(sentence)]
        )

    def _score_sentence(self, sentence: Sentence) -> SentenceScore:
        word_tokens = [
            token for piece in _format_words(sentence) for token in self._encode_text(piece)[:MAX_WORD_TOKENS]
        ]
        tokens = [*self._encode_text(SENTENCE_PREFIX), *word_tokens]
        last_row = len(tokens) - 1
        log_probabilities, states = self._transformer.run_forward_pass(
            tokens,
            np.tri(len(tokens), dtype=bool),
            self._transformer.empty_cache,
            rows=[*range(last_row - len(word_tokens), last_row), *[last_row] * len(END_PUNCTUATION)],
            target_tokens=word_tokens + self._end_tokens,
        )
        word_scores, end_scores = np.split(log_probabilities, [len(word_tokens)])
        return SentenceScore(float(word_scores.sum()), float(np.logaddexp.reduce(end_scores)), states[-1])
