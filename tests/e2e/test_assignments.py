"""Assigns, practises and marks in Chromium."""

from playwright.sync_api import expect

from tests.e2e.test_kiosk_browser import click_button, open_page, submit_sign_in
from tests.support.kiosk import get_class_id, launch_chromium

COMMENT = "<img src=x onerror=alert(1)> 很好"


def test_teacher_assigns_and_marks_and_learner_starts_each_assignment_and_reads_the_mark(kiosk):
    answerer, skipper = (kiosk.sign_in_learner(name, "Marking") for name in ("Answerer", "Skipper"))
    with launch_chromium() as browser:
        page = open_page(context := browser.new_context(), f"{kiosk.url}/teacher")
        page.get_by_label("Password").fill(kiosk.password)
        click_button(page, "Sign in")
        page.wait_for_selector("text=Sign out")
        page.goto(f"{kiosk.url}/teacher/classes/{get_class_id(kiosk, 'Marking')}/assignments")
        for row_count, subject in enumerate(["scene:hotel", "topic:food", "placement:"], 1):
            page.get_by_label("What to do").select_option(subject)
            expect(page.get_by_label("Minutes of talk")).to_be_visible(visible=subject == "topic:food")
            page.get_by_label("Due date").fill(f"2099-03-0{row_count}")
            page.get_by_role("button", name="Assign").dblclick()
            expect(page.locator("tbody tr")).to_have_count(row_count)
            page.wait_for_load_state()

        with kiosk.open_text_lesson(answerer) as lesson:
            lesson.send_answer("I want check in.")
        with kiosk.open_text_lesson(skipper) as lesson:
            lesson.send_answer("Skip.")
        page.reload()
        expect(page.locator("tbody tr")).to_have_count(3)
        expect(page.locator("tbody tr").first.locator("td")).to_have_text(["0 of 2", "–", "1", "1", "–"])
        page.get_by_role("link", name="At the hotel").click()
        page.get_by_role("link", name="Start marking").click()
        expect(page.locator(".answer")).to_contain_text("I want check in.")
        stale_page = open_page(context, page.url)
        page.get_by_label("Mark").fill("B+")
        page.get_by_label("Comment").fill(COMMENT)
        page.get_by_role("button", name="Save and next").dblclick()
        expect(page.locator(".heading")).to_contain_text("Only skipped")
        stale_page.get_by_label("Mark").fill("C")
        stale_page.keyboard.press("Enter")
        expect(stale_page.locator(".finding")).to_contain_text(f"B+ {COMMENT}")
        expect(stale_page.get_by_label("Mark")).to_have_value("C")

        learner_page = open_page(browser, kiosk.url)
        submit_sign_in(learner_page, "Answerer")
        click_button(learner_page, "Type instead")
        rows = learner_page.locator(".assignment")
        expect(rows.first).to_contain_text(f"due Sun, Mar 1Mark: B+StartYour teacher's comment{COMMENT}")
        for index, expected_text in enumerate(["At the hotel", "food", "find your level"]):
            rows.nth(index).get_by_role("button", name="Start").click()
            expect(learner_page.locator(".bubble.tutor").first).to_be_visible(timeout=90_000)
            expect(learner_page.locator("main")).to_contain_text(expected_text)
            learner_page.go_back()
        learner_page.locator("#language").click()
        expect(rows.first).to_contain_text("成绩：B+")
        assert page.unexpected_events + stale_page.unexpected_events + learner_page.unexpected_events == []
