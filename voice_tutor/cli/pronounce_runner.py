"""Implements `pronounce`: parses its inputs and scores each recording against its text."""

import csv
import json
import re
import sys
from contextlib import suppress
from pathlib import Path

from rich.console import Console
from rich.text import Text

from voice_tutor.config import get_models_directory
from voice_tutor.content.encoding import OFFICE_FILE_SIGNATURES, decode_text, unquote_path
from voice_tutor.content.toml_files import load_prompt_file
from voice_tutor.domain.pronunciation_advice import build_advice
from voice_tutor.domain.speech_metrics import PronunciationResult
from voice_tutor.errors import UserError
from voice_tutor.inference.model_store import ModelStore
from voice_tutor.nlp.text.normalization import is_chinese, normalize_unicode
from voice_tutor.speech.asr.ctc import CtcEmissions
from voice_tutor.speech.asr.wav2vec2 import Wav2Vec2Model
from voice_tutor.speech.audio import MAX_RECORDING_S, Samples, read_audio
from voice_tutor.speech.pronunciation.scorer import build_emissions, score_pronunciation, split_pronounceable_words
from voice_tutor.speech.vad.segmenter import extract_speech

MAX_TEXT_LENGTH = 1000
MAX_MANIFEST_BYTES = 10_000_000
PATH_HEADER_PATTERN = re.compile(r"(?i)(audio|wav|sound|recording|file|path|name|录音|音频|文件名?|路径|[ _])+")
TEXT_HEADER_PATTERN = re.compile(r"(?i)text|sentence|transcript|say|句子|文本|内容")
AUDIO_SUFFIX_PATTERN = re.compile(r"(?i)\.(wav|mp3|m4a|ogg|opus|flac|aac|webm|wma|amr|aiff?)\b")


def validate_input(recording_path: Path, text: str) -> tuple[Path, str]:
    if not recording_path.is_file():
        raise UserError(f"There is no file {recording_path}. Check the path.")
    return recording_path, _validate_sentence(text, "--say")


def _validate_sentence(text: str, location: str) -> str:
    if len(text) > MAX_TEXT_LENGTH:
        raise UserError(f"{location} is over {MAX_TEXT_LENGTH} characters. Score a sentence at a time.")
    if is_chinese(text) or not split_pronounceable_words(normalize_unicode(text)):
        raise UserError(f"{location} needs a sentence in English alone.")
    return normalize_unicode(text)


def parse_manifest(path: Path) -> list[tuple[Path, str]]:
    """Parse a TSV or CSV manifest with an optional header into (recording path, text) pairs."""
    with path.open("rb") as file:
        if len(raw_bytes := file.read(MAX_MANIFEST_BYTES + 1)) > MAX_MANIFEST_BYTES:
            raise UserError(f"{path} is over 10 MB. Split it.")
    if raw_bytes.startswith(OFFICE_FILE_SIGNATURES) or (text := decode_text(raw_bytes)) is None:
        raise UserError(f"{path} is not a text file that can be read. Save the list as tab-separated UTF-8.")
    inputs: list[tuple[Path, str]] = []
    path_index, text_index, column_count, unresolved_location = 0, 1, 2, ""
    for line_number, line in enumerate(text.splitlines(), start=1):
        if not line.strip(" \t,;\xa0\u3000"):
            continue
        location = f"Line {line_number} of {path}"
        separator, cells = _split_row(line[: 10 * MAX_TEXT_LENGTH])
        if not (inputs or AUDIO_SUFFIX_PATTERN.search(line) or _resolve_recording_path(cells[0], path)):
            if (
                path_header_index := _find_column_index(PATH_HEADER_PATTERN, _mask_speaker_name_header(cells))
            ) is not None:
                text_header_index = _find_column_index(TEXT_HEADER_PATTERN, cells)
                path_index = path_header_index
                text_index = path_header_index + 1 if text_header_index is None else text_header_index
                column_count, unresolved_location = len(cells), ""
            elif "\t" in line.strip():  # an error unless a header row follows
                unresolved_location = unresolved_location or location
            continue
        if unresolved_location:
            raise UserError(f"{unresolved_location} names no recording. Mend its path, or take the line out.")
        if len(cells) <= max(path_index, text_index) or not cells[path_index].strip():
            raise UserError(f"{location} needs a path, a tab, then the sentence.")
        # Cells beyond `column_count` come from separators inside the sentence: rejoin them.
        extra_cell_count = 0 if separator == "\t" else max(0, len(cells) - column_count)
        cells[text_index : text_index + extra_cell_count + 1] = [
            separator.join(cells[text_index : text_index + extra_cell_count + 1]).rstrip(separator)
        ]
        recording_path = _resolve_recording_path(cells[path_index], path) or path.parent / cells[path_index].strip()
        inputs.append((recording_path, _validate_sentence(cells[text_index], location)))
    if not inputs:
        raise UserError(f"{path} lists no recordings. Each line needs a path, a tab and a sentence.")
    return inputs


