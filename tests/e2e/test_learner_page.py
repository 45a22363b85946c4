"""A home user's first visit in Chromium, at a phone's size."""

import os
import shutil

import pytest
from playwright.sync_api import expect

from tests.e2e.test_kiosk_browser import click_button, open_page, transcribe_played_audio
from tests.support.kiosk import launch_chromium

pytestmark = [
    pytest.mark.real_time("kiosk"),
    pytest.mark.skipif(not (shutil.which("chromium") or os.environ.get("CI")), reason="needs Chromium"),
]
PHONE_VIEWPORT = {"width": 390, "height": 720}
FAIL_FIRST_WORKLET_SCRIPT = """() => {
  navigator.audioSession = {};
  const { addModule } = Worklet.prototype;
  Worklet.prototype.addModule = () => { Worklet.prototype.addModule = addModule; return Promise.reject(new Error()); };
}"""

# One script, so that playback cannot reach the next line between the clicks.
PLAY_THEN_STOP_SCRIPT = """(line) => {
  const toggle = document.querySelector(".playback .primary");
  return [line, toggle].flatMap((button) => (button.click(), [line.parentElement.ariaCurrent, toggle.textContent]));
}"""


def create_profile(page, name):
    page.get_by_label("Name").fill(name)
    page.get_by_role("button", name="Make a new profile").or_(page.get_by_role("button", name="Start")).click()


def test_new_profile_reaches_the_scenes_in_one_tap_and_recovers_from_a_failed_worklet_load(kiosk):
    with launch_chromium("--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream") as browser:
        page = open_page(browser, kiosk.url, viewport=PHONE_VIEWPORT)
        create_profile(page, "Page Xu")
        expect(page.get_by_text("Your spoken answers are recorded")).to_be_visible()
        expect(page.locator(".scenes")).to_be_visible()
        page.reload()
        expect(page.locator(".scenes")).to_be_visible()
        click_button(page, "Sign out")
        expect(page.get_by_text("You have been signed out.")).to_be_visible()
        page.evaluate(FAIL_FIRST_WORKLET_SCRIPT)
        click_button(page, "Continue as Page Xu")
        expect(page.get_by_role("button", name="Try again")).to_be_visible()
        assert page.evaluate("navigator.audioSession.type") == "playback"
        click_button(page, "Try again")
        expect(page.locator(".scenes")).to_be_visible()
        assert page.evaluate("navigator.audioSession.type") == "play-and-record"
        assert page.unexpected_events == []


def test_phone_shows_the_whole_correction_and_a_reload_keeps_the_screen_and_language(kiosk):
    with launch_chromium("--deny-permission-prompts") as browser:
        page = open_page(browser, kiosk.url, viewport=PHONE_VIEWPORT)
        page.clock.install()
        create_profile(page, "Page Yan")
        click_button(page, "Type instead")
        click_button(page, "At the hotel")
        page.get_by_label("Type your answer").fill("I want check in with two bag.")
        page.keyboard.press("Enter")
        for selector in ".correction", ".turn:last-child .bubble.tutor", ".task .say .label":
            expect(page.locator(selector)).to_be_in_viewport(ratio=0.99)
        click_button(page, "中文")
        page.keyboard.press("Alt+f")
        expect(page.locator(".bubble.tutor")).to_have_count(3)
        page.clock.fast_forward(600_000)  # a profile without a PIN has no idle timeout
        for name in "结束", "确定结束":
            page.wait_for_timeout(150)  # the rate limit for commands
            click_button(page, name)
        expect(page.get_by_role("heading", name="先到这里")).to_be_visible()
        page.reload()
        expect(page.get_by_role("heading", name="先到这里")).to_be_visible()
        expect(page.locator(".correction ins").last).to_contain_text("bags")
        click_button(page, "返回场景")
        expect(page.get_by_text("待复习")).to_be_in_viewport()
        click_button(page, "设置")
        expect(page.get_by_label("老师的语速")).to_have_value("× 1.2")
        page.get_by_label("等待时间").select_option("× 2")
        expect(page.get_by_text("已保存")).to_be_visible()
        assert page.request.get(f"{kiosk.url}/api/me").json()["patience"] == 2
        click_button(page, "English")
        page.get_by_role("checkbox").check()
        click_button(page, "Delete everything")
        expect(page.get_by_text("Your profile and records are deleted.")).to_be_visible()
        assert "Page Yan" not in page.content()
        assert page.unexpected_events == []


def test_ended_scene_is_played_back_shadowed_and_repeated_with_hidden_text(kiosk):
    with launch_chromium("--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream") as browser:
        page = open_page(browser, kiosk.url, viewport=PHONE_VIEWPORT)
        create_profile(page, "Page Zhu")
        click_button(page, "At the hotel")
        expect(page.locator(".bubble.tutor")).to_have_count(1)
        page.get_by_label("Or type your answer").fill("I want check in.")
        page.keyboard.press("Enter")
        expect(page.locator(".correction button")).to_have_count(1)
        for name in "Stop", "Yes, stop":
            page.wait_for_timeout(150)  # the rate limit for commands
            click_button(page, name)

        click_button(page, "Listen to the dialogue")
        learner_line = page.get_by_role("button", name="no recording I want check in.")
        assert learner_line.evaluate(PLAY_THEN_STOP_SCRIPT) == ["true", "Stop", None, "Play"]
        assert "[stop]" not in page.content()
        page.evaluate("played.length = 0")
        page.get_by_role("button", name="I want to check in.").first.click()
        page.wait_for_function("() => played.length > 0")
        assert "want to" in transcribe_played_audio(page)
        assert page.request.get(f"{kiosk.url}/api/playback/999").status == 404
        click_button(page, "Back to the summary")

        click_button(page, "Repeat its lines")
        expect(page.locator(".task .say")).to_contain_text("?")
        click_button(page, "Skip")
        expect(page.locator(".task .say")).to_contain_text("I want to check in.")
        for name in "Stop", "Yes, stop":
            page.wait_for_timeout(150)
            click_button(page, name)

        click_button(page, "Try it with the text hidden")
        expect(page.get_by_role("button", name="Show the line")).to_have_count(1)
        page.reload()
        expect(page.get_by_text("Your goal")).to_be_visible()
        expect(page.locator(".subtitles, .frame, .earlier")).to_have_count(0)
        page.keyboard.press("Alt+r")
        expect(page.locator(":focus > .subtitles")).to_contain_text("?")
        expect(page.locator(".subtitles")).to_have_count(1)
        assert page.unexpected_events == []
