"""Runs seeded random programs in wick and in PyTorch, and compares all their tensors and gradients.

    python scripts/pytorch/programs.py --bin build/bin [--count 500] [--first 0]

A program mixes views, changes in place, broadcasting, layouts, dtypes and hooks. Its values stay small
multiples of a quarter, which every floating dtype holds, so values, dtypes and strides must agree exactly.
"""

import argparse
import json
import operator
import random
import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import calls
import torch

DTYPES = ["float32", "float32", "float16", "bfloat16", "int64", "uint8", "bool"]
NUMBERS = [2, -1, 0, 3, 2.0, 0.5, -1.5, True]
STEPS = 16
LARGEST = 32
PROGRAMS_A_FILE = 500


def hook(tensor: torch.Tensor, factor: float) -> torch.Tensor:
    tensor.register_hook(lambda gradient: gradient * factor)
    return tensor


def comparison(relation: Callable[[Any, Any], torch.Tensor]) -> Callable[[Any, Any], torch.Tensor]:
    """wick compares bytes by their true values, where PyTorch would first turn a -1 beside them into 255."""
    return lambda *pair: relation(
        *(x.long() if getattr(x, "dtype", None) == torch.uint8 else x for x in pair)
    )


# Any other function is the tensor's method of that name.
FUNCTIONS: dict[str, Callable[..., torch.Tensor]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "gt": comparison(operator.gt),
    "le": comparison(operator.le),
    "eq": comparison(operator.eq),
    "choose": torch.where,
    "to": lambda x, name: x.to(getattr(torch, name)),
    "channels_last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "slice": lambda x, dim, start, step: x[(slice(None),) * dim + (slice(start, None, step),)],
    "zeros_like": torch.zeros_like,
    "cat": torch.cat,
    "hook": hook,
}
# The order of these results in memory is each framework's own affair.
MADE_CONTIGUOUS = {"sum", "amax", "cumsum", "flip", "cat", "masked_fill"}


@dataclass(frozen=True)
class Name:
    """One of a program's tensors."""

    number: int


class Program:
    """Runs in PyTorch as it is drawn, and leaves out the steps that PyTorch refuses."""

    def __init__(self, seed: int) -> None:
        self.dice = random.Random(seed)
        self.steps: list[dict[str, Any]] = []
        self.hooked_views: list[torch.Tensor] = []
        shape = [self.dice.randint(1, 3) for _ in range(self.dice.randint(1, 4))]
        self.inputs = [self.draw_input(shape) for _ in range(4)]
        self.tensors = [each.detach().clone().requires_grad_(each.requires_grad) for each in self.inputs]
        while len(self.steps) < STEPS:
            self.attempt(*self.draw_step())

    def draw_input(self, shape: list[int]) -> torch.Tensor:
        dice = self.dice
        if dice.random() < 0.4:
            shape = [dice.choice([size, size, 1]) for size in shape[dice.randint(0, len(shape)) :]]
        values = torch.tensor([dice.randint(-4, 6) / 2 for _ in range(torch.Size(shape).numel())]).view(shape)
        dtype = getattr(torch, dice.choice(DTYPES))
        tensor = (values.abs() if dtype == torch.uint8 else values).to(dtype)
        return tensor.requires_grad_(dtype.is_floating_point and dice.random() < 0.5)

    def draw_step(self) -> tuple[str, list[Any]]:
        dice = self.dice
        x, y, z = (Name(dice.randrange(len(self.tensors))) for _ in range(3))
        shape = list(self.tensors[x.number].shape)
        dim = dice.randrange(max(len(shape), 1))
        number = dice.choice(NUMBERS)
        other = dice.choice([y, y, number])
        steps: list[tuple[list[str], list[Any]]] = [
            (["+", "-", "*", "gt", "le", "eq", "clamp_min"], [x, other]),
            (["+", "-", "*"], [number, x]),
            (["/"], [x, dice.choice([2, 0.5])]),
            (["maximum", "minimum", "logical_and", "logical_or"], [x, y]),
            (["choose"], [x, other, dice.choice([z, 1, 0.5])]),
            (["masked_fill"], [x, y, number]),
            (["relu", "neg", "abs", "clone", "detach", "zeros_like", "logical_not"], [x]),
            (["contiguous", "channels_last", "flatten"], [x]),
            (["to"], [x, dice.choice(DTYPES)]),
            (["permute"], [x, dice.sample(range(len(shape)), len(shape))]),
            (["transpose"], [x, dim, -1]),
            (["slice"], [x, dim, dice.randint(0, 1), dice.randint(1, 2)]),
            (["select"], [x, dim, -1]),
            (["unsqueeze", "squeeze", "sum", "amax", "cumsum"], [x, dim]),
            (["expand"], [x, [dice.randint(1, 2) if size == 1 else size for size in shape]]),
            (["reshape", "view"], [x, dice.choice([[-1], shape[::-1], [*shape[:1], -1]])]),
            (["flip"], [x, [dim] * dice.randint(0, 1)]),
            (["cat"], [[x, y], dim]),
            (["add_", "mul_"], [x, other]),
            (["copy_"], [x, y]),
            (["fill_"], [x, abs(number)]),
            (["hook"], [x, dice.choice([2.0, -0.5])]),
        ]
        functions, arguments = dice.choice(steps)
        return dice.choice(functions), arguments

    def attempt(self, function: str, arguments: list[Any]) -> None:
        def resolved(value: Any, named: Callable[[int], Any]) -> Any:
            if isinstance(value, list):
                return [resolved(item, named) for item in value]
            return named(value.number) if isinstance(value, Name) else value

        values = resolved(arguments, self.tensors.__getitem__)
        call = FUNCTIONS.get(function) or getattr(torch.Tensor, function)
        try:
            if function.endswith("_") and not self.may_change(call, *values):
                return
            if function == "hook" and values[0]._is_view():
                if values[0]._version > 0:
                    return
                self.hooked_views.append(values[0])
            result = call(*values)
        except (RuntimeError, IndexError, TypeError):
            return
        is_refused_by_wick = function == "relu" and not result.is_floating_point()
        if is_refused_by_wick or result.numel() == 0 or result.dim() > 5 or not is_exact(result):
            return
        contiguous = function in MADE_CONTIGUOUS
        self.tensors.append(result.contiguous() if contiguous else result)
        encoded = dict(enumerate(resolved(arguments, lambda number: {"tensor": str(number)})))
        self.steps.append({"function": function, "arguments": encoded, "contiguous": contiguous})

    def may_change(self, call: Callable[..., torch.Tensor], target: torch.Tensor, source: Any) -> bool:
        """PyTorch's result is undefined where the operands overlap, and it can crash at a hook on a view
        whose memory was changed."""
        if 0 in target.stride() or (isinstance(source, torch.Tensor) and share_memory(source, target)):
            return False
        if any(share_memory(view, target) for view in self.hooked_views):
            return False
        return is_exact(call(target.clone(), source))

    def gradients(self) -> list[torch.Tensor | None] | None:
        """As run_backward() in tests/pytorch/main.cpp takes them, or None if a saved tensor was changed."""
        losses = [
            (tensor * (torch.arange(tensor.numel()) + 2 * number).cos().view(tensor.shape)).sum()
            for number, tensor in enumerate(self.tensors)
            if tensor.requires_grad
        ]
        try:
            torch.autograd.backward(losses)
        except RuntimeError:
            return None
        return [self.tensors[number].grad for number, given in enumerate(self.inputs) if given.requires_grad]


