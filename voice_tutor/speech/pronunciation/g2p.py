"""Grapheme-to-phoneme conversion to ARPAbet, using Piper's eSpeak phonemizer."""

import re
from functools import cache, lru_cache
from typing import Any

from rapidfuzz.distance import Levenshtein

_IPA_BY_PHONE = {
    "AA": "ɑ ɒ",
    "AE": "æ a",
    "AH": "ʌ ə ɐ",
    "AO": "ɔ o",
    "AW": "aʊ",
    "AY": "aɪ",
    "CH": "tʃ",
    "DH": "ð",
    "EH": "ɛ e",
    "ER": "ɚ ɜ",
    "EY": "eɪ",
    "G": "ɡ",
    "HH": "h x",
    "IH": "ɪ ᵻ",
    "IY": "i",
    "JH": "dʒ",
    "NG": "ŋ",
    "OW": "oʊ",
    "OY": "ɔɪ",
    "R": "ɹ r",
    "SH": "ʃ",
    "T": "t ɾ ʔ",
    "TH": "θ",
    "UH": "ʊ",
    "UW": "u",
    "Y": "j",
    "ZH": "ʒ",
    **{letter.upper(): letter for letter in "bdfklmnpsvwz"},
}
STRESS_SUFFIX = "1"  # marks a vowel with primary stress, as in "IY1"
VOWELS = [phone for phone in _IPA_BY_PHONE if phone[0] in "AEIOU"]
BASE_PHONES = ["", *_IPA_BY_PHONE]  # ID 0 is the CTC blank
PHONES = [*BASE_PHONES, *(vowel + STRESS_SUFFIX for vowel in VOWELS)]
_PHONE_BY_IPA = {ipa: phone for phone, forms in _IPA_BY_PHONE.items() for ipa in forms.split()}
IPA_PATTERN = re.compile(f"(ˈ?)({'|'.join(sorted(_PHONE_BY_IPA, key=len, reverse=True))})")


def strip_stress(phone: str) -> str:
    return phone.removesuffix(STRESS_SUFFIX)


def parse_ipa(ipa: str) -> list[str]:
    phones = [(_PHONE_BY_IPA[symbol], stress_mark) for stress_mark, symbol in IPA_PATTERN.findall(ipa)]
    return [phone + STRESS_SUFFIX if stress_mark and phone in VOWELS else phone for phone, stress_mark in phones]


@cache
def _load_phonemizer() -> Any:
    from piper_tts.phonemize_espeak import EspeakPhonemizer

    return EspeakPhonemizer()


@lru_cache(4096)
def transcribe_ipa(text: str, espeak_voice: str = "en-us") -> str:
    return " ".join("".join(sentence) for sentence in _load_phonemizer().phonemize(espeak_voice, text))


def phonemize_words(words: list[str]) -> list[list[str]]:
    """Return the phones of each word, as pronounced in the sentence.

    Heteronyms ("to live", "live music") need sentence context, but eSpeak then merges words, so
    the sentence's phones are aligned to those of the isolated words.
    """
    *isolated_phones, sentence_phones = (parse_ipa(transcribe_ipa(text)) for text in [*words, " ".join(words)])
    word_indices = [index for index, phones in enumerate(isolated_phones) for _ in phones]
    aligned_phones: list[list[str]] = [[] for _ in words]
    for opcode in Levenshtein.opcodes(
        [strip_stress(phone) for phones in isolated_phones for phone in phones],
        list(map(strip_stress, sentence_phones)),
    ):
        for offset, phone in enumerate(sentence_phones[opcode.dest_start : opcode.dest_end]):
            source_index = min(opcode.src_start + offset, opcode.src_end - 1)
            aligned_phones[word_indices[max(source_index, 0)]].append(phone)
    return [aligned or phones or ["AH"] for aligned, phones in zip(aligned_phones, isolated_phones, strict=True)]
