"""Fine-tunes the dialogue act model or the conversation model. export_cross_encoder.py then converts it.

    uv run --group train python models/train_cross_encoder.py WORK_DIRECTORY WORK_DIRECTORY/trained.safetensors

prepare_dialogue_acts.py or prepare_conversation.py fills WORK_DIRECTORY. This script imports nothing from the project,
and uses a GPU if there is one. The committed dialogue act model had --passes 2 --learning-rate 1.5e-4, which takes
minutes on an H100. The conversation model needs --learning-rate 1.2e-4, and about 90 minutes an epoch on one core.
Its committed weights had six epochs of an earlier, smaller data set, and then two thirds of one epoch of this one.
"""

import argparse
import json
import random
import re
import time
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

HEAD_COUNT, HIDDEN_SIZE, NORM_EPSILON = 12, 384, 1e-12
BATCH_TOKENS = 4000
HEAD_LEARNING_RATE = 2e-3
WARMUP_FRACTION = 0.03
DROPOUT = 0.1
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
IGNORED = -100
SEPARATOR_TOKEN = 102
WORD_EMBEDDINGS = "embeddings.word_embeddings.weight"
Weights = dict[str, Tensor]


def load_base_weights(path: Path, output_size: int) -> Weights:
    base = load_file(path)
    weights = {name[5:]: tensor for name, tensor in base.items() if re.match(r"bert\.(?!pooler).*(weight|bias)", name)}
    weights |= {"head.weight": 0.02 * torch.randn(output_size, HIDDEN_SIZE), "head.bias": torch.zeros(output_size)}
    return {name: tensor.to(DEVICE).requires_grad_(name != WORD_EMBEDDINGS) for name, tensor in weights.items()}


def list_layers(weight_names: Iterable[str]) -> list[str]:
    layer_count = sum(name.endswith("attention.self.query.weight") for name in weight_names)
    return [f"encoder.layer.{index}" for index in range(layer_count)]


def compute_logits(weights: Weights, token_ids: Tensor, type_ids: Tensor, dropout: float) -> Tensor:
    def project_states(inputs: Tensor, name: str) -> Tensor:
        return functional.linear(inputs, weights[f"{name}.weight"], weights[f"{name}.bias"])

    def normalize_states(inputs: Tensor, name: str) -> Tensor:
        parameters = weights[f"{name}.LayerNorm.weight"], weights[f"{name}.LayerNorm.bias"]
        return functional.layer_norm(inputs, [HIDDEN_SIZE], *parameters, NORM_EPSILON)

    states = weights[WORD_EMBEDDINGS][token_ids] + weights["embeddings.token_type_embeddings.weight"][type_ids]
    states = normalize_states(
        states + weights["embeddings.position_embeddings.weight"][: states.shape[1]], "embeddings"
    )
    states = functional.dropout(states, dropout)
    for layer in list_layers(weights):
        heads = [
            project_states(states, f"{layer}.attention.self.{name}").unflatten(2, (HEAD_COUNT, -1)).transpose(1, 2)
            for name in ("query", "key", "value")
        ]
        attention = functional.scaled_dot_product_attention(*heads, (token_ids > 0)[:, None, None])
        update = project_states(attention.transpose(1, 2).flatten(2), f"{layer}.attention.output.dense")
        states = normalize_states(states + functional.dropout(update, dropout), f"{layer}.attention.output")
        update = project_states(
            functional.gelu(project_states(states, f"{layer}.intermediate.dense")), f"{layer}.output.dense"
        )
        states = normalize_states(states + functional.dropout(update, dropout), f"{layer}.output")
    return project_states(states, "head")


def load_batches(path: Path) -> list[Tensor]:
    """Return padded batches of similar lengths, in random order. `encode_example` describes their last axis."""
    arrays = np.load(path)
    examples = torch.from_numpy(arrays["columns"].T.copy()).split(arrays["lengths"].tolist())
    groups: list[list[Tensor]] = [[]]
    for rows in sorted(examples, key=lambda rows: len(rows) * random.uniform(1, 1.1)):
        if len(groups[-1]) * len(rows) > BATCH_TOKENS:
            groups.append([])
        groups[-1].append(rows)
    shuffled_groups = random.sample(groups, len(groups))
    return [nn.utils.rnn.pad_sequence(group, True, IGNORED).to(DEVICE).long() for group in shuffled_groups]


