"""Length-prefixed pickle messages on the private pipe between the kiosk and the Ray driver."""

import asyncio
import pickle
import struct
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, Literal

from voice_tutor.config import Settings
from voice_tutor.inference.scheduler import Priority

_LENGTH_PREFIX = struct.Struct("<I")


@dataclass(frozen=True)
class DeploymentSpec:
    address: str
    settings: Settings
    serialized_lessons: list[bytes]  # replicas build assessors for these at startup
    replica_count: int | None

    @property
    def model_fingerprint(self) -> str:
        settings = self.settings
        model_settings = settings.whisper, settings.voice, settings.role_voice, settings.chinese_voice, settings.compute
        return repr((version("voice-tutor"), settings.kiosk.replica_cores, model_settings))


@dataclass(frozen=True)
class ModelRequest:
    # A tuple selects an assessor: (serialized lesson, learner name).
    model: Literal["recognisers", "voice", "role_voice", "chinese_voice"] | tuple[bytes, str]
    method: str
    arguments: tuple[Any, ...]
    priority: Priority


@dataclass(frozen=True)
class ModelResponse:
    value: Any
    error: Exception | None
    is_overloaded: bool  # of the replica that responded


def encode_message(message: object) -> bytes:
    payload = pickle.dumps(message)
    return _LENGTH_PREFIX.pack(len(payload)) + payload


async def read_message(pipe: asyncio.StreamReader) -> Any:
    [length] = _LENGTH_PREFIX.unpack(await pipe.readexactly(_LENGTH_PREFIX.size))
    return pickle.loads(await pipe.readexactly(length))
