"""Computes fluency metrics from the positions of pauses among an answer's words."""

from dataclasses import dataclass, replace
from itertools import pairwise

from rapidfuzz import fuzz

from voice_tutor.domain.speech_metrics import FluencyMetrics
from voice_tutor.nlp.text.sentences import parse_words

MIN_PAUSE_S = 0.3
MAX_PAUSE_S = 3.0  # a longer pause includes the tutor's "Go on" prompt
SAME_WORD_MIN_SIMILARITY = 50  # fuzz.ratio, 0 to 100


@dataclass(frozen=True)
class VoicedInterval:
    """An interval in which the VAD detected speech."""

    start_s: float
    end_s: float
    # Transcript up to `end_s`, if recognition ran at that point.
    partial_words: list[str] | None = None
    is_incomplete: bool = False
    is_confident: bool = False  # ASR confidence in `partial_words`


@dataclass(frozen=True)
class _SpokenWord:
    ends_clause: bool  # False before a filler, which Whisper puts between commas
    is_false_start: bool


def compute_fluency(
    text: str, fluent_text: str, intervals: list[VoicedInterval], turn_start_s: float
) -> FluencyMetrics | None:
    """Self-repairs count as words, and their pauses are excluded. Fillers count as pause time."""
    spoken_words, speech_runs = _parse_spoken_words(text, fluent_text), _merge_intervals(intervals)
    if not spoken_words or not speech_runs:
        return None
    speaking_s = voiced_s = sum(speech_run.end_s - speech_run.start_s for speech_run in speech_runs)
    pause_count, total_omitted_count, elapsed_voiced_s, run_boundaries = 0, 0, 0.0, [0]
    for speech_run, next_run in pairwise(speech_runs):
        elapsed_voiced_s += speech_run.end_s - speech_run.start_s
        word_count = (
            len(speech_run.partial_words)
            if speech_run.partial_words
            else round(len(spoken_words) * elapsed_voiced_s / voiced_s)
        )
        last_word = spoken_words[min(max(word_count, 1), len(spoken_words)) - 1]
        is_confident = speech_run.is_confident and next_run.is_confident
        omitted_count = (
            _count_omitted_words(speech_run.partial_words or [], next_run.partial_words or []) if is_confident else 0
        )
        total_omitted_count += omitted_count
        if omitted_count or last_word.is_false_start:
            continue
        speaking_s += min(next_run.start_s - speech_run.end_s, MAX_PAUSE_S)
        pause_count += speech_run.is_incomplete or not last_word.ends_clause
        run_boundaries.append(
            min(max(word_count + total_omitted_count, run_boundaries[-1]), len(spoken_words) + total_omitted_count)
        )
    total_word_count = len(spoken_words) + total_omitted_count
    max_run_words = max(end - start for start, end in pairwise([*run_boundaries, total_word_count]))
    response_delay_s = max(speech_runs[0].start_s - turn_start_s, 0)
    return FluencyMetrics(
        round(response_delay_s, 2), total_word_count, round(speaking_s, 2), pause_count, max_run_words
    )


def _parse_spoken_words(text: str, fluent_text: str) -> list[_SpokenWord]:
    """Match from the end, because the last of several attempts at a phrase is the fluent one."""
    fluent_words, spoken_words, precedes_filler = (
        [word.lower for word in parse_words(fluent_text) if not word.is_filler],
        [],
        False,
    )
    for word in reversed(parse_words(text)):
        if not word.is_filler:
            is_fluent = fluent_words[-1:] == [word.lower] and bool(fluent_words.pop())
            ends_clause = word.punctuation in (".", ";", "!", "?") or (word.punctuation == "," and not precedes_filler)
            spoken_words.append(_SpokenWord(ends_clause, not is_fluent))
        precedes_filler = word.is_filler
    return spoken_words[::-1]


def _merge_intervals(intervals: list[VoicedInterval]) -> list[VoicedInterval]:
    speech_runs: list[VoicedInterval] = []
    previous_words: list[str] = []
    for interval in intervals:
        continues_run = bool(speech_runs) and interval.start_s - speech_runs[-1].end_s < MIN_PAUSE_S
        # A short final sound, such as the "s" of "nights".
        is_word_ending = continues_run and interval.end_s - interval.start_s < MIN_PAUSE_S
        if interval.partial_words == previous_words and not is_word_ending:
            continue
        previous_words = interval.partial_words or previous_words
        speech_runs.append(replace(interval, start_s=speech_runs.pop().start_s) if continues_run else interval)
    return speech_runs


def _count_omitted_words(earlier_words: list[str], later_words: list[str]) -> int:
    """Estimate the false-start words that Whisper dropped between two partial transcripts."""
    if not earlier_words or any(
        fuzz.ratio(earlier_words[-1], word) >= SAME_WORD_MIN_SIMILARITY for word in later_words
    ):
        return 0
    return 1 + (len(earlier_words) > 1 and earlier_words[-2] in later_words)
