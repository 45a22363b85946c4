"""Tests that the teacher's pages are available in Chinese."""

import tomllib
from collections import Counter
from importlib.resources import files

from jinja2.ext import extract_from_ast

from voice_tutor.domain.scene import PLACEHOLDER_PATTERN
from voice_tutor.web.teacher.rendering import jinja_environment, load_translations


def test_every_template_text_has_a_translation():
    templates = map(
        jinja_environment.parse, (path.read_text() for path in (files("voice_tutor.web") / "templates").iterdir())
    )
    texts = {strings[0] for ast in templates for *_, strings in extract_from_ast(ast, babel_style=False) if strings}
    assert "Sign out" in texts
    assert texts - set(load_translations()) == set()


def test_translations_have_no_unknown_placeholder():
    for text, chinese in load_translations().items():
        assert set(PLACEHOLDER_PATTERN.findall(chinese)) <= set(PLACEHOLDER_PATTERN.findall(text)), text


def test_each_text_is_translated_in_only_one_file():
    paths = (files("voice_tutor.prompts") / "teacher_zh").iterdir()
    counts = Counter(text for path in paths for text in tomllib.loads(path.read_text("utf-8")))
    assert [text for text, count in counts.items() if count > 1] == []


def test_language_follows_the_browser_until_the_teacher_chooses_one(kiosk):
    client = kiosk.sign_in_teacher()
    client.headers["accept-language"] = "zh-CN,zh;q=0.9"
    assert "没有这位学员。" in client.get("/teacher/learners/999999").text
    assert "上限" in client.post("/teacher/classes", data={"name": "x" * 20_000}).text
    assert (
        client.post("/teacher/language/en", data={"path": "//example.com"}).headers["location"].startswith("/teacher")
    )
    assert "There is no such learner." in client.get("/teacher/learners/999999").text
