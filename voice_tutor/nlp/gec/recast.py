"""Builds recasts: tutor replies that repeat the learner's corrected sentence."""

from voice_tutor.domain.grammar_errors import GrammarError, apply_corrections
from voice_tutor.nlp.gec.word_forms import normalize_case
from voice_tutor.nlp.text.clause import Clause, Token, parse_clauses
from voice_tutor.nlp.text.lexicon import WORD_CLASSES

_PRONOUN_SWAPS = {
    **dict.fromkeys(("i", "we", "me", "us"), "you"),
    **dict.fromkeys(("my", "our"), "your"),
    **dict.fromkeys(("mine", "ours"), "yours"),
    "myself": "yourself",
    "ourselves": "yourselves",
}
# "You" can map to "I", "me" or "we", and the wrong choice would be ungrammatical.
_UNSWAPPABLE_WORDS = {"you", "your", "yours", "yourself", "shall", "may", "let"}
_CONNECTIVES = {"and", "but", "because", "so"}
_SECOND_PERSON_FORMS = {"am": "are", "was": "were"}
_MAX_RECAST_WORDS = 14


def build_recast(text: str, errors: list[GrammarError]) -> str:
    """Return a reply that has the correction of `errors[0]`. With `errors` applied, `text` is one correct sentence."""
    corrected_text, error = apply_corrections(text, errors), errors[0]
    start = len(apply_corrections(text[: error.start], [other for other in errors if other.start < error.start]))
    clause = _select_clause(corrected_text, start, start + len(error.replacement))
    if recast := _restate_clause(clause, corrected_text):
        return recast
    return f'Ah, "{corrected_text[clause.tokens[0].start : clause.tokens[-1].end]}".'


def _select_clause(text: str, start: int, end: int) -> Clause:
    """Return the independent clause around the characters `start:end`, without discourse markers."""
    sentence = Clause(text, [token for clause in parse_clauses(text) for token in clause.tokens])
    tokens: list[Token] = []
    for index, token in enumerate(sentence.tokens):
        is_boundary = _joins_clauses(sentence, index) and _has_verb(Clause(text, tokens))
        if is_boundary and token.start >= end:
            break
        is_marker = token.word in WORD_CLASSES["opener"] - {"maybe"} and text[token.end : token.end + 1] == ","
        if token.end < start and (
            is_boundary or (not tokens and (is_marker or token.word in _CONNECTIVES - {"because"}))
        ):
            tokens = []
        elif not (token.word == "please" and token.start >= end and token is sentence.tokens[-1]):
            tokens.append(token)
    return Clause(text, tokens)


def _joins_clauses(sentence: Clause, index: int) -> bool:
    is_compound_subject = sentence.has_phrase(index, "and i") and sentence.has_class(index - 1, "subject", "kin")
    return (
        sentence[index] in _CONNECTIVES and sentence.has_class(index + 1, "subject", "wh") and not is_compound_subject
    )


def _has_verb(clause: Clause) -> bool:
    return any(clause.get_verb(index) or clause.has_class(index, "auxiliary") for index in range(1, len(clause)))


def _restate_clause(clause: Clause, text: str) -> str:
    """Return `clause` from the tutor's point of view, or "" if no template is safe."""
    is_embedded_question = clause.has_phrase(0, "do you know") and clause.has_class(3, "wh")
    words = clause.words[3 * is_embedded_question :]
    has_unclear_agreement = "i" in words and any(
        word in _SECOND_PERSON_FORMS and clause[index - 1] != "i" for index, word in enumerate(clause.words)
    )
    has_second_clause = len(parse_clauses(text[clause.tokens[0].start : clause.tokens[-1].end])) > 1
    if len(words) > _MAX_RECAST_WORDS or _UNSWAPPABLE_WORDS & set(words) or has_unclear_agreement or has_second_clause:
        return ""
    if is_embedded_question:
        return f"You'd like to know {_swap_person(clause, text, 3)}?"
    object_index = 2 + (clause[1] == "would")
    if clause[0] in {"i", "we"} and clause.has_phrase(1, "want", "would like") and clause[object_index]:
        return f"You'd like {_swap_person(clause, text, object_index)}?"
    if clause[0] in {"can", "could"} and clause[1] in {"i", "we"} and clause[2]:
        is_object_request = clause[2] in {"have", "get"} and clause.has_class(3, "determiner", "number")
        return f"You'd like {'to ' * (not is_object_request)}{_swap_person(clause, text, 2 + is_object_request)}?"
    if _has_verb(clause) and (clause.has_class(0, "subject", "possessive") or clause[0] in {"there", "the"}):
        return f"So {_swap_person(clause, text, 0)}."
    if not _has_verb(clause) and (clause.has_class(0, "determiner", "preposition") or clause.is_number(0)):
        return f"Ah, {_swap_person(clause, text, 0)}."
    return ""


def _swap_person(clause: Clause, text: str, first_index: int) -> str:
    """Return the text of `clause` from `first_index`, with the first person changed to the second."""
    result, offset = "", clause.tokens[first_index].start
    for index, token in enumerate(clause.tokens[first_index:], first_index):
        word = text[token.start : token.end] if index else normalize_case(text[token.start : token.end], True)
        if token.word in _SECOND_PERSON_FORMS and clause[index - 1] == "i":
            word = "'re" if token.is_clitic else _SECOND_PERSON_FORMS[token.word]
        elif not clause.is_proper_noun(index):
            word = _PRONOUN_SWAPS.get(token.word, word)
        result, offset = result + text[offset : token.start] + word, token.end
    return result
