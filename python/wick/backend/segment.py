"""What a rewritten graph calls while the model runs."""

import functools
from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from wick import _core
from wick.backend.gradients import Outcome, for_pytorch, for_wick, run_recorded
from wick.backend.operations import Evaluator, Operation, Symbolic, captured, evaluated, symbols_in

# A segment keeps the programs of this many sets of sizes. Making another takes milliseconds.
MOST_PROGRAMS = 128

Numbers = tuple[int | float, ...]


def evaluator(symbols: list[Any], numbers: Numbers) -> Evaluator:
    values = dict(zip(symbols, numbers, strict=True))

    @functools.cache
    def evaluate(number: Symbolic) -> Any:
        return number.kind(number.expression.xreplace(values))

    return evaluate


class StandIn:
    """Makes a tensor without values, for PyTorch's code that wants only the sizes of one inside a segment."""

    def __init__(self, tensor: Tensor) -> None:
        layout = captured([tensor.shape, tensor.stride()])
        self.dtype, self.symbols = tensor.dtype, list(symbols_in(layout))
        self.layout_for = functools.lru_cache(MOST_PROGRAMS)(
            lambda numbers: evaluated(layout, evaluator(self.symbols, numbers))
        )

    def make(self, numbers: Numbers) -> Tensor:
        return torch.empty_strided(*self.layout_for(numbers), dtype=self.dtype, device="cpu")


class FrozenCopy:
    """Copies of weights, with filters in the order that wick's convolutions read."""

    def __init__(self, weights: list[Tensor]) -> None:
        self.state = self.state_of(weights)
        formats = [torch.channels_last if each.dim() == 4 else torch.contiguous_format for each in weights]
        self.tensors = [
            _core.Tensor(weight.detach().clone(memory_format=order))
            for weight, order in zip(weights, formats, strict=True)
        ]
        self.packed = _core.FrozenWeights(self.tensors)

    @staticmethod
    def state_of(weights: list[Tensor]) -> list[tuple[int, int]]:
        return [(each.data_ptr(), each._version) for each in weights]


class Segment:
    """Operations that wick runs in one call. `frozen` has the places of the inputs that are constant."""

    def __init__(
        self, operations: list[Operation], inputs: list[Tensor], outputs: list[Tensor], frozen: list[int]
    ) -> None:
        self.operations, self.inputs, self.outputs, self.frozen = operations, inputs, outputs, frozen
        self.strides = [captured(output.stride()) for output in outputs]
        self.symbols = list(symbols_in(self.strides).union(*(each.symbols() for each in operations)))
        self.draws = any(operation.draws for operation in operations)
        self.program_for = functools.lru_cache(MOST_PROGRAMS)(self.make_program)
        # Modules of one class share their graph, so each has its copy under its first weight.
        self.frozen_copies = WeakIdKeyDictionary()

    def make_program(self, numbers: Numbers) -> _core.Program:
        evaluate = evaluator(self.symbols, numbers)
        places = {id(tensor): place for place, tensor in enumerate(self.inputs)}
        steps, count = [], len(self.inputs)
        for operation in self.operations:
            steps.append(operation.step(places, evaluate))
            places |= {id(result): place for place, result in enumerate(operation.results, count)}
            count += len(operation.results)
        outputs = [places[id(output)] for output in self.outputs]
        return _core.Program(len(self.inputs), steps, outputs, evaluated(self.strides, evaluate))

    def run(self, numbers: Numbers, *inputs: Tensor) -> Any:
        """`numbers` are the values of its symbols."""
        program, threads = self.program_for(numbers), torch.get_num_threads()
        # PyTorch's generator decides dropout's masks, so it can be seeded and restored as usual.
        seed = int(torch.randint(2**62, (), device="cpu")) if self.draws else 0
        if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in inputs):

            def forward(wanted: list[bool]) -> Outcome:
                shared = [tensor.detach() for tensor in inputs]
                results, recording = program.run(for_wick(shared), wanted, seed, None, threads)
                return Outcome(results, recording, list(zip(inputs, shared, strict=True)))

            return run_recorded(forward, inputs)

        weights = [inputs[place] for place in self.frozen]
        # A tensor that was made in inference mode has no version, which would show a change.
        if not weights or any(map(Tensor.is_inference, weights)):
            return for_pytorch(program.run(for_wick(inputs), [], seed, None, threads)[0])
        copy = self.frozen_copy(weights)
        copies = dict(zip(self.frozen, copy.tensors, strict=True))
        others = for_wick([None if place in copies else tensor for place, tensor in enumerate(inputs)])
        arrays = [copies.get(place, other) for place, other in enumerate(others)]
        return for_pytorch(program.run(arrays, [], seed, copy.packed, threads)[0])

    def frozen_copy(self, weights: list[Tensor]) -> FrozenCopy:
        copy: FrozenCopy | None = self.frozen_copies.get(weights[0])
        if copy is None or copy.state != FrozenCopy.state_of(weights):
            copy = self.frozen_copies[weights[0]] = FrozenCopy(weights)
        return copy
