"""Tests the `pronounce` command and its manifest parser."""

import json

import pytest
import soundfile

from tests.support.cli import run_cli
from tests.support.lessons import synthesize_speech
from voice_tutor.cli.pronounce_runner import parse_manifest
from voice_tutor.errors import UserError
from voice_tutor.speech.audio import SAMPLE_RATE


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.fast
@pytest.mark.parametrize(
    "content",
    [
        "Week 2\n\t\t\nsub\\录音 1.wav\tYes, please.\t\t\n",
        'sep=;\npath;text\n"sub\\录音 1.wav";Yes, please.;;\n',
        "sub/录音 1.wav,Yes, please.",
        "“sub/录音\xa01.wav”，Yes，please.",
        'Class,2\nNo,Sentence,File name,Note\n1,"Yes, please.",sub/录音 1.wav,late',
    ],
)
def test_parse_manifest_accepts_delimiter_and_header_variants(tmp_path, content):
    recording_path = write_file(tmp_path / "sub/录音 1.wav", b"")
    assert parse_manifest(write_file(tmp_path / "list.csv", content)) == [(recording_path, "Yes, please.")]


@pytest.mark.fast
@pytest.mark.parametrize(
    ("content", "expected_message"),
    [(b"PK\x03\x04abc", "not a text file"), ("one\tYes.\nb.wav\tNo.", "Line 1 .* no recording")],
)
def test_parse_manifest_rejects_binary_file_and_unresolved_line(tmp_path, content, expected_message):
    with pytest.raises(UserError, match=expected_message):
        parse_manifest(write_file(tmp_path / "list.tsv", content))


@pytest.mark.fast
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gb18030"])
def test_parse_manifest_accepts_excel_encodings(tmp_path, encoding):
    rows = 'Path\tText\r\n录音.wav\t"Yes, I’d like it."\t\r\n\r\n'
    (manifest_path := tmp_path / "list.txt").write_bytes(rows.encode(encoding))
    assert parse_manifest(manifest_path) == [(tmp_path / "录音.wav", "Yes, I'd like it.")]


@pytest.mark.slow
def test_pronounce_prints_one_json_line_per_recording(tmp_path):
    soundfile.write(tmp_path / "我的 1.wav", synthesize_speech("It costs twenty dollars."), SAMPLE_RATE)
    (manifest_path := tmp_path / "list.txt").write_text("我的 1.wav\tIt costs $20.\ngone.wav\tHello.\n")
    result = run_cli("pronounce", "--json", "--list", manifest_path)
    first, second = map(json.loads, result.stdout.splitlines())
    assert first["heard"] is True
    assert [word["word"] for word in first["words"]] == ["It", "costs", "$20"]
    assert second["heard"] is False
    assert second["score"] == 0
    assert result.returncode == 1
    assert "gone.wav" in result.stderr
    assert "--say" in run_cli("pronounce", manifest_path).stderr
