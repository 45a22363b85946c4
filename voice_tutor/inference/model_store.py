"""The model cache: downloads each model on first use, and works offline after that."""

import json
import shutil
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import TypedDict

from voice_tutor.errors import UserError

MANIFEST_FILENAME = "receipt.json"


class FileDigest(TypedDict):
    size: int
    sha256: str


@dataclass(frozen=True)
class ModelSource:
    repo: str
    revision: str
    files: dict[str, FileDigest]  # by path in the repository
    licence: str
    megabytes: int
    convert: str = ""
    edition: int = 1  # increment when a converter changes, to invalidate cached models

    @property
    def version_id(self) -> str:
        return f"{self.revision}/{self.edition}"


@cache
def load_model_sources() -> dict[str, ModelSource]:
    entries = tomllib.loads((files("voice_tutor.models") / "models.toml").read_text("utf-8"))
    return {name: ModelSource(**fields) for name, fields in entries.items()}


class ModelStore:
    def __init__(self, root: Path, is_quiet: bool = False) -> None:
        """If `is_quiet`, a download prints nothing."""
        self.root, self._is_quiet = root, is_quiet

    def has_model(self, name: str) -> bool:
        """Check version and file sizes. The manifest is written last, to detect partial copies."""
        directory, source = self.root / name, load_model_sources()[name]
        try:
            manifest = json.loads((directory / MANIFEST_FILENAME).read_bytes())
            published_sizes = {Path(file).name: digest["size"] for file, digest in source.files.items()}
            sizes = manifest["sizes"] if source.convert else published_sizes
            return manifest["stamp"] == source.version_id and all(
                (directory / file).stat().st_size == size for file, size in sizes.items()
            )
        except OSError, ValueError, KeyError:
            return False

    def ensure_model(self, name: str) -> Path:
        """Return the directory of the model `name`, downloading the model if necessary."""
        if not self.has_model(name):
            from filelock import FileLock

            try:
                self.root.mkdir(parents=True, exist_ok=True)
                with FileLock(self.root / f"{name}.lock"):
                    if not self.has_model(name):  # another process may have downloaded it
                        self._download_model(name)
            except OSError as error:
                raise UserError(
                    f"Cannot save the model '{name}' in {self.root}: {error.strerror or error}.\n"
                    "Free some space there, or set VOICE_TUTOR_MODELS to another folder."
                ) from error
        return self.root / name

    def _download_model(self, name: str) -> None:
        from voice_tutor.inference.download import download_file

        source, target, staging = load_model_sources()[name], self.root / name, self.root / f"{name}.partial"
        if not self._is_quiet:
            print(f"Downloading {name} ({source.megabytes} MB), needed only once.", file=sys.stderr)
        for file, digest in source.files.items():
            url_path = f"{source.repo}/resolve/{source.revision}/{file}"
            download_file(url_path, staging / file, **digest, is_quiet=self._is_quiet)
        shutil.rmtree(target, ignore_errors=True)
        target.mkdir()
        if source.convert:
            _convert_model(source.convert, staging, target)
        else:
            for file in source.files:
                (staging / file).replace(target / Path(file).name)
        sizes = {path.name: path.stat().st_size for path in target.iterdir()}
        (target / MANIFEST_FILENAME).write_text(json.dumps({"stamp": source.version_id, "sizes": sizes}))
        shutil.rmtree(staging)


def _convert_model(converter_name: str, staging: Path, target: Path) -> None:
    """Run the converter in a subprocess, so that its memory is released afterwards."""
    command = [sys.executable, "-m", "voice_tutor.inference.export", converter_name]
    command += [str(staging), str(target)]
    process = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
    if process.returncode:
        shutil.rmtree(staging)
        cause = process.stderr.strip().rpartition("\n")[2] or "it ran out of memory"
        raise UserError(f"Cannot convert '{target.name}': {cause}\nRun again to fetch it anew.")
