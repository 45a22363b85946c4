"""Proxies for remote models. Each method returns a `RemoteCall` that the scheduler awaits."""

import pickle
import zlib
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Any, Self, cast

from voice_tutor.assessment.pipeline import Assessor
from voice_tutor.cluster.client import ClusterClient
from voice_tutor.cluster.protocol import DeploymentSpec, ModelRequest
from voice_tutor.config import Settings
from voice_tutor.domain.lesson import LessonDefinition
from voice_tutor.inference.scheduler import Priority, RemoteCall
from voice_tutor.session.speech_engines import SpeechEngines
from voice_tutor.speech.tts.role_voice import RoleVoiceLoader

# Only these settings go to replicas, which must not receive the LLM API key.
REPLICA_SETTING_NAMES = {"whisper", "voice", "role_voice", "chinese_voice", "compute", "kiosk"}


@dataclass(frozen=True)
class _RemoteModel:
    client: ClusterClient
    model: Any

    def bind_learner(self, name: str) -> Self:
        return replace(self, model=(self.model[0], name))

    def __getattr__(self, method: str) -> Any:
        def call_remote(*arguments: Any) -> RemoteCall:
            return RemoteCall(
                lambda priority: self.client.call_model(ModelRequest(self.model, method, arguments, priority))
            )

        return call_remote


def _make_completed_future(value: Any) -> Future[Any]:
    future: Future[Any] = Future()
    future.set_result(value)
    return future


class _RemoteRoleVoice(RoleVoiceLoader):
    """Each replica loads the voice itself, and answers None until it has."""

    def __init__(self, client: ClusterClient) -> None:
        self.future = _make_completed_future(_RemoteModel(client, "role_voice"))

    def preload_voice(self) -> None:
        """Do nothing, because replicas preload the voice at their own startup."""


class Cluster:
    def __init__(self, address: str, settings: Settings) -> None:
        replica_settings = Settings(**{name: getattr(settings, name) for name in REPLICA_SETTING_NAMES})
        self.client = ClusterClient(DeploymentSpec(address, replica_settings, [], settings.kiosk.replicas))
        self._is_running = False
        recognizers, synthesizer, chinese_synthesizer = (
            _RemoteModel(self.client, name) for name in ("recognisers", "voice", "chinese_voice")
        )
        self.engines = SpeechEngines(
            _make_completed_future(recognizers),
            _make_completed_future((synthesizer, settings.chinese_voice and chinese_synthesizer)),
            None if settings.get_role_voice() == settings.voice else _RemoteRoleVoice(self.client),
        )

    def create_remote_assessor(self, lesson: LessonDefinition) -> Assessor:
        """Each request includes `lesson` (about 25 kB), so that any replica can serve it."""
        serialized_lesson = zlib.compress(pickle.dumps(lesson))
        if not self._is_running:
            self.client.deployment.serialized_lessons.append(serialized_lesson)
        return cast(Assessor, _RemoteModel(self.client, (serialized_lesson, "")))

    async def maintain_connection(self) -> None:
        self._is_running = True
        await self.client.maintain_connection(ModelRequest("voice", "synthesize_text", ("Ready.",), Priority.REPLY))
