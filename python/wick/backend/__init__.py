"""The backend of `torch.compile(model, backend="wick")`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import fx

from wick.backend.partition import Partitioner
from wick.backend.report import Explanation
from wick.backend.tracing import function_name

__all__ = ["Explanation", "compile", "explain"]

# These change a tensor's sizes in place, after which Dynamo's examples no longer tell what they were.
RESHAPES_IN_PLACE = {"squeeze_", "unsqueeze_", "t_", "transpose_", "swapaxes_", "swapdims_", "as_strided_"}
RESHAPES_IN_PLACE |= {"resize_", "resize_as_", "set_"}


def compile(
    module: fx.GraphModule,
    example_inputs: list[Any],
    *,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
) -> Any:
    """Dynamo calls this with each graph. The modes are Inductor's, and make no difference.

    With the option `freeze`, a call without gradients uses copies of the weights that are packed only once.
    """
    options = options or {}
    if unknown := sorted(options.keys() - {"freeze"}):
        raise ValueError(f'the wick backend has no option "{unknown[0]}"; its only option is "freeze"')
    return rewrite(module, bool(options.get("freeze")), Explanation())


def explain(model: Callable[..., Any], *args: Any, **kwargs: Any) -> Explanation:
    """Calls a module or a function once, and tells which of its operations wick runs, and why not the others.

    A module's buffers and PyTorch's generator stay as they were.
    """
    explanation = Explanation()
    buffers = list(model.buffers()) if isinstance(model, torch.nn.Module) else []
    before = [buffer.clone() for buffer in buffers]
    compiled = torch.compile(
        getattr(model, "_orig_mod", model),
        backend=lambda module, _: rewrite(module, False, explanation),
        isolate_recompiles=True,
    )
    try:
        with torch.random.fork_rng(devices=[]):
            compiled(*args, **kwargs)
    finally:
        for buffer, values in zip(buffers, before, strict=True):
            buffer.data.copy_(values)
    return explanation


def rewrite(module: fx.GraphModule, freezes: bool, explanation: Explanation) -> Any:
    explanation.graphs += 1
    for node in module.graph.nodes:
        if reason := reason_to_leave_graph(node):
            explanation.add(node, f"{reason}, so PyTorch runs the whole graph")
            return module.forward
    return Partitioner(module, freezes, explanation).run().forward


def reason_to_leave_graph(node: fx.Node) -> str | None:
    name = function_name(node)
    if name in RESHAPES_IN_PLACE and node.op != "placeholder":
        return "it changes a tensor's sizes in place"
    is_transformed = (
        torch.autograd.forward_ad._current_level >= 0
        or torch._C._are_functorch_transforms_active()
        or name.endswith(("_increment_nesting", "_enter_dual_level"))
    )
    return "torch.func or forward-mode differentiation is in use" if is_transformed else None
