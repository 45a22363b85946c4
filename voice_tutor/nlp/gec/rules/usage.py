"""Rules for paired conjunctions, and for a word in the wrong part of speech."""

import re

from voice_tutor.nlp.text.clause import Clause, TokenEdit
from voice_tutor.nlp.text.lexicon import COUNTRY_BY_NATIONALITY

_POSSESSIVE_DETERMINERS = {"i": "my", "me": "my", "he": "his", "him": "his", "she": "her"}
_POSSESSIVE_DETERMINERS |= {"we": "our", "they": "their", "you": "your"}
# By redundant conjunction: the sentence-initial subordinate clause that directly precedes it. "Because" must
# start the text, since it may otherwise continue the previous sentence.
_SUBORDINATE_CLAUSE_PATTERNS = {
    "but": re.compile(r"(?:^|[.!?]\s)(?:although|(?:even )?though) ([^,.!?;]+),? $"),
    "so": re.compile(r"^because ([^,.!?;]+),? $"),
}
_CLAUSE_START_WORDS = {"i", "he", "she", "we", "they", "but", "so"}


def check_part_of_speech(clause: Clause, index: int) -> TokenEdit | None:
    """Correct "I'm from Chinese", "I'm allergy to nuts" and "I'm interesting in art"."""
    previous_word = clause[index - 1]
    is_origin = previous_word == "from" and clause.get_lemma(index - 2) in {"be", "come"} and clause.ends_at(index + 1)
    is_person = clause.has_class(index - 3, "subject") and clause[index - 3] != "it"
    if clause[index] in COUNTRY_BY_NATIONALITY and is_origin and is_person:
        return clause.replace_tokens("word_choice", index, COUNTRY_BY_NATIONALITY[clause[index]])
    if previous_word not in {"am", "is", "are"} or (
        clause[index - 2] not in {"i", "we", "he", "she", "they"} and not clause.has_class(index - 2, "kin")
    ):
        return None
    if clause.has_phrase(index, "allergy to"):
        return clause.replace_tokens("word_choice", index, "allergic")
    if clause.has_phrase(index, "interesting in"):
        return clause.replace_tokens("word_choice", index, "interested")
    return None


def check_nationality_adjective(clause: Clause, index: int) -> TokenEdit | None:
    """Require the adjective in "Switzerland francs" and "My nationality is Austria"."""
    is_price = clause[index - 1] in {"with", "in", "by"} and clause.has_class(index + 1, "currency")
    is_cuisine = clause[index - 1] in {"like", "love"} and clause[index + 1] == "food" and clause.ends_at(index + 2)
    if is_price or is_cuisine or (clause.has_phrase(index - 2, "nationality is") and clause.ends_at(index + 1)):
        for adjective, country in COUNTRY_BY_NATIONALITY.items():
            if clause[index] == country.lower():
                return clause.replace_tokens("word_choice", index, adjective.title())
    return None


def check_redundant_conjunction(clause: Clause, index: int) -> TokenEdit | None:
    """Delete the second conjunction in "Although it is old, but I like it" and "Because it rained, so I left"."""
    if clause[index] not in _SUBORDINATE_CLAUSE_PATTERNS or clause.end_punctuation == "," or clause[index - 1] == "and":
        return None
    if not (clause.has_class(index + 1, "subject", "possessive") or clause[index + 1] in {"there", "the"}):
        return None
    # "Because…, so…" is grammatical as an answer to "why", and "so I can" expresses a purpose.
    preceding_text = clause.source_text[: clause.tokens[index].start].lower()
    if clause[index] == "so" and ("why" in clause.tutor_prompt or clause[index + 2] in {"can", "could"}):
        return None
    match = _SUBORDINATE_CLAUSE_PATTERNS[clause[index]].search(preceding_text)
    words = re.findall(r"\w+", match[1]) if match else []
    # Without a comma, a second subject or conjunction may start the main clause.
    has_second_clause = any(word in _CLAUSE_START_WORDS for word in words[1:])
    has_verb = any(
        clause.has_class(other_index, "auxiliary") or clause.get_verb(other_index)
        for other_index in range(index + 2, len(clause))
    )
    return clause.delete_token("word_choice", index) if len(words) > 1 and has_verb and not has_second_clause else None


RULES = (check_redundant_conjunction, check_part_of_speech, check_nationality_adjective)
