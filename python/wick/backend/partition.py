"""Rewrites Dynamo's graph, so that each run of nodes that wick can compute is one call of a segment.

The other nodes stay as they are. One that has nothing to do with the open segment moves ahead of it, and any
other ends it. A segment hands over only tensors that share no memory, with the strides that PyTorch would
have given them. PyTorch takes again any view that is needed outside, so aliases are those of eager code.
"""

import contextlib
import operator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, fx
from torch.utils._pytree import tree_leaves, tree_map_only

from wick.backend.operations import (
    SYMBOLIC_TYPES,
    Operation,
    Symbolic,
    captured,
    is_plain,
    memory_of,
    symbols_in,
    tensors_in,
)
from wick.backend.report import Explanation
from wick.backend.segment import Segment, StandIn
from wick.backend.tracing import Trace, function_name, is_plain_call, trace_node

# These look at their first argument's sizes and dtype, and not at its values.
READS_ONLY_TYPE = {"size", "shape", "numel", "stride", "new_empty", "new_zeros", "new_ones", "new_full"}
READS_ONLY_TYPE |= {"empty_like", "zeros_like", "ones_like", "full_like", "rand_like", "randn_like"}
# These return nothing, and change nothing that a segment could notice.
HARMLESS = {"_log_api_usage_once", "_assert_scalar", "_check"}
# In a later call, a graph's inputs may be views of each other. So this stands for the memory of them all.
ANY_INPUT = 0


@dataclass
class OpenSegment:
    """Tensors are fake, and are found by their ids."""

    nodes: list[fx.Node] = field(default_factory=list)
    operations: list[Operation] = field(default_factory=list)
    inputs: dict[int, tuple[Tensor, fx.Node]] = field(default_factory=dict)
    roots: set[int] = field(default_factory=set)  # The results that are new or changed, and so no mere views.
    # These three hold memory.
    makes: set[int] = field(default_factory=set)
    reads: set[int] = field(default_factory=set)
    writes: set[int] = field(default_factory=set)


