"""Reads hand-edited TOML files, repairing common encoding and punctuation errors."""

import re
import tomllib
import unicodedata
from contextlib import suppress
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from voice_tutor.content.encoding import OFFICE_FILE_SIGNATURES, decode_text
from voice_tutor.errors import UserError

MAX_FILE_BYTES = 1_000_000
TOML_FILENAME_PATTERN = re.compile(r"([^.~].*?)\.toml(?:\.txt)?", re.IGNORECASE)  # Notepad adds .txt
# Matches tokens to repair. Valid strings and comments match first, as `kept`, and are unchanged.
_REPAIR_PATTERN = re.compile(
    r'''(?P<kept>"""[\s\S]*?"""|"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|#.*)'''
    r"""|[“”＂"](?P<curly>(?:[^“”＂"\n]|“[^“”"\n]*”)*)[“”＂"](?=\s*(?:[,，、\]］】}｝#＃=＝。]|$))"""
    r"""|[‘’](?P<single>[^"\n]*?)[‘’](?=\s*(?:[,，、]\s*(?:[‘’]|$)|[\]］】}｝#＃]|$))"""
    r"|[！-～\u3000【】。、]|\b(?:True|False|TRUE|FALSE)\b",
    re.MULTILINE,
)
_PUNCTUATION_REPLACEMENTS = {"【": "[", "】": "]", "。": "", "、": ","}
# Matches paths such as "D:\new\tom.onnx", where TOML would parse \n and \t as escapes.
_WINDOWS_PATH_PATTERN = re.compile(
    r"""^([ \t]*\w+[ \t]*[=＝][ \t]*)["“”]{1,2}([^"“”\n]*\.onnx)["“”]{1,2}""", re.MULTILINE
)
_SYNTAX_ERROR_HINTS = {
    "Cannot overwrite|Cannot declare|Cannot mutate|Duplicate": (
        "this is given twice. In a scene, each step needs its own [[steps]] line"
    ),
    "Illegal character|Unterminated": 'a text is not closed. End it with " on the same line',
    "Unescaped|Invalid hex": "a text has a backslash. Write it twice, or take it out",
    "Unclosed array": "a list is broken here or above. Put commas between its texts, and ] last",
    "Unclosed inline": "a { … } is broken. Keep it on one line, with commas between its parts",
    "Invalid value": "a text needs double quotes round it, and a list [ ]",
    "Expected '='|Invalid statement|Invalid initial": (
        'this is not of the form key = "text". A note needs a # before it'
    ),
    "Expected ']": "a heading is not closed. End it with as many ] as it has [",
    "Expected newline": ("something follows the value. Put several texts in [ ], and use ' for quotes inside a text"),
}


def read_text(file: Traversable) -> str:
    try:
        with file.open("rb") as stream:
            raw_bytes = stream.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UserError(f"Cannot read {file}: {error.strerror}.") from error
    if len(raw_bytes) > MAX_FILE_BYTES:
        raise UserError(f"{file} is over 1 MB. Make it smaller.")
    if raw_bytes.startswith(OFFICE_FILE_SIGNATURES) or (text := decode_text(raw_bytes)) is None:
        raise UserError(f"{file} is not plain text that can be read. Save it again as text, in UTF-8.")
    return re.sub(r"\r\n?", "\n", text).replace("\N{NO-BREAK SPACE}", " ")


def parse_toml(text: str, source: object) -> dict[str, Any]:
    text = _WINDOWS_PATH_PATTERN.sub(_escape_windows_path, text)
    with suppress(tomllib.TOMLDecodeError, RecursionError):
        return tomllib.loads(text)
    try:
        return tomllib.loads(_REPAIR_PATTERN.sub(_repair_token, text))
    except RecursionError as error:
        raise UserError(f"{source} has far too many brackets in a row.") from error
    except tomllib.TOMLDecodeError as error:
        line_match = re.search(r"at line (\d+)", str(error))
        line_number = line_match[1] if line_match else len(text.rstrip().splitlines())
        hints = (hint for pattern, hint in _SYNTAX_ERROR_HINTS.items() if re.match(pattern, str(error)))
        raise UserError(f"{source}, line {line_number}: {next(hints, error)}.") from error


def repair_toml(text: str) -> str:
    """Return `text` with the punctuation repairs that `parse_toml` makes, or unchanged if it is valid."""
    with suppress(tomllib.TOMLDecodeError, RecursionError):
        tomllib.loads(text)
        return text
    return _REPAIR_PATTERN.sub(_repair_token, text)


def _repair_token(match: re.Match[str]) -> str:
    """Convert curly quotes, full-width punctuation and capitalized booleans to valid TOML."""
    if (quoted_text := match["curly"] if match["single"] is None else match["single"]) is not None:
        return f'"{quoted_text}"'
    if match["kept"]:
        return match["kept"]
    token = match[0].lower() if match[0].isascii() else match[0]
    return _PUNCTUATION_REPLACEMENTS.get(token, unicodedata.normalize("NFKC", token))


def _escape_windows_path(match: re.Match[str]) -> str:
    key, path = match.groups()
    is_escaped = "\\" not in path.replace("\\\\", "")
    return key + '"' + (path if is_escaped else path.replace("\\", "\\\\")) + '"'


def get_file_id(file: Path) -> str | None:
    match = TOML_FILENAME_PATTERN.fullmatch(file.name)
    return match[1].strip().lower() if match else None


def list_toml_files(directory: Path | None) -> dict[str, Path]:
    """Map file IDs to paths. If "a.toml" and "a.toml.txt" both exist, use the newer one."""
    sorted_files = sorted(directory.glob("*"), key=lambda file: get_file_version(file)[1] or ()) if directory else []
    return {file_id: file for file in sorted_files if (file_id := get_file_id(file))}


def read_toml(file: Traversable) -> dict[str, Any]:
    return parse_toml(read_text(file), file)


def validate_model[Model: BaseModel](model: type[Model], data: dict[str, Any], source: object) -> Model:
    """Validate `data`, or raise `UserError` naming `source` and the first invalid key."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        first_error = error.errors()[0]
        key_path = ".".join(map(str, first_error["loc"]))
        is_unknown_key = first_error["type"] == "extra_forbidden"
        cause = "there is no such key; check its spelling" if is_unknown_key else first_error["msg"]
        cause = cause.removeprefix("Value error, ")
        raise UserError(f"{source}: {f'{key_path}: ' if key_path else ''}{cause}.") from error


@cache
def load_prompt_file(name: str) -> dict[str, Any]:
    """Return the parsed prompts/`name`.toml. The result is cached: do not mutate it."""
    return tomllib.loads((files("voice_tutor.prompts") / f"{name}.toml").read_text("utf-8"))


def get_file_version(file: Traversable) -> tuple[Path, tuple[int, int] | None]:
    """Return a cache key of the path and its (mtime, size), which is None if `stat` fails."""
    path = Path(str(file))
    with suppress(OSError):
        return path, (path.stat().st_mtime_ns, path.stat().st_size)
    return path, None
