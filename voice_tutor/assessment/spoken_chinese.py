"""Decides when speech may be Chinese, and rewrites its English transcript as the learner would have typed it."""

import re
from itertools import islice
from typing import Literal

from rapidfuzz import fuzz

from voice_tutor.assessment.utterance import Utterance, UtteranceAnalysis
from voice_tutor.assessment.word_requests import list_phrase_forms
from voice_tutor.content import dictionary
from voice_tutor.content.toml_files import load_prompt_file
from voice_tutor.nlp.text.normalization import CHINESE_PATTERN, is_chinese
from voice_tutor.speech.asr import confidence
from voice_tutor.speech.asr.foreign_span import REQUEST_PATTERN, ForeignSpan, is_known_word
from voice_tutor.speech.asr.mandarin import MandarinDecoding, MandarinRecognizer
from voice_tutor.speech.audio import Samples

# Whether the whole turn is decoded as Mandarin, or only the span that the English words do not explain.
ChineseScope = Literal["turn", "span"]

MIN_VOICED_S = 0.3
# Thresholds on an English word's log probability.
DOUBTFUL_WORD_MAX_SCORE = -0.8
NON_WORD_MAX_SCORE = -1.5
# Thresholds on the log odds of Mandarin against English.
REQUEST_MIN_LOG_ODDS = -2.5  # after "How do you say"
WORD_MIN_LOG_ODDS = 1.0
FREE_TEXT_MIN_LOG_ODDS = 3.5  # for a turn that is neither a request, a command nor a dictionary word
# Thresholds on the log probability of the Chinese text.
REQUEST_MIN_SCORE = -8.0
WORD_MIN_SCORE = -6.0
# Log priors of a candidate, relative to text that is not in the dictionary.
GLOSSARY_LOG_PRIOR = 4.5
CEDICT_LOG_PRIOR = 3.5
MAX_SIMILAR_WORDS = 40  # half as many within a phrase, whose other tokens are scored too
MAX_CONTEXTS = 5  # bounds the size of the scoring pass
MAX_RESCORED_TEXTS = 6
MAX_WORD_LENGTH = 5
MIN_FREE_TEXT_LENGTH = 4
COMMAND_MIN_SIMILARITY = 65  # fuzz.ratio of the pinyin
REQUEST_SUFFIX = "怎么说"
# A Chinese name after these words is part of the English sentence.
NAME_INTRODUCTION = re.compile(
    r"(?i)\b(?:name(?: is|'s)?|i am|i'm|this is|call me|called|under|from|live in|m[rs]+)\W*$"
)


def choose_early_scope(analysis: UtteranceAnalysis) -> ChineseScope | None:
    """Return what to decode as Mandarin at once, from the English `analysis` alone. It runs no model."""
    utterance = analysis.utterance
    if utterance.voiced_s < MIN_VOICED_S:
        return None
    if REQUEST_PATTERN.match(utterance.text):
        return "span"
    is_unexplained = not (
        analysis.assessment.is_resolved or utterance.has_min_confidence(confidence.ENGLISH_MIN_CONFIDENCE)
    )
    if utterance.has_speech_caption or is_unexplained:
        starts_in_english = any(score >= DOUBTFUL_WORD_MAX_SCORE for _, score in utterance.word_scores[:1])
        return "span" if starts_in_english else "turn"
    # Whisper omits a foreign word at the end, with less confidence than it has in a real fragment.
    is_truncated = analysis.end_of_turn == "incomplete" and not utterance.has_min_confidence(
        confidence.EVIDENCE_MIN_CONFIDENCE
    )
    has_non_word = any(score < NON_WORD_MAX_SCORE and not is_known_word(word) for word, score in utterance.word_scores)
    return "span" if is_truncated or has_non_word else None


def has_doubtful_word(utterance: Utterance) -> bool:
    return any(score < DOUBTFUL_WORD_MAX_SCORE for _, score in utterance.word_scores)


