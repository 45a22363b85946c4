"""The kiosk's pages in Chromium, and a spoken lesson over its WebSocket."""

import os
import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.cli import wait_until
from tests.support.kiosk import get_fake_microphone_flags, launch_chromium, run_spoken_lesson
from tests.support.lessons import build_clip, load_speech_models, synthesize_speech
from tests.support.transcripts import ADVANCED_ANSWERS
from voice_tutor.nlp.text.normalization import normalize_text
from voice_tutor.speech.audio import Audio, encode_wav, make_silence

pytestmark = [
    pytest.mark.real_time("kiosk"),
    pytest.mark.skipif(not (shutil.which("chromium") or os.environ.get("CI")), reason="needs Chromium"),
]
expect.set_options(timeout=90_000)
HTML_PAYLOAD = "<img src=x onerror=alert(1)>"
# Records played audio buffers in `window.played`, and the latest WebSocket in `window.socket`.
INSTRUMENTATION_SCRIPT = """
window.played = [];
const start = AudioBufferSourceNode.prototype.start;
AudioBufferSourceNode.prototype.start = function (...when) {
  played.push([this.buffer.sampleRate, [...this.buffer.getChannelData(0)]]);
  start.apply(this, when);
};
window.WebSocket = class extends WebSocket {
  constructor(url) { super(url); window.socket = this; }
};
"""


def open_page(browser, url, **options):
    page = browser.new_page(**options)
    page.set_default_timeout(90_000)
    page.unexpected_events = []
    page.on("pageerror", lambda error: page.unexpected_events.append(error))
    page.on("dialog", lambda dialog: page.unexpected_events.append(dialog))
    page.add_init_script(INSTRUMENTATION_SCRIPT)
    page.goto(url)
    return page


def click_button(page, name):
    page.get_by_role("button", name=name).first.click()


def press_keys(page, key_names):
    for name in key_names.split():
        page.keyboard.press(name)


def submit_sign_in(page, name):
    page.get_by_label("Name").fill(name)
    page.get_by_label("PIN").fill("2468")
    page.keyboard.press("Enter")


def transcribe_played_audio(page):
    played_buffers = page.evaluate("played.splice(0)")
    parts = [Audio(np.array(samples, np.float32), rate).resample_to(16_000) for rate, samples in played_buffers]
    return normalize_text(load_speech_models().recognizers.recognize_recording(np.concatenate(parts)).text)


def test_spoken_error_is_corrected_in_audio_and_text_and_shown_to_teacher(kiosk, tmp_path):
    with kiosk.open_text_lesson(kiosk.sign_in_learner("Hua"), "restaurant"):
        pass  # the next connection resumes this lesson with a short "Welcome back"
    # Chromium plays the file from the moment the microphone opens.
    samples = build_clip(0.5, "Hello, how are you?", 17, "I like a table for two person.", make_silence(120))
    (wav_path := tmp_path / "voice.wav").write_bytes(encode_wav(samples))
    with launch_chromium(*get_fake_microphone_flags(wav_path)) as browser:
        page = open_page(browser, kiosk.url)
        submit_sign_in(page, "Hua")
        expect(page.get_by_text("We can hear you.")).to_be_visible()
        click_button(page, "Continue")
        click_button(page, "At a restaurant")
        expect(page.locator(".speaker-indicator")).to_contain_text("Help in")
        page.evaluate("played.length = 0")
        expect(page.locator(".bubble.you").last).to_contain_text("two person")
        expect(page.locator(".correction ins").last).to_contain_text("people")
        expect(page.locator(".speaker-indicator")).to_contain_text("Your turn")
        click_button(page, "Pause")
        expect(page.locator(".speaker-indicator")).to_contain_text("Paused")
        assert "people" in transcribe_played_audio(page)
        for name, expected_word in ("My voice", "person"), ("Model", "people"):
            click_button(page, name)
            page.wait_for_function("() => played.length")
            assert expected_word in transcribe_played_audio(page)
        page.goto(f"{kiosk.url}/teacher")
        page.get_by_label("Password").fill(kiosk.password)
        click_button(page, "Sign in")
        page.get_by_role("link", name="Hua").last.click()
        expect(page.locator(".answer ins", has_text="people")).to_be_visible()
        assert page.locator("audio").first.evaluate("a => a.play().then(() => a.duration)") > 1
        assert page.unexpected_events == []


