"""Running a model in wick and in ONNX Runtime, and comparing the results."""

import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

Arrays = dict[str, Any]


class WickError(Exception):
    """`wick run` has exited with 1 and a message."""


def session_for(model: bytes | Path, threads: int = 1) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def run_in_wick(wick: Path, model: Path, inputs: Arrays, flags: Sequence[str] = ()) -> tuple[Arrays, str]:
    """Returns the outputs, and what the command printed."""
    with tempfile.TemporaryDirectory() as folder:
        given, written = Path(folder, "in.npz"), Path(folder, "out.npz")
        np.savez(given, **inputs)
        command = [wick, "run", model, "--inputs", given, "--outputs", written, *flags]
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
        if done.returncode == 1:
            raise WickError(done.stderr.strip().replace(f"wick run: {model}: ", ""))
        if done.returncode != 0:
            raise WickError(f"it ended with {done.returncode}: {done.stderr.strip()}")
        with np.load(written) as outputs:
            return dict(outputs), done.stdout


def difference(actual: Any, expected: Any, relative: float, absolute: float) -> str | None:
    """How two arrays differ, if they do. Only floats have a tolerance."""
    expected = np.asarray(expected)
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype}{list(actual.shape)} in place of {expected.dtype}{list(expected.shape)}"
    if expected.dtype.kind == "f":
        agrees = np.isclose(actual, expected, relative, absolute, equal_nan=True)
    else:
        agrees = actual == expected
    if agrees.all():
        return None
    first = tuple(np.argwhere(~agrees)[0])
    return f"{np.sum(~agrees)} of {agrees.size} differ, such as {actual[first]} in place of {expected[first]}"
