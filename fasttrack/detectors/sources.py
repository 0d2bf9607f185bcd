"""Find a detector's files by path, folder or hub repository, and read what lies beside them."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

from fasttrack.detectors import huggingface
from fasttrack.detectors.darknet.config import read_lines
from fasttrack.detectors.inputs import InputFormat, as_input_format
from fasttrack.models.download import failure_reason, fetch_from_hub
from fasttrack.models.telemetry import import_hub

HUB_PREFIX = "hf://"
SETTINGS_SUFFIX = ".fasttrack.json"
DARKNET_SUFFIXES = (".cfg", ".weights")
_PICKLE_SUFFIXES = (".pt", ".pth", ".pkl", ".ckpt")
# Where Optimum and Transformers.js put the full-precision graph.
_USUAL_FILES = ("model.onnx", "onnx/model.onnx")
# A repository, a revision and a file, as the hub's own addresses have them.
_HUB_ADDRESS = re.compile(
    r"([^/@]*/?[^/@]*)(?:@(refs/(?:pr|convert)/[^/]+|[^/]*))?/?(.*)", re.DOTALL
)


@dataclass(frozen=True)
class Description:
    """What is known of a model besides its graph. None leaves a matter to the graph's layout.

    Attributes:
        class_names: Names by class id.
        input_format: The form of the picture.
        input_size: The (width, height) that it was trained at, if the graph leaves that free.
        edges: Or the length of the shorter side, and the most that the longer one may have.
        softmax: Whether a query's classes compete, the last of them being "no object".
    """

    class_names: Sequence[str] | None = None
    input_format: InputFormat | None = None
    input_size: tuple[int, int] | None = None
    edges: tuple[int, int] | None = None
    softmax: bool | None = None


def hub_address(text: str) -> str | None:
    """Return "hf://owner/name..." if `text` names a hub repository and nothing on disk."""
    if text.startswith(HUB_PREFIX):
        return text
    path = Path(text)
    is_file_name = path.suffix.lower() in (".onnx", *DARKNET_SUFFIXES, *_PICKLE_SUFFIXES)
    if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*(@[\w.%-]+)?", text) and not (
        is_file_name or path.parent.exists()
    ):
        return HUB_PREFIX + text
    return None


def download_model(address: str) -> Path:
    """Return the model of "hf://owner/name[@revision][/file]", with what lies beside it fetched."""
    [(repository, revision, chosen), *_] = _HUB_ADDRESS.findall(address.removeprefix(HUB_PREFIX))
    revision, hub = unquote(revision) or "main", import_hub()
    from huggingface_hub.errors import EntryNotFoundError  # only now that its telemetry is off

    failures: list[Exception] = []

    def fetch(filename: str) -> Path | None:
        try:
            return fetch_from_hub(repository, filename, revision)
        except EntryNotFoundError as error:  # it has no such file, or we are offline
            failures.append(error)
            return None

    try:
        for filename in [chosen] if chosen else _USUAL_FILES:
            if path := fetch(filename):
                break
        else:
            listed = [] if chosen else _list_files(hub, repository, revision)
            graphs = [file for file in listed if file.lower().endswith(".onnx")]
            path = fetch(filename := graphs[0]) if len(graphs) == 1 else None
        if path is not None:
            for other in _companions(PurePosixPath(filename)):
                fetch(other)
    except Exception as error:  # the hub's errors and its HTTP client's share no base class
        raise OSError(
            f"detector {repository!r} is not on disk, and could not be fetched from Hugging Face"
            f" ({failure_reason(error)})"
        ) from error
    if path is None and chosen:
        raise OSError(f"could not download {address} ({failure_reason(failures[-1])})")
    if path is None:
        raise _no_single_graph(address, graphs)
    return path


def _companions(model: PurePosixPath) -> list[str]:
    """The files that would be read beside a model in a folder."""
    is_darknet = model.suffix.lower() in DARKNET_SUFFIXES
    ends = (".names", SETTINGS_SUFFIX, *(DARKNET_SUFFIXES if is_darknet else ()))
    folders = [model.parent, model.parent.parent] if model.parent.name == "onnx" else [model.parent]
    configs = [f / name for f in folders for name in (huggingface.CONFIG, huggingface.PREPROCESSOR)]
    outside = (f"{model}_data", f"{model}.data")  # weights kept outside the graph
    return [*map(str, [*configs, *map(model.with_suffix, ends)]), *outside]


def _list_files(hub: Any, repository: str, revision: str) -> list[str]:
    """A repository's files, or those in the cache if the hub cannot be asked."""
    try:
        return hub.list_repo_files(repository, revision=revision)
    except Exception:
        cache = hub.scan_cache_dir().repos if Path(hub.constants.HF_HUB_CACHE).is_dir() else ()
        for cached in (r for repo in cache if repo.repo_id == repository for r in repo.revisions):
            if revision in (*cached.refs, cached.commit_hash):
                return [
                    f.file_path.relative_to(cached.snapshot_path).as_posix() for f in cached.files
                ]
        raise


