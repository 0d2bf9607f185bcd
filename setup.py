"""Builds the extensions. Everything else is declared in pyproject.toml."""

import os
import platform
import shlex
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
import pybind11
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# The platform built for, such as "win-amd64". A cross build sets it in _PYTHON_HOST_PLATFORM.
PLATFORM = sysconfig.get_platform()
if PLATFORM.endswith("universal2"):  # Each kind of Mac has its own kernels, so build for one.
    arch_flags = os.environ.setdefault("ARCHFLAGS", f"-arch {platform.machine()}")
    PLATFORM = PLATFORM.replace("universal2", arch_flags.split()[-1])
if PLATFORM.startswith("macosx-10."):  # The oldest of these lack parts of C++17's library.
    os.environ.setdefault("MACOSX_DEPLOYMENT_TARGET", "11.0")
ARCHITECTURE = "x86_64" if PLATFORM.endswith(("x86_64", "amd64")) else "aarch64"
if not PLATFORM.endswith(("x86_64", "amd64", "aarch64", "arm64")):
    sys.exit(f"fasttrack needs a 64-bit Python on x86-64 or Arm, and this one is for {PLATFORM}")

# MSVC has no vector extensions, so Windows gets the Clang of the ziglang package. So does a Mac,
# if the build runs on another system.
ZIG_TARGET = None
if PLATFORM.startswith("win"):
    ZIG_TARGET = f"{ARCHITECTURE}-windows-gnu"
elif PLATFORM.startswith("macosx") and sys.platform != "darwin":
    ZIG_TARGET = f"{ARCHITECTURE}-macos.11.0"

# Each *kernels.cpp is compiled once for each of these; csrc/common/dispatch.cpp picks at run time.
TARGET_FLAGS = {"baseline": []}
if ARCHITECTURE == "x86_64":
    TARGET_FLAGS["avx2"] = ["-mavx2", "-mfma"]
    TARGET_FLAGS["avx512"] = ["-mfma", "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"]

# These keep IEEE results, unlike -ffast-math, and let loops with sqrt or a select vectorise.
COMMON_FLAGS = ["-std=c++17", "-O3", "-g0", "-fno-math-errno", "-fno-trapping-math"]
COMMON_FLAGS += ["-fvisibility=hidden", "-pthread"]
# For sanitizers and cross builds; unlike CXXFLAGS, these come last and so override the above.
EXTRA_FLAGS = shlex.split(os.environ.get("FASTTRACK_BUILD_FLAGS", ""))

SOURCES = sorted(Path("csrc").rglob("*.cpp"))
KERNELS = [path.as_posix() for path in SOURCES if path.stem.endswith("kernels")]
HEADERS = [path.as_posix() for path in sorted(Path("csrc").rglob("*.h"))]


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
                extension.extra_objects = list(pool.map(lambda job: self._kernel(*job), jobs))
        self.build_module(extension)

    def build_module(self, extension):
        super().build_extension(extension)

    def compile(self, source, folder, include_dirs, flags):
        (compiled,) = self.compiler.compile(
            [source], output_dir=str(folder), include_dirs=include_dirs, extra_postargs=flags
        )
        return compiled

    def _kernel(self, source, target):
        flags = [f"-DFT_TARGET={target}", "-ffp-contract=fast", *TARGET_FLAGS[target]]
        folder = Path(self.build_temp, target)
        return self.compile(source, folder, ["csrc"], COMMON_FLAGS + flags + EXTRA_FLAGS)


class BuildWithZig(BuildWithTargets):
    """The same with `zig c++`, for which setuptools has no driver."""

    def build_module(self, extension):
        flags = [f"-D{name}={value}" for name, value in extension.define_macros]
        flags += extension.extra_compile_args
        objects = [
            self.compile(source, self.build_temp, extension.include_dirs, flags)
            for source in extension.sources
        ]
        flags = ["-shared", "-s", "-O3", *extension.extra_link_args]
        if PLATFORM.startswith("win"):
            flags += [f"-L{folder}" for folder in self.library_dirs if Path(folder).is_dir()]
            flags.append(f"-lpython{sys.version_info.major}{sys.version_info.minor}")
            # Or else the linker leaves an import library among the package's files.
            flags.append(f"-Wl,--out-implib,{objects[0].with_suffix('.lib')}")
        else:
            flags += ["-undefined", "dynamic_lookup"]
        module = Path(self.get_ext_fullpath(extension.name))
        self._zig(module, *objects, *extension.extra_objects, *flags)

    def compile(self, source, folder, include_dirs, flags):
        if PLATFORM.startswith("win"):
            flags = [*flags, "-DMS_WIN64="]  # Python's headers may define it only for MSVC.
        # These follow the flags, in which a cross build names the target's own headers.
        includes = [f"-I{path}" for path in (*include_dirs, *self.include_dirs)]
        compiled = Path(folder, source).with_suffix(".o")
        self._zig(compiled, "-c", source, *flags, *includes)
        return compiled

    def _zig(self, output, *arguments):
        output.parent.mkdir(parents=True, exist_ok=True)
        zig = [sys.executable, "-m", "ziglang", "c++", "-target", ZIG_TARGET]
        subprocess.run([*zig, *arguments, "-o", output], check=True)


native = Extension(
    "fasttrack.core._native",
    [path.as_posix() for path in SOURCES if path.as_posix() not in KERNELS],
    include_dirs=["csrc", pybind11.get_include()],
    depends=KERNELS + HEADERS,
    language="c++",
    extra_compile_args=[*COMMON_FLAGS, "-O2", *EXTRA_FLAGS],
    extra_link_args=["-pthread", *EXTRA_FLAGS],
)
in_cython = [
    Extension(
        ".".join(path.with_suffix("").parts),
        [path.as_posix()],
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
    cmdclass={"build_ext": BuildWithZig if ZIG_TARGET else BuildWithTargets},
)
