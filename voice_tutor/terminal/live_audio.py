"""Drives a `VoiceSession` in real time from the microphone, speaker and keyboard."""

import asyncio
import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from voice_tutor.domain.events import Command
from voice_tutor.session.voice import VoiceSession
from voice_tutor.speech.audio import FRAME_S, Samples
from voice_tutor.terminal.audio_devices import AudioDeviceError, DeviceSelector, Loudspeaker, Microphone, rescan_devices

KEY_BINDINGS: dict[str, Command] = {
    "a": "again",
    "s": "slower",
    "f": "faster",
    "h": "help",
    "m": "meaning",
    "n": "skip",
    "x": "withdraw",
    "p": "pause",
    "q": "stop",
}
DEVICE_TIMEOUT_S = 2.0
RECONNECT_INTERVAL_S = 1.0
STREAM_WARM_UP_S = 0.4  # Bluetooth devices drop the start of a new stream


class LiveAudioLoop:
    def __init__(self, microphone: DeviceSelector, speaker: DeviceSelector) -> None:
        self.microphone, self.speaker = Microphone(microphone), Loudspeaker(speaker)
        self._is_warmed_up = False

    def open(self) -> None:
        try:
            self.microphone.open()
            self.speaker.open()
        except AudioDeviceError:
            self.close()
            raise

    def check_devices(self) -> None:
        """Open and close both streams. Left open, model loading would starve their callbacks."""
        self.open()
        self.close()

    def close(self) -> None:
        self.microphone.close()
        self.speaker.close()

    async def run_session(self, voice_session: VoiceSession, poll_key: Callable[[], str]) -> None:
        with closing(self), _suppress_driver_stderr():
            self.open()
            voice_session.prefetch_opening()
            for _ in range(round(STREAM_WARM_UP_S / FRAME_S)):
                if (frame := await self._read_frame()) is None:
                    break
                voice_session.update_noise_floor(frame)
            self.microphone.discard_backlog()
            voice_session.start_lesson(warm_up=not self._is_warmed_up)
            self._is_warmed_up = True
            await self._process_frames(voice_session, poll_key)
        await voice_session.session.wait_for_verifications()

    async def _read_frame(self) -> Samples | None:
        """Return the next frame, or None after `DEVICE_TIMEOUT_S` or if the speaker is inactive."""
        with suppress(TimeoutError):
            async with asyncio.timeout(DEVICE_TIMEOUT_S):
                return await self.microphone.read_frame() if self.speaker.is_active else None
        return None

    async def _process_frames(self, voice_session: VoiceSession, poll_key: Callable[[], str]) -> None:
        while not voice_session.is_finished:
            if (frame := await self._read_frame()) is None:
                await self._reconnect_devices(voice_session)
                continue
            voice_session.process_frame(frame)
            if not (voice_session.has_uncommitted_input or voice_session.is_tutor_speaking):
                with suppress(AudioDeviceError):  # the next read times out and reconnects
                    self.microphone.enlarge_buffer()
            if key := poll_key().lower():
                _handle_key(key, voice_session)

    async def _reconnect_devices(self, voice_session: VoiceSession) -> None:
        voice_session.stop_turn()
        voice_session.session.send_notice(
            "The microphone or speaker has gone. Your lesson is saved: plug it back in to go on."
        )
        while not voice_session.is_finished:
            self.close()
            await asyncio.sleep(RECONNECT_INTERVAL_S)
            rescan_devices()
            with suppress(AudioDeviceError):
                self.open()
            if await self._read_frame() is None:
                continue
            voice_session.session.send_notice("The sound is back.")
            voice_session.start_lesson()
            return


@contextmanager
def _suppress_driver_stderr() -> Iterator[None]:
    """Discard terminal stderr, where ALSA's underrun messages would corrupt the live view."""
    saved_stderr_fd = os.dup(2)
    if os.isatty(2):
        with Path(os.devnull).open("w") as null_device:
            os.dup2(null_device.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(saved_stderr_fd, 2)
        os.close(saved_stderr_fd)


def _handle_key(key: str, voice_session: VoiceSession) -> None:
    if voice_session.session.state.has_ended:
        voice_session.stop_turn()
    elif voice_session.session.state.mode == "paused":
        voice_session.submit_command("stop" if key == "q" else "resume")
    elif key in KEY_BINDINGS:
        voice_session.submit_command(KEY_BINDINGS[key])
    elif key in (" ", "\n", "\r") and voice_session.push_to_talk:
        voice_session.toggle_talk_key()
