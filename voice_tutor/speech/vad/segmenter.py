"""Splits microphone frames into speech segments, using VAD results and frame counts."""

from collections import deque
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean

import numpy as np

from voice_tutor.inference.mlp import compute_log_odds
from voice_tutor.speech.audio import FRAME_S, FRAME_SAMPLES, Samples, compute_level_db, make_silence, split_frames
from voice_tutor.speech.vad.detector import MIN_NOISE_CEILING_DB, NoiseFloorEstimator, VadResult, VoiceActivityDetector
from voice_tutor.speech.vad.personal_vad import BAND_COUNT, PersonalVad, Spectrum, VoiceProfile

ONSET_FRAMES = 3
MAX_CONFIRM_FRAMES = 8  # maximum lag of Silero behind webrtcvad
RESUME_FRAMES = 2  # enough for the "s" that follows the closure in "nights"
PAUSE_FRAMES = 4
RESUME_WINDOW_S = 0.25
PRE_ROLL_FRAMES = 20
TAIL_FRAMES = 8
# After a long pause, a full pre-roll makes Whisper end the sentence or stop transcribing.
LONG_PAUSE_S = 0.6
SKIPPED_PRE_ROLL_FRAMES = 8
MAX_SEGMENT_FRAMES = int(25 / FRAME_S)
# Silero thresholds.
ONSET_PROBABILITY = 0.5
SUSTAIN_PROBABILITY = 0.25
SPEECH_RANGE_DB = 38  # below the peak level; anything quieter is reverberation
FINAL_CONSONANT_RANGE_DB = 34  # below the peak level; a final consonant is louder
HANGOVER_FRAMES = 8
HANGOVER_RANGE_DB = 26
ONSET_MARGIN_DB = 3  # above the noise ceiling
MIN_SNR_DB = 8  # a segment's `level_db` above the pause that follows it
NORMALIZED_PEAK = 0.5
# Personal VAD thresholds. Between them, the level decides whether a frame is speech.
BACKGROUND_MAX_PROBABILITY = 0.1
LEARNER_MIN_PROBABILITY = 0.5
TOLERATED_LEVEL_DROP_DB = 5
LEVEL_DROP_PENALTY = 1.0  # log odds for each further dB
MAX_VOICE_LOG_ODDS = 2.0  # the network cannot tell similar voices apart
MIN_CLASSIFIABLE_S = 0.2
BABBLE_SNR_RANGE_DB = 2, 7  # over which a segment's probability rises from zero to the network's output
STALE_NOISE_MARGIN_DB = 8  # a rise of this much during a segment shows that noise has just started
PAUSE_DIP_DB = 3  # the estimates of such noise are from its pauses, which are this much quieter
MASKING_RANGE_DB = 26  # noise within this range of the peak level masks weak sounds
# A prominent frame is far above the noise and as loud as the learner. The personal VAD cannot reject it.
PROMINENT_MIN_SNR_DB = 20
PROMINENT_MAX_DROP_DB = 1


@dataclass(frozen=True)
class SpeechSegment:
    """Speech up to a short pause. `samples` includes the pre-roll and the trailing frames."""

    samples: Samples
    start_s: float
    end_s: float
    voiced_s: float
    level_db: float
    learner_probability: float = 1.0  # as opposed to babble or a neighbor
    level_drop_db: float = 0.0  # below the learner's usual level
    trailing_silence_samples: int = 0  # excludes the first silent frame
    spectrum: Spectrum = field(default_factory=lambda: np.zeros(BAND_COUNT, np.float32))  # mean of the voiced frames

    @property
    def is_learner(self) -> bool:
        """Whether the segment may start a turn. The quieter it is, the more it must resemble the learner."""
        penalty = LEVEL_DROP_PENALTY * max(self.level_drop_db - TOLERATED_LEVEL_DROP_DB, 0)
        return min(compute_log_odds(self.learner_probability), MAX_VOICE_LOG_ODDS) > penalty


@dataclass(frozen=True, slots=True)
class FrameFeatures:
    level_db: float  # dBFS
    learner_probability: float
    is_prominent: bool
    spectrum: Spectrum

    @property
    def is_background(self) -> bool:
        return self.learner_probability < BACKGROUND_MAX_PROBABILITY and not self.is_prominent


