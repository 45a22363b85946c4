"""Downloads the base model, cross-encoder/ms-marco-MiniLM-L6-v2 (Apache-2.0), and writes the training epochs.

    uv run python -m voice_tutor.models.prepare_dialogue_acts DATA_DIRECTORY WORK_DIRECTORY

dialogue_acts.txt (model-written) has a tutor's line after "> ", and then alternative turns: segments "act: text",
joined by " | ". "{…}" marks a value that is named but not chosen, and "[…]" what a question is about.
A turn may start with its `Example.answer_kind`.
question_replies.txt (model-written) has a reply after "> ", then questions that it answers (+) or does not (-),
some of which have an act too.
step_turns.txt (model-written) has "SCENE.STEP" after "> ", and then labelled turns. A label is the indices of the
answers whose reply suits the turn, joined by "/", or "?" for an answer that none suits, or "-" for no answer.
Each ",STEP:INDEX" after it is another step that the turn answers.
role_play_acts.tsv has model-labelled acts for the sentences of NICT JLE turns, by id, and none of their text.
Also used: Schema-Guided Dialogue (Google, CC BY-SA 4.0) and CLINC150 (Larson et al., CC BY 3.0).
"""

import json
import random
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import numpy.typing as npt
from voice_tutor.models import training
from voice_tutor.models.learner_speech import load_learner_speech, load_role_play_turns

from voice_tutor.content.scene_catalog import SceneCatalog
from voice_tutor.content.toml_files import load_prompt_file
from voice_tutor.domain.dialogue_acts import QUESTION_TYPES
from voice_tutor.domain.scene import Scene, Step, render_template, split_sentences
from voice_tutor.inference.download import download_file
from voice_tutor.nlp.nlu.act_model import (
    ACT_TYPES,
    OUTPUT_SIZES,
    UNASKED_CONTEXT,
    PairEncoder,
    format_context,
    list_references,
)
from voice_tutor.nlp.nlu.intent_index import CommonIntents, IntentIndex
from voice_tutor.nlp.text.normalization import POLAR_ANSWER, is_chinese, normalize_text
from voice_tutor.nlp.text.sentences import parse_sentences

BASE_URL = "cross-encoder/ms-marco-MiniLM-L6-v2/resolve/233902d25c440f23af6f7d6e94d2946bac0bee0a"
BASE_FILES = {
    "model.safetensors": (90870598, "821d1aa69520101d6e0737f78a042ae25b19e5cb9160701909d10434f4aeb0ae"),
    "tokenizer.json": (711396, "d241a60d5e8f04cc1b2b3e9ef7a4921b27bf526d9f6050ab90f9267a1f9e5c66"),
}
EPOCH_COUNT = 6
IGNORED = -100
# Patterns on the name of a slot that a Schema-Guided Dialogue turn requests.
ACTS_BY_SLOT = {"price|fare": "price", "address|location": "place", "duration|wait": "duration", "time": "time"}
UNRELATED_TOPIC = re.compile("oos|music|song|playlist|smart_home|alarm|timer|list|reminder|sync|oil|tire|dice|coin|pto")
RECOMBINATION_PROBABILITY = 0.3
CONJUNCTION_PROBABILITY = 0.4
WORD_SWAP_PROBABILITY = 0.5
PUNCTUATION_DROP_PROBABILITY = 0.15
ROLE_DROP_PROBABILITY = 0.3
# These two make the model compare a turn with the references, as it must in a scene that it has not seen.
REFERENCE_SWAP_PROBABILITY = 0.3
REFERENCE_DROP_PROBABILITY = 0.1


@dataclass(frozen=True)
class Example:
    context: str  # the tutor's line, or a reply
    segments: list[tuple[str, str]]  # (act, text). The act is "" if it is unknown
    has_span_labels: bool = False
    references: tuple[tuple[str, int], ...] = ()  # (sentence, whether the turn is that kind of answer)
    answer_kind: str = ""  # a digit that the turns with the same reply share, or "-" if there is no answer
    reply_label: int = IGNORED  # whether `context` answers the question in `segments`


