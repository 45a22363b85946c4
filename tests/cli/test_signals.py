"""Signal handling in the CLI process."""

import os
import signal
import subprocess
import sys

import pytest

from tests.support.cli import CLI_COMMAND

posix_only = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals and limits")


@posix_only
def test_sighup_is_ignored_under_nohup():
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(["nohup", *CLI_COMMAND, "practice", "hotel", "--text"], text=True, **pipes) as process:
        next(line for line in process.stdout if line.startswith("Goal"))
        process.send_signal(signal.SIGHUP)
        output, _ = process.communicate("I'd like to check in.\n")
    assert "Goal: Say whether" in output


@posix_only
def test_sigterm_during_exit_prints_nothing():
    code = (
        "import atexit, signal, sys; from voice_tutor.cli import main; sys.argv[1:] = ['scenes'];"
        "atexit.register(lambda: (signal.raise_signal(signal.SIGTERM), str(0))); main()"
    )
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert process.returncode == 0
    assert process.stderr == ""
