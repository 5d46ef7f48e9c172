"""Records what PyTorch, torchvision and safetensors give for the tests of this folder."""

import argparse
import gzip
import io
import pickle
import zlib
from contextlib import contextmanager
from unittest import mock

import numpy as np
import safetensors.torch
import torch
from torch.utils.data import DistributedSampler
from torchvision.transforms import functional as F

from tests.support.results import seeded, write_results

SEED, EPOCH, SAMPLES = 0x1234567890, 3, 24


def draw(position, step, epoch=EPOCH):
    """The words of Philox4x32-10, counted as kernels/runtime/philox.h counts augmentations."""
    x, y, z, w = step, position, epoch, 1 << 24
    low, high = SEED % 2**32, SEED >> 32
    for _ in range(10):
        first, second = 0xD2511F53 * x, 0xCD9E8D57 * z
        x, y, z, w = second >> 32 ^ y ^ low, second % 2**32, first >> 32 ^ w ^ high, first % 2**32
        low, high = (low + 0x9E3779B9) % 2**32, (high + 0xBB67AE85) % 2**32
    return x, y, z, w


def uniform(word):
    return (word >> 8) / 2**24


@contextmanager
def resized_crop_draws(position):
    """Gives RandomResizedCrop the numbers that wick draws for it."""
    attempts = (draw(position, step) for step in range(4, 14))
    words = []

    def uniform_(_, low, high):
        if len(words) != 3:  # An attempt that fails leaves its last two unused.
            words[:] = next(attempts)
        return torch.tensor(float(low) + float(high - low) * uniform(words.pop(0)))

    def randint(_, high, size):
        return torch.tensor(words.pop(0) * high >> 32)

    with mock.patch.object(torch.Tensor, "uniform_", uniform_), mock.patch.object(torch, "randint", randint):
        yield


def crop(size, padding):
    def apply(image, x, y):
        image = F.pad(image, padding)
        left, top = x * (image.width - size + 1) >> 32, y * (image.height - size + 1) >> 32
        return F.crop(image, top, left, size, size)

    return apply


def flip(image, x, _):
    return F.hflip(image) if uniform(x) < 0.5 else image


def rotation(degrees):
    return lambda image, x, _: F.rotate(image, (2 * uniform(x) - 1) * degrees)


def transformed(shape, steps):
    """The CRC-32 of each float32 image, in C, H, W order."""
    mean, std = [0.5071, 0.4867, 0.4408, 0.25][: shape[0]], [0.2675, 0.2565, 0.2761, 2][: shape[0]]
    for position, pixels in enumerate(seeded((SAMPLES, *shape), 1, 0, 256).byte()):
        # PIL would take a fourth channel for alpha, so each is a picture of its own.
        planes = [F.to_pil_image(plane) for plane in pixels]
        for number, step in enumerate(steps):
            planes = [step(plane, *draw(position, number)[:2]) for plane in planes]
        image = F.normalize(torch.cat([F.to_tensor(plane) for plane in planes]), mean, std)
        yield zlib.crc32(image.numpy().tobytes())


def shard(size, ranks, rank, seed, epoch):
    sampler = DistributedSampler(range(size), ranks, rank, seed=seed)
    sampler.set_epoch(epoch)
    return list(sampler)


TRANSFORMS = {
    "plain": ((1, 28, 28), []),
    "plain, odd sizes": ((3, 5, 7), []),
    "one pixel": ((1, 1, 1), [flip, rotation(90)]),
    "flip, crop": ((3, 32, 32), [flip, crop(32, 4)]),
    "crop, flip, rotation": ((3, 32, 32), [crop(32, 4), flip, rotation(15)]),
    "rotation of an oblong": ((2, 19, 45), [rotation(180)]),
    "four steps": ((4, 40, 33), [rotation(45), crop(37, 3), flip, crop(21, 0)]),
}

STORED = {
    "f32": torch.tensor([[1.5, -2, 3], [4, 5, 6]]),
    "f16": torch.tensor([0.5, -65504], dtype=torch.float16),
    "bf16": torch.tensor([-1.25], dtype=torch.bfloat16),
    "i64": torch.tensor(-(2**40)),
    "u8": torch.tensor([0, 255], dtype=torch.uint8),
    "bool": torch.tensor([True, False]),
    "f64": torch.tensor([0.1], dtype=torch.float64),
    "i8": torch.tensor([-128], dtype=torch.int8),
    "i16": torch.tensor([-32768], dtype=torch.int16),
    "i32": torch.tensor([-(2**31)], dtype=torch.int32),
    "u16": torch.tensor([65535], dtype=torch.uint16),
    "u32": torch.tensor([2**32 - 1], dtype=torch.uint32),
    "empty": torch.zeros(0, 3),
}


def saved(value, **options):
    file = io.BytesIO()
    torch.save(value, file, **options)
    return file.getvalue()


def state_dicts():
    """Files of torch.save, by name."""
    whole = torch.arange(24.0)
    views = torch.nn.BatchNorm1d(1, affine=False).state_dict()
    views |= {
        "whole": whole,
        "slice": whole[3:12:4],
        "transposed": whole[:6].view(2, 3).T,
        "expanded": whole[5].expand(2, 2),
        "channels last": whole[:8].view(1, 2, 2, 2).contiguous(memory_format=torch.channels_last),
        "größe": torch.nn.Parameter(whole[:2].half()),
    }
    extras = {"epoch": 2**40, "args": argparse.Namespace(lr=0.1, tags={"a"}), "best": np.float64(0.5)}
    return {
        "views": saved(views),
        "views, old format": saved(views, _use_new_zipfile_serialization=False),
        "views, protocol 5": saved(views, pickle_protocol=5),
        "views under state_dict": saved({"optimizer": {0: whole + 1}, "state_dict": views} | extras),
        "views under model": saved({"model": views} | extras, _use_new_zipfile_serialization=False),
        "dtypes": saved({name: value for name, value in STORED.items() if name not in ("u16", "u32")}),
        "module": saved(torch.nn.Linear(1, 1, device="meta")),
        "lone tensor": saved(whole),
        "other checkpoint": saved({"epoch": 3, "generator": views}),
        "complex": saved({"z": torch.zeros(1, dtype=torch.complex64)}),
        "sparse": saved({"s": torch.eye(2).to_sparse()}),
    }


def cifar_pickles():
    """Two images whose bytes count up modulo 251, with the labels 3 and 9."""
    images = (np.arange(2 * 3072) % 251).astype(np.uint8).reshape(2, 3072)
    for protocol in range(2, 6):
        yield f"cifar {protocol}", pickle.dumps({b"labels": [3, 9], b"data": images}, protocol)
    for protocol in (4, 5):
        batch = {"labels": np.array([3, 9]), "data": np.asfortranarray(images)}
        yield f"cifar {protocol}, by columns", pickle.dumps(batch, protocol)


if __name__ == "__main__":
    results = {name: list(transformed(*case)) for name, case in TRANSFORMS.items()}
    results["order"] = shard(20, 1, 0, seed=42, epoch=2)
    results["order, wide seed"] = shard(20, 1, 0, seed=SEED, epoch=0)
    for rank in range(3):
        results[f"10 padded on rank {rank}"] = shard(10, 3, rank, seed=0, epoch=0)
    results["2 padded on rank 4"] = shard(2, 5, 4, seed=0, epoch=0)
    files = {"safetensors": safetensors.torch.save(STORED, {"format": "pt"})}
    for name, content in (files | state_dicts() | dict(cifar_pickles())).items():
        results[name] = list(gzip.compress(content, mtime=0))
    write_results(__file__, results, digits=10)
