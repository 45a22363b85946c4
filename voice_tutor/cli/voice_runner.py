"""Runs spoken lessons with input from the microphone, audio files or the demo learner."""

import asyncio
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from rich.console import Console

from voice_tutor.cli.lesson_runner import LessonRequest, open_lesson_runner
from voice_tutor.errors import UserError
from voice_tutor.reports.output_files import replace_atomically
from voice_tutor.session import recorded_audio
from voice_tutor.session.lesson import LessonSession, SessionObserver
from voice_tutor.session.speech_engines import SpeechModels, tune_interpreter_for_real_time
from voice_tutor.speech.audio import AudioWriter, Samples, read_audio
from voice_tutor.speech.vad.personal_vad import VoiceProfile
from voice_tutor.terminal import demo
from voice_tutor.terminal.audio_devices import AudioDeviceError, ThrottledPlayer
from voice_tutor.terminal.keyboard import open_keyboard
from voice_tutor.terminal.live_audio import LiveAudioLoop
from voice_tutor.terminal.live_view import LiveView
from voice_tutor.terminal.transcript_view import TranscriptView


def _create_view(request: LessonRequest, is_real_time: bool, has_keyboard: bool = False) -> SessionObserver:
    console = Console(highlight=False)
    view = TranscriptView(console)
    if is_real_time and console.is_terminal and not console.is_dumb_terminal:
        view = LiveView(console, has_keyboard, has_keyboard and request.settings.push_to_talk)
    view.should_hide_scene_text = request.is_text_hidden
    return view


def run_live_lessons(request: LessonRequest) -> None:
    settings, has_keyboard = request.settings, bool(sys.stdin and sys.stdin.isatty())
    if settings.push_to_talk and not has_keyboard:
        raise UserError("Push-to-talk needs a keyboard. Run it in a terminal, or add --hands-free.")

    async def run_sessions() -> None:
        with open_lesson_runner(request) as lesson_runner:
            audio_loop = LiveAudioLoop(settings.microphone, settings.speaker)
            audio_loop.check_devices()
            speech_models, voice_profile = SpeechModels(settings), VoiceProfile()
            if lesson_runner.is_recording:
                retention_days = f"{settings.recording_days:g}"
                print(f"Your answers are recorded, and kept on this machine for {retention_days} days.")
            with open_keyboard() as poll_key:
                for session in lesson_runner.iter_sessions(_create_view(request, True, has_keyboard)):
                    with speech_models.create_voice_session(
                        session, audio_loop.speaker, voice_profile
                    ) as voice_session:
                        tune_interpreter_for_real_time()
                        await audio_loop.run_session(voice_session, poll_key)

    asyncio.run(run_sessions())


def run_lessons_from_files(request: LessonRequest, paths: list[Path], audio_out: Path | None) -> None:
    if audio_out and audio_out.resolve() in (path.resolve() for path in paths):
        raise UserError(f"--audio-out would overwrite the answer {audio_out}. Give it another name.")
    clips: Iterator[Samples] = iter([read_audio(path) for path in paths])
    _run_recorded_lessons(request, lambda _: next(clips, None), audio_out, should_play=False)


def run_demo_lesson(request: LessonRequest, audio_out: Path | None) -> None:
    learner = demo.SyntheticLearner((request.scene_id or "").strip().lower())
    request = replace(request, seed=demo.SEED, learner_name="demo")
    _run_recorded_lessons(request, learner.get_next_answer, audio_out, should_play=not audio_out)


def _run_recorded_lessons(
    request: LessonRequest,
    get_answer: Callable[[LessonSession], Samples | None],
    audio_out: Path | None,
    should_play: bool,
) -> None:
    with ExitStack() as stack:
        lesson_runner = stack.enter_context(open_lesson_runner(request))
        output: AudioWriter | ThrottledPlayer | None = None
        if audio_out:
            output = AudioWriter(stack.enter_context(replace_atomically(audio_out)))
        speech_models, voice_profile = SpeechModels(request.settings), VoiceProfile()
        if should_play:
            if role_voice := speech_models.engines.role_voice:
                role_voice.get_synthesizer()  # starts loading, since a reply plays only once all of it is synthesized
            with suppress(AudioDeviceError):
                output = ThrottledPlayer(request.settings.speaker)
        if output:
            stack.callback(output.close)

        async def run_sessions() -> None:
            for session in lesson_runner.iter_sessions(_create_view(request, isinstance(output, ThrottledPlayer))):
                with speech_models.create_voice_session(session, voice_profile=voice_profile) as voice_session:
                    await recorded_audio.run_recorded_session(
                        voice_session, partial(get_answer, session), output.write if output else None
                    )

        with suppress(KeyboardInterrupt):  # keep the partial `audio_out` file
            asyncio.run(run_sessions())
