"""Decodes text files from Notepad and Excel, in Chinese and Western locales."""

import re

from charset_normalizer import from_bytes

ENCODINGS = ["utf_8", "utf_16", "gb18030", "cp1252"]
OFFICE_FILE_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"{\\rtf")  # ZIP, OLE2, RTF
# Format characters that occur in pasted text. ZWJ and ZWNJ carry meaning, so they are kept.
_INVISIBLE_PATTERN = re.compile("[\xad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]")


def detect_encoding(raw: bytes) -> str | None:
    """Return the encoding of `raw`, or None. Prefers UTF-8 even if `raw` is also valid GBK."""
    candidates = from_bytes(raw, threshold=1, cp_isolation=ENCODINGS)
    best = min(candidates, key=lambda match: match.encoding != "utf_8", default=None)
    return best.encoding if best and not _is_garbled(str(best), best.encoding) else None


def _is_garbled(text: str, encoding: str) -> bool:
    """Detect cp1252 bytes decoded as GB18030, or the reverse, so that the file is rejected."""
    if encoding == "gb18030":  # cp1252 "I’d" decodes as "I" and a rare Chinese character
        embedded_hanzi = re.findall("(?<=[A-Za-z])[\u4e00-\u9fff]", text)
        return not all(character.encode("gb2312", "ignore") for character in embedded_hanzi)
    return encoding == "cp1252" and bool(re.search("[^\0-\xa0]{4}|â€", text))


def decode_text(raw: bytes) -> str | None:
    encoding = detect_encoding(raw)
    return strip_invisible(raw.decode(encoding, "replace")) if encoding else None


def strip_invisible(text: str) -> str:
    return _INVISIBLE_PATTERN.sub("", text)


def unquote_path(path: str) -> str:
    """Strip the quotes that Explorer's "Copy as path" adds and that cmd's `set` keeps."""
    return re.sub(r"""^["'“”‘](.*)["'“”’]$""", r"\1", strip_invisible(path).strip())
