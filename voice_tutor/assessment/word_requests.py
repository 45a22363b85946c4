"""Resolves requests for a word's meaning, spelling or translation."""

import re
from dataclasses import replace
from itertools import pairwise
from typing import cast

from rapidfuzz import fuzz, process

from voice_tutor.content import dictionary
from voice_tutor.content.toml_files import load_prompt_file
from voice_tutor.dialogue.state import DialogueState
from voice_tutor.domain.dialogue_acts import WORD_REQUEST_TYPES, DialogueAct, WordRequestType
from voice_tutor.domain.grammar_errors import is_question
from voice_tutor.domain.vocabulary import DictionaryEntry
from voice_tutor.nlp.embedder import Embedder
from voice_tutor.nlp.nlu.act_model import Segment
from voice_tutor.nlp.text.lexicon import WORD_CLASSES, get_lemma, is_english_word
from voice_tutor.nlp.text.normalization import CHINESE_PATTERN, is_chinese, split_words

# Thresholds on the act model's probability of a word request, with and without `_LANGUAGE_CUE`.
CUED_REQUEST_MIN_PROBABILITY = 0.07
REQUEST_MIN_PROBABILITY = 0.95
MISHEARD_MIN_SIMILARITY = 75  # fuzz.ratio to a word that the tutor has just said
MAX_WORDS_PER_TURN = 3
MAX_UNTAGGED_WORDS = 4
MIN_DESCRIPTION_WORDS = 3
MAX_DEFINITIONS = 20
DEFINITION_MIN_SIMILARITY = 0.65
MAX_CHINESE_PHRASE_LENGTH = 10
_QUERY_CUES = {
    "meaning": r"mean|\bwhat|word|explain|chinese|translat|^\W*\S+(?: \S+)?\?|(?:know|understand) \S+(?: \S+)?$",
    "spelling": r"(?<!shall i )(?<!should i )(?<!me to )spell(?!.* wrong)|how.* writ|letter",
    "translation": r"say|english|call|word|chinese|translat|mean|\bwhat",
    "feedback": r"\b(?:(?:that|it|this|i|said) wrong|mistake|grammar|my (?:english|sentence))\b",
}
_SPOKEN_LANGUAGE_PATTERN = re.compile(r"(?i)\bspeaks? (chinese|english)")  # about a person, so it is no cue
_LANGUAGE_CUE = re.compile(r"(?i)mean|explain|translat|chinese|language|\bword|understand|how (?:to )?say")


def verify_queries(segments: list[Segment], state: DialogueState) -> list[Segment]:
    """Correct the types of `segments`, and give a request about "it" the word of the segment before it."""
    segments, tutor_words = list(map(_verify_type, segments)), _list_tutor_words(state)
    for index, (previous, segment) in enumerate(pairwise(segments), start=1):
        has_target = segment.topics or is_chinese(segment.text) or _list_candidate_words(segment.text)
        if (
            segment.type in WORD_REQUEST_TYPES
            and previous.type not in (*WORD_REQUEST_TYPES, "social")
            and not has_target
        ):
            words = _list_candidate_words(previous.text)
            words = (
                [word for word in words if word in tutor_words] or list(previous.topics) or words * (len(words) == 1)
            )
            phrases = tuple(dictionary.find_enclosing_phrase(word, previous.text) for word in words[:1])
            segments[index] = replace(segment, topics=phrases)
    return segments


def _verify_type(segment: Segment) -> Segment:
    """Correct the type of `segment` if its wording shows whether it is about a word or the learner's English."""
    cue_text = _SPOKEN_LANGUAGE_PATTERN.sub("speak it", segment.text)
    cues = [act_type for act_type, cue in _QUERY_CUES.items() if re.search(cue, cue_text, re.IGNORECASE)]
    if segment.type in ("question", "confirm", "command") and "feedback" in cues:
        return replace(segment, type="feedback")
    is_request, is_english = segment.type in WORD_REQUEST_TYPES, not is_chinese(segment.text)
    if is_request and segment.type in cues:
        return segment
    has_cue = _LANGUAGE_CUE.search(cue_text) or (is_request and segment.topics and "meaning" in cues)
    min_probability = CUED_REQUEST_MIN_PROBABILITY if has_cue else REQUEST_MIN_PROBABILITY
    if is_english and segment.word_request_probability >= min_probability:
        # The topics were tagged for another act, so they may include function words.
        topics = tuple(topic for topic in segment.topics if topic.lower() not in WORD_CLASSES["closed"])
        return replace(segment, type="meaning", topics=topics or segment.topics)
    return replace(segment, type="question" if is_question(segment.text) else "remark") if is_request else segment


