"""What the scripts that record PyTorch's results share. Run one from the repository's root:

python -m tests.layers.pytorch_results
"""

import math
from pathlib import Path

import numpy as np
import torch


def seeded(shape, seed, low=-1.0, high=1.0):
    """The float32 tensor that seeded.h gives for the same arguments."""
    bits = (np.arange(math.prod(shape), dtype=np.uint64) + np.uint64((seed << 32) + 1)) * 0x9E3779B97F4A7C15
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB
    unit = ((bits ^ bits >> 31) >> 40) * 2.0**-24
    return torch.from_numpy(low + (high - low) * unit).float().reshape(tuple(shape))


def write_results(script, results, digits=9):
    """Writes a dict of tensors or lists of numbers beside `script`, as the .inc file that results.h reads."""
    path = Path(script)
    lines = [f"// Written by {path.name} with PyTorch {torch.__version__}.", 'R"(']
    for name, values in results.items():
        numbers = torch.as_tensor(values, dtype=torch.float64).detach().flatten().tolist()
        lines.append(" ".join([f"{name}:", *(f"{number:.{digits}g}" for number in numbers)]))
    path.with_suffix(".inc").write_text("\n".join([*lines, ')"', ""]))
