"""Defines a word that a learner looks up."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DictionaryEntry:
    """One sense of an English word or phrase. An entry from CC-CEDICT has no definition or example."""

    word: str
    definition: str
    chinese: str
    example: str


@dataclass(frozen=True)
class SavedWord:
    """An entry in a learner's word book, scheduled for spaced repetition."""

    id: int
    entry: DictionaryEntry

    @property
    def step_id(self) -> str:
        return f"saved_{self.id}"