class SpeechSegmenter:
    def __init__(self, voice_profile: VoiceProfile) -> None:
        self._voice_profile, self._personal_vad = voice_profile, PersonalVad(voice_profile)
        self._detector, self._noise_floor = VoiceActivityDetector(), NoiseFloorEstimator()
        self._pre_roll: deque[Samples] = deque(maxlen=PRE_ROLL_FRAMES)
        self._frames: list[Samples] = []
        self._tail: list[Samples] = []
        self._voiced_frames: list[FrameFeatures] = []
        self._silent_levels: list[float] = []
        self._onset_frames: deque[FrameFeatures] = deque(maxlen=MAX_CONFIRM_FRAMES)
        self._start_s = self._end_s = -np.inf
        self._peak_db = self._onset_noise_db = -np.inf
        self._frames_since_speech = 0
        self.level_db = -100.0

    @property
    def is_speaking(self) -> bool:
        return bool(self._frames)

    @property
    def is_active(self) -> bool:
        """Whether a segment is open, or a possible onset awaits confirmation."""
        return self.is_speaking or 0 < len(self._onset_frames) < MAX_CONFIRM_FRAMES

    @property
    def is_pausing(self) -> bool:
        """Whether the last frame was the first silent frame of a possible pause."""
        return len(self._silent_levels) == 1

    @property
    def voiced_s(self) -> float:
        return len(self._voiced_frames) * FRAME_S

    def process_frame(self, frame: Samples, now_s: float, is_trusted: bool = True) -> SpeechSegment | None:
        """Return the segment that `frame` ends, if any. An untrusted frame is never speech."""
        features = self._compute_features(frame)
        vad_result = self._detector.classify_frame(frame, self._get_min_level_db(features) + ONSET_MARGIN_DB)
        self.level_db = vad_result.level_db
        self._frames_since_speech = (
            0 if vad_result.speech_probability > SUSTAIN_PROBABILITY else self._frames_since_speech + 1
        )
        if is_trusted:
            self._noise_floor.update_estimate(vad_result.level_db, self.is_speaking)
        if not self.is_speaking:
            self._detect_onset(frame, features, vad_result, now_s, is_trusted)
            return None
        self._frames.append(frame)
        if is_trusted and self._is_speech_continuing(features):
            self._voiced_frames.append(features)
            self._peak_db = max(self._peak_db, vad_result.level_db)
            self._silent_levels, self._end_s = [], now_s
        else:
            self._silent_levels.append(vad_result.level_db)
        if len(self._silent_levels) < PAUSE_FRAMES and len(self._frames) < MAX_SEGMENT_FRAMES:
            return None
        segment = self.get_current_segment()
        if segment.learner_probability < LEARNER_MIN_PROBABILITY:
            self._noise_floor.add_noise_levels(voiced_frame.level_db for voiced_frame in self._voiced_frames)
        self.reset_segment()
        return segment

    def update_noise_floor(self, frame: Samples) -> None:
        self._noise_floor.update_estimate(self._compute_features(frame).level_db, is_speaking=False)

    def get_tail(self) -> Samples:
        """Return up to `TAIL_FRAMES` frames of the audio that followed the last segment."""
        return np.concatenate([make_silence(0), *self._tail])

    def get_current_segment(self) -> SpeechSegment:
        voiced_frames = self._voiced_frames
        level_db = float(np.quantile([frame.level_db for frame in voiced_frames], 0.8))
        pause_db, noise_db = float(np.median(self._silent_levels or [-np.inf])), self._noise_floor.typical_db
        is_above_noise = level_db - pause_db >= MIN_SNR_DB
        if max(pause_db, noise_db) > self._onset_noise_db + STALE_NOISE_MARGIN_DB:
            noise_db = max(pause_db, noise_db) + PAUSE_DIP_DB
        level_drop_db = self._voice_profile.level_db - level_db
        probability = fmean(frame.learner_probability for frame in voiced_frames)
        # The personal VAD can follow one talker within babble, who is barely louder than the rest.
        probability *= float(np.interp(level_db - noise_db, BABBLE_SNR_RANGE_DB, (0, 1)))
        if is_above_noise and level_drop_db < TOLERATED_LEVEL_DROP_DB and self._has_prominent_frame():
            probability = 1.0
        samples = np.concatenate(self._frames)
        silence_threshold_db = max(self._noise_floor.ceiling_db, self._peak_db - FINAL_CONSONANT_RANGE_DB)
        later_levels = self._silent_levels[1:]
        trailing_silence_samples = (
            len(later_levels) * FRAME_SAMPLES if max(later_levels, default=0) < silence_threshold_db else 0
        )
        times = self._start_s, self._end_s, self.voiced_s
        spectrum = np.mean([frame.spectrum for frame in voiced_frames], 0)
        return SpeechSegment(samples, *times, level_db, probability, level_drop_db, trailing_silence_samples, spectrum)

    def get_doubtful_segment(self) -> SpeechSegment | None:
        """Return the open segment if it is long enough to classify and is probably not the learner's."""
        if self.voiced_s < MIN_CLASSIFIABLE_S or self._has_prominent_frame():
            return None
        return None if (segment := self.get_current_segment()).is_learner else segment

    def reset_segment(self) -> None:
        self._frames, self._voiced_frames, self._silent_levels, self._tail = [], [], [], []
        self._onset_frames.clear()

    def _has_prominent_frame(self) -> bool:
        return any(frame.is_prominent for frame in self._voiced_frames)

    def _compute_features(self, frame: Samples) -> FrameFeatures:
        level_db, (probability, spectrum) = compute_level_db(frame), self._personal_vad.classify_frame(frame)
        prominent_min_db = max(
            self._noise_floor.ceiling_db + PROMINENT_MIN_SNR_DB, self._voice_profile.level_db - PROMINENT_MAX_DROP_DB
        )
        return FrameFeatures(level_db, probability, level_db > prominent_min_db, spectrum)

    def _get_min_level_db(self, features: FrameFeatures) -> float:
        """Return the level that the frame must exceed to be speech."""
        ceiling_db = self._noise_floor.ceiling_db
        is_masked = ceiling_db > (self._peak_db if self.is_speaking else features.level_db) - MASKING_RANGE_DB
        if is_masked and features.learner_probability > LEARNER_MIN_PROBABILITY:
            return MIN_NOISE_CEILING_DB
        return np.inf if features.is_background else ceiling_db

    def _is_speech_continuing(self, features: FrameFeatures) -> bool:
        if self._frames_since_speech > HANGOVER_FRAMES:
            return False
        # Silero's probability drops at a stop closure, so detect the next consonant by level.
        range_db = HANGOVER_RANGE_DB if self._frames_since_speech else SPEECH_RANGE_DB
        return features.level_db > max(self._get_min_level_db(features), self._peak_db - range_db)

    def _detect_onset(
        self, frame: Samples, features: FrameFeatures, vad_result: VadResult, now_s: float, is_trusted: bool
    ) -> None:
        self._pre_roll.append(frame)
        if len(self._tail) < TAIL_FRAMES:
            self._tail.append(frame)
        is_resuming = now_s - self._end_s < RESUME_WINDOW_S
        if not is_trusted or not (self._is_speech_continuing(features) if is_resuming else vad_result.is_gate_open):
            self._onset_frames.clear()
            return
        self._onset_frames.append(features)
        is_confirmed = len(self._onset_frames) >= ONSET_FRAMES and vad_result.speech_probability > ONSET_PROBABILITY
        if is_confirmed or (is_resuming and len(self._onset_frames) >= RESUME_FRAMES):
            self._frames, self._voiced_frames = list(self._pre_roll), list(self._onset_frames)
            self._start_s, self._end_s = now_s - self.voiced_s, now_s
            self._onset_noise_db = self._noise_floor.typical_db
            onset_peak_db = max(onset.level_db for onset in self._onset_frames)
            self._peak_db = max(self._peak_db if is_resuming else -np.inf, onset_peak_db)
            self._pre_roll.clear()
            self._onset_frames.clear()


