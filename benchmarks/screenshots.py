"""Capture every kiosk screen at three viewport sizes, using synthetic learner speech.

python -m benchmarks.screenshots OUTPUT_DIRECTORY
"""

import sys
import tempfile
from pathlib import Path

from tests.support.kiosk import (
    KioskProcess,
    assign_to_class,
    get_class_id,
    get_fake_microphone_flags,
    get_learner_id,
    launch_chromium,
)
from tests.support.lessons import build_clip
from voice_tutor.speech.audio import encode_wav

VIEWPORT_SIZES = {"phone": (375, 740), "tablet": (820, 1100), "wide": (1440, 900)}
CLASSMATES = {
    ("王芳", "Evening A"): ["I want check in.", "Yes, I have reservation.", "My name is Wang Fang."],
    ("Chen Jie", "Evening B"): ["I'd like to check in.", "I book it yesterday.", "I am Chen Jie."],
}


def main(output_directory):
    def capture_screenshots(name, full_page=False):
        for size_name, (width, height) in VIEWPORT_SIZES.items():
            page.set_viewport_size({"width": width, "height": height})
            page.wait_for_timeout(150)
            page.screenshot(path=Path(output_directory) / f"{name}-{size_name}.png", full_page=full_page)

    def click_button(name):
        page.get_by_role("button", name=name).first.click()

    def submit_answer(text):
        page.wait_for_timeout(1100)
        page.locator(".fallback input").fill(text)
        page.keyboard.press("Enter")

    with tempfile.TemporaryDirectory() as data_directory, KioskProcess(data_directory) as kiosk:
        for name_and_class, answers in CLASSMATES.items():
            with kiosk.open_text_lesson(kiosk.sign_in_learner(*name_and_class)) as lesson_client:
                list(map(lesson_client.send_answer, answers))
        kiosk.sign_in_learner("Li Mei", "Evening A")
        assignment_path = assign_to_class(kiosk, "Evening A", subject="scene:restaurant")
        samples = build_clip(1, "Hello, how are you?", 27, "I like a table for two person.", 60)
        (wav_path := Path(data_directory) / "voice.wav").write_bytes(encode_wav(samples))
        with launch_chromium(*get_fake_microphone_flags(wav_path)) as browser:
            page = browser.new_page()
            page.on("pageerror", print)
            page.on("console", lambda message: print(message.text))
            page.goto(kiosk.url)
            page.get_by_label("Name").fill("Li Mei")
            capture_screenshots("sign-in")
            page.get_by_label("PIN").fill("2468")
            click_button("Sign in")
            page.get_by_text("We can hear you.").wait_for()
            capture_screenshots("check")
            click_button("Continue")
            page.locator(".scenes").wait_for()
            capture_screenshots("scenes")
            page.locator("[data-scene=restaurant]").click()
            page.locator(".correction button").first.wait_for(timeout=60_000)
            page.locator(".speaker-indicator[data-state=open]").wait_for()
            capture_screenshots("lesson")
            click_button("Stop")
            page.wait_for_timeout(500)
            click_button("Yes, stop")
            page.locator(".result").wait_for()
            capture_screenshots("summary")
            click_button("Back to the scenes")
            click_button("中文")
            page.locator("[data-scene=directions]").click()
            page.locator(".bubble").wait_for()
            submit_answer("Where is museum?")
            page.locator(".correction").wait_for()
            capture_screenshots("map")
            page.go_back()
            click_button("English")
            click_button("My progress")
            page.locator(".errors").last.wait_for()
            capture_screenshots("progress")
            page.goto(f"{kiosk.url}/teacher")
            page.get_by_label("Password").fill(kiosk.password)
            click_button("Sign in")
            with kiosk.open_text_lesson(kiosk.sign_in_learner("Zhao Lei", "Evening B"), "airport"):
                page.reload()
                capture_screenshots("teacher", full_page=True)
            page.get_by_role("link", name="Li Mei").click()
            capture_screenshots("report", full_page=True)
            class_path = f"/teacher/classes/{get_class_id(kiosk, 'Evening A')}"
            for name, path in {
                "class": class_path,
                "slips": f"{class_path}/slips",
                "assignment": assignment_path,
                "marking": f"{assignment_path}/learners/{get_learner_id(kiosk, 'Li Mei')}",
                "teach-next": f"{class_path}/teach-next",
                "script": "/teacher/scenes/hotel",
            }.items():
                page.goto(kiosk.url + path)
                capture_screenshots(name, full_page=True)
            page.get_by_label("Title of your copy").fill("At the hostel")
            click_button("Copy and edit")
            page.locator("[data-section='steps.0']").click()
            page.get_by_label("The tutor says").wait_for()
            capture_screenshots("editor")
        print(kiosk.error_log)


if __name__ == "__main__":
    main(*sys.argv[1:])