def model_files(path: Path) -> list[Path]:
    """Return [ONNX file] or [Darknet configuration, weights], given one of them or a folder."""
    if path.is_dir():
        found = [file for folder in (path, path / "onnx") for file in _models_in(folder)]
        usual = [path / name for name in _USUAL_FILES if path / name in found]
        if not usual and len(found) != 1:
            raise _no_single_graph(str(path), [str(file.relative_to(path)) for file in found])
        path = (usual or found)[0]
    suffix = path.suffix.lower()
    if suffix in _PICKLE_SUFFIXES:
        raise ValueError(f"{path} is a pickle, which can run any code; export the model to ONNX")
    if suffix not in DARKNET_SUFFIXES:
        return [path]
    files = []
    for end in DARKNET_SUFFIXES:
        if (file := path if suffix == end else _beside(path, end)) is None:
            raise FileNotFoundError(f"the Darknet model {path} needs {path.stem}{end} beside it")
        files.append(file)
    return files


def hub_settings(path: Path) -> dict[str, Any]:
    """Return the fields of a `Description` given in Hugging Face's files around a model."""
    facts: dict[str, Any] = {}
    folders = [path.parent, path.parent.parent] if path.parent.name == "onnx" else [path.parent]
    for name, read in (
        (huggingface.CONFIG, huggingface.read_config),
        (huggingface.PREPROCESSOR, huggingface.read_preprocessor),
    ):
        if file := next((folder / name for folder in folders if (folder / name).is_file()), None):
            facts |= _read_json(file, read)
    return facts


def own_settings(path: Path) -> dict[str, Any]:
    """Return the fields of a `Description` given in the files that bear a model's name."""
    facts: dict[str, Any] = {}
    if names := _beside(path, ".names"):
        facts["class_names"] = [line.strip() for line in read_lines(names) if line.strip()]
    if settings := _beside(path, SETTINGS_SUFFIX):
        facts |= _read_json(settings, _read_settings)
    return facts


def _read_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    if unknown := settings.keys() - {"input_format", "class_names"}:
        raise ValueError(f"its keys may be input_format and class_names, not {min(unknown)!r}")
    facts = dict(settings)
    if "input_format" in facts:
        facts["input_format"] = as_input_format(facts["input_format"])
    names = facts.get("class_names", [])
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise ValueError(f"class_names must be a list of names, got {names!r:.60}")
    return facts


def _read_json(path: Path, read: Callable[[Mapping[str, Any]], dict[str, Any]]) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
        if not isinstance(content, dict):
            raise ValueError("it must hold a JSON object")
        return read(content)
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise ValueError(f"cannot read {path}: {error}") from None


def _beside(path: Path, suffix: str) -> Path | None:
    """Return the file with the same stem and this suffix, in any case."""
    if (exact := path.with_suffix(suffix)).is_file():
        return exact
    others = (file for file in sorted(path.parent.iterdir()) if file.name.startswith(path.stem))
    return next((file for file in others if file.name[len(path.stem) :].lower() == suffix), None)


def _models_in(folder: Path) -> list[Path]:
    files = sorted(folder.iterdir()) if folder.is_dir() else []
    visible = (file for file in files if not file.name.startswith("."))
    return [file for file in visible if file.suffix.lower() in (".onnx", ".weights")]


def _no_single_graph(place: str, found: Sequence[str]) -> ValueError:
    if found:
        return ValueError(
            f"{place} holds several models; add one of these to it: {', '.join(found)}"
        )
    return ValueError(f"{place} holds no ONNX file; export the model to ONNX, as Optimum does")
