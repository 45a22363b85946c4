"""Scores text against the CTC emissions of a recording. It runs no model."""

import re
import string
from itertools import groupby

import numpy as np
import numpy.typing as npt

from voice_tutor.nlp.text.normalization import spell_number

CTC_ALPHABET = "_ '" + string.ascii_lowercase  # in the order of the acoustic model's output columns
SPACE_ID = CTC_ALPHABET.index(" ")
MIN_FRAME_LOG_PROBABILITY = -12.0  # limits the penalty from any one frame
BLANK_MIN_LOG_PROBABILITY = -0.002
LOG_ZERO = -1e9


def to_ctc_text(text: str) -> str:
    """Convert `text` to `CTC_ALPHABET`, spelling out numbers and dollar amounts."""
    text = re.sub(r"\$([0-9]+)", r"\1 dollars", text.lower().replace(":00", ""))
    text = re.sub(
        r"\b([0-9]{1,2})(?:st|nd|rd|th)\b", lambda ordinal_match: spell_number(int(ordinal_match[1]), "ordinal"), text
    )
    text = re.sub("[0-9]{1,6}", lambda cardinal_match: f" {spell_number(int(cardinal_match[0]))} ", text)
    return " ".join(re.findall("[a-z']+", text))


def build_ctc_states(words: list[list[int]], separator: list[int]) -> npt.NDArray[np.int_]:
    """Return the unit IDs of `words`, with `separator` after each word and a blank (0) around each unit."""
    units = [unit for word in words for unit in [*word, *separator]]
    states = np.zeros(2 * len(units) + 1, int)
    states[1::2] = units
    return states


def compute_ctc_log_likelihoods(
    emissions: npt.NDArray[np.floating], lattices: list[npt.NDArray[np.int_]], final_state_count: int = 2
) -> npt.NDArray[np.float64]:
    """Run the CTC forward algorithm on a batch of `lattices` from `build_ctc_states`."""
    state_counts = np.array([len(lattice) for lattice in lattices])
    states = np.zeros((len(lattices), state_counts.max()), int)
    states[np.arange(states.shape[1]) < state_counts[:, None]] = np.concatenate(lattices)
    may_skip = states[:, 2:] != states[:, :-2]
    alpha = np.full(states.shape, -1e4)
    alpha[:, 0] = 0
    for frame in emissions:
        previous_alpha = alpha.copy()
        alpha[:, 1:] = np.logaddexp(previous_alpha[:, 1:], previous_alpha[:, :-1])
        alpha[:, 2:] = np.logaddexp(alpha[:, 2:], np.where(may_skip, previous_alpha[:, :-2], -1e4))
        alpha += frame[states]
    final_states = state_counts[:, None] - 1 - np.arange(final_state_count)
    return np.asarray(np.logaddexp.reduce(np.take_along_axis(alpha, final_states, 1), axis=1))


def find_viterbi_path(emissions: npt.NDArray[np.float32], states: npt.NDArray[np.int_]) -> npt.NDArray[np.int_] | None:
    """Return the best CTC state index for each frame, or None if there are too few frames."""
    skip_scores = np.where(np.append([False, False], states[2:] != states[:-2]), 0, LOG_ZERO)
    scores = np.full(len(states) + 2, LOG_ZERO)
    scores[2] = 0
    backpointers = np.zeros((len(emissions), len(states)), np.int8)
    for frame, backpointer in zip(emissions, backpointers, strict=True):
        candidates = np.array([scores[2:], scores[1:-1], scores[:-2] + skip_scores])
        backpointer[:], scores[2:] = candidates.argmax(axis=0), candidates.max(axis=0) + frame[states]
    if scores[-2:].max() < LOG_ZERO / 2:
        return None
    path = [len(states) - 2 + int(scores[-2:].argmax())]
    for backpointer in backpointers[:0:-1]:
        path.append(path[-1] - int(backpointer[path[-1]]))
    return np.array(path[::-1])


class CtcEmissions:
    def __init__(self, character_emissions: npt.NDArray[np.float32], phone_emissions: npt.NDArray[np.float32]) -> None:
        self.character_emissions, self.phone_emissions = character_emissions, phone_emissions
        # Shorten runs of near-certain blank frames, which add no information.
        is_blank = character_emissions[:, 0] > BLANK_MIN_LOG_PROBABILITY
        keep_mask = ~(is_blank & np.roll(is_blank, 1) & np.roll(is_blank, 2))
        keep_mask[:2] = True
        self._compact_emissions = np.maximum(character_emissions[keep_mask], MIN_FRAME_LOG_PROBABILITY).astype(
            np.float64
        )
        greedy_path = "".join(CTC_ALPHABET[index] for index, _ in groupby(self._compact_emissions.argmax(axis=1)))
        self.greedy_transcript = " ".join(greedy_path.replace("_", "").split())
        self._greedy_log_likelihood = self._compute_log_likelihoods([self.greedy_transcript])[0]

    def compute_log_likelihood_ratios(self, texts: list[str]) -> npt.NDArray[np.float64]:
        """Return log P(greedy transcript) - log P(text) in nats for each text. Lower is closer."""
        return np.asarray(self._greedy_log_likelihood - self._compute_log_likelihoods(list(map(to_ctc_text, texts))))

    def compute_ratio_per_character(self, text: str) -> float:
        return float(self.compute_log_likelihood_ratios([text])[0]) / max(
            len(to_ctc_text(text)), len(self.greedy_transcript), 1
        )

    def _compute_log_likelihoods(self, ctc_texts: list[str]) -> npt.NDArray[np.float64]:
        """The model emits a space after every word, but may omit the last one."""
        lattices = [build_ctc_states([list(map(CTC_ALPHABET.index, text))], [SPACE_ID]) for text in ctc_texts]
        return compute_ctc_log_likelihoods(self._compact_emissions, lattices, final_state_count=3)
