"""Every public name is documented in full, and every path that the docs once showed still works."""

import ast
import importlib
import inspect
import pkgutil
import re
import runpy
import textwrap
from dataclasses import is_dataclass
from enum import Enum
from pathlib import Path

import pytest

import fasttrack

ROOT = Path(fasttrack.__file__).parent
PACKAGES = ["fasttrack"] + [
    ".".join(path.parent.relative_to(ROOT.parent).parts)
    for path in sorted(ROOT.glob("*/**/__init__.py"))
    if "__all__" in path.read_text(encoding="utf-8") and "cli" not in path.relative_to(ROOT).parts
]

# Hooks that the library calls on itself, and a generator's own methods. The reference hides them.
HIDDEN_METHODS = {"create_backend", "send", "throw"}
# The library makes these and hands them to a user's scheduler, aggregator or detector class.
# They are exported for annotations, and need a description but no example.
HANDED_TO_EXTENSIONS = {"Evidence", "Frame", "Network", "Situation"}
# A reader makes these too, and its documentation shows their use.
HANDED_TO_EXTENSIONS |= {"Scan", "Segment"}


def is_ours(thing):
    return callable(thing) and (getattr(thing, "__module__", "") or "").startswith("fasttrack.")


def exports(package):
    module = importlib.import_module(package)
    return [thing for name in module.__all__ if is_ours(thing := getattr(module, name))]


TOP = exports("fasttrack")
PUBLIC = list(dict.fromkeys(thing for package in PACKAGES for thing in exports(package)))


def members(kind):
    """The public methods and properties that a class of ours defines or inherits from ours."""
    for name, member in inspect.getmembers(kind):
        function = getattr(member, "fget", None) or getattr(member, "func", member)
        is_public = name == "__call__" or not (name.startswith("_") or name in HIDDEN_METHODS)
        if is_public and is_ours(function) and inspect.isroutine(function):
            yield name, member, function


def with_signature(function):
    """A compiled function has no signature, so its stub stands in."""
    if not inspect.isbuiltin(function):
        return function
    stub = ROOT.parent.joinpath(*function.__module__.split(".")).with_suffix(".pyi")
    return runpy.run_path(str(stub))[function.__name__]


def section(text, *titles):
    pattern = rf"^(?:{'|'.join(titles)}):\n((?:(?: .*)?\n)*)"
    return "".join(re.findall(pattern, text + "\n", re.MULTILINE))


def raises(function):
    """Whether the function's own body raises an error that a caller can cause."""
    if not inspect.isfunction(function) or not Path(function.__code__.co_filename).exists():
        return False
    tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    raised = [ast.unparse(n.exc) for n in ast.walk(tree) if isinstance(n, ast.Raise) and n.exc]
    return any(re.match(r"(?!NotImplemented)\w+Error\b", text) for text in raised)


def gaps_of_call(text, function, is_class=False):
    """What the docstring `text` of a call lacks."""
    signature = inspect.signature(function)
    described = re.findall(r"^    (\S[^:]*):", section(text, "Args", "Attributes"), re.MULTILINE)
    names = set(re.findall(r"\w+", " ".join(described)))
    takes = [name for name in signature.parameters if name != "self" and name[0] != "_"]
    if missing := [name for name in takes if name not in names]:
        yield f"Args for {', '.join(missing)}"
    # The summary of a call without arguments says what it returns, as a property's does.
    returns = takes and not is_class and signature.return_annotation not in (None, "None")
    if returns and not section(text, "Returns", "Yields"):
        yield "Returns"
    if raises(function) and not section(text, "Raises"):
        yield "Raises"


def gaps(thing):
    text = inspect.cleandoc(thing.__doc__ or "")
    if thing.__name__ in HANDED_TO_EXTENSIONS:
        yield from [] if text else ["a docstring"]
        return
    if ">>> " not in section(text, "Examples"):
        yield "Examples"
    if not inspect.isclass(thing):
        yield from gaps_of_call(text, with_signature(thing))
    else:
        yield from gaps_of_class(thing)


def gaps_of_class(kind):
    text = "\n\n".join(inspect.cleandoc(each.__doc__ or "") for each in kind.__mro__)
    if is_dataclass(kind) or hasattr(kind, "_fields"):
        yield from gaps_of_call(text, kind, is_class=True)
    elif is_ours(kind.__init__) and not issubclass(kind, Enum):
        yield from gaps_of_call(text, kind.__init__, is_class=True)
    for name, member, function in members(kind) if kind in TOP else ():
        if text := inspect.getdoc(member):
            yield from (f"{name}: {gap}" for gap in gaps_of_call(text, function))
        else:
            yield f"{name}: a docstring"


