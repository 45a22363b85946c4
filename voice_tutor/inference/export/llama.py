"""Exports SmolLM2 twice: as a sentence scorer, and with a LoRA adapter merged in as the grammar corrector.

The attention mask is an input, because the corrector reads its source sentence in both directions.
"""

import json
import shutil
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import deserialize

from voice_tutor.inference.export.graph_builder import CONTRIB_DOMAIN, Array, GraphBuilder, quantize_int8

MAX_POSITIONS = 2048
# Token ids are ordered by frequency. Rarer tokens add almost nothing to the softmax denominator.
SOFTMAX_VOCABULARY_SIZE = 24_576
PROJECTIONS = {
    "qkv": ("self_attn.q", "self_attn.k", "self_attn.v"),
    "output": ("self_attn.o",),
    "gate_up": ("mlp.gate", "mlp.up"),
    "down": ("mlp.down",),
}


def load_bfloat16_tensors(path: Path) -> dict[str, Array]:
    return {
        name: (np.frombuffer(tensor["data"], np.uint16).astype(np.uint32) << 16)
        .view(np.float32)
        .reshape(tensor["shape"])
        for name, tensor in deserialize(path.read_bytes())  # type: ignore[no-untyped-call]
    }


class LlamaGraph(GraphBuilder):
    """The decoder layers. Their results are the tensors `states`, `keys` and `values`."""

    def __init__(self, config: dict[str, Any], tensors: dict[str, Array], adapter: dict[str, Array]) -> None:
        super().__init__()
        self._config, self._tensors, self._adapter = config, tensors, adapter
        layer_count, self._kv_head_count = config["num_hidden_layers"], config["num_key_value_heads"]
        self._head_size = head_size = config["hidden_size"] // config["num_attention_heads"]
        tokens, positions = self.add_input("tokens", np.int64, "n"), self.add_input("positions", np.int64, 1, "n")
        self._mask = self.add_input("mask", np.float32, "n", "total")
        past_keys = self.add_input("past_keys", np.float32, layer_count, self._kv_head_count, 1, head_size, "past")
        past_values = self.add_input("past_values", np.float32, layer_count, self._kv_head_count, 1, "past", head_size)
        self.embeddings = tensors["model.embed_tokens.weight"]
        self._quantized_embeddings = list(map(self.add_constant, quantize_int8(self.embeddings)))
        angles = np.outer(np.arange(MAX_POSITIONS), config["rope_theta"] ** (-np.arange(0, head_size, 2) / head_size))
        self._rotary_inputs = positions, self.add_constant(np.cos(angles)), self.add_constant(np.sin(angles))
        states, layer_keys, layer_values = self.add_op("Unsqueeze", self.embed_tokens(tokens), [0]), [], []
        for layer in range(layer_count):
            attention, keys, values = self._add_attention(
                states, layer, self.add_op("Gather", past_keys, [layer]), self.add_op("Gather", past_values, [layer])
            )
            layer_keys.append(keys)
            layer_values.append(values)
            states = self.add_op("Add", states, attention)
            states = self.add_op("Add", states, self._add_feed_forward(states, layer))
        self.states = self.add_op("Squeeze", self._add_norm(states, "norm"), [0])
        self.keys, self.values = (self.add_op("Concat", *parts, axis=0) for parts in (layer_keys, layer_values))

    def embed_tokens(self, tokens: str) -> str:
        quantized, scales = (self.add_op("Gather", table, tokens) for table in self._quantized_embeddings)
        return self.add_op("Mul", self.add_op("Cast", quantized, to=1), scales)

    def _add_norm(self, states: str, name: str) -> str:
        weight = self._tensors[f"model.{name}.weight"]
        return self.add_op("SimplifiedLayerNormalization", states, weight, epsilon=self._config["rms_norm_eps"])

    def _merge_weight(self, layer: int, name: str) -> Array:
        weight = np.concatenate(
            [self._tensors[f"model.layers.{layer}.{part}_proj.weight"] for part in PROJECTIONS[name]]
        )
        if self._adapter:
            lora_a, lora_b = (
                self._adapter[f"{name}.{key}"][layer] * self._adapter[f"{name}.{key}_scales"][layer] for key in "ab"
            )
            weight += lora_b.T @ lora_a
        return weight

    def _split_heads(self, states: str, group_size: int, permutation: list[int]) -> str:
        heads = self.add_op("Reshape", states, [1, -1, self._kv_head_count, group_size, self._head_size])
        return self.add_op("Transpose", heads, perm=permutation)

    def _add_attention(self, states: str, layer: int, past_keys: str, past_values: str) -> tuple[str, str, str]:
        query_size, key_size = self._config["hidden_size"], self._kv_head_count * self._head_size
        weight = self._merge_weight(layer, "qkv")
        weight[:query_size] /= np.sqrt(self._head_size)
        qkv = self.add_linear(self._add_norm(states, f"layers.{layer}.input_layernorm"), weight)
        queries, keys, values = self.add_multi_output_op("Split", 3, qkv, [query_size, key_size, key_size], axis=-1)
        queries, keys = (
            self.add_op("RotaryEmbedding", part, *self._rotary_inputs, domain=CONTRIB_DOMAIN)
            for part in (queries, keys)
        )
        queries = self._split_heads(queries, query_size // key_size, [0, 2, 3, 1, 4])
        keys = self.add_op("Concat", past_keys, self._split_heads(keys, 1, [0, 2, 3, 4, 1]), axis=4)
        values = self.add_op("Concat", past_values, self._split_heads(values, 1, [0, 2, 3, 1, 4]), axis=3)
        weights = self.add_op("Softmax", self.add_op("Add", self.add_op("MatMul", queries, keys), self._mask))
        attention = self.add_op("Transpose", self.add_op("MatMul", weights, values), perm=[0, 3, 1, 2, 4])
        attention = self.add_op("Reshape", attention, [1, -1, query_size])
        return self.add_linear(attention, self._merge_weight(layer, "output")), keys, values

    def _add_feed_forward(self, states: str, layer: int) -> str:
        normalized = self._add_norm(states, f"layers.{layer}.post_attention_layernorm")
        gate, up = (self.add_linear(normalized, half) for half in np.split(self._merge_weight(layer, "gate_up"), 2))
        gated = self.add_op("Mul", self.add_op("QuickGelu", gate, domain=CONTRIB_DOMAIN, alpha=1.0), up)
        return self.add_linear(gated, self._merge_weight(layer, "down"))


def _save_scorer(graph: LlamaGraph, path: Path) -> None:
    rows, target_tokens = graph.add_input("rows", np.int64, "m"), graph.add_input("target_tokens", np.int64, "m")
    vocabulary_logits = graph.add_linear(graph.states, graph.embeddings[:SOFTMAX_VOCABULARY_SIZE])
    log_normalizers = graph.add_op("ReduceLogSumExp", vocabulary_logits, [1], keepdims=0)
    products = graph.add_op("Mul", graph.add_op("Gather", graph.states, rows), graph.embed_tokens(target_tokens))
    logits = graph.add_op("ReduceSum", products, [1], keepdims=0)
    log_probabilities = graph.add_op("Sub", logits, graph.add_op("Gather", log_normalizers, rows))
    graph.save_model(path, log_probabilities=log_probabilities, states=graph.states)


def _save_corrector(graph: LlamaGraph, adapter: dict[str, Array], path: Path) -> None:
    """The output layer has the adapter's vocabulary, followed by the input `extra_tokens`."""
    extra_embeddings = graph.embed_tokens(graph.add_input("extra_tokens", np.int64, "m"))
    vocabulary_logits = graph.add_linear(graph.states, graph.embeddings[adapter["vocabulary"]])
    extra_logits = graph.add_op("MatMul", graph.states, graph.add_op("Transpose", extra_embeddings))
    graph.save_model(
        path,
        log_probabilities=graph.add_op("LogSoftmax", graph.add_op("Concat", vocabulary_logits, extra_logits, axis=1)),
        class_logits=graph.add_op("Gemm", graph.states, adapter["classifier.weight"].T, adapter["classifier.bias"]),
        keys=graph.keys,
        values=graph.values,
    )
    np.save(path.with_name("vocabulary.npy"), adapter["vocabulary"])


def convert_model(source: Path, target: Path) -> None:
    config = json.loads((source / "config.json").read_bytes())
    tensors = load_bfloat16_tensors(source / "model.safetensors")
    with (files("voice_tutor.models") / "corrector.npz").open("rb") as file:
        adapter = dict(np.load(file))
    _save_scorer(LlamaGraph(config, tensors, {}), target / "scorer.onnx")
    _save_corrector(LlamaGraph(config, tensors, adapter), adapter, target / "corrector.onnx")
    shutil.copy(source / "tokenizer.json", target)
