"""Reads single key presses from the terminal without blocking or line buffering."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

if sys.platform == "win32":
    import msvcrt

    @contextmanager
    def _open_terminal_keyboard() -> Iterator[Callable[[], str]]:
        yield _poll_key

    def _poll_key() -> str:
        # An arrow key is a prefix plus a letter. Read both, so the letter triggers no command.
        key = msvcrt.getwch() if msvcrt.kbhit() else ""
        return key + msvcrt.getwch() if key in ("\0", "\xe0") else key

else:
    import select
    import termios
    import tty

    @contextmanager
    def _open_terminal_keyboard() -> Iterator[Callable[[], str]]:
        saved_attributes = termios.tcgetattr(0)
        tty.setcbreak(0)
        try:
            yield _poll_key
        finally:
            termios.tcsetattr(0, termios.TCSAFLUSH, saved_attributes)

    def _poll_key() -> str:
        # An arrow key is an escape sequence. Read all of it, so its letter triggers no command.
        return os.read(0, 32).decode(errors="ignore") if select.select([0], [], [], 0)[0] else ""


@contextmanager
def open_keyboard() -> Iterator[Callable[[], str]]:
    """Yield a non-blocking function that returns the pending key press, or "" if there is none."""
    if sys.stdin and sys.stdin.isatty():
        with _open_terminal_keyboard() as poll_key:
            yield poll_key
    else:
        yield lambda: ""
