"""Downloads the base model and writes the example shards for train_corrector.py.

    uv run python -m voice_tutor.models.prepare_corrector DATA_DIRECTORY WORK_DIRECTORY

Data: the NICT JLE training speakers (see learner_speech.py), and the model-written correction_pairs.tsv,
sentences.txt, glossary and scenes. The "pretraining" shards hold synthetic errors, also in sentences from
Taskmaster-4, Restaurants-8k, NLU++ and CLINC150. The "training" shards hold `EPOCH_COUNT` augmented samples.
"""

import gzip
import json
import random
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from pathlib import Path
from typing import Any

from voice_tutor.models import training
from voice_tutor.models.learner_speech import LearnerUtterance, load_learner_speech
from voice_tutor.models.synthetic_errors import ErrorGenerator, list_edits

from voice_tutor.domain.grammar_errors import is_question
from voice_tutor.inference.download import download_file
from voice_tutor.inference.model_store import load_model_sources
from voice_tutor.nlp.gec.encoding import SentenceEncoder
from voice_tutor.nlp.text.lexicon import inflect_word
from voice_tutor.nlp.text.sentences import parse_sentences, parse_words

EPOCH_COUNT = 5
PRETRAINING_EPOCH_COUNT = 2
EXAMPLES_PER_SHARD = 20_000
MAX_WORDS = 40
CORRECT, INCORRECT, UNUSABLE, UNLABELLED = 0, 1, 2, -100
FILLERS = ("um", "uh", "er", "umm", "erm", "ah", "hmm", "mm")
EDITING_TERMS = (["i", "mean"], ["sorry"], ["no"], ["no", "no"], ["sorry", "i", "mean"])
# The probability that one epoch includes an example.
WRITTEN_PROBABILITY = 0.8
VERBATIM_PROBABILITY = 0.45
# The probability of each augmentation.
UNRELATED_QUESTION_PROBABILITY = 0.25
TARGET_AS_SOURCE_PROBABILITY = 0.35
PARTIAL_CORRECTION_PROBABILITY = 0.35
SYNTHETIC_RESTART_PROBABILITY = 0.08
TYPO_PROBABILITY = 0.02
FILLER_DROP_PROBABILITY = 0.4
QUESTION_MARK_DROP_PROBABILITY = 0.3
NEUTRAL_QUESTION_DROP_PROBABILITY = 0.3
TENSED_QUESTION = re.compile(r"\b(did|was|were|have you|has|had|will|going|last|next|yesterday|\w+ed)\b", re.I)


@dataclass(frozen=True)
class Example:
    question: str
    words: list[str]
    sentence_class: int
    target_words: list[str] | None = None
    has_question_mark: bool = False
    disfluency_tags: str = ""  # as in `LearnerUtterance`; "" if all words are fluent


def split_lowercase_words(text: str) -> list[str]:
    return [word.lower for word in parse_words(text)]


def load_written_examples() -> Iterator[Example]:
    rows = [tuple(row.values()) for row in training.read_tsv(training.MODELS_DIRECTORY / "correction_pairs.tsv")]
    correct_texts = (training.MODELS_DIRECTORY / "sentences.txt").read_text("utf-8").splitlines()
    rows += [("", text, "=") for text in correct_texts + training.load_scene_sentences()]
    rows += [("", row["example"], "=") for row in training.load_glossary_rows()]
    rows += [("", *pair) for pair in training.load_scene_error_pairs()]
    for question, text, corrected_text in rows:
        sentences, targets = parse_sentences(text), parse_sentences(text if corrected_text == "=" else corrected_text)
        for sentence, target in zip(sentences, targets, strict=True) if len(sentences) == len(targets) else ():
            words, target_words = [word.lower for word in sentence], [word.lower for word in target]
            yield Example(question, words, int(words != target_words), target_words, "?" in sentence[-1].punctuation)


def convert_utterance(utterance: LearnerUtterance) -> tuple[Example, Example]:
    """Return the examples for the fluent text and for the verbatim words of `utterance`."""
    words, target_words = split_lowercase_words(utterance.fluent_text), split_lowercase_words(utterance.label)
    has_question_mark = is_question(utterance.label if target_words else utterance.fluent_text)
    sentence_class = int(words != target_words) if target_words else UNUSABLE if utterance.label == "?" else UNLABELLED
    fluent = Example("", words, sentence_class, target_words or None, has_question_mark)
    tagged_words = [
        (part, tag)
        for word, tag in zip(utterance.verbatim_words, utterance.tags, strict=True)
        for part in split_lowercase_words(word)
    ]
    verbatim_words, tags = [word for word, _ in tagged_words], "".join(tag for _, tag in tagged_words)
    return fluent, replace(fluent, words=verbatim_words, target_words=None, disfluency_tags=tags)


