"""Builds an ONNX graph one operator at a time."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
from onnx import helper, numpy_helper

Array = npt.NDArray[Any]
QUANTIZATION_BLOCK_SIZE = 64
CONTRIB_DOMAIN = "com.microsoft"


class GraphBuilder:
    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []

    def add_input(self, name: str, dtype: type, *shape: int | str) -> str:
        tensor_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._inputs.append(helper.make_tensor_value_info(name, tensor_type, shape))
        return name

    def add_op(self, op_type: str, *inputs: Any, domain: str = "", **attributes: Any) -> str:
        """Return the output's name. `inputs` that are not tensor names become constants."""
        return self.add_multi_output_op(op_type, 1, *inputs, domain=domain, **attributes)[0]

    def add_multi_output_op(self, op_type: str, output_count: int, *inputs: Any, **attributes: Any) -> list[str]:
        names = [value if isinstance(value, str) else self.add_constant(value) for value in inputs]
        outputs = [f"v{len(self._nodes)}_{index}" for index in range(output_count)]
        self._nodes.append(helper.make_node(op_type, names, outputs, **attributes))
        return outputs

    def add_constant(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self._constants.append(numpy_helper.from_array(array, f"c{len(self._constants)}"))
        return self._constants[-1].name

    def add_external_constant(self, tensor: onnx.TensorProto) -> str:
        """Refer to `tensor`, whose data stays in the weights file of another model in the same directory."""
        tensor.name = f"c{len(self._constants)}"
        self._constants.append(tensor)
        return tensor.name

    def add_linear(self, inputs: str, weight: Array, bias: Array | None = None) -> str:
        """Quantize weights and activations by block, so an outlier affects only its own block."""
        row_count, column_count = weight.shape
        quantized, scales = quantize_int8(weight.reshape(row_count, -1, QUANTIZATION_BLOCK_SIZE))
        product = self.add_op(
            "MatMulNBits",
            inputs,
            (quantized.astype(np.int16) + 128).astype(np.uint8),
            scales.ravel(),
            domain=CONTRIB_DOMAIN,
            K=column_count,
            N=row_count,
            bits=8,
            block_size=QUANTIZATION_BLOCK_SIZE,
            accuracy_level=4,
        )
        return product if bias is None else self.add_op("Add", product, bias)

    def save_model(self, path: Path, **outputs: str) -> None:
        self._nodes += [helper.make_node("Identity", [value_name], [name]) for name, value_name in outputs.items()]
        output_infos = [
            helper.make_tensor_value_info(output_name, onnx.TensorProto.FLOAT, None) for output_name in outputs
        ]
        graph = helper.make_graph(self._nodes, path.stem, self._inputs, output_infos, self._constants)
        opsets = [helper.make_opsetid("", 20), helper.make_opsetid(CONTRIB_DOMAIN, 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=9)
        # External weights are memory-mapped instead of parsed, so they load faster.
        onnx.save(model, path, save_as_external_data=True, location=f"{path.stem}.weights")
        shutil.copymode(path, path.with_suffix(".weights"))  # onnx creates it owner-only


def quantize_int8(values: Array) -> tuple[Array, Array]:
    """Return int8 values, and one scale for each vector along the last axis."""
    scales = np.abs(values).max(axis=-1, keepdims=True) / 127 + 1e-12
    return np.rint(values / scales).astype(np.int8), scales.astype(np.float32)
