"""Defines the Typer options shared by several commands."""

import sys
import unicodedata
from pathlib import Path
from typing import Annotated

from typer import Option

from voice_tutor.errors import UserError

Events = Annotated[Path | None, Option(metavar="FILE", help="Log the lesson as JSON lines.")]
AudioOut = Annotated[Path | None, Option(metavar="FILE", help="Record both voices to this file.")]
Json = Annotated[bool, Option("--json", help="Print only JSON.")]
Microphone = Annotated[str | None, Option(metavar="NAME", help="A name or number from `doctor`.")]
Speaker = Microphone
Whisper = Annotated[str | None, Option(metavar="SIZE", help="tiny, base (default) or small.")]
Voice = Annotated[str | None, Option(metavar="NAME", help="ljspeech (default), kristin, john or a Piper file.")]
Compute = Annotated[str | None, Option(metavar="WHERE", help="cpu (default), cuda or auto.")]
Learner = Annotated[
    str | None, Option(metavar="NAME", help="A name or student number. Default: whoever practised last.")
]
TextMode = Annotated[bool, Option("--text", help="Type the answers, one to a line.")]
AudioIn = Annotated[list[Path] | None, Option(metavar="FILE", help="Answer from files: repeat for each turn.")]
PushToTalk = Annotated[bool | None, Option("--push-to-talk/--hands-free", help="Space starts and ends each answer.")]
Seed = Annotated[int | None, Option(min=0, max=2**32, metavar="N", help="Fix the facts and wordings.")]
Fresh = Annotated[bool, Option("--fresh", help="Never resume a lesson.")]
KeepGoing = Annotated[bool, Option("--keep-going", help="After each lesson, ask what comes next.")]
Yes = Annotated[bool, Option("--yes", help="Do not ask first.")]


def require_confirmation(question: str, abort_message: str) -> None:
    """Prompt with `question`. Raise `UserError` with `abort_message` unless the answer is yes."""
    print(f"{question} [y/N] ", end="", flush=True)
    if unicodedata.normalize("NFKC", sys.stdin.readline()).strip().lower() not in ("y", "yes"):
        raise UserError(f"\n{abort_message} Answer y, or add --yes.")
