"""PortAudio input and output at each device's native sample rate. Callbacks only copy buffers."""

import asyncio
import sys
import time
from collections import deque
from contextlib import suppress
from typing import Any

import numpy as np
import soxr

from voice_tutor.errors import UserError
from voice_tutor.speech.audio import FRAME_S, FRAME_SAMPLES, SAMPLE_RATE, Audio, Samples, make_silence

DeviceSelector = str | int | None
BLOCK_S = 0.01
INPUT_LATENCY_S = 0.01
OUTPUT_LATENCY_S = 0.03
MAX_OVERFLOW_COUNT = 10
MAX_INPUT_LATENCY_S = 0.2
MAX_QUEUED_S = 0.6  # covers the decoding time of one turn


class AudioDeviceError(UserError):
    pass


def import_sounddevice() -> Any:
    try:
        import sounddevice
    except OSError as error:
        hint = "sudo apt install libportaudio2" if sys.platform == "linux" else "reinstall sounddevice"
        raise AudioDeviceError(f"The sound library PortAudio is missing.\nTo fix it: {hint}") from error
    return sounddevice


def rescan_devices() -> None:
    """Reinitialize PortAudio, which enumerates devices only at startup. No stream may be open."""
    sounddevice = import_sounddevice()
    with suppress(sounddevice.PortAudioError):
        sounddevice._terminate()
    with suppress(sounddevice.PortAudioError):
        sounddevice._initialize()


def _resolve_device_index(direction: str, selector: str) -> int | str:
    """Return the index of the device matching `selector`, or `selector` itself if none matches.

    Exact names take precedence, then the first match: Windows lists a device once per host API.
    """
    if selector.isdecimal():
        return int(selector)
    devices = [device for device in import_sounddevice().query_devices() if device[f"max_{direction}_channels"]]
    devices.sort(key=lambda device: device["name"].lower() != selector.lower())
    return next((device["index"] for device in devices if selector.lower() in device["name"].lower()), selector)


def _open_stream(direction: str, selector: DeviceSelector, latency_s: float, **options: Any) -> Any:
    sounddevice = import_sounddevice()
    device_type = "microphone" if direction == "input" else "speaker"
    try:
        device = _resolve_device_index(direction, selector) if isinstance(selector, str) else selector
        device_info = sounddevice.query_devices(device, direction)
        sample_rate, max_channels = int(device_info["default_samplerate"]), device_info[f"max_{direction}_channels"]
        # Windows MME drops samples if `latency_s` is below its default low latency of 90 ms.
        latency_s = max(latency_s, device_info[f"default_low_{direction}_latency"])
        options |= {"blocksize": round(sample_rate * BLOCK_S), "dtype": "float32", "latency": latency_s}
        stream_class = sounddevice.InputStream if direction == "input" else sounddevice.OutputStream
        for channels in 1, min(2, max_channels):
            with suppress(sounddevice.PortAudioError):
                return stream_class(sample_rate, device=device, channels=channels, **options)
        return stream_class(sample_rate, device=device, channels=max_channels, **options)
    except (sounddevice.PortAudioError, ValueError) as error:
        message = (
            f"No usable {device_type} was found" if selector is None else f"Cannot use the {device_type} '{selector}'"
        )
        raise AudioDeviceError(
            f"{message} ({str(error).splitlines()[0]}).\n"
            f"Plug one in, or pick one from `voice-tutor doctor` with --{device_type}."
        ) from error


def _start_stream(stream: Any) -> None:
    try:
        stream.start()
    except import_sounddevice().PortAudioError as error:
        stream.close()
        raise AudioDeviceError(f"The sound device would not start ({error}).\nIs it in use?") from error


