"""A kiosk on the data directory that version 0.1.0 wrote."""

import re
import subprocess
from contextlib import contextmanager
from html.parser import HTMLParser

import httpx2
import pytest

from .support import (
    COMMAND,
    TIMEOUT_S,
    assert_contains,
    build_environment,
    copy_released_home,
    wait_until,
)

TEACHER_PASSWORD = "6fse-5euv-kggh-xqdn"


class PageParser(HTMLParser):
    """Collects the links of a page by their text, and the values of its checked inputs."""

    def __init__(self, html):
        super().__init__()
        self.links, self.checked_values, self._href = {}, set(), None
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        attributes = dict(attrs)
        if tag == "a":
            self._href = attributes.get("href")
        if tag == "input" and "checked" in attributes:
            self.checked_values.add(attributes.get("value"))

    def handle_endtag(self, tag):
        if tag == "a":
            self._href = None

    def handle_data(self, data):
        if self._href:
            self.links[data.strip()] = self._href


@pytest.fixture(scope="module")
def kiosk_url(tmp_path_factory):
    directory = tmp_path_factory.mktemp("kiosk")
    data_directory, output_path = copy_released_home(directory), directory / "output.txt"
    with (data_directory / "config.toml").open("a", encoding="utf-8") as config_file:
        config_file.write("\n[kiosk]\nguests = false\n")
    with output_path.open("wb") as output_file:
        process = subprocess.Popen(
            [*COMMAND, "kiosk", "--port", "0"],
            stdin=subprocess.DEVNULL,
            stdout=output_file,
            stderr=subprocess.STDOUT,
            env=build_environment(data_directory),
        )

    def read_output():
        return output_path.read_text("utf-8", errors="replace")

    def find_url():
        return re.search(r"(http://127\.0\.0\.1:\d+)/teacher", read_output())

    try:
        yield wait_until(find_url, process, read_output)[1]
    finally:
        process.terminate()
        process.wait(TIMEOUT_S)


@contextmanager
def open_client(url):
    with httpx2.Client(base_url=url, trust_env=False, follow_redirects=True, timeout=120) as client:
        yield client


def test_health_has_its_fields(kiosk_url):
    with open_client(kiosk_url) as client:
        health = client.get("/health").json()
    assert_contains(health, {"status": "ok", "speaking": 0, "typing": 0, "hurried": 0})


@pytest.mark.parametrize(
    ("name", "pin"), [("李梅", "135790"), ("王伟", "246801"), ("Carlos", "0042")]
)
def test_stored_pin_signs_in(kiosk_url, name, pin):
    with open_client(kiosk_url) as client:
        rejected = client.post("/api/sign-in", json={"name": name, "pin": "999999"})
        accepted = client.post("/api/sign-in", json={"name": name, "pin": pin})
    assert rejected.status_code == 401
    assert accepted.is_success, accepted.text


def test_guests_setting_takes_effect(kiosk_url):
    with open_client(kiosk_url) as client:
        assert client.post("/api/guest").status_code == 403


def test_wrong_teacher_password_is_rejected(kiosk_url):
    with open_client(kiosk_url) as client:
        assert client.post("/teacher/sign-in", data={"password": "wrong"}).status_code == 401


@pytest.mark.parametrize(
    ("name", "class_name", "assigned_scenes"),
    [
        ("李梅", "一班", {"pharmacy"}),
        ("王伟", "一班", {"pharmacy"}),
        ("Carlos", "Evening group", {"bank", "train"}),
    ],
)
def test_teacher_sees_class_and_assignments(kiosk_url, name, class_name, assigned_scenes):
    with open_client(kiosk_url) as client:
        client.post("/teacher/sign-in", data={"password": TEACHER_PASSWORD}).raise_for_status()
        overview = client.get("/teacher").text
        learner_page = client.get(PageParser(overview).links[name]).text
    assert class_name in overview
    assert class_name in learner_page
    scene_ids = {"bank", "hotel", "pharmacy", "train"}
    assert PageParser(learner_page).checked_values & scene_ids == assigned_scenes
