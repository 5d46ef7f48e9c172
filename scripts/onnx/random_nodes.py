"""Compares wick with ONNX Runtime on random nodes of the operators whose attributes combine in many ways."""

import argparse
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from comparing import WickError, difference, run_in_wick, session_for
from onnx import helper, numpy_helper

# An operator, its inputs, its attributes and its number of outputs. None stands for an absent input.
Node = tuple[str, list[Any], dict[str, Any], int]


class Dice(random.Random):
    def numbers(self, count: int, low: int, high: int) -> list[int]:
        return [self.randint(low, high) for _ in range(count)]

    def floats(self, *shape: int) -> Any:
        return np.random.default_rng(self.getrandbits(32)).standard_normal(shape).astype(np.float32)

    def perhaps(self, value: Any) -> Any:
        return self.choice([value, None])


def windows(dice: Dice, axes: int) -> dict[str, Any]:
    kernel = dice.numbers(axes, 1, 4)
    attributes = {"kernel_shape": kernel, "strides": dice.numbers(axes, 1, 3)}
    if dice.random() < 0.25:
        # ONNX Runtime pads otherwise than the standard where windows leave gaps.
        strides = list(map(min, kernel, attributes["strides"]))
        return attributes | {"auto_pad": dice.choice(["SAME_UPPER", "SAME_LOWER"]), "strides": strides}
    pads = [dice.randrange(size) for size in 2 * kernel]
    return attributes | {"pads": dice.perhaps(pads), "dilations": dice.perhaps(dice.numbers(axes, 1, 2))}


def convolution(dice: Dice) -> Node:
    operator = dice.choice(["Conv", "ConvTranspose"])
    axes, groups = dice.randint(1, 3 if operator == "Conv" else 2), dice.randint(1, 2)
    attributes = windows(dice, axes) | {"group": groups}
    if operator == "ConvTranspose" and "auto_pad" not in attributes:
        attributes["output_padding"] = [dice.randrange(stride) for stride in attributes["strides"]]
    x = dice.floats(2, 2 * groups, *dice.numbers(axes, 7, 10))
    weight = dice.floats(2 * groups, 2, *attributes["kernel_shape"])
    return operator, [x, weight, dice.perhaps(dice.floats(2 * groups))], attributes, 1


def pool(dice: Dice) -> Node:
    operator, axes = dice.choice(["MaxPool", "AveragePool"]), dice.randint(1, 3)
    attributes = windows(dice, axes)
    attributes["ceil_mode"] = 0 if "auto_pad" in attributes else dice.randint(0, 1)
    attributes["storage_order" if operator == "MaxPool" else "count_include_pad"] = dice.randint(0, 1)
    x = dice.floats(2, 3, *dice.numbers(axes, 7, 10))
    return operator, [x], attributes, dice.randint(1, 2) if operator == "MaxPool" else 1


