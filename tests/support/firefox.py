"""Drives the system's Firefox over WebDriver BiDi. Playwright's client needs a command that Firefox ESR 153 lacks."""

import json
import os
import subprocess
from contextlib import contextmanager
from itertools import count

from websockets.sync.client import connect

from tests.support.cli import wait_until
from tests.support.virtual_audio import run_process

TIMEOUT_S = 90


class FirefoxPage:
    def __init__(self, socket):
        self._socket, self._command_ids = socket, count()
        self._send_command("session.new", capabilities={})
        self._context = self._send_command("browsingContext.create", type="tab")["context"]

    def _send_command(self, method, **params):
        self._socket.send(json.dumps({"id": next(self._command_ids), "method": method, "params": params}))
        response = json.loads(self._socket.recv(TIMEOUT_S))
        assert response["type"] == "success", response
        return response["result"]

    def open_url(self, url):
        self._send_command("browsingContext.navigate", context=self._context, url=url, wait="complete")

    def evaluate_script(self, expression):
        """Return the JSON value of `expression`, which runs as if in a user's gesture."""
        response = self._send_command(
            "script.evaluate",
            expression=f"JSON.stringify(({expression}) ?? null)",
            target={"context": self._context},
            awaitPromise=False,
            userActivation=True,
        )
        assert response["type"] == "success", response
        return json.loads(response["result"]["value"])

    def has_text(self, selector, text):
        return self.evaluate_script(f"Boolean({_build_query(selector, text)})")

    def wait_for_text(self, selector, text):
        wait_until(lambda: self.has_text(selector, text), TIMEOUT_S)

    def click_button(self, text):
        self.wait_for_text("button", text)
        self.evaluate_script(f"{_build_query('button', text)}.click()")


def _build_query(selector, text):
    return (
        f"[...document.querySelectorAll({json.dumps(selector)})].find(e => e.textContent.includes({json.dumps(text)}))"
    )


@contextmanager
def launch_firefox(profile_directory, env):
    """Yield a `FirefoxPage` that may use the microphone. `env` is added to the browser's environment."""
    (profile_directory / "user.js").write_text('user_pref("media.navigator.permission.disabled", true);')
    command = ["firefox-esr", "--headless", "--profile", profile_directory, "--remote-debugging-port", "0"]
    address_path = profile_directory / "WebDriverBiDiServer.json"
    with run_process(command, env=os.environ | env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        wait_until(lambda: address_path.exists() and address_path.read_text().rstrip().endswith("}"), TIMEOUT_S)
        address = json.loads(address_path.read_text())
        with connect(f"ws://{address['ws_host']}:{address['ws_port']}/session", proxy=None) as socket:
            yield FirefoxPage(socket)
