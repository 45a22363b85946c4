"""A teacher previews and imports a workbook, adds a learner and issues slips, in Chromium."""

from playwright.sync_api import expect

from tests.roster.support import write_xlsx
from tests.support.cli import query_database
from tests.support.kiosk import launch_chromium

ROWS = [
    ["Evening school"],
    ["Student #", "Name", "Class", "Room"],
    ["0880001", "Zhou Min", "Preview 1", "North"],
    ["0880002", "Zhou Min", "Preview 1", "North"],
    ["", "Qian Yu", "Preview 1", "North"],
    ["0880004", "Left Early", "Preview 1", "North"],
]


def test_teacher_previews_imports_and_reissues_slips(kiosk):
    kiosk.sign_in_learner("Qian Yu", "Preview 0")
    with launch_chromium() as browser:
        context = browser.new_context()
        context.set_default_timeout(60_000)
        expect.set_options(timeout=60_000)
        (page := context.new_page()).goto(f"{kiosk.url}/teacher")
        page.get_by_label("Password").fill(kiosk.password)
        page.get_by_role("button", name="Sign in").click()
        file = {"name": "list.xlsx", "mimeType": "application/zip", "buffer": write_xlsx({"Sheet1": ROWS})}
        page.get_by_label("A class list").set_input_files(file)
        page.get_by_role("button", name="Preview the list").click()
        expect(page.locator("#import")).to_be_disabled()
        page.get_by_label("Who is this?").select_option(label="The same person as Qian Yu · Preview 0")
        expect(page.locator("#summary")).to_contain_text("Moved: 1")
        page.get_by_label("Import row 6").uncheck()
        expect(page.locator("#summary")).to_contain_text("New: 2")
        page.reload()
        expect(page.get_by_label("Import row 6")).not_to_be_checked()
        assert not query_database(kiosk.data_directory, "SELECT 1 FROM learners WHERE name = 'Zhou Min'")

        (stale_page := context.new_page()).goto(page.url)
        page.locator("#import").dblclick()
        expect(page.locator(".identifier")).to_contain_text(["0880001", "0880002"])
        pins = page.locator(".slip code").all_inner_texts()
        page.reload()
        expect(page.locator(".slip code")).to_have_text(pins)
        stale_page.locator("#import").click()
        expect(stale_page.locator(".slip code")).to_have_text(pins)

        page.get_by_role("link", name="Done").click()
        page.get_by_label("Name", exact=True).fill("Sun Late")
        page.get_by_label("Class", exact=True).fill("Preview 1")
        page.get_by_role("button", name="Add one learner").dblclick()
        expect(page.locator(".identifier")).to_have_text(["Sun Late"])

        [[class_id]] = query_database(kiosk.data_directory, "SELECT id FROM classes WHERE name = 'Preview 1'")
        page.goto(f"{kiosk.url}/teacher/classes/{class_id}/slips")
        page.get_by_text("Issue slips for the whole class again").click()
        page.get_by_role("button", name="New PINs for everyone").dblclick()
        page.wait_for_url("**/teacher/slips/*")
        expect(page.locator(".identifier")).to_have_text(["Qian Yu", "0880001", "0880002", "Sun Late"])
        pin = page.locator(".slip code").nth(2).inner_text()
        page.goto(kiosk.url)
        page.get_by_label("Name or student number").fill("0880002")
        page.get_by_label("PIN").fill(pin)
        page.get_by_role("button", name="Sign in").click()
        expect(page.locator(".who")).to_have_text("Zhou Min")
