"""Sends and receives JSON messages and PCM audio over a WebSocket. See docs/kiosk.md."""

import asyncio
import json
import struct
import time
from concurrent.futures import Future
from contextlib import suppress
from typing import Annotated, Any, Literal

import numpy as np
import soxr
from pydantic import Field, TypeAdapter
from starlette.websockets import WebSocket, WebSocketDisconnect

from voice_tutor.content.topics import MAX_SUBJECT_LENGTH
from voice_tutor.dialogue.daily_practice import PartType
from voice_tutor.domain.events import Command
from voice_tutor.domain.scene import StrictModel
from voice_tutor.domain.talk import CorrectionTiming
from voice_tutor.speech.audio import FRAME_SAMPLES, SAMPLE_RATE, Audio, Samples, encode_pcm, make_silence

MAX_QUEUED_MESSAGES = 500  # a client with a longer backlog is disconnected
SAVE_TIMEOUT_S = 2  # after this, a turn is sent unconfirmed
MAX_AUDIO_BURST_S = 5.0
MAX_CLOCK_RATIO = 1.05


class TalkOptions(StrictModel):
    subject: Annotated[str, Field(max_length=MAX_SUBJECT_LENGTH)] = ""
    corrections: CorrectionTiming | None = None
    is_placement: bool = False


class PracticeOptions(StrictModel):
    part: PartType | None = None  # the earliest part to run; None starts or resumes the practice


class StartMessage(StrictModel):
    type: Literal["start"]
    scene: Annotated[str, Field(max_length=200)] | None = None  # None starts a review
    talk: TalkOptions | None = None  # starts a free conversation instead
    practice: PracticeOptions | None = None  # starts a part of today's practice instead
    is_word_drill: bool = False  # drill the last summary's practice words instead
    is_shadowing: bool = False  # shadow the lines of the last ended scene instead
    sample_rate: Annotated[int, Field(ge=8000, le=192_000)] | None = None  # Hz; None in text mode
    is_audio_enabled: bool = True  # whether a text lesson's replies are synthesized
    is_resuming: bool = False
    should_restart: bool = False  # discard the scene's checkpoint


class AnswerMessage(StrictModel):
    type: Literal["answer"]
    text: str


class CommandMessage(StrictModel):
    type: Literal["command"]
    command: Command


class SuspendInputMessage(StrictModel):
    type: Literal["suspend_input"]
    is_suspended: bool
    stop_playback: bool = False


ClientMessage = StartMessage | AnswerMessage | CommandMessage | SuspendInputMessage
_MESSAGE_ADAPTER: TypeAdapter[ClientMessage] = TypeAdapter(Annotated[ClientMessage, Field(discriminator="type")])


type UnconfirmedTurn = tuple[dict[str, Any], Future[str]]  # a message and the write that confirms it


class WebSocketTransport:
    """Queues outgoing messages. Also implements the lesson's audio output protocol."""

    latency_s = 0.12

    def __init__(self, socket: WebSocket, address: str) -> None:
        self._socket, self.address = socket, address
        self._send_queue: asyncio.Queue[str | bytes | UnconfirmedTurn | None] = asyncio.Queue()
        self._overdue_save: Future[str] | None = None
        self._has_played = False

    def send_message(self, message: dict[str, Any]) -> None:
        self._enqueue_message(json.dumps(message))

    def send_committed_turn(self, message: dict[str, Any], save: Future[str] | None) -> None:
        """Send `message` with "is_final" once `save` succeeds, or "is_save_unconfirmed" on its timeout or warning."""
        self._enqueue_message((message, save) if save else json.dumps(message | {"is_final": True}))

    async def _confirm_turn(self, message: dict[str, Any], save: Future[str]) -> str:
        is_writer_blocked = self._overdue_save and not self._overdue_save.done()
        if not (save.done() or is_writer_blocked):
            await asyncio.wait([asyncio.wrap_future(save)], timeout=SAVE_TIMEOUT_S)
        self._overdue_save = None if save.done() else save
        is_stored = save.done() and not (save.exception() or save.result())  # the result is a warning
        return json.dumps(message | {"is_final" if is_stored else "is_save_unconfirmed": True})

    def play_audio(self, audio: Audio) -> None:
        if len(audio.samples):
            self._has_played = True
            self._enqueue_message(struct.pack("<I", audio.sample_rate) + encode_pcm(audio.samples))

    def stop_playback(self) -> None:
        if self._has_played:
            self._has_played = False
            self.send_message({"type": "stop_playback"})

    def close(self) -> None:
        self._send_queue.put_nowait(None)

    def _enqueue_message(self, data: str | bytes | UnconfirmedTurn) -> None:
        if self._send_queue.qsize() <= MAX_QUEUED_MESSAGES:
            self._send_queue.put_nowait(data if self._send_queue.qsize() < MAX_QUEUED_MESSAGES else None)

    async def run_send_loop(self) -> None:
        with suppress(WebSocketDisconnect, RuntimeError):  # the client closed the socket
            while (data := await self._send_queue.get()) is not None:
                if isinstance(data, tuple):
                    data = await self._confirm_turn(*data)
                payload_key = "text" if isinstance(data, str) else "bytes"
                await self._socket.send({"type": "websocket.send", payload_key: data})
            await self._socket.close()

    async def receive_message(self, timeout_s: float | None = None) -> ClientMessage | bytes:
        """Raise `WebSocketDisconnect` on close, or after `timeout_s` without a message."""
        try:
            async with asyncio.timeout(timeout_s):
                message = await self._socket.receive()
        except TimeoutError:
            raise WebSocketDisconnect from None
        if message["type"] == "websocket.disconnect":
            raise WebSocketDisconnect(message["code"])
        if (text := message.get("text")) is None:
            return bytes(message["bytes"])
        return _MESSAGE_ADAPTER.validate_json(text)


class PcmDecoder:
    """Converts 16-bit PCM at the browser's `sample_rate` to frames at the internal rate."""

    def __init__(self, sample_rate: int) -> None:
        self._sample_rate = sample_rate
        self._resampler = soxr.ResampleStream(sample_rate, SAMPLE_RATE, 1, quality="LQ")
        self._buffer, self._budget_s, self._refilled_at = make_silence(0), MAX_AUDIO_BURST_S, time.monotonic()

    def decode_frames(self, pcm: bytes) -> Samples:
        """Return complete frames. A token bucket drops `pcm` that outpaces real time."""
        now, sample_count = time.monotonic(), len(pcm) // 2
        self._budget_s = min(self._budget_s + (now - self._refilled_at) * MAX_CLOCK_RATIO, MAX_AUDIO_BURST_S)
        self._refilled_at = now
        if sample_count / self._sample_rate <= self._budget_s:
            self._budget_s -= sample_count / self._sample_rate
            samples = np.frombuffer(pcm, "<i2", sample_count).astype(np.float32) / np.float32(32768)
            self._buffer = np.concatenate([self._buffer, self._resampler.resample_chunk(samples)])
        aligned_length = len(self._buffer) // FRAME_SAMPLES * FRAME_SAMPLES
        aligned_samples, self._buffer = self._buffer[:aligned_length], self._buffer[aligned_length:]
        return aligned_samples.reshape(-1, FRAME_SAMPLES)
