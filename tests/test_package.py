"""What the package loads and what its extension exports."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fasttrack
from fasttrack.core import _native


def test_importing_loads_only_numpy():
    code = (
        "import sys, numpy; before = set(sys.modules); import fasttrack; fasttrack.KCFTracker();"
        "print(*{name.partition('.')[0] for name in set(sys.modules) - before})"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    others = {name for name in loaded if "cython" not in name} - sys.stdlib_module_names
    assert others <= {"fasttrack", "lazy_loader", "numpy"}


def test_no_import_hook_is_installed():
    code = (
        "import sys, numpy; before = list(sys.meta_path); import fasttrack; fasttrack.KCFTracker();"
        "assert sys.meta_path == before"
    )
    subprocess.check_call([sys.executable, "-c", code])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["siamfc", "template_matchers", "video_detector_paced"])
def test_a_version_1_pickle_opens_before_anything_is_imported(name):
    code = f"from tests.stored import load_pickle; load_pickle({name!r})"
    subprocess.check_call([sys.executable, "-c", code], cwd=Path(__file__).parents[1])


@pytest.mark.parametrize("name", fasttrack.__all__)
def test_public_names_exist(name):
    assert getattr(fasttrack, name).__name__ == name


def test_the_kernel_tests_of_the_sanitizer_and_arm_jobs_exist():
    root = Path(__file__).parents[1]
    lines = (root / ".ci/kernel-tests.txt").read_text(encoding="utf-8").splitlines()
    for line in lines[: lines.index("-k")]:
        path, _, test = line.partition("::")
        assert (root / path).exists(), line
        assert not test or f"def {test}(" in (root / path).read_text(encoding="utf-8"), line


@pytest.mark.skipif(not shutil.which("objdump"), reason="needs objdump")
def test_wide_instructions_stay_in_private_functions():
    """A shared symbol compiled for AVX could be the copy that the baseline ends up calling."""
    listing = subprocess.check_output(
        ["objdump", "-dC", "--no-show-raw-insn", _native.__file__], text=True
    )
    functions = re.split(r"^[0-9a-f]+ <(.*)>:$", listing, flags=re.MULTILINE)
    wide = [
        name
        for name, body in zip(functions[1::2], functions[2::2], strict=True)
        if re.search(r":\tv(?!err|erw)\w+ ", body)
    ]
    assert [name for name in wide if "(anonymous namespace)" not in name] == []
