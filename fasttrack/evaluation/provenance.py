"""The code and the models behind a method, so that stale results never pass as current."""

from __future__ import annotations

import ast
import importlib.util
import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

import fasttrack
from fasttrack.core.fingerprint import files_below, fingerprint
from fasttrack.evaluation.methods import parse_spec, user_code_file
from fasttrack.evaluation.opencv_trackers import OPENCV_TRACKERS
from fasttrack.models.store import file_sha256, shipped_models

_PACKAGE = Path(fasttrack.__file__).parent
# No run goes through these parts of the package.
_NOT_RUN = ("cli", "training")
# What a model's other files, and the files that a user's code names, end in. Other files
# beside a model or named in code are as likely to be logs.
_MODEL_SUFFIXES = frozenset({
    ".bin", ".cfg", ".ckpt", ".data", ".names", ".npy", ".npz", ".onnx", ".onnx_data", ".pt",
    ".pth", ".safetensors", ".toml", ".weights", ".xml", ".yaml", ".yml",
})  # fmt: skip


@dataclass(frozen=True)
class Provenance:
    """What a method's results depend on, besides the clip.

    Attributes:
        options: The method as it was asked for.
        code: Its source files, and for each installed package that it imports, a few that
            change with the package's version.
        models: The files that it names.
    """

    options: str
    code: tuple[Path, ...]
    models: tuple[Path, ...]

    @classmethod
    def of(cls, options: str, *specs: str) -> Provenance:
        """For a method made of `specs`, each as `evaluation.methods` takes it."""
        code: list[Path] = []
        models: list[Path] = []
        for spec in specs:
            name, arguments = parse_spec(spec)
            if own_file := user_code_file(name):
                sources, packages = _imported_by(own_file, name.rpartition(":")[0])
                models += [path for source in sources for path in _files_named_in(source)]
            else:
                sources, packages = [], {"cv2" if name in OPENCV_TRACKERS else "fasttrack"}
            code += [*sources, *(path for one in sorted(packages) for path in _package_files(one))]
            models += shipped_models() if "fasttrack" in packages else []
            models += [
                path for text in (name, *arguments.values()) for path in _model_files(str(text))
            ]
        return cls(options, tuple(dict.fromkeys(code)), tuple(dict.fromkeys(models)))

    def stamp(self) -> dict[str, str]:
        """A digest of each part. Files count by their content, wherever they lie."""
        return {
            "options": fingerprint(self.options),
            "code": _digest(self.code),
            "model": _digest(self.models),
        }


def _digest(paths: Iterable[Path]) -> str:
    return fingerprint(
        [_file_hash(path, (s := path.stat()).st_ctime_ns, s.st_size) for path in paths]
    )


@lru_cache(maxsize=4096)
def _file_hash(path: Path, changed_ns: int, size: int) -> str:
    return file_sha256(path)


def _user_models_folder() -> list[Path]:
    folder = os.environ.get("FASTTRACK_MODELS")
    return [Path(folder).expanduser()] if folder else []


def _model_files(text: str) -> list[Path]:
    """What `text` stands for as a path, as a name in $FASTTRACK_MODELS or as a hub repository."""
    if not text:
        return []
    flat, path = text.replace("/", "--"), Path(text)
    if os.path.isdir(path):  # noqa: PTH112 - unlike Path.is_dir, it takes any text
        return files_below(path)
    if os.path.isfile(path):  # noqa: PTH113
        return _with_companions(path)
    folders = _user_models_folder()
    places = [
        folder / f"{flat}{end}" for folder in folders for end in ("", ".onnx", ".safetensors")
    ]
    found = [file for place in filter(os.path.isdir, places) for file in files_below(place)]
    if text.count("/") == 1:
        from fasttrack.models.telemetry import import_hub

        cache = Path(import_hub().constants.HF_HUB_CACHE)
        places.append(cache / f"models--{flat}" / "refs" / "main")
    return found + list(filter(os.path.isfile, places))


