"""Rules for the prepositions of times and of fixed expressions."""

from voice_tutor.nlp.text.clause import Clause, TokenEdit
from voice_tutor.nlp.text.lexicon import may_be_nominal


def _replace_preposition(clause: Clause, index: int, replacement: str, include_next: bool = False) -> TokenEdit:
    """Replace token `index`. The edit also spans the previous word, or the next if `include_next`."""
    if include_next:
        return clause.replace_tokens("preposition", index, f"{replacement} {clause.get_text(index + 1)}", index + 1)
    return clause.replace_tokens("preposition", index - 1, f"{clause.get_text(index - 1)} {replacement}", index)


def _delete_preposition(clause: Clause, index: int) -> TokenEdit:
    """Delete token `index`. The edit also spans both adjacent words."""
    return clause.replace_tokens(
        "preposition", index - 1, f"{clause.get_text(index - 1)} {clause.get_text(index + 1)}", index + 1
    )


def _get_time_preposition(clause: Clause, index: int) -> str | None:
    """Return the preposition that the time expression at `index` requires, or None."""
    next_word = clause[index + 1]
    if clause.has_class(index, "weekday"):
        is_modifier = may_be_nominal(next_word) and not clause.has_class(index + 1, "day_part") and next_word != "night"
        return None if is_modifier or next_word == "'s" else "on"
    if clause.has_class(index, "month"):
        if (next_word[:1].isdigit() and len(next_word.rstrip("stndrh")) <= 2) or clause.has_class(index + 1, "ordinal"):
            return "on"
        return "in" if clause.ends_at(index + 1) and clause.end_punctuation != "," else None
    if clause.is_number(index) and next_word in {"o'clock", "pm", "p"} and not may_be_nominal(clause[index + 2]):
        return "at"
    if clause[index] == "the" and clause.has_class(index + 1, "day_part") and clause.ends_at(index + 2):
        return "in"
    return None


def check_time_preposition(clause: Clause, index: int) -> TokenEdit | None:
    if clause[index] not in {"in", "on", "at"}:
        return None
    replacement = _get_time_preposition(clause, index + 1)
    # In "check in Monday" and "come on Monday", the word is a verb particle.
    is_particle = clause[index] != "at" and any(
        clause.get_verb(other_index, word_class="takes_particle") or clause.has_class(other_index, "be")
        for other_index in (index - 1, index - 2)
        if other_index == index - 1 or clause.has_class(index - 1, "object")
    )
    is_governed = clause.get_lemma(index - 1) in {"look", "plan", "decide", "interested"}
    if replacement is None or replacement == clause[index] or is_particle or is_governed:
        return None
    if clause[index + 1] == "the":
        return clause.replace_tokens("preposition", index, f"in {clause.get_text(index + 1, index + 2)}", index + 2)
    return _replace_preposition(clause, index, replacement, include_next=True)


def check_idiomatic_preposition(clause: Clause, index: int) -> TokenEdit | None:
    """Correct "on feet", "pay by dollars", "go with bus" and "in holiday"."""
    replacement = None
    if clause.has_phrase(index, "by feet", "on feet", "by walk") and clause.ends_at(index + 2):
        return clause.replace_tokens("preposition", index, "on foot", index + 1)
    previous_word, word, next_word = clause[index - 1], clause[index], clause[index + 1]
    if word == "by" and clause.get_lemma(index - 1) == "pay" and clause.has_class(index + 1, "currency"):
        replacement = "in"
    elif word in {"with", "in", "on"} and clause.has_class(index + 1, "transport") and clause.ends_at(index + 2):
        is_motion = any(clause.get_verb(index - offset, word_class="motion") for offset in (1, 2))
        replacement = "by" if is_motion and clause.get_lemma(index - 1) != "get" else None
    elif word in {"in", "at"} and next_word in {"holiday", "vacation", "business"} and clause.ends_at(index + 2):
        is_trip = previous_word in {"here", "going", "go"} and (next_word != "business" or previous_word == "here")
        replacement = "on" if is_trip or (previous_word in {"am", "are"} and next_word != "business") else None
    elif word in {"in", "at"} and next_word in {"the", "my", "your"} and clause[index + 2] in {"left", "right"}:
        if (
            word == "in"
            and clause.ends_at(index + 3)
            and previous_word in {"it", "is"}
            and clause[index - 2] not in {"he", "she"}
        ):
            return clause.replace_tokens("preposition", index, f"on {clause.get_text(index + 1, index + 2)}", index + 2)
    elif (
        word == "at"
        and clause.get_lemma(index - 1) in {"live", "stay"}
        and (length := clause.get_entry_length(index + 1, "bare_name"))
    ):
        replacement = None if may_be_nominal(clause[index + 1 + length]) else "in"
    elif clause.has_phrase(index - 1, "turn to") and next_word in {"left", "right"}:
        return _delete_preposition(clause, index)
    return _replace_preposition(clause, index, replacement, include_next=True) if replacement else None


RULES = (check_time_preposition, check_idiomatic_preposition)
