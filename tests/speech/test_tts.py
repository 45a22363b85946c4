"""Tests Piper synthesis and the splitting of response lines into chunks."""

import numpy as np
import pytest

from tests.support.lessons import get_voice_path, load_speech_models
from voice_tutor.domain.events import ResponseLine
from voice_tutor.inference.scheduler import InferenceScheduler
from voice_tutor.nlp.text.normalization import normalize_text
from voice_tutor.nlp.text.verbalization import verbalize_sentences
from voice_tutor.speech.audio import SAMPLE_RATE
from voice_tutor.speech.tts.piper import PiperSynthesizer
from voice_tutor.speech.tts.synthesis import CachedSynthesizer


@pytest.fixture(scope="module")
def synthesizer():
    return PiperSynthesizer(get_voice_path("ljspeech"))


def test_synthesized_sentence_has_no_leading_silence_and_is_intelligible(synthesizer):
    samples = synthesizer.synthesize_text(*verbalize_sentences("Breakfast is at 7:00 in the morning.")).resample_to(
        SAMPLE_RATE
    )
    assert np.abs(samples[: SAMPLE_RATE // 40]).max() > 0.01
    transcript = load_speech_models().recognizers.whisper.transcribe_audio(samples).text
    assert normalize_text(transcript).startswith("breakfast is at seven")


def test_reference_answer_is_slower_and_split_at_pause_markers(synthesizer):
    lines = [ResponseLine("Say it."), ResponseLine("I'd like | a room.", "model"), ResponseLine("我想", "native")]
    role_chunk, *reference_chunks = CachedSynthesizer(InferenceScheduler(), synthesizer, None, 1).split_lines(
        lines, 1.0
    )
    assert [chunk.text for chunk in reference_chunks] == ["I'd like,", "a room."]
    assert all(chunk.length_scale > role_chunk.length_scale for chunk in reference_chunks)
    assert CachedSynthesizer(InferenceScheduler(), synthesizer, synthesizer, 1).split_lines(lines, 1.0)[-1].is_chinese


def phonemize_text(synthesizer, text):
    sentences = map(synthesizer._prepare_text, verbalize_sentences(text))
    return " ".join("".join(phonemes) for sentence in sentences for phonemes in synthesizer._piper.phonemize(sentence))


@pytest.mark.parametrize(
    ("text", "expected_phonemes"),
    [
        ("Xu Qing, is it Cai Xin's?", "ʃˈuː tʃˈɪŋ, ɪz ɪt tsˈaɪ ʃˈɪnz?"),
        ("He Yun is here.", "hˈʌ jˈʊn ɪz"),
        ("Hello, Mr. He.", "hˈʌ."),
        ("Wang Xiaoming", "wˈɑːŋ ʃˌaʊmˈɪŋ"),
        ("I read the label yesterday.", "ɹˈɛd"),
        ("Did she read it yesterday?", "ɹˈiːd"),
        ("There is a tear in the sleeve.", "tˈeə"),
        ("She was in tears.", "tˈiəz"),
        ("When does the shop close?", "klˈəʊz"),
        ("Is the bank close?", "klˈəʊs"),
        ("The band plays live.", "lˈaɪv"),
        ("Wind the clock.", "wˈaɪnd"),
        ("The road winds up the hill.", "wˈaɪndz"),
        ("Record your voice.", "kˈɔːd"),
        ("Excuse me.", "kjˈuːz"),
        ("Please present your passport.", "pɹɪzˈɛnt"),
        ("bag: B, A, G.", "bˈiː, ˈeɪ, dʒˈiː."),
        ("Flight CA981.", "ˈeɪ nˈaɪn"),
        ("Seat 12A is free.", "twˈɛlv ˈeɪ"),
    ],
)
def test_names_heteronyms_and_letters_have_expected_phonemes(synthesizer, text, expected_phonemes):
    assert expected_phonemes in phonemize_text(synthesizer, text)


@pytest.mark.parametrize(
    "text", ["He is a Long Island Man.", "Can Tina and Mr. Long see Hong Kong, Beijing or San Diego?", "A table."]
)
def test_english_words_and_established_names_are_unchanged(synthesizer, text):
    assert synthesizer._prepare_text(text) == text


def test_input_text_cannot_use_raw_phoneme_syntax(synthesizer):
    assert synthesizer._prepare_text("[[[həl]]] [Li]").split() == ["həl", "[[lˈiː]]"]