def test_mobile_text_lesson_escapes_html_reconnects_and_signs_out_when_idle(kiosk):
    kiosk.sign_in_learner(HTML_PAYLOAD)
    with launch_chromium("--deny-permission-prompts", "--use-fake-device-for-media-stream") as browser:
        page = open_page(browser, kiosk.url, viewport={"width": 360, "height": 700}, has_touch=True)
        page.clock.install()
        page.reload()
        submit_sign_in(page, HTML_PAYLOAD)
        expect(page.get_by_role("status")).to_contain_text("blocked the microphone")
        page.get_by_role("button", name="Type instead").tap()
        page.get_by_role("button", name="At the hotel").tap()
        expect(page.get_by_label("Type your answer")).to_be_focused()
        page.get_by_role("button", name="Again").dblclick()
        expect(page.locator(".bubble.tutor")).to_have_count(2)
        page.keyboard.type(f"I want check in. {HTML_PAYLOAD}\n")
        expect(page.locator(".bubble.you")).to_contain_text(HTML_PAYLOAD)
        expect(page.locator("#who")).to_have_text(HTML_PAYLOAD)
        assert page.locator("img[src=x]").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 360

        goal = page.locator(".goal").inner_text()
        page.evaluate("socket.close()")
        expect(page.locator(".bubble.tutor").last).to_contain_text("Welcome back")
        assert page.locator(".goal").inner_text() == goal
        click_button(page, "Subtitles")
        expect(page.locator(".subtitles").last).to_be_hidden()
        click_button(page, "中文")
        expect(page.get_by_role("button", name="再说一遍")).to_be_visible()

        page.clock.fast_forward(105_000)
        expect(page.get_by_role("dialog")).to_contain_text("你还在吗")
        page.clock.fast_forward(20_000)
        expect(page.get_by_label("PIN")).to_be_visible()
        assert not re.search("onerror|check in", page.content())
        assert page.request.get(f"{kiosk.url}/api/me").status == 401
        assert page.unexpected_events == []


def test_keyboard_navigation_works_and_sign_out_clears_other_tab(kiosk):
    kiosk.sign_in_learner("Jun")
    with launch_chromium("--deny-permission-prompts") as browser:
        page = open_page(browser.new_context(), kiosk.url)
        expect(page.get_by_label("Name")).to_be_focused()
        press_keys(page, "J u n Tab 2 4 6 8 Enter")
        expect(page.get_by_role("button", name="Try again")).to_be_focused()
        press_keys(page, "Tab Enter")
        expect(page.locator(".scenes")).to_be_visible()
        press_keys(page, "Tab Tab Tab Enter")
        expect(page.locator(".bubble.tutor")).to_be_visible()
        page.keyboard.press("Alt+h")
        expect(page.locator(".task .say")).to_be_visible()
        page.locator(".tappable", has_text=re.compile("^help$")).last.click()
        expect(page.locator(".dictionary-entry")).to_contain_text(re.compile("帮.*Saved to your word book"))
        page.keyboard.press("Escape")
        expect(page.locator(".dictionary-entry")).to_be_hidden()
        page.go_back()
        expect(page.get_by_text("Go on where you stopped")).to_be_visible()
        expect(page.get_by_text("1 to review")).to_be_visible()
        click_button(page, "My progress")
        expect(page.locator(".dictionary-entry")).to_contain_text("help")
        other_page = open_page(page.context, kiosk.url)
        click_button(other_page, "Sign out")
        expect(page.get_by_text("You have been signed out.")).to_be_visible()
        assert "Jun" not in page.content()
        assert page.unexpected_events == []


@pytest.mark.parametrize(
    ("script", "expected_text"),
    [
        ("Object.defineProperty(window, 'isSecureContext', {value: false})", "https://"),
        (
            "navigator.mediaDevices.getUserMedia = async () => { throw {name: 'NotFoundError'} }",
            "No microphone was found",
        ),
    ],
)
def test_missing_microphone_or_insecure_context_is_explained(kiosk, script, expected_text):
    with launch_chromium() as browser:
        page = open_page(browser, kiosk.url)
        page.evaluate(f"() => {{ {script} }}")
        click_button(page, "guest")
        expect(page.get_by_role("status")).to_contain_text(expected_text)


@pytest.fixture
def lunch_steps(kiosk):
    """Add a two-step scene to the shared kiosk, and remove it whether or not the test passes."""
    steps = {"To eat?": "Could I have some rice, please?", "And?": "That's all, thank you."}
    (kiosk.data_directory / "scenes").mkdir(exist_ok=True)
    (scene_path := kiosk.data_directory / "scenes" / "lunch.toml").write_text(
        "".join(
            f'[[steps]]\nask = "{question}"\ngoal = "Say."\nmodel = "{answer}"\n' for question, answer in steps.items()
        )
    )
    yield steps
    scene_path.unlink()


