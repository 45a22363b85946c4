"""Trains corrector.npz, a LoRA adapter that makes SmolLM2 tag disfluencies and correct grammar.

    uv run --group train python models/train_corrector.py WORK_DIRECTORY models/corrector.npz WORK_DIRECTORY/*training_*

prepare_corrector.py fills WORK_DIRECTORY. This script imports nothing from the project, and uses a GPU if there is one.
The question and the target are read causally, and the source sentence in both directions.

The committed adapter was trained for five minutes on an H100, with --batch-tokens 12000, on the pretraining shards and
the first 22 training shards. That was before the last 4,840 rows of correction_pairs.tsv were added. Its development
loss had stopped falling, and a run without the pretraining shards did about as well. On two cores a shard takes over
half an hour, so continue from the committed adapter there, with --batch-tokens 520 and --frozen-layers 8.
"""

import argparse
import gzip
import json
import math
import random
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

# Each adapter spans the concatenated weights that the ONNX graph runs as one matrix.
PROJECTIONS = {
    "qkv": ("self_attn.q", "self_attn.k", "self_attn.v"),
    "output": ("self_attn.o",),
    "gate_up": ("mlp.gate", "mlp.up"),
    "down": ("mlp.down",),
}
RANK = 64
IGNORED = -100
WARMUP_FRACTION = 0.03
EDIT_LOSS_WEIGHT = 0.5
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
DTYPE = torch.bfloat16 if DEVICE == "cuda" else torch.float32
Batch = dict[str, Tensor]


