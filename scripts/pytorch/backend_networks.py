"""Runs architectures that a seed draws under torch.compile(backend="wick"), beside PyTorch.

    check    compares a training step's outputs, gradients and buffers with eager PyTorch's
    train    races training steps against eager PyTorch in channels-last
    predict  races frozen inference against Inductor's

It needs wick, torchvision, timm and transformers, and what scripts/onnx/load_networks.py imports.
"""

import argparse
import copy
import json
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch._inductor.config
from backend_race import keep_heap, race
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

sys.path.append(str(Path(__file__).parents[1] / "onnx"))
from exporting import build, make_every_layer_matter
from load_networks import drawn

TOLERANCE = 1e-3
SMALL_SIDE = 64
HEAVY = ("conv", "mm", "matmul", "linear", "attention", "einsum")
Row = dict[str, Any]


def prepared(library: str, name: str, batch: int) -> tuple[Any, list[Tensor]]:
    torch.compiler.reset()
    torch.manual_seed(0)
    model, pair = build(library, name, exportable=False)
    return model, [another_like(each[torch.arange(batch) % 2]) for each in pair.values()]


def another_like(tensor: Tensor) -> Tensor:
    return torch.randn_like(tensor) if tensor.is_floating_point() else tensor


def shrunk(model: Any, inputs: list[Tensor]) -> list[Tensor]:
    """Small pictures if the model takes them, and otherwise a batch of two."""
    if inputs[0].dim() == 4:
        small = inputs[0][..., :SMALL_SIDE, :SMALL_SIDE].clone()
        try:
            with torch.no_grad():
                model.eval()(small)
            return [small]
        except (AssertionError, RuntimeError, ValueError):
            pass
    return [each[:2] for each in inputs]


def turn_dropout_off(model: nn.Module) -> None:
    """wick's masks are its own. Whole samples are dropped by PyTorch's draws, and so that stays on."""
    for layer in model.modules():
        for key, value in vars(layer).items():
            if isinstance(value, float) and (
                "dropout" in key or key == "drop_rate" or (key == "p" and isinstance(layer, nn.Dropout))
            ):
                setattr(layer, key, 0.0)


def step_results(model: Any, call: Any, inputs: list[Tensor]) -> list[list[Tensor]]:
    """The outputs, the gradients of a random sum of them, and the buffers afterwards."""
    model.zero_grad()
    torch.manual_seed(1)
    outputs = tree_leaves(call(*inputs))
    torch.stack([(each * torch.randn(each.shape)).sum() for each in outputs]).sum().backward()
    gradients = [each.grad for each in model.parameters() if each.grad is not None]
    return [[each.detach().double() for each in group] for group in (outputs, gradients, model.buffers())]


def largest_error(actual: list[list[Tensor]], expected: list[list[Tensor]]) -> float:
    """The worst tensor's, as a share of its norm. A hundredth of its group's mean norm is added to that."""
    errors = []
    for ours, theirs in zip(actual, expected, strict=True):
        floor = 0.01 * statistics.fmean([float(each.norm()) for each in theirs] or [0])
        errors += [(a - b).norm() / (b.norm() + floor + 1e-30) for a, b in zip(ours, theirs, strict=True)]
    return float(torch.stack(errors).max().nan_to_num(torch.inf))


def check(library: str, name: str, arguments: argparse.Namespace) -> Row:
    """Rounding may flip a ReLU or a maximum, and so move whole gradients. So there are up to three draws."""
    original, inputs = prepared(library, name, 4)
    inputs = shrunk(original, inputs)
    turn_dropout_off(original)
    make_every_layer_matter(original, tuple(inputs))
    ours = copy.deepcopy(original.train())
    compiled = torch.compile(ours, backend="wick")
    row: Row = {"input": list(inputs[0].shape), "passes": False, "errors": []}
    while not row["passes"] and len(row["errors"]) < 3:
        ours.load_state_dict(original.state_dict())
        start = time.process_time()
        actual = step_results(ours, compiled, inputs)
        row.setdefault("first_step_seconds", round(time.process_time() - start, 1))
        eager = copy.deepcopy(original)
        expected = step_results(eager, eager, inputs)
        errors = {"from_eager": largest_error(actual, expected)}
        row["passes"] = errors["from_eager"] < TOLERANCE
        if not row["passes"]:  # Where float32 itself is far off, wick may be as far.
            exact = copy.deepcopy(original).double()
            truth = step_results(
                exact, exact, [each.double() if each.dim() == 4 else each for each in inputs]
            )
            errors |= {"from_float64": largest_error(actual, truth), "eagers": largest_error(expected, truth)}
            row["passes"] = errors["from_float64"] < max(TOLERANCE, 3 * errors["eagers"])
        row["errors"].append({key: float(f"{value:.1e}") for key, value in errors.items()})
        torch.manual_seed(1 + len(row["errors"]))
        inputs = list(map(another_like, inputs))
    with torch.profiler.profile() as profile:
        compiled(*inputs)
    ran = {event.key for event in profile.key_averages() if event.key.startswith("aten::")}
    row["heavy_in_pytorch"] = sorted(key for key in ran if any(word in key for word in HEAVY))
    row["segments"] = sum(event.count for event in profile.key_averages() if event.key == "WickFunction")
    return row