def resolve_word_request(
    segments: list[Segment], state: DialogueState, scene_id: str, embedder: Embedder
) -> list[DialogueAct]:
    """Return one act for each word that `segments`, whose types are each a `WordRequestType`, ask about."""
    text, tutor_words = " ".join(segment.text for segment in segments), _list_tutor_words(state)
    topics = [
        topic
        for segment in segments
        for topic in segment.topics
        if topic.lower() not in ("a", "the", "it", "that", "this")
    ]
    candidates = _list_candidate_words(text)
    is_short = len(candidates) <= MAX_UNTAGGED_WORDS  # in a longer text, only the tutor's word is a safe guess
    untagged_words = [word for word in candidates if word in tutor_words] or candidates * is_short
    phrases = (
        CHINESE_PATTERN.findall(text)
        or re.findall(r'"(.+?)"', text)
        or [dictionary.find_enclosing_phrase(phrase, text) for phrase in topics or untagged_words[:1]]
        or [state.last_word * (not candidates)]
    )
    act_type = cast("WordRequestType", segments[-1].type)
    acts = [resolve_phrase(act_type, phrase, state, scene_id) for phrase in dict.fromkeys(phrases[:MAX_WORDS_PER_TURN])]
    is_description = act_type == "translation" and phrases[0].count(" ") >= MIN_DESCRIPTION_WORDS - 1
    return [act for act in acts if act.entry] or [_guess_word(phrases[0], embedder) if is_description else acts[0]]


def _guess_word(description: str, embedder: Embedder) -> DialogueAct:
    """Return the word whose definition is most like `description`, as in "the thing that boils water"."""
    embedding, entries = embedder.embed_text(description), dictionary.search_definitions(description, MAX_DEFINITIONS)
    similarities = {entry: float(embedder.embed_text(entry.definition) @ embedding) for entry in entries}
    candidates = [entry for entry in entries if similarities[entry] >= DEFINITION_MIN_SIMILARITY]
    return DialogueAct("translation", entry=max(candidates, key=similarities.__getitem__, default=None), is_guess=True)


def _list_candidate_words(text: str) -> list[str]:
    """Return the words of `text` that a request may be about, the longest first."""
    words = [word for word in split_words(text) if word not in WORD_CLASSES["closed"] and "'" not in word]
    return sorted(
        (word for word in words if get_lemma(word) not in WORD_CLASSES["word_request"]), key=len, reverse=True
    )


def _list_tutor_words(state: DialogueState) -> list[str]:
    return split_words(" ".join(line.text for line in state.prompt_lines if line.is_english))


def resolve_phrase(act_type: WordRequestType, phrase: str, state: DialogueState, scene_id: str) -> DialogueAct:
    """Look up `phrase`, which is Chinese, English or pinyin, or else a word like it that the tutor has just said."""
    if not re.search("[A-Za-z]", phrase):
        return DialogueAct(
            "spelling" if act_type == "spelling" else "translation", entry=look_up_chinese_phrase(phrase, scene_id)
        )
    phrase = CHINESE_PATTERN.sub("", phrase).strip()
    entry = dictionary.look_up_english(phrase, scene_id)
    if (act_type == "translation" or not entry) and (translation := dictionary.look_up_pinyin(phrase, scene_id)):
        return DialogueAct("translation", entry=translation)
    if not entry and (
        similar := process.extractOne(
            phrase.lower(), _list_tutor_words(state), scorer=fuzz.ratio, score_cutoff=MISHEARD_MIN_SIMILARITY
        )
    ):
        phrase, entry = similar[0], dictionary.look_up_english(similar[0], scene_id)
    if not entry and act_type != "translation" and " " in phrase and (words := _list_candidate_words(phrase)):
        return resolve_phrase(act_type, words[0], state, scene_id)  # the reply names the word that it explains
    return DialogueAct(
        "meaning" if act_type == "translation" and entry else act_type,
        phrase.lower() * is_english_word(phrase),
        entry=entry,
    )


def look_up_chinese_phrase(phrase: str, scene_id: str, allows_suffix: bool = False) -> DictionaryEntry | None:
    """Return the entry of the first of `list_phrase_forms` that has one."""
    entries = (dictionary.look_up_chinese(word, scene_id) for word in list_phrase_forms(phrase, allows_suffix))
    return next(filter(None, entries), None)


def list_phrase_forms(phrase: str, allows_suffix: bool = False) -> list[str]:
    """Return the Chinese `phrase`, then without outer function words, or [] if it has no others.

    With `allows_suffix`, its suffixes follow, the longest first.
    """
    pack = load_prompt_file("chinese_requests")
    core = re.sub(f"(?:{pack['suffixes']})+$", "", phrase[-MAX_CHINESE_PHRASE_LENGTH:])
    words = [part for word in (phrase, core) for part in (word, re.sub(f"^(?:{pack['prefixes']})+", "", word))]
    words += [core[start:] for start in range(1, len(core) - 1) if allows_suffix]
    return list(dict.fromkeys(words)) if words[3] else []
