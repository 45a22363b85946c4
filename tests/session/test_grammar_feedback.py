"""Tests how a session responds to and records grammar errors, with the real models."""

from voice_tutor.models.training import get_text_models

from tests.support.lessons import LessonDriver, synthesize_speech
from voice_tutor.domain.grammar_errors import SentenceCorrection
from voice_tutor.speech.asr.whisper import Transcript, WhisperRecognizer


def test_rewrite_keeps_slot_value_and_is_accepted_when_repeated():
    lesson = LessonDriver("hotel", "nights").type_lines("Stay three night is I need.")
    [reply] = lesson.replies
    target_sentence = reply["model_sentence"]
    assert reply["action"] == "correct"
    assert lesson.get_events("learner")[0]["errors"] == []
    assert "three" in target_sentence
    assert target_sentence in reply["text"]
    assert get_text_models().corrector.is_correct(target_sentence)
    lesson.type_lines("What does that mean?", target_sentence)
    assert lesson.session.state.slot_values["nights"] == "three nights"
    assert not lesson.session.state.corrections


def test_withdraw_command_after_rewrite_keeps_earlier_error():
    earlier_text, ungrammatical_text = "I want to pay with card credit.", "Stay three night is I need."
    lesson = LessonDriver(
        "hotel",
        "nights",
        corrections=[SentenceCorrection(earlier_text, "", [])],
        recent_turns=[(earlier_text, "")],
        turn_count=1,
    )
    lesson.type_lines(ungrammatical_text, "That's not what I said.")
    assert lesson.actions == ["correct", "command"]
    assert len(lesson.session.state.corrections) == 1


def test_spoken_error_is_recast_and_recorded():
    lesson = LessonDriver("hotel", "pay").play_clips(synthesize_speech("I want pay by credit card."))
    assert [error["type"] for error in lesson.get_events("learner")[0]["errors"]] == ["verb_form"]
    assert lesson.replies[0]["text"].startswith("You'd like to pay by credit card?")


def test_error_removed_by_asr_is_recorded_without_delaying_reply(monkeypatch):
    transcript = Transcript("I would like two towels.", -0.1)
    monkeypatch.setattr(WhisperRecognizer, "transcribe_audio", lambda *_: transcript)
    lesson = LessonDriver("hotel", "supplies").play_clips(synthesize_speech("I would like two towel."))
    assert "two towels" not in lesson.replies[0]["text"]
    assert [correction.corrected_text for correction in lesson.session.state.corrections] == [
        "I would like two towels."
    ]


def test_drilled_sentence_has_no_restarts_and_the_log_keeps_them():
    text = "Um, what time, what time breakfast is?"
    lesson = LessonDriver("hotel", "ask_hotel").type_lines(text)
    assert lesson.get_events("learner")[0]["text"] == text
    assert lesson.replies[0]["model_sentence"] == "What time is breakfast?"


def test_explanation_names_the_learners_words():
    lesson = LessonDriver("hotel", "opinion").type_lines("I very like this hotel room here.", "What does that mean?")
    [error] = lesson.session.state.corrections[0].errors
    assert "really like" in error.explanation.en
    assert "really like" in error.explanation.zh


def test_fragment_is_expanded_where_the_goal_is_to_ask():
    lesson = LessonDriver("directions", "distance").type_lines("Far?")
    assert lesson.actions == ["continue"]
    assert lesson.replies[0]["text"].startswith("How far is it")
    assert lesson.session.state.corrections == []
