"""Exports Whisper's decoder as two ONNX graphs: cross-attention keys and values, and one step.

With an explicit attention mask, all beams form one token tree and share one KV cache.
"""

from pathlib import Path
from typing import Any

import numpy as np

from voice_tutor.inference.export.graph_builder import CONTRIB_DOMAIN, Array, GraphBuilder, quantize_int8


def export_decoder(tensors: dict[str, Array], config: dict[str, Any], language_count: int, target: Path) -> None:
    weights = {name.removeprefix("model.decoder."): tensor for name, tensor in tensors.items()}
    layer_count, head_count = config["decoder_layers"], config["decoder_attention_heads"]
    head_size = config["d_model"] // head_count

    def add_linear(graph: GraphBuilder, activations: str, name: str, scale: float = 1.0) -> str:
        bias = weights.get(f"{name}.bias")
        return graph.add_linear(activations, weights[f"{name}.weight"] * scale, bias if bias is None else bias * scale)

    def project_heads(graph: GraphBuilder, activations: str, prefix: str, part: str) -> str:
        activations = add_linear(graph, activations, f"{prefix}.{part}_proj", head_size**-0.5 if part == "q" else 1.0)
        permutation = [1, 2, 0] if part == "k" else [1, 0, 2]
        return graph.add_op(
            "Transpose", graph.add_op("Reshape", activations, [-1, head_count, head_size]), perm=permutation
        )

    graph = GraphBuilder()
    states = graph.add_input("states", np.float32, "t", head_count * head_size)
    graph.save_model(
        target / "sound.onnx",
        **{
            f"sound_{part}{layer}": project_heads(graph, states, f"layers.{layer}.encoder_attn", part)
            for layer in range(layer_count)
            for part in "kv"
        },
    )

    graph = GraphBuilder()
    tokens, positions = graph.add_input("tokens", np.int64, "n"), graph.add_input("positions", np.int64, "n")
    mask = graph.add_input("mask", np.float32, "n", "all")
    embeddings = weights["embed_tokens.weight"]
    # Omits timestamp and control tokens. The start token and the language tokens follow the end token.
    text_embeddings = embeddings[: config["eos_token_id"] + 1 + (language_count and language_count + 1)]
    logit_bias = graph.add_input("bans", np.float32, len(text_embeddings))
    beam_size = graph.add_input("beams", np.int64, 1)

    def add_norm(activations: str, name: str) -> str:
        return graph.add_op("LayerNormalization", activations, weights[f"{name}.weight"], weights[f"{name}.bias"])

    def add_attention(activations: str, prefix: str, keys: str, values: str, mask: str = "") -> str:
        attention_logits = graph.add_op("MatMul", project_heads(graph, activations, prefix, "q"), keys)
        attention = graph.add_op(
            "MatMul",
            graph.add_op("Softmax", graph.add_op("Add", attention_logits, mask) if mask else attention_logits),
            values,
        )
        attention = graph.add_op(
            "Reshape", graph.add_op("Transpose", attention, perm=[1, 0, 2]), [-1, head_count * head_size]
        )
        return add_linear(graph, attention, f"{prefix}.out_proj")

    quantized, scales = quantize_int8(embeddings)
    activations = graph.add_op("Cast", graph.add_op("Gather", quantized, tokens), to=1)
    activations = graph.add_op("Mul", activations, graph.add_op("Gather", scales, tokens))
    activations = graph.add_op("Add", activations, graph.add_op("Gather", weights["embed_positions.weight"], positions))
    next_cache = {}
    for layer in range(layer_count):
        prefix, layer_cache = f"layers.{layer}", []
        normed = add_norm(activations, f"{prefix}.self_attn_layer_norm")
        for part, axis, shape in ("k", 2, (head_size, "past")), ("v", 1, ("past", head_size)):
            past = graph.add_input(f"past_{part}{layer}", np.float32, head_count, *shape)
            layer_cache.append(
                graph.add_op("Concat", past, project_heads(graph, normed, f"{prefix}.self_attn", part), axis=axis)
            )
            next_cache[f"next_{part}{layer}"] = layer_cache[-1]
        activations = graph.add_op(
            "Add", activations, add_attention(normed, f"{prefix}.self_attn", layer_cache[0], layer_cache[1], mask)
        )
        keys = graph.add_input(f"sound_k{layer}", np.float32, head_count, head_size, "t")
        values = graph.add_input(f"sound_v{layer}", np.float32, head_count, "t", head_size)
        normed = add_norm(activations, f"{prefix}.encoder_attn_layer_norm")
        activations = graph.add_op("Add", activations, add_attention(normed, f"{prefix}.encoder_attn", keys, values))
        hidden = add_linear(graph, add_norm(activations, f"{prefix}.final_layer_norm"), f"{prefix}.fc1")
        activations = graph.add_op(
            "Add", activations, add_linear(graph, graph.add_op("Gelu", hidden, domain=CONTRIB_DOMAIN), f"{prefix}.fc2")
        )
    logits = graph.add_op("Add", graph.add_linear(add_norm(activations, "layer_norm"), text_embeddings), logit_bias)
    scores, top_tokens = graph.add_multi_output_op("TopK", 2, graph.add_op("LogSoftmax", logits), beam_size)
    graph.save_model(target / "step.onnx", scores=scores, best=graph.add_op("Cast", top_tokens, to=1), **next_cache)
