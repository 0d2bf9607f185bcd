"""Build with: python setup.py build_ext --inplace"""

from Cython.Build import cythonize
from setuptools import setup

import fasttrack

setup(ext_modules=cythonize("best_overlap.pyx", include_path=[fasttrack.get_include()]))
