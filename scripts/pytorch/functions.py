"""PyTorch's twins of the runner's functions, and the makings of calls to them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import torch
import torch.nn.functional as F
from calls import Call
from torch import Tensor, nn


@cache
def layer(kind: str, features: int, hidden: int, **options: Any) -> Any:
    return getattr(nn, kind)(features, hidden, **options)


def recurrent(
    kind: str,
    x: Tensor,
    weights: list[Tensor],
    *states: Tensor,
    lengths: Tensor | None = None,
    **options: Any,
) -> Any:
    module = layer(kind, x.shape[-1], weights[1].shape[1], **options)
    given = dict(zip(dict(module.named_parameters()), weights, strict=True))
    initial = (states if kind == "LSTM" else states[0]) if states else None
    if lengths is None:
        return torch.func.functional_call(module, given, (x, initial))
    packed = nn.utils.rnn.pack_padded_sequence(x, lengths.cpu(), module.batch_first, enforce_sorted=False)
    output, final = torch.func.functional_call(module, given, (packed, initial))
    steps = x.shape[int(module.batch_first)]
    return nn.utils.rnn.pad_packed_sequence(output, module.batch_first, total_length=steps)[0], final


@dataclass
class Function:
    """PyTorch's twin of one of the runner's functions."""

    name: str

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.resolved()(*args, **kwargs)

    def resolved(self) -> Any:
        special: dict[str, Callable[..., Any]] = {
            "LSTM": partial(recurrent, "LSTM"),
            "GRU": partial(recurrent, "GRU"),
            "einsum": lambda operands, equation: torch.einsum(equation, *operands),
            "index": torch.ops.aten.index,
            "index_put": torch.ops.aten.index_put,
            "where": lambda x, mask, other: torch.where(mask, x, other),
            "nn.functional.embedding": lambda weight, index: F.embedding(index, weight),
            "linalg.eigh": torch.linalg.eigh,
        }
        parts = self.name.split(".")
        if self.name in special or parts[0] == "nn":
            return special.get(self.name) or getattr(F, parts[2])
        return getattr(torch, parts[0], None) or getattr(Tensor, parts[0])


def variable(*shape: int, scale: float = 1, mean: float = 0) -> Tensor:
    return (torch.randn(shape) * scale + mean).requires_grad_()


def functional(name: str, *args: object, **kwargs: object) -> Call:
    return Call(f"nn.functional.{name}", args, kwargs)


def weights_of(kind: str, features: int, hidden: int, **options: Any) -> list[Tensor]:
    return list(getattr(nn, kind)(features, hidden, **options).parameters())
