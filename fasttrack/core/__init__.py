"""Result types, frame and box checks, and the native kernels."""

from fasttrack.core import simd

__all__ = ["simd"]
