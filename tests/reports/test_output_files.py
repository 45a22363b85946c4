"""Validation and atomic writing of the output files of commands."""

import os
import subprocess

import pytest

from tests.support.cli import CLI_COMMAND, query_database, run_cli
from tests.support.learner import ScriptedLearner
from voice_tutor.storage import enrollment
from voice_tutor.storage.connection import open_database


def test_output_path_cannot_overwrite_application_data(data_directory, tmp_path):
    ScriptedLearner().type_answers("hotel", "I want pay by card.")
    (data_directory / "config.toml").write_text(config := "recording_days = 9")
    (database_link := tmp_path / "link.csv").symlink_to(data_directory / "tutor.db")
    (config_link := tmp_path / "link.wav").symlink_to(data_directory / "config.toml")
    commands = [
        ["practice", "hotel", "--text", "--events", data_directory / "tutor.db"],
        ["practice", "hotel", "--text", "--events", data_directory / "tutor.db-wal"],
        ["practice", "hotel", "--text", "--events", data_directory / "scenes" / ".." / "config.toml"],
        ["export", database_link],
        ["backup", data_directory / "tutor.db"],
        ["eval", "--save", data_directory / "config.toml"],
        ["demo", "--audio-out", config_link],
    ]
    for command in commands:
        assert "Voice Tutor's data" in run_cli(*command).stderr, command
    assert query_database(data_directory, "SELECT count(*) FROM errors") == [(1,)]
    assert (data_directory / "config.toml").read_text() == config


@pytest.mark.parametrize("command", [["export", "old.csv"], ["progress", "--html", "old.html"]])
def test_output_without_default_learner_is_rejected_and_keeps_existing_file(data_directory, tmp_path, command):
    with open_database(data_directory / "tutor.db") as db:
        enrollment.enroll_learners(db, [enrollment.Enrollment(None, "Mei", "A")])
    (path := tmp_path / command[-1]).write_text("earlier")
    process = run_cli(*command[:-1], path)
    assert process.returncode == 1
    assert "--learner" in process.stderr
    assert path.read_text() == "earlier"


@pytest.mark.skipif(os.name == "nt", reason="needs a file size limit")
def test_export_on_full_disk_keeps_existing_file(data_directory, tmp_path):
    import resource

    ScriptedLearner().type_answers("hotel", "I want pay by card.")
    (directory := tmp_path / "exports").mkdir()
    (path := directory / "all.json").write_text("earlier")
    with open_database(data_directory / "tutor.db") as db:
        db.execute("SELECT 1 FROM turns").fetchall()  # keeps the -shm file, which RLIMIT_FSIZE would block
        process = subprocess.run(
            [*CLI_COMMAND, "export", path],
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200)),
            capture_output=True,
            text=True,
        )
    assert str(path) in process.stderr
    assert list(directory.iterdir()) == [path]
    assert path.read_text() == "earlier"