def transcribe_chinese(
    recognizer: MandarinRecognizer, utterance: Utterance, samples: Samples, span: ForeignSpan, expects_name: bool
) -> Utterance | None:
    """Return `utterance` with `span` in Chinese characters, or None if `span` is not Chinese or may be a name."""
    before, after, is_request = span.text_before, span.text_after, span.is_request
    min_log_odds = REQUEST_MIN_LOG_ODDS if is_request else WORD_MIN_LOG_ODDS
    if NAME_INTRODUCTION.search(before) or not (decoding := recognizer.decode_span(samples, span, min_log_odds)):
        return None
    text, score, is_known = _choose_text(decoding)
    if is_request or _find_cue(text) or text in _list_commands():
        is_accepted = score > REQUEST_MIN_SCORE and (len(text) > 1 or decoding.language_log_odds > 0)
    elif is_known:
        entry = dictionary.look_up_chinese(text)
        is_name = expects_name or not entry or entry.word.istitle()
        is_accepted = score > WORD_MIN_SCORE and len(text) > 1 and not is_name
    else:
        is_long = len("".join(CHINESE_PATTERN.findall(text))) >= MIN_FREE_TEXT_LENGTH
        is_accepted = is_long and span.is_whole_turn and decoding.language_log_odds > FREE_TEXT_MIN_LOG_ODDS
    if not (is_accepted and is_chinese(text)):
        return None
    ending = "" if after or span.is_whole_turn else "?" if is_request or "?" in utterance.text[-1:] else "."
    return Utterance(
        f"{before} {text} {after}".strip() + ending, confidence.ACOUSTIC_MATCH_CONFIDENCE, utterance.voiced_s
    )


def _choose_text(decoding: MandarinDecoding) -> tuple[str, float, bool]:
    """Return the most probable text, its log probability, and whether it has a dictionary word or is a command.

    Whisper often writes a homophone, so each word that sounds like a hypothesis is scored in its place.
    """
    hypotheses = list(map(_clean_hypothesis, decoding.hypotheses))
    hypotheses += [text[:-3] + REQUEST_SUFFIX for text in hypotheses if text[3:].endswith(REQUEST_SUFFIX[-1])]
    log_priors = dict.fromkeys(hypotheses, 0.0)
    words_by_context: dict[tuple[str, str], list[str]] = {}
    for text in log_priors:
        for word in _list_target_words(text):
            prefix, _, suffix = text.partition(word)
            words_by_context.setdefault((prefix, suffix), []).append(word)
    for (prefix, suffix), words in islice(words_by_context.items(), MAX_CONTEXTS):
        similar_words = dictionary.find_similar_words(words, MAX_SIMILAR_WORDS // (1 + bool(prefix or suffix)))
        for candidates, log_prior in zip(similar_words, (GLOSSARY_LOG_PRIOR, CEDICT_LOG_PRIOR), strict=True):
            log_priors |= {prefix + word + suffix: log_prior for word in candidates}
    reading = "".join(dictionary.list_readings("".join(CHINESE_PATTERN.findall(hypotheses[0])))[:1])
    for command in _list_commands():
        if fuzz.ratio(reading, dictionary.list_readings(command)[0]) >= COMMAND_MIN_SIMILARITY:
            log_priors[command] = GLOSSARY_LOG_PRIOR
    scores = dict(zip(log_priors, decoding.score_texts(list(log_priors)), strict=True))
    totals = {text: score + log_priors[text] for text, score in scores.items()}
    texts = sorted(totals, key=lambda text: -totals[text])[:MAX_RESCORED_TEXTS]
    if decoding.score_in_context:
        for text, score in zip(texts, decoding.score_in_context(texts), strict=True):
            totals[text] += (score - scores[text]) / 2  # the mean of both scores
    text = max(texts, key=totals.__getitem__)
    return text, scores[text], log_priors[text] > 0


def _clean_hypothesis(text: str) -> str:
    """Simplify the characters, and remove punctuation, spaces next to Chinese, and a repetition of the whole."""
    text = re.sub(r"(?<![A-Za-z]) | (?![A-Za-z])", "", re.sub(r"[^\w']+", " ", dictionary.simplify_characters(text)))
    return re.sub(r"^(..+?)\1+$", r"\1", text)


def _list_target_words(text: str) -> list[str]:
    """Return the parts of `text` that may be the word to translate."""
    cue = _find_cue(text)
    phrase = (text[: cue.start()] or text[cue.end() :]) if cue else text
    forms = list_phrase_forms(phrase) if cue else [phrase]
    return [word for word in forms if CHINESE_PATTERN.fullmatch(word) and len(word) <= MAX_WORD_LENGTH]


def _find_cue(text: str) -> re.Match[str] | None:
    return re.search("|".join(load_prompt_file("chinese_requests")["cues"].values()), text)


def _list_commands() -> list[str]:
    commands = load_prompt_file("common_intents")["commands"]
    return [example for examples in commands.values() for example in filter(is_chinese, examples)]
