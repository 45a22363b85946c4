"""Synthesizes sentences with known mispronunciations, for training and for benchmarks/pronunciation.py."""

import random
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from huggingface_hub import hf_hub_download
from rapidfuzz.distance import Levenshtein
from voice_tutor.models.training import load_glossary_rows

from voice_tutor.config import get_models_directory
from voice_tutor.inference.model_store import ModelStore
from voice_tutor.speech.asr.ctc import to_ctc_text
from voice_tutor.speech.audio import SAMPLE_RATE, Audio, Samples
from voice_tutor.speech.pronunciation.g2p import (
    IPA_PATTERN,
    STRESS_SUFFIX,
    parse_ipa,
    phonemize_words,
    strip_stress,
    transcribe_ipa,
)
from voice_tutor.speech.pronunciation.variants import ERROR_KINDS, Variant, list_variants
from voice_tutor.speech.tts.piper import PiperSynthesizer, resolve_voice_path

TRAINING_VOICES = ("ljspeech", "john", "norman")
HELD_OUT_VOICE = "kristin"
HELD_OUT_SENTENCE_INTERVAL = 5
SENTENCE_PATTERN = re.compile(r"[A-Z][a-z']*( [a-z']+| I| Wednesday){3,6}[.?]")
# These voices were trained on eSpeak's British phonemes, although they speak American English.
ESPEAK_VOICE = "en"
IPA_BY_PHONE = {
    **{"AA": "ɒ", "AE": "a", "AH": "ə", "AH1": "ʌ", "AO": "ɔː", "AW": "aʊ", "AY": "aɪ", "EH": "ɛ", "ER": "ə"},
    **{"ER1": "ɜː", "EY": "eɪ", "IH": "ɪ", "IY": "iː", "OW": "əʊ", "OY": "ɔɪ", "UH": "ʊ", "UW": "uː"},
    **{"G": "ɡ", "HH": "h", "R": "ɹ"},
}


@dataclass(frozen=True)
class Script:
    name: str
    voice: str
    text: str
    errors: dict[int, Variant]  # by word index

    def get_spoken_phones(self) -> list[list[str]]:
        return [
            self.errors[index].apply_to(phones) if index in self.errors else phones
            for index, phones in enumerate(phonemize_words(to_ctc_text(self.text).split()))
        ]


class RawPhonemeSynthesizer(PiperSynthesizer):
    def _prepare_text(self, sentence: str) -> str:
        return sentence


@cache
def load_voice(name: str) -> RawPhonemeSynthesizer:
    if name == "norman":  # the product does not offer this voice
        for suffix in (".json", ""):
            path = hf_hub_download("rhasspy/piper-voices", f"en/en_US/norman/medium/en_US-norman-medium.onnx{suffix}")
        return RawPhonemeSynthesizer(Path(path))
    return RawPhonemeSynthesizer(resolve_voice_path(ModelStore(get_models_directory()), name))


def iter_scripts(count: int, is_held_out: bool) -> Iterator[Script]:
    """Yield scripts whose first error cycles through `ERROR_KINDS`. Training scripts can have more errors."""
    examples = sorted({row["example"] for row in load_glossary_rows() if SENTENCE_PATTERN.fullmatch(row["example"])})
    texts = [text for text in examples if (zlib.crc32(text.encode()) % HELD_OUT_SENTENCE_INTERVAL == 0) == is_held_out]
    rng = random.Random(0)
    for index in range(count):
        candidates: list[tuple[int, Variant]] = []
        while not candidates:
            words = to_ctc_text(text := rng.choice(texts)).split()
            variants = list(enumerate(list_variants(words, phonemize_words(words))))
            kind = ERROR_KINDS[index % len(ERROR_KINDS)]
            candidates = [(word_index, item) for word_index, items in variants for item in items if item.kind == kind]
        error_rate = 0 if is_held_out else rng.choice([0, 0.4, 0.7])
        errors = [
            (word_index, rng.choice(items)) for word_index, items in variants if items and rng.random() < error_rate
        ]
        voice = HELD_OUT_VOICE if is_held_out else rng.choice(TRAINING_VOICES)
        yield Script(f"synthetic-{voice}-{index}", voice, text, dict([*errors, rng.choice(candidates)]))


def format_ipa(phone: str) -> str:
    ipa = IPA_BY_PHONE.get(phone) or IPA_BY_PHONE.get(strip_stress(phone)) or phone.lower()
    return "ˈ" + ipa if phone.endswith(STRESS_SUFFIX) else ipa


def build_ipa(script: Script) -> str:
    """Return the voice's own phonemes for `script.text`, with `script.errors` applied."""
    phones_by_word = phonemize_words(to_ctc_text(script.text).split())
    phones = [strip_stress(phone) for word_phones in phones_by_word for phone in word_phones]
    ipa = re.sub("[ˌʲ .?]", "", transcribe_ipa(script.text, ESPEAK_VOICE))
    symbols = re.findall(f"(?:ˈ?(?:əʊ|[eiʊ]ə)|{IPA_PATTERN.pattern.replace('(', '(?:')})ː?", ipa)
    voice_phones = ["OW" if "əʊ" in symbol else strip_stress(parse_ipa(symbol)[0]) for symbol in symbols]
    segments = [""] * len(phones)  # the voice's phonemes for each American phone
    for opcode in Levenshtein.opcodes(phones, voice_phones):
        for offset, symbol in enumerate(symbols[opcode.dest_start : opcode.dest_end]):
            segments[max(min(opcode.src_start + offset, opcode.src_end - 1), 0)] += symbol
    ipa_words = []
    for index, word_phones in enumerate(phones_by_word):
        word_segments, segments = segments[: len(word_phones)], segments[len(word_phones) :]
        if (error := script.errors.get(index)) and error.kind == "stress":
            word_segments = [
                segment if old == new else format_ipa(new)
                for segment, old, new in zip(word_segments, word_phones, error.replacement, strict=True)
            ]
        elif error:
            word_segments[error.start : error.end] = map(format_ipa, error.replacement)
        ipa_words.append("".join(word_segments))
    return " ".join(ipa_words) + script.text[-1]


def synthesize_script(script: Script) -> Samples:
    """Synthesize `script` at a random speed, and shift its pitch and formants by resampling."""
    rng = random.Random(script.name)
    pitch_ratio = rng.uniform(0.9, 1.12)
    speech = load_voice(script.voice).synthesize_text(f"[[{build_ipa(script)}]]", rng.uniform(1, 1.35) * pitch_ratio)
    return Audio(speech.samples, round(speech.sample_rate * pitch_ratio)).resample_to(SAMPLE_RATE)
