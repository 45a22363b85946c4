"""Tests the `demo` command and its bundled recordings."""

from itertools import pairwise

import pytest
import soundfile

from tests.support.cli import read_events, run_cli
from tests.support.lessons import LessonDriver
from tests.support.scene_files import build_scene_toml, write_scene_file
from voice_tutor.terminal.demo import RECORDINGS_DIRECTORY, load_demo_scripts


@pytest.mark.parametrize("scene", list(load_demo_scripts()))
def test_demo_script_has_recordings_and_completes_scene(scene):
    driver = LessonDriver(scene)
    remaining_answers = {step: list(attempts) for step, attempts in load_demo_scripts()[scene].items()}
    filenames = [
        f"{step}-{index}.opus"
        for step in remaining_answers
        for index, text in enumerate(remaining_answers[step])
        if text
    ]
    assert [name for name in filenames if not (RECORDINGS_DIRECTORY / scene / name).is_file()] == []
    driver.type_from_iterator(iter(lambda: remaining_answers[driver.session.state.step_id].pop(0), None))
    assert driver.actions[-1] == "scene_end"
    assert "correct" in driver.actions


def test_demo_logs_recast_correction_and_timeout_prompt(tmp_path, data_directory):
    """Three of the scene's steps cover those replies. `.ci/run` runs a whole built-in demo from the wheel."""
    steps = {
        "people": ("How many tickets do you need?", "I need two tickets."),
        "return": ("When are you coming back?", "I'm coming back on Sunday."),
        "platform": ("Any questions?", "Where is the platform?"),
    }
    write_scene_file(data_directory, build_scene_toml(**steps), "train.toml")
    log_path, audio_path = tmp_path / "events.jsonl", tmp_path / "demo.wav"
    result = run_cli("demo", "train", "--events", log_path, "--audio-out", audio_path)
    events = read_events(log_path)
    replies = [(previous, event["action"]) for previous, event in pairwise(events) if event["event"] == "tutor"]
    assert any(previous.get("errors") and action == "continue" for previous, action in replies)
    assert any(previous.get("errors") and action == "correct" for previous, action in replies)
    assert any(previous["event"] == "hesitation" and action == "model" for previous, action in replies)
    assert events[-1]["completed"]
    assert [event["t"] for event in events] == sorted(event["t"] for event in events)
    assert "Summary" in result.stdout
    assert "\x1b" not in result.stdout
    assert soundfile.info(audio_path).duration == pytest.approx(events[-1]["t"], abs=0.1)
