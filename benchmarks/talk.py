"""Type real learners' small talk into free conversations, and count the turns that are not taken as answers.

    python -m benchmarks.talk DATA_DIRECTORY [--dev-split] [--limit N] [--misses]

Each utterance is from an interview in learner-speech.tsv, so it seldom answers the tutor's question.
"""

import argparse
import json
import random
import time
from collections import Counter
from itertools import batched
from pathlib import Path

import numpy as np
from voice_tutor.models.learner_speech import load_learner_speech

from tests.support.talk import TalkDriver
from voice_tutor.storage.connection import open_database

TURNS_PER_CONVERSATION = 15


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--dev-split", action="store_true")
    parser.add_argument("--limit", type=int, default=300)
    parser.add_argument("--misses", action="store_true")
    args = parser.parse_args()
    split, counts, times_ms = "dev" if args.dev_split else "test", Counter(), []
    texts = [
        " ".join(row.verbatim_words)
        for row in load_learner_speech(args.data_directory)
        if row.split == split and not row.is_role_play and len(row.fluent_text.split()) >= 4
    ]
    with open_database(None) as db:
        for batch in batched(random.Random(0).sample(texts, args.limit), TURNS_PER_CONVERSATION, strict=False):
            driver = TalkDriver(db, "", "end")

            def iter_lines(batch=batch, driver=driver):
                for text in batch:
                    start_s = time.perf_counter()
                    yield text
                    times_ms.append(1000 * (time.perf_counter() - start_s))
                    driver.session.state.mode = "open"

            driver.type_from_iterator(iter_lines())
            counts.update(driver.actions)
            counts["repeated_questions"] += len(driver.talk.asked_texts) - len(set(driver.talk.asked_texts))
            for text, reply in zip(batch, driver.replies, strict=False):
                if args.misses and reply["action"] != "continue":
                    print(text, reply["text"], sep=" | ")
    median_ms, p95_ms = np.percentile(times_ms, [50, 95]).round()
    print(json.dumps({**counts, "median_ms": median_ms, "p95_ms": p95_ms}))


if __name__ == "__main__":
    main()
