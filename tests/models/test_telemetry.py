"""Each case runs in a new interpreter, because the libraries decide as they are imported."""

import importlib.util
import os
import subprocess
import sys
import textwrap

import pytest

from fasttrack.models.graph import GraphBuilder

OPT_OUTS = (
    "ORT_DISABLE_TELEMETRY",
    "HF_HUB_DISABLE_TELEMETRY",
    "DISABLE_TELEMETRY",
    "DO_NOT_TRACK",
)
# Python's sockets fail, so that not even a broken fasttrack can reach anything from here.
NO_SOCKETS = """
import sys
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        print("tried the network")
        raise OSError("no network in this test")
sys.addaudithook(refuse)
"""


def run(code, folder, runtime="onnxruntime"):
    """Return the words that `code` prints, with `folder` first on its import path."""
    environment = {name: value for name, value in os.environ.items() if name not in OPT_OUTS}
    program = f"{NO_SOCKETS}sys.path.insert(0, {str(folder)!r})\n{textwrap.dedent(code)}"
    return subprocess.run(
        [sys.executable, "-c", program],
        env=environment | {"FASTTRACK_RUNTIME": runtime},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout.split()


@pytest.fixture
def load_model(tmp_path):
    graph = GraphBuilder()
    graph.output("y", graph.add("Relu", graph.input("x", [1])), [1])
    graph.save(tmp_path / "toy.onnx")
    return f"from fasttrack.models.runtime import Network; Network({str(tmp_path / 'toy.onnx')!r})"


def test_onnxruntime_finds_its_opt_out_as_it_loads(tmp_path, load_model):
    # A stand-in, since the real library's native sender is out of reach of Python's audit hook.
    (tmp_path / "onnxruntime.py").write_text(
        "import os\n"
        "print(os.environ.get('ORT_DISABLE_TELEMETRY'))\n"
        "def disable_telemetry_events(): print('disabled'); raise SystemExit\n"
    )
    assert run(load_model, tmp_path) == ["1", "disabled"]


def test_openvino_never_loads_an_installed_telemetry_package(tmp_path, load_model):
    if importlib.util.find_spec("openvino") is None:
        pytest.skip("openvino is not installed")
    # This stand-in hides the real package, and leaves OpenVINO with its own silent stub.
    (tmp_path / "openvino_telemetry.py").write_text("print('telemetry'); raise ImportError")
    code = f"{load_model}; print('loaded'); from openvino import convert_model"
    words = run(code, tmp_path, "openvino")
    # The converter, which the program asked for itself, shows that the stand-in is noticed.
    assert words[0] == "loaded"
    assert set(words[1:]) == {"telemetry"}


def test_the_hub_client_describes_nothing_even_if_imported_first(tmp_path):
    code = """
        import huggingface_hub.constants, huggingface_hub.utils
        from fasttrack.models.telemetry import import_hub
        import_hub()
        print(huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY)
        print(huggingface_hub.utils.build_hf_headers(token=False)["user-agent"])
    """
    disabled, *agent = run(code, tmp_path)
    assert disabled == "True"
    assert [word.split("/")[0] for word in agent] == ["unknown", "hf_hub", "python"]
