"""Trains reply_shortlist.npz, reply_ranking.npz and question_prior.npz (see assessment/reply_ranker.py).

    uv run --group train python -m voice_tutor.models.train_reply_ranker

This takes about 20 minutes on two cores. Run it again whenever the dialogue act model or a feature changes.
scene_questions.txt (model-written) has a scene's id after "> ", and then lines "LABELS | QUESTION | QUESTION ...".
The labels are the ids of the candidates that answer each of the questions (see assessment/reply_candidates.py), or
"-" for none. "@STEP" is the open step and "+THING" the thing in focus, which are otherwise random.
The lines under "> shared" are asked in every scene.
The lines under "> templates" are asked about every scene's things, and their label is an attribute.
The questions of step_turns.txt are used too, but are labelled only for the candidates of their own step.
"""

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from sklearn.preprocessing import StandardScaler
from torch import Tensor, nn
from torch.nn import functional
from voice_tutor.models import training
from voice_tutor.models.prepare_dialogue_acts import parse_segments, read_groups, remove_markup

from voice_tutor.assessment.reply_candidates import CandidateIndex, Question
from voice_tutor.assessment.reply_ranker import SHORTLIST_SIZE
from voice_tutor.content.scene_catalog import SceneCatalog
from voice_tutor.content.toml_files import load_prompt_file
from voice_tutor.content.translations import build_lesson_definition
from voice_tutor.dialogue.state import DialogueState, get_template_values
from voice_tutor.domain.dialogue_acts import QUESTION_TYPES
from voice_tutor.domain.lesson import LessonConfig
from voice_tutor.domain.scene import Scene, Step, render_template
from voice_tutor.inference.mlp import Mlp
from voice_tutor.nlp.embedder import Vector
from voice_tutor.nlp.nlu.act_model import format_context, list_references
from voice_tutor.nlp.nlu.intent_index import CommonIntents, IntentIndex

HIDDEN_SIZE = 32
BATCH_SIZE = 64
STEP_COUNT = 1500
LEARNING_RATE = 5e-3
WEIGHT_DECAY = 0.5
PRIOR_L2_PENALTY = 0.03
TEMPLATE_QUESTIONS_PER_SCENE = 90
STEP_TURNS_PER_SCENE = 110
FOCUS_PROBABILITY = 0.4
ANSWER_PROBABILITY = 0.4  # that an answer to the open step precedes the question
PUNCTUATION_DROP_PROBABILITY = 0.05


@dataclass(frozen=True)
class LabelledQuestion:
    text: str
    labels: list[str]
    source: str  # "written", "template" or "step_turn"
    step_id: str = ""
    focused_key: str = ""


@dataclass(frozen=True)
class Example:
    """A question, with one row of `features`, `labels` and `replies` for each candidate."""

    text: str
    embedding: Vector
    features: Vector
    labels: Vector
    replies: list[str]


def read_labelled_lines(name: str) -> Iterator[tuple[list[str], str]]:
    """Yield the labels and the text of each question under "> `name`" in scene_questions.txt."""
    for line in dict(read_groups("scene_questions.txt"))[name]:
        labels, *texts = line.split(" | ")
        yield from ((labels.split(), text) for text in texts)


def list_written_questions(scene: Scene) -> Iterator[LabelledQuestion]:
    for labels, text in read_labelled_lines(scene.id):
        step_id, key = ("".join(label[1:] for label in labels if label[0] == prefix) for prefix in "@+")
        yield LabelledQuestion(text, [label for label in labels if label[0] not in "@+-"], "written", step_id, key)


def list_template_questions(scene: Scene, rng: random.Random) -> Iterator[LabelledQuestion]:
    """A template also gets the labels that its attribute has in the written questions, since they are equivalent."""
    written_labels = [question.labels for question in list_written_questions(scene)]
    for (attribute,), template in read_labelled_lines("templates"):
        for key, thing in scene.things.items():
            label, has_price = f"{key}.{attribute}", attribute == "price" and thing.price
            labels = next((labels for labels in written_labels if labels[:1] == [label]), [label])
            text = template.format(rng.choice([thing.name, f"the {rng.choice(thing.words[:3])}"]))
            if has_price or attribute in thing.descriptions:
                yield LabelledQuestion(text[0].upper() + text[1:], labels, "template")
            elif attribute == "-" and rng.random() < 0.5:
                yield LabelledQuestion(text[0].upper() + text[1:], [], "template")


