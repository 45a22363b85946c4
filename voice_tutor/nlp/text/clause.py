"""`Clause`, the token sequence between punctuation marks, and the edits that rules make to it."""

import re
from dataclasses import dataclass

from voice_tutor.domain.grammar_errors import ErrorType
from voice_tutor.nlp.text import lexicon
from voice_tutor.nlp.text.lexicon import WORD_CLASSES, VerbForm, VerbParadigm
from voice_tutor.nlp.text.sentences import parse_sentences

_CONTRACTION_PATTERN = re.compile(r"(.+?)(n't|'(?:m|re|s|ve|ll|d))")
_CLITIC_EXPANSIONS = {"n't": "not", "'m": "am", "'re": "are", "'ve": "have", "'ll": "will", "'d": "would"}
_NEGATED_STEMS = {"ca": "can", "wo": "will", "sha": "shall"}
_IS_CONTRACTION_HOSTS = WORD_CLASSES["wh"] | {"he", "she", "it", "that", "there", "here"}


@dataclass(frozen=True)
class Token:
    word: str  # lower case, with contractions expanded ("n't" becomes "not")
    start: int  # character offset in the source text
    end: int
    is_clitic: bool = False
    is_sentence_start: bool = False


@dataclass(frozen=True)
class TokenEdit:
    """Replaces tokens `first_index` to `last_index`, inclusive, with `replacement`."""

    type: ErrorType
    first_index: int
    last_index: int
    replacement: str


class Clause:
    """Indexing returns a word, or "" if out of range, so that rules need no bounds checks."""

    def __init__(
        self,
        source_text: str,
        tokens: list[Token],
        end_punctuation: str = "",
        tutor_prompt: str = "",
        is_main: bool = True,
    ) -> None:
        self.source_text = source_text
        self.tokens = tokens
        self.end_punctuation = end_punctuation  # "" if there is none
        self.tutor_prompt = tutor_prompt.lower()
        # True if only discourse markers ("Yes,", "Excuse me,") precede it in its sentence.
        self.is_main = is_main
        self.words = [token.word for token in tokens]

    def __len__(self) -> int:
        return len(self.words)

    def __getitem__(self, index: int) -> str:
        return self.words[index] if 0 <= index < len(self.words) else ""

    def has_phrase(self, index: int, *phrases: str) -> bool:
        """Return whether one of `phrases` (five words at most) starts at index `index`."""
        lookahead = " ".join(self.words[index : index + 5]) + " "
        return index >= 0 and any(lookahead.startswith(phrase + " ") for phrase in phrases)

    def has_class(self, index: int, *word_classes: str) -> bool:
        word = self[index]
        return any(word in WORD_CLASSES[word_class] for word_class in word_classes)

    def get_entry_length(self, index: int, word_class: str) -> int:
        """Return the word count (1 or 2) of the `word_class` entry at `index`, or 0 if none matches."""
        if f"{self[index]} {self[index + 1]}" in WORD_CLASSES[word_class]:
            return 2
        return int(self.has_class(index, word_class))

    def is_plural_of(self, index: int, *word_classes: str) -> bool:
        singular = lexicon.get_singular(self[index])
        return singular != self[index] and any(singular in WORD_CLASSES[word_class] for word_class in word_classes)

    def is_number(self, index: int) -> bool:
        return self[index].isdigit() or self[index].split("-")[-1] in WORD_CLASSES["number"]

    def is_proper_noun(self, index: int) -> bool:
        """Return whether the word at `index` is capitalized in mid-sentence and is not "I"."""
        if self[index] in {"", "i"} or self.tokens[index].is_sentence_start:
            return False
        return self.source_text[self.tokens[index].start].isupper()

    def get_verb(self, index: int, *forms: VerbForm, word_class: str = "verb") -> VerbParadigm | None:
        """Return the verb at `index` if it is in `word_class` and in one of `forms` (default: any)."""
        verb = lexicon.get_common_verb(self[index])
        if not verb or verb.base not in WORD_CLASSES[word_class] or self.is_proper_noun(index):
            return None
        return verb if not forms or any(lexicon.has_verb_form(self[index], form) for form in forms) else None

    def get_lemma(self, index: int) -> str:
        return lexicon.get_lemma(self[index])

    def skip_adverbs(self, index: int) -> int:
        while self.has_class(index, "mid_adverb"):
            index += 1
        return index

    def starts_clause(self, index: int) -> bool:
        """Return whether a statement or question can begin at `index`, even without punctuation."""
        if index == 0 or self[index - 1] in {"but", "because", "so", "if", "then"}:
            return True
        if self[index - 1] == "and":
            return self.has_class(index, "wh", "auxiliary") or self.starts_clause(index - 1) or self[index] == "it"
        return any(
            index >= length
            and self.get_entry_length(index - length, "opener") == length
            and self.starts_clause(index - length)
            for length in (1, 2)
        )

    def follows_subject(self, index: int) -> bool:
        """Return whether `index` is a verb position: after a subject, auxiliary, adverb or "to"."""
        preceding_classes = ("subject", "kin", "auxiliary", "mid_adverb")
        return self.has_class(index - 1, *preceding_classes) or self[index - 1] in {"to", "not"}

    def ends_at(self, index: int) -> bool:
        """Return whether `index` is past the last word or at a politeness marker such as "please"."""
        return self[index] in {"", "please", "thanks", "thank", "sir", "madam"}

    def get_text(self, first_index: int, last_index: int | None = None) -> str:
        """Return the source text of an inclusive token range, less a sentence-initial capital."""
        token = self.tokens[first_index]
        text = self.source_text[token.start : self.tokens[first_index if last_index is None else last_index].end]
        is_common_word = token.word != "i" and lexicon.is_english_word(token.word)
        if token.is_sentence_start and is_common_word and not self.has_class(first_index, "language"):
            return text if text[:2].isupper() and len(token.word) > 1 else text[0].lower() + text[1:]
        return text

    def replace_tokens(
        self, error_type: ErrorType, index: int, replacement: str, last_index: int | None = None
    ) -> TokenEdit:
        return TokenEdit(error_type, index, index if last_index is None else last_index, replacement)

    def insert_before(self, error_type: ErrorType, index: int, text: str) -> TokenEdit:
        return TokenEdit(error_type, index, index, f"{text} {self.get_text(index)}")

    def delete_token(self, error_type: ErrorType, index: int) -> TokenEdit:
        """Return an edit that deletes token `index` and also spans the next token, for context."""
        return TokenEdit(error_type, index, index + 1, self.get_text(index + 1))