class CorrectionModel(nn.Module):
    def __init__(self, directory: Path, vocabulary: list[int], dropout: float) -> None:
        super().__init__()
        self.config, self.dropout = json.loads((directory / "config.json").read_text()), nn.Dropout(dropout)
        self.base = {
            name: tensor.to(DEVICE).float() for name, tensor in load_file(directory / "model.safetensors").items()
        }
        layers = range(self.config["num_hidden_layers"])
        self.weights = {
            name: torch.stack(
                [
                    torch.cat([self.base[f"model.layers.{layer}.{part}_proj.weight"] for part in parts])
                    for layer in layers
                ]
            ).to(DTYPE)
            for name, parts in PROJECTIONS.items()
        }
        self.lora_a, self.lora_b = nn.ParameterDict(), nn.ParameterDict()
        for name, weight in self.weights.items():
            layer_count, output_size, input_size = weight.shape
            self.lora_a[name] = torch.randn(layer_count, RANK, input_size) / input_size**0.5
            self.lora_b[name] = torch.zeros(layer_count, output_size, RANK)
        # Per word: is disfluent, needs an edit. At the separator: correct, incorrect, unusable.
        self.classifier = nn.Linear(self.config["hidden_size"], 5)
        nn.init.zeros_(self.classifier.weight)
        self.frozen_layer_count = 0
        self.output_embeddings = self.base["model.embed_tokens.weight"][vocabulary]

    @torch.no_grad()
    def load_adapter(self, path: Path, frozen_layer_count: int) -> None:
        """Continue from the adapter at `path`. The lowest `frozen_layer_count` layers skip the backward pass."""
        arrays = {name: torch.from_numpy(array).to(DEVICE) for name, array in np.load(path).items()}
        self.classifier.load_state_dict({name: arrays[f"classifier.{name}"] for name in ("weight", "bias")})
        for name, weight in self.weights.items():
            self.lora_a[name].copy_(arrays[f"{name}.a"] * arrays[f"{name}.a_scales"])
            self.lora_b[name].copy_((arrays[f"{name}.b"] * arrays[f"{name}.b_scales"]).mT)
            weight[:frozen_layer_count] += (self.lora_b[name] @ self.lora_a[name])[:frozen_layer_count]
        self.frozen_layer_count = frozen_layer_count

    def normalize_states(self, states: Tensor, name: str) -> Tensor:
        weight = self.base[f"model.{name}.weight"]
        return functional.rms_norm(states, weight.shape, weight, self.config["rms_norm_eps"])

    def forward(self, tokens: Tensor, attention_mask: Tensor) -> Tensor:
        head_count, kv_head_count = self.config["num_attention_heads"], self.config["num_key_value_heads"]
        head_size = self.config["hidden_size"] // head_count
        frequencies = self.config["rope_theta"] ** (-torch.arange(0, head_size, 2, device=DEVICE) / head_size)
        angles = torch.outer(torch.arange(tokens.shape[1], device=DEVICE), frequencies)
        cosines, sines = angles.cos().repeat(1, 2).to(DTYPE), torch.cat([-angles.sin(), angles.sin()], 1).to(DTYPE)
        layer_weights = {
            name: list(zip(weight, self.lora_a[name].to(DTYPE), self.lora_b[name].to(DTYPE), strict=True))
            for name, weight in self.weights.items()
        }

        def project_states(inputs: Tensor, name: str, layer: int) -> Tensor:
            weight, lora_a, lora_b = layer_weights[name][layer]
            outputs = functional.linear(inputs, weight)
            if layer < self.frozen_layer_count:
                return outputs
            return (
                outputs.flatten(0, 1).addmm_(functional.linear(inputs, lora_a).flatten(0, 1), lora_b.T).view_as(outputs)
            )

        states = self.base["model.embed_tokens.weight"][tokens]
        for layer in range(self.config["num_hidden_layers"]):
            normalized = self.normalize_states(states, f"layers.{layer}.input_layernorm").to(DTYPE)
            heads = project_states(normalized, "qkv", layer).unflatten(2, (-1, head_size)).transpose(1, 2)
            rotated, values = heads.split([head_count + kv_head_count, kv_head_count], 1)
            rotated = rotated * cosines + rotated.roll(head_size // 2, 3) * sines
            queries, keys = rotated.split([head_count, kv_head_count], 1)
            keys, values = (tensor.repeat_interleave(head_count // kv_head_count, 1) for tensor in (keys, values))
            attention = functional.scaled_dot_product_attention(queries, keys, values, attention_mask[:, None])
            states = states + self.dropout(project_states(attention.transpose(1, 2).flatten(2), "output", layer))
            normalized = self.normalize_states(states, f"layers.{layer}.post_attention_layernorm").to(DTYPE)
            gate, up = project_states(normalized, "gate_up", layer).chunk(2, 2)
            states = states + project_states(self.dropout(functional.silu(gate) * up), "down", layer)
        return self.normalize_states(states, "norm")

    def compute_logits(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Return the logits of the target tokens, of each word's classes and of each sentence's class."""
        positions = torch.arange(batch["tokens"].shape[1], device=DEVICE)
        is_source = (positions >= batch["source_start"][:, None]) & (positions < batch["source_end"][:, None])
        attention_mask = (positions[:, None] >= positions) | (is_source[:, :, None] & is_source[:, None])
        states = self(batch["tokens"], attention_mask)
        class_logits = self.classifier(states)
        sentence_logits = class_logits[torch.arange(len(states)), batch["source_end"] - 1, 2:]
        return (
            states[batch["next_tokens"] != IGNORED] @ self.output_embeddings.T,
            class_logits[..., :2],
            sentence_logits,
        )

    def save_adapter(self, path: Path, vocabulary: list[int]) -> None:
        arrays = {f"classifier.{name}": tensor.numpy(force=True) for name, tensor in self.classifier.named_parameters()}
        for name in PROJECTIONS:
            for key, tensor in (f"{name}.a", self.lora_a[name]), (f"{name}.b", self.lora_b[name].mT):
                scales = tensor.abs().amax(2, keepdim=True) / 127 + 1e-12
                arrays[key] = (tensor / scales).round().to(torch.int8).numpy(force=True)
                arrays[f"{key}_scales"] = scales.numpy(force=True)
        np.savez_compressed(path, vocabulary=np.array(vocabulary), **arrays)


def read_examples(path: Path) -> list[dict[str, Any]]:
    with gzip.open(path, "rt") as file:
        examples = list(map(json.loads, file))
    return [
        example | {"tokens": example["question"] + example["source"] + example["target"][:-1]} for example in examples
    ]


def build_batch(examples: list[dict[str, Any]], token_indices: dict[int, int]) -> Batch:
    shape = len(examples), max(len(example["tokens"]) for example in examples)
    arrays = {"tokens": np.zeros(shape, int), "next_tokens": np.full(shape, IGNORED)}
    arrays["word_labels"] = np.full((*shape, 2), IGNORED)
    arrays["source_start"] = np.array([len(example["question"]) for example in examples])
    arrays["source_end"] = arrays["source_start"] + [len(example["source"]) for example in examples]
    arrays["sentence_class"] = np.array([example["sentence_class"] for example in examples])
    for row, example in enumerate(examples):
        length, target = len(example["tokens"]), [token_indices.get(token, IGNORED) for token in example["target"]]
        arrays["tokens"][row, :length] = example["tokens"]
        arrays["next_tokens"][row, length - len(target) : length] = target
        word_labels = np.column_stack([example["disfluency_labels"], example["edit_labels"]])
        arrays["word_labels"][row, arrays["source_start"][row] + example["word_indices"]] = word_labels
    return {name: torch.from_numpy(array).to(DEVICE) for name, array in arrays.items()}


def group_by_length(examples: list[dict[str, Any]], batch_tokens: int) -> Iterator[list[dict[str, Any]]]:
    group: list[dict[str, Any]] = []
    for example in sorted(examples, key=lambda example: len(example["tokens"]) * random.uniform(1, 1.15)):
        group.append(example)
        if len(group) * len(example["tokens"]) >= batch_tokens:
            yield group
            group = []
    yield from filter(None, [group])


def compute_loss(model: CorrectionModel, batch: Batch) -> Tensor:
    token_logits, word_logits, sentence_logits = model.compute_logits(batch)
    labels, next_tokens = batch["word_labels"], batch["next_tokens"]
    word_losses = functional.binary_cross_entropy_with_logits(word_logits, labels.clamp(0).float(), reduction="none")
    disfluency_loss, edit_loss = (word_losses * (labels != IGNORED)).sum((0, 1))
    token_loss = functional.cross_entropy(token_logits, next_tokens[next_tokens != IGNORED], reduction="sum")
    sentence_loss = functional.cross_entropy(sentence_logits, batch["sentence_class"], reduction="sum")
    return (token_loss + 2 * sentence_loss + disfluency_loss + EDIT_LOSS_WEIGHT * edit_loss) / batch["tokens"].numel()


@torch.no_grad()
def evaluate_model(model: CorrectionModel, batches: list[Batch]) -> dict[str, float]:
    counts, correct_scores, incorrect_scores = Counter[str](), [], []
    for batch in batches:
        token_logits, word_logits, sentence_logits = model.compute_logits(batch)
        has_target, labels = (batch["next_tokens"] != IGNORED).any(1), batch["word_labels"][..., 0]
        is_incorrect = has_target & (batch["sentence_class"] == 1)
        is_exact = (
            batch["next_tokens"].masked_scatter(batch["next_tokens"] != IGNORED, token_logits.argmax(1))
            == batch["next_tokens"]
        ).all(1)
        is_tagged = (word_logits[..., 0] > 0) & (labels != IGNORED)
        counts["exact"] += int((is_exact & is_incorrect).sum())
        counts["hits"] += int((is_tagged & (labels == 1)).sum())
        counts["tagged_or_labelled"] += int(is_tagged.sum() + (labels == 1).sum())
        scores = -sentence_logits.log_softmax(1)[:, 0]
        incorrect_scores += scores[is_incorrect].tolist()
        correct_scores += scores[has_target & (batch["sentence_class"] == 0)].tolist()
    return {
        "loss": float(np.mean([float(compute_loss(model, batch)) for batch in batches])),
        "exact_match": counts["exact"] / len(incorrect_scores),
        "recall_at_3%": float(np.mean(incorrect_scores > np.quantile(correct_scores, 0.97))),
        "disfluency_f1": 2 * counts["hits"] / counts["tagged_or_labelled"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work_directory", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("shards", type=Path, nargs="+", help="in the order of training")
    parser.add_argument("--learning-rate", type=float, default=1e-3)
    parser.add_argument("--dropout", type=float, default=0.1)
    parser.add_argument("--batch-tokens", type=int, default=4096)
    parser.add_argument("--max-seconds", type=float, default=math.inf, help="skip shards evenly to finish by then")
    parser.add_argument("--initial-adapter", type=Path)
    parser.add_argument("--frozen-layers", type=int, default=0, help="with --initial-adapter")
    args = parser.parse_args()
    random.seed(0)
    torch.manual_seed(0)
    torch.set_float32_matmul_precision("high")
    torch.backends.cuda.enable_cudnn_sdp(False)  # it would build a plan for each new batch shape
    vocabulary = json.loads((args.work_directory / "vocabulary.json").read_text())
    token_indices = {token: index for index, token in enumerate(vocabulary)}
    dev_groups = group_by_length(read_examples(args.work_directory / "dev.jsonl.gz"), args.batch_tokens)
    dev_batches = [build_batch(group, token_indices) for group in dev_groups]
    model, start_time = CorrectionModel(args.work_directory, vocabulary, args.dropout).to(DEVICE), time.monotonic()
    if args.initial_adapter:
        model.load_adapter(args.initial_adapter, args.frozen_layers)
    optimizer = torch.optim.Adam(model.parameters(), betas=(0.9, 0.98), fused=True)
    for index, path in enumerate(args.shards):
        if (time.monotonic() - start_time) / args.max_seconds > (index + 0.5) / len(args.shards):
            continue
        groups = list(group_by_length(read_examples(path), args.batch_tokens))
        model.train()
        for step, group in enumerate(random.sample(groups, len(groups))):
            progress = (index + step / len(groups)) / len(args.shards)
            optimizer.param_groups[0]["lr"] = args.learning_rate * min(progress / WARMUP_FRACTION, 1 - progress)
            compute_loss(model, build_batch(group, token_indices)).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
        metrics = {name: round(value, 3) for name, value in evaluate_model(model.eval(), dev_batches).items()}
        print(f"{path.name}, {time.monotonic() - start_time:.0f} s:", metrics, flush=True)
    model.save_adapter(args.output, vocabulary)


if __name__ == "__main__":
    main()
