"""Defines the `doctor` command."""

from typing import Annotated

import typer

from voice_tutor.cli import options


def run_doctor(
    download: Annotated[bool, typer.Option("--download", help="Fetch missing models.")] = False,
    microphone: options.Microphone = None,
    speaker: options.Speaker = None,
) -> None:
    """Check the sound devices, the microphone's level, the models and the data."""
    from voice_tutor.cli.diagnostics import run_diagnostics

    is_healthy = True
    for result in run_diagnostics(download, microphone, speaker):
        is_healthy &= result.status != "FIX"
        print(f"{result.status:<5}{result.text}".replace("\n", "\n     "), flush=True)
    raise typer.Exit(0 if is_healthy else 1)
