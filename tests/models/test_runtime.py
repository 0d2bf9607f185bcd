import copy
import importlib.util
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fasttrack.models.graph import GraphBuilder, fold_batch_norm
from fasttrack.models.runtime import RUNTIMES, Network, choose_runtime

X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture(params=RUNTIMES)
def runtime(request, monkeypatch):
    if importlib.util.find_spec(request.param) is None:
        pytest.skip(f"{request.param} is not installed")
    monkeypatch.setenv("FASTTRACK_RUNTIME", request.param)
    return request.param


@pytest.fixture
def model(tmp_path):
    graph = GraphBuilder()
    a, b = graph.input("a", [2, 3]), graph.input("b", [2, 3])
    graph.output("difference", graph.add("Sub", a, b), [2, 3])
    graph.output("double", graph.add("Mul", a, np.array(2.0)), [2, 3])
    graph.save(tmp_path / "toy é.onnx", {"note": "{0: 'a b', 1: 'c'}", "version": "1"})
    return tmp_path / "toy é.onnx"


def test_arrays_go_in_and_come_out_in_order(runtime, model):
    network = Network(model)
    difference, double = network(X, np.ones_like(X))
    network(X + 5, X)  # a later call must not overwrite earlier results
    np.testing.assert_array_equal(difference, X - 1)
    np.testing.assert_array_equal(double, 2 * X)
    assert network.runtime == runtime
    assert network.inputs == {"a": (2, 3), "b": (2, 3)}
    assert network.outputs == {"difference": (2, 3), "double": (2, 3)}
    assert {type(value) for value in network.metadata.values()} == {str}
    assert network.metadata == {"note": "{0: 'a b', 1: 'c'}", "version": "1"}


@pytest.mark.parametrize("shapes", [[(None, 2), (None, 2)], {"b": (3, 2), "a": (3, 2)}])
def test_declared_shapes_can_be_replaced(runtime, model, shapes):
    np.testing.assert_array_equal(Network(model, input_shapes=shapes)(X.T, X.T)[1], 2 * X.T)


def test_sides_that_a_graph_spells_out_can_be_replaced(runtime, tmp_path):
    graph = GraphBuilder()
    flat = graph.add("Reshape", graph.input("maps", [1, 4, 4, 4]), np.array([1, 4, -1]))
    graph.output("same", graph.add("Reshape", flat, np.array([1, 4, 4, 4])), [1, 4, 4, 4])
    graph.save(tmp_path / "fixed.onnx", {})
    maps = np.arange(16, dtype=np.float32).reshape(1, 4, 2, 2)
    declared = Network(tmp_path / "fixed.onnx")
    network = pickle.loads(pickle.dumps(Network(tmp_path / "fixed.onnx", sides={4: 2})))
    np.testing.assert_array_equal(network(maps)[0], maps)
    assert declared.inputs == {"maps": (1, 4, 4, 4)}


def test_a_wrong_input_names_the_shapes(runtime, model):
    with pytest.raises(ValueError, match=r"\(3, 2\).*expecting \[\(2, 3\)"):
        Network(model)(X.T, X.T)


@pytest.mark.parametrize("length", [0, 40])
def test_a_file_cut_short_is_refused(runtime, model, length):
    model.write_bytes(model.read_bytes()[:length])
    with pytest.raises(ValueError, match="cut short"):
        Network(model)


def test_copies_keep_the_options_and_share_the_session(runtime, model):
    network = Network(model, input_shapes=[(3, 2), (3, 2)])
    for twin in (copy.deepcopy(network), pickle.loads(pickle.dumps(network))):
        assert twin._session is network._session
        assert twin.inputs["a"] == (3, 2)


def test_threads_get_their_own_results(runtime, model):
    network = Network(model)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: network(X + n, X)[0][0, 0], range(200)))
    assert results == list(range(200))


def test_a_missing_file_and_an_unknown_runtime_are_named(tmp_path, monkeypatch):
    with pytest.raises(FileNotFoundError, match=r"absent\.onnx"):
        Network(tmp_path / "absent.onnx")
    monkeypatch.setenv("FASTTRACK_RUNTIME", "tensorrt")
    with pytest.raises(ValueError, match="tensorrt"):
        choose_runtime()


def test_a_folded_norm_equals_the_two_steps():
    rng = np.random.default_rng(0)
    weight, x = rng.normal(size=(4, 3, 1, 1)), rng.normal(size=3)
    gain, bias, mean, variance = rng.uniform(0.5, 2, (4, 4))
    folded, shift = fold_batch_norm(weight, gain, bias, mean, variance, 1e-5)
    expected = gain * (weight[:, :, 0, 0] @ x - mean) / np.sqrt(variance + 1e-5) + bias
    np.testing.assert_allclose(folded[:, :, 0, 0] @ x + shift, expected)
