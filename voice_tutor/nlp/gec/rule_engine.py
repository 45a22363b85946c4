"""Applies the grammar rules one edit at a time, so that errors masked by others are found too."""

from collections.abc import Callable, Iterator, Mapping

from voice_tutor.domain.grammar_errors import GrammarError, apply_corrections
from voice_tutor.inference.scheduler import yield_to_other_jobs
from voice_tutor.nlp.gec.error_patterns import load_patterns
from voice_tutor.nlp.gec.rules import (
    agreement,
    aspect,
    noun_phrases,
    patterns,
    polite_requests,
    prepositions,
    tense,
    usage,
    verb_forms,
    word_order,
)
from voice_tutor.nlp.text import lexicon
from voice_tutor.nlp.text.clause import Clause, TokenEdit, parse_clauses

type Rule = Callable[[Clause, int], TokenEdit | None]

# Clause-level rules run first, because noun phrases parse more reliably in a well-formed clause.
_CLAUSE_MODULES = (patterns, usage, word_order, polite_requests, verb_forms, tense, aspect, agreement)
_PHRASE_MODULES = (prepositions, noun_phrases)
RULES: Mapping[str, Rule] = {
    rule.__name__.removeprefix("check_"): rule for module in _CLAUSE_MODULES + _PHRASE_MODULES for rule in module.RULES
}
_MAX_EDITS = 8


def warm_up() -> None:
    """Load the lexicon and the patterns, so that the first utterance is not delayed."""
    lexicon.warm_up()
    patterns.load_pattern_index()
    load_patterns()


def apply_rules(text: str, tutor_prompt: str = "", *, rules: Mapping[str, Rule] = RULES) -> str:
    """Return the fluent `text` with the edits of `rules` (by id) applied. `tutor_prompt` is the line it answers."""
    for _ in range(_MAX_EDITS):
        if not (error := next(_iter_errors(text, tutor_prompt, rules), None)):
            break
        text = apply_corrections(text, [error])
    return text


def _iter_errors(text: str, tutor_prompt: str, rules: Mapping[str, Rule]) -> Iterator[GrammarError]:
    for clause in parse_clauses(text, tutor_prompt):
        yield_to_other_jobs()
        edits = (rule(clause, index) for rule in rules.values() for index in range(len(clause)))
        yield from (_convert_edit_to_error(clause, edit) for edit in edits if edit)


def _convert_edit_to_error(clause: Clause, edit: TokenEdit) -> GrammarError:
    """Convert `edit` to character offsets, covering whole contractions and keeping capitals."""
    source_text, tokens = clause.source_text, clause.tokens
    first_token, last_token = tokens[edit.first_index], tokens[edit.last_index]
    start, end, replacement = first_token.start, last_token.end, edit.replacement
    if first_token.is_clitic and edit.first_index:
        start = tokens[edit.first_index - 1].start
        separator = "" if replacement.startswith(("'", "’", "n't", "n’t")) else " "
        replacement = source_text[start : first_token.start] + separator + replacement
    elif first_token.is_sentence_start and source_text[start].isupper():
        replacement = replacement[0].upper() + replacement[1:]
    if edit.last_index + 1 < len(tokens) and tokens[edit.last_index + 1].is_clitic:
        end = tokens[edit.last_index + 1].end
        replacement += source_text[last_token.end : end]
    return GrammarError(edit.type, source_text[start:end], replacement, start, end)