def is_exact(tensor: torch.Tensor) -> bool:
    quarters = 4 * tensor.detach().double()
    return bool(((quarters == quarters.round()) & (quarters.abs() <= 4 * LARGEST)).all())


def share_memory(first: torch.Tensor, second: torch.Tensor) -> bool:
    return bool(first.untyped_storage().data_ptr() == second.untyped_storage().data_ptr())


def is_ambiguous(program: Program, answer: calls.Answer, number: int) -> bool:
    """Whether a result's order in memory may hang on the meaningless stride of a dimension of size 1.

    That takes a broadcast operand, to which the two frameworks have given different ones.
    """
    arguments = program.steps[number - len(program.inputs)]["arguments"].values()
    operands = [int(each["tensor"]) for each in arguments if isinstance(each, dict)]
    return len(operands) > 1 and any(
        program.tensors[each].shape != program.tensors[number].shape
        and answer.outputs[2 * each + 1].tolist() != list(program.tensors[each].stride())
        for each in operands
    )


def differences(program: Program, answer: calls.Answer) -> Iterator[str]:
    gradients = program.gradients()
    if answer.error is not None:
        # The two don't save quite the same tensors for backward.
        if "was changed in place after it was used" not in answer.error:
            yield answer.error
        return
    results = zip(program.tensors, answer.outputs[::2], answer.outputs[1::2], strict=True)
    for number, (wanted, got, strides) in enumerate(results):
        if got.dtype != wanted.dtype or not torch.equal(got, wanted):
            yield f"tensor {number} is {got}, not {wanted}"
        elif any(size > 1 and a != b for size, a, b in zip(got.shape, strides, wanted.stride(), strict=True)):
            if is_ambiguous(program, answer, number):
                return
            yield f"tensor {number} has the strides {strides.tolist()}, not {wanted.stride()}"
    is_narrow = any(tensor.element_size() == 2 for tensor in program.tensors)
    for wanted_gradient, gradient in zip(gradients or [], answer.gradients, strict=gradients is not None):
        assert wanted_gradient is not None
        bound = (0.03 if is_narrow else 1e-5) * (4 + wanted_gradient.abs().max())
        if gradient is None or not (gradient - wanted_gradient).abs().max() <= bound:
            yield f"a gradient is {gradient}, not {wanted_gradient}"


def answered(seeds: range, bin_folder: Path, device: str) -> Iterator[tuple[int, Program, calls.Answer]]:
    for start in range(0, len(seeds), PROGRAMS_A_FILE):
        some = seeds[start : start + PROGRAMS_A_FILE]
        programs = [Program(seed) for seed in some]
        asked = [calls.Call("program", [program.inputs, json.dumps(program.steps)]) for program in programs]
        yield from zip(some, programs, calls.run(bin_folder, asked, {"device": device}), strict=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--bin", type=Path, required=True, help="the folder with wick-pytorch-runner")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--count", type=int, default=500, help="how many programs to run")
    parser.add_argument("--first", type=int, default=0, help="the first one's seed")
    args = parser.parse_args()
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", "where received a uint8 condition")

    wrong = refused = 0
    for seed, program, answer in answered(range(args.first, args.first + args.count), args.bin, args.device):
        refused += answer.error is not None
        if (difference := next(differences(program, answer), None)) is None:
            continue
        wrong += 1
        print(f"Program {seed}: {difference}")
        for number, tensor in enumerate(program.inputs):
            print(f"  {number} = {tensor.dtype} {list(tensor.shape)}")
        for number, step in enumerate(program.steps, len(program.inputs)):
            print(f"  {number} = {step['function']}{list(step['arguments'].values())}")
    print(
        f"Of {args.count} programs, {wrong} differ from PyTorch {torch.__version__}. wick refused {refused}."
    )
    sys.exit(1 if wrong > 0 or refused > args.count // 10 else 0)


if __name__ == "__main__":
    main()