class Partitioner:
    def __init__(self, module: fx.GraphModule, freezes: bool, explanation: Explanation) -> None:
        self.module, self.freezes, self.explanation = module, freezes, explanation
        self.graph = fx.Graph()
        self.places = {node: place for place, node in enumerate(module.graph.nodes)}
        self.values: dict[fx.Node, Any] = {}  # Each old node's fake result.
        self.copies: dict[fx.Node, Any] = {}  # What stands for an old node in the new graph.
        self.symbols: dict[Any, tuple[fx.Node, int | None]] = {}  # The node, or its size, that gives each.
        self.private: set[int] = set()  # Memory that no input can share.
        self.open = OpenSegment()

    def run(self) -> fx.GraphModule:
        with contextlib.ExitStack() as restore:
            for node in self.module.graph.nodes:
                self.add(node)
                # Later nodes are traced with the conversions that autocast will add.
                if node.target is torch.amp._enter_autocast:
                    self.values[node] = contextlib.ExitStack()
                    restore.enter_context(self.values[node]).enter_context(torch.autocast(*node.args))
                elif node.target is torch.amp._exit_autocast and self.values[node.args[0]] is not None:
                    self.values[node.args[0]].close()
        return fx.GraphModule(self.module, self.graph)

    def add(self, node: fx.Node) -> None:
        trace = trace_node(node, self.values)
        self.values[node] = node.meta.get("example_value") if trace is None else trace.result
        inputs = tensors_in([self.values[each] for each in node.all_input_nodes])
        if node.op in ("placeholder", "get_attr"):
            self.copy(node)
        elif self.can_use_stand_in(node):
            self.copy_with_stand_in(node)
        elif trace is not None:
            self.add_traced(node, trace, inputs)
        elif self.computes_number(node, inputs) or function_name(node) in HARMLESS:
            self.leave_to_pytorch(node, inputs, Trace())
        else:
            self.close(node)
            self.private.clear()
            self.copy(node)
            if node.op != "output" and (inputs or tensors_in(self.values[node])):
                self.explanation.add(node, "wick can't see what it does")
        self.note_symbols(node)

    def add_traced(self, node: fx.Node, trace: Trace, inputs: list[Tensor]) -> None:
        results = tensors_in(trace.result)
        self.private |= set(map(memory_of, results)) - set(map(memory_of, inputs))
        # Masks, counters and the like gain nothing in wick, unless they follow from its results.
        has_work = trace.operations and any(tensor.is_floating_point() for tensor in results)
        if not has_work and all(each in self.copies for each in node.all_input_nodes):
            self.leave_to_pytorch(node, inputs, trace)
        elif refusal := trace.refusal or self.refusal(node, trace, inputs):
            self.explanation.add(node, refusal)
            self.leave_to_pytorch(node, inputs, trace)
        else:
            self.give_to_wick(node, trace, inputs)

    def computes_number(self, node: fx.Node, inputs: list[Tensor]) -> bool:
        is_number = isinstance(self.values[node], (int, float, tuple, *SYMBOLIC_TYPES))
        if not is_number or not is_plain_call(node) or tensors_in(self.values[node]):
            return False
        return not inputs or (
            function_name(node) in {"item", *READS_ONLY_TYPE} and all(map(is_plain, inputs))
        )

    def refusal(self, node: fx.Node, trace: Trace, inputs: list[Tensor]) -> str | None:
        """Why a node whose operations wick has can't join a segment here."""
        if any(not operation.symbols() <= self.symbols.keys() for operation in trace.operations):
            return "a size or a number is unknown until it runs"
        outside = [self.values[each] for each in node.all_input_nodes if each in self.copies]
        if any(tensors_in(value) and not isinstance(value, Tensor) for value in outside):
            return "it takes a list that PyTorch has made"
        if not set(map(id, trace.statistics)) <= set(map(id, outside)):
            return "its running statistics are computed"
        for tensor in trace.changed:
            if any(tensor is each for each in inputs) and not self.can_replace(tensor, node):
                return "it changes a tensor in place that PyTorch holds, or whose memory is shared"
        return None

    def can_replace(self, tensor: Tensor, changer: fx.Node) -> bool:
        """Whether no one could tell if a change in place made a new tensor instead."""
        own, whole = captured([tensor.numel() * tensor.element_size(), tensor.untyped_storage().nbytes()])
        if id(tensor) not in self.open.roots and (memory_of(tensor) not in self.open.makes or own != whole):
            return False
        return not any(
            other is not tensor and memory_of(other) == memory_of(tensor)
            for node in self.open.nodes
            if self.is_used_from(node, self.places[changer] + 1)
            for other in tensors_in(self.values[node])
        )

    def is_used_from(self, node: fx.Node, place: int) -> bool:
        return any(self.places[user] >= place for user in node.users)

    def memory_behind(self, tensors: list[Tensor]) -> set[int]:
        memory = set(map(memory_of, tensors))
        return memory if memory <= self.private else memory | {ANY_INPUT}

    def give_to_wick(self, node: fx.Node, trace: Trace, inputs: list[Tensor]) -> None:
        # In wick a copy may be a view, which must not see the statistics change.
        if self.open.reads & set(map(memory_of, trace.statistics)):
            self.close(node)
        segment = self.open
        for each in node.all_input_nodes:
            if each in self.copies and isinstance(self.values[each], Tensor):
                segment.inputs.setdefault(id(self.values[each]), (self.values[each], self.copies[each]))
        segment.nodes.append(node)
        segment.operations += trace.operations
        segment.reads |= self.memory_behind(inputs)
        segment.writes |= set(map(memory_of, trace.statistics))
        segment.roots |= set(map(id, trace.changed))
        for result in tensors_in(trace.result):
            if memory_of(result) not in map(memory_of, inputs):
                segment.roots.add(id(result))
                segment.makes.add(memory_of(result))

    def leave_to_pytorch(self, node: fx.Node, inputs: list[Tensor], trace: Trace) -> None:
        # BatchNorm's counters are taken to be no views of other inputs, or each would end a segment.
        shared = [each for each in trace.changed if each.dim() > 0 or each.dtype != torch.int64]
        writes = set(map(memory_of, trace.changed + trace.statistics)) | self.memory_behind(shared)
        if writes & self.open.reads or set(map(memory_of, inputs)) & (self.open.makes | self.open.writes):
            self.close(node)
        self.copy(node)

    def copy(self, node: fx.Node) -> Any:
        """Puts a node in the new graph, after any of the open segment's views that it needs."""
        if node not in self.copies:
            self.copies[node] = self.graph.node_copy(node, self.copy)
        return self.copies[node]

    def note_symbols(self, node: fx.Node) -> None:
        value = self.values[node]
        if node.op == "placeholder" and isinstance(value, Tensor) and is_plain(value):
            numbers: list[tuple[int | None, Any]] = list(enumerate(captured(value.shape)))
        else:
            numbers = [(None, captured(value))] if type(value) in SYMBOLIC_TYPES else []
        for dim, number in numbers:
            if isinstance(number, Symbolic) and number.expression.is_Symbol:
                self.symbols.setdefault(number.expression, (self.copies[node], dim))

    def symbol_nodes(self, symbols: list[Any]) -> tuple[fx.Node, ...]:
        sources = [self.symbols[symbol] for symbol in symbols]
        return tuple(
            node if dim is None else self.graph.call_method("size", (node, dim)) for node, dim in sources
        )

    def can_use_stand_in(self, node: fx.Node) -> bool:
        if function_name(node) not in READS_ONLY_TYPE or not is_plain_call(node) or not node.args:
            return False
        first, *others = tree_leaves((node.args, node.kwargs))
        if not isinstance(first, fx.Node) or first in self.copies:
            return False
        if any(isinstance(each, fx.Node) and each not in self.copies for each in others):
            return False
        tensor = self.values[first]
        return symbols_in(captured([tensor.shape, tensor.stride()])) <= self.symbols.keys()

    def copy_with_stand_in(self, node: fx.Node) -> None:
        stand_in = StandIn(self.values[node.args[0]])
        empty = self.graph.call_function(stand_in.make, (self.symbol_nodes(stand_in.symbols),))
        self.copies[node] = self.graph.node_copy(node, lambda each: self.copies.get(each, empty))
        self.private |= set(map(memory_of, tensors_in(self.values[node])))

    def close(self, following: fx.Node) -> None:
        """Ends the open segment, and makes those of its results available that the following nodes need."""
        ended, self.open = self.open, OpenSegment()
        call = self.graph.call_function(Segment.run)
        outputs: dict[int, tuple[Tensor, fx.Node]] = {}

        def output_for(tensor: Tensor) -> fx.Node:
            if id(tensor) not in outputs:
                outputs[id(tensor)] = tensor, self.graph.call_function(operator.getitem, (call, len(outputs)))
            return outputs[id(tensor)][1]

        def provide(node: fx.Node) -> Any:
            if node in self.copies:
                return self.copies[node]
            if all(id(tensor) in ended.roots for tensor in tensors_in(self.values[node])):
                self.copies[node] = tree_map_only(Tensor, output_for, self.values[node])
            else:
                self.copies[node] = self.graph.node_copy(node, provide)
            return self.copies[node]

        for node in ended.nodes:
            if self.is_used_from(node, self.places[following]):
                provide(node)
        if not outputs and not ended.writes:
            self.graph.erase_node(call)
            return
        read = {id(tensor) for operation in ended.operations for tensor in operation.inputs}
        inputs = [pair for key, pair in ended.inputs.items() if key in read]
        nodes = [node for _, node in inputs]
        segment = Segment(
            ended.operations,
            [tensor for tensor, _ in inputs],
            [tensor for tensor, _ in outputs.values()],
            [
                place
                for place, node in enumerate(nodes)
                if self.freezes and not ended.writes and is_weight(node)
            ],
        )
        with self.graph.inserting_before(call):
            call.target, call.args = segment.run, (self.symbol_nodes(segment.symbols), *nodes)
        self.explanation.segments += 1
        self.explanation.in_wick.update(operation.name for operation in ended.operations)


def is_weight(node: fx.Node) -> bool:
    """Whether a node is an input that is a module's parameter or buffer."""
    return node.op == "placeholder" and (
        isinstance(node.meta.get("example_value"), torch.nn.Parameter)
        or "_dynamo_static_input_type" in node.meta.get("tensor_dict", {})
    )
