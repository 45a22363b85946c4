"""Tests the dependency versions that pyproject.toml records."""

import tomllib
from importlib.metadata import requires, version

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.cli import REPOSITORY_ROOT

pytestmark = pytest.mark.fast

PYPROJECT = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text("utf-8"))


def collect_dependencies(requirements):
    """Return the names of `requirements` and of everything that they need on this platform."""
    pending, visited = list(map(Requirement, requirements)), set()
    while pending:
        requirement = pending.pop()
        for extra in "", *requirement.extras:
            if (key := (canonicalize_name(requirement.name), extra)) not in visited:
                visited.add(key)
                children = map(Requirement, requires(requirement.name) or [])
                pending += [child for child in children if not child.marker or child.marker.evaluate({"extra": extra})]
    return {name for name, _ in visited} - {"voice-tutor"}


def test_every_dependency_is_installed_at_its_recorded_version():
    recorded = dict(pin.split("==") for pin in PYPROJECT["tool"]["uv"]["constraint-dependencies"])
    names = collect_dependencies(PYPROJECT["dependency-groups"]["dev"])
    assert {name: version(name) for name in names} == {name: recorded.get(name) for name in names}


def test_default_install_has_no_development_tool():
    assert PYPROJECT["tool"]["uv"]["default-groups"] == []
    assert collect_dependencies(["voice-tutor"]) & {"ray", "playwright", "mypy", "pytest"} == set()
