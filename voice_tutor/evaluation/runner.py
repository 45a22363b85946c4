"""Runs evaluation cases as full lessons, with text or TTS input and separate learner records."""

from dataclasses import dataclass, field, replace

import numpy as np

from voice_tutor.domain.events import ResponseTimeout
from voice_tutor.evaluation.cases import SILENCE, EvaluationCase
from voice_tutor.evaluation.metrics import CaseResult
from voice_tutor.evaluation.simulated_learner import SimulatedLearner
from voice_tutor.evaluation.topic_filter import TopicFilter
from voice_tutor.nlp.text.normalization import is_chinese
from voice_tutor.nlp.text.verbalization import verbalize_sentences
from voice_tutor.session import recorded_audio, text
from voice_tutor.session.factory import SessionFactory
from voice_tutor.session.lesson import LessonSession
from voice_tutor.session.speech_engines import SpeechModels
from voice_tutor.speech.audio import SAMPLE_RATE, Samples, make_silence
from voice_tutor.speech.tts.piper import PiperSynthesizer
from voice_tutor.storage import learners

RESPONSE_DELAY_S = 0.5
NOISE_AMPLITUDE = 1e-4


@dataclass
class CaseRunner:
    factory: SessionFactory
    speech_engines: tuple[SpeechModels, PiperSynthesizer] | None = None  # TTS for the learner
    _topic_filters: dict[str, TopicFilter] = field(default_factory=dict)

    async def run_case(self, name: str, case: EvaluationCase) -> CaseResult:
        factory, scene = self.factory, self.factory.catalog.load_scene(case.scene)
        if scene.id not in self._topic_filters:
            track_scenes = factory.catalog.load_track(scene.track or "travel")
            self._topic_filters[scene.id] = TopicFilter(scene, track_scenes, factory.models.embedder)
        plan = factory.plan_lesson(learners.get_or_create_learner(factory.db, name, factory.clock()), scene, case.seed)
        plan = replace(plan, state=replace(plan.state, review_types=case.review))
        learner = SimulatedLearner(case, self._topic_filters[scene.id])
        session = factory.create_session(plan, factory.load_scene_models(plan), [learner])
        await (
            _run_voice_session(session, learner, *self.speech_engines)
            if self.speech_engines
            else _run_text_session(session, learner)
        )
        llm_usage = (
            (session.llm_assistant.call_repository.call_count, session.llm_assistant.call_repository.token_count)
            if session.llm_assistant
            else (0, 0)
        )
        return CaseResult(scene.id, session.state.mode == "completed", learner.turns, *llm_usage)


async def _run_text_session(session: LessonSession, learner: SimulatedLearner) -> None:
    with session:
        session.commit_turn(session.propose_turn(session.opening_event, 0))
        while (line := learner.get_next_line()) is not None:
            if line == SILENCE:
                session.commit_turn(session.propose_turn(ResponseTimeout(), 0))
            else:
                await text.process_typed_answer(session, line, lambda: 0)


async def _run_voice_session(
    session: LessonSession, learner: SimulatedLearner, models: SpeechModels, synthesizer: PiperSynthesizer
) -> None:
    def get_next_clip() -> Samples | None:
        if (line := learner.get_next_line()) is None:
            return None
        # Add an offset, because all-zero samples are detected as a muted microphone.
        leading_silence = make_silence(RESPONSE_DELAY_S) + NOISE_AMPLITUDE
        if is_chinese(line):  # the English TTS voice cannot speak it
            voice_session.submit_text(line)
        elif spoken_text := " ".join(verbalize_sentences(line)):
            return np.concatenate([leading_silence, synthesizer.synthesize_text(spoken_text).resample_to(SAMPLE_RATE)])
        return leading_silence

    with models.create_voice_session(session) as voice_session:
        await recorded_audio.run_recorded_session(voice_session, get_next_clip)
