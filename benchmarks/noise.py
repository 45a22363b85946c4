"""Measure how a learner is heard in a classroom: in babble, beside a neighbor, and with very short answers.

    python -m benchmarks.noise DATASET_DIRECTORY [babble] [neighbor] [voices] [short] [--answers N] [--dev-split]

Answers are synthetic, in two voices that the personal VAD was not trained on. Babble, neighbors and the learners of
`voices` are real speakers that it was not trained on.
--dev-split uses the other half of the answers, the speakers and the café.
"""

import argparse
import json
import random
from collections import Counter
from functools import cache, partial
from itertools import count
from pathlib import Path

import numpy as np
from voice_tutor.models import classroom_audio
from voice_tutor.models.training import load_glossary_rows, read_tsv

from benchmarks.hesitation import get_prompt_delay_s
from tests.support.lessons import LessonDriver, SimulatedRoom, scale_to_dbfs, synthesize_speech
from voice_tutor.content.scene_catalog import SceneCatalog
from voice_tutor.nlp.text.normalization import normalize_text
from voice_tutor.session.turn_taking.learner_turn import MIN_WORD_S
from voice_tutor.speech.audio import FRAME_S, SAMPLE_RATE, make_silence, read_audio, split_frames
from voice_tutor.speech.vad.personal_vad import VoiceProfile
from voice_tutor.speech.vad.segmenter import SpeechSegmenter

VOICES = "kristin", "john"
SPEECH_DBFS = -24
NEIGHBOR_DBFS = SPEECH_DBFS - 12
ANSWER_DELAY_S = 2
SILENT_TRIAL_COUNT = 10
BABBLE_CONDITIONS = ("cafe", 5), ("talkers", 5), ("cafe", 10), ("talkers", 10), ("cafe", 60)  # SNR in dB
BABBLE_TALKER_COUNT = 8
FRAME_INDICES = count()
FILLERS = "[[ˈʌmm]]", "[[ˈʌː]]", "[[ˈɜːm]]", "[[hˈmmm]]", "[[ˈɑːː]]"


