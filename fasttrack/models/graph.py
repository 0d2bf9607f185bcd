"""Build ONNX graphs from weights held in NumPy arrays."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from fasttrack.core.files import atomic_path

# The first opset with LayerNormalization, and its file format: old runtimes read both.
OPSET = 17
IR_VERSION = 8

Array = NDArray[Any]


def fold_batch_norm(
    weight: Array, gain: Array, bias: Array, mean: Array, variance: Array, epsilon: float
) -> tuple[Array, Array]:
    """Return the weight and bias of a convolution that includes the normalisation after it."""
    scale = gain / np.sqrt(variance + epsilon)  # y = gain (conv(x) - mean) / deviation + bias
    return weight * scale[:, None, None, None], bias - mean * scale


class GraphBuilder:
    """Collects nodes. Values are named by strings, and arrays become constants."""

    def __init__(self) -> None:
        self._model = onnx.helper.make_model(
            onnx.GraphProto(name="fasttrack"),
            opset_imports=[onnx.helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
        )
        self._graph = self._model.graph

    def input(self, name: str, shape: Sequence[int | str]) -> str:
        """Declare a float32 input; a string in `shape` is a free dimension."""
        self._graph.input.append(_port(name, shape))
        return name

    def output(self, name: str, value: str, shape: Sequence[int | str]) -> None:
        """Expose `value` as the float32 output `name`."""
        self._graph.node.append(onnx.helper.make_node("Identity", [value], [name]))
        self._graph.output.append(_port(name, shape))

    def add(self, operator: str, *inputs: str | Array, **attributes: Any) -> str:
        """Append one node and return the name of its result."""
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        result = f"{operator}_{len(self._graph.node)}"
        self._graph.node.append(onnx.helper.make_node(operator, names, [result], **attributes))
        return result

    def constant(self, array: Array) -> str:
        """Store an array, floats as float32, and return its name."""
        name = f"constant_{len(self._graph.initializer)}"
        stored = array.astype(np.float32, copy=False) if array.dtype.kind == "f" else array
        self._graph.initializer.append(onnx.numpy_helper.from_array(stored, name))
        return name

    def save(self, path: Path, metadata: Mapping[str, str] | None = None) -> None:
        """Write the model; `path` appears only when it is complete."""
        onnx.helper.set_model_props(self._model, dict(metadata or {}))
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(path) as temporary:
            temporary.write_bytes(self._model.SerializeToString())


def _port(name: str, shape: Sequence[int | str]) -> onnx.ValueInfoProto:
    return onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
