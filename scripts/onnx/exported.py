"""Checks the files that wick writes with onnx.checker, and compares ONNX Runtime's outputs with wick's.

    python scripts/onnx/exported.py --bin build/bin [--quick] [PART...]

The parts are `operations` (each case of the tests' tables, in each dtype), `graphs` (free sizes and changes
in place), `models` (all built-in ones) and `examples`, which needs the target wick-test-onnx-examples. The
last three run at another batch size than they were traced at. --quick takes a few of the tables and models.
"""

import argparse
import json
import os
import random
import re
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from comparing import difference, session_for

# NumPy has no bfloat16, so a file with such an input or output is only given to the checker.
DTYPES = {"F32": "float32", "F16": "float16", "BF16": "uint16", "I64": "int64", "U8": "uint8", "BOOL": "bool"}
# ONNX doesn't say what these do with a NaN.
CHOOSING = {"ArgMax", "ArgMin", "ReduceMax", "ReduceMin", "TopK", "MaxPool"}
# An element may be off by this share of its own size and of its array's largest.
TOLERANCES = {"float32": 1e-4, "float16": 4e-3}
QUICK_MODELS = ["mnist_net", "thin_net", "mobilenet_v3_small"]
QUICK_TABLES = ["views and copies*", "operations along a dimension*", "operations within a sample*"]


def read_case(path: Path) -> tuple[str, list[Any], list[Any]]:
    """The name, the inputs and wick's outputs in a safetensors file."""
    content = path.read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:start])
    name = header.pop("__metadata__")["name"]

    def arrays(stem: str) -> list[Any]:
        entries = [header[f"{stem}{i}"] for i in range(len(header)) if f"{stem}{i}" in header]
        return [
            np.frombuffer(content[start:][slice(*e["data_offsets"])], DTYPES[e["dtype"]]).reshape(e["shape"])
            for e in entries
        ]

    return name, arrays("input"), arrays("output")


def open_values(path: Path, has_nan: bool) -> set[str]:
    """Those that are the runtime's to decide, since they depend on a draw or on a NaN's place in an order."""
    undecided: set[str] = set()
    for node in onnx.load(path, load_external_data=False).graph.node:
        if (
            node.op_type.startswith("Random")
            or (has_nan and node.op_type in CHOOSING)
            or undecided.intersection(node.input)
        ):
            undecided.update(node.output)
    return undecided


def problem_with(path: Path, inputs: list[Any], outputs: list[Any]) -> str | None:
    try:
        onnx.checker.check_model(path, full_check=True)
        if any(array.dtype == np.uint16 for array in [*inputs, *outputs]):
            return None
        session = session_for(path)
        names = [port.name for port in session.get_outputs()]
        results = session.run(names, {p.name: x for p, x in zip(session.get_inputs(), inputs, strict=True)})
    except Exception as error:
        return str(error)
    undecided = open_values(path, any(np.isnan(array).any() for array in inputs))
    for name, actual, expected in zip(names, results, outputs, strict=True):
        if name in undecided:
            actual, expected = np.zeros_like(actual), np.zeros_like(expected)
        if actual.dtype == np.float32:  # ONNX Runtime's max-pool starts from the lowest float.
            actual = np.where(actual == np.finfo(np.float32).min, np.float32(-np.inf), actual)
        tolerance = max(TOLERANCES.get(str(array.dtype), 0) for array in [expected, *inputs]) or 1e-4
        largest = float(np.abs(expected[np.isfinite(expected)], dtype=np.float64).max(initial=0))
        if found := difference(actual, expected, tolerance, tolerance * largest + 1e-7):
            return f"{name}: {found}"
    return None


def write_data(folder: Path) -> None:
    """Digits of noise in MNIST's format, and sentences."""
    draw = random.Random(0)
    (raw := folder / "MNIST/raw").mkdir(parents=True)
    for stem, count in (("train", 50), ("t10k", 10)):
        images = struct.pack(">4I", 0x803, count, 28, 28) + draw.randbytes(count * 784)
        (raw / f"{stem}-images-idx3-ubyte").write_bytes(images)
        labels = struct.pack(">2I", 0x801, count) + bytes(index % 10 for index in range(count))
        (raw / f"{stem}-labels-idx1-ubyte").write_bytes(labels)
    lines = ["".join(draw.choices("abcdef ", k=draw.randrange(5, 40))) + "." for _ in range(50)]
    (folder / "sentences.txt").write_text("\n".join(lines))


def commands(programs: Path, part: str, quick: bool) -> Iterator[list[Any]]:
    """Those that leave a part's cases. The models come one by one, since some are large."""
    if part == "operations":
        tables = ",".join(QUICK_TABLES) if quick else "* agree with their references and PyTorch"
        yield from ([programs / f"wick-test-{name}", tables] for name in ("core", "layers"))
    if part == "graphs":
        yield [programs / "wick-test-graph", "[saving]"]
    if part == "models":
        usage = subprocess.run([programs / "wick", "train", "--help"], capture_output=True, text=True).stdout
        listed = re.split(r"[\s,]+", usage.partition("mnist_net")[2].partition("--")[0].strip(", \n"))
        for name in QUICK_MODELS if quick else ["mnist_net", *listed, "unet"]:
            yield [programs / "wick-test-graph", "[models]", "-c", name]
    if part == "examples":
        yield [programs / "wick-test-onnx-examples"]


def check_part(programs: Path, part: str, quick: bool) -> bool:
    count = wrong = 0
    for command in commands(programs, part, quick):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_data(folder)
            done = subprocess.run(
                command, env=os.environ | {"WICK_ONNX_CASES": name}, cwd=folder, capture_output=True
            )
            cases = sorted(folder.glob("*.safetensors"))
            if done.returncode != 0 or not cases:
                print(*command, "has failed:", (done.stdout + done.stderr).decode(errors="replace"))
                wrong += 1
            for case in cases:
                title, inputs, outputs = read_case(case)
                count += 1
                if problem := problem_with(case.with_suffix(".onnx"), inputs, outputs):
                    print(f"{title}\n    {problem}", flush=True)
                    wrong += 1
    print(f"{part}: {count} files, {wrong} wrong", flush=True)
    return wrong == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--bin", type=Path, required=True)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("parts", nargs="*", metavar="PART")
    arguments = parser.parse_args()
    known = ["operations", "graphs", "models", "examples"]
    if not set(arguments.parts) <= set(known):
        parser.error(f"the parts are {', '.join(known)}")
    parts = arguments.parts or (known[:-1] if arguments.quick else known)
    passed = [check_part(arguments.bin.resolve(), part, arguments.quick) for part in parts]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
