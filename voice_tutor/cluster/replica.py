"""A stateless Ray Serve replica that runs the same model classes as a standalone kiosk."""

import pickle
import zlib
from functools import lru_cache
from importlib import import_module
from typing import Any

from voice_tutor.assessment.pipeline import Assessor
from voice_tutor.bootstrap import load_text_models
from voice_tutor.cluster.protocol import DeploymentSpec, ModelRequest, ModelResponse
from voice_tutor.inference.scheduler import get_scheduler
from voice_tutor.session.factory import ASSESSOR_CACHE_SIZE, build_assessor
from voice_tutor.session.speech_engines import SpeechEngines


def _restrict_grpc_to_node_address() -> None:
    """Patch Serve, which binds each replica's gRPC port to all interfaces, with no setting."""
    serve: Any = import_module("ray.serve._private.replica")
    add_port, host = serve.add_port_to_grpc_server, import_module("ray.util").get_node_ip_address()
    address = f"[{host}]:0" if ":" in host else f"{host}:0"
    serve.add_port_to_grpc_server = lambda server, _: add_port(server, address)


class Replica:
    def __init__(self, deployment: DeploymentSpec) -> None:
        _restrict_grpc_to_node_address()
        self._scheduler, engines = get_scheduler(), SpeechEngines.start_loading(deployment.settings)
        self._scheduler.learner_count = 2  # any value over 1 enables overload detection
        self._text_models = load_text_models()
        self._get_assessor = lru_cache(2 * ASSESSOR_CACHE_SIZE)(self._build_assessor)
        for serialized_lesson in deployment.serialized_lessons:
            self._get_assessor(serialized_lesson).warm_up()
        synthesizer, chinese_synthesizer = engines.synthesizers.result()
        self._models = {"recognisers": engines.recognizers.result(), "voice": synthesizer}
        self._models["chinese_voice"] = chinese_synthesizer
        self._role_voice = engines.role_voice
        engines.preload_role_voice()
        engines.recognizers.result().warm_up()

    def _build_assessor(self, serialized_lesson: bytes) -> Assessor:
        return build_assessor(pickle.loads(zlib.decompress(serialized_lesson)), self._text_models)

    async def __call__(self, payload: bytes) -> bytes:
        """Return model exceptions in the response, so that only Ray failures are retried."""
        request, value, error = pickle.loads(payload), None, None
        try:
            value = await self._scheduler.run_job(request.priority, lambda: self._execute_request(request))
        except Exception as exception:
            error = exception
        return pickle.dumps(ModelResponse(value, error, self._scheduler.is_overloaded))

    def _execute_request(self, request: ModelRequest) -> Any:
        model: object
        if request.model == "role_voice":
            if not (model := self._role_voice and self._role_voice.get_synthesizer()):
                return None
        elif isinstance(request.model, str):
            model = self._models[request.model]
        else:
            model = self._get_assessor(request.model[0]).bind_learner(request.model[1])
        return getattr(model, request.method)(*request.arguments)
