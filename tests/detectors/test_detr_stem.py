import numpy as np

from fasttrack.detectors.detr.graph import BACKBONE, DetrGraph
from fasttrack.models.runtime import Network


def test_the_8_bit_stem_on_squares_gives_the_exact_ones_features(tmp_path):
    random = np.random.default_rng(0)
    weights = {f"{BACKBONE}.conv1.weight": random.normal(0, 0.1, (16, 3, 7, 7))}
    for name in ("weight", "bias", "running_mean", "running_var"):
        weights[f"{BACKBONE}.bn1.{name}"] = random.uniform(0.5, 1, 16)
    picture, results = random.uniform(-1, 1, (1, 3, 32, 64)).astype(np.float32), []
    for number, limits in enumerate([None, {"picture": [-1, 1], "conv1": [0, 5]}]):
        detr = DetrGraph(weights, limits)
        features = detr.stem(detr.graph.input("picture", picture.shape))
        detr.graph.output("features", features, [1, 16, 16, 32])
        detr.graph.save(tmp_path / f"{number}.onnx")
        results += Network(tmp_path / f"{number}.onnx")(picture)
    assert results[0].std() > 0.3
    np.testing.assert_allclose(*results, atol=0.1)