def test_mispronounced_word_is_in_summary_with_both_clips_and_can_be_drilled(kiosk, lunch_steps):
    with kiosk.open_text_lesson(learner := kiosk.sign_in_learner("Lan"), "lunch") as lesson:
        lesson.send_message(type="command", command="help")
    options, answers = (kiosk.get_websocket_options(learner), ["Could I have some lice please?", lunch_steps["And?"]])
    messages = run_spoken_lesson(options, list(map(synthesize_speech, answers)), scene="lunch")
    assert len(messages[-1]["summary"]["words"]) == 1, [message for message in messages if "is_final" in message]
    [word] = messages[-1]["summary"]["words"]
    assert word["word"] == "rice"
    assert "tongue" in word["tip"]["en"]
    for clip_key in "learner_clip", "reference_clip":
        assert len(learner.get(f"/api/clips/{word[clip_key]}").content) > 30_000
    assert "clear" in str(
        run_spoken_lesson(options, [synthesize_speech(lunch_steps["To eat?"])], is_word_drill=True)[-1]["lines"]
    )
    assert "words_per_minute" in learner.get("/api/me").json()["delivery"]


def test_page_discloses_recording_and_signs_out_only_when_last_tab_closes(kiosk):
    kiosk.sign_in_learner("Kai")
    with launch_chromium("--deny-permission-prompts") as browser:
        context = browser.new_context()
        page = open_page(context, kiosk.url)
        submit_sign_in(page, "Kai")
        expect(page.get_by_text("recorded and kept for 30 days")).to_be_visible()
        with page.expect_response("**/api/touch") as renewal:
            page.reload()
        assert renewal.value.status == 204
        expect(page.locator("#who")).to_have_text("Kai")
        # The new tab's own renewal must finish first, or it can arrive after the last tab has closed.
        with context.expect_event("response", lambda response: response.url.endswith("/api/touch")):
            other_page = open_page(context, kiosk.url)
        expect(other_page.locator("#who")).to_have_text("Kai")
        with other_page.expect_response("**/api/touch") as renewal:
            page.close(run_before_unload=True)
        assert renewal.value.status == 204
        other_page.goto("about:blank")  # also fires "pagehide"; Chromium may drop the beacon of a closing renderer
        wait_until(lambda: context.request.get(f"{kiosk.url}/api/signed-in").status == 401, 60)
        expect(open_page(context, kiosk.url).get_by_label("PIN")).to_be_visible()


def test_conversation_defers_corrections_survives_a_reconnect_and_ends_with_a_summary(kiosk):
    kiosk.sign_in_learner("Tao")
    with launch_chromium("--deny-permission-prompts") as browser:
        page = open_page(browser, kiosk.url, viewport={"width": 390, "height": 720})
        submit_sign_in(page, "Tao")
        click_button(page, "Type instead")
        click_button(page, "Free conversation")
        page.get_by_label("At the end").check()
        click_button(page, "Pets and animals")
        expect(page.locator(".bubble.tutor")).to_contain_text("Do you have a pet?")
        page.get_by_label("Type your answer").fill("Yes, I have two dog.")
        page.keyboard.press("Enter")
        expect(page.locator(".bubble.tutor")).to_have_count(2)
        page.evaluate("socket.close()")
        expect(page.locator(".bubble.tutor").last).to_contain_text("Welcome back")
        assert page.locator(".correction").count() == 0
        page.get_by_label("Type your answer").fill("Goodbye.")
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", name="Finished")).to_be_visible()
        expect(page.locator(".correction ins")).to_contain_text("dogs")
        assert page.unexpected_events == []


def test_placement_card_leads_to_a_level_with_its_reasons(kiosk):
    kiosk.sign_in_learner("Lan")
    with launch_chromium("--deny-permission-prompts") as browser:
        page = open_page(browser, kiosk.url, viewport={"width": 390, "height": 720})
        submit_sign_in(page, "Lan")
        click_button(page, "Type instead")
        click_button(page, "Find your level")
        for index, answer in enumerate([" ".join(ADVANCED_ANSWERS[:4]), "Goodbye."], start=1):
            expect(page.locator(".bubble.tutor")).to_have_count(index)
            page.get_by_label("Type your answer").fill(answer)
            page.keyboard.press("Enter")
        for expected_text in "B1", "long sentences", "not an exam", "这不是考试":
            expect(page.locator(".placement")).to_contain_text(expected_text)
        assert page.unexpected_events == []
