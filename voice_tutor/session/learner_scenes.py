"""Loads the scenes that one learner can play: the shared catalog's, and those drafted for them."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from voice_tutor.content.scene_catalog import SceneCatalog
from voice_tutor.content.scene_loader import SceneLoader
from voice_tutor.domain.scene import Scene
from voice_tutor.domain.scene_outline import SceneOutline
from voice_tutor.errors import UserError
from voice_tutor.storage import drafted_scenes
from voice_tutor.storage.learners import Learner
from voice_tutor.storage.store import Database

DRAFT_ID_PREFIX = "my_"


@lru_cache(256)
def _parse_draft(scene_id: str, toml_text: str) -> Scene:
    return SceneLoader(Path(scene_id), toml_text).load_scene(scene_id)


class LearnerScenes:
    """A draft never shadows a scene of `catalog`."""

    def __init__(self, db: Database, learner: Learner, catalog: SceneCatalog) -> None:
        self._db, self._learner, self._catalog = db, learner, catalog

    def _list_drafts(self, kept_only: bool = False) -> dict[str, str]:
        drafts = drafted_scenes.list_drafts(self._db, self._learner, kept_only)
        return {scene_id: text for scene_id, text in drafts.items() if scene_id not in self._catalog.scene_ids}

    @property
    def draft_ids(self) -> list[str]:
        return list(self._list_drafts())

    @property
    def kept_ids(self) -> list[str]:
        return list(self._list_drafts(kept_only=True))

    def has_scene(self, scene_id: str) -> bool:
        return scene_id in (*self._catalog.scene_ids, *self.draft_ids)

    def load_scene(self, name: str) -> Scene:
        if toml_text := self._list_drafts().get(scene_id := name.strip().lower()):
            return _parse_draft(scene_id, toml_text)
        return self._catalog.load_scene(name)

    def list_scenes(self) -> list[Scene]:
        """Return the catalog's valid scenes, followed by the learner's drafts."""
        return self._catalog.load_all_scenes()[0] + self._load_drafts(kept_only=True)

    def list_outlines(self, kept_only: bool = True) -> list[SceneOutline]:
        return self._catalog.load_outlines()[0] + list(map(SceneOutline.from_scene, self._load_drafts(kept_only)))

    def _load_drafts(self, kept_only: bool) -> list[Scene]:
        scenes = []
        for scene_id, toml_text in self._list_drafts(kept_only).items():
            with suppress(UserError):
                scenes.append(_parse_draft(scene_id, toml_text))
        return scenes
