"""Rejects corrections that change a name, a number, a negation, a modal, a person or the content."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import accumulate, pairwise

from voice_tutor.nlp.gec.word_forms import expand_contraction, get_lemmas, is_derivation
from voice_tutor.nlp.text.lexicon import WORD_CLASSES, get_common_verb, is_english_word
from voice_tutor.nlp.text.normalization import SHORT_ANSWER, is_negation, spell_number, split_words
from voice_tutor.nlp.text.sentences import Sentence, is_capitalized

# If a sentence has a word of one of these groups, its correction must have one too.
_INVARIANT_GROUPS = [
    set(group.split())
    for group in (
        "can could able", "will would", "should", "must", "may might maybe",
        "i me my mine myself", "we us our ours let", "you your yours yourself",
    )
]  # fmt: skip
# A correction may not exchange two words of one of these groups.
_CONTRAST_GROUPS = [
    set(group.split())
    for group in ("left right", "before after", "more less", "yesterday today tomorrow", "with without")
]
# Words that a correction may drop: "will" in a time clause, and the negative half of "have or not have".
_REDUNDANT_PATTERN = re.compile(
    r"\b((?:if|when|after|before|until) (?:\w+ ){1,2})will |\b(\w+ )(?:or )?(?:do )?not? \2|\b(?:or )?not?$"
)

# The model sees no commas, so it may take the short answer in "Yes, I do, my flight is on Monday" for an error.
_SHORT_ANSWER_WITH_CLAUSE = re.compile(rf"{SHORT_ANSWER.pattern}(?= (?:i|we|my|our|it|the) )")


@cache
def _get_number_values() -> dict[str, int]:
    numbers = (*range(20), *range(20, 100, 10))
    values = {spell_number(number, form): number for number in numbers for form in ("cardinal", "ordinal")}
    return values | {"once": 1, "twice": 2, "hundred": 100, "thousand": 1000, "million": 10**6}


def list_numbers(words: Sequence[str]) -> list[str]:
    """Return the numbers in `words`, in digits. 1 is omitted, because "one" is also an article and a pronoun."""
    parts = split_words(re.sub(r"(?<=\d)(?:st|nd|rd|th)\b", "", " ".join(words)))
    values = (str(_get_number_values().get(part.removesuffix("s"), part)) for part in parts)
    return [value for value in values if value[0].isdigit() and value != "1"]


def _expand_words(words: Sequence[str]) -> list[str]:
    return [part.removesuffix("'s") for word in words for part in expand_contraction(word)]


def list_lost_content_words(words: Sequence[str], other_words: Sequence[str]) -> list[str]:
    """Return the open-class `words`, other than numbers, that have no inflected or derived form in `other_words`."""
    others = _expand_words(other_words)
    return [
        word
        for word in _expand_words(words)
        if not (word in WORD_CLASSES["closed"] or word in _get_number_values() or re.search(r"\d", word))
        and not any(get_lemmas(word) & get_lemmas(other) or is_derivation(word, other) for other in others)
    ]


def is_rewording(words: Sequence[str], corrected_words: Sequence[str]) -> bool:
    """Return whether the correction adds or removes a content word, or adds a modal."""
    adds_modal = WORD_CLASSES["modal"] & set(_expand_words(corrected_words)) - set(_expand_words(words))
    return bool(
        adds_modal or list_lost_content_words(words, corrected_words) or list_lost_content_words(corrected_words, words)
    )


def replaces_noun_or_adjective(words: Sequence[str], corrected_words: Sequence[str]) -> bool:
    """Return whether the correction both removes and adds a content word that is not a common verb."""
    changes = list_lost_content_words(words, corrected_words), list_lost_content_words(corrected_words, words)
    return all(any(not get_common_verb(word) for word in changed_words) for changed_words in changes)


def _keeps_function_words(words: list[str], corrected_words: list[str]) -> bool:
    first_index = int(words[:1] == corrected_words[:1] == ["no"])  # an answer, which negates nothing
    negation_counts = [sum(map(is_negation, side[first_index:])) for side in (words, corrected_words)]
    is_double_negative = negation_counts == [2, 1] and not WORD_CLASSES["conjunction"] & set(words)
    removed, added = set(words) - set(corrected_words), set(corrected_words) - set(words)
    return (
        (negation_counts[0] == negation_counts[1] or is_double_negative)
        and all(group & set(corrected_words) for group in _INVARIANT_GROUPS if group & set(words))
        and not any(group & removed and group & added for group in _CONTRAST_GROUPS)
    )


def _adds_article_to_name(sentence: Sentence, corrected_words: Sequence[str]) -> bool:
    """The model sees no capitals, so it takes "Green Park" and "Visa" for common nouns."""
    words, articles = [word.lower for word in sentence], {"a", "an", "the"}
    return any(
        is_capitalized(sentence, index)
        and words[index - 1] not in articles
        and not {word, " ".join(words[index : index + 2])} & (WORD_CLASSES["name_with_the"] | WORD_CLASSES["language"])
        and any(previous in articles and current == word for previous, current in pairwise(corrected_words))
        for index, word in enumerate(words)
    )


def _keeps_short_answer(words: list[str], corrected: list[str]) -> bool:
    match = _SHORT_ANSWER_WITH_CLAUSE.match(" ".join(words))
    return not (match and match["verb"] == "do") or " ".join(corrected).startswith(match[0])


def _changes_role(words: list[str], corrected_words: list[str]) -> bool:
    """Return whether the subject is moved behind a new preposition: "Red too bright" to "It's too bright for red"."""
    new_prepositions = WORD_CLASSES["preposition"] - {"to", *words}
    return any(previous in new_prepositions and [word] == words[:1] for previous, word in pairwise(corrected_words[1:]))


def _crosses_comma(sentence: Sentence, corrected_words: Sequence[str]) -> bool:
    """Return whether a content word has moved to another clause: "Maybe big, I wear a coat" to "I wear a big coat"."""
    words = [word.lower for word in sentence]
    clause_indices = list(accumulate((word.punctuation == "," for word in sentence), initial=0))
    order = [
        clause_indices[words.index(word)]
        for word in corrected_words
        if words.count(word) == 1 and word not in WORD_CLASSES["closed"]
    ]
    return order != sorted(order)


def preserves_meaning(sentence: Sentence, corrected_words: Sequence[str]) -> bool:
    words, corrected = _expand_words([word.lower for word in sentence]), _expand_words(corrected_words)
    essential_words = _REDUNDANT_PATTERN.sub(lambda match: match[1] or match[2] or "", " ".join(words)).split()
    lost_words = list_lost_content_words(words, corrected)
    names = {word.lower.partition("'")[0] for index, word in enumerate(sentence) if is_capitalized(sentence, index)}
    return (
        list_numbers(words) == list_numbers(corrected)
        and _keeps_short_answer(words, corrected)
        and not _changes_role(words, corrected)
        and not _adds_article_to_name(sentence, corrected_words)
        # The model sees no commas, so it may drop the end of one clause to join it to the next.
        and not any(word.punctuation == "," and word.lower in lost_words for word in sentence)
        and not _crosses_comma(sentence, corrected_words)
        and any(_keeps_function_words(variant, corrected) for variant in (words, essential_words))
        and all(is_english_word(word) and word not in names for word in lost_words)
        and abs(len(lost_words) - len(list_lost_content_words(corrected, words))) <= 1
    )
