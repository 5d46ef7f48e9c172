"""wick's counted randomness at the seed 0, so that PyTorch can be given the same noise and augmentation."""

import math

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

DROPOUT, AUGMENTATION, NOISE = range(3)


def philox(purpose: int, call: int, sample: ArrayLike, part: ArrayLike) -> NDArray[np.uint64]:
    """Philox4x32-10. Its four words make a new last dimension."""
    x, y, z, w = (np.asarray(word, np.uint64) for word in (part, sample, call, purpose << 24))
    for turn in range(10):
        first, second = x * 0xD2511F53, z * 0xCD9E8D57
        low_key, high_key = turn * 0x9E3779B9 % 2**32, turn * 0xBB67AE85 % 2**32
        x, y, z, w = second >> 32 ^ y ^ low_key, second % 2**32, first >> 32 ^ w ^ high_key, first % 2**32
    return np.stack([x, y, z, w], -1)


class Draws:
    """Each call takes the next number. The first dimension of a shape is the batch."""

    def __init__(self) -> None:
        self.calls = 0

    def words(self, purpose: int, shape: tuple[int, ...]) -> Tensor:
        """At least one for each element of each sample."""
        samples, groups = np.ogrid[: shape[0], : math.ceil(math.prod(shape[1:]) / 4)]
        self.calls += 1
        return torch.from_numpy(philox(purpose, self.calls - 1, samples, groups).astype(np.int64)).flatten(1)

    @staticmethod
    def shaped(values: Tensor, shape: tuple[int, ...]) -> Tensor:
        return values.flatten(1)[:, : math.prod(shape[1:])].reshape(shape)

    def rand(self, *shape: int) -> Tensor:
        return self.shaped((self.words(NOISE, shape) >> 8).double() / 2**24, shape)

    def randint(self, high: int, *shape: int) -> Tensor:
        return (self.rand(*shape).float() * high).long()

    def randn(self, *shape: int) -> Tensor:
        uniform = (self.words(NOISE, shape) >> 8).double() / 2**24
        pairs = torch.polar((-2 * (1 - uniform[:, ::2]).log()).sqrt(), 2 * math.pi * uniform[:, 1::2])
        return self.shaped(torch.view_as_real(pairs), shape)

    def dropout(self, values: Tensor, p: float) -> Tensor:
        words = self.words(DROPOUT, values.shape)
        halves = self.shaped(torch.stack([words % 2**16, words >> 16], 2), values.shape)
        return values * (halves >= round(p * 2**16)) / (1 - p)


def crop_corner(position: int, step: int, choices: int) -> tuple[int, int]:
    """The top and the left of the first epoch's random crop, which is this step of its transform."""
    left, top, _, _ = philox(AUGMENTATION, 0, position, step).tolist()
    return top * choices >> 32, left * choices >> 32


def rotation_degrees(position: int, step: int, most: float) -> float:
    return (int(philox(AUGMENTATION, 0, position, step)[0] >> 8) / 2**23 - 1) * most
