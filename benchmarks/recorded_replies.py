"""Replay recorded LLM replies from the mock server, and count those that the tutor speaks.

    python -m benchmarks.recorded_replies [--dev-split] [--misses]

The replies are model-written, to the real prompts and without sight of the validators. A good reply counts as
spoken if one of its sentences is. A bad one counts if it adds a spoken sentence to the good reply of the same turn.
"""

import argparse
import json
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from tests.support.mock_llm import build_reply_json, open_llm_harness
from tests.support.talk import build_talk_json
from voice_tutor.domain.scene import LocalizedText, split_sentences
from voice_tutor.domain.talk import TalkQuestion
from voice_tutor.llm.response_parser import normalize_typography

DATA_DIRECTORY = Path(__file__).parent / "data"


def replay_row(harness, row, earlier_rows):
    """Return the tutor's words after `row`. `earlier_rows` are the good turns of its conversation so far."""
    if row["scene"] != "talk":
        reply = json.loads(build_reply_json(row["reply"], intent=row.get("intent", "answer")))
        reply["student_analysis"]["acts"] = row.get("acts", [])
        harness.server.handler = lambda request: request.stream_completion(json.dumps(reply))
        return harness.get_reply(row["scene"], row["step"], row["said"])["text"]
    reply = build_talk_json(row["reply"], row["next_question"], row["example"], row["more_natural"], row["facts"])
    harness.server.handler = lambda request: request.stream_completion(reply)
    harness.db.execute("DELETE FROM learner_facts")
    driver = harness.create_talk(corrections="end")
    question = TalkQuestion("", LocalizedText(en=row["question"]), LocalizedText(en="I don't know."))
    driver.session.state.talk = replace(
        driver.talk,
        question=question,
        asked_texts=[earlier["question"] for earlier in [*earlier_rows, row]],
        answers=[(earlier["question"], earlier["said"]) for earlier in earlier_rows],
    )
    return driver.type_lines(row["said"]).replies[0]["text"]


def list_sentences(row):
    return split_sentences(normalize_typography(f"{row['reply']} {row.get('next_question', '')}"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dev-split", action="store_true")
    parser.add_argument("--misses", action="store_true")
    args = parser.parse_args()
    path = DATA_DIRECTORY / f"recorded_replies{'_dev' * args.dev_split}.jsonl"
    rows = list(map(json.loads, path.read_text("utf-8").splitlines()))
    good_rows = {(row["scene"], row["said"]): row for row in rows if row["expect"] == "good"}
    results = defaultdict(list)
    with open_llm_harness(None, calls_per_day=len(rows) * 2) as harness:
        for row in rows:
            good_row = good_rows[row["scene"], row["said"]]
            turns = [other for other in good_rows.values() if other.get("conversation") == row.get("conversation")]
            call_count = harness.db["calls"].count
            spoken_text = replay_row(harness, row, turns[: turns.index(good_row)])
            sentences = split_sentences(normalize_typography(row["reply"]))
            if row is not good_row:
                sentences = [sentence for sentence in list_sentences(row) if sentence not in list_sentences(good_row)]
            rulings = [call["ruling"] for call in harness.recorded_calls[call_count:]]
            is_spoken = "spoken" in rulings and any(sentence in spoken_text for sentence in sentences)
            results[f"{row['expect']}_{'talk' if row['scene'] == 'talk' else 'scene'}_spoken"].append(is_spoken)
            if row is good_row and row["scene"] == "talk":
                results["good_questions_asked"].append(row["next_question"] in spoken_text)
            if args.misses and is_spoken != (row is good_row):
                print(row["expect"], row["said"], " ".join(list_sentences(row)), rulings, spoken_text, sep=" | ")
    print(json.dumps({name: f"{sum(values)} of {len(values)}" for name, values in sorted(results.items())}))


if __name__ == "__main__":
    main()
