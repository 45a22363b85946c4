"""Defines the `check` command."""

from pathlib import Path
from typing import Annotated

import typer

from voice_tutor.cli import options


def run_check(
    files: Annotated[
        list[Path] | None, typer.Argument(help="Recordings. Left out, each line of input is judged.")
    ] = None,
    as_json: options.Json = False,
    question: Annotated[str, typer.Option(metavar="TEXT", help="What was being answered.")] = "",
    whisper: options.Whisper = None,
    compute: options.Compute = None,
) -> None:
    """Judge the English of sentences or recordings. Stores nothing."""
    from voice_tutor.cli.check_runner import check_inputs
    from voice_tutor.config import load_settings

    settings = load_settings(whisper=whisper, compute=compute)
    raise typer.Exit(0 if check_inputs(files or [], question, as_json, settings) else 1)
