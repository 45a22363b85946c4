"""The correction model's token format, which training and inference share.

    <start> QUESTION <newline>   SENTENCE [?] =>   CORRECTED SENTENCE <newline>

Words are in lower case and have no punctuation, so that neither can affect a correction.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, chain
from pathlib import Path

from voice_tutor.nlp.text.sentences import parse_sentences

MAX_QUESTION_WORDS = 20
MAX_WORD_TOKENS = 12


class SentenceEncoder:
    def __init__(self, tokenizer_path: Path) -> None:
        from tokenizers import Tokenizer

        self._tokenizer = Tokenizer.from_file(str(tokenizer_path))
        self._encode_text = lru_cache(maxsize=8192)(lambda text: self._tokenizer.encode(text).ids[:MAX_WORD_TOKENS])
        [self._start_token], [self.end_token] = self._encode_text("<|endoftext|>"), self._encode_text("\n")

    def encode_word(self, word: str) -> list[int]:
        return list(self._encode_text(" " + re.sub(r"^i\b", "I", word)))

    def encode_words(self, words: Sequence[str]) -> list[int]:
        return list(chain.from_iterable(map(self.encode_word, words)))

    def encode_question(self, question: str) -> list[int]:
        """Encode the last question in the tutor's line `question`, or else its last sentence."""
        sentences = parse_sentences(question)
        sentences = [sentence for sentence in sentences if "?" in sentence[-1].punctuation] or sentences
        words = [word.lower for sentence in sentences[-1:] for word in sentence[-MAX_QUESTION_WORDS:]]
        return [self._start_token, *self.encode_words(words), self.end_token]

    def encode_source(self, words: Sequence[str], has_question_mark: bool) -> tuple[list[int], list[int]]:
        """Return the tokens of `words` up to the separator, and the index of each word's last token."""
        last_token_indices = [end - 1 for end in accumulate(len(self.encode_word(word)) for word in words)]
        return [*self.encode_words(words), *self._encode_text("?" * has_question_mark + " =>")], last_token_indices

    def decode_words(self, tokens: list[int]) -> list[str]:
        return str(self._tokenizer.decode(tokens)).lower().split()
