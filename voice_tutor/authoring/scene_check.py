"""Checks a scene's text for the editor: its structure at once, and its sentences in the background."""

import asyncio
import logging
import re
from dataclasses import dataclass
from pathlib import Path

from voice_tutor.authoring.linter import iter_check_results
from voice_tutor.content.scene_loader import InvalidSceneError, SceneLoader
from voice_tutor.content.scene_validation import Diagnostic
from voice_tutor.domain.scene import Scene
from voice_tutor.errors import UserError
from voice_tutor.inference.scheduler import Priority, get_scheduler
from voice_tutor.nlp.text_models import TextModels

# Rewrites the messages that name TOML keys, which the form's user does not see.
_FORM_MESSAGES = {
    r"'(ask|goal|model|examples|reply)' is (missing|empty)\..*": "Fill this in.",
    r"'steps' is (missing|empty)\..*": "Add a step.",
    r"the judge (would correct .*)\. Mend it, .*": (
        r"The tutor \1. Mend it, or if it is right, add it to the right sentences under “About the scene”."
    ),
}


@dataclass(frozen=True)
class Finding:
    key_path: str  # such as "steps.2.ask"; empty for a syntax error
    line_number: int
    message: str


class SceneCheck:
    """The check of one version of a scene's text. Construction parses the text, so keep it off the event loop."""

    def __init__(self, scene_id: str, text: str) -> None:
        self.text, self._loader = text, SceneLoader(Path("scene"), text)
        self.scene: Scene | None = None
        self.findings: list[Finding] = []
        self.task: asyncio.Task[None] | None = None
        try:
            self.scene = self._loader.load_scene(scene_id)
        except InvalidSceneError as error:
            for diagnostic in error.diagnostics:
                self._add_finding(diagnostic)
        except UserError as error:
            match = re.fullmatch(r"scene, line (\d+): (.*)", str(error))
            self.findings = [Finding("", int(match[1]), match[2]) if match else Finding("", 1, str(error))]

    @property
    def is_running(self) -> bool:
        return bool(self.task and not self.task.done())

    def start_model_check(self, models: TextModels) -> None:
        if self.scene and not self.task:
            self.task = asyncio.create_task(self._run_model_check(self.scene, models))

    async def _run_model_check(self, scene: Scene, models: TextModels) -> None:
        """Submit one job per sentence, so that lessons' background jobs do not wait for the whole check."""
        results, scheduler = iter_check_results(scene, models), get_scheduler()
        try:
            while (result := await scheduler.run_job(Priority.BACKGROUND, lambda: next(results, False))) is not False:
                if isinstance(result, Diagnostic):
                    self._add_finding(result)
        except Exception:
            logging.exception("The check of the scene %r failed.", scene.id)
            self.findings.append(Finding("", 1, "The check could not finish. The kiosk's log says why."))

    def _add_finding(self, diagnostic: Diagnostic) -> None:
        key_path, message = diagnostic.key_path, diagnostic.message
        if message.startswith("'model' is missing"):
            key_path = (*key_path, "answers", 0, "models")
        for pattern, replacement in _FORM_MESSAGES.items():
            message = re.sub(f"^{pattern}", replacement, message)
        for number, step in enumerate(self.scene.steps if self.scene else [], 1):
            message = message.replace(f"lands on the step '{step.id}'", f"lands on step {number}")
        finding = Finding(".".join(map(str, key_path)), self._loader.find_line_number(diagnostic), message)
        if finding not in self.findings:
            self.findings.append(finding)
