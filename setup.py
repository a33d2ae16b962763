"""Builds the compiled core. Where that fails, the package installs without it."""

import os
from glob import glob

import numpy as np
from setuptools import Extension, setup

IS_REQUIRED = os.environ.get("RECORDLOOM_CODEC") == "compiled"
FLAGS = ["/std:c++17"] if os.name == "nt" else ["-std=c++17", "-O3", "-g0", "-fvisibility=hidden"]

setup(
    include_package_data=False,  # The C++ sources belong in the sdist, and not in the wheel.
    ext_modules=[
        Extension(
            "recordloom.records.core._native",
            sources=sorted(glob("records/core/*/*.cc")),
            depends=sorted(glob("records/core/*/*.h")),
            include_dirs=[np.get_include()],
            extra_compile_args=FLAGS,
            language="c++",
            optional=not IS_REQUIRED,
        )
    ],
)