def _split_contraction(word: str, start: int, end: int, is_sentence_start: bool) -> list[Token]:
    match = _CONTRACTION_PATTERN.fullmatch(word)
    if not match:
        return [Token(word, start, end, is_sentence_start=is_sentence_start)]
    host, clitic = match.groups()
    clitic_start = end - len(clitic)
    if clitic == "n't":
        host = _NEGATED_STEMS.get(host, host)
    expansion = "is" if clitic == "'s" and host in _IS_CONTRACTION_HOSTS else _CLITIC_EXPANSIONS.get(clitic, clitic)
    return [
        Token(host, start, clitic_start, is_sentence_start=is_sentence_start),
        Token(expansion, clitic_start, end, is_clitic=True),
    ]


def parse_clauses(text: str, tutor_prompt: str = "") -> list[Clause]:
    """Split the fluent `text` at punctuation. A hyphenated word is one token."""
    clauses: list[Clause] = []
    for sentence in parse_sentences(text):
        tokens: list[Token] = []
        start, is_main = None, True
        for word in sentence:
            start = word.start if start is None else start
            if word is not sentence[-1] and re.match(r"-\w", text[word.end :]):
                continue
            spelling = text[start : word.end].lower().replace("’", "'")
            tokens += _split_contraction(spelling, start, word.end, start == sentence[0].start)
            start = None
            if word is sentence[-1] or word.punctuation.strip("'"):
                clauses.append(Clause(text, tokens, word.punctuation[:1], tutor_prompt, is_main))
                tokens, is_main = [], is_main and clauses[-1].starts_clause(len(tokens))
    return clauses