def _with_companions(path: Path) -> list[Path]:
    """A file, with its Darknet weights, class names, external data or configuration."""
    companions = [
        other
        for other in sorted(path.parent.iterdir())
        if other.name in ("config.json", "preprocessor_config.json")
        or (other.stem in (path.stem, path.name) and other.suffix.lower() in _MODEL_SUFFIXES)
    ]
    return [path, *filter(Path.is_file, companions)]


def _files_named_in(source: Path) -> Iterator[Path]:
    """The model files whose names stand in the code, beside it or in the current folder."""
    for node in ast.walk(_syntax(source)):
        if isinstance(node, ast.Constant) and isinstance(text := node.value, str):
            places = (source.parent / text, Path(text))
            if Path(text).suffix.lower() in _MODEL_SUFFIXES:
                yield from filter(os.path.isfile, places)


def _package_files(name: str) -> list[Path]:
    if name == "fasttrack":
        return [
            path
            for path in files_below(_PACKAGE)
            if path.suffix in (".py", ".so", ".pyd")
            and path.relative_to(_PACKAGE).parts[0] not in _NOT_RUN
        ]
    spec = _top_level(name)
    if spec is None or not spec.has_location or spec.origin is None:
        return []
    entry = Path(spec.origin)
    home = entry.parent.parent if spec.submodule_search_locations else entry.parent
    beside = [*entry.parent.glob("version.py"), *home.glob(f"{name}-*.dist-info/METADATA")]
    return [entry, *beside]


def _imported_by(entry: Path, module: str) -> tuple[list[Path], set[str]]:
    """The user's files that `entry` imports, however indirectly, and the installed packages.

    The code is read, not run, so an import inside a function counts too.
    """
    own_package = "" if module.endswith(".py") else module.partition(".")[0]
    sources, packages = [entry], set()
    for source in sources:
        for level, (top, *rest) in _imports(source):
            if level:
                found = _files_along([top, *rest], [str(source.parents[level - 1])])
            elif top in sys.stdlib_module_names or (spec := _top_level(top)) is None:
                continue
            elif top == "fasttrack" or (top != own_package and _is_installed(spec)):
                packages.add(top)
                continue
            else:
                found = _file_of(spec) + _files_along(rest, spec.submodule_search_locations)
            sources += [path for path in found if path not in sources]
    return sources, packages


def _imports(source: Path) -> Iterator[tuple[int, list[str]]]:
    """Each import's number of leading dots and its dotted name, which may end in an attribute."""
    for node in ast.walk(_syntax(source)):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(source.parents):
            parts = node.module.split(".") if node.module else []
            yield from ((node.level, [*parts, alias.name]) for alias in node.names)
            if not parts:
                yield node.level, ["__init__"]


def _syntax(source: Path) -> ast.Module:
    try:
        return ast.parse(source.read_bytes() if source.suffix == ".py" else "")
    except (SyntaxError, ValueError):  # The import reports it, if it is ever reached.
        return ast.parse("")


def _top_level(name: str) -> ModuleSpec | None:
    try:
        return importlib.util.find_spec(name)
    except ValueError:  # A module that was put into sys.modules by hand.
        return None


def _files_along(parts: list[str], folders: Iterable[str] | None) -> list[Path]:
    files = []
    for part in parts:
        if not folders or (spec := PathFinder.find_spec(part, list(folders))) is None:
            break
        files += _file_of(spec)
        folders = spec.submodule_search_locations
    return files


def _file_of(spec: ModuleSpec) -> list[Path]:
    return [Path(spec.origin)] if spec.has_location and spec.origin else []


def _is_installed(spec: ModuleSpec) -> bool:
    place = spec.origin or next(iter(spec.submodule_search_locations or ()), "")
    return bool({"site-packages", "dist-packages"} & set(Path(place).parts))
