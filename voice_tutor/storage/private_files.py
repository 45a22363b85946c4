"""Writes files that hold secrets."""

import os
from pathlib import Path
from tempfile import NamedTemporaryFile


def write_private_file(path: Path, text: str) -> None:
    """Replace `path` atomically with `text`. The file has mode 0600 from its creation."""
    with NamedTemporaryFile("w", encoding="utf-8", dir=path.parent, prefix=".", delete_on_close=False) as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
        file.close()
        Path(file.name).replace(path)
