"""Defines the `pronounce` command."""

from pathlib import Path
from typing import Annotated

import typer

from voice_tutor.cli import options
from voice_tutor.errors import UserError


def run_pronounce(
    recording_path: Annotated[Path | None, typer.Argument(metavar="file", help="The recording.")] = None,
    expected_text: Annotated[str | None, typer.Option("--say", metavar="TEXT", help="What it should say.")] = None,
    manifest_path: Annotated[
        Path | None, typer.Option("--list", metavar="FILE", help="Lines of path<TAB>text.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Score the pronunciation of known sentences. Stores nothing."""
    if manifest_path and not recording_path and expected_text is None:
        from voice_tutor.cli.pronounce_runner import parse_manifest, score_recordings

        inputs = parse_manifest(manifest_path)
    elif recording_path and expected_text is not None and not manifest_path:
        from voice_tutor.cli.pronounce_runner import score_recordings, validate_input

        inputs = [validate_input(recording_path, expected_text)]
    else:
        raise UserError('Give either --say "TEXT" and a recording, or --list FILE.')
    raise typer.Exit(0 if score_recordings(inputs, as_json) else 1)
