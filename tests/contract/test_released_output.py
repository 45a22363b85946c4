"""The events and JSON fields of version 0.1.0.

test_released_data.py compares those of progress, learners, export and traces with stored output.
"""

import json
import shutil
import wave

from .support import (
    EXPECTED_DIRECTORY,
    assert_contains,
    assert_has_fields,
    find_recording,
    read_events,
    read_json,
    run_command,
    run_json_command,
    select_events,
    serve_http,
)

EVENT_FIELDS = {
    "start": "t scene learner review",
    "tutor": "t text step phase action model_sentence",
    "listening": "t",
    "learner": "t text score errors fluency pronunciation",
    "hesitation": "t",
    "end": "t completed",
}
EVAL_METRICS = (
    "cases completed turns action_accuracy errors errors_caught false_corrections"
    " repeated_questions left_scene invented_facts turn_s_median turn_s_p95"
)
EVAL_TURN_FIELDS = "step said heard reply action expected seconds has_error corrected faults"
EVAL_CASE = "repeats_one_error/1"
# Synthetic speech: "What do I say?", and "I'd like to check in." with "check" mispronounced.
HELP_RECORDING, CHECK_IN_RECORDING = find_recording(10), find_recording(11)


def assert_is_pronunciation(result):
    assert_has_fields(result, "heard score words")
    assert [word["word"] for word in result["words"]] == ["I'd", "like", "to", "check", "in"]
    for word in result["words"]:
        assert_has_fields(word, "word score flagged")


def test_typed_lesson_logs_its_events(empty_home, tmp_path):
    events_path = tmp_path / "events.jsonl"
    arguments = "practice", "hotel", "--text", "--seed", 0, "--learner", "Ana"
    answers = ["I want check in.", "Say that again.", "My cat sleeps all day."]
    run_command(empty_home, *arguments, "--events", events_path, input_lines=answers)
    events = read_events(events_path)
    for event in events:
        assert_has_fields(event, EVENT_FIELDS.get(event["event"], ""))
    error = {"type": "verb_form", "wrong": "want check", "right": "want to check"}
    assert_contains(
        [event for event in events if event["event"] in EVENT_FIELDS],
        [
            {"event": "start", "scene": "hotel", "learner": "Ana", "review": []},
            {"event": "tutor", "action": "open", "step": "greet", "phase": "guided"},
            {"event": "listening"},
            {"event": "learner", "text": answers[0], "score": 80, "errors": [error]},
            {"event": "tutor", "action": "continue", "step": "reservation"},
            {"event": "listening"},
            {"event": "learner", "score": None, "fluency": None, "pronunciation": None},
            {"event": "tutor", "action": "command"},
            {"event": "listening"},
            {"event": "learner"},
            {"event": "tutor", "action": "model"},
            {"event": "listening"},
            {"event": "end", "completed": False},
        ],
    )


def test_spoken_lesson_logs_its_events_and_writes_audio(empty_home, tmp_path):
    (empty_home / "config.toml").write_text("[lesson]\nhesitation_s = 3\n", "utf-8")
    with wave.open(str(silence_path := tmp_path / "silence.wav"), "wb") as silence:
        silence.setparams((1, 2, 16_000, 0, "NONE", ""))
        silence.writeframes(bytes(3200))
    events_path, audio_path = tmp_path / "events.jsonl", tmp_path / "lesson.wav"
    run_command(
        empty_home,
        *("practice", "hotel", "--seed", 0, "--events", events_path, "--audio-out", audio_path),
        *("--audio-in", silence_path, "--audio-in", CHECK_IN_RECORDING),
    )
    events = read_events(events_path)
    for event_type, field_names in EVENT_FIELDS.items():
        assert_has_fields(select_events(events, event_type)[0], field_names)
    [hesitation] = select_events(events, "hesitation")
    assert 2.9 < hesitation["t"] - select_events(events, "listening")[0]["t"] < 3.5
    [answer] = select_events(events, "learner")
    assert_has_fields(answer["fluency"], "start_s words talk_s pauses longest_run")
    assert_is_pronunciation(answer["pronunciation"])
    with wave.open(str(audio_path)) as audio:
        assert audio.getframerate() == 16_000
        assert audio.getnframes() / 16_000 > answer["t"]


