"""Test helpers that run lessons on the real models, with scripted text or microphone input."""

import asyncio
import io
import json
from collections import deque
from functools import cache, partial

import numpy as np
import soxr
from voice_tutor.models.training import get_text_models

from tests.support.inference_cache import cache_results
from voice_tutor.assessment.acoustic_verification import verify_grammar
from voice_tutor.assessment.pipeline import Assessor
from voice_tutor.config import Settings, get_models_directory
from voice_tutor.content.scene_catalog import SceneCatalog
from voice_tutor.content.toml_files import load_prompt_file
from voice_tutor.content.translations import build_lesson_definition
from voice_tutor.dialogue.state import DialogueState
from voice_tutor.domain.lesson import LessonConfig
from voice_tutor.inference.model_store import ModelStore
from voice_tutor.inference.scheduler import create_onnx_session
from voice_tutor.nlp.guardrails.reply_validator import ReplyValidator
from voice_tutor.nlp.nlu.intent_index import CommonIntents
from voice_tutor.session import recorded_audio
from voice_tutor.session.event_log import EventLog
from voice_tutor.session.lesson import LessonSession
from voice_tutor.speech.audio import FRAME_S, FRAME_SAMPLES, SAMPLE_RATE, compute_level_db, make_silence, split_frames
from voice_tutor.speech.tts import piper as voices
from voice_tutor.terminal import text_input


@cache
def load_lesson(scene, elicitation_step_id=""):
    return build_lesson_definition(
        SceneCatalog().load_scene(scene).insert_elicitation_step(elicitation_step_id), LessonConfig()
    )


@cache
def load_assessor(scene, elicitation_step_id=""):
    return Assessor(
        load_lesson(scene, elicitation_step_id), CommonIntents(**load_prompt_file("common_intents")), get_text_models()
    )


@cache
def load_validator(scene):
    return ReplyValidator(load_lesson(scene).scene, get_text_models())


@cache
def load_speech_models(**settings):
    from voice_tutor.session.speech_engines import SpeechEngines, SpeechModels

    engines = SpeechEngines.start_loading(settings := Settings(**settings))
    synthesizer, wav2vec2 = engines.synthesizers.result()[0], engines.recognizers.result().wav2vec2
    synthesizer.synthesize_text = cache_results(settings.voice, synthesizer.synthesize_text)
    if engines.role_voice:
        role_synthesizer = engines.role_voice.future.result()
        role_synthesizer.synthesize_text = cache_results(settings.get_role_voice(), role_synthesizer.synthesize_text)
    wav2vec2.compute_emissions = cache_results("wav2vec2", wav2vec2.compute_emissions)
    return SpeechModels(settings, engines=engines)


def get_voice_path(voice):
    return voices.resolve_voice_path(ModelStore(get_models_directory()), voice)


@cache
def _load_piper_voice(voice):
    from piper_tts import PiperConfig, PiperVoice

    path = get_voice_path(voice)
    config = PiperConfig.from_dict(json.loads(path.with_suffix(".onnx.json").read_bytes()))
    return PiperVoice(create_onnx_session(path, thread_count=1), config)


def synthesize_speech(text, voice="kristin", length_scale=1.0, randomize=False):
    """Return speech with silence trimmed from both ends. Deterministic unless `randomize`."""
    synthesize_clip = _synthesize_clip if randomize else cache_results("learner", _synthesize_clip)
    return synthesize_clip(text, voice, length_scale, randomize)


def _synthesize_clip(text, voice, length_scale, randomize):
    from piper_tts import SynthesisConfig

    noise_options = {} if randomize else {"noise_scale": 0, "noise_w_scale": 0}
    config = SynthesisConfig(length_scale=length_scale, volume=0.6, **noise_options)
    chunks = list(_load_piper_voice(voice).synthesize(text, config))
    samples = np.concatenate([chunk.audio_float_array for chunk in chunks])
    samples = soxr.resample(samples, chunks[0].sample_rate, SAMPLE_RATE)
    audible_indices = np.flatnonzero(np.abs(samples) > 0.005)
    return samples[audible_indices[0] : audible_indices[-1]]


def recognize_speech(samples):
    return load_speech_models().recognizers.recognize_recording(samples)


def check_grammar(utterance, question=""):
    models = get_text_models()
    return verify_grammar(utterance, partial(models.corrector.correct_text, question=question), models.language_model)


def build_clip(*parts):
    """Concatenate `parts`: text to synthesize, seconds of silence, or sample arrays."""
    return np.concatenate(
        [
            synthesize_speech(part) if isinstance(part, str) else make_silence(part) if np.isscalar(part) else part
            for part in parts
        ]
    )


def generate_hum(duration_s):
    time_s = np.arange(duration_s * SAMPLE_RATE) / SAMPLE_RATE
    return sum(np.sin(2 * np.pi * 50 * harmonic * time_s) / harmonic for harmonic in range(1, 8)).astype(np.float32)


def scale_to_dbfs(samples, target_dbfs):
    return (samples * 10 ** ((target_dbfs - compute_level_db(samples)) / 20)).astype(np.float32)


