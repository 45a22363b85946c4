"""A spoken lesson in Firefox, whose microphone and speaker are a private PulseAudio server."""

import os
import shutil

import pytest

from tests.support.cli import wait_until
from tests.support.firefox import TIMEOUT_S, launch_firefox
from tests.support.lessons import synthesize_speech
from tests.support.virtual_audio import VirtualAudioServer

pytestmark = [
    pytest.mark.real_time("kiosk"),
    pytest.mark.skipif(not (shutil.which("firefox-esr") or os.environ.get("CI")), reason="needs firefox-esr"),
]


def test_spoken_error_is_corrected_and_its_recording_plays(kiosk, tmp_path):
    with kiosk.open_text_lesson(kiosk.sign_in_learner("Fang"), "restaurant"):
        pass  # the next connection resumes this lesson with a short "Welcome back"
    greeting, answer = map(synthesize_speech, ("Hello, how are you?", "I like a table for two person."))
    with VirtualAudioServer() as audio_server, launch_firefox(tmp_path, audio_server.env) as page:
        page.open_url(kiosk.url)
        page.wait_for_text("label", "PIN")
        for field_name, text in ("name", "Fang"), ("pin", "2468"):
            page.evaluate_script(f"document.querySelector('input[name={field_name}]').value = '{text}'")
        page.evaluate_script("document.forms[0].requestSubmit()")
        wait_until(
            lambda: audio_server.play_to_microphone(greeting) and page.has_text("body", "We can hear you."), TIMEOUT_S
        )
        page.click_button("Continue")
        page.click_button("At a restaurant")
        page.wait_for_text(".speaker-indicator", "Help in")
        _, speech_end_s = audio_server.play_to_microphone(answer)
        assert audio_server.wait_for_sound(TIMEOUT_S, since_s=speech_end_s) is not None
        page.wait_for_text(".bubble.you", "two person")
        page.wait_for_text(".correction ins", "people")
        page.wait_for_text(".speaker-indicator", "Your turn")
        page.click_button("Pause")
        page.wait_for_text(".speaker-indicator", "Paused")
        for button_text in "My voice", "Model":
            assert audio_server.wait_for_silence(1.5, TIMEOUT_S)
            page.click_button(button_text)
            assert audio_server.wait_for_sound(TIMEOUT_S) is not None, button_text
