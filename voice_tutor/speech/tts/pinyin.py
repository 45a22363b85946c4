"""Transcribes Mandarin names in pinyin as Piper's [[raw phonemes]], using only English phonemes."""

import re

from voice_tutor.nlp.text.lexicon import is_english_word

_INITIALS = {
    "zh": "dʒ",
    "ch": "tʃ",
    "sh": "ʃ",
    "j": "dʒ",
    "q": "tʃ",
    "x": "ʃ",
    "r": "ɹ",
    "z": "dz",
    "c": "ts",
    "y": "j",
}
_FINALS = {
    "a": "ˈɑː", "ai": "ˈaɪ", "an": "ˈɑːn", "ang": "ˈɑːŋ", "ao": "ˈaʊ", "e": "ˈʌ", "ei": "ˈeɪ", "en": "ˈʌn",
    "eng": "ˈʌŋ", "er": "ˈɑːɹ", "i": "ˈiː", "ia": "jˈɑː", "ian": "jˈɛn", "iang": "jˈɑːŋ", "iao": "jˈaʊ", "ie": "jˈɛ",
    "in": "ˈɪn", "ing": "ˈɪŋ", "iong": "jˈʊŋ", "iu": "jˈəʊ", "o": "ˈɔː", "ong": "ˈʊŋ", "ou": "ˈəʊ", "u": "ˈuː",
    "ua": "wˈɑː", "uai": "wˈaɪ", "uan": "wˈɑːn", "uang": "wˈɑːŋ", "ue": "wˈɛ", "ui": "wˈeɪ", "un": "ˈʊn",
    "uo": "wˈɔː", "v": "jˈuː",
}  # fmt: skip
# Syllables whose vowel depends on the initial.
_IRREGULAR_SYLLABLES = {
    "zhi": "dʒˈɜː", "chi": "tʃˈɜː", "shi": "ʃˈɜː", "ri": "ɹˈɜː", "zi": "dzˈə", "ci": "tsˈə", "si": "sˈə",
    "ye": "jˈɛ", "yan": "jˈɛn", "yi": "ˈiː", "yue": "juːˈɛ", "yuan": "juːˈɛn",
    "juan": "dʒwˈɛn", "quan": "tʃwˈɛn", "xuan": "ʃwˈɛn",
}  # fmt: skip
_SYLLABLE = (
    r"(?:[zcs]h?|[dtnlgkhr])(?:u(?:ang|an|ai|[aino])?|[aeo]ng|[ae][ni]|ao|ou|[ae])|(?:[zcs]h?|r)i"
    r"|[bpmdtnljqx]i(?:[ao]ng|an|ao|ng|[aenu])?|[jqxy]u(?:an|[en])?|[nl](?:ue|v)|[bpmfw](?:[ae]ng|[ae][ni]|ao|ou|[aou])"
    r"|y(?:[aio]ng|[ai]n|ao|ou|[aei])|(?<![a-z])(?:a(?:ng|[ino])?|e[nr]?|ou)"
)
_NAME = re.compile(rf"({_SYLLABLE})(?:['-]?({_SYLLABLE}))?({_SYLLABLE})?")
# Spellings that identify a polysyllabic word as pinyin. "Tina" and "Canada" also split into valid syllables.
_PINYIN_MARKER = re.compile(r"^x|q|zh|iao|uo|uan|yu[ne]|xu|xi[an]|[aeh]ui|wei|hao|jia|jie|ng(?![aeiou])|'")
_SURNAMES = frozenset(
    """ai an bai bao bi cai cao chai chang che chen cheng chi chu cui dai deng di ding dong dou du duan fan fang fei
    feng fu gan gao ge geng gong gu guan guo han hao he hong hou hu hua huang huo ji jia jian jiang jiao jin kang ke
    kong lai lan lang lei li lian liang liao lin ling liu long lou lu luo lv ma mao mei meng miao min mo mu ni nie
    ning niu ou ouyang pan pang pei peng qi qian qiao qin qiu qu ren ruan shang shao she shen sheng shi shu sima song
    su sun tan tang tao tian tong tu wan wang wei wen wu xi xia xiang xiao xie xin xing xiong xu xue yan yang yao ye
    yi yin you yu yuan yue zeng zhai zhan zhang zhao zheng zhong zhou zhu zhuang zou zuo""".split()  # noqa: SIM905
)
# Valid pinyin that is more probably an English word or a Western name, and is missing from the lexicon.
_NON_PINYIN_WORDS = frozenset(
    """ah ai an ana anglia anglican anna ben chan dan de di diana die duane en er ha hana jan juan julia julie june
    kate ken la le len lena lisa lou luke ma mike mina nan nina pa pi quechua quran re rita san sha si susan ta tina
    ya ye""".split()  # noqa: SIM905
)
_ESTABLISHED_NAMES = r"Beijing|Shanghai|Hong Kong|Kung Fu|Sun Yat|Chiang Mai|Da Nang|Ho Chi Minh"
_TITLE = re.compile(r"\b(?:Mister|Missus|Miz|Miss|Doctor|Professor|Teacher|(?:sur)?name is) $")
_WORD = r"[A-Z][a-z]+(?:'[aeo][a-z]*)?"
_TOKEN = re.compile(rf"\b(?:{_ESTABLISHED_NAMES})\b|(\b[Aa] )?\b({_WORD})\b('s\b)?(?!'|-[a-z]{5})([.,!?:;]*)")


