"""Runs today's practice in the terminal's session loop and in Chromium."""

import os
import shutil

import pytest
from playwright.sync_api import expect

from tests.e2e.test_kiosk_browser import click_button, open_page
from tests.e2e.test_learner_page import PHONE_VIEWPORT, create_profile
from tests.support.cli import run_cli, run_cli_json
from tests.support.kiosk import launch_chromium
from tests.support.learner import ScriptedLearner, generate_reference_answers
from tests.support.scene_files import build_scene_toml, write_scene_file

CAN_DO_TOML = """can_do = [
  { goal = "I can order tea.", steps = ["drink"] },
  { goal = "I can order and pay.", steps = ["drink", "pay"] },
]
"""


def list_started_scenes(events):
    return [event["scene"] for event in events.filter_events("start")]


def test_practice_runs_its_parts_in_order_resumes_stops_and_counts_days_and_goals(data_directory, tmp_path):
    steps = {"drink": ("What would you like?", "I'd like some tea."), "pay": ("How will you pay?", "I'll pay by card.")}
    write_scene_file(data_directory, CAN_DO_TOML + build_scene_toml(**steps), "tea.toml")
    learner, options = ScriptedLearner(), {"is_daily": True, "skip_resume": False}
    learner.set_day(-1).type_answers("tea", "I'd like some tea.", "Help.", "I want pay by card.")
    events = learner.set_day(0).type_answers(None, generate_reference_answers, generate_reference_answers, **options)
    review_id, scene_id, talk_id = list_started_scenes(events)
    assert (review_id, talk_id) == ("review", "talk")
    assert "See you next time" not in events.tutor_text
    topic_id = learner.session.state.talk.topic_id
    assert list_started_scenes(learner.type_answers(None, "Goodbye.", **options)) == ["talk"]
    assert (learner.session.state.talk.topic_id, learner.session.state.mode) == (topic_id, "completed")
    [next_scene_id] = list_started_scenes(learner.type_answers(None, "Stop.", "Yes.", "Hello.", **options))
    assert next_scene_id != scene_id
    report = run_cli_json("progress")
    assert report["days_practised"] == 2
    assert [goal["reached"] for goal in report["can_do"] if goal["scene"] == "tea"] == [True, False]
    run_cli("progress", "--html", tmp_path / "page.html")
    for text in run_cli("progress").stdout, (tmp_path / "page.html").read_text("utf-8"):
        assert ("I can order tea." in text, "I can order and pay." in text) == (True, False)


@pytest.mark.real_time("kiosk")
@pytest.mark.skipif(not (shutil.which("chromium") or os.environ.get("CI")), reason="needs Chromium")
def test_page_chains_the_parts_keeps_the_position_on_reload_and_stops_the_whole_practice(kiosk):
    with launch_chromium("--deny-permission-prompts") as browser:
        page = open_page(browser, kiosk.url, viewport=PHONE_VIEWPORT)
        create_profile(page, "Page Zhou")
        click_button(page, "Type instead")
        expect(page.locator(".scenes h2")).to_contain_text(["Travel", "Daily life", "Work"])
        expect(page.locator("[data-scene=landlord] img")).to_have_attribute("src", "/static/art/landlord.svg")
        click_button(page, "At the hotel")
        page.get_by_label("Type your answer").fill("I want check in.")
        page.keyboard.press("Enter")
        expect(page.locator(".correction")).to_be_visible()
        for name in "Stop", "Yes, stop":
            page.wait_for_timeout(150)  # the rate limit for commands
            click_button(page, name)
        click_button(page, "Back to")
        click_button(page, "Today's practice")
        current_part = page.locator(".practice-parts [aria-current]")
        for part in "Review", "Scene":
            expect(current_part).to_have_text(part)
            while current_part.all_inner_texts() == [part]:
                page.keyboard.press("Alt+n")
                page.wait_for_timeout(150)
        expect(page.locator(".bubble.tutor").first).to_be_visible()
        page.reload()
        expect(page.get_by_text("Welcome back")).to_be_visible()
        expect(current_part).to_have_text("Talk")
        for name in "Stop", "Yes, stop":
            page.wait_for_timeout(150)
            click_button(page, name)
        expect(page.locator(".practice-summary .row")).to_have_count(3)
        page.reload()
        expect(page.locator(".practice-summary")).to_contain_text("1day practised")
        assert page.unexpected_events == []