def _split_row(line: str) -> tuple[str, list[str]]:
    """Return (separator, cells). Prefer a tab, then the delimiter after the filename, then any."""
    suffix_match = AUDIO_SUFFIX_PATTERN.search(line)
    delimiters = re.findall("[,;，；]", line[suffix_match.end() if suffix_match else 0 :] + line)
    separator = "\t" if "\t" in line or not delimiters else delimiters[0]
    return separator, next(csv.reader([line], delimiter=separator))


def _mask_speaker_name_header(headers: list[str]) -> list[str]:
    """Blank out "Name" if another header is a path column, since it then names the speaker."""
    masked_headers = ["" if header.strip().lower() == "name" else header for header in headers]
    return headers if _find_column_index(PATH_HEADER_PATTERN, masked_headers) is None else masked_headers


def _find_column_index(header_pattern: re.Pattern[str], cells: list[str]) -> int | None:
    return next((index for index, cell in enumerate(cells) if header_pattern.fullmatch(cell.strip())), None)


def _resolve_recording_path(name: str, manifest_path: Path) -> Path | None:
    """Find `name` in the working directory, then beside `manifest_path`. Accepts backslashes."""
    recording_path = Path(unquote_path(name).replace("\\", "/").replace("\xa0", " "))
    with suppress(OSError):  # e.g. a title line that exceeds the filename length limit
        return next(
            (candidate for candidate in (recording_path, manifest_path.parent / recording_path) if candidate.is_file()),
            None,
        )
    return None


def compute_speech_emissions(acoustic_model: Wav2Vec2Model, samples: Samples) -> CtcEmissions | None:
    speech_samples = extract_speech(samples)
    return build_emissions(*acoustic_model.compute_emissions(speech_samples)) if len(speech_samples) else None


def score_recordings(inputs: list[tuple[Path, str]], as_json: bool) -> bool:
    """Print one result per input, in order. Return False if any recording was unreadable."""
    acoustic_model, is_all_readable = Wav2Vec2Model(ModelStore(get_models_directory()).ensure_model("acoustic")), True
    console = Console(highlight=False, soft_wrap=True)
    for path, text in inputs:
        try:
            result = score_pronunciation(
                compute_speech_emissions(acoustic_model, read_audio(path, MAX_RECORDING_S)), text
            )
        except UserError as error:
            print(error, file=sys.stderr)
            is_all_readable, result = False, score_pronunciation(None, text)
        if as_json:
            print(json.dumps(result.to_json()), flush=True)
        else:
            _print_result(console, result, text)
    return is_all_readable


def _print_result(console: Console, result: PronunciationResult, text: str) -> None:
    if not result.is_attempt:
        console.print(Text.assemble(("not heard  ", "yellow"), text))
        return
    console.print(Text.assemble((f"{result.score:<11}", "bold"), text))
    if result.other_words:
        console.print(Text.assemble(f"{'':<11}", ("not in the sentence: ", "yellow"), ", ".join(result.other_words)))
    for word in (word for word in result.words if word.flagged):
        advice = build_advice(word, load_prompt_file("phrases"), load_prompt_file("zh"))
        tip = f"  {advice.english} {advice.native}" if advice else ""
        console.print(Text.assemble(f"{'':<11}", (f"{word.word}: {word.score}", "red"), tip))
        if advice and advice.minimal_pairs:
            console.print(Text.assemble(f"{'':<11}Compare: ", (advice.minimal_pairs, "green")))
