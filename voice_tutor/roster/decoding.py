"""Chooses the encoding of a class list by how plausible its names are. A list is too short for byte statistics."""

import re
import unicodedata
from contextlib import suppress

from voice_tutor.errors import UserError
from voice_tutor.roster.columns import score_heading, score_name

ENCODING_NAMES = {  # the earlier one wins a tie
    "utf-8": "Unicode (UTF-8)",
    "utf-16": "Unicode (UTF-16)",
    "gb18030": "Simplified Chinese (GBK)",
    "cp1252": "Western European",
    "cp950": "Traditional Chinese (Big5)",
    "cp932": "Japanese (Shift JIS)",
    "cp949": "Korean",
    "cp1251": "Cyrillic",
    "cp1250": "Central European",
    "cp1254": "Turkish",
    "cp1256": "Arabic",
    "mac-roman": "Western European (Mac)",
}
# The byte ranges of each double-byte encoding's frequent characters.
_FREQUENT_RANGES = {
    "gb18030": (b"\xb0\xa1", b"\xd7\xf9"),
    "cp950": (b"\xa4\x40", b"\xc6\x7e"),
    "cp932": (b"\x82\x9f", b"\x98\x72"),
    "cp949": (b"\xb0\xa1", b"\xc8\xfe"),
}
SAMPLE_BYTES = 20_000


def detect_encoding(content: bytes) -> str:
    if content.startswith((b"\xff\xfe", b"\xfe\xff")):
        return "utf-16"
    if b"\0" in content.rstrip(b"\0"):
        return "utf-16-be" if content[::2].count(0) > content[1::2].count(0) else "utf-16"
    if content.startswith(b"\xef\xbb\xbf") or content.decode("utf-8", "ignore").encode() == content:
        return "utf-8"
    scores = {}
    for encoding in ENCODING_NAMES.keys() - {"utf-16"}:
        with suppress(UnicodeError):
            words = re.findall(r"[A-Za-z]{0,30}[^\0-\x7f][^\0-@]{0,60}", content.decode(encoding)[:SAMPLE_BYTES])
            scores[encoding] = sum(_score_word(word, encoding) for word in words) / max(len(words), 1)
    return max(ENCODING_NAMES, key=lambda encoding: scores.get(encoding, -1))


def _score_word(word: str, encoding: str) -> float:
    """Return the plausibility of `word`, which has a non-ASCII character, as text in `encoding`."""
    characters = [character for character in word if not character.isascii()]
    heading_bonus = bool(score_heading("".join(characters)))
    if (byte_range := _FREQUENT_RANGES.get(encoding)) and not re.fullmatch("[А-Я][а-яё]{2,}", word):
        codes = [character.encode(encoding, "replace") for character in characters]
        if encoding == "gb18030":  # GBK's extension holds the rare characters
            codes = [code if code[-1] > 0xA0 else b"" for code in codes]
        frequent_share = sum(len(code) == 2 and byte_range[0] <= code <= byte_range[1] for code in codes) / len(codes)
        is_inside_latin_word = len(characters) < 3 and re.search("[A-Za-z]", word) and word[-1] != "班"
        return frequent_share * (0.3 if is_inside_latin_word else 0.8) + 0.3 * (score_name(word) == 1) + heading_bonus
    if (word := re.sub("[’‘“”–—\xa0°º]", "", word)).isascii():  # only punctuation was not ASCII
        return 0.9 if len(characters) == 1 else 0
    scripts = {unicodedata.name(character, "?").split()[0] for character in word}
    if not word.isalpha() or len(scripts) > 1:
        return 0
    if scripts == {"LATIN"}:
        weight = 0.8 if re.search("[þðý]", word.lower()) else 0.9  # more often misread Turkish than Icelandic
        return weight * (len(characters) <= 0.6 * len(word)) * (1 if word[1:].islower() or word.isupper() else 0.5)
    return heading_bonus + (0.95 if word.istitle() else 0.6 if word.islower() or word.isupper() else 0.5)


def decode_list(content: bytes, encoding: str) -> str:
    """Decode `content`. An undecodable byte becomes U+FFFD, which the parser reports in its row."""
    if encoding not in (*ENCODING_NAMES, "utf-16-be"):
        raise UserError(f"The encoding must be one of: {', '.join(ENCODING_NAMES)}.")
    text = content.decode(encoding, "replace").rstrip("\0\x1a")
    if len(re.findall("[\0-\x08\x0e-\x1f]", text)) > len(text) / 100 or text.startswith(("%PDF", "{\\rtf")):
        raise UserError("That file is not a table. Choose an Excel or CSV file.")
    return text
