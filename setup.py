"""Builds the extensions. Everything else is declared in pyproject.toml."""

import os
import platform
import shlex
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
import pybind11
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# Each *kernels.cpp is compiled once for each of these; csrc/common/dispatch.cpp picks at run time.
TARGET_FLAGS = {"baseline": []}
if platform.machine().lower() in ("x86_64", "amd64"):
    TARGET_FLAGS["avx2"] = ["-mavx2", "-mfma"]
    TARGET_FLAGS["avx512"] = ["-mfma", "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"]

# These keep IEEE results, unlike -ffast-math, and let loops with sqrt or a select vectorise.
COMMON_FLAGS = ["-std=c++17", "-O3", "-g0", "-fno-math-errno", "-fno-trapping-math"]
COMMON_FLAGS += ["-fvisibility=hidden", "-pthread"]
# For builds under a sanitizer; unlike CXXFLAGS, these come last and so override the above.
EXTRA_FLAGS = shlex.split(os.environ.get("FASTTRACK_BUILD_FLAGS", ""))

SOURCES = sorted(Path("csrc").rglob("*.cpp"))
KERNELS = [str(path) for path in SOURCES if path.stem.endswith("kernels")]
HEADERS = [str(path) for path in sorted(Path("csrc").rglob("*.h"))]


class BuildWithTargets(build_ext):
    """Compiles the kernels for every instruction set, and links them into one module."""

    def run(self):
        self.parallel = self.parallel or os.cpu_count()
        super().run()
        # In the checkout, its package hides the installed one, so it needs the extensions too.
        self.copy_extensions_to_source()

    def build_extension(self, extension):
        if extension.name.endswith("_native"):
            jobs = [(source, target) for source in KERNELS for target in TARGET_FLAGS]
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                extension.extra_objects = list(pool.map(lambda job: self._compile(*job), jobs))
        super().build_extension(extension)

    def _compile(self, source, target):
        flags = [f"-DFT_TARGET={target}", "-ffp-contract=fast", *TARGET_FLAGS[target]]
        (compiled,) = self.compiler.compile(
            [source],
            output_dir=str(Path(self.build_temp, target)),
            include_dirs=["csrc"],
            extra_postargs=COMMON_FLAGS + flags + EXTRA_FLAGS,
        )
        return compiled


native = Extension(
    "fasttrack.core._native",
    [str(path) for path in SOURCES if str(path) not in KERNELS],
    include_dirs=["csrc", pybind11.get_include()],
    depends=KERNELS + HEADERS,
    language="c++",
    extra_compile_args=[*COMMON_FLAGS, "-O2", *EXTRA_FLAGS],
    extra_link_args=["-pthread", *EXTRA_FLAGS],
)
in_cython = [
    Extension(
        ".".join(path.with_suffix("").parts),
        [str(path)],
        include_dirs=[numpy.get_include()],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")],
        language="c++",
        # Without fused multiply-adds, IoU is the same to the last bit on every instruction set.
        extra_compile_args=[*COMMON_FLAGS, "-ffp-contract=off", *EXTRA_FLAGS],
        extra_link_args=EXTRA_FLAGS,
    )
    for path in sorted(Path("fasttrack").rglob("*.pyx"))
]
setup(
    ext_modules=[native, *cythonize(in_cython, build_dir="build/cython")],
    cmdclass={"build_ext": BuildWithTargets},
)