class LessonDriver:
    """Runs one `LessonSession` from `step`, and records its events."""

    def __init__(self, scene, step=None, seed=0, llm_assistant=None, **state_fields):
        step_ids = [step.id for step in load_lesson(scene).scene.steps]
        step = step or step_ids[0]
        self._event_buffer = io.StringIO()
        initial_state = DialogueState(seed, step, completed_step_ids=step_ids[: step_ids.index(step)], **state_fields)
        observers = [EventLog(self._event_buffer)]
        self.session = LessonSession(
            load_lesson(scene), initial_state, load_assessor(scene), None, observers, llm_assistant=llm_assistant
        )

    def get_events(self, event_type=None):
        events = map(json.loads, self._event_buffer.getvalue().splitlines())
        return [event for event in events if event_type in (None, event["event"])]

    @property
    def transcripts(self):
        return [event["text"] for event in self.get_events("learner")]

    @property
    def replies(self):
        return self.get_events("tutor")[1:]

    @property
    def actions(self):
        return [event["action"] for event in self.replies]

    def type_lines(self, *lines):
        return self.type_from_iterator(iter(lines))

    def type_from_iterator(self, lines):
        with self.session, asyncio.Runner() as runner:
            text_input.run_text_session(self.session, lines, runner.run)
        return self

    def play_clips(self, *clips):
        """Play one clip per learner turn, as `--audio-in` does."""
        clip_iterator = iter(clips)

        async def run_session():
            with load_speech_models().create_voice_session(self.session) as voice_session:
                await recorded_audio.run_recorded_session(voice_session, lambda: next(clip_iterator, None))

        asyncio.run(run_session())
        return self

    def run_in_room(self, duration_s, room, voice_session=None, voice_profile=None):
        """Take input from `room` until `duration_s` after the tutor's first turn ends."""

        async def run_session():
            create_session = partial(load_speech_models().create_voice_session, voice_profile=voice_profile)
            with voice_session or create_session(self.session) as active_session:
                active_session.start_lesson()
                playback_frame = make_silence(FRAME_S)
                while not active_session.is_finished and active_session.now_s < room.first_turn_end_s + duration_s:
                    await active_session.wait_until_idle()
                    playback_frame = active_session.process_frame(room.capture_frame(active_session, playback_frame))

        asyncio.run(run_session())
        return self


class SimulatedRoom:
    """Simulates microphone input as the sum of looped noise, acoustic echo and cues.

    A cue is (turn_index, edge, delay_s, payload). It fires `delay_s` after that tutor turn's
    `edge`: "starts" or "ends". `payload` is samples to play, or a function of the `VoiceSession`.
    """

    def __init__(self, *cues, noise=None, echo_db=None, echo_delay_s=0.08, reverb_time_s=0.0):
        self._cues, self._noise = cues, noise
        self._scheduled_cues, self._active_clips = [], []
        self._turn_index, self._was_speaking = -1, False
        self.first_turn_end_s = np.inf
        self._impulse_response = None
        if echo_db is not None:
            time_s = np.arange(int(reverb_time_s * SAMPLE_RATE)) / SAMPLE_RATE
            reverb_tail = 0.03 * np.random.default_rng(0).normal(size=len(time_s)) * 1e-3 ** (time_s / reverb_time_s)
            impulse_response = np.concatenate([make_silence(echo_delay_s), [1], reverb_tail])
            self._impulse_response = impulse_response / np.linalg.norm(impulse_response) * 10 ** (echo_db / 20)
            self._playback_history = make_silence(len(impulse_response) / SAMPLE_RATE + FRAME_S)[1:]

    def capture_frame(self, voice_session, playback_frame):
        self._trigger_cues(voice_session)
        frame = sum((clip_frames.popleft() for clip_frames in self._active_clips if clip_frames), make_silence(FRAME_S))
        if self._noise is not None:
            offset = round(voice_session.now_s * SAMPLE_RATE)
            frame = frame + self._noise.take(range(offset, offset + FRAME_SAMPLES), mode="wrap")
        if self._impulse_response is not None:
            self._playback_history = np.concatenate([self._playback_history[FRAME_SAMPLES:], playback_frame])
            frame = frame + np.convolve(self._playback_history, self._impulse_response, "valid")
        return frame.clip(-1, 1).astype(np.float32)

    def _trigger_cues(self, voice_session):
        now_s, is_speaking = voice_session.now_s, voice_session.is_tutor_speaking
        if is_speaking != self._was_speaking:
            self._was_speaking = is_speaking
            self._turn_index += is_speaking
            edge = self._turn_index, "starts" if is_speaking else "ends"
            self._scheduled_cues += [(now_s + cue[2], cue[3]) for cue in self._cues if cue[:2] == edge]
            if not is_speaking:
                self.first_turn_end_s = min(self.first_turn_end_s, now_s)
        for _, payload in (cue for cue in self._scheduled_cues if cue[0] <= now_s):
            if callable(payload):
                payload(voice_session)
            else:
                self._active_clips.append(deque(split_frames(payload)))
        self._scheduled_cues = [cue for cue in self._scheduled_cues if cue[0] > now_s]