def resize(dice: Dice) -> Node:
    mappings = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
    attributes: dict[str, Any] = {
        "mode": dice.choice(["nearest", "linear", "cubic"]),
        "nearest_mode": dice.choice(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
        "coordinate_transformation_mode": dice.choice(mappings),
    }
    if attributes["mode"] == "nearest" and attributes["coordinate_transformation_mode"].endswith("symmetric"):
        # There ONNX Runtime finds 0.99999996 for a place of exactly 1, so it can't judge floor or ceil.
        attributes["nearest_mode"] = "round_prefer_floor"
    x = dice.floats(2, dice.choice([1, 16]), *dice.numbers(2, 4, 9))
    if dice.random() < 0.5:
        return "Resize", [x, None, None, np.array([*x.shape[:2], *dice.numbers(2, 1, 20)])], attributes, 1
    scales = [1, 1, *dice.choices([0.5, 0.7, 1.5, 2, 2, 3], k=2)]
    return "Resize", [x, None, np.array(scales, np.float32)], attributes, 1


def pad_or_slice(dice: Dice) -> Node:
    x, axes = dice.floats(*dice.numbers(3, 5, 7)), np.array(dice.sample([0, 1, -1], 2))
    if dice.random() < 0.5:
        mode = dice.choice(["constant", "reflect", "edge", "wrap"])
        return "Pad", [x, np.array(dice.numbers(4, -1, 2)), dice.floats(), axes], {"mode": mode}, 1
    bounds = [np.array(dice.numbers(2, -9, 9)) for _ in range(2)]
    return "Slice", [x, *bounds, axes, np.array(dice.choices([-3, -1, 1, 2], k=2))], {}, 1


def recurrent(dice: Dice) -> Node:
    operator, gates = dice.choice([("RNN", 1), ("GRU", 3), ("LSTM", 4)])
    direction = dice.choice(["forward", "reverse", "bidirectional"])
    ways = 2 if direction == "bidirectional" else 1
    attributes = {"direction": direction, "hidden_size": 3}
    inputs = [dice.floats(4, 2, 5), dice.floats(ways, 3 * gates, 5), dice.floats(ways, 3 * gates, 3)]
    optional = [
        dice.floats(ways, 6 * gates),
        np.array(dice.numbers(2, 1, 4), np.int32),
        dice.floats(ways, 2, 3),
    ]
    if operator == "GRU":
        attributes["linear_before_reset"] = dice.randint(0, 1)
    if operator == "LSTM":
        optional += [dice.floats(ways, 2, 3), dice.floats(ways, 9)]
    return operator, inputs + [dice.perhaps(each) for each in optional], attributes, 3 if gates == 4 else 2


def model_of(node: Node) -> bytes:
    """Its first input is "x", and the others are initializers."""
    operator, inputs, attributes, count = node
    names = ["x"] + ["" if array is None else f"input{place}" for place, array in enumerate(inputs[1:])]
    stored = [numpy_helper.from_array(array, name) for name, array in zip(names, inputs, strict=True) if name]
    types = [7 if operator == "MaxPool" and place == 1 else 1 for place in range(count)]
    outputs = [helper.make_tensor_value_info(f"y{place}", kind, None) for place, kind in enumerate(types)]
    nodes = [helper.make_node(operator, names, [output.name for output in outputs], **attributes)]
    graph = helper.make_graph(nodes, "", [helper.make_tensor_value_info("x", 1, None)], outputs, stored[1:])
    return bytes(
        helper.make_model(
            graph, ir_version=10, opset_imports=[helper.make_opsetid("", 22)]
        ).SerializeToString()
    )


def problem_with(node: Node, wick: Path) -> str | None:
    model, inputs = model_of(node), {"x": node[1][0]}
    expected = session_for(model).run(None, inputs)
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        Path(file.name).write_bytes(model)
        try:
            outputs, _ = run_in_wick(wick, Path(file.name), inputs, ["--threads", "1"])
        except WickError as error:
            return str(error)
    found = (difference(outputs[f"y{place}"], array, 1e-4, 1e-4) for place, array in enumerate(expected))
    return next(filter(None, found), None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, default=Path("build/bin"), help="the folder of the wick tool")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=150)
    arguments = parser.parse_args()
    makers = [convolution, pool, resize, pad_or_slice, recurrent]
    wrong: Counter[str] = Counter()
    for seed in range(arguments.first, arguments.first + arguments.count):
        node = makers[seed % len(makers)](Dice(seed))
        if problem := problem_with(node, arguments.bin / "wick"):
            wrong[node[0]] += 1
            shown = [each if each is None or each.ndim == 1 else each.shape for each in node[1]]
            print(f"seed {seed}: {node[0]} of {shown} with {node[2]}: {problem}", flush=True)
    print(f"{wrong.total()} of {arguments.count} random nodes differ from ONNX Runtime's.")
    sys.exit(wrong.total() > 0)


if __name__ == "__main__":
    main()
