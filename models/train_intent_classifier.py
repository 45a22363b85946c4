"""Trains intent_classifier.npz: the probability that an utterance answers a step, from `IntentIndex` features.

    uv run --group train python -m voice_tutor.models.train_intent_classifier DATA_DIRECTORY

Data: answers.tsv (LLM-generated) and, as additional negatives, the sentences of speechocean762
(Zhang et al. 2021, CC BY 4.0). The features are scene-independent, so the classifier also
applies to scenes written by teachers.
"""

import json
import random
import sys
from pathlib import Path

from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from voice_tutor.models import training

from voice_tutor.content.scene_catalog import SceneCatalog
from voice_tutor.content.toml_files import load_prompt_file
from voice_tutor.nlp.nlu.intent_index import CommonIntents, IntentIndex

STEPS_PER_CORPUS_SENTENCE = 3


def main(data_directory: Path) -> None:
    common_intents, embedder = CommonIntents(**load_prompt_file("common_intents")), training.get_text_models().embedder
    intent_indexes = {
        scene.id: IntentIndex(scene, common_intents, embedder) for scene in SceneCatalog().load_all_scenes()[0]
    }
    inputs, labels = [], []
    for row in training.read_tsv(training.MODELS_DIRECTORY / "answers.tsv"):
        scene = intent_indexes[row["scene"]].scene
        step_index = scene.steps.index(scene.get_step(row["step"]))
        inputs.append(intent_indexes[scene.id].compute_features(row["text"])[step_index])
        labels.append(row["expect"] == "fits")
    manifest = (data_directory / "accented-speech" / "manifest.jsonl").read_text("utf-8").splitlines()
    rng = random.Random(0)
    for corpus_sentence in sorted({json.loads(line)["text"].lower() for line in manifest}):
        intent_index = rng.choice(list(intent_indexes.values()))
        step_features = intent_index.compute_features(corpus_sentence)[: len(intent_index.scene.steps)]
        inputs += rng.sample(list(step_features), STEPS_PER_CORPUS_SENTENCE)
        labels += [False] * STEPS_PER_CORPUS_SENTENCE
    scaler = StandardScaler().fit(inputs)
    model = LogisticRegression().fit(scaler.transform(inputs), labels)
    training.save_network("intent_classifier", scaler, [model.coef_.T], [model.intercept_])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
