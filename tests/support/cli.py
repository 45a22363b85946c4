"""Runs the command line in a subprocess, and inspects the files that it leaves."""

import json
import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

from tests.support.fork_server import COMMAND_TIMEOUT_S

REPOSITORY_ROOT = Path(__file__).parents[2]
BENCHMARK_DATA_DIRECTORY = REPOSITORY_ROOT / "benchmarks" / "data"
CLI_COMMAND = [sys.executable, "-m", "voice_tutor"]
fork_server = None  # a `ForkServer`, set by `conftest.py`


def run_cli(*arguments, stdin="", env=None):
    """Run the command in a fork if possible. Any `env` variable outside VOICE_TUTOR_* forces a new interpreter."""
    stdin_bytes = stdin if isinstance(stdin, bytes) else stdin.encode()
    arguments, env = list(map(str, arguments)), os.environ | (env or {})
    result = (fork_server and fork_server.run_command(arguments, stdin_bytes, env)) or subprocess.run(
        [*CLI_COMMAND, *arguments], input=stdin_bytes, capture_output=True, env=env, timeout=COMMAND_TIMEOUT_S
    )
    result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
    assert "Traceback" not in result.stderr, result.stderr
    return result


def run_cli_json(*arguments):
    return json.loads(run_cli(*arguments, "--json").stdout)


def build_practice_command(*arguments):
    return [*CLI_COMMAND, "practice", "--seed", "0", *arguments]


def wait_until(predicate, timeout_s=200):
    deadline = time.monotonic() + timeout_s
    while not predicate():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def query_database(data_directory, sql, *parameters):
    with closing(sqlite3.connect(data_directory / "tutor.db")) as connection:
        return connection.execute(sql, parameters).fetchall()


def list_recordings(data_directory):
    return sorted(data_directory.glob("recordings/*/*/*.opus"))


def find_files_containing(directory, *texts):
    """Search in a subprocess, because closing a database file drops this process's POSIX locks."""
    code = (
        "import sys, pathlib; root, *texts = sys.argv[1:]\n"
        "for path in filter(pathlib.Path.is_file, pathlib.Path(root).rglob('*')):\n"
        "    if any(text.encode().lower() in path.read_bytes().lower() for text in texts):\n"
        "        print(path.relative_to(root))"
    )
    return subprocess.check_output([sys.executable, "-c", code, directory, *texts], text=True).split()


def read_events(path, event_type=None):
    lines = path.read_text().splitlines(keepends=True) if path.exists() else []
    events = [json.loads(line) for line in lines if line.endswith("\n")]
    return [event for event in events if event_type in (None, event["event"])]