def correct_partially(example: Example, rng: random.Random) -> Iterator[Example]:
    """Yield `example` with some of its edits applied, so that the model rejects half corrections."""
    target_words = example.target_words or example.words
    edits = list_edits(example.words, target_words)
    removed_words = {word for start, end, _, _ in edits for word in example.words[start:end]}
    has_moved_word = any(removed_words & set(target_words[start:end]) for _, _, start, end in edits)
    if len(edits) > 1 and not has_moved_word:
        words = list(example.words)
        for start, end, target_start, target_end in sorted(
            rng.sample(edits, rng.randrange(1, len(edits))), reverse=True
        ):
            words[start:end] = target_words[target_start:target_end]
        yield replace(example, words=words)


def add_restart(example: Example, rng: random.Random) -> Example:
    """Insert an abandoned copy of up to four words, since written sentences have no disfluency."""
    start = rng.choice([0, rng.randrange(len(example.words))])
    abandoned = example.words[start : start + rng.choice([1, 1, 2, 2, 3, 4])]
    if rng.random() < 0.4:
        last_word = abandoned.pop()
        forms = [inflect_word(last_word, form) for form in ("base", "third", "past", "singular")]
        abandoned.append(rng.choice([*filter(None, forms), last_word[:3]]))
        abandoned += rng.choice(EDITING_TERMS) if abandoned[-1] != last_word and rng.random() < 0.3 else []
    fillers = [rng.choice(FILLERS)] * (rng.random() < 0.5)
    tags = "O" * start + "R" * len(abandoned) + "F" * len(fillers) + "O" * (len(example.words) - start)
    words = example.words[:start] + abandoned + fillers + example.words[start:]
    return replace(example, words=words, target_words=None, disfluency_tags=tags)


def add_typo(example: Example, rng: random.Random) -> Example:
    """Misspell a word on both sides, so that the model copies unknown words and does not judge spelling."""
    target_words = example.target_words or []
    candidates = [word for word in example.words if word in target_words and (len(word) > 5 or "'" in word)]
    if not candidates:
        return example
    word = rng.choice(candidates)
    index = word.index("'") if "'" in word else rng.randrange(1, len(word) - 3)
    typo = word[:index] + word[index + 1 :]
    words, target_words = (
        [typo if other == word else other for other in side] for side in (example.words, target_words)
    )
    return replace(example, words=words, target_words=target_words)


def drop_fillers(example: Example) -> Example:
    """Whisper often omits fillers."""
    tagged_words = [pair for pair in zip(example.words, example.disfluency_tags, strict=True) if pair[1] != "F"]
    tags = "".join(tag for _, tag in tagged_words)
    return replace(example, words=[word for word, _ in tagged_words], disfluency_tags=tags)


def generate_sample(
    written: list[Example], spoken: list[Example], verbatim: list[Example], rng: random.Random
) -> Iterator[Example]:
    sampled = [example for example in written if rng.random() < WRITTEN_PROBABILITY]
    for example in sampled + spoken:
        yield add_typo(example, rng) if rng.random() < TYPO_PROBABILITY else example
        if example.sentence_class == INCORRECT and rng.random() < TARGET_AS_SOURCE_PROBABILITY:
            yield replace(example, words=example.target_words or [], sentence_class=CORRECT)
        if example.sentence_class == INCORRECT and rng.random() < PARTIAL_CORRECTION_PROBABILITY:
            yield from correct_partially(example, rng)
    yield from (add_restart(example, rng) for example in written if rng.random() < SYNTHETIC_RESTART_PROBABILITY)
    for example in verbatim:
        if rng.random() < VERBATIM_PROBABILITY:
            yield drop_fillers(example) if rng.random() < FILLER_DROP_PROBABILITY else example


def load_fluent_examples(data_directory: Path) -> Iterator[Example]:
    """Yield sentences that are not proofread. Those of Schema-Guided Dialogue are kept for benchmarks."""
    for row in training.read_tsv(data_directory / "dialogue-turns.tsv", ["source", "topic", "text"]):
        for sentence in parse_sentences(row["text"]) if row["source"] != "sgd" else ():
            words = [word.lower for word in sentence]
            yield Example("", words, CORRECT, words, "?" in sentence[-1].punctuation)


def generate_synthetic_sample(
    examples: list[Example], generator: ErrorGenerator, rng: random.Random
) -> Iterator[Example]:
    """Yield the target of each of `examples` with synthetic errors, and sometimes also unchanged."""
    for example in examples:
        if len(target_words := example.target_words or []) > 2:
            words = generator.add_errors(target_words, rng)
            yield replace(example, words=words, sentence_class=int(words != target_words))
            if rng.random() < TARGET_AS_SOURCE_PROBABILITY:
                yield replace(example, words=target_words, sentence_class=CORRECT)


