"""Finds out what a node of Dynamo's graph does, by running it on fake tensors.

PyTorch has many spellings of each operation. Below autograd and autocast they all arrive as ATen's operators,
whose schemas name the arguments and tell which of them change.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, fx
from torch._dispatch.python import enable_python_dispatcher
from torch._prims_common import suggest_memory_format
from torch.utils._python_dispatch import TorchDispatchMode

from wick import _core
from wick.backend.operations import (
    Operation,
    evaluated,
    is_plain,
    memory_of,
    name_of,
    tensors_in,
    type_of,
)

# The functions of these modules do nothing but call operators. Any other may have a backward of its own.
PLAIN_MODULES = {"_operator", "math", "torch", "torch._tensor", "torch.functional", "torch.nn.functional"}
PLAIN_MODULES |= {"torch._C._nn", "torch._C._linalg", "torch._C._special", "torch._ops.aten"}
PLAIN_ATTRIBUTES = {"T", "mT", "shape"}
# These change a tensor's place in the graph or in memory, which no operator shows.
HIDDEN_CHANGES = {"requires_grad_", "detach_", "share_memory_"}
STATISTICS = ("running_mean", "running_var")


@dataclass
class Trace:
    result: Any = None
    operations: list[Operation] = field(default_factory=list)
    changed: list[Tensor] = field(default_factory=list)  # In place.
    statistics: list[Tensor] = field(default_factory=list)  # The running ones that a norm updates.
    refusal: str | None = None  # Why wick can't run it.


class UntraceableError(Exception):
    pass


def function_name(node: fx.Node) -> str:
    if node.target is getattr:
        return str(node.args[1])
    return node.target if isinstance(node.target, str) else getattr(node.target, "__name__", node.name)


def is_plain_call(node: fx.Node) -> bool:
    if function_name(node) in HIDDEN_CHANGES:
        return False
    if node.target is getattr:
        return node.args[1] in PLAIN_ATTRIBUTES
    module = getattr(node.target, "__module__", None)
    return bool(node.op == "call_method" or (node.op == "call_function" and module in PLAIN_MODULES))


class Tracer(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.trace = Trace()

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if operator.namespace == "prim":
            return operator(*args, **kwargs)
        if operator.namespace != "aten" or torch.Tag.inplace_view in operator.tags:
            raise UntraceableError
        name = name_of(operator)
        if not _core.has_operator(name) and torch._C._dispatch_has_kernel_for_dispatch_key(
            operator.name(), torch._C.DispatchKey.CompositeImplicitAutograd
        ):
            with self:
                return operator.decompose(*args, **kwargs)

        declared = operator._schema.arguments
        arguments = {each.name: each.default_value for each in declared}
        arguments |= dict(zip(arguments, args, strict=False)) | kwargs
        if name in ("dropout", "feature_dropout") and not (arguments["train"] and arguments["p"] != 0):
            return args[0]  # So does PyTorch, but for fake tensors it makes a copy.
        results = operator(*args, **kwargs)
        if name.startswith("upsample_") or (name == "roll" and arguments["dims"]):
            # For fake tensors, these give other strides than they do for real ones.
            results = results.contiguous(memory_format=suggest_memory_format(args[0]))
        if tensors_in(results):
            self.add(operator, arguments, results)
        elif operator._schema.is_mutable or torch.Tag.data_dependent_output in operator.tags:
            raise UntraceableError
        return results

    def add(self, operator: Any, arguments: dict[str, Any], results: Any) -> None:
        for declared in operator._schema.arguments:
            if declared.alias_info is not None and declared.alias_info.is_write:
                self.trace.changed += tensors_in(arguments[declared.name])
        if arguments.get("training") or arguments.get("use_input_stats"):
            self.trace.statistics += tensors_in([arguments.get(name) for name in STATISTICS])
        operation = Operation(operator, arguments, results)
        self.trace.operations.append(operation)
        try:
            operation.check()
        except _core.Error as error:
            self.trace.refusal = self.trace.refusal or f"aten::{operation.name}: {error}"


@contextlib.contextmanager
def tracing_modes(fake_mode: Any) -> Iterator[None]:
    # A conversion that autocast took from its cache wouldn't be seen.
    caches = torch.is_autocast_cache_enabled()
    torch.set_autocast_cache_enabled(False)
    try:
        with (
            fake_mode,
            fake_mode.shape_env.ignore_fresh_unbacked_symbols(),
            enable_python_dispatcher(),
            torch._C._AutoDispatchBelowADInplaceOrView(),
        ):
            yield
    finally:
        torch.set_autocast_cache_enabled(caches)


def example_types(value: Any) -> Any:
    return evaluated([type_of(tensor) for tensor in tensors_in(value)], lambda number: number.example)


def trace_node(node: fx.Node, values: dict[fx.Node, Any]) -> Trace | None:
    """`values` has the earlier nodes' fake results. Gives None if there is no telling what the node does."""
    example = node.meta.get("example_value")
    args, kwargs = fx.map_arg((node.args, node.kwargs), values.__getitem__)
    inputs, expected = tensors_in((args, kwargs)), tensors_in(example)
    if not is_plain_call(node) or not expected or not all(map(is_plain, inputs + expected)):
        return None
    if any(None in shape for shape, _ in example_types(inputs + expected)):
        return None  # A size depends on a tensor's values.
    tracer = Tracer()
    try:
        with tracing_modes(expected[0].fake_mode), tracer:
            if node.op == "call_method":
                result = getattr(args[0], node.target)(*args[1:], **kwargs)
            else:
                result = node.target(*args, **kwargs)
    except Exception:  # Dynamo has run it already, so the fault isn't the model's, and PyTorch can run it.
        return None
    if example_types(result) != example_types(example):
        return None
    trace = tracer.trace
    trace.result = result
    trace.refusal = trace.refusal or unsupported_sharing(trace, inputs)
    return trace


def unsupported_sharing(trace: Trace, inputs: list[Tensor]) -> str | None:
    """wick replaces a tensor that changes with a new one, and each result that it hands over stands alone."""
    known = {id(tensor): tensor for tensor in inputs}
    for operation in trace.operations:
        if any(id(tensor) not in known for tensor in operation.inputs):
            return "it makes a tensor of its own"
        known |= {id(tensor): tensor for tensor in operation.results}
    for changed in trace.changed:
        if sum(memory_of(tensor) == memory_of(changed) for tensor in known.values()) > 1:
            return "it changes a view in place"
    results = tensors_in(trace.result)
    if any(id(tensor) not in known for tensor in results):
        return "it makes a tensor of its own"
    new = set(map(memory_of, results)) - set(map(memory_of, inputs))
    return "its results share memory" if 0 < len(new) < len(results) else None
