"""Computes and renders word-level diffs between a sentence and its correction."""

from collections.abc import Iterator
from difflib import SequenceMatcher

from rich.console import Console
from rich.text import Text

from voice_tutor.domain.grammar_errors import GrammarError, apply_corrections

CHANGE_STYLES = {"kept": "", "gone": "red strike", "new": "bold green underline"}


def render_corrections(console: Console, text: str, errors: list[GrammarError]) -> Text:
    return render_word_diff(console, text, apply_corrections(text, errors))


def render_word_diff(console: Console, original_text: str, corrected_text: str) -> Text:
    has_color = console.color_system and not console.no_color
    brackets = {} if has_color else {"gone": "[-{}-]", "new": "[+{}+]"}
    return Text(" ").join(
        Text(brackets.get(change_type, "{}").format(words), CHANGE_STYLES[change_type])
        for change_type, words in iter_word_changes(original_text, corrected_text)
    )


def iter_word_changes(original_text: str, corrected_text: str) -> Iterator[tuple[str, str]]:
    """Yield (change type, words) spans of type "kept", "gone" or "new". Case-insensitive."""
    original_words, corrected_words = original_text.split(), corrected_text.split()
    matcher = SequenceMatcher(None, original_text.lower().split(), corrected_text.lower().split())
    for opcode, original_start, original_end, corrected_start, corrected_end in matcher.get_opcodes():
        spans = [
            ("gone", original_words[original_start:original_end]),
            ("new", corrected_words[corrected_start:corrected_end]),
        ]
        for change_type, words in (
            [("kept", original_words[original_start:original_end])] if opcode == "equal" else spans
        ):
            if words:
                yield change_type, " ".join(words)
