"""Tests pronunciation drills and fluency measurement in spoken lessons."""

import pytest

from tests.support.cli import run_cli
from tests.support.learner import ScriptedLearner
from tests.support.lessons import LessonDriver, build_clip, synthesize_speech
from tests.support.scene_files import build_scene_toml, write_scene_file
from voice_tutor.cli.lesson_runner import NoReviewDueError
from voice_tutor.dialogue.state import Retry, get_accepted_sentence
from voice_tutor.speech.audio import SAMPLE_RATE

pytestmark = pytest.mark.slow

CORRECT, MISPRONOUNCED = "I'd like to check in.", "I'd like to [[tʃˈɑːk]] in."


def generate_mispronounced_lesson(learner):
    """Yield clips that mispronounce the reference answer, then skip the closing steps."""
    yield synthesize_speech("What do I say?")
    learner.session.state.is_closing = True
    yield synthesize_speech(MISPRONOUNCED)
    skip_clip = synthesize_speech("Skip this question.")
    yield from (skip_clip, skip_clip)


def test_different_wording_is_not_flagged_as_mispronunciation():
    driver = LessonDriver("hotel", "nights", retry=Retry("model", "I'd like to stay for three nights."), turn_count=1)
    driver.play_clips(synthesize_speech("I'd like to stay for four nights."))
    assert (driver.actions, driver.session.state.practice_words) == (["continue"], [])


def test_mispronounced_word_is_not_error_and_is_drilled_then_reviewed():
    learner = ScriptedLearner()
    events = learner.speak_answers("hotel", synthesize_speech("What do I say?"), synthesize_speech(MISPRONOUNCED))
    answer = events.filter_events("learner")[1]
    assert (events.actions, answer["errors"]) == (["model", "continue"], [])
    assert [word["word"] for word in answer["pronunciation"]["words"] if word["flagged"]] == ["check"]
    assert (learner.load_progress()["errors"], learner.load_progress()["words_due"]) == ([], 0)

    events = learner.set_day(2).speak_answers(
        "hotel", generate_mispronounced_lesson(learner), synthesize_speech(MISPRONOUNCED), synthesize_speech(CORRECT)
    )
    assert [event["scene"] for event in events.filter_events("start")] == ["hotel", "words"]
    assert 'One word to practice is "check". Listen for the word "check". This is how you' in events.tutor_text
    assert events.actions[-2:] == ["model", "scene_end"]
    assert "clear" in events.filter_events("tutor")[-1]["text"]

    assert learner.load_progress()["words_due"] == 1
    with pytest.raises(NoReviewDueError, match="leave out --text"):
        learner.type_answers(None, is_review=True)
    assert learner.speak_answers(None, synthesize_speech(CORRECT), is_review=True).actions == ["scene_end"]
    assert (learner.load_progress()["words_due"], learner.load_progress()["hard_words"][0]["word"]) == (0, "check")


def test_shadowing_drills_questions_and_corrected_sentences_and_stores_nothing(data_directory):
    steps = {"greet": ("How can I help you?", CORRECT), "bags": ("Do you have any bags?", "I have two bags.")}
    write_scene_file(data_directory, build_scene_toml(**steps))
    learner = ScriptedLearner()
    learner.type_answers("bank", "I want check in.")
    progress_before_shadowing = []

    def generate_clips():
        while learner.session.lesson.activity == "scene":
            yield synthesize_speech(get_accepted_sentence(learner.session.lesson, learner.session.state))
        progress_before_shadowing.append(learner.load_progress())
        while True:
            retry = learner.session.state.retry
            is_mispronounced = "check" in retry.target_sentence and not retry.attempt_count
            yield synthesize_speech(retry.target_sentence.replace("check", "[[tʃˈɑːk]]", is_mispronounced))

    events = learner.speak_answers("bank", generate_clips(), should_shadow=True, skip_resume=False)
    sentences = [word.phrase for word in learner.session.lesson.words_by_step.values()]
    assert sentences[:2] == ["How can I help you?", "I want to check in."]
    assert sentences[-2:] == ["Do you have any bags?", "I have two bags."]
    assert "I want check in." not in sentences
    assert 'Listen for the word "check". This is how you said it.' in events.tutor_text
    assert "That was the last line." in events.tutor_text
    assert [learner.load_progress()] == progress_before_shadowing


def test_hidden_text_prints_only_a_line_that_is_asked_for_again():
    arguments = ["practice", "hotel", "--hide-text", "--audio-in", "recordings/hotel/greet-0.opus"]
    output = run_cli(*arguments, "--audio-in", "recordings/hotel/supplies-0.opus").stdout
    assert [line == "Tutor: …" for line in output.splitlines() if line.startswith("Tutor:")] == [True, True, False]
    assert "You:" not in output


def test_fluency_is_measured_from_spoken_answer_and_shown_in_progress():
    answer = build_clip(2.0, "I would like", 1.2, "a room for two nights.")
    (learner := ScriptedLearner()).speak_answers("hotel", answer)
    [day] = learner.load_progress()["days"]
    metrics = day["delivery"]
    assert (metrics["pauses"], metrics["longest_run"]) == (1, 5)
    assert metrics["start_s"] == pytest.approx(2.0, abs=0.2)
    assert metrics["words_per_minute"] == pytest.approx(480 / (len(answer) / SAMPLE_RATE - 2), rel=0.1)
    assert "Mid-sentence pauses  1 per answer" in run_cli("progress").stdout
