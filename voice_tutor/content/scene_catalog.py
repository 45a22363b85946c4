"""Lists and loads scenes. A user's file overrides the built-in scene with the same ID."""

import re
from dataclasses import replace
from difflib import get_close_matches
from functools import lru_cache
from importlib.resources import files
from pathlib import Path

from voice_tutor.content.scene_loader import SceneLoader
from voice_tutor.content.scene_normalization import normalize_scene
from voice_tutor.content.toml_files import get_file_version, list_toml_files, parse_toml, read_text
from voice_tutor.domain.lesson import format_list
from voice_tutor.domain.scene import Scene, Track
from voice_tutor.domain.scene_outline import SceneOutline, get_course_position
from voice_tutor.errors import UserError

MAX_SUGGESTED_IDS = 3


@lru_cache(256)
def _load_scene_cached(scene_id: str, file: Path, _: object) -> Scene:
    return SceneLoader(file).load_scene(scene_id)


@lru_cache(256)
def _load_built_in_outline(scene_id: str, file: Path, _: object) -> SceneOutline:
    """Parse `file` only up to its second step, without validation. A test compares the result with the whole scene."""
    header, first_step, *later_steps = read_text(file).partition("\n[[traps]]")[0].split("\n[[steps]]")
    scene = Scene.model_validate(normalize_scene(parse_toml(f"{header}\n[[steps]]{first_step}", file), scene_id))
    invites_values = re.findall(r"\ninvites = (.*)", "".join([first_step, *later_steps]))
    elicited_types = frozenset(re.findall(r'"(\w+)"', "".join(invites_values)))
    return replace(SceneOutline.from_scene(scene), elicited_types=elicited_types)


class SceneCatalog:
    def __init__(self, user_directory: Path | None = None) -> None:
        self.user_files = list_toml_files(user_directory)
        self.files = list_toml_files(Path(str(files("voice_tutor.scenes")))) | self.user_files
        self.scene_ids = sorted(self.files)

    def load_scene(self, name: str) -> Scene:
        scene_id = name.strip().lower()
        if scene_id not in self.files:
            raise UserError(f"There is no scene '{name}'. {self.suggest_scenes(name)}")
        return _load_scene_cached(scene_id, *get_file_version(self.files[scene_id]))

    def suggest_scenes(self, name: str) -> str:
        """Return advice for the unknown scene `name`, preferring the ids that contain or resemble it."""
        name = name.strip().lower()
        similar_ids = [scene_id for scene_id in self.scene_ids if name and name in scene_id]
        similar_ids = similar_ids or get_close_matches(name, self.scene_ids) or self.scene_ids
        return f"Try {format_list(similar_ids[:MAX_SUGGESTED_IDS], 'or')}. `voice-tutor scenes` lists them all."

    def load_all_scenes(self) -> tuple[list[Scene], list[UserError]]:
        """Return the valid scenes, and one error for each file that failed to load."""
        scenes, errors = [], []
        for scene_id in self.scene_ids:
            try:
                scenes.append(self.load_scene(scene_id))
            except UserError as error:
                errors.append(error)
        return scenes, errors

    def load_outlines(self) -> tuple[list[SceneOutline], list[UserError]]:
        """Like `load_all_scenes`, but sorted by track and level, and without loading any built-in scene whole."""
        outlines, errors = [], []
        for scene_id, file in self.files.items():
            try:
                outlines.append(
                    SceneOutline.from_scene(self.load_scene(scene_id))
                    if scene_id in self.user_files
                    else _load_built_in_outline(scene_id, *get_file_version(file))
                )
            except UserError as error:
                errors.append(error)
        return sorted(outlines, key=get_course_position), errors

    def load_track(self, track: Track) -> list[Scene]:
        scene_ids = sorted(outline.id for outline in self.load_outlines()[0] if outline.track == track)
        return list(map(self.load_scene, scene_ids))
