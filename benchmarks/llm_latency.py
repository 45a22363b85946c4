"""Run a typed lesson with an LLM, and print the dialogue, reply latencies and LLM calls.

    python -m benchmarks.llm_latency [--scene hotel|talk] [--deadline SECONDS]
    python -m benchmarks.llm_latency [--scene hotel|talk] --faults

The first form uses the server in VOICE_TUTOR_LLM_*. The second uses a mock that injects faults.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import tomllib
from collections import Counter
from pathlib import Path
from statistics import median

from tests.support.mock_llm import serve_mock_llm
from tests.support.mock_llm_faults import DIALECT_HANDLERS, FAULT_HANDLERS

COMMAND = [sys.executable, "-m", "voice_tutor"]
ANSWERS = tomllib.loads((Path(__file__).parent / "data" / "conversations.toml").read_text())["right"]
SIDE_QUESTIONS = {
    "nights": "Do you sell postcards and stamps?",
    "pay": "Can I bring my dog?",
    "supplies": "How much does the parking cost?",
    "job": "Is there a place to charge my phone?",
}
TALK_LINES = [
    "Yes, I have a small dog. Her name is Doudou.",
    "She sleeps on the sofa and waits for me. Do you have a pet?",
    "I prefer dogs, because they are friendly.",
    "Last year I saw pandas in Chengdu.",
    "They were eating bamboo all the time.",
    "Goodbye.",
]


def run_typed_lesson(scene, env_overrides, deadline_s):
    """Return (dialogue lines, reply latencies in seconds, completion flag, LLM call traces)."""
    with tempfile.TemporaryDirectory() as data_directory:
        (Path(data_directory) / "config.toml").write_text(f"[llm]\ndeadline_s = {deadline_s}")
        env = os.environ | env_overrides | {"VOICE_TUTOR_HOME": data_directory}
        os.mkfifo(event_log_path := Path(data_directory) / "events")
        activity = ["talk", "pets"] if scene == "talk" else ["practice", scene]
        command = [*COMMAND, *activity, "--text", "--seed", "0", "--events", event_log_path]
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
        side_questions, talk_lines = dict(SIDE_QUESTIONS), iter(TALK_LINES * (scene == "talk"))
        answers = {step: texts[0] for step, texts in ANSWERS.get(scene, {}).items()}
        dialogue, latencies_s, sent_time = [], [], None
        with subprocess.Popen(command, env=env, text=True, **streams) as process, event_log_path.open() as events:
            for event in map(json.loads, events):
                if event["event"] == "tutor":
                    latencies_s += [time.monotonic() - sent_time] if sent_time else []
                    dialogue.append(f"Tutor: {event['text']}")
                    step, reference_answer = event["step"], event["model_sentence"]
                elif event["event"] == "listening":
                    text = (
                        next(talk_lines, None) or side_questions.pop(step, None) or answers.pop(step, reference_answer)
                    )
                    dialogue.append(f"You:   {text}")
                    sent_time = time.monotonic()
                    print(text, file=process.stdin, flush=True)
        traces = subprocess.check_output([*COMMAND, "traces", "--json", "--last", "999"], env=env)
    return dialogue, latencies_s, event["completed"], json.loads(traces)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scene", default="hotel", choices=[*ANSWERS, "talk"])
    parser.add_argument("--deadline", type=float, default=3)
    parser.add_argument("--faults", action="store_true")
    args = parser.parse_args()
    for name, handler in (FAULT_HANDLERS | DIALECT_HANDLERS).items() if args.faults else ():
        with serve_mock_llm(handler) as server:
            _, latencies_s, is_completed, _ = run_typed_lesson(args.scene, server.env, args.deadline)
        print(f"{name}: completed {is_completed}, median {median(latencies_s):.2f} s, most {max(latencies_s):.2f} s")
    if not args.faults:
        dialogue, latencies_s, is_completed, traces = run_typed_lesson(args.scene, {}, args.deadline)
        print(
            *dialogue, *(f"{trace['seconds']} s, {trace['ruling']}: {trace['reply']!r}" for trace in traces), sep="\n"
        )
        metrics = {
            "completed": is_completed,
            "turns": len(latencies_s),
            "max_latency_s": round(max(latencies_s), 2),
            "calls": Counter(f"{trace['outcome']}, {trace['ruling']}" for trace in traces),
            "tokens": sum(trace["tokens_in"] + trace["tokens_out"] for trace in traces),
        }
        print(json.dumps(metrics))


if __name__ == "__main__":
    main()
