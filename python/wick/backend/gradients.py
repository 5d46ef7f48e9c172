"""Makes a graph that wick's autograd has recorded one node of PyTorch's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack, to_dlpack

from wick import _core


def for_wick(tensors: Sequence[Tensor | None]) -> list[Any]:
    return [None if tensor is None else to_dlpack(tensor) for tensor in tensors]


def for_pytorch(tensors: list[_core.Tensor | None]) -> tuple[Tensor | None, ...]:
    return tuple(None if tensor is None else from_dlpack(tensor.__dlpack__()) for tensor in tensors)


@dataclass
class Outcome:
    results: list[_core.Tensor | None]
    recording: _core.Recording | None
    # For each of the recording's leaves: PyTorch's tensor, and a detached alias that keeps its memory.
    leaves: list[tuple[Tensor | None, Tensor | None]]


Forward = Callable[[list[bool]], Outcome]


def run_recorded(forward: Forward, inputs: Sequence[Tensor | None]) -> Any:
    """Tells `forward` which inputs need gradients, and returns its results as a part of PyTorch's graph."""
    return WickFunction.apply(forward, list(map(link_to, inputs)), *inputs)


def link_to(tensor: Tensor | None) -> Tensor | None:
    """A way for second derivatives to reach an input's place in the graph.

    The input itself could later be changed in place. It would then lead to the node that holds it, and
    neither would ever be freed.
    """
    if tensor is None or not tensor.requires_grad:
        return None
    return tensor if tensor.is_leaf else torch.ops.aten._unsafe_view.default(tensor, tensor.shape)


class WickFunction(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, forward: Forward, links: list[Tensor | None], *inputs: Tensor | None) -> Any:
        outcome = forward(list(context.needs_input_grad[2:]))
        results, recording = for_pytorch(outcome.results), outcome.recording
        differentiable = recording.differentiable() if recording else [False] * len(results)
        context.mark_non_differentiable(
            *(each for each, has in zip(results, differentiable, strict=True) if each is not None and not has)
        )
        if recording is None:
            return results
        context.set_materialize_grads(False)
        context.recording, context.links = recording, links
        read = [
            pair if is_read else (None, None)
            for pair, is_read in zip(outcome.leaves, recording.reads(), strict=True)
        ]
        # PyTorch then refuses a backward after one of them has been changed in place.
        context.save_for_backward(*(tensor for tensor, _ in read))
        context.aliases = [alias for _, alias in read]
        context.addresses = addresses_of(context.aliases)
        return results

    @staticmethod
    @torch.compiler.disable  # type: ignore[misc]
    def backward(context: Any, *gradients: Tensor | None) -> Any:
        saved, recording, threads = context.saved_tensors, context.recording, torch.get_num_threads()
        if addresses_of(context.aliases) != context.addresses:
            raise _core.Error(
                "the memory of a tensor that backward needs has been freed or moved since forward, as "
                "sharding does with parameters; keep it until backward"
            )
        retains = torch._C._autograd._get_current_graph_task_keep_graph()
        if torch.is_grad_enabled():

            def record_backward(wanted: list[bool]) -> Outcome:
                aliases = [None if each is None else each.detach() for each in gradients]
                results, second = recording.record_backward(for_wick(aliases), wanted[len(saved) :], threads)
                leaves = zip((*saved, *gradients), (*context.aliases, *aliases), strict=True)
                return Outcome(results, second, list(leaves))

            results = run_recorded(record_backward, [*context.links, *gradients])
        else:
            results = for_pytorch(recording.backward(for_wick(gradients), retains, threads)[0])
        if not retains:
            context.recording = context.links = context.aliases = None
        return None, None, *results


def addresses_of(tensors: list[Tensor | None]) -> list[int]:
    return [tensor.data_ptr() for tensor in tensors if tensor is not None]
