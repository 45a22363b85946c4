"""Retention of recordings, and permissions of the data files."""

import os

import pytest

from tests.support.cli import list_recordings, run_cli
from tests.support.learner import ScriptedLearner
from tests.support.lessons import synthesize_speech


def test_recordings_expire_after_30_days_and_can_be_disabled(data_directory):
    learner, answer = ScriptedLearner(), synthesize_speech("I'd like to check in.")
    learner.speak_answers("hotel", answer)
    [first_recording] = list_recordings(data_directory)
    assert first_recording.stat().st_size < answer.nbytes / 10
    (data_directory / "config.toml").write_text("recordings = false")
    learner.set_day(31).speak_answers("hotel", answer)
    assert list_recordings(data_directory) == [first_recording]
    ScriptedLearner("Bo").set_day(32).type_answers("hotel")
    assert list_recordings(data_directory) == []


@pytest.mark.skipif(os.name == "nt", reason="Windows has no mode bits")
def test_data_files_are_accessible_only_to_owner(data_directory):
    ScriptedLearner().speak_answers("hotel", synthesize_speech("I would like two towel."))
    (data_directory / "a.csv").touch(mode=0o644)
    run_cli("export", data_directory / "a.csv")
    run_cli("progress", "--html", data_directory / "a.html")
    assert {path.stat().st_mode & 0o077 for path in data_directory.rglob("*")} == {0}
