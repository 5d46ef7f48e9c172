"""Races every operation against eager PyTorch, forward and backward, on a small and a large input.

    python scripts/pytorch/race.py --bin build/bin [--seed N] [--size small|large] [PATTERN]

A seed draws the shapes from real networks'. Images are raced in both layouts. Each time is the median of
its calls, and includes reading the arguments: the runner's, or Python's. The last column is wick's share of
the machine's limit, which is the copy speed or the arithmetic peak. It fails if a row is under 0.9 times
PyTorch's speed.
"""

import argparse
import os
import re
import statistics
import sys
import time
import warnings
from pathlib import Path

import calls
import torch
from functions import Function
from limits import copy_seconds, flops_of, peak_flops, timed
from race_rows import Sizes, rows
from speed import KEEP_HEAP
from torch.utils._pytree import tree_leaves, tree_map_only

SECONDS_A_ROW = 0.15


class Peer:
    """A call in PyTorch."""

    def __init__(self, call: calls.Call, device: str, channels_last: bool) -> None:
        def prepared(x: torch.Tensor) -> torch.Tensor:
            is_image = channels_last and x.dim() == 4 and x.is_floating_point()
            layout = torch.channels_last if is_image else torch.contiguous_format
            return x.detach().to(device).contiguous(memory_format=layout).requires_grad_(x.requires_grad)

        self.args, self.kwargs = tree_map_only(torch.Tensor, prepared, (call.args, call.kwargs))
        self.inputs = [leaf for leaf in tree_leaves(self.args) if torch.is_tensor(leaf)]
        self.variables = [x for x in self.inputs if x.requires_grad]
        self.function, self.device = Function(call.function).resolved(), device
        self.bytes = 0

    def seconds(self) -> list[float]:
        """Of one call, forward and backward. It notes the bytes that must be read or written at least."""
        forward, outputs = timed(lambda: self.function(*self.args, **self.kwargs), self.device)
        output = tree_leaves(outputs)[0]
        self.bytes = sum(x.nbytes for x in (*self.inputs, output))
        if not output.requires_grad:
            return [forward, 0]
        self.bytes += sum(x.nbytes for x in (*self.variables, output))
        gradient = torch.ones_like(output)
        return [forward, timed(lambda: torch.autograd.grad(output, self.variables, gradient), self.device)[0]]

    def least_seconds(self) -> float:
        """At the speed of a copy or of the largest products. Backward has twice forward's arithmetic."""
        detached = tree_map_only(torch.Tensor, torch.detach, self.args)
        flops = flops_of(lambda: self.function(*detached, **self.kwargs)) * (3 if self.variables else 1)
        log_bytes = min(max(self.bytes.bit_length(), 10), 28)
        return max(
            copy_seconds(self.device, log_bytes) * self.bytes / (1 << log_bytes),
            flops / peak_flops(self.device),
        )


def race(args: argparse.Namespace, call: calls.Call, channels_last: bool) -> tuple[float, str]:
    peer = Peer(call, args.device, channels_last)
    peer.seconds()
    repeats = max(5, min(301, int(SECONDS_A_ROW / sum(peer.seconds()))))
    theirs = torch.tensor([peer.seconds() for _ in range(repeats)]).median(0).values
    time.sleep(0.03)  # PyTorch's idle threads spin for a while.
    settings = {"device": args.device, "timed": ""} | ({"channels_last": ""} if channels_last else {})
    (answer,) = calls.run(
        args.bin, [calls.Call(call.function, call.args, {**call.kwargs, "repeats": repeats + 2})], settings
    )
    if answer.error is not None:
        sys.exit(f"{call.function}: {answer.error}")
    ours = answer.outputs[0][2:].median(0).values
    ways = "".join(
        f"{own * 1e3:9.3f} ms{other / own:6.2f}x" if other else " " * 19
        for own, other in zip(ours, theirs, strict=True)
    )
    least = peer.least_seconds()
    ratio = float(theirs.sum() / ours.sum())
    return ratio, f"{ways}{ratio:7.2f}x{min(float(least / ours.sum()), 9.99):6.0%}"


def check_rows(bin_folder: Path) -> None:
    raced = {call.function for _, call in rows(Sizes(0, False))}
    others = re.compile(r"model |network|program$|\w+\.fresh$")
    if missing := [name for name in calls.names(bin_folder) if name not in raced and not others.match(name)]:
        sys.exit(f"race_rows.py has no row for {', '.join(missing)}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the rows' names")
    parser.add_argument("--bin", type=Path, default="build/bin", help="the folder with wick-pytorch-runner")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--size", choices=("small", "large"))
    parser.add_argument("--check", action="store_true", help="only checks that each function has a row")
    args = parser.parse_args()
    check_rows(args.bin)
    if args.check:
        return
    if not KEEP_HEAP.items() <= os.environ.items():
        os.execve(sys.executable, sys.orig_argv, os.environ | KEEP_HEAP)
    warnings.simplefilter("ignore")
    torch.manual_seed(args.seed)
    print(f"The limits are {2**28 / copy_seconds(args.device, 28) / 1e9:.0f} GB/s from memory", end=" ")
    print(f"and {peak_flops(args.device) / 1e9:.0f} GFLOPS.")
    print(f"{'':46}{'forward':>19}{'backward':>19}{'both':>8}{'limit':>6}")
    ratios: dict[str, list[float]] = {}
    for size in [args.size] if args.size else ["small", "large"]:
        for name, call in rows(Sizes(args.seed, size == "large")):
            if not re.search(args.pattern, name):
                continue
            has_images = (
                "attention" not in name
                and call.function not in ("matmul", "einsum")
                and any(torch.is_tensor(x) and x.dim() == 4 for x in tree_leaves(call.args))
            )
            for channels_last in (False, True)[: 1 + has_images]:
                ratio, figures = race(args, call, channels_last)
                ratios.setdefault(size, []).append(ratio)
                print(f"{name + ' (NHWC)' * channels_last:40}{size:6}{figures}", flush=True)
    for size, found in ratios.items():
        mean, slow = statistics.geometric_mean(found), sum(ratio < 0.9 for ratio in found)
        print(f"{size}: {mean:.2f}x in the geometric mean of {len(found)} rows; {slow} are under 0.9x")
    sys.exit(min(map(min, ratios.values())) < 0.9)


if __name__ == "__main__":
    main()