def encode_example(example: Example, encoder: SentenceEncoder) -> dict[str, Any]:
    source, last_token_indices = encoder.encode_source(example.words, example.has_question_mark)
    edit_labels = [UNLABELLED] * len(example.words)
    if example.target_words or (example.sentence_class == CORRECT and not example.disfluency_tags):
        edit_labels = [0] * len(example.words)
        for start, end, _, _ in list_edits(example.words, example.target_words or example.words):
            for index in range(start, max(end, start + 1)):
                edit_labels[min(index, len(edit_labels) - 1)] = 1
    return {
        "question": encoder.encode_question(example.question),
        "source": source,
        "target": [*encoder.encode_words(example.target_words), encoder.end_token] if example.target_words else [],
        "word_indices": last_token_indices,
        "disfluency_labels": [int(tag != "O") for tag in example.disfluency_tags or "O" * len(example.words)],
        "edit_labels": edit_labels,
        "sentence_class": example.sentence_class,
    }


def load_spoken_examples(utterances: list[LearnerUtterance], split: str) -> tuple[list[Example], list[Example]]:
    """Return the distinct labelled fluent examples and the distinct disfluent examples of `split`."""
    pairs = [convert_utterance(utterance) for utterance in utterances if utterance.split == split]
    spoken = {tuple(fluent.words): fluent for fluent, _ in pairs if fluent.sentence_class != UNLABELLED}
    verbatim = {tuple(example.words): example for fluent, example in pairs if example.words != fluent.words}
    return list(spoken.values()), list(verbatim.values())


def vary_format(example: Example, neutral_questions: list[str], rng: random.Random) -> Example:
    if not example.question and rng.random() < UNRELATED_QUESTION_PROBABILITY:
        example = replace(example, question=rng.choice(neutral_questions))
    elif len(example.words) > 4 and not TENSED_QUESTION.search(example.question):
        example = replace(example, question="") if rng.random() < NEUTRAL_QUESTION_DROP_PROBABILITY else example
    return replace(example, has_question_mark=False) if rng.random() < QUESTION_MARK_DROP_PROBABILITY else example


def write_examples(path: Path, examples: Sequence[Example], encoder: SentenceEncoder) -> set[int]:
    """Return the tokens of the examples' targets."""
    rows = [encode_example(example, encoder) for example in examples if 0 < len(example.words) <= MAX_WORDS]
    path.write_bytes(gzip.compress("".join(f"{json.dumps(row)}\n" for row in rows).encode(), 6))
    return {token for row in rows for token in row["target"]}


def main(data_directory: Path, work_directory: Path) -> None:
    source = load_model_sources()["language"]
    for file, digest in source.files.items():
        download_file(f"{source.repo}/resolve/{source.revision}/{file}", work_directory / file, **digest)
    encoder, rng = SentenceEncoder(work_directory / "tokenizer.json"), random.Random(0)
    utterances, written = load_learner_speech(data_directory), list(load_written_examples())
    questions = [
        example.question for example in written if example.question and not TENSED_QUESTION.search(example.question)
    ]
    spoken, verbatim = load_spoken_examples(utterances, "train")
    generator = ErrorGenerator((row.words, row.target_words) for row in written + spoken if row.target_words)
    fluent = written + spoken + list(load_fluent_examples(data_directory))
    epochs_by_stage = {
        "pretraining": [generate_synthetic_sample(fluent, generator, rng) for _ in range(PRETRAINING_EPOCH_COUNT)],
        "training": [generate_sample(written, spoken, verbatim, rng) for _ in range(EPOCH_COUNT)],
    }
    vocabulary: set[int] = set()
    for stage, epochs in epochs_by_stage.items():
        shuffled = (example for epoch in map(list, epochs) for example in rng.sample(epoch, len(epoch)))
        examples = (vary_format(example, questions, rng) for example in shuffled)
        for index, shard in enumerate(batched(examples, EXAMPLES_PER_SHARD, strict=False)):
            tokens = write_examples(work_directory / f"{stage}_{index:02}.jsonl.gz", shard, encoder)
            vocabulary |= tokens if stage == "training" else set()
    (work_directory / "vocabulary.json").write_text(json.dumps(sorted(vocabulary)))
    dev_spoken, dev_verbatim = load_spoken_examples(utterances, "dev")
    write_examples(work_directory / "dev.jsonl.gz", dev_spoken + dev_verbatim[::4], encoder)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
