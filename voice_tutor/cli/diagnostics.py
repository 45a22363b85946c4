"""Implements `doctor`: checks of the audio devices, models, LLM endpoint and user data."""

import asyncio
import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from voice_tutor.bootstrap import create_llm_router
from voice_tutor.config import Settings, get_data_directory, get_database_path, get_models_directory, load_settings
from voice_tutor.content.scene_catalog import SceneCatalog
from voice_tutor.errors import UserError
from voice_tutor.inference.model_store import ModelStore, load_model_sources
from voice_tutor.speech.audio import FRAME_S, Samples, compute_level_db
from voice_tutor.storage.connection import open_database
from voice_tutor.terminal.audio_devices import AudioDeviceError, Loudspeaker, Microphone, import_sounddevice

RECORDING_DURATION_S = 3
MIN_SPEECH_LEVEL_DB = -45
MAX_NOISE_FLOOR_DB = -35
MAX_CLIPPED_FRACTION = 0.005


class CheckResult(NamedTuple):
    status: Literal["ok", "note", "FIX", ""]
    text: str


def run_diagnostics(should_download: bool, microphone: str | None, speaker: str | None) -> Iterator[CheckResult]:
    try:
        settings = load_settings(microphone=microphone, speaker=speaker)
    except UserError as error:
        yield CheckResult("FIX", str(error))
        settings = Settings(microphone=microphone, speaker=speaker)
    for results in (
        _check_audio_devices(settings),
        _check_models(settings, should_download),
        _check_llm(settings),
        _check_user_data(),
    ):
        try:
            yield from results
        except UserError as error:
            yield CheckResult("FIX", str(error))


def _check_audio_devices(settings: Settings) -> Iterator[CheckResult]:
    sounddevice = import_sounddevice()
    for device in sounddevice.query_devices():
        roles = [
            name + " (default)" * (device["index"] == default_index)
            for name, direction, default_index in zip(
                ("microphone", "speaker"), ("input", "output"), sounddevice.default.device, strict=True
            )
            if device[f"max_{direction}_channels"]
        ]
        sample_rate_label = f"{device['default_samplerate']:.0f} Hz"
        yield CheckResult("", f"Device {device['index']}: {device['name']}, {sample_rate_label}: {', '.join(roles)}")
    try:
        with closing(Loudspeaker(settings.speaker)) as loudspeaker:
            loudspeaker.open()
        yield CheckResult("ok", "The speaker opens.")
    except AudioDeviceError as error:
        yield CheckResult("FIX", str(error))
    yield check_input_level(asyncio.run(_record_frames(settings)))


async def _record_frames(settings: Settings) -> Samples:
    with closing(Microphone(settings.microphone)) as microphone:
        microphone.open()
        print(f"     Say a sentence now ({RECORDING_DURATION_S} seconds)...", flush=True)
        try:
            async with asyncio.timeout(2 * RECORDING_DURATION_S):
                return np.stack([await microphone.read_frame() for _ in range(int(RECORDING_DURATION_S / FRAME_S))])
        except TimeoutError as error:
            raise AudioDeviceError("The microphone sends nothing.\nPlug it in again.") from error


def check_input_level(frames: Samples) -> CheckResult:
    noise_floor_db, peak_db = np.quantile([compute_level_db(frame) for frame in frames], [0.1, 0.95])
    if not frames.any():
        permission_hint = " Allow your terminal to use it in the privacy settings." * (sys.platform != "linux")
        return CheckResult("FIX", f"The microphone gives only silence.\nUnmute it.{permission_hint}")
    if np.mean(np.abs(frames) > 0.99) > MAX_CLIPPED_FRACTION:
        return CheckResult("FIX", "The microphone is overloaded.\nTurn its input volume down.")
    message = f"The microphone's level is {peak_db:.0f} dBFS, and the room's {noise_floor_db:.0f}."
    if peak_db < MIN_SPEECH_LEVEL_DB:
        return CheckResult("note", f"{message}\nIf you spoke, move closer or turn its input volume up.")
    if noise_floor_db > MAX_NOISE_FLOOR_DB:
        return CheckResult("note", f"{message}\nThat is a loud room: use a headset or --push-to-talk.")
    return CheckResult("ok", message)


def _check_models(settings: Settings, should_download: bool) -> Iterator[CheckResult]:
    store = ModelStore(get_models_directory())
    yield CheckResult("", f"Models are in {store.root}")
    for name in settings.get_required_models():
        if should_download:
            store.ensure_model(name)
        if store.has_model(name):
            yield CheckResult("ok", f"The model {name} is whole.")
        else:
            yield CheckResult(
                "FIX" if name in settings.get_required_models(include_optional=False) else "note",
                f"The model {name} ({load_model_sources()[name].megabytes} MB) is missing"
                f" or incomplete.\n"
                "The next lesson fetches it, and so does `voice-tutor doctor --download`.",
            )
    for path in settings.chinese_voice, Path(settings.voice), Path(settings.get_role_voice()):
        if path and path.suffix == ".onnx":
            from voice_tutor.speech.tts.piper import PiperSynthesizer

            PiperSynthesizer(path.expanduser())
            yield CheckResult("ok", f"The voice {path} loads.")
    if store.has_model(name := f"whisper-{settings.whisper}"):
        from voice_tutor.speech.asr.whisper import WhisperRecognizer

        device = WhisperRecognizer(store.ensure_model(name), settings.compute).device
        yield CheckResult("ok", f"Whisper loads, on the {'GPU' if device == 'cuda' else 'CPU'}.")


def _check_llm(settings: Settings) -> Iterator[CheckResult]:
    config_errors: list[str] = []
    llm = create_llm_router(settings, config_errors.append)
    yield from [CheckResult("FIX", message) for message in config_errors]
    if not (llm or config_errors):
        yield CheckResult("", "No language model is configured, and none is needed.")
    if llm:
        from voice_tutor.llm.health_check import check_server

        print("     Sending the language model a turn. Loading it can take a minute...", flush=True)
        yield from (CheckResult(*finding) for finding in asyncio.run(check_server(llm)))


def _check_user_data() -> Iterator[CheckResult]:
    scenes, errors = SceneCatalog(get_data_directory() / "scenes").load_all_scenes()
    yield CheckResult("ok", f"{len(scenes)} scenes load.")
    yield from (CheckResult("FIX", str(error)) for error in errors)
    with open_database(get_database_path(), force_page_check=True):
        yield CheckResult("ok", f"Lessons are saved in {get_database_path()}, which is sound.")
