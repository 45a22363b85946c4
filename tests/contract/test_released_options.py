"""The commands and options of version 0.1.0."""

import re

import pytest

from .support import (
    assert_contains,
    read_events,
    run_command,
    run_json_command,
    select_events,
)

SPEECH_OPTIONS = "--whisper --voice --compute"
REVIEW_OPTIONS = (
    "--learner --text --audio-in --audio-out --events --push-to-talk --hands-free"
    f" --microphone --speaker {SPEECH_OPTIONS}"
)
OPTIONS_BY_COMMAND = {
    "": "--learner",
    "practice": f"--seed --fresh --keep-going {REVIEW_OPTIONS}",
    "review": REVIEW_OPTIONS,
    "kiosk": f"--port --host --name --certificate --key --new-password --cluster {SPEECH_OPTIONS}",
    "progress": "--learner --json --html --lessons",
    "demo": "--audio-out --events --speaker --whisper --voice --compute",
    "check": "--json --question --whisper --compute",
    "pronounce": "--json --say --list",
    "scenes": "--json",
    "scenes new": "--about",
    "scenes check": "",
    "eval": "--json --only --spoken --local --save --compare --sample --learner",
    "learners": "--json --level --language --speed --patience",
    "export": "--learner --all",
    "forget": "--learner --yes",
    "traces": "--learner --last --json",
    "doctor": "--download --microphone --speaker",
}


@pytest.mark.parametrize("command", OPTIONS_BY_COMMAND)
def test_help_lists_every_option(empty_home, command):
    help_text = run_command(empty_home, *command.split(), "--help").stdout
    # Only the option column counts: a description may mention another command's option.
    option_columns = re.findall(r"(?m)^[^\w\n-]{1,6}(-\S+(?: ?[,/]? -\S+)*)", help_text)
    listed_options = set(re.findall(r"--[a-z-]+", " ".join(option_columns)))
    assert {"--help", *OPTIONS_BY_COMMAND[command].split()} <= listed_options


@pytest.mark.parametrize("command", ["practice", "review"])
@pytest.mark.parametrize("option", SPEECH_OPTIONS.split())
def test_speech_option_reaches_the_settings(empty_home, command, option):
    """An option that is parsed and then dropped would accept an invalid value."""
    result = run_command(empty_home, command, "--text", option, "invalid", check=False)
    assert result.returncode != 0, result.stdout
    assert option in result.stderr


def test_push_to_talk_option_requires_a_terminal(empty_home):
    result = run_command(empty_home, "practice", "hotel", "--push-to-talk", check=False)
    assert result.returncode != 0, result.stdout
    assert "--hands-free" in result.stderr


def test_fresh_option_ignores_a_resumable_lesson(released_home, tmp_path):
    events_path = tmp_path / "events.jsonl"
    arguments = "practice", "hotel", "--text", "--fresh", "--events", events_path
    run_command(released_home, *arguments, "--learner", "李梅")
    assert select_events(read_events(events_path), "tutor")[0]["step"] == "greet"


def test_learners_options_set_the_profile(empty_home):
    options = "--level", "B1", "--language", "en", "--speed", 0.8, "--patience", 2
    learners = run_json_command(empty_home, "learners", "Ana", *options)
    profile = {"name": "Ana", "level": "B1", "language": "en", "speed": 0.8, "patience": 2}
    assert_contains(learners, [profile])


def test_forget_deletes_one_learner_and_their_recordings(released_home):
    run_command(released_home, "forget", "--learner", "李梅", "--yes")
    names = {learner["name"] for learner in run_json_command(released_home, "learners")}
    assert names == {"王伟", "Carlos", "Sam"}
    assert list(released_home.glob("recordings/**/*.opus")) == []


def test_scenes_new_writes_a_scene_file(empty_home):
    run_command(empty_home, "scenes", "new", "library")
    assert "[[steps]]" in (empty_home / "scenes" / "library.toml").read_text("utf-8")
