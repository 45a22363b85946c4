"""Measure the delay from the end of a prompt to the reference answer, when the learner is silent.

    python -m benchmarks.hesitation DATASET_DIRECTORY

"steady" noise plays throughout. "sudden" noise starts when the prompt ends, as with --audio-in.
"""

import json
import sys
from pathlib import Path

import numpy as np

from tests.support.lessons import LessonDriver, SimulatedRoom, generate_hum, scale_to_dbfs
from voice_tutor.speech.audio import SAMPLE_RATE, make_silence, read_audio

LEVELS_DBFS = (-45, -35, -25)
OFFSET_COUNT = 4


def get_prompt_delay_s(driver):
    """Return seconds until the reference answer, or None if any other turn occurred."""
    if driver.actions[:1] != ["model"] or driver.transcripts:
        return None
    return round(driver.replies[0]["t"] - driver.get_events("listening")[0]["t"], 2)


def main(dataset_directory):
    print(
        json.dumps(
            {"noise": "silence", "delays": [get_prompt_delay_s(LessonDriver("hotel").play_clips(make_silence(1)))]}
        )
    )
    noises = {"hum": generate_hum(1)}
    for name in "rain", "cafe", "city", "train", "clock", "dog", "sneeze-1", "sneeze-2", "sneeze-3":
        noises[name] = read_audio(dataset_directory / "noise" / f"{name}.flac")
    for name, noise in noises.items():
        delays_s = {"steady": [], "sudden": []}
        for level_dbfs in LEVELS_DBFS:
            for offset in range(OFFSET_COUNT):
                shifted_noise = scale_to_dbfs(np.roll(noise, offset * len(noise) // OFFSET_COUNT), level_dbfs)
                delays_s["steady"].append(
                    get_prompt_delay_s(LessonDriver("hotel").run_in_room(17, SimulatedRoom(noise=shifted_noise)))
                )
                delays_s["sudden"].append(
                    get_prompt_delay_s(LessonDriver("hotel").play_clips(np.resize(shifted_noise, 17 * SAMPLE_RATE)))
                )
        print(json.dumps({"noise": name} | delays_s), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
