"""Measure false endpoints in synthetic sentences that contain a 1.6 s pause.

    python -m benchmarks.pauses [PAUSES.tsv]

"false_endpoints": the tutor started a reply during the pause, even if it then withdrew the reply.
"split_turns": the sentence was not committed as exactly one turn.
"""

import json
import sys
from pathlib import Path

from voice_tutor.models.training import read_tsv

from tests.support.lessons import LessonDriver, build_clip, synthesize_speech
from voice_tutor.session.lesson import SessionObserver

PAUSE_S = 1.6


class ProposedReplyObserver(SessionObserver):
    def __init__(self):
        self.learner_texts = []

    def on_turn_proposed(self, turn_result):
        if turn_result:
            self.learner_texts.append(turn_result.assessment.text)


def main(path):
    rows, false_endpoint_count, split_count = read_tsv(path), 0, 0
    for index, row in enumerate(rows):
        voice = ("kristin", "john")[index % 2]
        driver, observer = LessonDriver(row["scene"], row["step"]), ProposedReplyObserver()
        driver.session.observers.append(observer)
        driver.play_clips(
            build_clip(0.5, synthesize_speech(row["before"], voice), PAUSE_S, synthesize_speech(row["after"], voice))
        )
        last_events = driver.get_events("learner")[-1:]
        pause_start_s = (
            driver.get_events("listening")[0]["t"] + 0.5 + len(synthesize_speech(row["before"], voice)) / 16000
        )
        is_split = len(driver.transcripts) != 1 or last_events[0]["t"] < pause_start_s + PAUSE_S
        split_count += is_split
        false_endpoint_count += is_split or len(observer.learner_texts) > 1
        if is_split or len(observer.learner_texts) > 1:
            print(row["before"], "|", row["after"], observer.learner_texts, driver.actions, file=sys.stderr)
    print(json.dumps({"sentences": len(rows), "false_endpoints": false_endpoint_count, "split_turns": split_count}))


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / "data" / "pauses.tsv")
