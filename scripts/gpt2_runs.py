"""What the scripts that run wick-gpt2 share: shards of tokens, and the speed in its lines."""

import random
import re
import statistics
import struct
from array import array
from collections.abc import Sequence
from pathlib import Path

LAYERS, FEATURES, VOCABULARY, LENGTH = 12, 768, 50257, 1024
PARAMETERS = (VOCABULARY + LENGTH + 2 + LAYERS * (12 * FEATURES + 13)) * FEATURES


def write_shard(path: Path, tokens: Sequence[int]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(struct.pack("<3i1012x", 20240520, 1, len(tokens)) + array("H", tokens).tobytes())


def write_random_shards(folder: Path, windows: int, vocabulary: int = VOCABULARY) -> Path:
    """As in real text, a token is about as common as the inverse of its rank. They teach little else."""
    dice = random.Random(0)
    stretch = array("H", [int(vocabulary ** dice.random()) for _ in range(1 << 15)])
    for name, count in (("train", windows * LENGTH + 1), ("val", 2)):
        write_shard(folder / f"{name}.bin", (stretch * (count // len(stretch) + 1))[:count])
    return folder


def steady_speed(output: str) -> float:
    """The median of the tokens a second in the later half of the steps, or 0 without any."""
    speeds = [float(speed) for speed in re.findall(r"^Step .* (\d+) tokens/s", output, re.MULTILINE)]
    return statistics.median(speeds[len(speeds) // 2 :] or [0])
