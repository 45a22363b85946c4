"""Recognizes a request, during scene selection, for a situation that no scene covers."""

import re

from voice_tutor.domain.scene import Step

REQUEST_PATTERN = re.compile(
    r"(?:\b(?:practi[cs]e|practi[cs]ing|rehearse|act out)(?: about)?|\b(?:role.?play|scene)(?: about| where| for| of)"
    r"|\brole.?play)\s+(?P<description>.+)",
    re.IGNORECASE,
)
NEGATION_PATTERN = re.compile(r"\b(?:not|don't|dont|never|no more|enough|stop)\b", re.IGNORECASE)
GENERIC_WORDS = (
    "a an the my our your some at in on to for of with about and or again more now today first please english"
    " speaking talking listening grammar words errors it this that one same last later tomorrow new little bit"
    " going being role play"
)
MIN_NEW_WORDS_WITH_SCENE = 3  # "checking in at a hotel" is that scene; "calling a hotel about my lost phone" is not


def _split_words(text: str) -> set[str]:
    return set(re.findall(r"[\w']+", text.lower()))


def extract_scene_request(text: str, step: Step) -> str:
    """Return the situation that `text` asks to practise, or "" if it asks for an answer of the selection `step`."""
    if not (match := REQUEST_PATTERN.search(text)) or NEGATION_PATTERN.search(text[: match.start()]):
        return ""
    description = re.sub(r"(?i)\W*(?:\bplease)?\W*$", "", match["description"])
    words = _split_words(description)
    named_answers = [answer for answer in step.answers if words >= set(re.split("[_ -]", answer.sets.get("scene", "")))]
    answers = named_answers or [answer for answer in step.answers if answer.means != "no"]
    known_words = _split_words(" ".join([GENERIC_WORDS, *(text for answer in answers for text in answer.examples)]))
    return description if len(words - known_words) >= (MIN_NEW_WORDS_WITH_SCENE if named_answers else 1) else ""
