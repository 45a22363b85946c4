"""Respells heteronyms in the contexts where espeak selects the wrong pronunciation.

Unlike raw phonemes, a respelling suits every English accent and preserves the stress of the adjacent words.
"""

import re

_DETERMINER = r"\b(?:a|an|the|my|your|his|her|our|their|this|that|no|any)"
_OBJECT = r" (?:the|a|an|my|your|his|her|our|their|this|that|these|it|them|me|us|yourself)\b"
_ADVERB = r"(?: (?:not|just|already|never|ever|also|always|usually|only))?"
_MODAL = r"\b(?:can|could|will|would|shall|should|may|might|must|do|does|did|cannot|(?:ca|wo|do|does|did)n't|\w+'ll)"
_VERB_PREFIX = rf"(?:^|[,:] |(?:{_MODAL}|\b(?:to|please|let's|I|you|we|they)){_ADVERB} )"
_PAST_TIME = r"\b(?:yesterday|ago|last (?:night|week|month|year|time|\w+day)|earlier|when \w+ (?:was|were))\b"
_NONPAST_PREFIX = rf"(?:^|[,:] |(?:{_MODAL}(?: \w+)?|\b(?:to|please|let's|and)){_ADVERB} )"
_BE = r"\b(?:is|are|was|were|be|\w+'[sm]|\w+'re|am|isn't|aren't)"
_VERB_RESPELLINGS = {
    "record": "rekord", "present": "prezent", "wind": "wined", "close": "cloze", "use": "yooz", "excuse": "excuze",
    "tear": "tair", "permit": "per-mit",
}  # fmt: skip

# Each rule is (preceding context, word, following context, respelling). The first match applies.
# A respelling of None keeps the pronunciation that espeak selects.
_RULES = [
    (_NONPAST_PREFIX, "read", rf".*{_PAST_TIME}", None),
    ("", "read", rf".*{_PAST_TIME}", "red"),
    (_NONPAST_PREFIX, "read", "", None),
    (rf"{_PAST_TIME}.*\b(?:I|you|we|they){_ADVERB} ", "read", "", "red"),
    (r"\b(?:make|made|let|help|hear|heard|watch) it ", "read", "", None),
    (rf"\b(?:(?:he|she|it|have|has|had|\w+'ve|ha(?:ve|s|d)n't){_ADVERB}|already|just) ", "read", "", "red"),
    (r"\b(?:in|into|of|with|to|shed|shed a) ", "tears?", r"(?! (?:it|the|them|off|up|open)\b)", None),
    ("", "tears?", r" (?:gas|drops?|ran|rolled|fell|of joy|(?:in|from) \w+ eyes?)\b", None),
    ("", "tear", "", "tair"),
    ("", "tears", r" (?:easily|(?:in|on) (?:the|my|your|this|it))\b", "tairs"),
    (rf"(?:{_BE}|\b(?:stay|come|get|live|stand|sit|too|very|so|how|quite)){_ADVERB} ", "close", "", None),
    (rf"{_BE}(?: \w+){{1,2}}(?<! to) ", "close", "", None),
    ("", "close", r" (?:to|by|enough|friends?|family|call|look|attention|contact)\b", None),
    ("", "close", r" (?:at|on|for|early|late|soon|down|in)\b", "cloze"),
    (rf"{_MODAL}(?: \w+){{0,3}} ", "close", "", "cloze"),
    (
        r"\b(?:go|goes|went|going|perform\w*|play\w*|broadcast|streamed|(?:watch|see|saw) (?:it|them)) ",
        "live",
        "",
        "lyve",
    ),
    ("", "live", r" (?:music|bands?|shows?|concerts?|chat|stream|broadcast|performances?|animals|jazz)\b", "lyve"),
    (rf"{_MODAL}(?: \w+){{1,3}}(?<! be) ", "live", "", "liv"),
    (_VERB_PREFIX, "wind", " (?:up|down)", "wined"),
    (r"\b(?:roads?|paths?|rivers?|trails?) ", "winds", "", "wined's"),
    (rf"\b(?:is|was|\w+ly){_ADVERB} ", "wound", " (?:up|around)", "wownd"),
    (r"\b(?:I|you|he|she|we|they) ", "wound", "", "wownd"),
    (rf"{_DETERMINER} ", "|".join(_VERB_RESPELLINGS), "", None),
    *((_VERB_PREFIX, word, _OBJECT, respelling) for word, respelling in _VERB_RESPELLINGS.items()),
]
_HETERONYM = re.compile(rf"\b(?:{'|'.join(dict.fromkeys(rule[1] for rule in _RULES))})\b", re.IGNORECASE)
# "A" is a letter name inside a code ("C-A", "A-twelve"), after a label or number, or next to another letter.
_LETTER_A = re.compile(
    r"(\w-|\b[B-Z] |\b(?i:gate|seat|row|exit|zone|block|building|terminal|platform|vitamin|letter|plan|type|grade|"
    r"one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|\w+[nrfx]ty|eighty|oh) )A\b"
    r"|\bA(?=-| [B-Z](?![\w'-]))"
)


def _respell_word(match: re.Match[str]) -> str:
    before, after = match.string[: match.start()], match.string[match.end() :]
    for prefix, word, suffix, respelling in _RULES:
        if (
            re.fullmatch(word, match[0], re.IGNORECASE)
            and re.match(suffix, after, re.IGNORECASE)
            and re.search(rf"{prefix}$", before, re.IGNORECASE)
        ):
            return respelling or match[0]
    return match[0]


def respell_heteronyms(sentence: str) -> str:
    """Return the verbalized `sentence` with its heteronyms, including the letter "A", respelled for espeak."""
    return _HETERONYM.sub(_respell_word, _LETTER_A.sub(r"\1eigh", sentence))
