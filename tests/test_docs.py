"""Checks the documentation against the CLI, the settings and the source tree."""

import re

import pytest
import typer

from tests.support.cli import REPOSITORY_ROOT
from voice_tutor.cli import app
from voice_tutor.config import KioskConfig, Settings
from voice_tutor.domain.config_sections import EndpointingConfig, LlmConfig
from voice_tutor.domain.lesson import LessonConfig

pytestmark = pytest.mark.fast

DOCS_DIRECTORY = REPOSITORY_ROOT / "docs"


def test_commands_and_options_are_documented():
    page_text = (DOCS_DIRECTORY / "commands.md").read_text("utf-8")
    commands_by_name = dict(typer.main.get_command(app).commands)
    commands_by_name |= {f"scenes {name}": command for name, command in commands_by_name["scenes"].commands.items()}
    commands_by_name[""] = typer.main.get_command(app)
    rows = re.findall(r"(?m)^\| `voice-tutor((?: [a-z][a-z-]*)*)(.*)", page_text)
    rows_by_name = {name.strip(): row for name, row in rows}
    sections = dict(re.findall(r"(?ms)^## (\w+)\n(.*?)(?=^## |\Z)", page_text))
    assert set(rows_by_name) == set(commands_by_name)

    def find_documented_options(name):
        """Read the command's own row and section, and the options that its row inherits."""
        row = rows_by_name[name]
        if inheritance_match := re.search(r"the options of `(\w+)`(?:, except ([^.|]*))?", row):
            inherited = find_documented_options(inheritance_match[1]) - find_options(inheritance_match[2] or "")
            return inherited | find_options(row.replace(inheritance_match[0], ""))
        return find_options(row + sections.get(name, ""))

    def find_options(text):
        return set(re.findall(r"--[a-z][a-z-]*", text))

    undocumented_options = {}
    for name, command in commands_by_name.items():
        flags = [flag for param in command.params for flag in param.opts + param.secondary_opts]
        if missing := find_options(" ".join(flags)) - find_documented_options(name):
            undocumented_options[name] = sorted(missing)
    assert undocumented_options == {}


def test_settings_are_documented():
    pages = "settings.md", "kiosk.md", "cluster.md", "language-model.md"
    settings_text = "".join((DOCS_DIRECTORY / page).read_text("utf-8") for page in pages)
    names = [
        name
        for model in (Settings, LessonConfig, EndpointingConfig, KioskConfig, LlmConfig)
        for name in model.model_fields
    ]
    assert [name for name in names if not re.search(rf"`\[?{name}\]?`", settings_text)] == []


def test_readme_links_all_pages_and_relative_links_resolve():
    def find_anchors(page):
        headings = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    readme, pages = REPOSITORY_ROOT / "README.md", sorted(DOCS_DIRECTORY.glob("*.md"))
    assert [page for page in pages if f"docs/{page.name}" not in readme.read_text("utf-8")] == []
    for page in *REPOSITORY_ROOT.glob("*.md"), *pages:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / (path or page.name)
            assert target.exists(), (page, path)
            assert not anchor or anchor in find_anchors(target), (page, path, anchor)


def test_architecture_page_lists_all_packages_and_only_existing_files():
    page, source_directory = (DOCS_DIRECTORY / "architecture.md").read_text("utf-8"), REPOSITORY_ROOT / "voice_tutor"
    packages = {path.parent.name for path in source_directory.glob("*/__init__.py")}
    assert set(re.findall(r"(?m)^\| `(\w+)/`", page)) == packages
    assert [name for name in re.findall(r"`(\w+/\w+\.py)`", page) if not (source_directory / name).exists()] == []
