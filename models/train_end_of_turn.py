"""Trains end_of_turn.npz, the end-of-turn classifier: the probability that more words will follow.

    uv run --group train python -m voice_tutor.models.train_end_of_turn DATA_DIRECTORY

It separates complete utterances from their prefixes by the language model's hidden state. Data:
the scenes' examples, answers.tsv and pauses.tsv (LLM-generated), Taskmaster-4 (Google, CC BY 4.0),
Restaurants-8k and NLU++ (PolyAI, CC BY 4.0) and CLINC150 (Larson et al., CC BY 3.0).
"""

import random
import re
import sys
from pathlib import Path

import numpy as np
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from voice_tutor.models import training

from voice_tutor.content.toml_files import load_prompt_file
from voice_tutor.nlp.end_of_turn import compute_end_of_turn_features, has_incomplete_ending
from voice_tutor.nlp.nlu.intent_index import CommonIntents
from voice_tutor.nlp.text.normalization import normalize_text
from voice_tutor.nlp.text.sentences import Sentence, parse_sentences

PUBLIC_TURN_COUNT = 7000
PREFIXES_PER_SENTENCE = 2
UNPUNCTUATED_PROBABILITY = 0.2
# A prefix followed by one of these may be a complete answer, so it is not used as a sample.
OPTIONAL_SUFFIX_PATTERN = re.compile(
    r"(please|thanks|thank you|and|but|because|so|too|now|today|tonight|tomorrow|then|instead)\b"
)


def _normalize_sentence(sentence: Sentence) -> str:
    return normalize_text(" ".join(word.text for word in sentence))


def main(data_directory: Path) -> None:
    common_intents = CommonIntents(**load_prompt_file("common_intents"))
    answers = training.read_tsv(training.MODELS_DIRECTORY / "answers.tsv")
    pauses = training.read_tsv(training.MODELS_DIRECTORY / "pauses.tsv")
    turns = training.read_tsv(data_directory / "dialogue-turns.tsv", ["source", "topic", "text"])
    rng = random.Random(0)
    utterances = [
        *training.load_scene_sentences(),
        *(incorrect for incorrect, _ in training.load_scene_error_pairs()),
        *(text for texts in common_intents.commands.values() for text in texts if text.isascii()),
        *common_intents.off_topic,
        *(row["text"] for row in answers if row["expect"] != "off"),
        *(f"{row['before']} {row['after']}" for row in pauses),
        *rng.sample([row["text"] for row in turns if row["source"] != "sgd"], PUBLIC_TURN_COUNT),
    ]

    complete_texts = {normalize_text(part) for text in utterances for part in [text, *re.split("[.?!]", text)]}
    samples = [(parse_sentences(row["before"])[-1], True) for row in pauses]
    for text in utterances:
        for sentence in parse_sentences(normalize_text(text) if rng.random() < UNPUNCTUATED_PROBABILITY else text):
            splits = [
                (_normalize_sentence(sentence[:index]), _normalize_sentence(sentence[index:]))
                for index in range(1, len(sentence))
            ]
            prefixes = [
                sentence[:index]
                for index, (prefix, suffix) in enumerate(splits, start=1)
                if prefix not in complete_texts
                and not has_incomplete_ending(prefix)
                and not OPTIONAL_SUFFIX_PATTERN.match(suffix)
            ]
            sampled_prefixes = rng.sample(prefixes, min(len(prefixes), PREFIXES_PER_SENTENCE))
            samples += [(sentence, False), *((prefix, True) for prefix in sampled_prefixes)]

    sample_sentences, labels = zip(*samples, strict=True)
    scores = map(training.get_text_models().language_model.score_sentence, sample_sentences)
    inputs = np.stack(list(map(compute_end_of_turn_features, scores)))
    scaler = StandardScaler().fit(inputs)
    model = MLPClassifier((64,), alpha=1, early_stopping=True, random_state=0)
    model.fit(scaler.transform(inputs), labels)
    training.save_network("end_of_turn", scaler, model.coefs_, model.intercepts_)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
