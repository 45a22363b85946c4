"""A teacher manages a class and its learners in Chromium."""

import os
import shutil

import pytest
from playwright.sync_api import expect

from tests.e2e.test_kiosk_browser import HTML_PAYLOAD, open_page
from tests.support.kiosk import launch_chromium

pytestmark = pytest.mark.skipif(not (shutil.which("chromium") or os.environ.get("CI")), reason="needs Chromium")


def get_button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def test_teacher_creates_fills_renames_and_archives_a_class(kiosk):
    kiosk.sign_in_learner("Walkthrough Lee", "Walkthrough old")
    with kiosk.open_text_lesson(kiosk.sign_in_learner("Walkthrough Li", "Walkthrough old")) as lesson:
        lesson.send_answer("I want check in.")
    with launch_chromium() as browser:
        page = open_page(browser.new_context(), f"{kiosk.url}/teacher")
        page.get_by_label("Password").fill(kiosk.password)
        get_button(page, "Sign in").click()
        page.get_by_label("New class").fill("Walkthrough new")
        get_button(page, "Create").dblclick()
        expect(page.get_by_role("heading", name="Walkthrough new")).to_be_visible()
        stale_page = open_page(page.context, page.url)
        page.get_by_label("Class name").fill(class_name := f"Walkthrough {HTML_PAYLOAD}")
        get_button(page, "Rename").dblclick()
        expect(page.get_by_role("heading", name=class_name)).to_be_visible()
        stale_page.get_by_label("Class name").fill("Walkthrough stale")
        get_button(stale_page, "Rename").click()
        expect(stale_page.get_by_role("alert")).to_contain_text("changed on another page")
        expect(stale_page.get_by_label("Class name")).to_have_value("Walkthrough stale")

        page.goto(f"{kiosk.url}/teacher")
        page.get_by_role("searchbox").fill("walkthrough")
        get_button(page, "Find a learner").click()
        get_button(page, "Merge two…").click()
        page.get_by_role("link", name="Back").click()
        page.get_by_label("Select all").check()
        page.get_by_label("Move to").select_option(label=class_name)
        get_button(page, "Move").dblclick()
        expect(page.get_by_role("status")).to_have_text("Moved.")
        page.reload()
        page.get_by_role("link", name=class_name).first.click()
        page.get_by_label("Select all").check()
        get_button(page, "Merge two…").click()
        page.get_by_label("Keep Walkthrough Lee").check()
        page.get_by_label("They are the same person").check()
        get_button(page, "Merge").dblclick()
        expect(page.get_by_role("heading", name="Walkthrough Lee")).to_be_visible()
        get_button(page, "Not an error").click()
        get_button(page, "Undo").click()
        expect(get_button(page, "Not an error")).to_be_visible()

        page.get_by_role("link", name=class_name).first.click()
        get_button(page, "Archive the class").click()
        expect(get_button(page, "Restore the class")).to_be_visible()
        get_button(page, "中文").click()
        get_button(page, "恢复班级").click()
        expect(page.get_by_role("status")).to_have_text("已恢复。")
        assert page.unexpected_events == []
