"""A model, not a measurement, of how GPT-2 124M would scale on hosts of eight GPUs.

    python3 scripts/gpt2_scaling.py [TOKENS_A_SECOND_ON_ONE_GPU]

A step has llm.c's 524,288 tokens, and each GPU's time for its share is in proportion to that share. A ring
within each host reduces the gradients, and one ring for each of a host's GPUs joins the hosts. The blocks'
buckets travel during the last batch's backward. The tables' gradient is complete only when that ends, so its
time is always added. The links' speeds are assumptions.
"""

import sys

from gpt2_runs import FEATURES, LENGTH, PARAMETERS, VOCABULARY

LLM_C_SPEED = 468_000  # On an H100.
STEP_TOKENS, BATCH_TOKENS = 524_288, 64 * LENGTH
HOST_GPUS = 8
# Bytes a second that a GPU sends over NVLink and over its 400 Gb/s network card, and seconds a hop.
NVLINK, NETWORK, HOP = 360e9, 45e9, 5e-6
BACKWARD_SHARE = 2 / 3
TABLES = (VOCABULARY + LENGTH) * FEATURES


def sent(size: int, gpus: int) -> tuple[float, float]:
    """The bytes that a GPU sends in an all-reduce, within its host and to other hosts."""
    hosts = gpus // HOST_GPUS
    return 2 * size * (1 - 1 / HOST_GPUS), 2 * size / HOST_GPUS * (1 - 1 / hosts)


def all_reduce_seconds(size: int, gpus: int) -> float:
    near, far = sent(size, gpus)
    return near / NVLINK + far / NETWORK + 2 * (HOST_GPUS + gpus // HOST_GPUS - 2) * HOP


def step_seconds(speed: float, gpus: int, element_bytes: int) -> float:
    share = STEP_TOKENS / gpus
    backward = BACKWARD_SHARE * min(share, BATCH_TOKENS) / speed
    blocks = all_reduce_seconds((PARAMETERS - TABLES) * element_bytes, gpus)
    return share / speed + max(blocks - backward, 0) + all_reduce_seconds(TABLES * element_bytes, gpus)


def table(speed: float) -> list[str]:
    lines = [
        f"A model, not a measurement, from {speed:,.0f} tokens/s on one GPU and the bytes that each sends:"
    ]
    for gpus in (8, 16, 32, 64, 128, 256, 512):
        plain, halved = (STEP_TOKENS / step_seconds(speed, gpus, size) for size in (4, 2))
        megabytes = sum(sent(4 * PARAMETERS, gpus)) / 1e6
        lines.append(
            f"{gpus:4} GPUs, {megabytes:5.0f} MB a step: {plain / 1e6:5.1f}M tokens/s, "
            f"{plain / speed / gpus:3.0%} of linear, or {halved / speed / gpus:3.0%} with --bf16-gradients"
        )
    return lines


if __name__ == "__main__":
    print("\n".join(table(float(sys.argv[1]) if len(sys.argv) > 1 else LLM_C_SPEED)))
