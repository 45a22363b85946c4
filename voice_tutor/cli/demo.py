"""Defines the `demo` command."""

from contextlib import suppress
from typing import Annotated

from typer import Argument

from voice_tutor.cli import options


def run_demo(
    scene: Annotated[str, Argument()] = "hotel",
    audio_out: options.AudioOut = None,
    events: options.Events = None,
    speaker: options.Speaker = None,
    whisper: options.Whisper = None,
    voice: options.Voice = None,
    compute: options.Compute = None,
) -> None:
    """Watch a whole lesson with a synthetic learner. Needs no microphone."""
    from voice_tutor.cli.lesson_runner import LessonRequest
    from voice_tutor.cli.voice_runner import run_demo_lesson
    from voice_tutor.config import load_settings

    settings = load_settings(speaker=speaker, whisper=whisper, voice=voice, compute=compute)
    with suppress(KeyboardInterrupt):
        run_demo_lesson(LessonRequest(settings, scene, events_path=events, is_persistent=False), audio_out)
