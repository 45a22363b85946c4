"""Synthesizes one sentence with Piper."""

import json
from pathlib import Path

import numpy as np

from voice_tutor.errors import UserError
from voice_tutor.inference.model_store import ModelStore, load_model_sources
from voice_tutor.inference.scheduler import THREAD_COUNT, create_onnx_session
from voice_tutor.speech.audio import Audio, make_silence
from voice_tutor.speech.tts.heteronyms import respell_heteronyms
from voice_tutor.speech.tts.pinyin import transcribe_pinyin_names

VOLUME = 0.8
SILENCE_THRESHOLD = 0.015
LEADING_SILENCE_S = 0.005
TRAILING_SILENCE_S = 0.06
MAX_PAUSE_S = 0.3


def resolve_voice_path(store: ModelStore, voice: str) -> Path:
    """`voice` is either the name of a voice in models.toml or a file path."""
    if f"voice-{voice}" in load_model_sources():
        return next(store.ensure_model(f"voice-{voice}").glob("*.onnx"))
    return Path(voice).expanduser()


def is_voice_on_disk(store: ModelStore, voice: str) -> bool:
    """Return whether `resolve_voice_path` needs no download for `voice`."""
    return f"voice-{voice}" not in load_model_sources() or store.has_model(f"voice-{voice}")


class PiperSynthesizer:
    def __init__(self, model_path: Path) -> None:
        from piper_tts import PiperConfig, PiperVoice

        try:
            config = PiperConfig.from_dict(json.loads(Path(f"{model_path}.json").read_bytes()))
            # PiperVoice.load cannot set the thread count.
            self._piper = PiperVoice(create_onnx_session(model_path, THREAD_COUNT), config)
        except Exception as error:  # onnxruntime's errors share no base class
            raise UserError(
                f"Cannot load the voice {model_path}.\nIt must be a Piper .onnx file, with its .onnx.json beside it."
            ) from error
        if config.phoneme_type not in ("espeak", "text"):  # others need more packages and downloads
            raise UserError(
                f"The voice {model_path} has phoneme_type"
                f" {config.phoneme_type.value!r}, which is not"
                " supported.\nUse an espeak voice, such as zh_CN-huayan-medium or ljspeech."
            )

    def _prepare_text(self, sentence: str) -> str:
        """Return Piper's input for `sentence`, with pronunciation overrides if the voice is English."""
        config = self._piper.config
        text = sentence.replace("[", " ").replace("]", " ")  # only the overrides may use [[raw phoneme]] syntax
        if config.phoneme_type != "espeak" or not config.espeak_voice.startswith("en"):
            return text
        return transcribe_pinyin_names(respell_heteronyms(text), is_american=config.espeak_voice == "en-us")

    def synthesize_text(self, sentence: str, length_scale: float = 1.0) -> Audio:
        """Synthesize `sentence` and trim silence at both ends. Leading silence adds latency."""
        from piper_tts import SynthesisConfig

        config = self._piper.config
        synthesis_config = SynthesisConfig(length_scale=config.length_scale * length_scale, volume=VOLUME)
        text = self._prepare_text(sentence)
        chunks = [chunk.audio_float_array for chunk in self._piper.synthesize(text, synthesis_config)]
        samples, sample_rate = np.concatenate([make_silence(0), *chunks]), config.sample_rate
        audible = np.flatnonzero(np.abs(samples) > SILENCE_THRESHOLD)
        if audible.size:
            # Shorten inner pauses: some voices pause 1 s at a comma, as if the turn had ended.
            regions = np.split(audible, np.flatnonzero(np.diff(audible) > MAX_PAUSE_S * sample_rate) + 1)
            margin = int(MAX_PAUSE_S / 2 * sample_rate)
            spans = [[region[0] - margin, region[-1] + margin] for region in regions]
            spans[0][0] = audible[0] - int(LEADING_SILENCE_S * sample_rate)
            spans[-1][1] = audible[-1] + int(TRAILING_SILENCE_S * sample_rate)
            samples = np.concatenate([samples[max(start, 0) : end] for start, end in spans])
        return Audio(samples, sample_rate)
