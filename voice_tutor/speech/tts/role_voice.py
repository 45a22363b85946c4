"""Downloads and loads the role's voice in the background, on first need."""

import threading
from concurrent.futures import Future
from contextlib import suppress
from functools import cached_property

from voice_tutor.errors import UserError
from voice_tutor.inference.model_store import ModelStore
from voice_tutor.speech.tts.piper import PiperSynthesizer, is_voice_on_disk, resolve_voice_path


class RoleVoiceLoader:
    def __init__(self, store: ModelStore, voice: str) -> None:
        self._store, self._voice = store, voice

    @cached_property
    def future(self) -> Future[PiperSynthesizer | None]:
        """The first access starts loading. The result is None if the voice cannot be downloaded or loaded."""
        future: Future[PiperSynthesizer | None] = Future()
        future.set_running_or_notify_cancel()
        # A daemon thread, so that a download does not block the process's exit. The next run resumes it.
        threading.Thread(target=self._load_voice, args=[future], daemon=True).start()
        return future

    def get_synthesizer(self) -> PiperSynthesizer | None:
        """Start loading if necessary, and return None unless it has succeeded. Does not block."""
        return self.future.result() if self.future.done() else None

    def preload_voice(self) -> None:
        """Block until the voice is loaded, unless it needs a download."""
        if is_voice_on_disk(self._store, self._voice):
            self.future.result()

    def _load_voice(self, future: Future[PiperSynthesizer | None]) -> None:
        synthesizer = None
        try:
            with suppress(UserError):
                synthesizer = PiperSynthesizer(resolve_voice_path(self._store, self._voice))
        finally:
            future.set_result(synthesizer)
