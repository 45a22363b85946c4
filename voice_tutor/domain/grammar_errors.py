"""Defines grammar errors and groups them into per-sentence corrections."""

import re
from dataclasses import dataclass, field, replace
from typing import Literal

ErrorType = Literal[
    "article",
    "preposition",
    "tense",
    "agreement",
    "plural",
    "verb_form",
    "missing_word",
    "word_order",
    "pronoun",
    "word_choice",
]
_SENTENCE_END_PATTERN = re.compile(r"[.?!] ")
# Matches a period that may not end a sentence: after a word with no vowel (Dr., Mrs., St.),
# an initial, a dotted form (a.m., U.S.) or a common abbreviation, or in an ellipsis.
_ABBREVIATION_PATTERN = re.compile(
    r"(?:(?<![\w'’])(?:[b-df-hj-np-tv-xz]{2,4}|(?-i:[A-HJ-Z])|prof|capt|rev|ave|apt|dept|etc|approx"
    r"|inc|co)|\.[a-z]|\.)\.$",
    re.IGNORECASE,
)
# Excludes "When I arrived…", "What a view", "Do not worry" and "Should be fine".
_QUESTION_PATTERN = re.compile(
    r"(?:(?:and|so|okay|sorry|excuse me),? )*"
    r"(?:(?:what|where|when|why|how|which|who)(?! (?:i|we|you|he|she|it|they|the|my|an?)\b)"
    r"|(?:can|could|may|do|does|did|is|are|should|would|will)(?= (?!(?:not|be|like|love)\b)))\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Explanation:
    """Why one edit is needed, in the learner's own words. `pattern` is an id in nlp/gec/patterns.toml."""

    pattern: str = ""
    en: str = ""
    zh: str = ""


@dataclass(frozen=True)
class GrammarError:
    """An edit that replaces `original`, at characters `start:end`, with `replacement`.

    Neither string is empty: an insertion or deletion includes an adjacent word.
    """

    type: ErrorType
    original: str
    replacement: str
    start: int
    end: int
    explanation: Explanation = field(default=Explanation(), compare=False)  # derived, and not stored

    def to_json(self) -> dict[str, str]:
        return {"type": self.type, "wrong": self.original, "right": self.replacement}


def apply_corrections(text: str, errors: list[GrammarError]) -> str:
    """Return `text` with `errors` corrected. Their spans must not overlap."""
    for error in sorted(errors, key=lambda error: -error.start):
        text = text[: error.start] + error.replacement + text[error.end :]
    return text


@dataclass(frozen=True)
class SentenceCorrection:
    learner_text: str
    corrected_text: str  # only the sentence that contains `errors[0]`
    errors: list[GrammarError]  # in descending teaching priority


def is_sentence_end(text: str, index: int) -> bool:
    """Return whether the punctuation at `index` ends a sentence.

    Ambiguous cases return False: drilling two sentences is harmless, but a fragment is not.
    """
    if text[index] != ".":
        return text[index] in "?!"
    precedes_number = re.match(r"\. ?\d", text[index:])  # "No. 5", "Jan. 3"
    return not (precedes_number or _ABBREVIATION_PATTERN.search(text, max(index - 8, 0), index + 1))


def group_errors_by_sentence(text: str, errors: list[GrammarError]) -> list[SentenceCorrection]:
    """Return one correction per sentence that has errors, in the order of `errors`."""
    end_matches = _SENTENCE_END_PATTERN.finditer(text)
    boundaries = [0, *(match.end() for match in end_matches if is_sentence_end(text, match.start()))]
    errors_by_span: dict[tuple[int, int], list[GrammarError]] = {}
    for error in errors:
        start = max(offset for offset in boundaries if offset <= error.start)
        end = min((offset for offset in boundaries if offset >= error.end), default=len(text))
        shifted_error = replace(error, start=error.start - start, end=error.end - start)
        errors_by_span.setdefault((start, end), []).append(shifted_error)
    return [
        SentenceCorrection(
            sentence := text[start:end].rstrip(),
            normalize_punctuation(apply_corrections(sentence, sentence_errors)),
            sentence_errors,
        )
        for (start, end), sentence_errors in errors_by_span.items()
    ]


def is_question(sentence: str) -> bool:
    """Detect a question by word order too, because ASR and learners often omit the "?"."""
    return sentence.endswith("?") or bool(_QUESTION_PATTERN.match(sentence))


def normalize_punctuation(sentence: str) -> str:
    """Fix capitalization, an opening comma and the final punctuation, which determine Piper's intonation."""
    sentence = re.sub(r"\bi\b", "I", sentence)
    sentence = re.sub(r"(?i)^(yes|no|sorry) (?=(I|we|it|he|she|they|my)\b)", r"\1, ", sentence)
    end_punctuation = "?" if is_question(sentence) else "."
    body = sentence[0].upper() + sentence[1:].rstrip(".?!, ")
    keeps_period = (
        end_punctuation == "?" and sentence.startswith(".", len(body)) and not is_sentence_end(sentence, len(body))
    )
    return body + "." * keeps_period + end_punctuation
