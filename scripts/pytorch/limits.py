"""The machine's copy speed and arithmetic peak, as PyTorch reaches them, and the arithmetic of some work."""

import time
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode


def timed(work: Callable[[], Any], device: str) -> tuple[float, Any]:
    synchronize = torch.cuda.synchronize if device == "cuda" else lambda: None
    synchronize()
    start = time.perf_counter()
    result = work()
    synchronize()
    return time.perf_counter() - start, result


@cache
def copy_seconds(device: str, log_bytes: int) -> float:
    """For a copy that moves so many bytes in all, and so meets the same caches."""
    source, target = (torch.ones(2**log_bytes // 8, device=device) for _ in range(2))
    return min(timed(lambda: target.copy_(source), device)[0] for _ in range(9))


@cache
def peak_flops(device: str) -> float:
    images, filters = torch.ones(16, 256, 32, 32, device=device), torch.ones(256, 256, 3, 3, device=device)
    seconds = min(timed(lambda: torch.conv2d(images, filters), device)[0] for _ in range(5))
    return float(2 * 16 * 30 * 30 * filters.numel() / seconds)


def flops_of(work: Callable[[], Any]) -> int:
    """Only plain products are counted, so PyTorch mustn't use its fused kernels."""
    counter = FlopCounterMode(display=False)
    torch.backends.mha.set_fastpath_enabled(False)
    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), torch.backends.mkldnn.flags(False), counter:
        work()
    torch.backends.mha.set_fastpath_enabled(True)
    return int(counter.get_total_flops())
