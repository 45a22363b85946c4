"""A teacher writes, tries and publishes a scene in Chromium."""

import os
import shutil

import pytest
from playwright.sync_api import expect

from tests.support.kiosk import launch_chromium
from voice_tutor.content.scene_catalog import SceneCatalog
from voice_tutor.storage.connection import open_database

pytestmark = pytest.mark.skipif(not (shutil.which("chromium") or os.environ.get("CI")), reason="needs Chromium")
TIMEOUT_MS = 90_000
TITLE = "Post <b>office</b>"


def sign_in(page, kiosk):
    page.get_by_label("Password").fill(kiosk.password)
    page.get_by_role("button", name="Sign in").click()
    page.get_by_role("link", name="Scenes", exact=True).click()


def fill_step(page, ask, goal, model):
    for label, text in ("The tutor says", ask), ("The learner's task", goal), ("Model answer", model):
        page.get_by_label(label, exact=True).first.fill(text)


def click_and_wait_for_page(page, name, click_count=1):
    with page.expect_event("load"):
        page.get_by_role("button", name=name, exact=True).click(click_count=click_count)


def count_lessons(kiosk):
    with open_database(kiosk.data_directory / "tutor.db") as db:
        return db["lessons"].count


def test_teacher_writes_tries_and_publishes_a_scene(kiosk):
    def wait_for_text(selector, text, tab=None):
        expect((tab or page).locator(selector)).to_contain_text(text, timeout=TIMEOUT_MS)

    with launch_chromium() as browser:
        (context := browser.new_context()).set_default_timeout(TIMEOUT_MS)
        errors, lesson_count = [], count_lessons(kiosk)
        context.on("weberror", errors.append)
        context.on("dialog", lambda dialog: dialog.accept())
        (page := context.new_page()).goto(f"{kiosk.url}/teacher")
        sign_in(page, kiosk)
        page.get_by_label("Title of a new scene").fill(TITLE)
        click_and_wait_for_page(page, "Create scene", click_count=2)
        page.get_by_label("The tutor's role").fill("Clerk")
        page.get_by_label("Facts on screen", exact=True).fill("Stamp: $1")
        page.get_by_label("Facts on screen", exact=True).nth(1).fill("Box: $3")
        page.reload()
        expect(page.get_by_label("Facts on screen", exact=True).nth(1)).to_have_value("Box: $3", timeout=TIMEOUT_MS)
        page.get_by_role("link", name="Next: the first step").click()
        wait_for_text('[data-key-path="steps.0.ask"]', "Fill this in.")
        fill_step(page, "How will you pay?", "Say how you will pay.", "I want pay by card.")
        wait_for_text(".outline [aria-current]", "How will you pay?")
        wait_for_text('[data-key-path="steps.0.answers.0.models"]', 'to "I want to pay by card."')
        page.get_by_label("Model answer", exact=True).first.fill("I want to pay by card.")
        click_and_wait_for_page(page, "Add a step", click_count=2)
        fill_step(page, "How can I help you?", "Ask for stamps.", "I'd like some stamps.")
        click_and_wait_for_page(page, "Move up")

        page.route("**/edit", lambda route: route.abort())
        page.get_by_label("The tutor replies").fill("Here are your stamps.")
        wait_for_text("#save-error", "Not saved yet")
        context.clear_cookies()  # the session has timed out
        page.unroute("**/edit")
        sign_in(page, kiosk)
        page.locator(".own-scene", has_text=TITLE).get_by_role("link", name="Edit").click()
        wait_for_text("#save-status", "Draft saved")
        expect(page.get_by_label("The tutor replies")).to_have_value("Here are your stamps.")
        (stale_tab := context.new_page()).goto(page.url)
        page.get_by_label("Other right answers").fill("Two stamps, please.")
        page.get_by_role("button", name="Start the conversation").click()
        page.get_by_label("Your answer").fill("Two stamps, please.")
        page.keyboard.press("Enter")
        wait_for_text("#trial-log", "Here are your stamps. How will you pay?")
        stale_tab.get_by_label("The tutor says").fill("Stale text")
        wait_for_text("#save-error", "changed in another tab", stale_tab)
        expect(stale_tab.get_by_label("The tutor says")).to_have_value("Stale text")

        scene_id, directory = "post_b_office_b", kiosk.data_directory / "scenes"
        assert scene_id not in SceneCatalog(directory).scene_ids
        click_and_wait_for_page(page, "Publish", click_count=2)
        expect(page.get_by_role("heading", level=1)).to_have_text(TITLE)
        scene = SceneCatalog(directory).load_scene(scene_id)
        assert [step.ask for step in scene.steps] == [["How can I help you?"], ["How will you pay?"]]
        assert (scene.role, len(scene.facts), count_lessons(kiosk)) == ("Clerk", 2, lesson_count)
        page.get_by_role("link", name="Scenes", exact=True).click()
        with page.expect_event("load"):
            page.locator(".own-scene", has_text=TITLE).get_by_role("button", name="Delete").click()
        assert (scene_id in SceneCatalog(directory).scene_ids, errors) == (False, [])
