"""The speech of the learner's current turn, and endpointing: how much silence ends that turn."""

from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Literal, Self

from voice_tutor.domain.config_sections import EndpointingConfig

if TYPE_CHECKING:  # these modules import the model wrappers
    from voice_tutor.assessment.utterance import UtteranceAnalysis
    from voice_tutor.session.llm_reply import ReplyPlan
    from voice_tutor.speech.vad.segmenter import SpeechSegment

MIN_WORD_S = 0.08
MAX_CONTINUATION_GAP_S = 0.3
CONTINUATION_MIN_PROBABILITY = 0.4
SOFT_MIN_DROP_DB = 9  # below the learner's usual level
MAX_SOFT_S = 1.2  # of voiced soft speech in one turn; more is a neighbor rather than the end of a sentence
NON_SPEECH_TIMEOUT_S = 2.5  # segments without words are discarded after this
PREPARE_DELAY_S = 0.5  # of silence; less would run verification at every short pause
MAX_CONTINUE_PROMPTS = 2
SLOW_SPEAKER_MIN_GAP_S = 0.6
GAP_MARGIN_S = 0.4


@dataclass(frozen=True)
class LearnerTurn:
    recognized_segments: tuple[SpeechSegment, ...] = ()
    pending_segments: tuple[SpeechSegment, ...] = ()  # not yet recognized
    analysis: UtteranceAnalysis | None = None  # of `recognized_segments`; None if they are only fillers and noise
    reply_plan: ReplyPlan | None = None  # for `analysis`
    start_s: float = 0.0  # when the session started listening
    # Keyed by `end_s` of the last segment that each analysis covers.
    partial_analyses: dict[float, UtteranceAnalysis] = field(default_factory=dict)
    last_word_s: float = 0.0
    prompt_count: int = 0  # "Go on" prompts in this turn
    is_prompted: bool = False  # no new words since the last prompt

    @property
    def segments(self) -> tuple[SpeechSegment, ...]:
        return self.recognized_segments + self.pending_segments

    @property
    def unanswered_analysis(self) -> UtteranceAnalysis | None:
        """`analysis`, or None if the tutor has already responded to it with a prompt."""
        return None if self.is_prompted else self.analysis

    def is_continued_by(self, segment: SpeechSegment) -> bool:
        """Return whether `segment` belongs to this turn, even if it is too short or too soft to start one."""
        if not self.segments or segment.learner_probability < CONTINUATION_MIN_PROBABILITY:
            return False
        is_adjacent = segment.start_s - self.segments[-1].end_s < MAX_CONTINUATION_GAP_S
        is_unfinished = self.analysis is not None and self.analysis.end_of_turn != "complete"
        soft_s = sum(part.voiced_s for part in (*self.segments, segment) if part.level_drop_db > SOFT_MIN_DROP_DB)
        is_neighbor = segment.level_drop_db > SOFT_MIN_DROP_DB and soft_s > MAX_SOFT_S
        return not is_neighbor and (is_adjacent or (is_unfinished and segment.voiced_s >= MIN_WORD_S))

    def with_analysis(self, analysis: UtteranceAnalysis) -> Self:
        """Return a copy with all segments recognized. `analysis` replaces the last one only if its words differ."""
        end_s = self.segments[-1].end_s
        partial_analyses = self.partial_analyses | {end_s: analysis}
        turn = replace(self, recognized_segments=self.segments, pending_segments=(), partial_analyses=partial_analyses)
        if not analysis.words or (self.analysis and analysis.words == self.analysis.words):
            return turn
        return replace(turn, analysis=analysis, reply_plan=None, last_word_s=end_s, is_prompted=False)

    def get_duration_s(self, now_s: float) -> float:
        return now_s - self.segments[0].start_s if self.segments else 0.0

    def is_expired_noise(self, now_s: float) -> bool:
        is_wordless = bool(self.segments) and not self.analysis
        return is_wordless and now_s - self.segments[-1].end_s > NON_SPEECH_TIMEOUT_S

    def decide_endpoint(
        self, analysis: UtteranceAnalysis, config: EndpointingConfig, now_s: float, skip_delay: bool
    ) -> Literal["wait", "prepare", "prompt", "reply"]:
        """Return what the silence up to `now_s` calls for. "prepare" allows preemptive work, but no speech."""
        is_too_long = self.get_duration_s(now_s) > config.longest_turn_s
        delay_s = 0 if is_too_long or skip_delay else self._get_endpoint_delay_s(analysis, config)
        silence_s = now_s - self.segments[-1].end_s
        if silence_s < delay_s:
            return "prepare" if silence_s >= PREPARE_DELAY_S else "wait"
        may_prompt = self.prompt_count < MAX_CONTINUE_PROMPTS and not is_too_long
        return "prompt" if analysis.end_of_turn == "incomplete" and may_prompt else "reply"

    def _get_endpoint_delay_s(self, analysis: UtteranceAnalysis, config: EndpointingConfig) -> float:
        if analysis.end_of_turn == "incomplete":
            return config.unfinished_s
        if analysis.end_of_turn == "uncertain":
            return config.doubtful_s
        # A speaker who made a long pause earlier in this turn is likely to make another.
        max_gap_s = max((later.start_s - earlier.end_s for earlier, later in pairwise(self.segments)), default=0.0)
        adaptive_delay_s = max_gap_s + GAP_MARGIN_S if max_gap_s > SLOW_SPEAKER_MIN_GAP_S else 0.0
        is_complete = analysis.assessment.is_understood and analysis.end_of_turn == "complete"
        min_delay_s = config.whole_s if is_complete else config.brief_s
        return max(min_delay_s, min(adaptive_delay_s, config.doubtful_s))
