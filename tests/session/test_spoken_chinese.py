"""Spoken Chinese. Piper has no Mandarin voice, so the Mandarin model's outputs are recorded where they matter."""

import numpy as np
import pytest

from tests.support.lessons import LessonDriver, build_clip, load_speech_models, recognize_speech, synthesize_speech
from voice_tutor.assessment.spoken_chinese import transcribe_chinese
from voice_tutor.assessment.utterance import Utterance
from voice_tutor.inference.model_store import ModelStore
from voice_tutor.speech.asr.foreign_span import ForeignSpan, find_foreign_span
from voice_tutor.speech.asr.mandarin import PROMPT, MandarinDecoding, MandarinRecognizer
from voice_tutor.speech.audio import SAMPLE_RATE

FOREIGN_WORD = "[[ʃjˈɑːŋ dʒjˈaʊ]]"
REQUEST_SPAN = ForeignSpan("How do you say", is_request=True)


class RecordedRecognizer:
    """Gives the log probabilities in `scores`, and -20 to any other text. The first text is the only hypothesis."""

    def __init__(self, log_odds, scores):
        self._log_odds, self._scores, self.spans = log_odds, scores, []

    def decode_span(self, samples, span, min_log_odds):
        self.spans.append(span)
        if self._log_odds < min_log_odds:
            return None
        hypotheses = list(self._scores)[:1]
        return MandarinDecoding(
            self._log_odds, hypotheses, lambda texts: [self._scores.get(text, -20) for text in texts], None
        )


@pytest.fixture
def mandarin():
    recognizer = load_speech_models().recognizers.mandarin
    recognizer.start_download().join()
    return recognizer


@pytest.mark.fast
@pytest.mark.parametrize(
    ("span", "log_odds", "scores", "expected_text"),
    [
        (ForeignSpan(), 5, {"鎮頭咱們 說?": -2, "枕头怎么说": -5}, "枕头怎么说"),
        (ForeignSpan(), 5, {"在说一边": -2, "再说一遍": -3}, "再说一遍"),
        (ForeignSpan(), 5, {"我想去外面走走": -3}, "我想去外面走走"),
        (REQUEST_SPAN, -1, {"酷子酷子": -2, "裤子": -3}, "How do you say 裤子?"),
        (ForeignSpan("I need an", "for tomorrow."), 3, {"雨傘": -2, "雨伞": -2}, "I need an 雨伞 for tomorrow."),
        (ForeignSpan("Receipt"), 4, {"是什么意思": -1}, "Receipt 是什么意思."),
        (ForeignSpan("I lost my"), -1, {"雨伞": -2}, None),
        (ForeignSpan("I lost my"), 3, {"雨伞": -9}, None),
        (ForeignSpan("She turned and"), 4, {"完全突然到了": -4}, None),
        (ForeignSpan("My name is"), 5, {"黎明": -1}, None),
        (ForeignSpan("I flew to"), 5, {"北京": -1, "背景": -4}, None),
        (ForeignSpan(), 3, {"嗯": -1}, None),
    ],
)
def test_decoding_is_matched_to_dictionary_or_rejected(span, log_odds, scores, expected_text):
    utterance = transcribe_chinese(RecordedRecognizer(log_odds, scores), Utterance("", -1), np.zeros(1), span, False)
    assert (utterance and utterance.text) == expected_text


@pytest.mark.fast
@pytest.mark.parametrize(("text", "expected_text"), [("黎明", None), ("慢一点", "慢一点")])
def test_name_step_accepts_command_but_not_bare_word(text, expected_text):
    utterance = transcribe_chinese(
        RecordedRecognizer(5, {text: -1}), Utterance("", -1), np.zeros(1), ForeignSpan(), True
    )
    assert (utterance and utterance.text) == expected_text


def test_span_covers_foreign_word_between_english_words():
    parts = [synthesize_speech(text) for text in ("What is", FOREIGN_WORD, "in English?")]
    samples, recognizers = build_clip(parts[0], 0.1, parts[1], 0.1, parts[2]), load_speech_models().recognizers
    utterance = recognizers.attach_emissions(recognize_speech(samples), samples)
    span = find_foreign_span(utterance.word_scores, utterance.emissions, samples)
    assert (span.text_before.lower(), span.text_after.lower().rstrip(".?")) == ("what is", "in english")
    expected_range = len(parts[0]), len(samples) - len(parts[2])
    assert (span.sample_range.start, span.sample_range.stop) == pytest.approx(expected_range, abs=0.2 * SAMPLE_RATE)


def test_spoken_request_is_answered_and_english_answer_skips_mandarin_model(mandarin, monkeypatch):
    recorded = RecordedRecognizer(3, {"相交": -2, "香蕉": -2.5})
    monkeypatch.setattr(mandarin, "decode_span", recorded.decode_span)
    driver = LessonDriver("hotel").play_clips(
        build_clip("How do you say", 0.1, FOREIGN_WORD), build_clip("I would like to check in, please.")
    )
    assert driver.transcripts[0] == "How do you say 香蕉?"
    assert driver.actions[0] == "command"
    assert '"banana"' in driver.replies[0]["text"]
    assert driver.actions[1] == "continue"
    assert all(span.is_request for span in recorded.spans)


def test_real_model_rejects_english_and_scores_texts_as_beam_search_does(mandarin):
    assert mandarin.decode_span(synthesize_speech("I lost my umbrella."), ForeignSpan(), -2) is None
    whisper = mandarin.load_model()
    decoder, cross_cache = whisper.decoder, whisper.encode_audio(synthesize_speech(FOREIGN_WORD))
    beams = decoder.run_beam_search(cross_cache, PROMPT, [], 12)
    beams = [beam for beam in beams if decoder.encode_text(decoder.decode_tokens(beam.tokens)) == beam.tokens]
    scores = decoder.score_texts(cross_cache, PROMPT, [decoder.decode_tokens(beam.tokens) for beam in beams])
    assert scores == pytest.approx([beam.log_probability for beam in beams], abs=1)
    decoding = mandarin.decode_span(build_clip("How do you say", FOREIGN_WORD), REQUEST_SPAN, -np.inf)
    assert not any(character.isascii() and character.isalpha() for character in "".join(decoding.hypotheses))
    similar_score, unrelated_score = decoding.score_in_context(["香蕉", "图书馆"])
    assert similar_score > unrelated_score


def test_lesson_continues_offline_without_mandarin_model(mandarin, monkeypatch, tmp_path, capfd):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    missing = MandarinRecognizer(ModelStore(tmp_path, is_quiet=True))
    missing.start_download().join()
    monkeypatch.setattr(mandarin, "load_model", missing.load_model)
    driver = LessonDriver("hotel").play_clips(build_clip("How do you say", 0.1, FOREIGN_WORD))
    assert driver.transcripts[0].startswith("How do you say")
    assert driver.transcripts[0].isascii()
    assert capfd.readouterr() == ("", "")
