"""Exports wav2vec2-base with its CTC head as an ONNX graph.

CTranslate2 supports only the large variant, which places layer normalization differently.
"""

import json
import shutil
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from voice_tutor.inference.export.graph_builder import CONTRIB_DOMAIN, GraphBuilder

PHONETIC_LAYERS = (6, 9)  # later layers encode spelling rather than phonetics


def convert_model(source: Path, target: Path) -> None:
    config = json.loads((source / "config.json").read_bytes())
    checkpoint = load_file(source / "model.safetensors")
    tensors = {name.removeprefix("wav2vec2."): tensor for name, tensor in checkpoint.items()}
    graph = GraphBuilder()

    def get_parameters(name: str) -> tuple[np.ndarray, np.ndarray]:
        return tensors[f"{name}.weight"], tensors[f"{name}.bias"]

    def add_norm(activations: str, name: str) -> str:
        return graph.add_op("LayerNormalization", activations, *get_parameters(name), epsilon=config["layer_norm_eps"])

    def add_gelu(activations: str) -> str:
        return graph.add_op("Gelu", activations, domain=CONTRIB_DOMAIN)

    prefix = "feature_extractor.conv_layers"
    samples, strides = graph.add_input("samples", np.float32, 1, 1, "n"), config["conv_stride"]
    activations = graph.add_op("Conv", samples, tensors[f"{prefix}.0.conv.weight"], strides=strides[:1])
    activations = add_gelu(
        graph.add_op("InstanceNormalization", activations, *get_parameters(f"{prefix}.0.layer_norm"))
    )
    activations = graph.add_op("Transpose", activations, perm=[0, 2, 1])
    # The other convolutions are a third of the compute, so run them as int8 matmuls (im2col).
    for layer, stride in enumerate(strides[1:], start=1):
        weight = tensors[f"{prefix}.{layer}.conv.weight"]
        width = weight.shape[2]
        ends = [tap - width + 1 or np.iinfo(np.int32).max for tap in range(width)]
        taps = [graph.add_op("Slice", activations, [tap], [end], [1], [stride]) for tap, end in enumerate(ends)]
        flat_weight = weight.transpose(0, 2, 1).reshape(len(weight), -1)
        activations = add_gelu(graph.add_linear(graph.add_op("Concat", *taps, axis=2), flat_weight))
    activations = graph.add_linear(
        add_norm(activations, "feature_projection.layer_norm"), *get_parameters("feature_projection.projection")
    )

    prefix = "encoder.pos_conv_embed.conv"
    direction = tensors[f"{prefix}.weight_v"]
    weight = tensors[f"{prefix}.weight_g"] * direction / np.sqrt((direction**2).sum(axis=(0, 1)))
    half_width = weight.shape[2] // 2
    positions = graph.add_op(
        "Conv",
        graph.add_op("Transpose", activations, perm=[0, 2, 1]),
        weight,
        tensors[f"{prefix}.bias"],
        group=config["num_conv_pos_embedding_groups"],
        pads=[half_width, half_width - 1],
    )
    activations = graph.add_op("Add", activations, graph.add_op("Transpose", add_gelu(positions), perm=[0, 2, 1]))
    activations = add_norm(activations, "encoder.layer_norm")

    head_count, outputs = config["num_attention_heads"], []
    for layer in range(config["num_hidden_layers"]):
        prefix = f"encoder.layers.{layer}"
        qkv = [graph.add_linear(activations, *get_parameters(f"{prefix}.attention.{part}_proj")) for part in "qkv"]
        attention = graph.add_op("MultiHeadAttention", *qkv, domain=CONTRIB_DOMAIN, num_heads=head_count)
        activations = graph.add_op(
            "Add", activations, graph.add_linear(attention, *get_parameters(f"{prefix}.attention.out_proj"))
        )
        activations = add_norm(activations, f"{prefix}.layer_norm")
        hidden = add_gelu(graph.add_linear(activations, *get_parameters(f"{prefix}.feed_forward.intermediate_dense")))
        activations = graph.add_op(
            "Add", activations, graph.add_linear(hidden, *get_parameters(f"{prefix}.feed_forward.output_dense"))
        )
        activations = add_norm(activations, f"{prefix}.final_layer_norm")
        outputs.append(activations)
    emissions = graph.add_op("LogSoftmax", graph.add_linear(activations, *get_parameters("lm_head")))
    states = graph.add_op("Concat", *(outputs[layer] for layer in PHONETIC_LAYERS), axis=2)
    graph.save_model(target / "model.onnx", emissions=emissions, states=states)
    shutil.copy(source / "vocab.json", target)
