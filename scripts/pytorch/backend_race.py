"""Times the torch.compile backend beside a peer in one process."""

import os
import statistics
import sys
import time
from collections.abc import Callable

from speed import KEEP_HEAP


def keep_heap() -> None:
    """Starts the script again if it must, since glibc reads its settings only at the start."""
    if not KEEP_HEAP.items() <= os.environ.items():
        os.execve(sys.executable, sys.orig_argv, os.environ | KEEP_HEAP)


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
    return {
        "peer_ms": round(theirs, 1),
        "wick_ms": round(own, 1),
        "speedup": round(theirs / own, 2),
        **first_calls,
    }
