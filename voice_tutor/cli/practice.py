"""Defines the `today`, `practice`, `talk` and `review` commands."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from voice_tutor.cli import options
from voice_tutor.errors import UserError

if TYPE_CHECKING:
    from voice_tutor.cli.lesson_runner import LessonRequest


def run_today(
    learner: options.Learner = None,
    events: options.Events = None,
    seed: options.Seed = None,
    fresh: options.Fresh = False,
    keep_going: options.KeepGoing = False,
    text: options.TextMode = False,
    audio_in: options.AudioIn = None,
    audio_out: options.AudioOut = None,
    push_to_talk: options.PushToTalk = None,
    microphone: options.Microphone = None,
    speaker: options.Speaker = None,
    whisper: options.Whisper = None,
    voice: options.Voice = None,
    compute: options.Compute = None,
) -> None:
    """Hold today's practice: a review, a scene and a talk."""
    from voice_tutor.cli.lesson_runner import LessonRequest
    from voice_tutor.config import load_settings

    settings = load_settings(**locals())
    request = LessonRequest(settings, None, learner, events, seed, fresh, is_continuous=keep_going, is_daily=True)
    run_lessons(request, text, audio_in, audio_out)


def run_practice(
    scene: Annotated[str | None, Argument(help="Left out, it is chosen by voice.")] = None,
    about: Annotated[str | None, Option(metavar="TEXT", help="Have the language model write the scene.")] = None,
    shadow: Annotated[bool, Option("--shadow", help="Afterwards, repeat the scene's lines.")] = False,
    hide_text: Annotated[bool, Option("--hide-text", help="Print a line only if you ask for it again.")] = False,
    learner: options.Learner = None,
    events: options.Events = None,
    seed: options.Seed = None,
    fresh: options.Fresh = False,
    keep_going: options.KeepGoing = False,
    text: options.TextMode = False,
    audio_in: options.AudioIn = None,
    audio_out: options.AudioOut = None,
    push_to_talk: options.PushToTalk = None,
    microphone: options.Microphone = None,
    speaker: options.Speaker = None,
    whisper: options.Whisper = None,
    voice: options.Voice = None,
    compute: options.Compute = None,
) -> None:
    """Hold one lesson."""
    from voice_tutor.authoring.learner_drafts import normalize_description
    from voice_tutor.cli.lesson_runner import LessonRequest
    from voice_tutor.config import load_settings

    if scene is not None and about is not None:
        raise UserError("Give a scene or --about, but not both. Put quotes round the text of --about.")
    if text and (shadow or hide_text):
        raise UserError("--shadow and --hide-text are for a spoken lesson. Leave out --text.")
    settings, description = load_settings(**locals()), None if about is None else normalize_description(about)
    request = LessonRequest(
        settings, scene, learner, events, seed, fresh, is_continuous=keep_going, scene_description=description
    )
    run_lessons(replace(request, should_shadow=shadow, is_text_hidden=hide_text), text, audio_in, audio_out)


def run_talk(
    topic: Annotated[str, Argument(help="Any subject. Left out, the tutor picks one.")] = "",
    learner: options.Learner = None,
    events: options.Events = None,
    minutes: Annotated[float | None, Option(min=0.01, max=240, metavar="N", help="End then. Default: 10.")] = None,
    corrections: Annotated[Literal["now", "end"] | None, Option(help="As you go (default), or at the end.")] = None,
    list_topics: Annotated[bool, Option("--topics", help="List the topics, and exit.")] = False,
    seed: options.Seed = None,
    fresh: options.Fresh = False,
    keep_going: options.KeepGoing = False,
    text: options.TextMode = False,
    audio_in: options.AudioIn = None,
    audio_out: options.AudioOut = None,
    push_to_talk: options.PushToTalk = None,
    microphone: options.Microphone = None,
    speaker: options.Speaker = None,
    whisper: options.Whisper = None,
    voice: options.Voice = None,
    compute: options.Compute = None,
) -> None:
    """Hold a free conversation."""
    from voice_tutor.config import load_settings
    from voice_tutor.content.topics import load_topics, normalize_subject
    from voice_tutor.domain.talk import TalkRequest

    if list_topics:
        print("\n".join(f"{key:18}{item.title.en}  {item.title.native}" for key, item in load_topics().items()))
        return
    from voice_tutor.cli.lesson_runner import LessonRequest

    settings = load_settings(**locals())
    if minutes:
        settings = settings.model_copy(update={"lesson": settings.lesson.model_copy(update={"talk_s": 60 * minutes})})
    talk = TalkRequest(normalize_subject(topic), corrections)
    request = LessonRequest(settings, None, learner, events, seed, fresh, is_continuous=keep_going, talk=talk)
    run_lessons(request, text, audio_in, audio_out)


def run_review(
    learner: options.Learner = None,
    events: options.Events = None,
    text: options.TextMode = False,
    audio_in: options.AudioIn = None,
    audio_out: options.AudioOut = None,
    push_to_talk: options.PushToTalk = None,
    microphone: options.Microphone = None,
    speaker: options.Speaker = None,
    whisper: options.Whisper = None,
    voice: options.Voice = None,
    compute: options.Compute = None,
) -> None:
    """Mend your own past sentences, those that are due."""
    from voice_tutor.cli.lesson_runner import LessonRequest
    from voice_tutor.config import load_settings

    request = LessonRequest(load_settings(**locals()), learner_name=learner, events_path=events, is_review=True)
    run_lessons(request, text, audio_in, audio_out)


def run_lessons(
    request: LessonRequest, is_text_mode: bool, audio_in: list[Path] | None, audio_out: Path | None
) -> None:
    from voice_tutor.cli.lesson_runner import NoReviewDueError, run_text_lessons

    if is_text_mode and audio_in:
        raise UserError("--text and --audio-in are two ways to answer. Give only one.")
    if audio_out and not audio_in:
        raise UserError("--audio-out records a lesson held from files. Give --audio-in too.")
    audio_paths = [path.resolve() for path in [*(audio_in or []), audio_out] if path]
    if request.events_path and request.events_path.resolve() in audio_paths:
        raise UserError(f"--events would overwrite the audio {request.events_path}. Give it another name.")
    try:
        with suppress(KeyboardInterrupt):
            if is_text_mode:
                run_text_lessons(request)
                return
            from voice_tutor.cli.voice_runner import run_lessons_from_files, run_live_lessons

            if audio_in:
                run_lessons_from_files(request, audio_in, audio_out)
            else:
                run_live_lessons(request)
    except NoReviewDueError as error:
        print(error)
