"""Rewrites a fixed-size convolutional detector to take any smaller picture.

An exporter writes the input's size into the targets of reshapes, and into the grids of cell centres
and strides that decode the boxes. Here the targets are computed from the picture's shape, and the
grids are cut to their top left part.
"""

from __future__ import annotations

import itertools
import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from fasttrack.core.arrays import Array
from fasttrack.detectors.base import EXPORTED_SIZE

STRIDES = (2, 4, 8, 16, 32, 64)
ARITHMETIC = ("Add", "Sub", "Mul", "Div")
ANCHORS = 3  # For each cell, in YOLOv5.


def free_graph(path: Path) -> bytes:
    """Return the rewritten model. Only running it shows whether every size in it was found.

    Raises:
        ValueError: A constant has a value for each cell, but is no grid.
    """
    model = onnx.load(path, format="protobuf")
    rewriter = _Rewriter(model.graph)
    rewriter.rewrite()
    model.metadata_props.add(key=EXPORTED_SIZE, value=f"{rewriter.width}x{rewriter.height}")
    serialised: bytes = model.SerializeToString()
    return serialised


class _Rewriter:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self._graph = graph
        self._constants = {tensor.name: tensor for tensor in graph.initializer}
        (self._picture,) = (port for port in graph.input if port.name not in self._constants)
        for node in graph.node:
            if node.op_type == "Constant" and node.attribute[0].name == "value":
                self._constants[node.output[0]] = node.attribute[0].t
        self._dimensions = self._picture.type.tensor_type.shape.dim[2:]
        self.height, self.width = (dimension.dim_value for dimension in self._dimensions)
        # The stride of each feature map, by its (rows, columns), finest first.
        self._strides = {
            (self.height // stride, self.width // stride): stride
            for stride in STRIDES
            if self.height % stride == self.width % stride == 0
        }
        # The maps of neighbouring heads, by their cells in all.
        maps = list(self._strides)
        self._heads = {
            sum(map(math.prod, maps[first:last])): maps[first:last]
            for first, last in itertools.combinations(range(len(maps) + 1), 2)
        }
        self._added: list[onnx.NodeProto] = []

    def rewrite(self) -> None:
        graph = self._graph
        for node in graph.node:
            for position, name in enumerate(node.input):
                if name in self._constants and node.op_type in ARITHMETIC:
                    node.input[position] = self._grid(name)
                elif name in self._constants and (node.op_type, position) == ("Reshape", 1):
                    node.input[position] = self._target(name)
        nodes = [*self._added, *graph.node]
        del graph.node[:], graph.value_info[:]
        graph.node.extend(nodes)
        for dimension, name in zip(self._dimensions, ("height", "width"), strict=True):
            dimension.dim_param = name
        for port in graph.output:
            for dimension in port.type.tensor_type.shape.dim:
                dimension.Clear()

    def _target(self, name: str) -> str:
        """A reshape's target, with the sides of a map computed or the number of cells left open."""
        target = self._value(name).tolist()
        if len(target) > 3 and tuple(target[-2:]) in self._strides:
            return self._add("Concat", target[:-2], self._sides(target[-2:]), axis=0)
        for axis in reversed(range(len(target))):
            if -1 not in target and {target[axis], target[axis] / ANCHORS} & self._heads.keys():
                target[axis] = -1
                return self._add("Identity", target)
        return name

    def _grid(self, name: str) -> str:
        """An operand, cut to the picture's cells if it has a value for each."""
        shape = tuple(self._constants[name].dims)
        for axis, length in enumerate(shape):
            if len(shape) > 3 and (sides := shape[axis : axis + 2]) in self._strides:
                _check_grid(self._value(name), axis, [sides])
                return self._cut(self._value(name), sides, axis)
            if len(heads := self._heads.get(length, [])) > 1:
                _check_grid(self._value(name), axis, heads)
                levels = _levels(np.arange(length), heads)
                kept = (
                    self._add("Reshape", self._cut(each, each.shape, 0), [-1]) for each in levels
                )
                cells = self._add("Concat", *kept, axis=0)
                return self._add("Gather", self._value(name), cells, axis=axis)
        return name

    def _cut(self, values: Array, sides: tuple[int, ...], axis: int) -> str:
        return self._add("Slice", values, [0, 0], self._sides(sides), [axis, axis + 1])

    def _sides(self, exported: Any) -> str:
        """The rows and columns of the feature map that had these in the export."""
        picture = self._add("Gather", self._add("Shape", self._picture.name), [2, 3])
        return self._add("Div", picture, [self._strides[exported[0], exported[1]]])

    def _value(self, name: str) -> Array:
        return onnx.numpy_helper.to_array(self._constants[name])

    def _add(self, operator: str, *inputs: str | Array | list[int], **attributes: Any) -> str:
        """Add a node before the export's own, and return the name of its result."""
        names = []
        for each in inputs:
            if not isinstance(each, str):
                values = np.array(each, np.int64) if isinstance(each, list) else each
                each = self._add("Constant", value=onnx.numpy_helper.from_array(values))
            names.append(each)
        result = f"fasttrack/{operator}_{len(self._added)}"
        self._added.append(onnx.helper.make_node(operator, names, [result], **attributes))
        return result


def _levels(cells: Array, maps: list[Any]) -> list[Array]:
    """Split the first axis, which lists cells map by map, into (rows, columns, ...) arrays."""
    parts = np.split(cells, np.cumsum([math.prod(sides) for sides in maps])[:-1])
    return [part.reshape(*sides, *part.shape[1:]) for part, sides in zip(parts, maps, strict=True)]


def _check_grid(values: Array, axis: int, maps: list[Any]) -> None:
    """In a grid each value depends only on its cell's row, or only on its column."""
    count = sum(map(math.prod, maps))
    cells = values.reshape(math.prod(values.shape[:axis]), count, -1).swapaxes(0, 1)
    for level in _levels(cells, maps):
        by_row, by_column = (
            (level == first).all(axis=(0, 1)) for first in (level[:, :1], level[:1])
        )
        if not (by_row | by_column).all():
            raise ValueError("a constant has a value for each cell, but is no grid")
