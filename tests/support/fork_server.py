"""Runs the command line in forks of a server process that has already imported it.

Each fork is a separate process that loads its own settings and models and exits normally.
It skips only the imports and the grammar tables, which are most of a short command's time.
"""

import gc
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import threading
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

COMMAND_TIMEOUT_S = 600
PRELOADED_MODULES = "cli", "cli.lesson_runner", "llm.client", "reports.service"
STREAM_NAMES = "stdin", "stdout", "stderr"


def _select_startup_variables(env):
    """Return the variables of `env` that the interpreter or a library may read at import."""
    return {name: value for name, value in env.items() if not name.startswith(("VOICE_TUTOR_", "PYTEST_"))}


class ForkServer:
    """Starts on first use, and exits when this process closes its socket."""

    def __init__(self):
        self._env = _select_startup_variables(os.environ)
        self._lock, self._process = threading.Lock(), None

    def supports_environment(self, env):
        return _select_startup_variables(env) == self._env

    def run_command(self, arguments, stdin_bytes, env):
        """Return a `CompletedProcess`, or None if the server is busy or `env` needs a new interpreter."""
        if not self.supports_environment(env) or not self._lock.acquire(blocking=False):
            return None
        self._process = self._process or self._start_process()
        with TemporaryDirectory() as directory:
            stdin_path, *output_paths = paths = [Path(directory, name) for name in STREAM_NAMES]
            stdin_path.write_bytes(stdin_bytes)
            print(json.dumps([arguments, env, str(Path.cwd()), list(map(str, paths))]), file=self._channel, flush=True)
            exit_code = int(self._channel.readline())
            self._lock.release()  # not after an exception, which may leave an unread response
            return subprocess.CompletedProcess(arguments, exit_code, *(path.read_bytes() for path in output_paths))

    def _start_process(self):
        client_socket, server_socket = socket.socketpair()
        with client_socket, server_socket:
            self._channel = client_socket.makefile("rw")
            return subprocess.Popen(
                [sys.executable, "-m", __name__, str(server_socket.fileno())],
                env=self._env,
                cwd=Path(__file__).parents[2],
                pass_fds=[server_socket.fileno()],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
            )


def _serve_requests(file_descriptor):
    """Fork for each request, and return that request in the child. The server exits at EOF."""
    with socket.socket(fileno=file_descriptor) as connection, connection.makefile("rw") as channel:
        while line := channel.readline():
            if not (child_pid := os.fork()):
                return json.loads(line)
            print(os.waitstatus_to_exitcode(os.waitpid(child_pid, 0)[1]), file=channel, flush=True)
    sys.exit()


def main():
    for name in PRELOADED_MODULES:
        import_module(f"voice_tutor.{name}")
    import_module("voice_tutor.nlp.gec.rule_engine").warm_up()
    gc.freeze()  # or each child's garbage collector copies the preloaded pages
    sys.argv[1:], env, working_directory, paths = _serve_requests(int(sys.argv[1]))
    for file_descriptor, path in enumerate(paths):
        with Path(path).open("wb" if file_descriptor else "rb") as file:
            os.dup2(file.fileno(), file_descriptor)
    os.environ.update(env)
    os.chdir(working_directory)
    signal.alarm(COMMAND_TIMEOUT_S)
    runpy.run_module("voice_tutor", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
