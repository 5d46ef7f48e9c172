"""Runs and trains models on wick's kernels."""

import ctypes
import importlib
from typing import TYPE_CHECKING

# The process must have only one OpenMP runtime, or its threads and PyTorch's would fight over the cores. So
# the wheel's own is only for a host that has none.
try:
    ctypes.CDLL("libgomp.so.1")
except OSError:
    ctypes.CDLL(f"{__path__[0]}/openmp/libgomp.so.1")

from wick._core import Error, OutOfMemory, Port, Tensor
from wick._core import version as __version__

if TYPE_CHECKING:
    from wick._model import Model, load
    from wick._training import Run, train
    from wick.backend import explain as explain
else:
    # These are imported at their first use, since NumPy takes a tenth of a second and PyTorch may be missing.
    _MODULES = {
        "Model": "_model",
        "load": "_model",
        "Run": "_training",
        "train": "_training",
        "explain": "backend",
    }

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'wick' has no attribute {name!r}")
        return getattr(importlib.import_module(f"wick.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__


__all__ = ["Error", "Model", "OutOfMemory", "Port", "Run", "Tensor", "__version__", "load", "train"]
