"""Ranks a class's error patterns and looked-up words by the number of learners, with anonymous examples."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby, islice

from voice_tutor.content.dictionary import look_up_english
from voice_tutor.domain.grammar_errors import ErrorType, Explanation, GrammarError, apply_corrections
from voice_tutor.llm.redaction import redact_personal_data
from voice_tutor.nlp.gec.alignment import derive_errors
from voice_tutor.nlp.gec.error_patterns import ErrorPattern, classify_edit, load_patterns
from voice_tutor.nlp.text.anonymity import is_anonymous
from voice_tutor.nlp.text.normalization import normalize_text
from voice_tutor.nlp.text.sentences import parse_words
from voice_tutor.storage import class_difficulties
from voice_tutor.storage.grammar_errors import parse_error_row
from voice_tutor.storage.statistics import JsonObject
from voice_tutor.storage.store import Database

MAX_PATTERNS = 10
MAX_WORDS = 24
MAX_EXAMPLES = 3
MAX_CANDIDATE_EXAMPLES = 40  # per pattern; bounds the cost of the anonymity check
MAX_SENTENCES = 600  # bounds the cost of classification


@dataclass(frozen=True)
class Example:
    said: str
    better: str
    explanation: Explanation
    error_count: int  # in the whole sentence
    learner_id: int | None = None  # None for a pattern's built-in example


@dataclass(frozen=True)
class RankedPattern:
    type: ErrorType
    learner_count: int
    occurrence_count: int
    examples: list[Example]  # never empty


@dataclass(frozen=True)
class TeachingReport:
    member_count: int
    patterns: list[RankedPattern]
    words: list[JsonObject]
    sentence_limit: int | None  # set if only this many of the newest corrected sentences were counted


def build_teaching_report(db: Database, class_id: int, since: float, blocklist: re.Pattern[str]) -> TeachingReport:
    """Report on the records from `since` onwards. Nothing that matches `blocklist` is shown."""
    names = class_difficulties.list_member_names(db, class_id)
    name_words = frozenset(re.findall("[a-z]+", " ".join(names).lower()))

    def is_displayable(text: str) -> bool:
        is_inoffensive = not blocklist.search(normalize_text(text))
        is_private = redact_personal_data(text) != text
        return (
            is_inoffensive
            and not is_private
            and is_anonymous(text, name_words, lambda word: bool(look_up_english(word)))
        )

    error_rows = class_difficulties.list_trusted_errors(db, class_id, since)
    sentences = groupby(error_rows, lambda row: (row["learner_id"], row["turn_id"], row["said"], row["better"]))
    examples_by_pattern = _group_by_pattern(list(rows) for _, rows in islice(sentences, MAX_SENTENCES))
    sentence_limit = MAX_SENTENCES if next(sentences, None) else None
    patterns = {pattern.id: pattern for pattern in load_patterns()}

    def count_learners(pattern_id: str) -> int:
        return len({example.learner_id for example in examples_by_pattern[pattern_id]})

    def get_rank(pattern_id: str) -> tuple[bool, int, int]:
        is_catch_all = pattern_id == f"{patterns[pattern_id].type}_other"  # its errors share no rule
        return is_catch_all, -count_learners(pattern_id), -len(examples_by_pattern[pattern_id])

    ranked_patterns = [
        RankedPattern(
            patterns[pattern_id].type,
            count_learners(pattern_id),
            len(examples := examples_by_pattern[pattern_id]),
            _select_examples(examples, is_displayable) or [_get_built_in_example(patterns[pattern_id])],
        )
        for pattern_id in sorted(examples_by_pattern, key=get_rank)[:MAX_PATTERNS]
    ]
    # An entry without a definition is CC-CEDICT's translation of the learner's own Chinese, which may be a name.
    words = (
        entry
        for entry in class_difficulties.list_looked_up_words(db, class_id, since)
        if entry["definition"] or (entry["word"].islower() and is_displayable(entry["word"]))
    )
    return TeachingReport(len(names), ranked_patterns, list(islice(words, MAX_WORDS)), sentence_limit)


def _group_by_pattern(sentences: Iterable[list[JsonObject]]) -> dict[str, list[Example]]:
    examples_by_pattern = defaultdict(list)
    for rows in sentences:
        learner_id, said, better = (rows[0][key] for key in ("learner_id", "said", "better"))
        errors = tuple(dict.fromkeys(map(parse_error_row, rows)))
        for explanation in _explain_errors(said, errors):
            examples_by_pattern[explanation.pattern].append(Example(said, better, explanation, len(errors), learner_id))
    return examples_by_pattern


@lru_cache(20_000)
def _explain_errors(said: str, errors: tuple[GrammarError, ...]) -> list[Explanation]:
    """Classify `errors` again, because their patterns are not stored."""
    context, explanations, shift = parse_words(apply_corrections(said, list(errors))), [], 0
    for error in sorted(errors, key=lambda error: error.start):
        start = error.start + shift
        explanations.append(classify_edit(error.original, context, start, start + len(error.replacement))[1])
        shift += len(error.replacement) - len(error.original)
    return explanations


def _select_examples(examples: list[Example], is_displayable: Callable[[str], bool]) -> list[Example]:
    """Return distinct displayable examples, at most one for each learner. Those with the fewest errors are first."""
    selected: list[Example] = []
    for example in sorted(examples, key=lambda example: example.error_count)[:MAX_CANDIDATE_EXAMPLES]:
        if len(selected) == MAX_EXAMPLES:
            break
        is_repeat = any(
            other.learner_id == example.learner_id or other.better.lower() == example.better.lower()
            for other in selected
        )
        if not is_repeat and is_displayable(example.said) and is_displayable(example.better):
            selected.append(example)
    return selected


def _get_built_in_example(pattern: ErrorPattern) -> Example:
    said, better = pattern.examples[0]
    errors = derive_errors(said, parse_words(said), [word.lower for word in parse_words(better)])
    explanation = next(error.explanation for error in errors if error.explanation.pattern == pattern.id)
    return Example(said, better, explanation, len(errors))
