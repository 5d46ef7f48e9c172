"""Runs ONNX's own node tests through `wick run`.

Those count whose inputs and outputs are float32, integer and bool tensors, and which ONNX Runtime passes.
wick must pass 85% of them, refuse the rest by name, and get none wrong.
"""

import argparse
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from comparing import Arrays, WickError, difference, run_in_wick, session_for
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

INTEGERS = [f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
TYPES = {getattr(TensorProto, name) for name in ["FLOAT", "BOOL", *INTEGERS]}
LEAST_SHARE = 0.85


def named(infos: Any, values: Any) -> Arrays:
    arrays = [numpy_helper.to_array(v) if isinstance(v, TensorProto) else np.asarray(v) for v in values]
    return {info.name: array for info, array in zip(infos, arrays, strict=True)}


def first_difference(case: Any, actual: Arrays) -> str | None:
    for name, expected in named(case.model.graph.output, case.data_sets[0][1]).items():
        if found := difference(actual[name], expected, case.rtol, case.atol):
            return f"{name}: {found}"
    return None


def has_plain_tensors(case: Any) -> bool:
    ports = [*case.model.graph.input, *case.model.graph.output]
    return all(port.type.tensor_type.elem_type in TYPES for port in ports)


def runtime_passes(case: Any, inputs: Arrays) -> bool:
    try:
        results = session_for(case.model.SerializeToString()).run(None, inputs)
    except Exception:  # ONNX Runtime's errors have no base of their own.
        return False
    return first_difference(case, named(case.model.graph.output, results)) is None


def verdict(case: Any, inputs: Arrays, arguments: argparse.Namespace) -> tuple[str, str]:
    with tempfile.NamedTemporaryFile(suffix=".onnx") as model:
        Path(model.name).write_bytes(case.model.SerializeToString())
        try:
            flags = ["--device", arguments.device, "--threads", "1"]
            outputs, _ = run_in_wick(arguments.bin / "wick", Path(model.name), inputs, flags)
        except WickError as error:
            return "refused" if "wick doesn't support" in str(error) else "failed", str(error)
    found = first_difference(case, outputs)
    return ("wrong", found) if found else ("passed", "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, default=Path("build/bin"), help="the folder of the wick tool")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--every", type=int, default=1, help="takes only each nth test")
    parser.add_argument(
        "--only", nargs="+", default=[""], help="takes only the tests whose names hold one of these"
    )
    parser.add_argument("--all", action="store_true", help="also takes those that ONNX Runtime doesn't pass")
    arguments = parser.parse_args()

    with warnings.catch_warnings(action="ignore"):
        cases = sorted(filter(has_plain_tensors, collect_testcases(None)), key=lambda case: case.name)
    counts: Counter[str] = Counter()
    for case in [case for case in cases if any(part in case.name for part in arguments.only)][
        :: arguments.every
    ]:
        inputs = named(case.model.graph.input, case.data_sets[0][0])
        if not arguments.all and not runtime_passes(case, inputs):
            continue
        outcome, detail = verdict(case, inputs, arguments)
        counts[outcome] += 1
        if detail:
            print(f"{outcome:8}{case.name}: {detail}", flush=True)
    share = counts["passed"] / max(counts.total(), 1)
    print(
        f"Of {counts.total()} tests, wick passed {counts['passed']} ({share:.1%}), "
        f"refused {counts['refused']} by name, failed {counts['failed']} with another error, "
        f"and got {counts['wrong']} wrong."
    )
    sys.exit(counts["wrong"] + counts["failed"] > 0 or share < LEAST_SHARE)


if __name__ == "__main__":
    main()
