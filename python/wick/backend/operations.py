"""A call of one of ATen's operators on fake tensors, and the step that wick runs for it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch._subclasses import FakeTensor
from torch.utils._pytree import tree_leaves

from wick import _core

SYMBOLIC_TYPES = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}


@dataclass(frozen=True)
class Symbolic:
    """A number that may differ from one call to the next, as a SymPy expression of the graph's symbols."""

    expression: Any
    kind: type
    example: Any = field(compare=False)


Evaluator = Callable[[Symbolic], Any]


def captured(value: Any) -> Any:
    """A constant in plain types. Unlike PyTorch's symbolic numbers, they add no guards when compared."""
    if isinstance(value, list | tuple):
        return [captured(each) for each in value]
    if (kind := SYMBOLIC_TYPES.get(type(value))) is not None:
        expression = value.node.expr
        return Symbolic(expression, kind, value.node.hint) if expression.free_symbols else kind(expression)
    return value if isinstance(value, int | float | str) else str(value)


def evaluated(value: Any, evaluate: Evaluator) -> Any:
    if isinstance(value, list):
        return [evaluated(each, evaluate) for each in value]
    return evaluate(value) if isinstance(value, Symbolic) else value


def symbols_in(value: Any) -> set[Any]:
    if isinstance(value, list):
        return set().union(*map(symbols_in, value))
    return set(value.expression.free_symbols) if isinstance(value, Symbolic) else set()


def example_of(number: Symbolic) -> Any:
    if number.example is None:
        raise _core.Error("a size or a number depends on a tensor's values")
    return number.example


def tensors_in(value: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, Tensor)]


def memory_of(tensor: Tensor) -> int:
    """A number that is the same for a tensor and its views, as long as one of them lives."""
    return int(tensor.untyped_storage()._cdata)


def is_plain(tensor: Tensor) -> bool:
    return type(tensor) is FakeTensor and tensor.layout == torch.strided and not tensor.is_nested


def type_of(tensor: Tensor) -> list[Any]:
    return [captured(tensor.shape), str(tensor.dtype).removeprefix("torch.")]


class Operation:
    """The tensors are fake. The result of an operation in place is the tensor that it changes."""

    def __init__(self, operator: Any, arguments: dict[str, Any], results: Any) -> None:
        self.name = name_of(operator)
        self.results = tensors_in(results)
        self.result_types = [type_of(result) for result in self.results]
        self.constants: dict[str, Any] = {}
        self.tensors: dict[str, list[Tensor | None]] = {}
        self.given: list[str] = []
        for declared in operator._schema.arguments:
            name, value = declared.name, arguments[declared.name]
            if value is None:
                continue
            if tensors_in(value):
                self.tensors[name] = [value] if isinstance(value, Tensor) else list(value)
            else:
                self.constants[name] = captured(value)
            if name in self.tensors or self.constants[name] != declared.default_value:
                self.given.append(name)
        self.inputs = tensors_in(self.tensors)

    @property
    def draws(self) -> bool:
        return self.name.endswith("dropout") or self.constants.get("dropout_p", 0) != 0

    def symbols(self) -> set[Any]:
        return symbols_in([*self.constants.values(), self.result_types])

    def step(self, numbers: dict[int, int], evaluate: Evaluator) -> _core.Step:
        """`numbers` has each tensor's place among the program's values, under the tensor's id."""
        return _core.Step(
            self.name,
            {name: evaluated(value, evaluate) for name, value in self.constants.items()},
            {
                name: [-1 if tensor is None else numbers[id(tensor)] for tensor in tensors]
                for name, tensors in self.tensors.items()
            },
            self.given,
            evaluated(self.result_types, evaluate),
        )

    def check(self) -> None:
        """Raises a wick.Error with the reason, if wick can't run it."""
        for tensor in (*self.inputs, *self.results):
            if tensor.device.type != "cpu":
                raise _core.Error(f"its tensors are on {tensor.device.type}")
            if tensor.is_neg():
                raise _core.Error("a tensor is a negated view")
            if 0 in evaluated(captured(tensor.shape), example_of):
                raise _core.Error("a tensor is empty")
        numbers = {id(tensor): number for number, tensor in enumerate(self.inputs)}
        self.step(numbers, example_of).check(evaluated([type_of(each) for each in self.inputs], example_of))


def name_of(operator: Any) -> str:
    """The name under which wick has an operator, all its overloads, and its form that works in place."""
    return str(operator._schema.name.removeprefix("aten::").removesuffix("_"))
