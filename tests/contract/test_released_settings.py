"""The config.toml keys and environment variables of version 0.1.0."""

import json

import pytest

from .support import (
    assert_contains,
    find_recording,
    read_events,
    run_command,
    run_json_command,
    select_events,
    serve_http,
)

# Every documented key. LLM_URL is replaced with the address of a mock server.
FULL_CONFIG = """
microphone = "USB"
speaker = 1
whisper = "base"
voice = "ljspeech"
chinese_voice = "chinese.onnx"
compute = "auto"
push_to_talk = false
llm_url = "LLM_URL"
llm_model = "config-model"
llm_key = "config-key"
llm_strong_model = "config-strong-model"
recordings = true
recording_days = 30

[lesson]
hesitation_s = 15
thinking_s = 60
model_below = 50
correct_below = 95
retries = 2
silences_to_pause = 3
guided_answers = 0
answers_to_drop_frames = 2
uses_to_end_early = 3
models_to_master = 1
errors_to_review = 3
review_days = 30
repeats_per_cooldown = 2
cooldown_s = 1800
uses_to_master = 3
days_to_master = 2
cards_per_review = 5
resume_s = 600
turns_per_step = 16

[timing]
whole_s = 0.15
brief_s = 1
doubtful_s = 2
unfinished_s = 3
carry_on_s = 1.5
longest_turn_s = 60
neighbour_db = 18

[llm]
deadline_s = 60
summary_s = 10
reply_tokens = 321
context_tokens = 3000
calls_per_day = 300
tool_rounds = 2
tool_s = 0.5
failures_to_rest = 3
rest_s = 30
trace_days = 30
extra_body = { chat_template_kwargs = { enable_thinking = false } }

[kiosk]
speaking_seats = 16
typing_seats = 120
idle_s = 120
teacher_idle_s = 1200
answers_per_address = 250000
guests = true
replicas = 1
replica_cores = 2
"""
TYPED_LESSON = "practice", "hotel", "--text"


def serve_language_model():
    chunk = {"choices": [{"index": 0, "delta": {"content": "I see."}, "finish_reason": "stop"}]}
    stream = f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"
    return serve_http(200, "text/event-stream", stream.encode())


@pytest.mark.parametrize("source", ["config", "variable"])
def test_every_key_is_accepted_and_variables_override_the_config(empty_home, tmp_path, source):
    events_path = tmp_path / "events.jsonl"
    with serve_language_model() as (url, requests):
        config = FULL_CONFIG.replace("LLM_URL", f"{url}/config")
        (empty_home / "config.toml").write_text(config, "utf-8")
        variables = {
            "VOICE_TUTOR_LLM_URL": f"{url}/variable",
            "VOICE_TUTOR_LLM_MODEL": "variable-model",
            "VOICE_TUTOR_LLM_KEY": "variable-key",
            "VOICE_TUTOR_LLM_STRONG_MODEL": "variable-strong-model",
        }
        run_command(
            empty_home,
            *("practice", "directions", "--text", "--seed", 0, "--events", events_path),
            input_lines=[
                "Go to museum I how can the way?",  # muddled, so it goes to the strong model
                "Skip.",
                "How many minute does it take?",
            ],
            variables=variables if source == "variable" else None,
        )
    assert {request["path"] for request in requests} == {f"/{source}/chat/completions"}
    assert {request["headers"]["authorization"] for request in requests} == {f"Bearer {source}-key"}
    bodies = [json.loads(request["body"]) for request in requests]
    assert {body["model"] for body in bodies} == {f"{source}-model", f"{source}-strong-model"}
    expected_body = {"max_tokens": 321, "chat_template_kwargs": {"enable_thinking": False}}
    assert_contains(bodies[0], expected_body)
    replies = select_events(read_events(events_path), "tutor")
    assert replies[0]["phase"] == "semi_free"  # guided_answers = 0
    assert replies[-1]["action"] == "correct"  # a plural error scores 90, under correct_below


@pytest.mark.parametrize("table", ["", "[lesson]", "[timing]", "[llm]", "[kiosk]"])
def test_unknown_key_is_rejected(empty_home, table):
    """Without this, acceptance of FULL_CONFIG would not show that its keys are recognized."""
    (empty_home / "config.toml").write_text(f"{table}\nunknown_key = 1\n", "utf-8")
    result = run_command(empty_home, *TYPED_LESSON, check=False)
    assert result.returncode != 0, result.stdout
    assert "unknown_key" in result.stderr


def test_retention_keys_expire_old_records(released_home):
    """The stored config.toml keeps these records. The defaults must remove them."""
    (released_home / "config.toml").unlink()
    run_command(released_home, *TYPED_LESSON)
    progress = run_json_command(released_home, "progress")
    assert progress["lessons"] == 7  # resume_s: a new lesson was started
    assert progress["errors"][0]["status"] == "old"  # review_days
    assert progress["language_model"]["calls"] == 0  # trace_days
    assert list(released_home.glob("recordings/**/*.opus")) == []  # recording_days


@pytest.mark.parametrize(
    "variable",
    [
        "VOICE_TUTOR_WHISPER",
        "VOICE_TUTOR_VOICE",
        "VOICE_TUTOR_COMPUTE",
        "VOICE_TUTOR_PUSH_TO_TALK",
        "VOICE_TUTOR_RECORDINGS",
        "VOICE_TUTOR_RECORDING_DAYS",
    ],
)
def test_variable_reaches_the_settings(empty_home, variable):
    result = run_command(empty_home, *TYPED_LESSON, variables={variable: "invalid"}, check=False)
    assert result.returncode != 0, result.stdout
    assert variable in result.stderr


def test_chinese_voice_variable_selects_the_voice_file(empty_home, tmp_path):
    variables = {"VOICE_TUTOR_CHINESE_VOICE": str(tmp_path / "missing-voice.onnx")}
    arguments = "practice", "hotel", "--audio-in", find_recording(10)
    result = run_command(empty_home, *arguments, variables=variables, check=False)
    assert result.returncode != 0, result.stdout
    assert "missing-voice.onnx" in result.stderr


def test_models_and_mirror_variables_select_the_download(empty_home, tmp_path):
    models_directory = tmp_path / "models"
    with serve_http(404) as (url, requests):
        variables = {
            "VOICE_TUTOR_MODELS": str(models_directory),
            "HF_ENDPOINT": url,
            "HF_HOME": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_ETAG_TIMEOUT": "60",
            "no_proxy": "127.0.0.1",
        }
        result = run_command(empty_home, *TYPED_LESSON, variables=variables, check=False)
    assert result.returncode != 0, result.stdout
    assert requests, result.stderr
    assert models_directory.is_dir()
