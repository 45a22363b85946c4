"""Aligns a sentence with its corrected words, and groups the differences into one edit per error."""

import re
from dataclasses import dataclass, replace
from itertools import combinations, pairwise
from typing import Literal

from voice_tutor.domain.grammar_errors import GrammarError, apply_corrections
from voice_tutor.nlp.gec.error_patterns import classify_edit, get_tags
from voice_tutor.nlp.gec.word_forms import get_lemmas, get_spellings, is_derivation, normalize_case
from voice_tutor.nlp.text.sentences import Sentence, parse_words

_Kind = Literal["match", "inflect", "replace", "delete", "insert"]
_Span = tuple[int, int]  # the first and last index of an edit's operations, inclusive
_MAX_SPELLING_WORDS = 5  # "one hundred and twenty five"
_FUNCTION_TAGS = frozenset({"article", "preposition", "conjunction", "possessive", "auxiliary", "subject", "object"})
# A removed word, and the later added word that takes over its meaning.
_DISCONTINUOUS_PAIRS = frozenset({"open on", "close off", "also either", "also too", "very lot", "that to"})


@dataclass(frozen=True)
class _Operation:
    """Turns the words `start:end` into `target`. Only a match can have more than one word."""

    kind: _Kind
    start: int
    end: int
    source: str
    target: str

    @property
    def tags(self) -> frozenset[str]:
        return get_tags(self.source) | get_tags(self.target)


def derive_errors(text: str, sentence: Sentence, corrected_words: list[str]) -> list[GrammarError]:
    """Return the non-overlapping edits, in text order, that turn `sentence` into `corrected_words`.

    Differences in apostrophes, spacing, contraction and the spelling of numbers are ignored.
    """
    if not sentence or not corrected_words:
        return []
    operations = _align_words([word.lower for word in sentence], corrected_words)
    spans = _add_anchors(sentence, operations, _group_operations(sentence, operations))
    edits = [_build_edit(text, sentence, operations[first : last + 1]) for first, last in spans]
    corrected_text = apply_corrections(text, edits)
    offset, shift = sentence[0].start, 0
    context = parse_words(corrected_text[offset : sentence[-1].end + len(corrected_text) - len(text)])
    errors = []
    for edit in edits:
        start = edit.start + shift - offset
        shift += len(edit.replacement) - len(edit.original)
        error_type, explanation = classify_edit(edit.original, context, start, start + len(edit.replacement))
        errors.append(replace(edit, type=error_type, explanation=explanation))
    return errors


def _index_spellings(words: list[str]) -> dict[str, list[tuple[int, int]]]:
    """Map the spellings of every short phrase in `words` to its (start, end) indexes."""
    index: dict[str, list[tuple[int, int]]] = {}
    for start in range(len(words)):
        spellings = {""}
        for end, word in enumerate(words[start : start + _MAX_SPELLING_WORDS], start + 1):
            spellings = {prefix + suffix for prefix in spellings for suffix in get_spellings(word)}
            for spelling in spellings:
                index.setdefault(spelling, []).append((start, end))
    return index


def _score_substitution(source: str, target: str) -> tuple[int, _Kind]:
    """Return the cost and kind of a substitution. An insertion or deletion costs 10."""
    if get_lemmas(source) & get_lemmas(target) or is_derivation(source, target):
        return 7, "inflect"
    return (15 if get_tags(source) & get_tags(target) & _FUNCTION_TAGS else 19), "replace"


def _align_words(source: list[str], target: list[str]) -> list[_Operation]:
    """Return the cheapest sequence of operations, by dynamic programming over suffixes."""
    match_ends: dict[tuple[int, int], tuple[int, int]] = {}
    target_index = _index_spellings(target)
    for spelling, phrases in _index_spellings(source).items():
        for target_start, target_end in target_index.get(spelling, ()):
            for start, end in phrases:
                shortest = match_ends.get((start, target_start), (end, target_end))
                match_ends[start, target_start] = min(shortest, (end, target_end))
    best: dict[tuple[int, int], tuple[int, _Kind, tuple[int, int]]] = {}
    for row in range(len(source), -1, -1):
        for column in range(len(target), -1, -1):
            steps: list[tuple[int, _Kind, tuple[int, int]]] = []
            if (row, column) in match_ends:  # the bonus aligns content words rather than function words
                steps.append((0 if get_tags(source[row]) & _FUNCTION_TAGS else -1, "match", match_ends[row, column]))
            elif row < len(source) and column < len(target):
                steps.append((*_score_substitution(source[row], target[column]), (row + 1, column + 1)))
            if row < len(source):
                steps.append((10, "delete", (row + 1, column)))
            if column < len(target):
                steps.append((10, "insert", (row, column + 1)))
            totals = [(cost + best[cell][0], kind, cell) for cost, kind, cell in steps]
            best[row, column] = min(totals, key=lambda total: total[0], default=(0, "match", (row, column)))
    operations, row, column = [], 0, 0
    while (row, column) != (len(source), len(target)):
        _, kind, (end, target_end) = best[row, column]
        operations.append(_Operation(kind, row, end, " ".join(source[row:end]), " ".join(target[column:target_end])))
        row, column = end, target_end
    return operations


