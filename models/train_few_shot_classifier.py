"""Trains few_shot_classifier.npz, the few-shot classifier for steps that have few or no example answers.

    uv run --group train python -m voice_tutor.models.train_few_shot_classifier DATA_DIRECTORY

Built-in scenes are reduced to their required fields, and the removed examples are the positives.
The negatives are other scenes' examples and the sentences of speechocean762 (Zhang et al. 2021,
CC BY 4.0).
"""

import random
import sys
from pathlib import Path

from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from voice_tutor.models import training
from voice_tutor.models.readings import load_readings

from voice_tutor.content.scene_catalog import SceneCatalog
from voice_tutor.content.toml_files import load_prompt_file
from voice_tutor.nlp.nlu.few_shot_classifier import FewShotClassifier
from voice_tutor.nlp.nlu.intent_index import CommonIntents, IntentIndex
from voice_tutor.nlp.text.normalization import normalize_text

EXAMPLE_COUNTS = (0, 0, 2, 6)
ANSWERS_PER_STEP = 16
OTHER_SCENE_TEXTS_PER_STEP = 7
CORPUS_SENTENCES_PER_STEP = 7
SMALL_TALK_PER_STEP = 8
SMALL_TALK_TEMPLATES = ("I like {}.", "I love {}.", "I want {}.", "My friend likes {}.", "Do you like {}?")
SMALL_TALK_NOUNS = """cats dogs pandas tennis basketball music movies poems flowers mountains
stars history
physics homework games cartoons monkeys rainbows chess painting"""
MIN_OTHER_SCENE_WORDS = 4  # shorter texts ("Yes, please") may be valid in any scene


def main(data_directory: Path) -> None:
    common_intents, embedder = CommonIntents(**load_prompt_file("common_intents")), training.get_text_models().embedder
    scenes, rng = SceneCatalog().load_all_scenes()[0], random.Random(0)
    corpus_sentences = rng.sample(sorted(row["text"].capitalize() for row in load_readings(data_directory)), 600)
    inputs, labels = [], []
    for scene in (scene for scene in scenes if scene.id not in training.HELD_OUT_SCENE_IDS):
        other_scene_texts = [
            example
            for other_scene in scenes
            if other_scene is not scene
            for example in other_scene.get_correct_sentences()
        ]
        other_scene_texts = rng.sample(
            [text for text in other_scene_texts if len(text.split()) >= MIN_OTHER_SCENE_WORDS], 200
        )
        elicitation_steps = [elicitation_step for other_scene in scenes for elicitation_step in other_scene.traps]
        small_talk = rng.sample(
            [text for elicitation_step in elicitation_steps for text in elicitation_step.answers[0].examples], 200
        )
        small_talk += [
            template.format(noun)
            for template in SMALL_TALK_TEMPLATES
            for noun in rng.sample(SMALL_TALK_NOUNS.split(), 12)
        ]
        for example_count in EXAMPLE_COUNTS:
            intent_index = IntentIndex(training.reduce_scene(scene, example_count, rng), common_intents, embedder)
            classifier = FewShotClassifier(intent_index)
            for index, step in enumerate(scene.steps):
                positives = [example for answer in step.answers if not answer.stay for example in answer.examples]
                positives = [
                    text for text in positives if normalize_text(text) not in intent_index.intents[index].examples
                ]
                positives = rng.sample(positives, min(ANSWERS_PER_STEP, len(positives)))
                negatives = rng.sample(other_scene_texts, OTHER_SCENE_TEXTS_PER_STEP) + rng.sample(
                    corpus_sentences, CORPUS_SENTENCES_PER_STEP
                )
                negatives += step.off_topic + rng.sample(small_talk, SMALL_TALK_PER_STEP * (not step.is_open_ended))
                inputs += [classifier.compute_features(text, index) for text in positives + negatives]
                labels += [True] * len(positives) + [False] * len(negatives)
    scaler = StandardScaler().fit(inputs)
    network = MLPClassifier(hidden_layer_sizes=(24,), alpha=1.0, max_iter=400, random_state=0)
    network.fit(scaler.transform(inputs), labels)
    training.save_network("few_shot_classifier", scaler, network.coefs_, network.intercepts_)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
