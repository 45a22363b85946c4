"""Loads the NICT JLE utterances (Izumi, Uchimoto and Isahara, 2004) with their model-labelled corrections.

learner_speech_labels.tsv adds labels by utterance id, and holds none of the corpus's sentences. A label is
"=" (correct), "?" (unusable), "~" (doubtful), or edits to the fluent words: "START:END:WORDS", joined by "|".
"""

import json
import zlib
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from voice_tutor.models.training import MODELS_DIRECTORY, read_tsv

from voice_tutor.nlp.text.disfluency import remove_words
from voice_tutor.nlp.text.sentences import parse_words

BACKCHANNELS = ("uhu", "mhm", "hum", "ur")  # as the corpus spells them


@dataclass(frozen=True)
class LearnerUtterance:
    split: str  # "train", "dev" or "test", by speaker
    is_role_play: bool
    verbatim_words: list[str]
    tags: str  # for each word: O (fluent), F (filler) or R (abandoned)
    fluent_text: str
    label: str  # the corrected text, "?", "~", or "" if unlabelled


def get_evaluation_split(speaker_id: str) -> str:
    """Divide the corpus's test speakers into those for tuning and those for reporting."""
    return "dev" if zlib.crc32(speaker_id.encode()) % 2 else "test"


def _apply_label(fluent_words: list[str], label: str) -> str:
    if label in ("?", "~"):
        return label
    words = list(fluent_words)
    for start, end, replacement in (edit.split(":", 2) for edit in reversed(label.split("|")) if edit != "="):
        words[int(start) : int(end)] = replacement.split()
    return " ".join(words)


def load_learner_speech(data_directory: Path) -> list[LearnerUtterance]:
    labels = {row["id"]: row["label"] for row in read_tsv(MODELS_DIRECTORY / "learner_speech_labels.tsv")}
    utterances = []
    for row in read_tsv(data_directory / "learner-speech.tsv"):
        words = row["verbatim"].split()
        fluent_words = [word for word, tag in zip(words, row["labels"], strict=True) if tag == "O"]
        split = "train" if row["split"] == "train" else get_evaluation_split(row["id"].partition(":")[0])
        is_role_play = row["task"].startswith("role-play")
        # Only learner_speech_labels.tsv separates doubtful rows, which the role-play benchmark excludes.
        label = "" if is_role_play and split != "train" else row["corrected"]
        label = _apply_label(fluent_words, labels[row["id"]]) if row["id"] in labels else label
        utterances.append(LearnerUtterance(split, is_role_play, words, row["labels"], " ".join(fluent_words), label))
    return utterances


def load_role_play_turns(data_directory: Path) -> dict[str, tuple[str, str, str]]:
    """Return (the interviewer's line, the verbatim turn, the turn without fillers) by "ROLE_PLAY_INDEX:TURN_INDEX"."""

    def remove_fillers(text: str) -> str:
        return remove_words(
            text, [word for word in parse_words(text) if word.is_filler or word.lower in BACKCHANNELS]
        ).text

    lines = (data_directory / "learner-role-plays.jsonl").read_text("utf-8").splitlines()
    return {
        f"{role_play_index}:{turn_index}": (remove_fillers(question), text, remove_fillers(text))
        for role_play_index, line in enumerate(lines)
        for turn_index, ((_, question), (speaker, text)) in enumerate(pairwise(json.loads(line)["turns"]), start=1)
        if speaker == "learner"
    }