def _is_move(removed: _Operation, added: _Operation, distance: int) -> bool:
    """Return whether the word that `removed` takes out is the one that `added` puts in."""
    if "inflect" in (removed.kind, added.kind) and removed.source not in (added.target, "not"):
        return False
    tags = get_tags(removed.source)  # a function word that recurs far away is a coincidence
    tags = frozenset() if "wh" in tags else tags
    max_distance = 1 if tags & {"article", "preposition"} else 4 if tags & _FUNCTION_TAGS else 12
    is_same_word = bool(removed.source and get_lemmas(removed.source) & get_lemmas(added.target))
    return (is_same_word or "not" in tags & get_tags(added.target)) and distance <= max_distance


def _governs_form(first: _Operation, second: _Operation, between: list[_Operation]) -> bool:
    """Return whether the change `first` determines the inflection `second`."""
    if not between and ("auxiliary" in first.tags & second.tags or first.target.endswith("'s")):
        return True
    if first.tags & {"auxiliary", "to", "not"} and second.tags & {"participle", "ing", "third", "past"}:
        if not between:
            return not second.tags >= {"noun", "plural"}
        has_verb = any(item.tags & {"pure_verb", "past", "conjunction", "auxiliary"} for item in between)
        return len(between) <= 3 and not (has_verb or "to" in first.tags or second.tags & {"noun", "auxiliary"})
    if "plural" in second.tags and first.tags & {"a", "an", "this", "that", "these", "those"}:
        return len(between) <= 2 and all(item.tags & {"adj", "singular"} for item in between)
    if first.kind == "inflect":  # a subject and its verb
        return not between and "plural" in first.tags and bool(second.tags & {"be", "pure_verb", "have"})
    return not between and not first.tags & _FUNCTION_TAGS


def _is_one_error(first: _Operation, second: _Operation, between: list[_Operation]) -> bool:
    """Return whether two changes, separated by the operations `between`, depend on each other."""
    if _is_move(first, second, len(between)) or _is_move(second, first, len(between)):
        return True
    if second.kind == "inflect":
        return _governs_form(first, second, between)
    if between:
        is_pair = f"{first.source} {second.target}" in _DISCONTINUOUS_PAIRS and second.kind == "insert"
        is_content = not (first.tags | second.tags) & _FUNCTION_TAGS and first.kind not in ("inflect", second.kind)
        return (is_pair and len(between) <= 6) or (is_content and sum(item.kind == "match" for item in between) <= 1)
    if first.kind == "inflect":
        is_contracted = "'" in first.target and second.kind != "insert"
        return is_contracted or not second.tags & _FUNCTION_TAGS or "auxiliary" in first.tags & second.tags
    is_article = second.kind in ("insert", "delete") and "article" in second.tags
    return not (is_article and get_tags(first.target) & {"preposition", "be"})


def _group_operations(sentence: Sentence, operations: list[_Operation]) -> list[_Span]:
    changes = [index for index, operation in enumerate(operations) if operation.kind != "match"]
    last_by_first = {index: index for index in changes}
    for first, last in combinations(changes, 2):
        inner_words = sentence[operations[first].start : operations[last].end][:-1]
        is_one_sentence = last == first + 1 or not any(re.search("[.?!]", word.punctuation) for word in inner_words)
        if is_one_sentence and _is_one_error(operations[first], operations[last], operations[first + 1 : last]):
            last_by_first[first] = last
    spans: list[_Span] = []
    for first, last in last_by_first.items():
        if spans and first <= spans[-1][1]:
            spans[-1] = (spans[-1][0], max(last, spans[-1][1]))
        else:
            spans.append((first, last))
    return spans


