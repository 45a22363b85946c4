"""Reduces a typed, recognized or verbatim transcript to the same form: fluent lowercase words, by sentence."""

import re

from voice_tutor.nlp.text.normalization import FILLER_PATTERN, normalize_unicode, tokenize_text

Words = list[str]
MAX_RESTART_WORDS = 4
# Spellings that `FILLER_PATTERN` lacks, and interjections, which a recognizer often drops.
_OTHER_FILLER_PATTERN = re.compile(r"u+r*n?|e+|o+h+|a{2,}|n+h?|h+u+m*|uhu|mh[mn]+|uh+m+|orr+|wow")
_SENTENCE_END_PATTERN = re.compile(r"(?<!\.)[.?!](?!\.)(?:\s|$)")
_SPELLINGS = {
    "ok": "okay",
    "cannot": "can't",
    "alright": "okay",
    "yep": "yeah",
    "gonna": "going to",
    "wanna": "want to",
}


def _is_filler(word: str) -> bool:
    return bool(FILLER_PATTERN.fullmatch(word) or _OTHER_FILLER_PATTERN.fullmatch(word))


def _remove_restarts(words: Words) -> Words:
    """Keep one copy of each immediately repeated run of up to `MAX_RESTART_WORDS` words, and drop word fragments."""
    kept: Words = []
    for word in words:
        if kept and 1 < len(kept[-1]) < len(word) and word.startswith(kept[-1]) and len(kept[-1]) > 3:
            kept.pop()
        kept.append(word)
        for length in range(1, MAX_RESTART_WORDS + 1):
            if kept[-length:] == kept[-2 * length : -length]:
                del kept[-length:]
                break
    return kept


def split_fluent_sentences(answers: list[str]) -> list[Words]:
    """Return the sentences of `answers` without case, punctuation, fillers, repetitions or non-Latin words."""
    sentences = []
    for answer in answers:
        for sentence in _SENTENCE_END_PATTERN.split(normalize_unicode(answer)):
            tokens = tokenize_text(re.sub(r"[^\0-\u024f]+", " ", sentence))
            words = [
                word
                for token in tokens
                if token != "," and not _is_filler(token)
                for word in _SPELLINGS.get(token, "hundred" if token[0].isdigit() else token).split()
            ]
            sentences.append(_remove_restarts(words))
    return [words for words in sentences if words]
