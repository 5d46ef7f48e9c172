"""Trains the five recipes in tuned PyTorch, with and without torch.compile(backend="wick").

python backend_recipes.py updates --data DIR
python backend_recipes.py speed --data DIR
torchrun --nproc-per-node 2 --master-addr 127.0.0.1 backend_recipes.py updates --data DIR
"""

import argparse
import itertools
import statistics
import sys
from collections.abc import Callable
from pathlib import Path

import torch
import torch.distributed as dist
from backend_race import keep_heap, race
from parity import PARITY, distance, statistics_gained
from recipes import RECIPES
from runner import RUNS, Tensors
from steps import EagerStep
from torch import Tensor, nn
from train import RANK, WORLD, Batches, build


def training(name: str, uses_wick: bool, **settings: object) -> tuple[nn.Module, Callable[[], Tensor]]:
    """A recipe's model, and a function that makes its next update, data path included."""
    recipe = RECIPES[name]
    fixed = {"device": "cpu", "tuned": True, "graph": False, "compile": False, "limit_train": 4096}
    args = argparse.Namespace(seed=recipe.seed, lr=recipe.lr, **fixed, **settings)
    model, optimizer = build(recipe, args)
    parallel = nn.parallel.DistributedDataParallel(model) if WORLD > 1 else model
    batches = Batches(recipe, args, True)
    step = EagerStep(parallel, optimizer, batches.prepare, recipe.accumulate, args)
    if uses_wick:
        step.forward = torch.compile(parallel, backend="wick")
    stream = itertools.chain.from_iterable(itertools.repeat(batches))
    return model, lambda: step(list(itertools.islice(stream, recipe.accumulate)))


def weights_of(model: nn.Module) -> Tensors:
    return {key: value.double().numpy().copy() for key, value in model.state_dict().items()}


def compare_updates(name: str, data: Path) -> bool:
    """Compares with PyTorch in float64, within the limits that wick's own apps have."""
    batch, steps, allowed = PARITY[name]
    settings = {"data": data, "batch_size": batch, "no_dropout": True, "no_augment": True}
    updates, gains = [], []
    for uses_wick, precision in ((False, "fp64"), (False, "fp32"), (True, "fp32")):
        model, update = training(name, uses_wick, precision=precision, **settings)
        before = weights_of(model)
        for _ in range(steps):
            update()
        after = weights_of(model)
        updates.append({key: after[key] - before[key] for key, _ in model.named_parameters()})
        gains.append(statistics_gained(after))
    eagers, error = (distance(each, updates[0], list(each)) for each in updates[1:])
    running = distance(gains[2], gains[0], list(gains[0])) if gains[0] else 0
    print(
        f"{name}, rank {RANK}: the update is off by {error:.0e} (PyTorch's own by {eagers:.0e}), "
        f"and the running statistics by {running:.0e}",
        flush=True,
    )
    return error < allowed and running < 1e-3


def compare_speed(name: str, data: Path) -> float:
    batch, _, steps = RUNS[name]
    settings = {"data": data, "batch_size": batch, "no_dropout": False, "no_augment": False}
    peer, ours = (training(name, uses_wick, precision="fp32", **settings)[1] for uses_wick in (False, True))
    times = race(peer, ours, steps // 2)
    print(f"{name}, rank {RANK}: {times}", flush=True)
    return times["speedup"]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("task", choices=("updates", "speed"))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--recipes", nargs="+", choices=RECIPES, default=list(RECIPES))
    arguments = parser.parse_args()
    keep_heap()
    if WORLD > 1:
        dist.init_process_group("gloo")
    failed = []
    if arguments.task == "speed":
        speedups = [compare_speed(name, arguments.data) for name in arguments.recipes]
        print(f"wick is {statistics.geometric_mean(speedups):.2f} times as fast in the geometric mean.")
    else:
        failed = [name for name in arguments.recipes if not compare_updates(name, arguments.data)]
    if WORLD > 1:
        dist.destroy_process_group()
    sys.exit(f"These differ from PyTorch: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
