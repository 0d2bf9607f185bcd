"""8-bit arithmetic in a graph under construction, as the quantise-dequantise pairs of ONNX.

Runtimes fuse a layer between such pairs into one integer kernel.
"""

from __future__ import annotations

from collections.abc import Callable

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
        if low == high:
            return x  # a constant, which the runtime folds away
        step = (high - low) / 255
        levels = np.array(step), np.array(round(-low / step), np.uint8)
        rounded = self.graph.add(
            "DequantizeLinear", self.graph.add("QuantizeLinear", x, *levels), *levels
        )
        self._steps[rounded] = step
        return rounded

    def parameters(
        self, x: str, weight: Array, bias: Array, arrange: Callable[[Array], Array] = np.asarray
    ) -> tuple[str | Array, str | Array]:
        """Return a layer's weight and bias, as integers if its input `x` came from `value`.

        `arrange` lays the weight out anew once it has been rounded.
        """
        if x not in self._steps:
            return arrange(weight), bias
        bias_floor = np.abs(bias) / (self._steps[x] * 2**30)  # the bias must fit in 32 bits
        largest = np.abs(weight).reshape(len(weight), -1).max(axis=1)
        steps = np.maximum(largest / LARGEST_WEIGHT, bias_floor).clip(min=1e-12)
        whole_weight = arrange(round_weights((weight.T / steps).T)).astype(np.int8)
        whole_bias = np.rint(bias / (steps * self._steps[x])).astype(np.int32)
        return self._constant(whole_weight, steps), self._constant(
            whole_bias, steps * self._steps[x]
        )

    def _constant(self, whole: Array, steps: Array) -> str:
        zeros = np.zeros(len(steps), whole.dtype)
        return self.graph.add("DequantizeLinear", whole, steps, zeros, axis=0)


def round_weights(weight: Array) -> Array:
    """Round (outputs, inputs, ...) weights so that their sums change least (Guo et al., "SQuant").

    Neighbouring pixels are alike, and so are the means of inputs that follow a ReLU. Errors that
    add up to nothing over a kernel, or over the inputs if there is none, therefore mostly cancel.

    >>> round_weights(np.array([[0.4, 0.3, 0.2]])).tolist()
    [[1.0, 0.0, 0.0]]
    """
    kernel_area = weight[0, 0].size
    groups = weight.reshape(-1, kernel_area if kernel_area > 1 else weight.shape[1])
    whole = np.rint(groups)
    errors = groups - whole
    missing = np.rint(errors.sum(axis=1, keepdims=True))
    # The weights that were nearest to being rounded the other way make up the difference.
    order = np.argsort(-errors * np.sign(missing), axis=1)
    changes = np.sign(missing) * (np.arange(groups.shape[1]) < np.abs(missing))
    whole[np.arange(len(groups))[:, None], order] += changes
    return whole.clip(-LARGEST_WEIGHT, LARGEST_WEIGHT).reshape(weight.shape)
