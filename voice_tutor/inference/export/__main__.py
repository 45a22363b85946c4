"""Runs one model converter. Arguments: converter name, source directory, target directory."""

import sys
from importlib import import_module
from pathlib import Path

converter_name, source, target = sys.argv[1:]
import_module(f"{__package__}.{converter_name}").convert_model(Path(source), Path(target))
