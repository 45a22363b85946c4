"""Finds the part of a recording that its English transcript does not explain. It runs no model."""

import re
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from voice_tutor.nlp.text.lexicon import is_english_word
from voice_tutor.speech.asr.ctc import (
    CTC_ALPHABET,
    SPACE_ID,
    CtcEmissions,
    build_ctc_states,
    find_viterbi_path,
    to_ctc_text,
)
from voice_tutor.speech.asr.wav2vec2 import PADDING_SAMPLES
from voice_tutor.speech.asr.whisper import WordScores
from voice_tutor.speech.audio import FRAME_SAMPLES, SAMPLE_RATE, Samples

ANCHOR_MIN_LOG_PROBABILITY = -0.7
WILDCARD_ID = len(CTC_ALPHABET)
WILDCARD_PENALTY = 1.0  # nats for each frame of a letter, so that a word is preferred wherever it fits
FIRST_LETTER_ID = CTC_ALPHABET.index("a")
MIN_SPAN_LETTER_FRAMES = 2
MAX_SPAN_SAMPLES = 5 * SAMPLE_RATE // 2  # a longer span in an English sentence is misrecognized English
SHORT_WORD_LENGTH = 3  # both models may write the same word of up to this length for a Mandarin syllable
MAX_TARGET_WORDS = 4  # that Whisper writes for one Chinese word
# The groups are the text up to the word that a request is about, and the text after it.
REQUEST_PATTERN = re.compile(
    r"(?i)(.*?\bhow (?:\w+ ){0,2}say\b\S*|.*?\bwhat(?: is|'s)(?=.* in english))"
    rf"(?: \S+){{0,{MAX_TARGET_WORDS}}}?((?: in english\b.*)?)$"
)


@dataclass(frozen=True)
class ForeignSpan:
    text_before: str = ""
    text_after: str = ""
    sample_range: slice = slice(None)
    is_request: bool = False  # the text around it asks for its translation

    @property
    def is_whole_turn(self) -> bool:
        return not (self.text_before or self.text_after)


def find_foreign_span(word_scores: WordScores, emissions: CtcEmissions, samples: Samples) -> ForeignSpan | None:
    """Align the trusted words with a wildcard between each pair, and return the wildcard with the longest speech."""
    words = [word for word, _ in word_scores]
    anchors, target_index = _select_anchors(word_scores, emissions.greedy_transcript.split())
    if not anchors:
        return ForeignSpan()
    letters = emissions.character_emissions
    is_letter = letters.argmax(axis=1) >= FIRST_LETTER_ID
    units = [list(map(CTC_ALPHABET.index, to_ctc_text(words[index]))) for index in anchors]
    states = build_ctc_states([[], *units], [WILDCARD_ID])
    wildcards = np.flatnonzero(states == WILDCARD_ID)
    if target_index:  # otherwise, a short word after the target may align inside it
        states[wildcards[target_index + 1 : -1]] = SPACE_ID
    path = find_viterbi_path(np.column_stack([letters, letters.max(axis=1) - WILDCARD_PENALTY * is_letter]), states)
    if path is None:
        return None
    letter_frames = [np.flatnonzero((path == state) & is_letter) for state in wildcards]
    best = target_index or int(np.argmax([np.ptp(frames) if len(frames) else 0 for frames in letter_frames]))
    if len(frames := letter_frames[best]) < MIN_SPAN_LETTER_FRAMES:
        return None
    # A blank state lies on each side of a wildcard, so the letters of the neighbouring words are 2 states away.
    previous_frame, next_frame = map(int, np.searchsorted(path, [wildcards[best] - 1, wildcards[best] + 2]))
    start = _find_boundary(samples, previous_frame + 1, int(frames[0])) if best else 0
    end = _find_boundary(samples, int(frames[-1]) + 1, next_frame) if best < len(anchors) else len(samples)
    if end - start > MAX_SPAN_SAMPLES and not target_index:
        return None
    previous_index, next_index = list(pairwise([-1, *anchors, len(words)]))[best]
    text_before, text_after = " ".join(words[: previous_index + 1]), " ".join(words[next_index:])
    return ForeignSpan(text_before.rstrip(".?!"), text_after, slice(start, end), bool(target_index))


def _select_anchors(word_scores: WordScores, greedy_words: list[str]) -> tuple[list[int], int | None]:
    """Return the indices of the words that are certainly English, and the index of a request's doubtful target."""
    is_likely = [score > ANCHOR_MIN_LOG_PROBABILITY for _, score in word_scores]
    texts = [to_ctc_text(word) for word, _ in word_scores]
    if request := REQUEST_PATTERN.match(" ".join(word for word, _ in word_scores)):
        start, end = len(request[1].split()), len(texts) - len(request[2].split())
        if start == end or not all(is_likely[index] and texts[index] in greedy_words for index in range(start, end)):
            return [*range(start), *range(end, len(texts))], start
    anchors: list[int] = []
    for index, text in enumerate(texts):
        # After a doubtful word, a high score may only show that the word completes a guess.
        follows_anchor = index == (anchors[-1] + 1 if anchors else 0)
        is_confirmed = text in greedy_words and is_known_word(text)
        if (is_likely[index] and (follows_anchor or is_confirmed)) or (is_confirmed and len(text) > SHORT_WORD_LENGTH):
            anchors.append(index)
    return anchors, None


def is_known_word(word: str) -> bool:
    return all(is_english_word(part.split("'")[0]) for part in to_ctc_text(word).split())


def _find_boundary(samples: Samples, first_frame: int, last_frame: int) -> int:
    """Return the sample index of the quietest point between two CTC frames."""
    starts = np.arange(2 * min(first_frame, last_frame), 2 * last_frame + 1) * FRAME_SAMPLES // 2 - PADDING_SAMPLES
    return int(min(starts.clip(0), key=lambda start: np.square(samples[start : start + FRAME_SAMPLES]).sum()))
