"""Runs the cases of a test program's operation tables in PyTorch, in float64. See operations.h."""

import math
import subprocess
import sys
from dataclasses import dataclass

import torch

from tests.support.results import seeded

GRADIENT_SEED = 100
DIGEST_SEED = 200


@dataclass
class Input:
    shape: list
    role: str = "constant"
    low: float = -2
    high: float = 2
    first: tuple = ()
    whole: bool = False

    def tensor(self, seed):
        values = seeded(self.shape, seed, self.low, self.high).double()
        values = values.floor() if self.whole else (values * 16 + 0.5).floor() / 16
        values.view(-1)[: len(self.first)] = torch.tensor(self.first)
        return values.long() if self.whole else values.requires_grad_(self.role == "variable")


def digest(tensors):
    values = torch.cat([torch.zeros(0), *(tensor.detach().double().flatten() for tensor in tensors)]).double()
    return values.nan_to_num(1000, 2000, -2000) @ seeded(values.shape, DIGEST_SEED).double()


def run_case(inputs, expression, names):
    """The digests of the forward and the backward pass."""
    x = [given and given.tensor(seed) for seed, given in enumerate(inputs)]
    output = eval(expression, {**names, "x": x})
    if output.requires_grad:
        output.backward(Input(output.shape).tensor(GRADIENT_SEED).to(output.dtype))

    def having(role):
        return [tensor for given, tensor in zip(inputs, x, strict=True) if given and given.role == role]

    gradients = [torch.zeros_like(leaf) if leaf.grad is None else leaf.grad for leaf in having("variable")]
    return [digest([output, torch.tensor(output.shape), *having("changed")]), digest(gradients)]


def operation_results(**functions):
    """Results by key, for the test program that the command line names. Its cases may call `functions`."""
    if len(sys.argv) != 2:
        sys.exit("name the folder's test program, such as build/bin/wick-test-core")
    listing = subprocess.run(
        [sys.argv[1], "[describe]"], check=True, stdout=subprocess.PIPE, text=True
    ).stdout
    names = {
        "torch": torch,
        "F": torch.nn.functional,
        "Input": Input,
        "nan": math.nan,
        "inf": math.inf,
        **functions,
    }
    cases = [line.split("\t")[1:] for line in listing.splitlines() if line.startswith("case\t")]
    return {key: run_case(eval(inputs, names), expression, names) for key, inputs, expression in cases}
