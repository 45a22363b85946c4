"""Defines the `placement` command."""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit

from voice_tutor.cli import options, practice
from voice_tutor.errors import UserError

MAX_TRANSCRIPT_BYTES = 1_000_000


def run_placement(
    files: Annotated[list[Path] | None, Argument(help="Rate these transcripts instead, one answer a line.")] = None,
    as_json: options.Json = False,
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
    """Estimate your level in a short interview."""
    if files and (learner or events or audio_in or audio_out):
        raise UserError("--learner, --events, --audio-in and --audio-out are for the interview, which takes no FILE.")
    if files:
        raise Exit(0 if _rate_transcripts(files, as_json) else 1)
    if as_json:
        raise UserError("--json rates transcripts. Give at least one FILE, with one answer a line.")
    from voice_tutor.cli.lesson_runner import LessonRequest
    from voice_tutor.config import load_settings
    from voice_tutor.domain.talk import TalkRequest

    settings, talk = load_settings(**locals()), TalkRequest(is_placement=True)
    request = LessonRequest(settings, None, learner, events, seed, fresh, is_continuous=keep_going, talk=talk)
    practice.run_lessons(request, text, audio_in, audio_out)


def _rate_transcripts(paths: list[Path], as_json: bool) -> bool:
    """Print one result for each of `paths`, in order. Return False if any could not be rated."""
    from voice_tutor.assessment.placement import rate_answers
    from voice_tutor.nlp.level.estimator import estimate_level

    is_all_rated = True
    for path in paths:
        try:
            estimate = estimate_level(answers := _read_answers(path))
            if not estimate.word_count:
                raise UserError(f"{path} has no English words to rate.")
        except UserError as error:
            print(error, file=sys.stderr)
            is_all_rated = False
            if as_json:
                print(json.dumps({"level": None, "score": None}))
            continue
        if as_json:
            print(json.dumps({"level": estimate.level, "score": round(estimate.score, 2)}))
            continue
        low, high = estimate.score_range
        print(f"{path}: {estimate.level}, score {estimate.score:.1f} of 9 ({max(low, 1):.1f} to {min(high, 9):.1f})")
        if estimate.has_enough_words:
            print("\n".join(f"  {text.en}" for text in rate_answers(answers, "en").texts[1:]))
        else:
            print(f"  Too few words for a reliable estimate: {estimate.word_count}.")
    return is_all_rated


def _read_answers(path: Path) -> list[str]:
    from voice_tutor.content.encoding import OFFICE_FILE_SIGNATURES, decode_text

    try:
        with path.open("rb") as file:
            raw = file.read(MAX_TRANSCRIPT_BYTES + 1)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    if len(raw) > MAX_TRANSCRIPT_BYTES:
        raise UserError(f"{path} is over {MAX_TRANSCRIPT_BYTES:,} bytes. Give one learner's transcript in each file.")
    if raw.startswith(OFFICE_FILE_SIGNATURES) or (text := decode_text(raw)) is None or "\0" in text:
        raise UserError(f"{path} is not plain text. Save it as UTF-8, with one answer a line.")
    return text.splitlines()