def list_step_questions(scene: Scene) -> Iterator[LabelledQuestion]:
    for name, lines in read_groups("step_turns.txt"):
        step = next((step for step in scene.steps if name == f"{scene.id}.{step.id}"), None)
        for line in lines if step else ():
            label, _, turn = line.partition(" ")
            segments, indices = parse_segments(turn), list(map(int, re.findall(r"\d+", label.split(",")[0])))
            acts = [act.rstrip("+-") for act, _ in segments]
            labels = [f"{step.id}:{index}" for index in indices if step.learner_leads or step.answers[index].stay]
            is_one_question = [act in QUESTION_TYPES for act in acts] == [False] * (len(acts) - 1) + [True]
            if is_one_question and "answer" not in acts and (labels or (step.learner_leads and label == "-")):
                text = remove_markup(" ".join(text for _, text in segments))
                yield LabelledQuestion(text, labels, "step_turn", step.id)


def sample_state(scene: Scene, step: Step, focused_key: str, rng: random.Random) -> DialogueState:
    """Return a state in which `step` is open, and the choices before it have been made at random."""
    state = DialogueState(rng.randrange(len(scene.versions)), step.id)
    keys = [rng.choice(list(scene.things))]
    for earlier in scene.steps[: scene.steps.index(step)]:
        if slot_keys := [key for key, thing in scene.things.items() if thing.detail == earlier.detail != ""]:
            keys.append(rng.choice(slot_keys))
            state.slot_values[earlier.detail] = scene.things[keys[-1]].option
    if "order" in get_template_values(scene, state):
        state.slot_values["total"] = f"${rng.randrange(10, 200)}"
    state.focused_things = [focused_key] if focused_key else [rng.choice(keys)] * (rng.random() < FOCUS_PROBABILITY)
    return state


def sample_question(scene: Scene, labelled: LabelledQuestion, rng: random.Random) -> Question:
    """Put `labelled` to a step, and segment it with the dialogue act model."""
    step, text = scene.get_step(labelled.step_id) if labelled.step_id else rng.choice(scene.steps), labelled.text
    state = sample_state(scene, step, labelled.focused_key, rng)
    if not (step.learner_leads or labelled.step_id or labelled.focused_key) and rng.random() < ANSWER_PROBABILITY:
        text = f"{rng.choice(scene.get_correct_answers(step.answers[0]))} {text}"
    if rng.random() < PUNCTUATION_DROP_PROBABILITY:
        text = text.rstrip("?")
    values = get_template_values(scene, state)
    context = format_context(scene, step, render_template(rng.choice(step.ask), values), values)
    reading = training.get_text_models().act_model.read_turn(text, context, list_references(scene, step))
    *others, segment = reading.segments
    segment = segment if segment.type in QUESTION_TYPES else replace(segment, type="question")
    return Question(segment, state, "".join(other.text for other in others[-1:]))


def list_examples(scene: Scene) -> Iterator[Example]:
    rng, common_intents = random.Random(scene.id), CommonIntents(**load_prompt_file("common_intents"))
    intent_index = IntentIndex(scene, common_intents, training.get_text_models().embedder)
    index = CandidateIndex(build_lesson_definition(scene, LessonConfig()), intent_index)
    step_questions = list(list_step_questions(scene))
    for labelled in (
        *list_written_questions(scene),
        *rng.sample(list(list_template_questions(scene, rng)), TEMPLATE_QUESTIONS_PER_SCENE),
        *rng.sample(step_questions, min(len(step_questions), STEP_TURNS_PER_SCENE)),
        *(LabelledQuestion(text, labels, "written") for labels, text in read_labelled_lines("shared")),
    ):
        question = sample_question(scene, labelled, rng)
        candidates, features = index.compute_features(question)
        is_known = [
            labelled.source != "step_turn" or candidate.id.startswith(f"{labelled.step_id}:")
            for candidate in candidates
        ]
        candidates = [candidate for candidate, is_kept in zip(candidates, is_known, strict=True) if is_kept]
        labels = [candidate.id in labelled.labels for candidate in candidates]
        if candidates and any(labels) == bool(labelled.labels):
            values = get_template_values(scene, question.state)
            replies = [index.render_reply(candidate, values) for candidate in candidates]
            yield Example(question.text, index.embed_question(question), features[is_known], np.array(labels), replies)


