"""8-bit arithmetic in a graph under construction, as the quantise-dequantise pairs of ONNX.

Runtimes fuse a layer between such pairs into one integer kernel.
"""

from __future__ import annotations

import numpy as np

from fasttrack.core.arrays import Array
from fasttrack.models.graph import GraphBuilder

# Weights keep 7 bits: x86 without VNNI adds pairs of products in 16 bits, and 8 would overflow.
LARGEST_WEIGHT = 63

Limits = dict[str, list[float]]


class Quantiser:
    """Rounds values to 8 bits within known limits, and the weights that multiply them.

    Args:
        limits: the least and greatest value at each named point. Without them everything stays
            float32, and `points` says which values to measure.
    """

    def __init__(self, graph: GraphBuilder, limits: Limits | None) -> None:
        self.graph, self.limits = graph, limits
        self.points: dict[str, str] = {}
        self._steps: dict[str, float] = {}

    def value(self, x: str, point: str) -> str:
        """Return `x` rounded to the 256 levels between the limits of `point`."""
        self.points.setdefault(point, x)
        if self.limits is None:
            return x
        low, high = self.limits[point]
        step = (high - low) / 255
        levels = np.array(step), np.array(round(-low / step), np.uint8)
        rounded = self.graph.add(
            "DequantizeLinear", self.graph.add("QuantizeLinear", x, *levels), *levels
        )
        self._steps[rounded] = step
        return rounded

    def parameters(self, x: str, weight: Array, bias: Array) -> tuple[str | Array, str | Array]:
        """Return a layer's weight and bias, as integers if its input `x` came from `value`."""
        if x not in self._steps:
            return weight, bias
        bias_floor = np.abs(bias) / (self._steps[x] * 2**30)  # the bias must fit in 32 bits
        largest = np.abs(weight).reshape(len(weight), -1).max(axis=1)
        steps = np.maximum(largest / LARGEST_WEIGHT, bias_floor).clip(min=1e-12)
        return (
            self._constant(weight, steps, np.int8),
            self._constant(bias, steps * self._steps[x], np.int32),
        )

    def _constant(self, values: Array, steps: Array, dtype: type) -> str:
        whole: Array = np.rint(values.T / steps).T.astype(dtype)
        return self.graph.add("DequantizeLinear", whole, steps, np.zeros(len(steps), dtype), axis=0)
