"""Runs the scene check on an LLM's draft, and removes the examples that fail it."""

from dataclasses import dataclass
from pathlib import Path

from voice_tutor.authoring.draft_format import GeneratedScene, format_toml
from voice_tutor.authoring.linter import find_diagnostics
from voice_tutor.content.scene_loader import InvalidSceneError, SceneLoader
from voice_tutor.content.scene_normalization import normalize_typography
from voice_tutor.errors import UserError
from voice_tutor.nlp.text_models import TextModels

DRAFT_PATH = Path("draft")
MAX_PRUNING_ROUNDS = 2


@dataclass(frozen=True)
class CheckedDraft:
    scene: GeneratedScene  # without the examples that failed
    diagnostics: list[str]

    @property
    def toml_text(self) -> str:
        return format_toml(self.scene)


def check_draft(scene: GeneratedScene, models: TextModels) -> CheckedDraft:
    """Examples are optional, so removing one is cheaper than a request to repair it."""
    scene = scene.model_copy(deep=True)
    for round_index in range(MAX_PRUNING_ROUNDS + 1):
        loader = SceneLoader(DRAFT_PATH, format_toml(scene))
        try:
            diagnostics = find_diagnostics(loader.load_scene(DRAFT_PATH.name), models)
        except UserError as error:
            messages = error.messages if isinstance(error, InvalidSceneError) else [str(error)]
            break
        messages = loader.format_diagnostics(diagnostics)
        failed_examples = {(item.key_path[1], item.search_text) for item in diagnostics if "examples" in item.key_path}
        if not failed_examples or round_index == MAX_PRUNING_ROUNDS:
            break
        for index, step in enumerate(scene.steps):
            step.examples = [
                text for text in step.examples if (index, normalize_typography(text)) not in failed_examples
            ]
    return CheckedDraft(scene, [message.removeprefix(f"{DRAFT_PATH}, ") for message in messages])
