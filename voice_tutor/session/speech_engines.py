"""Loads the ASR and TTS models once and shares them between voice sessions."""

import gc
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Self

from voice_tutor.config import Settings, get_models_directory
from voice_tutor.errors import UserError
from voice_tutor.inference.model_store import ModelStore
from voice_tutor.inference.scheduler import get_scheduler
from voice_tutor.session.lesson import LessonSession
from voice_tutor.session.playback import AudioOutput, PlaybackQueue
from voice_tutor.session.recognition import RecognitionService, Recognizers
from voice_tutor.session.voice import VoiceSession
from voice_tutor.speech.tts.piper import PiperSynthesizer, resolve_voice_path
from voice_tutor.speech.tts.role_voice import RoleVoiceLoader
from voice_tutor.speech.tts.synthesis import CachedSynthesizer
from voice_tutor.speech.vad.personal_vad import VoiceProfile


@dataclass(frozen=True)
class SpeechEngines:
    recognizers: Future[Recognizers]
    synthesizers: Future[tuple[PiperSynthesizer, PiperSynthesizer | None]]  # the coach's, Chinese
    role_voice: RoleVoiceLoader | None  # None if the role has the coach's voice

    @classmethod
    def start_loading(cls, settings: Settings) -> Self:
        """Download any missing models, then load them in background threads. The role's voice waits for first need."""
        if (role_voice := settings.get_role_voice()).endswith(".onnx") and not Path(role_voice).expanduser().is_file():
            raise UserError(f"There is no voice file {role_voice}. Check the setting role_voice.")
        store, executor = ModelStore(get_models_directory()), ThreadPoolExecutor(2)
        for name in settings.get_required_models(include_optional=False):
            store.ensure_model(name)  # sequential, so that progress bars do not interleave
        english_path, chinese_path = resolve_voice_path(store, settings.voice), settings.chinese_voice
        synthesizers = executor.submit(
            lambda: (
                PiperSynthesizer(english_path),
                PiperSynthesizer(chinese_path.expanduser()) if chinese_path else None,
            )
        )
        recognizers = executor.submit(Recognizers.from_store, store, settings.whisper, settings.compute)
        recognizers.add_done_callback(lambda future: future.exception() or future.result().mandarin.start_download())
        loader = RoleVoiceLoader(ModelStore(store.root, is_quiet=True), role_voice)
        return cls(recognizers, synthesizers, None if role_voice == settings.voice else loader)

    def preload_role_voice(self) -> None:
        if self.role_voice:
            self.role_voice.preload_voice()


class SpeechModels:
    def __init__(self, settings: Settings, tts_cache_size: int = 150, engines: SpeechEngines | None = None) -> None:
        self._settings, self._scheduler, self._tts_cache_size = settings, get_scheduler(), tts_cache_size
        self.engines = engines or SpeechEngines.start_loading(settings)

    @property
    def recognizers(self) -> Recognizers:
        return self.engines.recognizers.result()

    @cached_property
    def synthesizer(self) -> CachedSynthesizer:
        synthesizers = self.engines.synthesizers.result()
        return CachedSynthesizer(self._scheduler, *synthesizers, self._tts_cache_size, self.engines.role_voice)

    def create_voice_session(
        self, session: LessonSession, speaker: AudioOutput | None = None, voice_profile: VoiceProfile | None = None
    ) -> VoiceSession:
        """Pass the same `voice_profile` for consecutive lessons of one learner."""
        playback = PlaybackQueue(self.synthesizer, speaker, session.learner_clips, session.lesson.has_role)
        push_to_talk = self._settings.push_to_talk and speaker is not None
        recognition_service = RecognitionService(self._scheduler, self.recognizers, session.assessor)
        return VoiceSession(
            session, recognition_service, playback, self._settings.timing, voice_profile or VoiceProfile(), push_to_talk
        )


def tune_interpreter_for_real_time() -> None:
    """Collect garbage now and shorten the GIL switch interval, to avoid audio dropouts later."""
    _freeze_gc_once()
    gc.collect()  # frees the previous lesson's assessor and audio
    sys.setswitchinterval(0.001)


@cache  # a second gc.freeze() would permanently retain the previous lesson's garbage
def _freeze_gc_once() -> None:
    gc.freeze()