def concatenate_segments(segments: list[SpeechSegment]) -> Samples:
    """Omit the pauses between `segments`, which slow Whisper and make it end the sentence."""
    return np.concatenate([make_silence(0), *(segment.samples for segment in segments)])


def build_whisper_input(segments: list[SpeechSegment]) -> Samples:
    """Join and trim `segments`. The result is the same before and after a pause is confirmed."""
    later_samples = (
        segment.samples[SKIPPED_PRE_ROLL_FRAMES * FRAME_SAMPLES * (segment.start_s - previous.end_s > LONG_PAUSE_S) :]
        for previous, segment in pairwise(segments)
    )
    samples = np.concatenate([segments[0].samples, *later_samples])
    return samples[: len(samples) - segments[-1].trailing_silence_samples]


def segment_recording(recording: Samples) -> tuple[list[SpeechSegment], Samples]:
    """Segment `recording` as live input. Also return the audio after the last segment."""
    segmenter = SpeechSegmenter(VoiceProfile())
    frame_rows = split_frames(np.concatenate([make_silence(4), recording, make_silence(1)]))
    segments = [
        segment
        for index, frame in enumerate(frame_rows)
        if (segment := segmenter.process_frame(frame, index * FRAME_S))
    ]
    return segments, segmenter.get_tail()


def extract_speech(recording: Samples) -> Samples:
    """Peak-normalize `recording` and return its speech samples, which may be empty."""
    centered = recording - (recording.mean() if len(recording) else 0)
    segments, tail = segment_recording(centered * np.float32(NORMALIZED_PEAK / np.abs(centered).max(initial=1e-4)))
    return np.concatenate([concatenate_segments(segments), tail]) if segments else make_silence(0)