def in_channels_last(model: Any, inputs: list[Tensor]) -> tuple[Any, list[Tensor]]:
    order = torch.channels_last
    return model.to(memory_format=order), [
        each.to(memory_format=order) if each.dim() == 4 else each for each in inputs
    ]


def train(library: str, name: str, arguments: argparse.Namespace) -> Row:
    eager, inputs = in_channels_last(*prepared(library, name, arguments.batch or 8))

    def stepper(model: Any) -> Callable[[], None]:
        optimizer = torch.optim.SGD(model.train().parameters(), 1e-4, momentum=0.9, fused=True)

        def step() -> None:
            optimizer.zero_grad()
            torch.stack([each.square().mean() for each in tree_leaves(model(*inputs))]).sum().backward()
            optimizer.step()

        return step

    return race(
        stepper(eager), stepper(torch.compile(copy.deepcopy(eager), backend="wick")), arguments.rounds or 3
    )


def predict(library: str, name: str, arguments: argparse.Namespace) -> Row:
    model, inputs = prepared(library, name, arguments.batch or 1)
    make_every_layer_matter(model, tuple(torch.cat([each, another_like(each)]) for each in inputs))
    model, inputs = in_channels_last(model, inputs)
    ours = torch.compile(model, backend="wick", options={"freeze": True})
    with torch.no_grad(), torch._inductor.config.patch(freezing=True):
        expected, inductor = model(*inputs), torch.compile(model)
        times = race(lambda: inductor(*inputs), lambda: ours(*inputs), arguments.rounds or 15)
        error = largest_error([[ours(*inputs)]], [[expected]])
    return {"passes": error < TOLERANCE, "error": float(f"{error:.1e}"), **times}


def summarize(rows: list[Row]) -> None:
    if speedups := [row["speedup"] for row in rows if "speedup" in row]:
        mean = statistics.geometric_mean(speedups)
        print(
            f"wick is {mean:.2f} times as fast in the geometric mean, and {min(speedups):.2f} times at least."
        )
    else:
        whole = sum(not row["heavy_in_pytorch"] for row in rows)
        print(f"{whole} of {len(rows)} leave no convolution, product or attention to PyTorch.")
    if failed := [row["name"] for row in rows if not row.get("passes", True)]:
        sys.exit(f"These differ from PyTorch: {', '.join(failed)}")


def main() -> None:
    tasks = {task.__name__: task for task in (check, train, predict)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("task", choices=tasks)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=10)
    parser.add_argument("--only", nargs="+", default=[""], help="takes only the names that hold one of these")
    parser.add_argument("--batch", type=int, help="for a race; 8 in training and 1 in inference by default")
    parser.add_argument("--rounds", type=int, help="the timed calls of each side in a race")
    parser.add_argument("--log", type=Path, help="a file of results, whose networks aren't run again")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    keep_heap()
    log = arguments.log
    rows = list(map(json.loads, log.read_text().splitlines())) if log and log.exists() else []
    for library, name in drawn(arguments.seed, arguments.count):
        label = f"{library}/{name}"
        if any(part in label for part in arguments.only) and all(row["name"] != label for row in rows):
            rows.append({"name": label, **tasks[arguments.task](library, name, arguments)})
            print(json.dumps(rows[-1]), flush=True)
            if log:
                log.write_text("".join(json.dumps(row) + "\n" for row in rows))
    summarize(rows)


if __name__ == "__main__":
    main()