def annotated_classes(function):
    """The classes of ours that a function's annotations name, also under TYPE_CHECKING."""
    annotations = map(str, getattr(function, "__annotations__", {}).values())
    return {name for text in annotations for name in re.findall(r"\w+", text)} & CLASS_NAMES


CLASS_NAMES = {
    name
    for path in ROOT.rglob("*.py")
    for name in re.findall(r"^class (\w+)", path.read_text(encoding="utf-8"), re.MULTILINE)
}


def test_the_checks_notice_gaps():
    def halve(number):
        """Half of a number."""
        raise ValueError(number)

    assert list(gaps(halve)) == ["Examples", "Args for number", "Returns", "Raises"]


@pytest.mark.parametrize("thing", PUBLIC, ids=lambda thing: f"{thing.__module__}.{thing.__name__}")
def test_public_names_are_documented(thing):
    assert list(gaps(thing)) == []


@pytest.mark.parametrize(
    "thing",
    [thing for thing in TOP if thing.__name__ not in HANDED_TO_EXTENSIONS],
    ids=lambda thing: thing.__name__,
)
def test_what_a_public_call_takes_or_returns_is_exported(thing):
    calls = [with_signature(thing)]
    if inspect.isclass(thing):
        calls += [thing.__init__, *(function for _, _, function in members(thing))]
    assert set().union(*map(annotated_classes, calls)) - set(fasttrack.__all__) == set()


def test_the_reference_has_every_public_name():
    pages = (Path(__file__).parents[1] / "docs/reference").glob("*.md")
    text = "".join(page.read_text(encoding="utf-8") for page in pages)
    listed = re.findall(r"^::: \S+\.(\w+)$", text, re.MULTILINE)
    assert [thing.__name__ for thing in PUBLIC if thing.__name__ not in listed] == []


# What release 0.1.0 exported, or showed in its docs, cards and examples. Never remove a line.
DOCUMENTED_PATHS = {
    "": "CPDTracker Detections Detector KCFTracker MultiTracker NanoTracker SiamFCTracker"
    " TemplateMatcher Track Tracker VideoDetector box_iou central_view create_tracker get_include"
    " load_detector match_template nms peripheral_view read_frames read_image similarity_map",
    "compat.arrays": "from_array from_ultralytics to_array",
    "compat.cython_bbox": "bbox_overlaps",
    "compat.filling": "FrameFiller",
    "compat.got10k": "GOT10kTracker",
    "compat.opencv": "TrackerKCF_create",
    "compat.supervision": "from_supervision to_supervision",
    "compat.vot": "main",
    "core": "simd",
    "core.boxes": "box_iou nms",
    "core.simd": "select",
    "detectors": "DETECTOR_NAMES load_detector",
    "detectors.detr": "WEIGHTS",
    "evaluation.datasets": "Clip MultiClip load_clips load_dataset load_multi_clips",
    "evaluation.datasets.stills": "read_stills",
    "evaluation.metrics": "ap50 centre_errors class_average_precisions error_consistency f_score"
    " false_alarm_rate identity_scores idf1 overlaps precision_recall robustness std_difficulty"
    " success_score",
    "evaluation.protocols": "score_trajectories",
    "evaluation.runner": "run_tracker",
    "io.box_files": "read_boxes read_mot",
    "io.drawing": "draw",
    "io.images": "read_image",
    "io.outputs": "ResultWriter",
    "io.results": "FrameResult",
    "io.search_picture": "draw_search_path",
    "io.video": "VideoReader",
    "matching": "METHODS TemplateMatcher match_template similarity_map",
    "models.store": "find_model",
    "trackers.annotate": "Annotator Mark",
    "trackers.cpdnet": "CPDNetTracker",
    "training.export": "export_onnx",
    "training.loop": "TrainingRun fit",
    "training.siamfc_convert": "convert_alexnet",
}
NEEDED = {"compat.got10k": "got10k", "training": "torch"}


@pytest.mark.parametrize("module", DOCUMENTED_PATHS)
def test_documented_paths_still_work(module):
    for prefix, package in NEEDED.items():
        if module.startswith(prefix):
            pytest.importorskip(package)
    imported = pkgutil.resolve_name(f"fasttrack.{module}".rstrip("."))
    assert [name for name in DOCUMENTED_PATHS[module].split() if not hasattr(imported, name)] == []
