"""Redacts API keys and personal identifiers from LLM requests and traces."""

import re
from typing import Any

_DIGIT_PATTERN = r"(?:zero|oh|one|two|three|four|five|six|seven|eight|nine|double|\d)"
PERSONAL_DATA_PATTERN = re.compile(
    r"\b(?:sk|key|api)[-_][\w*-]{12,}|Bearer \S+"
    r"|\b[\w.+-]{1,64}@[\w-]+\.[\w.-]*\w"
    r"|\b(?=(?:[a-z]*\d){5})(?=\d*[a-z])\w{7,20}\b"
    # Grouped digits, as in card and phone numbers, excluding prices, times and dates.
    r"|(?<![\d$])(?<!\d[:.,-])(?!\d{4}-\d\d-\d\d\b)\+?\(?\d(?:[ ()./,-]{0,2}\d){5,}(?!:?\d)"
    rf"|\d{{7,}}|\b{_DIGIT_PATTERN}(?:[ ,-]+{_DIGIT_PATTERN}){{5,}}\b",
    re.IGNORECASE | re.ASCII,
)
PASSCODE_PATTERN = re.compile(r"(?i)(\b(?:pin|cvv|passcode|password)\b\D{0,15})\d{3,}")
REDACTION_MARKER = "[hidden]"
MIN_API_KEY_LENGTH = 5  # a placeholder key such as "x" would match ordinary text


def redact_personal_data(data: Any, api_key: str = "") -> Any:
    """Redact personal data and `api_key` in a string, or recursively in a list or dict."""
    if isinstance(data, str):
        text = data.replace(api_key, REDACTION_MARKER) if len(api_key) >= MIN_API_KEY_LENGTH else data
        return PASSCODE_PATTERN.sub(rf"\1{REDACTION_MARKER}", PERSONAL_DATA_PATTERN.sub(REDACTION_MARKER, text))
    if isinstance(data, list):
        return [redact_personal_data(value, api_key) for value in data]
    if isinstance(data, dict):
        return {name: redact_personal_data(value, api_key) for name, value in data.items()}
    return data
