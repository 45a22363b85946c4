"""Implements `check`: grammar assessment of lines on stdin or of audio files."""

import json
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.text import Text

from voice_tutor.assessment.acoustic_verification import VerificationResult, verify_grammar
from voice_tutor.assessment.utterance import Utterance
from voice_tutor.bootstrap import load_text_models
from voice_tutor.config import Settings, get_models_directory
from voice_tutor.content.toml_files import load_prompt_file
from voice_tutor.errors import UserError
from voice_tutor.inference.model_store import ModelStore
from voice_tutor.nlp.text.normalization import normalize_unicode
from voice_tutor.reports.diff import render_corrections
from voice_tutor.session.text import MAX_LINE_LENGTH
from voice_tutor.terminal import text_input


def check_inputs(files: list[Path], question: str, as_json: bool, settings: Settings) -> bool:
    """Print one result per input, in order. Return False if any input was unreadable."""
    if missing_path := next((path for path in files if not path.exists()), None):
        raise UserError(f"There is no file {missing_path}. To check text, give it on standard input.")
    if len(question) > MAX_LINE_LENGTH:
        raise UserError(f"--question is over {MAX_LINE_LENGTH} characters. Give just the question.")
    store = ModelStore(get_models_directory())
    models = load_text_models()
    correct_text = partial(models.corrector.correct_text, question=normalize_unicode(question))
    printer, is_all_readable = ResultPrinter(), True
    for utterance in _transcribe_recordings(files, settings, store) if files else _read_stdin_utterances():
        if isinstance(utterance, UserError):
            print(utterance, file=sys.stderr)
            is_all_readable, verdict = False, VerificationResult.without_errors("unsure", "")
        else:
            verdict = verify_grammar(
                replace(utterance, text=normalize_unicode(utterance.text)), correct_text, models.language_model
            )
        (printer.print_json if as_json else printer.print_text)(verdict)
    return is_all_readable


def _read_stdin_utterances() -> Iterator[Utterance | UserError]:
    for line_number, line in enumerate(text_input.read_input_lines(sys.stdin), start=1):
        yield (UserError(f"Line {line_number}: {line}") if isinstance(line, UserError) else Utterance(line))


def _transcribe_recordings(files: list[Path], settings: Settings, store: ModelStore) -> Iterator[Utterance | UserError]:
    from voice_tutor.session.recognition import Recognizers
    from voice_tutor.speech.audio import MAX_RECORDING_S, read_audio

    recognizers = Recognizers.from_store(store, settings.whisper, settings.compute)
    for path in files:
        try:
            yield recognizers.recognize_recording(read_audio(path, MAX_RECORDING_S))
        except UserError as error:
            yield error


class ResultPrinter:
    def __init__(self) -> None:
        self._console = Console(highlight=False, soft_wrap=True)

    def print_json(self, result: VerificationResult) -> None:
        correction = result.correction
        errors = [
            error.to_json()
            | {"start": error.start, "end": error.end, "pattern": error.explanation.pattern}
            | {"explanation": error.explanation.en, "explanation_zh": error.explanation.zh}
            for error in correction.verbatim_errors
        ]
        fields = {
            "text": result.text,
            "verdict": result.status,
            "corrected": correction.corrected_text if errors else result.text,
        }
        print(json.dumps({**fields, "errors": errors, "muddled": correction.is_uncorrectable}), flush=True)

    def print_text(self, result: VerificationResult) -> None:
        style, errors = {"ok": "green", "error": "red", "unsure": "yellow"}[result.status], result.correction.errors
        diff = render_corrections(self._console, result.correction.fluent.text if errors else result.text, errors)
        self._console.print(Text.assemble((f"{result.status:<8}", style), diff))
        explanations = [text for error in errors for text in (error.explanation.en, error.explanation.zh)]
        if result.correction.is_uncorrectable:
            explanations = [load_prompt_file("phrases")["explain_muddle"][0], load_prompt_file("zh")["explain_muddle"]]
        for explanation in dict.fromkeys(explanations):
            self._console.print(Text(f"{'':<8}{explanation}", "dim"))
