"""What wick.explain returns."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from torch import fx

from wick.backend.tracing import function_name


class Fallback(NamedTuple):
    function: str
    reason: str
    place: str  # The file and the line of the model's code.


@dataclass(repr=False)
class Explanation:
    """How a model's work is shared between wick and PyTorch. Printing it gives a summary."""

    graphs: int = 0  # More than one means that Dynamo has left some of the model's code to Python.
    segments: int = 0  # The calls of wick. It fuses operations only within one.
    in_wick: Counter[str] = field(default_factory=Counter)  # By the names of ATen's operators.
    in_pytorch: Counter[Fallback] = field(default_factory=Counter)

    def add(self, node: fx.Node, reason: str) -> None:
        frames = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
        self.in_pytorch[Fallback(function_name(node), reason, ":".join(frames[-1]) if frames else "")] += 1

    def __repr__(self) -> str:
        lines = [
            f"graphs: {self.graphs}, segments: {self.segments}",
            f"in wick: {self.in_wick.total()}",
            *(f"  {count} x {name}" for name, count in self.in_wick.most_common()),
            f"in PyTorch: {self.in_pytorch.total()}",
        ]
        for (function, reason, place), count in self.in_pytorch.most_common():
            lines.append(f"  {count} x {function} ({reason}) {place}".rstrip())
        return "\n".join(lines)