def _split_syllables(word: str) -> list[str]:
    """Return the pinyin syllables of `word`, or an empty list if it is not pinyin."""
    if re.fullmatch(_SYLLABLE, word):
        return [word]
    match = _NAME.fullmatch(word)
    return list(filter(None, match.groups())) if match else []


def _transcribe_syllable(syllable: str) -> str:
    final = re.sub("^[^aeiouv]+", "", syllable)
    initial = syllable.removesuffix(final)
    phonemes = _IRREGULAR_SYLLABLES.get(syllable) or _INITIALS.get(initial, initial) + _FINALS.get(final, final)
    return phonemes.replace("ʃj", "ʃ").replace("ʒj", "ʒ") if final in ("ia", "iang", "iao", "iong", "iu") else phonemes


def _is_ambiguous(word: str) -> bool:
    return word in _NON_PINYIN_WORDS or is_english_word(word)


def _is_full_name(surname: str, given_name: str) -> bool:
    syllable_count = len(_split_syllables(given_name))
    if surname not in _SURNAMES or syllable_count not in (1, 2):
        return False
    if not _is_ambiguous(given_name):
        return surname not in ("an", "you", "she") or syllable_count == 1
    return syllable_count == 1 and (surname == "he" or not _is_ambiguous(surname))


def _is_pinyin_name(word: str, before: str, after: str) -> bool:
    """Return whether the lowercased `word` is a pinyin name, given the text `before` and `after` it."""
    if not (syllables := _split_syllables(word)):
        return False
    previous_word = match[1].lower() if (match := re.search(rf"({_WORD}) $", before)) else ""
    next_word = match[1].lower() if (match := re.match(rf" ({_WORD})\b", after)) else ""
    if _is_full_name(word, next_word) or _is_full_name(previous_word, word):
        return True
    if word in _SURNAMES and word != "long" and _TITLE.search(before):
        return True
    if _is_ambiguous(word):  # only as a surname that follows the given name, as in "Yun He"
        return word in _SURNAMES and bool(previous_word) and _is_pinyin_name(previous_word, "", "")
    return len(syllables) == 1 or bool(_PINYIN_MARKER.search(word))


def transcribe_pinyin_names(sentence: str, is_american: bool = False) -> str:
    """Replace the pinyin names in `sentence` with raw phonemes. `is_american` selects espeak's en-us vowels."""

    def transcribe_token(match: re.Match[str]) -> str:
        word = (match[2] or "").lower()
        if not word or not _is_pinyin_name(word, sentence[: match.start(2)], sentence[match.end(2) :]):
            return match[0]
        phonemes = "".join(map(_transcribe_syllable, _split_syllables(word)))
        phonemes = phonemes.replace("ˈ", "ˌ", phonemes.count("ˈ") - 1).replace("əʊ", "oʊ" if is_american else "əʊ")
        # Piper phonemizes the text around a block separately, which drops the punctuation after the block
        # and reads an adjacent "a" or "'s" as a letter name. The block therefore includes them.
        return f"[[{'ɐ ' if match[1] else ''}{phonemes}{'z' if match[3] else ''}{match[4]}]]"

    return _TOKEN.sub(transcribe_token, sentence)