class Classroom:
    def __init__(self, dataset_directory, split_index, answer_count):
        self._directory, self._split_index, self._answer_count = dataset_directory, split_index, answer_count
        self.talkers = classroom_audio.load_talkers(dataset_directory, is_held_out=True)[split_index::2]
        self.rng = np.random.default_rng(split_index)
        rows = read_tsv(Path(__file__).parent / "data" / "answers.tsv")
        self.rows = self.sample_rows([row for row in rows if row["expect"] == "fits"], answer_count)

    def sample_rows(self, rows, row_count):
        return random.Random(0).sample(rows[self._split_index :: 2], row_count)

    def synthesize_answer(self, index):
        return scale_to_dbfs(synthesize_speech(self.rows[index]["text"], VOICES[index % 2]), SPEECH_DBFS)

    def run_answer(self, index, noise, voice_profile=None):
        """Return the counts for one lesson, in which answer `index` is spoken over `noise`."""
        samples, row = self.synthesize_answer(index), self.rows[index]
        room = SimulatedRoom((0, "ends", ANSWER_DELAY_S, samples), noise=noise)
        duration_s = ANSWER_DELAY_S + len(samples) / SAMPLE_RATE + 6
        driver = LessonDriver(row["scene"], row["step"]).run_in_room(duration_s, room, voice_profile=voice_profile)
        turns = driver.get_events("learner")
        return Counter(
            answers=1,
            understood=any((turn["score"] or 0) >= 50 for turn in turns),
            corrected=any(turn["errors"] for turn in turns),
            no_transcript=not turns,
            extra_turns=len(turns[1:]),
        )

    def run_silence(self, noises, voice_profiles):
        """Return the false turns and the range of delays of the reference answer, while the learner is silent."""
        drivers = [
            LessonDriver("hotel").run_in_room(17, SimulatedRoom(noise=noise), voice_profile=profile)
            for noise, profile in zip(noises, voice_profiles, strict=True)
        ]
        delays_s = [delay_s for delay_s in map(get_prompt_delay_s, drivers) if delay_s] or [None]
        false_turns = sum(len(driver.transcripts) for driver in drivers)
        return {"waits": len(drivers), "false_turns": false_turns, "prompt_delay_s": [min(delays_s), max(delays_s)]}

    def measure_babble(self):
        """Each answer is the first of its lesson, so the learner's voice is unknown."""
        noises = {
            "cafe": np.array_split(read_audio(self._directory / "noise" / "cafe.flac"), 2)[self._split_index],
            "talkers": classroom_audio.build_babble(self.talkers, BABBLE_TALKER_COUNT, 2000, self.rng),
        }
        for name, snr_db in BABBLE_CONDITIONS:
            noise = scale_to_dbfs(noises[name], SPEECH_DBFS - snr_db)
            shift_noise = partial(lambda samples, index: np.roll(samples, index * SAMPLE_RATE * 7 // 5), noise)
            counts = sum((self.run_answer(index, shift_noise(index)) for index in range(len(self.rows))), Counter())
            waits = self.run_silence(map(shift_noise, range(SILENT_TRIAL_COUNT)), [None] * SILENT_TRIAL_COUNT)
            yield {"noise": name, "snr_db": snr_db, **counts, **waits}

    def measure_neighbor(self):
        """The learner has answered before. The neighbor is a real speaker, or answers scenes in the other voice."""

        def create_profile(voice_index):
            profile, indices = VoiceProfile(), count(voice_index, 2)
            while profile.reference is None:
                self.run_answer(next(indices), None, profile)
            return profile

        get_profile = cache(create_profile)
        synthetic_talkers = [[self.synthesize_answer(i) for i in range(first, len(self.rows), 2)] for first in (1, 0)]
        for name, talkers in ("real", self.talkers), ("synthetic", synthetic_talkers):
            monologues = []
            for index in range(len(self.rows)):
                sentences = [scale_to_dbfs(sentence, NEIGHBOR_DBFS) for sentence in talkers[index % len(talkers)]]
                monologues.append(classroom_audio.build_monologue(sentences, 45 * SAMPLE_RATE, self.rng, 2))
            profiles = [get_profile(index % 2) for index in range(len(monologues))]
            waits = self.run_silence(monologues[: 2 * SILENT_TRIAL_COUNT], profiles[: 2 * SILENT_TRIAL_COUNT])
            counts = sum(map(self.run_answer, range(len(self.rows)), monologues, profiles, strict=True), Counter())
            yield {"neighbor": name, **counts, **waits}

    def measure_voices(self):
        """Count the real sentences that pass the segmenter after one answer, by talker and relative level."""
        counts = Counter()
        for index, sentences in enumerate(self.talkers):
            others = [sentence for talker in self.talkers if talker is not sentences for sentence in talker[index::4]]
            for talker, level_db in [("learner", db) for db in (0, -3, -6)] + [("other", 0), ("other", -12)]:
                segmenter = SpeechSegmenter(profile := VoiceProfile())
                first = max(_list_segments(segmenter, sentences[0], 0), key=lambda segment: segment.voiced_s)
                profile.add_answer(first.level_db, first.spectrum)
                for sentence in sentences[1:] if talker == "learner" else others:
                    counts[talker, level_db, bool(_list_segments(segmenter, sentence, level_db))] += 1
        for talker, level_db in dict.fromkeys(key[:2] for key in counts):
            passed, rejected = counts[talker, level_db, True], counts[talker, level_db, False]
            yield {"talker": talker, "level_db": level_db, "sentences": passed + rejected, "passed": passed}

    def measure_short(self):
        """Half of the answers are examples of their step. The others are glossary words that it does not expect."""
        steps = [(scene.id, step) for scene in SceneCatalog().load_all_scenes()[0] for step in scene.steps]
        steps = [(scene_id, step) for scene_id, step in steps if not step.when]
        examples = {text: (scene_id, step.id, text) for scene_id, step in steps for text in _list_short_examples(step)}
        expected = self.sample_rows(list(examples.values()), 2 * self._answer_count)
        words = [row["word"] for row in load_glossary_rows() if len(row["word"].split()) <= 2]
        unexpected = [
            (*row[:2], f"{word}.") for row, word in zip(expected, self.sample_rows(words, len(expected)), strict=True)
        ]
        fillers = [(*row[:2], FILLERS[index % len(FILLERS)]) for index, row in enumerate(expected[::2])]
        for name, rows in ("expected", expected), ("unexpected", unexpected), ("fillers", fillers):
            counts = Counter(clips=len(rows))
            for index, (scene_id, step_id, text) in enumerate(rows):
                samples = synthesize_speech(text, VOICES[index % 2], length_scale=(0.9, 1.0, 1.2)[index % 3])
                room = SimulatedRoom((0, "ends", 1, scale_to_dbfs(samples, SPEECH_DBFS - index % 4 * 4)))
                driver = LessonDriver(scene_id, step_id).run_in_room(7, room)
                transcripts = driver.transcripts
                counts["turns" if transcripts else "asked_to_go_on" if driver.replies else "ignored"] += 1
                counts["exact"] += list(map(normalize_text, transcripts)) == [normalize_text(text)]
            yield {"short": name, **counts}


def _list_short_examples(step):
    return [text for answer in step.answers for text in answer.examples if len(text.split()) <= 2 and "{" not in text]


def _list_segments(segmenter, sentence, level_db):
    """Return the learner's segments of `sentence`, which is played `level_db` above `SPEECH_DBFS`."""
    samples = np.concatenate([make_silence(1.5), scale_to_dbfs(sentence, SPEECH_DBFS + level_db), make_silence(0.5)])
    segments = (segmenter.process_frame(frame, next(FRAME_INDICES) * FRAME_S) for frame in split_frames(samples))
    return [segment for segment in segments if segment and segment.is_learner and segment.voiced_s >= MIN_WORD_S]


def main():
    sections = "babble", "neighbor", "voices", "short"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset_directory", type=Path)
    parser.add_argument("sections", nargs="*", choices=sections)
    parser.add_argument("--answers", type=int, default=50)
    parser.add_argument("--dev-split", action="store_true")
    args = parser.parse_args()
    classroom = Classroom(args.dataset_directory, int(args.dev_split), args.answers)
    for section in args.sections or sections:
        for row in getattr(classroom, f"measure_{section}")():
            print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
