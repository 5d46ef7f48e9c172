"""Runs and trains models on wick's kernels."""

from typing import TYPE_CHECKING

from wick._core import Error, OutOfMemory, Tensor

if TYPE_CHECKING:
    from wick.backend import explain as explain
else:

    def __getattr__(name: str) -> object:
        # The backend imports PyTorch, which takes seconds and may be missing.
        if name == "explain":
            from wick.backend import explain

            return explain
        raise AttributeError(f"module 'wick' has no attribute {name!r}")


__all__ = ["Error", "OutOfMemory", "Tensor"]
