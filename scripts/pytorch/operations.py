"""Compares with PyTorch what its own samples leave out: results and gradients, and fresh LSTMs and GRUs.

python scripts/pytorch/operations.py --bin build/bin [NAME...]
"""

import argparse
import itertools
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import op_db
import torch
from calls import Call, run
from functions import Function, functional, variable, weights_of
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only


def sized_calls(n: int) -> Iterator[tuple[str, Call]]:
    """Each operation, on inputs that grow with n."""
    side, rows = 8 * n, 32 * n * n
    for kind in ("LSTM", "GRU"):
        args = [variable(16 * n, 8 * n, 16 * n * n), weights_of(kind, 16 * n * n, 16 * n * n)]
        yield kind, Call(kind, args)
        yield f"{kind} with lengths", Call(kind, args, {"lengths": torch.randint(1, 16 * n, [8 * n])})
    volumes, images, sequences = (
        variable(n, side, side // 2, side, side),
        variable(2 * n, side, 2 * side, 2 * side),
        variable(side, side, rows),
    )
    yield "conv3d", functional("conv3d", volumes, variable(side, side, 3, 3, 3), variable(side), padding=1)
    yield "conv2d, same", functional("conv2d", images, variable(side, side, 4, 4), padding="same")
    for pool, (suffix, x) in itertools.product(
        ("max", "avg", "adaptive_avg"), [("1d", sequences), ("3d", volumes)]
    ):
        yield f"{pool}_pool{suffix}", functional(f"{pool}_pool{suffix}", x, 2)
    yield "bicubic", functional("interpolate.bicubic", images, scale_factor=2.0, mode="bicubic")
    grid = variable(2 * n, 2 * side, 2 * side, 2, scale=0.5)
    for mode in ("bilinear", "nearest"):
        yield f"grid_sample, {mode}", functional("grid_sample", images, grid, mode=mode, align_corners=False)
    yield "einsum", Call("einsum", [[variable(n, 16 * n, 8, 16 * n) for _ in "qk"], "bqhd,bkhd->bhqk"])
    for batch, length, causal in [(n, 197, False), (1, 16 * n**3, True), (1, 32 * n**3, True)]:
        heads = [variable(batch, 3 * n, length, 64) for _ in "qkv"]
        name = f"{'causal ' * causal}attention at {length}"
        yield name, functional("scaled_dot_product_attention", *heads, is_causal=causal)
    matrix = variable(rows, 2 * rows, scale=0.05, mean=1)
    yield "prod", Call("prod", [matrix, 1])
    yield "cumprod", Call("cumprod", [matrix, 1])
    yield (
        "scatter",
        Call("scatter", [matrix, 1, torch.rand(matrix.shape).topk(side).indices, variable(rows, side)]),
    )
    places = [torch.randperm(rows), torch.randint(2 * rows, [rows])]
    yield "index", Call("index", [matrix, places])
    yield "index_put", Call("index_put", [matrix, places[:1], variable(*matrix.shape)])
    yield "index_put, accumulating", Call("index_put", [matrix, places, variable(rows), True])
    yield "multinomial", Call("multinomial", [torch.rand(matrix.shape), 1])
    yield (
        "multinomial, replacing",
        Call("multinomial", [torch.rand(matrix.shape), side], {"replacement": True}),
    )


def recurrent_options() -> Iterator[tuple[str, dict[str, Any]]]:
    for kind, layers, bias, first, both in itertools.product(("LSTM", "GRU"), (1, 3), *[(False, True)] * 3):
        yield str(kind), {"num_layers": layers, "bias": bias, "batch_first": first, "bidirectional": both}


def checked_calls() -> Iterator[Call]:
    """What PyTorch's own samples leave out."""
    yield from (call for name, call in sized_calls(2) if not name.startswith("conv"))
    for kind, options in recurrent_options():
        cells = options["num_layers"] * (1 + options["bidirectional"])
        for batch, has_states, has_lengths in [([4], 0, 0), ([4], 1, 1), ([4], 0, 1), ([], 1, 0)]:
            x = variable(*([*batch, 6] if options["batch_first"] else [6, *batch]), 3)
            states = [variable(cells, *batch, 5) for _ in range(has_states * (1 + (kind == "LSTM")))]
            lengths = {"lengths": torch.randint(1, 7, batch)} if has_lengths else {}
            yield Call(kind, [x, weights_of(kind, 3, 5, **options), *states], options | lengths)
    for used in list(itertools.product((False, True), repeat=4))[1:]:
        x, sizes = variable(5, 6, 7, 8), [(3, 1), (2,), (), (3, 2)]
        indices = [
            torch.randint(-5, 5, shape) if is_used else None
            for is_used, shape in zip(used, sizes, strict=True)
        ]
        picked = torch.ops.aten.index(x, indices).shape
        yield Call("index", [x, indices])
        yield Call("index_put", [x, indices, variable(*picked[1:]), True])
        yield Call("index_put", [x.detach(), indices, torch.randn(picked)])
    yield Call("scatter", [torch.randn(4, 9), 1, torch.randint(9, [3, 50]), torch.randn(5, 60)])
    for equation, *shapes in [
        ("...ij,...jk", [2, 1, 3, 4], [5, 4, 2]),
        ("iji->j", [3, 2, 3]),
        ("bA, ab", [3, 2], [4, 3]),
        ("ij,jk,kl,l->i", [2, 3], [3, 4], [4, 5], [5]),
        ("ij,ij->", [3, 1], [1, 4]),
        ("i...j,j->", [2, 3, 4], [4]),
        ("ij,jk->ki", [2, 0], [0, 3]),
        (",i", [], [3]),
    ]:
        yield Call("einsum", [[variable(*shape) for shape in shapes], equation])
    for kernel, dilation in itertools.product((2, 3, 4), (1, 2, 3)):
        for axes in (1, 2, 3):
            filters = variable(6, 2, *[kernel, 5 - kernel, 2][:axes])
            yield functional(
                f"conv{axes}d",
                variable(2, 4, *[5, 4, 3][:axes]),
                filters,
                padding="same",
                dilation=dilation,
                groups=2,
            )
    modes, paddings = ("nearest", "bilinear", "bicubic"), ("zeros", "border", "reflection")
    for mode, padding, aligned, shape in itertools.product(
        modes, paddings, (False, True), ([17, 4, 5], [2, 1, 3])
    ):
        grid = variable(2, 6, 3, 2, scale=2)
        yield functional(
            "grid_sample", variable(2, *shape), grid, mode=mode, padding_mode=padding, align_corners=aligned
        )
    yield functional("interpolate.bicubic", variable(1, 2, 4, 20), scale_factor=1.1, mode="bicubic")


def has_same_start(args: argparse.Namespace, kind: str, options: dict[str, Any]) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "state.safetensors")
        run(args.bin, [Call(f"{kind}.fresh", [path, 7, 3, 5], options)], {"device": "cpu"})
        ours = load_file(path)
    torch.manual_seed(7)
    theirs = getattr(nn, kind)(3, 5, **options).state_dict()
    return ours.keys() == theirs.keys() and all(
        torch.allclose(ours[key], theirs[key], 0, 1e-7) for key in ours
    )


def parity(args: argparse.Namespace) -> bool:
    calls = [call for call in checked_calls() if not args.names or call.function.split(".")[-1] in args.names]
    problems = [
        f"a fresh {kind}{options} differs"
        for kind, options in recurrent_options()
        if not has_same_start(args, kind, options)
    ]
    for call, answer in zip(calls, run(args.bin, calls, {"device": args.device}), strict=True):
        verdict, reason = op_db.judge(Function(call.function), call, answer)
        if verdict != "right":
            problems.append(
                f"{tree_map_only(Tensor, lambda x: list(x.shape), vars(call))}: {verdict}: {reason}"
            )
    print(*problems, f"{len(calls)} calls, {len(problems)} problems", sep="\n")
    return not problems


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--bin", type=Path, default="build/bin")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    sys.exit(not parity(args))


if __name__ == "__main__":
    main()
