"""In Chromium, a learner saves a lesson file, and the teacher imports it and sees what to teach next."""

import json
import os
import shutil
from zipfile import ZipFile

import pytest
from playwright.sync_api import expect

from tests.e2e.test_kiosk_browser import click_button, open_page
from tests.e2e.test_learner_page import create_profile
from tests.support.cli import query_database
from tests.support.kiosk import get_learner_id, launch_chromium
from tests.support.lesson_files import build_manifest, insert_learner, zip_manifest
from voice_tutor.storage.connection import open_database

pytestmark = pytest.mark.skipif(not (shutil.which("chromium") or os.environ.get("CI")), reason="needs Chromium")


def test_lesson_is_saved_imported_once_and_summarized_for_the_class(kiosk, tmp_path):
    with open_database(kiosk.data_directory / "tutor.db") as db:
        (first_id, class_id), (second_id, _) = (insert_learner(db, "家伟", "Homework", key) for key in ("H1", "H2"))
    with launch_chromium("--deny-permission-prompts") as browser:
        page = open_page(browser, kiosk.url)
        create_profile(page, "Homework Tony")
        click_button(page, "Type instead")
        page.locator("[data-scene=hotel]").last.click()
        page.get_by_label("Type your answer").fill("I want check in with two bag.")
        page.keyboard.press("Enter")
        expect(page.locator(".correction")).to_be_visible(timeout=60_000)
        for name in "Stop", "Yes, stop":
            page.wait_for_timeout(150)  # the rate limit for commands
            click_button(page, name)
        page.get_by_label("Student number").fill("H1")
        with page.expect_download() as download:
            click_button(page, "Save for your teacher")
        download.value.save_as(saved_path := tmp_path / download.value.suggested_filename)
        assert json.loads(ZipFile(saved_path).read("lesson.json"))["learner_name"] == "Homework Tony"
        assert page.unexpected_events == []
        # The same kiosk plays the school's, so the original lesson must go first.
        home_id = get_learner_id(kiosk, "Homework Tony")
        kiosk.sign_in_teacher().post(f"/teacher/learners/{home_id}/delete", data={"sure": "on"})
        (namesake_path := tmp_path / "namesake.lesson").write_bytes(zip_manifest(build_manifest("家伟")))
        (cut_path := tmp_path / "cut.lesson").write_bytes(saved_path.read_bytes()[:200])

        page = (context := browser.new_context()).new_page()
        page.goto(f"{kiosk.url}/teacher")
        page.get_by_label("Password").fill(kiosk.password)
        click_button(page, "Sign in")
        page.goto(teach_next_url := f"{kiosk.url}/teacher/classes/{class_id}/teach-next")
        page.get_by_role("link", name="Work from home").first.click()
        page.get_by_label("Lesson files").set_input_files([saved_path, namesake_path, cut_path])
        click_button(page, "Preview the files")
        expect(page.get_by_role("alert")).to_contain_text("damaged or cut short", timeout=60_000)
        page.reload()
        assert [select.input_value() for select in page.get_by_role("combobox").all()] == [str(first_id), ""]
        (stale_page := context.new_page()).goto(page.url)
        page.get_by_label("namesake.lesson").select_option(str(second_id))
        page.get_by_role("button", name="Import the lessons").dblclick()
        expect(page.get_by_text("On record")).to_have_count(2, timeout=60_000)
        stale_page.get_by_role("combobox").first.focus()
        stale_page.get_by_role("combobox").first.select_option(str(second_id))
        click_button(stale_page, "Import the lessons")
        expect(stale_page.get_by_text("On record")).to_have_count(2, timeout=60_000)
        query = "SELECT learner_id FROM lessons WHERE learner_id IN (?, ?) AND handed_in_at NOT NULL ORDER BY 1"
        assert query_database(kiosk.data_directory, query, first_id, second_id) == [(first_id,), (second_id,)]

        page.goto(teach_next_url)
        expect(page.locator(".pattern").first).to_contain_text("Learners: 2 of 2")
        expect(page.locator(".example").first).to_have_text("I want check in.→I want to check in.")
        assert "家伟" not in page.content()
        page.emulate_media(media="print")
        expect(page.get_by_role("link", name="The last 7 days")).to_be_hidden()
