"""Input latency of `Microphone`, with a fake PortAudio module."""

import asyncio
from types import SimpleNamespace

import pytest

from voice_tutor.terminal import audio_devices


@pytest.mark.fast
def test_microphone_uses_device_latency_and_doubles_it_after_overflows(monkeypatch):
    streams = []

    def open_stream(rate, **options):
        streams.append(SimpleNamespace(samplerate=rate, start=int, close=int, **options))
        return streams[-1]

    device = {"default_samplerate": 44100, "max_input_channels": 1}
    portaudio = SimpleNamespace(
        query_devices=lambda *_: device | {"default_low_input_latency": 0.09},
        InputStream=open_stream,
        PortAudioError=OSError,
    )
    monkeypatch.setattr(audio_devices, "import_sounddevice", lambda: portaudio)

    async def simulate_overflows():
        (microphone := audio_devices.Microphone(None)).open()
        microphone.enlarge_buffer()
        for _ in range(audio_devices.MAX_OVERFLOW_COUNT):
            streams[0].callback([], 0, None, SimpleNamespace(input_overflow=True))
        microphone.enlarge_buffer()
        microphone.close()

    asyncio.run(simulate_overflows())
    assert [stream.latency for stream in streams] == [0.09, 0.18]
