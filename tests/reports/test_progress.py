"""The `progress` command's text, JSON and HTML reports."""

import base64
import re

from tests.support.cli import run_cli, run_cli_json
from tests.support.learner import ScriptedLearner, generate_reference_answers
from tests.support.lessons import recognize_speech, synthesize_speech
from voice_tutor.nlp.text.normalization import normalize_text
from voice_tutor.speech.audio import read_audio

INCORRECT_SENTENCE = "I want pay by card."


def test_progress_without_lessons_is_empty_and_creates_no_file(data_directory):
    assert run_cli_json("progress")["errors"] == []
    assert list(data_directory.iterdir()) == []
    assert "No lessons yet" in run_cli("progress").stdout
    assert "no learner 'Bo'" in run_cli("progress", "--learner", "Bo").stderr


def test_progress_reports_daily_error_rates_and_mastered_scenes():
    learner = ScriptedLearner()
    learner.set_day(-1).type_answers("hotel", INCORRECT_SENTENCE, "I have two bag.")
    learner.set_day(0).type_answers("airport", generate_reference_answers)
    progress, output = run_cli_json("progress"), run_cli("progress").stdout
    first_day, second_day = progress["days"]
    assert first_day["words"] == 9
    assert first_day["errors"] == {"verb_form": 1, "plural": 1}
    assert second_day["errors"] == {}
    assert [scene["id"] for scene in progress["scenes"] if scene["mastered"]] == ["airport"]
    assert re.search(r"Plurals 单复数 +1 .* 0\.0 █▁", output)


def test_html_report_has_charts_and_both_clips_and_escapes_learner_html(tmp_path):
    learner = ScriptedLearner("<script>alert(1)</script>")
    learner.type_answers("hotel", "I have two bag. <img>", "<img src=x onerror=alert(1)>")
    learner.speak_answers("hotel", synthesize_speech("I want pay by credit card."))
    run_cli("progress", "--html", html_path := tmp_path / "page.html")
    html = html_path.read_text("utf-8")
    assert not re.search("<script|<img|https?:", html)
    assert html.count("<svg") == 8
    assert "Speech rate" in html
    transcripts = []
    for encoded_audio in re.findall('src="data:audio/ogg;base64,(.*?)"', html):
        (path := tmp_path / "sound.ogg").write_bytes(base64.b64decode(encoded_audio))
        transcripts.append(normalize_text(recognize_speech(read_audio(path)).text))
    (path := tmp_path / "sound.mp3").write_bytes(base64.b64decode(re.findall('audio/mpeg;base64,(.*?)"', html)[0]))
    assert normalize_text(recognize_speech(read_audio(path)).text) == "i want pay by credit card"
    learner_transcript, tutor_transcript = transcripts  # TTS is nondeterministic, so the tutor's transcript varies
    assert learner_transcript == "i want pay by credit card"
    assert " to pay " in tutor_transcript
    assert 1 < learner.load_progress()["speaking_s"] < 3
