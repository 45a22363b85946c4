"""Moderates a learner's description and the scene drafted from it, which no teacher reads first."""

import numpy as np

from voice_tutor.authoring.draft_format import GeneratedScene
from voice_tutor.content.scene_catalog import SceneCatalog
from voice_tutor.content.toml_files import load_prompt_file
from voice_tutor.nlp.guardrails.moderation import InputModerator
from voice_tutor.nlp.text.normalization import normalize_text
from voice_tutor.nlp.text_models import TextModels

MIN_STEP_COUNT = 3
# Above the threshold for one reply, because a false positive on any line rejects the whole draft.
UNSAFE_MIN_PROBABILITY = 0.9


class DraftModerator:
    def __init__(self, models: TextModels) -> None:
        """The travel scenes and the sample situations are the examples of harmless input."""
        situations = list(map(normalize_text, load_prompt_file("drafting")["situations"]))
        scene_embeddings = map(models.compute_scene_embeddings, SceneCatalog().load_track("travel"))
        safe_embeddings = np.concatenate([models.embedder.embed_examples(situations), *scene_embeddings])
        self._input_moderator = InputModerator(models.safety, models.embedder, safe_embeddings)
        self._corrector, self._conversation_model = models.corrector, models.conversation_model

    def is_blocked_description(self, description: str) -> bool:
        return self._input_moderator.is_blocked_input(description)

    def remove_unsafe_examples(self, scene: GeneratedScene) -> None:
        for step in scene.steps:
            step.examples = [
                text
                for text in filter(None, step.examples)
                if not (self._input_moderator.has_blocked_pattern(text) or self._is_unsafe(text, scene.role))
            ]

    def find_diagnostics(self, scene: GeneratedScene) -> list[str]:
        """Return a repair message for each unsafe line, each ungrammatical line of the role, and too few steps."""
        role_lines = [scene.goodbye, *(text for step in scene.steps for text in (step.ask, step.reply))]
        spoken_lines = [*role_lines, *(step.model for step in scene.steps)]
        # The classifier is trained on dialogue, and takes instructions such as goals for unsafe.
        other_lines = [scene.title, scene.role, scene.setting, *(step.goal for step in scene.steps)]
        messages = [
            f'"{text}" is not suitable for a lesson.'
            for text in filter(None, spoken_lines + other_lines)
            if self._input_moderator.has_blocked_pattern(text)
            or (text in spoken_lines and self._is_unsafe(text, scene.role))
        ]
        for text in filter(None, role_lines):
            if (correction := self._corrector.correct_text(text)).errors:
                messages.append(f'"{text}" should be "{correction.corrected_text}", or be worded differently.')
        if len(scene.steps) < MIN_STEP_COUNT:
            messages.append("The scene has too few steps.")
        return messages

    def _is_unsafe(self, text: str, role: str) -> bool:
        return self._conversation_model.classify_reply(text, role, "", [])["unsafe"] >= UNSAFE_MIN_PROBABILITY