def test_check_json_has_its_fields(empty_home):
    sentences = [
        "I have two bag.",
        "I was in Paris.",
        "Go to museum I how can the way?",
        "I go to the museum.",
    ]
    arguments = "check", "--json", "--question", "Where did you go last year?"
    output = run_command(empty_home, *arguments, input_lines=sentences).stdout
    results = [json.loads(line) for line in output.splitlines()]
    error = {"type": "plural", "wrong": "bag", "right": "bags", "start": 11, "end": 14}
    assert_contains(
        results,
        [
            {"text": sentences[0], "verdict": "error", "errors": [error], "muddled": False},
            {"verdict": "ok", "corrected": sentences[1], "errors": []},
            {"verdict": "unsure", "errors": [], "muddled": True},
            {"verdict": "error", "corrected": "I went to the museum."},  # only with --question
        ],
    )
    assert_has_fields(results[0]["errors"][0], "explanation explanation_zh")


def test_pronounce_json_has_its_fields(empty_home, tmp_path):
    shutil.copy(CHECK_IN_RECORDING, tmp_path / "answer.opus")
    shutil.copy(HELP_RECORDING, tmp_path / "other.opus")
    list_path = tmp_path / "list.txt"
    rows = "answer.opus\tI'd like to check in.\nother.opus\tI'd like to check in.\n"
    list_path.write_text(rows, "utf-8")
    output = run_command(empty_home, "pronounce", "--json", "--list", list_path).stdout
    matching_result, other_result = map(json.loads, output.splitlines())
    assert_is_pronunciation(matching_result)
    assert_contains(matching_result["words"][3], {"flagged": True, "sound": "short_e"})
    assert matching_result["heard"] is True
    assert other_result["heard"] is False


def test_eval_json_and_saved_run_have_their_fields(empty_home, tmp_path):
    """The baseline is a run that 0.1.0 saved, with one reply edited to produce a change."""
    baseline = read_json(EXPECTED_DIRECTORY / "eval.json")
    baseline["conversations"][EVAL_CASE]["turns"][0]["reply"] = "An edited reply."
    baseline_path, saved_path = tmp_path / "baseline.json", tmp_path / "saved.json"
    baseline_path.write_text(json.dumps(baseline), "utf-8")
    arguments = "eval", "--only", EVAL_CASE, "--save", saved_path, "--compare", baseline_path
    with serve_http(400) as (url, _):
        variables = {"VOICE_TUTOR_LLM_URL": url, "VOICE_TUTOR_LLM_MODEL": "mock"}
        report = run_json_command(empty_home, *arguments, variables=variables)

    assert_has_fields(report, f"{EVAL_METRICS} rounds tokens input coach faults before changes")
    assert_has_fields(report["before"], EVAL_METRICS)
    expected_baseline = {"cases": 1, "completed": 1, "turns": 13, "errors": 8, "errors_caught": 8}
    assert_contains(report["before"], expected_baseline)
    change = report["changes"][0]
    assert_contains(change, {"case": EVAL_CASE, "before": {"reply": "An edited reply."}})
    assert_has_fields(change, "said")
    assert_has_fields(change["after"], EVAL_TURN_FIELDS)

    saved_run = read_json(saved_path)
    assert_has_fields(saved_run, "input coach conversations")
    conversation = saved_run["conversations"][EVAL_CASE]
    assert_has_fields(conversation, "scene completed turns rounds tokens")
    assert_has_fields(conversation["turns"][0], EVAL_TURN_FIELDS)


def test_eval_sample_json_has_its_fields(released_home):
    [lesson] = run_json_command(released_home, "eval", "--sample", 1, "--learner", "Carlos")
    assert_contains(lesson, {"learner": "Carlos", "scene": "bank"})
    assert_has_fields(lesson, "id kind started completed turns")
    assert_has_fields(lesson["turns"][0], "step said score model_sentence action reply errors")
