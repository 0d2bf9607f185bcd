import numpy as np

from fasttrack.models.graph import GraphBuilder
from fasttrack.models.quantise import Quantiser
from fasttrack.models.runtime import Network


def test_a_rounded_convolution_stays_near_the_exact_one(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 3, (1, 16, 4, 4)).astype(np.float32)
    weight, bias = rng.normal(0, 0.2, (4, 16, 1, 1)), rng.normal(size=4)
    weight[0] = 0  # a dead channel must keep its bias
    exact = np.einsum("oi,nihw->nohw", weight[:, :, 0, 0], x) + bias[:, None, None]
    graph = GraphBuilder()
    rounding = Quantiser(graph, {"x": [-1, 3], "y": [exact.min(), exact.max()]})
    rounded = rounding.value(graph.input("x", x.shape), "x")
    y = graph.add("Conv", rounded, *rounding.parameters(rounded, weight, bias))
    graph.output("y", rounding.value(y, "y"), exact.shape)
    graph.save(tmp_path / "toy.onnx")
    error = np.abs(Network(tmp_path / "toy.onnx")(x)[0] - exact)
    assert 1e-3 < error.max() < 0.06