class Microphone:
    def __init__(self, selector: DeviceSelector) -> None:
        self._selector = selector
        self._stream: Any = None
        self._latency_s, self.overflow_count = INPUT_LATENCY_S, 0

    def enlarge_buffer(self) -> None:
        """Double the input latency and reopen the stream after `MAX_OVERFLOW_COUNT` overflows."""
        if self.overflow_count >= MAX_OVERFLOW_COUNT and self._latency_s < MAX_INPUT_LATENCY_S:
            self._latency_s = min(2 * max(self._stream.latency, self._latency_s), MAX_INPUT_LATENCY_S)
            self.close()
            self.open()

    def open(self) -> None:
        self.overflow_count = 0
        loop = asyncio.get_running_loop()
        blocks: asyncio.Queue[Samples] = asyncio.Queue()

        def on_input_block(block: Samples, _count: int, _time: object, status: Any) -> None:
            self.overflow_count += bool(status.input_overflow)
            loop.call_soon_threadsafe(blocks.put_nowait, block.copy())

        self._stream = _open_stream("input", self._selector, self._latency_s, callback=on_input_block)
        self._blocks, self._pending_samples = blocks, make_silence(0)
        self._resampler = soxr.ResampleStream(self._stream.samplerate, SAMPLE_RATE, 1, quality="LQ")
        _start_stream(self._stream)

    async def read_frame(self) -> Samples:
        while len(self._pending_samples) < FRAME_SAMPLES:
            mono = (await self._blocks.get()).mean(axis=1)
            self._pending_samples = np.concatenate([self._pending_samples, self._resampler.resample_chunk(mono)])
        frame, self._pending_samples = self._pending_samples[:FRAME_SAMPLES], self._pending_samples[FRAME_SAMPLES:]
        return frame

    def discard_backlog(self) -> None:
        while not self._blocks.empty():
            self._blocks.get_nowait()

    def close(self) -> None:
        if self._stream:
            self._stream.close()
            self._stream = None
            del self._resampler  # soxr prints leak warnings for a resampler alive at exit


class Loudspeaker:
    """Output stream that stays open between turns, playing silence, to avoid startup latency."""

    def __init__(self, selector: DeviceSelector) -> None:
        self._selector = selector
        self._stream: Any = None
        self._queue: deque[Samples] = deque()

    def open(self) -> None:
        self._stream = _open_stream("output", self._selector, OUTPUT_LATENCY_S, callback=self._fill_output_block)
        _start_stream(self._stream)

    @property
    def is_active(self) -> bool:
        return bool(self._stream and self._stream.active)

    @property
    def latency_s(self) -> float:
        return float(self._stream.latency) if self._stream else 0.0

    @property
    def sample_rate(self) -> int:
        return int(self._stream.samplerate)

    @property
    def queued_s(self) -> float:
        return sum(map(len, self._queue.copy())) / self.sample_rate

    def play_audio(self, audio: Audio) -> None:
        if self._stream:
            self._queue.append(audio.resample_to(self.sample_rate))

    def stop_playback(self) -> None:
        self._queue = deque()  # not clear(): the callback may be reading the old deque

    def close(self) -> None:
        if self._stream:
            self._stream.close()
            self._stream = None

    def _fill_output_block(self, block: Samples, *_: object) -> None:
        queue, offset = self._queue, 0
        while queue and offset < len(block):
            samples = queue.popleft()
            sample_count = min(len(samples), len(block) - offset)
            block[offset : offset + sample_count] = samples[:sample_count, None]
            offset += sample_count
            if sample_count < len(samples):
                queue.appendleft(samples[sample_count:])
        block[offset:] = 0


class ThrottledPlayer:
    """Plays audio generated faster than real time. `write` blocks while over `MAX_QUEUED_S`."""

    def __init__(self, selector: DeviceSelector) -> None:
        self._speaker = Loudspeaker(selector)
        self._speaker.open()
        self._resampler = soxr.ResampleStream(SAMPLE_RATE, self._speaker.sample_rate, 1)

    def write(self, samples: Samples) -> None:
        self._speaker.play_audio(Audio(self._resampler.resample_chunk(samples), self._speaker.sample_rate))
        self._wait_for_drain(MAX_QUEUED_S)

    def close(self) -> None:
        self._wait_for_drain(0)
        self._speaker.close()

    def _wait_for_drain(self, max_queued_s: float) -> None:
        while self._speaker.is_active and self._speaker.queued_s > max_queued_s:
            time.sleep(FRAME_S)
