"""Implements `scenes new` and `scenes check`: scene templates, LLM generation and linting."""

import asyncio
import re
import shlex
import sys
from functools import cache
from importlib.resources import files
from itertools import count
from pathlib import Path

from voice_tutor.authoring.linter import lint_scene_file
from voice_tutor.bootstrap import create_llm_router, load_text_models
from voice_tutor.config import get_data_directory, load_settings
from voice_tutor.content.scene_catalog import SceneCatalog
from voice_tutor.content.toml_files import get_file_id
from voice_tutor.domain.scene import humanize_id
from voice_tutor.errors import UserError

SCENE_ID_PATTERN = re.compile(r"[^\W_][\w -]{0,39}")
WRONG_SCENE_SUFFIXES = {".txt", ".doc", ".docx", ".rtf", ".tom", ".tmol"}
MAX_DESCRIPTION_LENGTH = 1000
MAX_ID_WORDS = 2
STOP_WORDS = {"a", "an", "the", "at", "in", "to", "for", "of", "on", "and", "with"}


_get_text_models = cache(load_text_models)


def check_scenes(names: list[str]) -> bool:
    """Lint the scenes in `names`, or all user scenes if it is empty. Return True if all pass."""
    directory = get_data_directory() / "scenes"
    catalog = SceneCatalog(directory)
    paths = [_resolve_scene_path(name, catalog) for name in names]
    if not names:
        misnamed_paths = [path for path in directory.glob("[!.~]*") if path.suffix.lower() in WRONG_SCENE_SUFFIXES]
        misnamed_paths = [path for path in misnamed_paths if not get_file_id(path)]
        paths = sorted([*catalog.user_files.values(), *misnamed_paths])
    if not paths:
        print(f"There are no scenes in {directory} yet. Start one with `voice-tutor scenes new`.")
    results = [_lint_scene_file(path) for path in paths]
    return all(results)


def _resolve_scene_path(name: str, catalog: SceneCatalog) -> Path:
    if Path(name).is_file():
        return Path(name)
    if scene_path := catalog.files.get(get_file_id(Path(name)) or name.strip().lower()):
        return scene_path
    raise UserError(f"There is no scene or file '{name}'. {catalog.suggest_scenes(name)}")


def _lint_scene_file(path: Path) -> bool:
    diagnostics = lint_scene_file(path, _get_text_models)
    for diagnostic in diagnostics:
        print(diagnostic, file=sys.stderr, flush=True)
    if not diagnostics:
        print(f"{path}: no mistakes.", flush=True)
    return not diagnostics


def create_scene_file(name: str | None, description: str | None) -> bool:
    """Write a scene from the template, or from `description` with the LLM. Return its validity."""
    directory = get_data_directory() / "scenes"
    scene_id = _choose_scene_id(name, description or "", SceneCatalog(directory))
    template_file = files("voice_tutor.prompts") / "starter_scene.toml"
    title = humanize_id(scene_id).capitalize()
    text = (
        template_file.read_text("utf-8").replace("My scene", title)
        if description is None
        else _generate_scene_toml(description)
    )
    directory.mkdir(parents=True, exist_ok=True)
    with (path := directory / f"{scene_id}.toml").open("x", encoding="utf-8") as file:
        file.write(text)
    print(f"Wrote {path}", flush=True)
    is_valid = description is None or _lint_scene_file(path)
    instruction = "Change it in any text editor" if description is None else "Read every line of it"
    print(f"{instruction}, run `voice-tutor scenes check`, and try it:")
    print(f"  voice-tutor practice {shlex.quote(scene_id)} --text")
    return is_valid


def _choose_scene_id(name: str | None, description: str, catalog: SceneCatalog) -> str:
    if name is None:
        words = [word for word in re.findall("[a-z]{1,15}", description.lower()) if word not in STOP_WORDS]
        stem = "_".join(words[:MAX_ID_WORDS]) or "my_scene"
        candidate_ids = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
        return next(candidate_id for candidate_id in candidate_ids if candidate_id not in catalog.scene_ids)
    if not SCENE_ID_PATTERN.fullmatch(scene_id := get_file_id(Path(name)) or name.strip().lower()) or "/" in name:
        raise UserError("A scene's name needs up to 40 letters, digits, spaces, - or _.")
    if scene_id in catalog.scene_ids:
        raise UserError(
            f"There is already a scene '{scene_id}', in {catalog.files[scene_id]}.\n"
            "Choose another name. To adapt a built-in scene, copy its file to your scenes folder."
        )
    return scene_id


def _generate_scene_toml(description: str) -> str:
    if not 0 < len(description.strip()) <= MAX_DESCRIPTION_LENGTH:
        raise UserError(f"--about needs a description of up to {MAX_DESCRIPTION_LENGTH} characters.")
    if not (llm := create_llm_router(load_settings(), on_warning=lambda _: None)):
        raise UserError(
            "--about needs a language model.\n"
            "Set VOICE_TUTOR_LLM_URL and VOICE_TUTOR_LLM_MODEL, or leave it out for a starter."
        )
    from voice_tutor.authoring.scene_generator import generate_scene

    print("Drafting the scene, which can take a few minutes.", file=sys.stderr, flush=True)
    return asyncio.run(generate_scene(llm.strong_client or llm.chat_client, description.strip(), _get_text_models()))
