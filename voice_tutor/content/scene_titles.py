"""Looks up the title of a stored lesson's scene."""

from voice_tutor.content.scene_catalog import SceneCatalog
from voice_tutor.content.toml_files import load_prompt_file
from voice_tutor.domain.scene import LocalizedText

_ACTIVITY_SECTIONS = ("talk", "scene"), ("placement", "scene"), ("review", "scene"), ("review", "words")


class SceneTitles(dict[str, LocalizedText]):
    """Maps the id of a scene or a built-in activity to its title. A drafted or deleted scene is named after its id."""

    def __init__(self, catalog: SceneCatalog) -> None:
        activities = (load_prompt_file(name)[section] for name, section in _ACTIVITY_SECTIONS)
        super().__init__({activity["id"]: LocalizedText.model_validate(activity["title"]) for activity in activities})
        self.update({scene.id: scene.title for scene in catalog.load_outlines()[0]})

    def __missing__(self, scene_id: str) -> LocalizedText:
        return LocalizedText(en=scene_id.replace("_", " ").capitalize())
