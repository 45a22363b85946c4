"""Tests decoding of piped standard input."""

import io

import pytest

from voice_tutor.terminal import text_input

pytestmark = pytest.mark.fast


def read_piped_lines(content):
    stdin = io.TextIOWrapper(io.BufferedReader(io.BytesIO(content)), "utf-8", "replace")
    return list(text_input.read_input_lines(stdin))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
@pytest.mark.parametrize("repeat_count", [1, 700])
def test_piped_input_encoding_is_detected(encoding, repeat_count):
    lines = ["I’d like a room。", "我不知道"] * repeat_count
    assert read_piped_lines("\r\n".join(lines).encode(encoding)) == lines


def test_invalid_line_does_not_affect_other_lines():
    first, decode_error, length_error, last = read_piped_lines("I’d go.\n".encode() + b"\xff\n" + b"a" * 1001 + b"\nNo")
    assert (first, last) == ("I’d go.", "No")
    assert "UTF-8" in str(decode_error)
    assert "over 1000 characters" in str(length_error)