def shortlist_example(example: Example, network: Mlp) -> Example:
    """Keep the candidates of `example` that `network` prefers, and append the cross-encoder's logit to each."""
    rows = np.argsort(-network.compute_logits(example.features))[:SHORTLIST_SIZE]
    replies, act_model = [example.replies[row] for row in rows], training.get_text_models().act_model
    features = np.column_stack(
        [example.features[rows], [act_model.compute_reply_logit(example.text, text) for text in replies]]
    )
    return replace(example, features=features, labels=example.labels[rows], replies=replies)


def compute_ranking_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the mean loss of the questions, one in each row. `labels` are 1 for an answer, 0, and -1 for padding.

    "No answer" has the logit 0. The answers must beat it and the other candidates, and it must beat those others.
    """
    rivals = functional.pad(logits.masked_fill(labels != 0, -1e4), (1, 0)).logsumexp(1)
    is_answer = labels == 1
    answer_losses = (functional.softplus(rivals[:, None] - logits) * is_answer).sum(1) / is_answer.sum(1).clamp(1)
    return (answer_losses + rivals * ~is_answer.any(1)).mean()


def train_network(name: str, examples: list[Example], prior_name: str = "") -> None:
    """Write `name`.npz. With `prior_name`, also write a linear layer on the question, which adds to each logit."""
    torch.manual_seed(0)
    scaler = StandardScaler().fit(np.concatenate([example.features for example in examples]))
    prior_scaler = StandardScaler().fit([example.embedding for example in examples])
    inputs = nn.utils.rnn.pad_sequence(
        [torch.tensor(scaler.transform(item.features)).float() for item in examples], True
    )
    embeddings = torch.tensor(prior_scaler.transform([example.embedding for example in examples])).float()
    labels = nn.utils.rnn.pad_sequence([torch.tensor(example.labels).long() for example in examples], True, -1)
    layers = nn.Linear(inputs.shape[2], HIDDEN_SIZE), nn.Linear(HIDDEN_SIZE, 1)
    network = nn.Sequential(layers[0], nn.ReLU(), layers[1])
    prior = torch.zeros(embeddings.shape[1], 1, requires_grad=bool(prior_name))
    optimizer = torch.optim.AdamW([*network.parameters(), prior], weight_decay=WEIGHT_DECAY)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, STEP_COUNT)
    for rows in torch.randint(len(inputs), (STEP_COUNT, BATCH_SIZE)):
        logits = network(inputs[rows])[..., 0] + embeddings[rows] @ prior
        (compute_ranking_loss(logits, labels[rows]) + PRIOR_L2_PENALTY * prior.square().sum()).backward()
        optimizer.step()
        scheduler.step()
        optimizer.zero_grad()
    weights = [layer.weight.detach().numpy().T for layer in layers]
    training.save_network(name, scaler, weights, [layer.bias.detach().numpy() for layer in layers])
    if prior_name:
        training.save_network(prior_name, prior_scaler, [prior.detach().numpy()], [np.zeros(1)])


def main() -> None:
    examples = [example for scene in SceneCatalog().load_all_scenes()[0] for example in list_examples(scene)]
    train_network("reply_shortlist", examples)
    network = Mlp("reply_shortlist")
    train_network("reply_ranking", [shortlist_example(example, network) for example in examples], "question_prior")


if __name__ == "__main__":
    main()