def _rank_anchors(sentence: Sentence, operations: list[_Operation], first: int, last: int) -> list[int]:
    """Return the indexes of the operations that an insertion or deletion may attach to, best first."""
    start, end = operations[first].start, operations[last].end
    if start == 0 or end == len(sentence):
        return [last + 1] if start == 0 else [first - 1]
    tags, previous_tags = operations[last].tags, get_tags(sentence[start - 1].lower)
    has_left_break, has_right_break = bool(sentence[start - 1].punctuation), bool(sentence[end - 1].punctuation)
    if "object" in tags:
        prefers_left = "subject" not in tags or not get_tags(sentence[end].lower) & {"auxiliary", "third", "past"}
    elif "preposition" in tags:
        prefers_left = bool(previous_tags & {"lexical_verb", "adjective"})
    else:
        prefers_left = not tags & {*_FUNCTION_TAGS, "determiner", "wh"} if has_left_break else "auxiliary" in tags
    if start < end and has_left_break != has_right_break:
        prefers_left = has_right_break
    anchors = [first - 1, last + 1] if prefers_left else [last + 1, first - 1]
    return anchors[:1] if has_left_break or has_right_break else anchors


def _add_anchors(sentence: Sentence, operations: list[_Operation], spans: list[_Span]) -> list[_Span]:
    """Extend each insertion or deletion over a free adjacent word, or else merge it with the adjacent edit."""
    for first, last in spans:
        changed = operations[first : last + 1]
        if not any(operation.source for operation in changed) or not any(operation.target for operation in changed):
            anchors = [index for index in _rank_anchors(sentence, operations, first, last) if index < len(operations)]
            anchor = min(anchors, key=lambda index: any(low <= index <= high for low, high in spans))
            merged = [span for span in spans if span[0] <= anchor <= span[1] or span == (first, last)]
            union = (min(anchor, merged[0][0]), max(anchor, merged[-1][1]))
            is_free = len(anchors) == 2 and not any(low <= index <= high for index in anchors for low, high in spans)
            if is_free and [item.target for item in changed] == ["to"] and "base" in operations[last + 1].tags:
                union = (first - 1, last + 1)  # an infinitive marker belongs to both verbs
            return _add_anchors(sentence, operations, sorted([union, *(span for span in spans if span not in merged)]))
    return spans


def _is_sentence_initial(sentence: Sentence, index: int) -> bool:
    return index == 0 or bool(re.search("[.?!]", sentence[index - 1].punctuation))


def _build_edit(text: str, sentence: Sentence, operations: list[_Operation]) -> GrammarError:
    """Return the unclassified edit for `operations`, with the learner's capitals and punctuation."""
    start, end = operations[0].start, operations[-1].end
    removed = {item.source: item.start for item in operations if item.source and item.kind != "match"}
    has_move = any(item.kind != "match" and item.target in removed for item in operations)
    words: list[tuple[str, int | None]] = []  # each with the index of the learner's word that it stands for
    for operation in operations:
        if operation.kind == "match":
            words += [(sentence[index].text, index) for index in range(operation.start, operation.end)]
        elif operation.target in removed:
            words.append((sentence[removed[operation.target]].text, removed[operation.target]))
        elif operation.target:
            words.append((operation.target, operation.start if operation.source and not has_move else None))
    words = [(normalize_case(word, at is not None and _is_sentence_initial(sentence, at)), at) for word, at in words]
    replacement = words[0][0]
    if _is_sentence_initial(sentence, start) and sentence[start].text[0].isupper():
        replacement = replacement[0].upper() + replacement[1:]
    for (_, previous), (word, index) in pairwise(words):
        gap = text[sentence[index - 1].end : sentence[index].start] if index and index > start else " "
        keeps_gap = previous is not None and (previous + 1 == index or (not has_move and gap[:1] in ",.?!"))
        gap = gap if keeps_gap and gap else " "
        replacement += gap + (word[0].upper() + word[1:] if re.search("[.?!] ", gap) else word)
    first, last = sentence[start], sentence[end - 1]
    return GrammarError("word_choice", text[first.start : last.end], replacement, first.start, last.end)
