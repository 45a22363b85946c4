"""Renders the teacher's templates in English or Chinese.

The files in prompts/teacher_zh/ map English text to Chinese. A text may have `{placeholders}`.
"""

import re
import tomllib
from contextvars import ContextVar
from functools import cache
from importlib.resources import files
from typing import Any

from fastapi import Request
from fastapi.responses import HTMLResponse

from voice_tutor.content.toml_files import load_prompt_file
from voice_tutor.content.translations import load_translation
from voice_tutor.domain.scene import PLACEHOLDER_PATTERN
from voice_tutor.reports.html import get_jinja_environment

LANGUAGE_COOKIE = "teacher_language"
page_language = ContextVar("page_language", default="en")


async def select_language(request: Request) -> None:
    """Set `page_language` from the teacher's choice, or else from the browser's first language."""
    preference = request.cookies.get(LANGUAGE_COOKIE) or request.headers.get("accept-language", "")
    page_language.set("zh" if preference.startswith("zh") else "en")


@cache
def load_translations() -> dict[str, str]:
    paths = (files("voice_tutor.prompts") / "teacher_zh").iterdir()
    translations = {text: chinese for path in paths for text, chinese in tomllib.loads(path.read_text("utf-8")).items()}
    labels = load_translation("zh")  # the learner's report has the names of error types, statuses and speech metrics
    type_names = {load_prompt_file("phrases")[key][0]: text for key, text in labels if key.startswith("name_")}
    return labels.report | type_names | translations


def translate_text(text: str, /, **values: object) -> str:
    """Return `text` in the page's language, with `values` in its placeholders. Templates call this as `_`."""
    template = load_translations().get(text, text) if page_language.get() == "zh" else text
    return template.format(**values) if values else template


@cache
def _compile_message_patterns() -> list[tuple[str, re.Pattern[str]]]:
    """Return a pattern for each text, longest literal part first, so that the most specific one matches."""
    texts = sorted(load_translations(), key=lambda text: -len(PLACEHOLDER_PATTERN.sub("", text)))
    return [(text, re.compile(re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>.*?)", re.escape(text)))) for text in texts]


def translate_message(message: object) -> str:
    """Translate an English `message` whose values are already filled in, such as a `UserError`. Filter: `translate`."""
    for text, pattern in _compile_message_patterns() if page_language.get() == "zh" else ():
        if match := pattern.fullmatch(str(message)):
            return translate_text(text, **match.groupdict())
    return str(message)


jinja_environment = get_jinja_environment(("voice_tutor.web", "templates"))
jinja_environment.globals |= {"_": translate_text, "get_language": page_language.get}
jinja_environment.filters["translate"] = translate_message
jinja_environment.filters["type_name"] = lambda kind: translate_text(load_prompt_file("phrases")[f"name_{kind}"][0])


def render_page(template_name: str, status: int = 200, **context: Any) -> HTMLResponse:
    return HTMLResponse(jinja_environment.get_template(f"{template_name}.html").render(context), status)
