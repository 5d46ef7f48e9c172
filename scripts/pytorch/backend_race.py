"""Times the torch.compile backend beside a peer in one process."""

import ctypes
import statistics
import time
from collections.abc import Callable


def keep_heap() -> None:
    """Otherwise glibc returns each large tensor to the kernel, and PyTorch spends its time in page faults."""
    trim_threshold, most_mappings = -1, -4  # mallopt's numbers for them.
    ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
    ctypes.CDLL(None).mallopt(most_mappings, 0)


def race(peer: Callable[[], object], ours: Callable[[], object], rounds: int) -> dict[str, float]:
    """They take turns, after a call each that isn't timed. The medians count."""
    times: list[list[float]] = [[], []]
    for _ in range(1 + rounds):
        for run, taken in zip((peer, ours), times, strict=True):
            start = time.perf_counter()
            run()
            taken.append(1000 * (time.perf_counter() - start))
    theirs, own = (statistics.median(taken[1:]) for taken in times)
    first_calls = {"peer_first_s": round(times[0][0] / 1000, 1), "wick_first_s": round(times[1][0] / 1000, 1)}
    return {"peer_ms": round(theirs, 1), "wick_ms": round(own, 1), "speedup": round(theirs / own, 2), **first_calls}
