"""Lints a scene file for syntax, structure and example errors."""

from collections.abc import Callable, Iterator
from pathlib import Path

from voice_tutor.authoring.example_validation import ExampleValidator
from voice_tutor.content.scene_loader import InvalidSceneError, SceneLoader
from voice_tutor.content.scene_validation import Diagnostic, find_unreachable_parts
from voice_tutor.content.toml_files import get_file_id
from voice_tutor.domain.scene import Scene
from voice_tutor.errors import UserError
from voice_tutor.nlp.text_models import TextModels


def lint_scene_file(path: Path, load_models: Callable[[], TextModels]) -> list[str]:
    """Return formatted diagnostics. `load_models` is called only if the scene loads."""
    if not (scene_id := get_file_id(path)):
        return [f"{path}: this is not read as a scene. Save it as plain text, named {path.stem}.toml."]
    try:
        loader = SceneLoader(path)
        scene = loader.load_scene(scene_id)
    except UserError as error:
        return error.messages if isinstance(error, InvalidSceneError) else [str(error)]
    return loader.format_diagnostics(find_diagnostics(scene, load_models()))


def find_diagnostics(scene: Scene, models: TextModels) -> list[Diagnostic]:
    return list(filter(None, iter_check_results(scene, models)))


def iter_check_results(scene: Scene, models: TextModels) -> Iterator[Diagnostic | None]:
    """Run the check lazily. None marks a point at which the caller can suspend or cancel it."""
    yield from find_unreachable_parts(scene)
    yield from ExampleValidator(scene, models).iter_results()