def parse_segments(line: str) -> list[tuple[str, str]]:
    return [segment.partition(": ")[::2] for segment in line.split(" | ")]


def remove_markup(text: str) -> str:
    return re.sub("[][{}]", "", text)


def read_groups(name: str) -> Iterator[tuple[str, list[str]]]:
    """Yield each line that follows "> " in the file `name`, with the lines under it."""
    for group in f"\n{(training.MODELS_DIRECTORY / name).read_text('utf-8')}".split("\n> ")[1:]:
        context, *lines = group.strip().splitlines()
        yield context, lines


def load_written_groups(rng: random.Random) -> Iterator[list[Example]]:
    contexts = []
    for context, lines in read_groups("dialogue_acts.txt"):
        contexts.append(context)
        labelled_turns = [(line[0], line[2:]) if line[1] == " " else ("", line) for line in lines]
        yield [Example(context, parse_segments(turn), True, answer_kind=kind) for kind, turn in labelled_turns]
    for reply, lines in read_groups("question_replies.txt"):
        questions = [line[2:].rpartition(": ") for line in lines]
        group = [
            Example(reply, [("", remove_markup(text))], reply_label=line[0] == "+")
            for line, (_, _, text) in zip(lines, questions, strict=True)
        ]
        yield group + [
            Example(rng.choice(contexts), [(act, text)], True)
            for act, _, text in rng.sample(questions, len(questions) // 2)
            if act
        ]


def load_role_play_examples(data_directory: Path) -> Iterator[Example]:
    turns = load_role_play_turns(data_directory)
    for row in training.read_tsv(training.MODELS_DIRECTORY / "role_play_acts.tsv"):
        question, _, text = turns[row["id"]]
        texts = [text[words[0].start : words[-1].end] + words[-1].punctuation for words in parse_sentences(text)]
        yield Example(
            f"Clerk: {' '.join(split_sentences(question)[-2:])}", list(zip(row["acts"].split(), texts, strict=True))
        )


def load_service_examples(data_directory: Path) -> Iterator[Example]:
    """Yield the Schema-Guided Dialogue turns that are one question, or one reply to a question."""
    for row in map(json.loads, (data_directory / "dialogue-acts.jsonl").read_text("utf-8").splitlines()):
        (kind, *arguments), context = row["acts"][0], f"Agent: {' '.join(split_sentences(row['prompt'])[-2:])}"
        if len(row["acts"]) == 1 == len(parse_sentences(row["text"])):
            if kind == "request":
                acts = [act for pattern, act in ACTS_BY_SLOT.items() if re.search(pattern, arguments[0])]
                yield from (Example(context, [(act, row["text"])]) for act in acts[:1])
            elif kind == "inform" and re.search(r"(?i)\b(wh\w+|how)\b[^.?]*\?$", row["prompt"]):
                yield Example(context, [("answer", row["text"])])


def load_unrelated_texts(data_directory: Path) -> tuple[list[str], list[str]]:
    """Return requests to a voice assistant, and small talk."""
    rows = training.read_tsv(data_directory / "dialogue-turns.tsv", ["source", "topic", "text"])
    requests = [row["text"] for row in rows if row["source"] == "clinc150" and UNRELATED_TOPIC.search(row["topic"])]
    utterances = [row for row in load_learner_speech(data_directory) if row.split == "train" and not row.is_role_play]
    small_talk = [f"{row.fluent_text}." for row in utterances[::5] if 5 <= len(row.fluent_text.split()) <= 14]
    return requests, small_talk + load_prompt_file("common_intents")["off_topic"]


def build_step_example(
    scene: Scene, step: Step, segments: list[tuple[str, str]], answer_indices: list[int], rng: random.Random
) -> Example:
    """The first of `answer_indices` is the best answer of `step`, and the others are acceptable."""
    values = scene.get_version(rng.randrange(len(scene.versions)))
    references = []
    for index, (answer, text) in enumerate(zip(step.answers, list_references(scene, step), strict=True)):
        if rng.random() < REFERENCE_SWAP_PROBABILITY:
            text = rng.choice(scene.get_correct_answers(answer) or [text])
        if not index or rng.random() >= REFERENCE_DROP_PROBABILITY:
            references.append((text, IGNORED if index in answer_indices[1:] else index in answer_indices))
    context = format_context(scene, step, render_template(rng.choice(step.ask), values), values)
    return Example(context, segments, references=tuple(rng.sample(references, len(references))))


def build_unasked_example(
    scene: Scene, step: Step, text: str, answer_indices: list[int], rng: random.Random
) -> Example:
    return replace(build_step_example(scene, step, [("", text)], answer_indices, rng), context=UNASKED_CONTEXT)


def sample_step_turns(scene: Scene, rng: random.Random) -> Iterator[list[Example]]:
    """For each turn and epoch, yield the turn at its step, at others that it answers, and at a similar one."""
    steps = {step.id: step for step in scene.steps + scene.traps}
    index = IntentIndex(scene, CommonIntents(**load_prompt_file("common_intents")), training.get_text_models().embedder)
    for name, lines in read_groups("step_turns.txt"):
        for line in lines if name.startswith(f"{scene.id}.") else ():
            step, (label, _, turn) = steps[name.partition(".")[2]], line.partition(" ")
            (own_label, *other_labels), segments = label.split(","), parse_segments(turn)
            answer_indices = list(map(int, re.findall(r"\d+", own_label)))
            text = remove_markup(" ".join(text for _, text in segments))
            similarities = index.compute_features(text)[: len(scene.steps), 0]
            others = {step_id: [int(number)] for step_id, number in (other.split(":") for other in other_labels)}
            similar_ids = [scene.steps[step_index].id for step_index in np.argsort(-similarities)]
            # A question that was only attached to an answer does not answer the step on its own.
            is_attached = "answer" in dict(segments) and not (
                step.learner_leads or any(step.answers[number].stay for number in answer_indices)
            )
            questions = [segment for segment in segments if is_attached and segment[0] in QUESTION_TYPES - {"request"}]
            negative_ids = [step_id for step_id in similar_ids if step_id not in (step.id, *others)]
            for _ in range(EPOCH_COUNT):
                yield [
                    replace(build_step_example(scene, step, segments, answer_indices, rng), has_span_labels=True),
                    *(
                        replace(build_step_example(scene, step, [part], [], rng), has_span_labels=True)
                        for part in questions[:1]
                        if rng.random() < 0.5
                    ),
                    *(build_unasked_example(scene, steps[key], text, value, rng) for key, value in others.items()),
                    *[build_unasked_example(scene, steps[rng.choice(negative_ids[:2])], text, [], rng)]
                    * (rng.random() < 0.5),
                ]


def sample_unrelated_examples(
    scene: Scene, scenes: list[Scene], requests: list[str], small_talk: list[str], rng: random.Random
) -> Iterator[Example]:
    """Pair each step with random words and `requests`, and a closed one with `small_talk` and foreign answers."""
    words = [row["word"] for row in training.load_glossary_rows() if " " not in row["word"]]
    scene_words = " ".join(scene.get_correct_sentences()).lower().split()
    foreign_answers = [
        text
        for other in scenes
        for step in other.steps
        if other is not scene
        and step.detail not in ("payment", "name")
        and not (step.is_open_ended or step.learner_leads)
        for text in other.get_correct_answers(step.answers[0])
        if text.count(" ") > 3 and not (POLAR_ANSWER.match(normalize_text(text)) or "?" in text)
    ]
    for step in scene.steps + rng.sample(scene.traps, len(scene.traps) // 3):
        samples = (rng.sample(words, rng.randint(2, 3)) + rng.sample(scene_words, rng.randint(3, 4)) for _ in range(4))
        texts = [" ".join(word.strip(".,?!") for word in rng.sample(sample, len(sample))) for sample in samples]
        texts += [f"{text.capitalize()}." for text in rng.sample(requests, 4)] + rng.sample(
            step.off_topic, len(step.off_topic)
        )
        if not step.is_open_ended:
            texts += rng.sample(small_talk, 4) + rng.sample(foreign_answers, 4)
        yield from (build_step_example(scene, step, [("off", text)], [], rng) for text in texts)


def sample_scene_examples(scene: Scene, rng: random.Random) -> Iterator[Example]:
    """Pair the scene's questions with answers and commands, and its side questions with replies."""
    common_intents, values = load_prompt_file("common_intents"), scene.get_version(0)
    commands = [text for texts in common_intents["commands"].values() for text in texts if not is_chinese(text)]
    for step in scene.steps + scene.traps:
        for index, answer in enumerate(step.answers):
            texts = scene.get_correct_answers(answer) + [text for text, _ in answer.wrong]
            for text in rng.sample(texts, len(texts) // 2):
                act = "" if step.learner_leads or index else "answer"
                yield build_step_example(scene, step, [(act, text)], [index], rng)
                if text.count(" ") > 3 and not (
                    step.is_open_ended or answer.stay or POLAR_ANSWER.match(normalize_text(text))
                ):
                    yield build_unasked_example(scene, step, text, [index], rng)
        yield from (build_step_example(scene, step, [("command", text)], [], rng) for text in rng.sample(commands, 2))
    for side_question in scene.side_questions:
        reply = render_template(side_question.reply[0], values)
        others = [text for other in scene.side_questions if other is not side_question for text in other.examples]
        yield from (Example(reply, [("", text)], reply_label=1) for text in rng.choices(side_question.examples, k=2))
        yield from (Example(reply, [("", text)], reply_label=0) for text in rng.sample(others, 3))


def sample_references(example: Example, group: list[Example], rng: random.Random) -> tuple[tuple[str, int], ...]:
    """Return one turn of `group` for each kind of answer. In a group without kinds, all answers are one kind."""

    def get_kind(turn: Example) -> str:
        return turn.answer_kind or ("0" if any(act.startswith("answer") for act, _ in turn.segments) else "-")

    others = [other for other in group if len(other.segments) == 1 and other.segments[0] not in example.segments]
    texts = {get_kind(other): other.segments[0][1] for other in rng.sample(others, len(others))}
    return tuple((remove_markup(text), kind == get_kind(example)) for kind, text in texts.items() if kind != "-")


def vary_example(example: Example, group: list[Example], rng: random.Random) -> Example:
    """Append another turn of `group`, and drop what recognized speech or a teacher's scene may lack."""
    other = rng.choice(group)
    acts = [act.rstrip("+-") for act, _ in example.segments + other.segments]
    is_coherent = len(set(acts)) == len(acts) <= 3 and not {"off", "command"} & set(acts)
    if example.has_span_labels and is_coherent and not example.answer_kind and rng.random() < RECOMBINATION_PROBABILITY:
        *segments, (act, text) = example.segments
        (other_act, other_text), *other_segments = other.segments
        if text.endswith(".") and other_text.endswith("?") and rng.random() < CONJUNCTION_PROBABILITY:
            text, other_text = f"{text[:-1]},", f"{rng.choice(['so', 'but', 'and'])} {other_text}"
        example = replace(example, segments=[*segments, (act, text), (other_act, other_text), *other_segments])
    if example.has_span_labels and not example.references:  # a step always has references
        example = replace(example, references=sample_references(example, group, rng))
    if any(act in ("meaning", "spelling") for act, _ in example.segments) and rng.random() < WORD_SWAP_PROBABILITY:
        word = f"[{rng.choice(training.load_glossary_rows())['word']}]"
        example = replace(
            example,
            segments=[
                (act, re.sub(r"\[.*?\]", word, text) if act in ("meaning", "spelling") else text)
                for act, text in example.segments
            ],
        )
    if rng.random() < PUNCTUATION_DROP_PROBABILITY:
        example = replace(
            example, segments=[(act, re.sub(r"[.,?!]+(?!\w)", "", text)) for act, text in example.segments]
        )
    if rng.random() < ROLE_DROP_PROBABILITY:
        example = replace(example, context=re.sub(r"^[\w -]{3,25}: ", "Tutor: ", example.context))
    return example


def sample_epochs(data_directory: Path) -> dict[str, list[Example]]:
    """Return the examples of each epoch, and as "dev" those of every 25th written group."""
    rng = random.Random(0)
    groups = list(load_written_groups(rng))
    epochs = {"dev": [example for group in groups[::25] for example in group]}
    groups = [group for index, group in enumerate(groups) if index % 25]
    groups += [[example] for example in load_role_play_examples(data_directory)]
    service_examples = list(load_service_examples(data_directory))
    scenes, unrelated_texts = SceneCatalog().load_all_scenes()[0], load_unrelated_texts(data_directory)
    step_turns = [examples for scene in scenes for examples in sample_step_turns(scene, rng)]
    for epoch in range(EPOCH_COUNT):
        sampled = [example for scene in scenes for example in sample_scene_examples(scene, rng)]
        sampled += [
            example for scene in scenes for example in sample_unrelated_examples(scene, scenes, *unrelated_texts, rng)
        ]
        sampled += [example for examples in step_turns[epoch::EPOCH_COUNT] for example in examples]
        sampled_groups = [[example] for example in sampled + rng.sample(service_examples, 1000)]
        epochs[f"epoch_{epoch}"] = [
            vary_example(example, group, rng) for group in groups + sampled_groups for example in group
        ]
    return epochs


def encode_example(example: Example, encoder: PairEncoder) -> npt.NDArray[np.int16]:
    """Return one row per token: its id, its type id, and a label for each of `OUTPUT_SIZES`."""
    text, labels_by_offset = "", []
    for act, marked_text in example.segments:
        act_type, sentiment, segment_start = act.rstrip("+-"), "+-".find(act[-1:]) + 1, len(text)
        classes = [ACT_TYPES.index(act_type), sentiment if example.has_span_labels else IGNORED] if act_type else []
        for part in re.split(r"(\{.*?\}|\[.*?\])", f"{marked_text} "):
            span_labels = [part[:1] == "{", part[:1] == "["] if example.has_span_labels else [IGNORED] * 2
            for character in part.strip("{}[]"):
                is_start = (len(text) == segment_start) if example.has_span_labels else IGNORED
                labels_by_offset.append([*classes, is_start, *span_labels] if classes else [IGNORED] * 5)
                text += character
    pair = encoder.encode_pair(text, example.context, [reference for reference, _ in example.references])
    rows = np.full((len(pair.token_ids), 2 + len(OUTPUT_SIZES)), IGNORED, np.int16)
    rows[:, 0], rows[:, 1] = pair.token_ids, pair.type_ids
    for index, offset in enumerate(pair.offsets, start=1):
        if text[offset].isalnum():
            rows[index, 2:-1] = labels_by_offset[offset]
    match_indices = [0, *(span.stop - 1 for span in pair.reference_spans)]
    rows[match_indices, -1] = [example.reply_label, *(label for _, label in example.references)]
    return rows


def main(data_directory: Path, work_directory: Path) -> None:
    for file, (size, sha256) in BASE_FILES.items():
        download_file(f"{BASE_URL}/{file}", work_directory / file, size, sha256)
    encoder = PairEncoder(work_directory / "tokenizer.json")
    (work_directory / "output_sizes.json").write_text(json.dumps(OUTPUT_SIZES))
    for name, examples in sample_epochs(data_directory).items():
        training.save_epoch(work_directory / name, [encode_example(example, encoder) for example in examples])


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
