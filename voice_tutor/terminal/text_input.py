"""Drives a `LessonSession` from text input, one answer per line."""

import asyncio
import io
import time
from codecs import BOM_UTF16_BE
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, TextIO

from voice_tutor.content.encoding import detect_encoding, strip_invisible
from voice_tutor.errors import UserError
from voice_tutor.session.lesson import LessonSession
from voice_tutor.session.text import LINE_TOO_LONG_MESSAGE, MAX_LINE_LENGTH, process_typed_answer

DECODE_ERROR_MESSAGE = "That line has characters that cannot be read. Save or send it as UTF-8."


def read_input_lines(source: TextIO) -> Iterator[str | UserError]:
    _apply_detected_encoding(source)
    while line := source.readline(MAX_LINE_LENGTH + 1):
        if len(line.rstrip("\n")) > MAX_LINE_LENGTH:
            yield UserError(LINE_TOO_LONG_MESSAGE)
            while line and not line.endswith("\n"):
                line = source.readline(1 << 16)
        else:
            yield (UserError(DECODE_ERROR_MESSAGE) if "\ufffd" in line else strip_invisible(line).strip())


def _apply_detected_encoding(source: TextIO) -> None:
    """Detect the encoding from buffered lines only, since a piped writer may await each reply."""
    if not isinstance(source, io.TextIOWrapper) or source.isatty():
        return
    if isinstance(source.buffer, io.BufferedReader):
        prefix_bytes = source.buffer.peek()
        if len(prefix_bytes) >= MAX_LINE_LENGTH:  # may end inside a multibyte character
            prefix_bytes = prefix_bytes.rpartition(b"\n")[0].removesuffix(b"\0" * (prefix_bytes[:2] == BOM_UTF16_BE))
        source.reconfigure(encoding=detect_encoding(prefix_bytes), errors="replace")


def run_text_session(
    session: LessonSession,
    answers: Iterator[str | UserError],
    run_coroutine: Callable[[Coroutine[Any, Any, Any]], Any] = asyncio.run,
) -> None:
    """Run `session` on `answers`, reading outside the event loop so that Ctrl-C can interrupt."""
    start_s = time.monotonic()
    session.commit_turn(session.propose_turn(session.opening_event, 0.0))
    while not session.state.has_ended:
        session.notify_listening(time.monotonic() - start_s)
        try:
            line = next(answers)
        except StopIteration:
            return
        if isinstance(line, UserError):
            session.send_notice(str(line))
        elif line:
            turn_result = run_coroutine(process_typed_answer(session, line, lambda: time.monotonic() - start_s))
            run_coroutine(session.summarize_errors(turn_result))
