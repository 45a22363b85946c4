"""Writes NAME.onnx: `compute_logits` of train_cross_encoder.py for one example, with int8 weights.

uv run --group train python -m voice_tutor.models.export_cross_encoder WORK_DIRECTORY/trained.safetensors NAME

NAME is dialogue_acts or conversation. The second reads its word embeddings, which no training changes, from the
weights file of the first.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from safetensors.numpy import load_file
from voice_tutor.models.train_cross_encoder import HEAD_COUNT, NORM_EPSILON, WORD_EMBEDDINGS, list_layers
from voice_tutor.models.training import ACT_MODEL_PATH, MODELS_DIRECTORY

from voice_tutor.inference.export.graph_builder import Array, GraphBuilder, quantize_int8


def export_model(arrays: dict[str, Array], path: Path) -> None:
    graph = GraphBuilder()
    add_op = graph.add_op

    def project_states(inputs: str, name: str) -> str:
        return graph.add_linear(inputs, arrays[f"{name}.weight"], arrays[f"{name}.bias"])

    def add_and_normalize(first: str, second: str, name: str) -> str:
        parameters = arrays[f"{name}.LayerNorm.weight"], arrays[f"{name}.LayerNorm.bias"]
        return add_op("LayerNormalization", add_op("Add", first, second), *parameters, epsilon=NORM_EPSILON)

    token_ids, type_ids = (graph.add_input(name, np.int64, 1, "length") for name in ("token_ids", "type_ids"))
    if path == ACT_MODEL_PATH:
        tables = list(map(graph.add_constant, quantize_int8(arrays[WORD_EMBEDDINGS])))
    else:
        act_graph = onnx.load(ACT_MODEL_PATH, load_external_data=False).graph
        tables = list(map(graph.add_external_constant, act_graph.initializer[:2]))
    embeddings, scales = (add_op("Gather", table, token_ids) for table in tables)
    states = add_op("Mul", add_op("CastLike", embeddings, scales), scales)
    states = add_op("Add", states, add_op("Gather", arrays["embeddings.token_type_embeddings.weight"], type_ids))
    length = add_op("Shape", token_ids, start=1)
    positions = add_op("Slice", arrays["embeddings.position_embeddings.weight"], [0], length)
    states = add_and_normalize(states, positions, "embeddings")
    for layer in list_layers(arrays):
        heads = [project_states(states, f"{layer}.attention.self.{name}") for name in ("query", "key", "value")]
        attention = add_op("MultiHeadAttention", *heads, domain="com.microsoft", num_heads=HEAD_COUNT)
        update = project_states(attention, f"{layer}.attention.output.dense")
        states = add_and_normalize(states, update, f"{layer}.attention.output")
        update = add_op("Gelu", project_states(states, f"{layer}.intermediate.dense"))
        states = add_and_normalize(states, project_states(update, f"{layer}.output.dense"), f"{layer}.output")
    path.with_suffix(".weights").unlink(missing_ok=True)  # onnx would append to it
    graph.save_model(path, logits=project_states(states, "head"))


if __name__ == "__main__":
    export_model(load_file(sys.argv[1]), MODELS_DIRECTORY / f"{sys.argv[2]}.onnx")
