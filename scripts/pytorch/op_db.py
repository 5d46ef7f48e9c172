"""Runs PyTorch's samples of its operators through wick, and compares values and gradients with float64.

    python scripts/pytorch/op_db.py --bin build/bin [--device cuda] [NAME...]

It needs `pip install expecttest`. It fails if a sample is wrong, or if fewer than 97% are right.
"""

import argparse
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import calls
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map_only


def full_name(op: Any) -> str:
    return ".".join(filter(None, (op.name, op.variant_test_name)))


def samples_of(op: Any) -> Iterator[calls.Call]:
    dtype = torch.float32 if op.supports_dtype(torch.float32, "cpu") else torch.int64
    has_gradients = op.supports_autograd and dtype.is_floating_point
    for sample in op.sample_inputs("cpu", dtype, requires_grad=has_gradients):
        kwargs = {
            key: value for key, value in sample.kwargs.items() if key not in ("device", "requires_grad")
        }
        if "dropout_p" in kwargs:  # wick draws other masks.
            kwargs["dropout_p"] = 0.0
        yield calls.Call(full_name(op), [sample.input, *sample.args], kwargs)


def widened(tensor: torch.Tensor) -> torch.Tensor:
    copy = tensor.detach().clone()
    return copy.double().requires_grad_(tensor.requires_grad) if copy.is_floating_point() else copy


def expected(op: Any, call: calls.Call) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
    """The outputs and the gradients in float64."""
    args, kwargs = tree_map_only(torch.Tensor, widened, (call.args, call.kwargs))
    outputs = tree_leaves(op(*args, **kwargs))
    if op.name == "linalg.eigh":  # The signs of eigenvectors are arbitrary.
        outputs[1] = outputs[1].abs()
    variables = [leaf for leaf in tree_leaves((args, kwargs)) if torch.is_tensor(leaf) and leaf.requires_grad]
    terms = [
        (output.flatten() * torch.arange(i, i + output.numel(), dtype=torch.float64).cos()).sum()
        for i, output in enumerate(outputs)
        if output.requires_grad
    ]
    if terms:
        torch.stack(terms).sum().backward()
    return outputs, [torch.zeros_like(leaf) if leaf.grad is None else leaf.grad for leaf in variables]


def difference(ours: torch.Tensor, theirs: torch.Tensor) -> str | None:
    """An element may be off by 1e-4 of itself, and by 1e-5 of its tensor's largest."""
    if ours.shape != theirs.shape or ours.is_floating_point() != theirs.is_floating_point():
        return f"{ours.dtype} {list(ours.shape)} in place of {theirs.dtype} {list(theirs.shape)}"
    theirs = theirs.detach().double()
    largest = max([1.0, *theirs[theirs.isfinite()].abs().tolist()])
    close = torch.isclose(ours.double(), theirs, rtol=1e-4, atol=1e-5 * largest, equal_nan=True)
    return None if close.all() else f"{ours[~close][0].item()} in place of {theirs[~close][0].item()}"


def judge(op: Any, call: calls.Call, answer: calls.Answer) -> tuple[str, str]:
    if answer.error is not None:
        return "refused", answer.error
    outputs, gradients = expected(op, call)
    if len(outputs) != len(answer.outputs):
        return "wrong", f"{len(answer.outputs)} outputs in place of {len(outputs)}"
    if op.name == "multinomial":  # wick draws other numbers, so its own need only be possible.
        drawn, weights = answer.outputs[0], tree_leaves(call.args)[0]
        repeats = drawn.sort().values.diff().eq(0).any() and not call.kwargs.get("replacement")
        possible = drawn.shape == outputs[0].shape and weights.gather(-1, drawn).gt(0).all() and not repeats
        return ("right", "") if possible else ("wrong", f"the draw {drawn}")
    for kind, ours, theirs in [
        ("output", answer.outputs, outputs),
        ("gradient", answer.gradients, gradients),
    ]:
        for number, (own, other) in enumerate(zip(ours, theirs, strict=True)):
            if found := difference(torch.zeros_like(other) if own is None else own, other):
                return "wrong", f"{kind} {number}: {found}"
    return "right", ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", help="of the operations; by default all that wick has")
    parser.add_argument("--bin", type=Path, default="build/bin")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    wanted = args.names or calls.names(args.bin)
    operations = [op for op in op_db if full_name(op) in wanted]

    counts: Counter[str] = Counter()
    for op in operations:
        samples = list(samples_of(op))
        answers = calls.run(args.bin, samples, {"device": args.device})
        for number, (call, answer) in enumerate(zip(samples, answers, strict=True)):
            verdict, reason = judge(op, call, answer)
            counts[verdict] += 1
            if verdict != "right":
                print(f"{full_name(op)}, sample {number} of {len(samples)}: {verdict}: {reason}")
    right = counts["right"] / max(counts.total(), 1)
    print(f"{len(operations)} operations, {counts.total()} samples, {right:.1%} right: {dict(counts)}")
    sys.exit(counts["wrong"] > 0 or right < 0.97)


if __name__ == "__main__":
    main()
