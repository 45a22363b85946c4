"""Data loading and weight export shared by the training scripts."""

import csv
import random
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from voice_tutor.bootstrap import load_text_models
from voice_tutor.content.scene_catalog import SceneCatalog
from voice_tutor.domain.scene import Scene, filter_renderable, render_template

MODELS_DIRECTORY = Path(__file__).parent
ACT_MODEL_PATH = MODELS_DIRECTORY / "dialogue_acts.onnx"
HELD_OUT_SCENE_IDS = "hotel", "airport"  # excluded by train_few_shot_classifier, for evaluation


get_text_models = cache(load_text_models)


def load_scene_sentences() -> list[str]:
    return sorted({text for scene in SceneCatalog().load_all_scenes()[0] for text in scene.get_correct_sentences()})


@cache
def load_glossary_rows() -> list[dict[str, str]]:
    return read_tsv(Path(str(files("voice_tutor.prompts") / "glossary.tsv")))


def load_scene_error_pairs() -> list[tuple[str, str]]:
    steps = [step for scene in SceneCatalog().load_all_scenes()[0] for step in scene.steps]
    return [pair for step in steps for answer in step.answers for pair in answer.wrong]


def reduce_scene(scene: Scene, example_count: int, rng: random.Random) -> Scene:
    """Return a minimal `scene`: one prompt, goal and reference answer per step, plus examples."""
    version, steps = scene.get_version(0), []
    for step in scene.steps:
        first_answer = step.answers[0]
        reference_answer = rng.choice(
            filter_renderable([reference.en for reference in first_answer.models], version)
            or [first_answer.models[0].en]
        )
        answer = {
            "models": [render_template(reference_answer, version)],
            "examples": rng.sample(first_answer.examples, example_count),
        }
        prompt, goal = render_template(rng.choice(step.ask), version), render_template(step.goal.en, version)
        steps.append({"id": step.id, "ask": [prompt], "goal": goal, "answers": [answer]})
    return Scene.model_validate({"id": scene.id, "title": "", "role": "", "steps": steps})


def read_tsv(path: Path, columns: list[str] | None = None) -> list[dict[str, str]]:
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file, columns, delimiter="\t", quoting=csv.QUOTE_NONE))


def save_network(name: str, scaler: Any, weights: list[Any], biases: list[Any]) -> None:
    """Write `name`.npz for `inference.mlp`, with `scaler` folded into the first layer."""
    biases = [biases[0] - (scaler.mean_ / scaler.scale_) @ weights[0], *biases[1:]]
    weights = [weights[0] / scaler.scale_[:, None], *weights[1:]]
    layers = [array.astype(np.float32) for pair in zip(weights, biases, strict=True) for array in pair]
    np.savez_compressed(MODELS_DIRECTORY / f"{name}.npz", *layers)


def save_epoch(path: Path, examples: list[npt.NDArray[np.int16]]) -> None:
    """Write the encoded `examples` for train_cross_encoder.py, by column, which compresses better than by row."""
    columns = np.ascontiguousarray(np.concatenate(examples).T)
    np.savez_compressed(path, columns=columns, lengths=list(map(len, examples)))
