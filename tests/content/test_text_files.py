"""Tests encoding detection, lenient TOML parsing and the size limits of content files."""

import pytest

from voice_tutor.content.encoding import decode_text
from voice_tutor.content.scene_loader import SceneLoader
from voice_tutor.content.toml_files import parse_toml, read_text
from voice_tutor.errors import UserError

pytestmark = pytest.mark.fast

STEP_TEMPLATE = '[[steps]]\nask = "Hello, {0}?"\ngoal = "Greet."\nmodel = "I\'d like 2."\n'


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def test_utf_8_is_not_decoded_as_gbk():
    text = "a.wav\tI would like a room.\nBië Rüfö-Fuçnénî\tIt's three, I think.\n"
    assert decode_text(text.encode()) == text


@pytest.mark.parametrize(
    ("text", "encoding", "is_ambiguous"),
    [
        ("I’d like a café au lait. It’s £3.\n", "cp1252", False),
        ("姓名,班级\n李梅,一班\n王伟,二班\n", "gbk", False),
        ("I’d like to check in.\n", "cp1252", True),
        (STEP_TEMPLATE * 20 + 'zh = "免费饮料"', "gbk", True),
    ],
    ids=["western", "chinese", "ambiguous-western", "ambiguous-chinese"],
)
def test_legacy_encoding_is_decoded_correctly_or_rejected_if_ambiguous(text, encoding, is_ambiguous):
    """Only bytes that the detector assigns to the other Windows encoding may be rejected."""
    accepted_results = [text, None] if is_ambiguous else [text]
    assert decode_text(text.encode(encoding)) in accepted_results


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("ａ　＝　２０", 20),
        ("a = True", True),
        ("a = ‘I’d like’", "I’d like"),
        ("a ＝ 【“x”、＂y＂】", ["x", "y"]),
        (r'a = "D:\new\tom.onnx"', r"D:\new\tom.onnx"),
        (r"a = “C:\Users\王\x.onnx”", r"C:\Users\王\x.onnx"),
        (r'a = "D:\\new\\tom.onnx"', r"D:\new\tom.onnx"),
    ],
)
def test_parse_toml_accepts_full_width_forms_curly_quotes_and_windows_paths(source, expected):
    assert parse_toml(source, "file") == {"a": expected}


def test_full_width_utf_16_scene_equals_ascii_scene(tmp_path):
    ascii_source = STEP_TEMPLATE.format("Sam")
    full_width_source = ascii_source.replace(", Sam?", "，Ｓａｍ？").replace("'d like 2", "’d\xa0li\u200bke　２")
    full_width_source = full_width_source.replace("ask", "\u200bask").replace("\n", "\r\n").encode("utf-16")
    scenes = [
        SceneLoader(write_file(tmp_path / "a.toml", source)).load_scene("a")
        for source in (ascii_source, full_width_source)
    ]
    assert scenes[0] == scenes[1]


def test_step_count_and_file_size_errors_state_their_limits(tmp_path):
    with pytest.raises(UserError, match="up to 60 steps"):
        SceneLoader(write_file(tmp_path / "a.toml", STEP_TEMPLATE.format("Sam") * 61)).load_scene("a")
    with pytest.raises(UserError, match="over 1 MB"):
        read_text(write_file(tmp_path / "a.toml", "#" * 1_000_001))