def pool_references(logits: Tensor, token_ids: Tensor) -> Tensor:
    """Give each separator token the mean of `logits` since the previous one, which spans one reference."""
    is_separator = token_ids == SEPARATOR_TOKEN
    span_ids = is_separator.cumsum(1) - is_separator.long()
    is_same_span = (span_ids[:, :, None] == span_ids[:, None]).float()
    return torch.where(is_separator[..., None], is_same_span @ logits / is_same_span.sum(2, keepdim=True), logits)


def compute_task_logits(
    weights: Weights, batch: Tensor, output_sizes: dict[str, int], dropout: float
) -> dict[str, tuple[Tensor, Tensor]]:
    """Return the logits and the labels of each output. A binary output gets a zero logit for its negative class."""
    logits = compute_logits(weights, batch[..., 0].clamp(0), batch[..., 1].clamp(0), dropout)
    logits = torch.cat([logits[..., :-1], pool_references(logits[..., -1:], batch[..., 0])], 2)
    outputs = zip(output_sizes, logits.split(list(output_sizes.values()), 2), batch[..., 2:].unbind(2), strict=True)
    return {name: (functional.pad(output, (int(output.shape[2] == 1), 0)), labels) for name, output, labels in outputs}


def compute_loss(tasks: dict[str, tuple[Tensor, Tensor]]) -> Tensor:
    loss = torch.zeros((), device=DEVICE)
    for name, (logits, labels) in tasks.items():
        smoothing = 0.02 * (name in ("act", "intent", "reply", "match"))
        losses = functional.cross_entropy(logits.mT, labels, reduction="none", label_smoothing=smoothing).sum(1)
        # A sequence's act counts equally whatever its length, since short turns are the ambiguous ones.
        divisor = 0.7 if name == "match" else 2 if logits.shape[2] == 2 else (labels != IGNORED).sum(1).clamp(1)
        loss += (losses / divisor).sum()
    return loss / 100


@torch.no_grad()
def count_errors(weights: Weights, batches: list[Tensor], output_sizes: dict[str, int]) -> dict[str, int]:
    """Return the number of errors of each output, and of its labels: only the positive ones for a span."""
    counts = Counter[str]()
    for batch in batches:
        for name, (logits, labels) in compute_task_logits(weights, batch, output_sizes, 0.0).items():
            is_labelled, is_span = labels != IGNORED, logits.shape[2] == 2 and name != "match"
            counts[f"{name} labels"] += int((labels == 1).sum() if is_span else is_labelled.sum())
            counts[f"{name} errors"] += int((is_labelled & (logits.argmax(2) != labels)).sum())
    return dict(counts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work_directory", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--learning-rate", type=float, default=2.5e-4)
    parser.add_argument("--passes", type=int, default=1, help="over the prepared epochs")
    args = parser.parse_args()
    random.seed(0)
    torch.manual_seed(0)
    torch.set_float32_matmul_precision("high")
    output_sizes = json.loads((args.work_directory / "output_sizes.json").read_text())
    weights = load_base_weights(args.work_directory / "model.safetensors", sum(output_sizes.values()))
    head = [weights["head.weight"], weights["head.bias"]]
    body = [tensor for name, tensor in weights.items() if tensor.requires_grad and not name.startswith("head")]
    optimizer = torch.optim.AdamW([{"params": body}, {"params": head}], fused=True)
    paths, start_time = sorted(args.work_directory.glob("epoch_*.npz")) * args.passes, time.monotonic()
    dev_batches = load_batches(args.work_directory / "dev.npz")
    for epoch, batches in enumerate(map(load_batches, paths)):
        for step, batch in enumerate(batches):
            progress = (epoch + step / len(batches)) / len(paths)
            for group, peak_rate in zip(optimizer.param_groups, (args.learning_rate, HEAD_LEARNING_RATE), strict=True):
                group["lr"] = peak_rate * min(progress / WARMUP_FRACTION, 1 - progress)
            compute_loss(compute_task_logits(weights, batch, output_sizes, DROPOUT)).backward()
            nn.utils.clip_grad_norm_(body + head, 1.0)
            optimizer.step()
            optimizer.zero_grad()
        counts = count_errors(weights, dev_batches, output_sizes)
        print(f"epoch {epoch}, {time.monotonic() - start_time:.0f} s:", counts, flush=True)
        save_file(weights, args.output)


if __name__ == "__main__":
    main()
